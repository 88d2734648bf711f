"""Builds, warm-starts and saves the SB3 model of a run."""
