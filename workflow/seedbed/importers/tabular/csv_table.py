"""Reads CSV as programs write it and as spreadsheets save it."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from packaging.version import Version

from seedbed.errors import UserError, truncated_list
from seedbed.importers.tabular.number_cells import find_decimal_mark, is_number_with_comma
from seedbed.importers.tabular.table import Column, Table
from seedbed.importers.tabular.text_files import WrongKindError, require_few_columns
from seedbed.logs.column_names import column_key
from seedbed.logs.csv_writer import restore_text

# From 3.1 on, pandas always reads floats exactly, and warns of this argument.
EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if Version(pd.__version__) < Version("3.1") else {}

_HEADER_WITHIN_LINES = 50
_MOST_LINES_IN_A_ROW = 1000
_BLOCK_LETTERS = 1 << 18
_REMARK = re.compile("^#", re.MULTILINE)
_DELIMITERS = ",;\t|"
_BARE_NUMBER = re.compile(r"[-+\d.,e]*\d")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class CsvKind(NamedTuple):
    """How to know a kind of table."""

    # Takes the keys of a line's cells. If no line passes, the widest line of text is the header.
    is_header: Callable[[list[str]], bool]
    # The keys of the columns that hold names, which keep their spelling even if that is 007.
    text_keys: Collection[str] = ()
    # The first columns of a file that begins with its numbers.
    unwritten_header: tuple[str, ...] = ()


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    # Where in the text it begins and ends.
    start: int
    end: int


def read_csv_table(path: Path, text: str, kind: CsvKind, decimal: str | None = None) -> Table:
    """The table below the header. A row that does not fit is left out, with a warning."""
    header = _find_header(path, text, kind)
    repeated = [name for name, count in Counter(header.names).items() if name and count > 1]
    if repeated:
        raise UserError(f"{path}: the header has {truncated_list(repeated)} twice. Rename or remove one.")
    first_line = text.count("\n", 0, header.end) + 1
    table = Table(path, {}, np.zeros(0, int), preamble=text[: header.start])
    names = [index for index, name in enumerate(header.names) if column_key(name) in kind.text_keys]

    start = header.end
    frame = _parse_if_regular(text, header, names)
    if frame is None:
        start, (text, lines) = 0, _regular_rows(table, text[header.end :], header, first_line)
        frame = _parse(text, start, header, names)
    else:
        lines = np.arange(first_line, first_line + len(frame))

    if decimal == "," or header.delimiter == ";" or any(map(is_number_with_comma, _text_cells(frame))):
        # Then 1.234 may be no fraction, so pandas must not be the one to read it.
        frame = _parse(text, start, header, range(len(header.names)))
        table.decimal_mark = decimal or find_decimal_mark(list(_text_cells(frame)), header.delimiter)
    _fill(table, frame, header, lines)
    return table


def _find_header(path: Path, text: str, kind: CsvKind) -> _Header:
    widest = _Header([], "", 0, 0)
    for _, line in zip(range(_HEADER_WITHIN_LINES), _LINE.finditer(text), strict=False):
        delimiters = sorted(_DELIMITERS, key=line[0].count, reverse=True)
        require_few_columns(path, re.sub(r'"[^"]*"', "", line[0]).count(delimiters[0]))
        for delimiter in delimiters:
            header = _cells_from(text, line.start(), delimiter)
            names, bare = header.names, kind.unwritten_header
            if len(names) > 1 and kind.is_header([column_key(name) for name in names]):
                return header
            if bare and len(names) >= len(bare) and re.match(r"[-+]?\d", names[0]):
                further = [f"column_{index + 1}" for index in range(len(bare), len(names))]
                return _Header([*bare, *further], delimiter, line.start(), line.start())
            is_text = not any(map(_BARE_NUMBER.fullmatch, names))
            is_wider = len(names) > 1 and _filled(names) > _filled(widest.names)
            if delimiter == delimiters[0] and is_text and is_wider:
                widest = header
    if widest.names:
        return widest
    start = truncated_list(line.strip()[:100] for line in text[:1000].splitlines()[:2])
    found = f"It starts with: {start}" if text.strip() else "It is empty."
    raise WrongKindError(f"{path}: found no header that names its columns. {found}")


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _cells_from(text: str, start: int, delimiter: str) -> _Header:
    """The row that begins at `start`, taken as a header."""
    ends = [start]

    def lines() -> Iterator[str]:
        for line in _LINE.finditer(text, start):
            ends.append(line.end())
            yield line[0]

    try:
        cells = next(csv.reader(lines(), delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        cells = []
    return _Header([restore_text(cell.strip()) for cell in cells], delimiter, start, ends[-1])


class _Rows(io.TextIOBase):
    """A first row, and then a text from some place on. Unlike `io.StringIO`, it does not copy the text."""

    def __init__(self, first_row: str, text: str, start: int) -> None:
        blocks = (text[place : place + _BLOCK_LETTERS] for place in range(start, len(text), _BLOCK_LETTERS))
        self._blocks = chain([first_row], blocks)

    def read(self, size: int | None = -1) -> str:
        return next(self._blocks, "")


def _parse(text: str, start: int, header: _Header, text_columns: Collection[int]) -> pd.DataFrame:
    # An empty first row sets the width, so that pandas refuses any wider one.
    first_row = header.delimiter * (len(header.names) - 1) + "\n"
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            _Rows(first_row, text, start),
            sep=header.delimiter,
            header=None,
            names=range(len(header.names)),
            dtype=dict.fromkeys(text_columns, object),
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            **EXACT_FLOATS,
        )
    return frame.iloc[1:]


def _parse_if_regular(text: str, header: _Header, names: list[int]) -> pd.DataFrame | None:
    """The rows, if each line is one that fits the header. That is so in nearly every file."""

    def holds(part: str) -> bool:
        return bool(part) and text.find(part, header.end) >= 0

    last_line = text[max(header.end, text.rfind("\n") + 1) :]
    is_cut_short = last_line and last_line.count(header.delimiter) < len(header.names) - 1
    has_remarks = holds("#") and _REMARK.search(text, header.end)
    if is_cut_short or has_remarks or holds("\0") or holds(text[header.start : header.end]):
        return None
    try:
        frame = _parse(text, header.end, header, names)
    except pd.errors.ParserError:
        return None
    return None if holds('"') and len(frame) != text.count("\n", header.end) + bool(last_line) else frame


def _regular_rows(table: Table, body: str, header: _Header, first_line: int) -> tuple[str, np.ndarray]:
    """The text of the rows that fit the header, and the line of each. Adds warnings about the others."""
    lines = _LINE.findall(body)
    width = len(header.names)
    regular = io.StringIO()
    writer = csv.writer(regular, delimiter=header.delimiter, lineterminator="\n")
    kept = []
    problems = {}
    index = 0
    while index < len(lines):
        line = first_line + index
        cells, line_count = _row_at(lines, index, header)
        index += line_count
        if cells is None:
            problems[line] = "has a quote that is not closed, or bytes that are no text"
        elif not _filled(cells) or _is_remark(cells) or [cell.strip() for cell in cells] == header.names:
            continue
        elif _filled(cells[width:]):
            problems[line] = f"has {len(cells)} cells under a header of {width}"
        elif len(cells) < width and not lines[index - 1].endswith("\n"):
            problems[line] = "is cut short"
        else:
            writer.writerow(cells[:width])
            kept.append(line)
    if problems:
        (line, problem), *others = problems.items()
        if len(problems) > len(kept):
            raise UserError(
                f"{table.path}: line {line}: {problem}. "
                "Quote cells that hold the separator, such as numbers with a decimal comma."
            )
        more = f" So were the lines {truncated_list(line for line, _ in others)}." if others else ""
        table.warnings.append(f"{table.path}: line {line} {problem}, and was skipped.{more}")
    return regular.getvalue(), np.array(kept, int)


def _row_at(lines: list[str], index: int, header: _Header) -> tuple[list[str] | None, int]:
    """The cells of the row that begins on a line, or None if it is broken, and the number of its lines."""
    following = map(lines.__getitem__, range(index, min(len(lines), index + _MOST_LINES_IN_A_ROW)))
    reader = csv.reader(following, delimiter=header.delimiter, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None, 1
    # A stray quote would take the lines below it into its cell.
    own_lines = "".join(lines[index : index + reader.line_num])
    is_runaway = reader.line_num > 1 and (own_lines.count('"') % 2 or len(cells) != len(header.names))
    return (None, 1) if is_runaway or "\0" in own_lines else (cells, reader.line_num)


def _is_remark(cells: list[str]) -> bool:
    """Whether a row is a comment, or the first line of a monitor file."""
    return cells[0].startswith("#") and (not any(cells[1:]) or cells[0].lstrip("# ").startswith("{"))


def _text_cells(frame: pd.DataFrame) -> Iterator[str]:
    for _, column in frame.items():
        if not pd.api.types.is_numeric_dtype(column):
            yield from map(str, column.dropna().unique())


def _fill(table: Table, frame: pd.DataFrame, header: _Header, lines: np.ndarray) -> None:
    """Gives the table the rows that have a cell. A first column without a name is named by the empty text."""
    is_filled = frame.notna().to_numpy()
    is_kept = is_filled.any(axis=1)
    table.places = lines[is_kept]
    row_numbers = np.cumsum(is_kept) - 1
    for index, name in enumerate(header.names):
        if name or index == 0:
            series, filled = frame.iloc[:, index], is_filled[:, index]
            cells = series.to_numpy(float if pd.api.types.is_numeric_dtype(series) else object)
            is_full = filled.all()
            table.columns[name] = Column(row_numbers, cells) if is_full else Column(row_numbers[filled], cells[filled])
