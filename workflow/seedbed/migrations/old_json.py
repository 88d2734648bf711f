"""Reads the files of older formats, which no record describes."""

import json
from pathlib import Path
from typing import Any


def read_json_or(path: Path, default: Any) -> Any:
    """The plain data as it is on disk, or `default` for a lost or damaged file."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return default
