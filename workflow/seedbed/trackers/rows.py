"""Turns a run's points into a row for each step, which is what writers take."""

import math
from dataclasses import dataclass, field

import numpy as np

from seedbed.logs.points import Points, PointSource
from seedbed.runners.stats import Summary

_BLOCK_POINTS = 50_000


@dataclass
class LoggedStep:
    step: int
    wall_time: float
    values: dict[str, Summary] = field(default_factory=dict)


def rows_of(points: PointSource) -> list[LoggedStep]:
    """The rows in the order of their steps. Episodes are pooled until the next logging step, as in the live CSV."""
    logging_steps = _logging_steps(points)
    rows: dict[int, LoggedStep] = {}
    for block in points.blocks(_BLOCK_POINTS):
        columns = (_row_steps(block, logging_steps), block.wall_time, block.tag, block.value)
        for step, wall_time, tag, value in zip(*(column.tolist() for column in columns), strict=True):
            row = rows.setdefault(step, LoggedStep(step, wall_time))
            row.wall_time = wall_time
            row.values.setdefault(block.tags[tag], Summary()).add(value)
    return [rows[step] for step in sorted(rows)]


def _logging_steps(points: PointSource) -> np.ndarray:
    parts = [np.unique(block.step[~block.has_tag_in(["episode/*"])]) for block in points.blocks(_BLOCK_POINTS)]
    return np.unique(np.concatenate([np.zeros(0, np.int64), *parts]))


def _row_steps(points: Points, logging_steps: np.ndarray) -> np.ndarray:
    """For each point the next logging step, or its own step if none follows."""
    following = np.searchsorted(logging_steps, points.step)
    is_pooled = following < len(logging_steps)
    steps = points.step.copy()
    steps[is_pooled] = logging_steps[following[is_pooled]]
    return steps


def with_spreads_folded(row: LoggedStep) -> dict[str, Summary]:
    """The row with each `KEY/std` and `KEY/count` as part of `KEY`, as a writer gets them during training."""
    values = dict(row.values)
    for key, summary in row.values.items():
        if f"{key}/std" in values and f"{key}/count" in values:
            std, count = values[f"{key}/std"].mean, values[f"{key}/count"].mean
            if math.isfinite(count) and count >= 1:
                values[key] = Summary(summary.mean, int(count), std**2 * count)
                del values[f"{key}/std"], values[f"{key}/count"]
    return values
