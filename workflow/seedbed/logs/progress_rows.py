"""Puts a run's points into the order of the rows of `progress.csv`, in bounded memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from seedbed.logs.points import PointSource
from seedbed.logs.sorting import sorted_records

_BLOCK_POINTS = 100_000
# A point's step and repeat name its row.
_CELL = np.dtype(
    [
        ("step", np.int64),
        # How many points of its tag came before it at its step.
        ("repeat", np.int64),
        # Its place in the order of writing.
        ("position", np.int64),
        # Its tag's place among the tags.
        ("column", np.int64),
        ("wall_time", np.float64),
        ("value", np.float64),
    ]
)


def logged_tags(points: PointSource) -> list[str]:
    """The tags that have a point, sorted."""
    tags: set[str] = set()
    for block in points.blocks(_BLOCK_POINTS):
        tags.update(block.tags[code] for code in np.flatnonzero(np.bincount(block.tag)))
    return sorted(tags)


def cells_by_row(points: PointSource, tags: list[str], folder: Path) -> Iterator[np.ndarray]:
    """Yields a _CELL for each point, sorted by row, in blocks of whole rows. Long runs are sorted in `folder`."""
    # Even a trained run's steps may go back: a callback can log at any step, and SB3's `dump()` defaults to 0.
    by_step = sorted_records(_cells(points, tags), ["step", "position"], folder)
    by_row = sorted_records(_with_repeats(by_step, len(tags)), ["step", "repeat", "position"], folder)
    cells = next(by_row, None)
    if cells is None:
        return
    for following in by_row:
        last_row = np.flatnonzero(begins_row(cells))[-1]
        if last_row > 0:
            yield cells[:last_row]
        cells = np.concatenate([cells[last_row:], following])
    yield cells


def begins_row(cells: np.ndarray) -> np.ndarray:
    """Whether each of the sorted cells is the first of its row."""
    return _changes(cells["step"]) | _changes(cells["repeat"])


def _changes(values: np.ndarray) -> np.ndarray:
    changes = np.ones(len(values), bool)
    changes[1:] = values[1:] != values[:-1]
    return changes


def _cells(points: PointSource, tags: list[str]) -> Iterator[np.ndarray]:
    column_of = {tag: column for column, tag in enumerate(tags)}
    position = 0
    for block in points.blocks(_BLOCK_POINTS):
        cells = np.zeros(len(block), _CELL)
        cells["step"] = block.step
        cells["position"] = np.arange(position, position + len(block))
        cells["column"] = np.array([column_of.get(tag, -1) for tag in block.tags])[block.tag]
        cells["wall_time"] = block.wall_time
        cells["value"] = block.value
        position += len(block)
        yield cells


def _with_repeats(by_step: Iterable[np.ndarray], tag_count: int) -> Iterator[np.ndarray]:
    """Fills in `repeat`. One step's points may lie in many blocks."""
    last_step = None
    counts_at_last_step = np.zeros(tag_count, np.int64)
    for cells in by_step:
        steps, columns, repeats = cells["step"], cells["column"], cells["repeat"]
        # NumPy sorts 16-bit numbers in linear time.
        order = np.argsort(columns.astype(np.uint16) if tag_count < 2**16 else columns, kind="stable")
        places = np.arange(len(cells))
        is_first = _changes(columns[order]) | _changes(steps[order])
        repeats[order] = places - np.maximum.accumulate(np.where(is_first, places, 0))

        if steps[0] == last_step:
            goes_on = steps == last_step
            repeats[goes_on] += counts_at_last_step[columns[goes_on]]
        if steps[-1] != last_step:
            last_step = steps[-1]
            counts_at_last_step[:] = 0
        counts_at_last_step += np.bincount(columns[steps == last_step], minlength=tag_count)
        yield cells
