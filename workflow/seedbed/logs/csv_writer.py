"""Writes CSV in which text stays text when a spreadsheet opens it.

Text is also quoted for semicolons and tabs, at which some spreadsheets split. Neither the `csv` module nor pandas can
be told to do that, and benchmarks/writing.py compares the speeds.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seedbed.files import replacing
from seedbed.logs.points import PointSource
from seedbed.logs.progress_rows import begins_row, cells_by_row, logged_tags

SCALAR_COLUMNS = ("step", "wall_time", "tag", "value")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[-+]\d+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
# These bound how much text is in memory at once.
_BLOCK_POINTS = 100_000
_BLOCK_CELLS = 200_000


def cell(value: Any) -> str:
    """A value as a CSV cell. None and NaN are empty, and what a spreadsheet would run gets an apostrophe."""
    if value is None:
        return ""
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value))
    if not isinstance(value, str):
        return str(value)
    if _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value):
        return quoted(f"'{value}")
    return quoted(value)


def restore_text(text: str) -> str:
    """Undoes the apostrophe that `cell` puts before what a spreadsheet would run as a formula."""
    if text.startswith("'") and _FORMULA.match(text):
        return text[1:]
    return text


def quoted(text: str) -> str:
    """The text, in quotes if it holds a quote, a line break or any usual delimiter."""
    if _NEEDS_QUOTES.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text


def line(values: Iterable[Any]) -> str:
    """One row of CSV, with its line break."""
    return ",".join(map(cell, values)) + "\n"


def write_lines(path: Path, columns: Sequence[str], blocks: Iterable[str]) -> None:
    """Writes a header, and then blocks of text that each hold whole lines."""
    with replacing(path) as file:
        file.write(line(columns).encode())
        for block in blocks:
            file.write(block.encode())


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Writes these columns of each row. A column that a row lacks is empty."""
    write_lines(path, columns, (line(map(row.get, columns)) for row in rows))


def scalar_lines(points: PointSource, prefix: str = "") -> Iterator[str]:
    """Yields blocks of CSV lines, with the SCALAR_COLUMNS of one point on each.

    :param prefix: the cells that start each line, with their last comma.
    """
    for block in points.blocks(_BLOCK_POINTS):
        tag_cells = [cell(tag) for tag in block.tags]
        times = _time_cells(block.wall_time)
        rows = zip(block.step.tolist(), times, block.tag.tolist(), block.value.tolist(), strict=True)
        yield "".join([f"{prefix}{step},{time},{tag_cells[tag]},{value!r}\n" for step, time, tag, value in rows])


def write_scalars(path: Path, points: PointSource) -> None:
    """Writes a row for each point."""
    write_lines(path, SCALAR_COLUMNS, scalar_lines(points))


def write_progress(path: Path, points: PointSource) -> None:
    """Writes a column for each tag and a row for each step. A tag logged again at one step gets a further row."""
    tags = logged_tags(points)
    blocks = (text for cells in cells_by_row(points, tags, path.parent) for text in _progress_lines(cells, len(tags)))
    write_lines(path, ["step", "wall_time", *tags], blocks)


def _progress_lines(cells: np.ndarray, tag_count: int) -> Iterator[str]:
    """Yields blocks of lines for the cells of whole rows. A row takes the step and time of its first cell."""
    is_first = begins_row(cells)
    first_cells = np.flatnonzero(is_first)
    row_of_cell = np.cumsum(is_first) - 1
    width = 2 + tag_count
    height = max(1, _BLOCK_CELLS // width)
    for top in range(0, len(first_cells), height):
        firsts = first_cells[top : top + height]
        table = np.full((len(firsts), width), "", object)
        table[:, 0] = list(map(str, cells["step"][firsts].tolist()))
        table[:, 1] = _time_cells(cells["wall_time"][firsts])

        start, end = np.searchsorted(row_of_cell, [top, top + height])
        values = list(map(repr, cells["value"][start:end].tolist()))
        table[row_of_cell[start:end] - top, 2 + cells["column"][start:end]] = values
        yield "\n".join(map(",".join, table.tolist())) + "\n"


def _time_cells(wall_times: np.ndarray) -> list[str]:
    return ["" if math.isnan(time) else f"{time:.6f}" for time in wall_times.tolist()]
