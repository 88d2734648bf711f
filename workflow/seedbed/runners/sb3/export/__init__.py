"""Exports a policy as one ONNX file, from the env's observations to the env's actions."""

import os

# ONNX Runtime reports its use to its makers, unless this is set as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
