"""Writes CSV in which text stays text when a spreadsheet opens it."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seedbed.files import replacing
from seedbed.logs.points import Points

SCALAR_COLUMNS = ("step", "wall_time", "tag", "value")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEGATIVE = re.compile(r"-\d+(\.\d+)?(e[-+]\d+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_BLOCK_POINTS = 100_000


def restore_text(text: str) -> str:
    """Undoes the apostrophe that `cell` puts before what a spreadsheet would run as a formula."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value))
    if not isinstance(value, str):
        return "" if value is None else str(value)
    return quoted(f"'{value}" if _FORMULA.match(value) and not _NEGATIVE.fullmatch(value) else value)


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def line(values: Iterable[Any]) -> str:
    return ",".join(map(cell, values)) + "\n"


def write_lines(path: Path, columns: Sequence[str], blocks: Iterable[str]) -> None:
    with replacing(path) as file:
        file.write(line(columns).encode())
        for block in blocks:
            file.write(block.encode())


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    write_lines(path, columns, (line(map(row.get, columns)) for row in rows))


def _time_texts(wall_times: np.ndarray) -> list[str]:
    return ["" if time != time else f"{time:.6f}" for time in wall_times.tolist()]


def scalar_lines(points: Points, prefix: str = "") -> Iterator[str]:
    tags = [cell(tag) for tag in points.tags]
    for start in range(0, len(points), _BLOCK_POINTS):
        block = points.take(slice(start, start + _BLOCK_POINTS))
        rows = zip(block.step.tolist(), _time_texts(block.wall_time), block.tag.tolist(), block.value.tolist())  # noqa: B905
        yield "".join([f"{prefix}{step},{time},{tags[tag]},{value!r}\n" for step, time, tag, value in rows])


def write_scalars(path: Path, points: Points) -> None:
    write_lines(path, SCALAR_COLUMNS, scalar_lines(points))


def write_progress(path: Path, points: Points) -> None:
    """A column per tag and a row per step. A tag logged again at one step gets a further row."""
    rows_by_tag = dict(sorted(points.rows_by_tag().items()))
    repeat, column = np.zeros(len(points), np.int64), np.zeros(len(points), np.int64)
    for index, rows in enumerate(rows_by_tag.values()):
        rows = rows[np.argsort(points.step[rows], kind="stable")]
        repeat[rows] = np.arange(len(rows)) - np.searchsorted(points.step[rows], points.step[rows])
        column[rows] = index
    order = np.lexsort((repeat, points.step))
    points, repeat, column = points.take(order), repeat[order], column[order]
    begins_row = np.ones(len(points), bool)
    begins_row[1:] = (np.diff(points.step) != 0) | (np.diff(repeat) != 0)
    starts, row = np.flatnonzero(begins_row), np.cumsum(begins_row) - 1

    def blocks() -> Iterator[str]:
        height = max(1, 10 * _BLOCK_POINTS // (len(rows_by_tag) + 2))
        for top in range(0, len(starts), height):
            firsts, inside = starts[top : top + height], slice(*np.searchsorted(row, [top, top + height]))
            table = np.full((len(firsts), len(rows_by_tag) + 2), "", object)
            table[:, 0] = list(map(str, points.step[firsts].tolist()))
            table[:, 1] = _time_texts(points.wall_time[firsts])
            table[row[inside] - top, column[inside] + 2] = list(map(repr, points.value[inside].tolist()))
            yield "\n".join(map(",".join, table.tolist())) + "\n"

    write_lines(path, ["step", "wall_time", *rows_by_tag], blocks())
