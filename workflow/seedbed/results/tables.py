"""Reads the CSVs that Seedbed wrote."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from seedbed.importers.tabular.csv_table import EXACT_FLOATS
from seedbed.logs.csv_writer import restore_text

_TEXT_COLUMNS = [
    *("env", "agent", "other", "tag", "test", "note", "fingerprint", "score_source", "stop_reason"),
    *("row", "column", "role", "member", "ablation"),
]


def read_table(path: Path) -> pd.DataFrame:
    """Reads a table, with names as they were typed, even NA, 007 or =1+1."""
    converters: dict[str, Callable[[str], Any]] = {}
    if path.name != "progress.csv":  # Its columns are tags, which may have any name.
        converters = dict.fromkeys(_TEXT_COLUMNS, restore_text)
    frame = pd.read_csv(path, converters=converters, **EXACT_FLOATS)
    for column in frame.columns.difference(_TEXT_COLUMNS):
        if pd.api.types.is_string_dtype(frame[column]):
            frame[column] = frame[column].map(restore_text, na_action="ignore")
    return frame.rename(columns=restore_text)
