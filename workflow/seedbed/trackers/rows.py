"""Turns a run's points into a row for each step, which is what writers take."""

import math
from dataclasses import dataclass, field

import numpy as np

from seedbed.logs.points import Points
from seedbed.training.recording.stats import Summary


@dataclass
class Row:
    step: int
    wall_time: float
    values: dict[str, Summary] = field(default_factory=dict)


def rows_of(points: Points) -> list[Row]:
    """The rows in the order of their steps. Episodes are pooled until the next logging step, as in the live CSV."""
    is_episode = points.has_tag_in(["episode/*"])
    logging_steps = np.unique(points.step[~is_episode])
    following = np.searchsorted(logging_steps, points.step)
    is_pooled = following < len(logging_steps)
    steps = points.step.copy()
    steps[is_pooled] = logging_steps[following[is_pooled]]

    rows: dict[int, Row] = {}
    columns = (steps, points.wall_time, points.tag, points.value)
    for step, wall_time, tag, value in zip(*(column.tolist() for column in columns), strict=True):
        row = rows.setdefault(step, Row(step, wall_time))
        row.wall_time = wall_time
        row.values.setdefault(points.tags[tag], Summary()).add(value)
    return [rows[step] for step in sorted(rows)]


def with_spreads_folded(row: Row) -> dict[str, Summary]:
    """The row with each `KEY/std` and `KEY/count` as part of `KEY`, as a writer gets them during training."""
    values = dict(row.values)
    for key, summary in row.values.items():
        if f"{key}/std" in values and f"{key}/count" in values:
            std, count = values[f"{key}/std"].mean, values[f"{key}/count"].mean
            if math.isfinite(count) and count >= 1:
                values[key] = Summary(summary.mean, int(count), std**2 * count)
                del values[f"{key}/std"], values[f"{key}/count"]
    return values
