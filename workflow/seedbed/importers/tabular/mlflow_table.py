"""Reads the folder of an MLflow run as a table."""

from pathlib import Path

import numpy as np

from seedbed.errors import truncated_list
from seedbed.importers.mlflow_folders import METRIC_LINE, metric_files, name_files
from seedbed.importers.tabular.series_table import MetricSeries, table_of_series
from seedbed.importers.tabular.table import Column, Table
from seedbed.importers.tabular.text_files import read_text
from seedbed.logs.column_names import TRACKER_STEP


def read_mlflow_table(folder: Path) -> Table:
    """A column for each metric, and for the run's name, env, agent and seed where the folder has them."""
    warnings: list[str] = []
    series = {path.relative_to(folder / "metrics").as_posix(): _series(path, warnings) for path in metric_files(folder)}
    table = table_of_series(folder, series, TRACKER_STEP)
    for name, path in name_files(folder).items():
        table.columns[name] = Column(np.arange(len(table)), np.full(len(table), read_text(path), object))
    table.warnings += warnings
    return table


def _series(path: Path, warnings: list[str]) -> MetricSeries:
    points: list[tuple[float, str, float]] = []
    broken = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        found = METRIC_LINE.fullmatch(line.strip())
        # A line without a step, below lines with one, was cut short.
        if found and (found[3] or not points or points[-1][0] == 0):
            points.append((float(found[3] or 0), found[2], float(found[1]) / 1000))
        elif line.strip():
            broken.append(number)
    if broken:
        warnings.append(f"{path}: line {truncated_list(broken)} has no time, value and step, and was skipped.")
    steps, cells, times = np.array(points, object).reshape(-1, 3).T
    return MetricSeries(steps.astype(float), cells, times.astype(float))
