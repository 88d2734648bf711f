"""Reads CSV as programs write it and as spreadsheets save it.

pandas reads a regular file, which nearly every one is. It can neither name the line of a broken row nor tell which
decimal mark a file has, so any other file is read with the `csv` module, as text.
"""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice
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
_MOST_LINES_IN_A_HEADER = 50
_MOST_LINES_IN_A_ROW = 1000
_COMMENT = re.compile("^#", re.MULTILINE)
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
    is_text = [column_key(name) in kind.text_keys for name in header.names]

    # With a decimal comma, 1.234 is no fraction, so pandas must not be the one to read it.
    may_have_commas = decimal == "," or header.delimiter == ";"
    frame = None if may_have_commas else _read_regular(text, header, is_text)
    if frame is not None and not any(map(is_number_with_comma, _text_cells(frame))):
        _fill(table, frame, header, lines=first_line + np.arange(len(frame)))
        return table

    rows = _rows_by_line(table, text[header.end :], header, first_line)
    frame = pd.DataFrame(list(rows.values()), columns=range(len(header.names)), dtype=object)
    cells = list(_text_cells(frame))
    if may_have_commas or any(map(is_number_with_comma, cells)):
        table.decimal_mark = decimal or find_decimal_mark(cells, header.delimiter)
    _fill(table, frame, header, lines=np.array(list(rows), int))
    return table


def _find_header(path: Path, text: str, kind: CsvKind) -> _Header:
    widest = _Header([], "", 0, 0)
    lines = [line[0] for line in islice(_LINE.finditer(text), _HEADER_WITHIN_LINES + _MOST_LINES_IN_A_HEADER)]
    for index, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        delimiters = sorted(_DELIMITERS, key=line.count, reverse=True)
        require_few_columns(path, re.sub(r'"[^"]*"', "", line).count(delimiters[0]))
        for delimiter in delimiters:
            header = _as_header(lines, index, delimiter)
            names, bare = header.names, kind.unwritten_header
            if len(names) > 1 and kind.is_header([column_key(name) for name in names]):
                return header
            if bare and len(names) >= len(bare) and re.match(r"[-+]?\d", names[0]):
                further = [f"column_{index + 1}" for index in range(len(bare), len(names))]
                return _Header([*bare, *further], delimiter, header.start, header.start)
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


def _as_header(lines: list[str], index: int, delimiter: str) -> _Header:
    cells, line_count = _row_at(lines, index, delimiter)
    start, end = (sum(map(len, lines[:count])) for count in (index, index + line_count))
    return _Header([restore_text(cell.strip()) for cell in cells], delimiter, start, end)


def _row_at(lines: list[str], index: int, delimiter: str) -> tuple[list[str], int]:
    """The cells of the row that begins on a line, and the number of its lines. One that cannot be read has no cells."""
    following = map(lines.__getitem__, range(index, min(len(lines), index + _MOST_LINES_IN_A_ROW)))
    reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return [], 1


def _read_regular(text: str, header: _Header, is_text: list[bool]) -> pd.DataFrame | None:
    """The rows, if each line is one that fits the header."""

    def holds(part: str) -> bool:
        return bool(part) and text.find(part, header.end) >= 0

    last_line = text[max(header.end, text.rfind("\n") + 1) :]
    is_cut_short = last_line and last_line.count(header.delimiter) < len(header.names) - 1
    has_comments = holds("#") and _COMMENT.search(text, header.end)
    if is_cut_short or has_comments or holds("\0") or holds(text[header.start : header.end]):
        return None
    body = io.BytesIO(text.encode())
    body.seek(len(text[: header.end].encode()))
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)  # Of a first row that is too wide.
            frame = pd.read_csv(
                body,
                sep=header.delimiter,
                header=None,
                names=range(len(header.names)),
                index_col=False,
                dtype={index: object for index, keeps_text in enumerate(is_text) if keeps_text},
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                **EXACT_FLOATS,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning):
        return None
    has_tall_rows = holds('"') and len(frame) != text.count("\n", header.end) + bool(last_line)
    return None if has_tall_rows else frame


def _rows_by_line(table: Table, body: str, header: _Header, first_line: int) -> dict[int, list[str | None]]:
    """The cells of the rows that fit the header, with None for an empty one. Adds a warning about the others."""
    lines = _LINE.findall(body)
    width = len(header.names)
    rows = {}
    problems = {}
    index = 0
    while index < len(lines):
        line = first_line + index
        cells, line_count = _row_at(lines, index, header.delimiter)
        own_text = "".join(lines[index : index + line_count])
        # A stray quote would take the lines below it into its cell.
        is_runaway = line_count > 1 and (own_text.count('"') % 2 or len(cells) != width)
        is_broken = is_runaway or "\0" in own_text or (not cells and own_text.strip())
        index += 1 if is_broken else line_count
        if is_broken:
            problems[line] = "has a quote that is not closed, or bytes that are no text"
        elif not _filled(cells) or _is_comment(cells) or [cell.strip() for cell in cells] == header.names:
            continue
        elif _filled(cells[width:]):
            problems[line] = f"has {len(cells)} cells under a header of {width}"
        elif len(cells) < width and not lines[index - 1].endswith("\n"):
            problems[line] = "is cut short"
        else:
            rows[line] = [cell or None for cell in cells[:width]] + [None] * (width - len(cells))
    if problems:
        (line, problem), *others = problems.items()
        if len(problems) > len(rows):
            raise UserError(
                f"{table.path}: line {line}: {problem}. "
                "Quote cells that hold the separator, such as numbers with a decimal comma."
            )
        more = f" So were the lines {truncated_list(line for line, _ in others)}." if others else ""
        table.warnings.append(f"{table.path}: line {line} {problem}, and was skipped.{more}")
    return rows


def _is_comment(cells: list[str]) -> bool:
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
