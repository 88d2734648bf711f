"""Makes one table of metrics that were stored one by one, as by Sacred and MLflow."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from seedbed.importers.tabular.table import Column, Table
from seedbed.importers.tabular.text_files import require_few_columns


class MetricSeries(NamedTuple):
    """One metric, in the order of writing. An unknown time is NaN."""

    steps: np.ndarray
    cells: np.ndarray
    times: np.ndarray


def table_of_series(path: Path, series: dict[str, MetricSeries], step_column: str) -> Table:
    """What was logged at one step shares a row, so that a metric which counts env steps can serve the others."""
    require_few_columns(path, len(series))
    keys = np.concatenate([_row_keys(each.steps) for each in series.values()])
    order = np.lexsort(keys.T[::-1])
    begins_row = np.ones(len(keys), bool)
    begins_row[1:] = (keys[order[1:]] != keys[order[:-1]]).any(axis=1)
    row_of_point = np.empty(len(keys), np.int64)
    row_of_point[order] = np.cumsum(begins_row) - 1

    firsts = order[begins_row]
    rows = np.arange(len(firsts))
    columns = {}
    start = 0
    for name, each in series.items():
        columns[name] = Column(row_of_point[start : start + len(each.steps)], each.cells)
        start += len(each.steps)
    columns[step_column] = Column(rows, keys[firsts, 1])
    columns["wall_time"] = Column(rows, np.concatenate([each.times for each in series.values()])[firsts])
    return Table(path, columns, keys[firsts, 1].astype(np.int64), "step")


def _row_keys(steps: np.ndarray) -> np.ndarray:
    """For each point: how often the step has gone back so far, the step, and how often that step came just before."""
    changes = np.diff(steps, prepend=steps[:1])
    index = np.arange(len(steps))
    repeat = index - np.maximum.accumulate(np.where(changes != 0, index, 0))
    return np.column_stack([np.cumsum(changes < 0), np.nan_to_num(steps), repeat])
