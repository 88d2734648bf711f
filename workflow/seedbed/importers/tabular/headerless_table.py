"""Reads a folder of TorchRL's or d3rlpy's CSVs, one for each tag, as a table."""

import re
from pathlib import Path

import numpy as np

from seedbed.errors import truncated_list
from seedbed.importers.series_folders import (
    D3RLPY_LINE,
    D3RLPY_ONLINE_FILES,
    TORCHRL_FOLDER,
    TORCHRL_LINE,
    series_files,
)
from seedbed.importers.tabular.series_table import MetricSeries, table_of_series
from seedbed.importers.tabular.table import Table
from seedbed.importers.tabular.text_files import read_text
from seedbed.logs.column_names import TRACKER_STEP


def read_headerless_table(folder: Path) -> Table:
    """Each file's tag is the one that its library would give it in an event file."""
    if folder.name == TORCHRL_FOLDER:
        # TorchRL numbers the points of a tag that is logged without a step.
        line, prefix, step_column = TORCHRL_LINE, "", TRACKER_STEP
    else:
        is_online = any((folder / name).exists() for name in D3RLPY_ONLINE_FILES)
        line, prefix, step_column = D3RLPY_LINE, "metrics/", "env_steps" if is_online else "updates"
    warnings: list[str] = []
    series = {
        prefix + path.relative_to(folder).with_suffix("").as_posix(): _series(path, line, warnings)
        for path in series_files(folder)
    }
    table = table_of_series(folder, series, step_column)
    table.warnings += warnings
    return table


def _series(path: Path, pattern: re.Pattern[str], warnings: list[str]) -> MetricSeries:
    points, broken = [], []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if found := pattern.fullmatch(line.strip()):
            points.append((float(found["step"]), float(found["value"])))
        elif line.strip():
            broken.append(number)
    if broken:
        warnings.append(f"{path}: line {truncated_list(broken)} has no step and value, and was skipped.")
    steps, values = np.array(points).T
    return MetricSeries(steps, values, np.full(len(steps), np.nan))
