"""Reads CSV as programs write it and as spreadsheets save it."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

import charset_normalizer

from seedbed.errors import UserError, some
from seedbed.logs.tabular.csv_writer import restore_text
from seedbed.logs.tabular.number_cells import AmbiguousNumberError, find_decimal_mark, parse_number

_HEADER_WITHIN_LINES = 50
_DELIMITERS = ",;\t|"
_BARE_NUMBER = re.compile(r"[-+\d.,e]*\d")
# Also fits a number with a unit of one character, such as 5 %.
_MEANT_AS_NUMBER = re.compile(r"\s*[-+−]?[\d.,]+\s*\S?\s*$")


class NoHeaderError(UserError):
    """A file is not the kind of table that was asked for."""


def column_key(name: str) -> str:
    """The form in which column names are compared, so that `Global Step` is `global_step`."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass
class Sheet:
    """The cells of a CSV file, as text. Every row is at least as wide as the header."""

    path: Path
    # The text above the header.
    preamble: str
    header: list[str]
    delimiter: str
    # The decimal mark, if the user gave it.
    decimal: str | None
    rows: list[list[str]] = field(default_factory=list)
    # The line number of each row.
    lines: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def find(self, *names: str) -> int | None:
        """The index of the column with the first of these names that the header has, else None."""
        keys = [column_key(name) for name in self.header]
        for name in names:
            if column_key(name) in keys:
                return keys.index(column_key(name))
        return None

    def column(self, *names: str) -> int:
        """Like `find`, where the header is known to have one of the names."""
        column = self.find(*names)
        assert column is not None
        return column

    def error_at(self, row: int, column: int, problem: str) -> UserError:
        """An error that names a cell by its file, line and column."""
        return UserError(f"{self.path}: line {self.lines[row]}, column {self.header[column]}: {problem}")

    def texts(self, column: int) -> list[str]:
        """The cells of a column, as text."""
        return [restore_text(row[column].strip()) for row in self.rows]

    def numbers(self, column: int, may_be_text: bool = False) -> list[float | None]:
        """The cells of a column as numbers, with None for an empty one.

        Text is an error. But with `may_be_text`, a column of text and no numbers gives an empty list.
        """
        numbers = []
        text_rows = []
        for index, row in enumerate(self.rows):
            try:
                numbers.append(parse_number(row[column], self._decimal_mark))
            except ValueError:
                text_rows.append(index)
            except AmbiguousNumberError as error:
                fix = 'Say which mark is decimal, with `decimal: ","` or `decimal: "."` in the import, or --decimal.'
                raise self.error_at(index, column, f"{error}. {fix}") from None
        if not text_rows:
            return numbers
        if may_be_text and not any(_MEANT_AS_NUMBER.match(row[column]) for row in self.rows):
            return []
        text = self.rows[text_rows[0]][column]
        raise self.error_at(text_rows[0], column, f"{text!r} is not a number. Correct it or empty the cell.")

    @cached_property
    def _decimal_mark(self) -> str | None:
        return self.decimal or find_decimal_mark(self.rows, self.delimiter)


def read_sheet(
    path: Path,
    is_header: Callable[[list[str]], bool],
    needs: str,
    decimal: str | None = None,
    unwritten_header: list[str] | None = None,
) -> Sheet:
    """Reads a CSV file from its header on: the first line whose column keys pass `is_header`.

    If no line does, `needs` tells the user what is lacking. `unwritten_header` names the columns of a file that
    begins with its numbers.
    """
    lines = _read_lines(path)
    try:
        for start, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
            preamble = "".join(lines[:start])
            for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
                reader = csv.reader(islice(lines, start, None), delimiter=delimiter, skipinitialspace=True)
                cells = [restore_text(cell.strip()) for cell in next(reader)]
                if not _is_mostly_numbers(cells) and is_header([column_key(cell) for cell in cells]):
                    sheet = Sheet(path, preamble, cells, delimiter, decimal)
                    _add_rows(sheet, ((start + reader.line_num, row) for row in reader), lines)
                    return sheet
                if unwritten_header and len(cells) >= len(unwritten_header) and re.match(r"[-+]?\d", cells[0]):
                    further = [f"column_{index + 1}" for index in range(len(unwritten_header), len(cells))]
                    sheet = Sheet(path, preamble, unwritten_header + further, delimiter, decimal)
                    _add_rows(sheet, enumerate([cells, *reader], start + 1), lines)
                    return sheet
    except csv.Error as error:
        raise UserError(f"{path}: is not valid CSV ({error}). Check its quotes.") from None
    found = f"It starts with: {some(line.strip()[:100] for line in lines[:2])}" if lines else "It is empty."
    raise NoHeaderError(f"{path}: found no header with {needs}. {found}")


def _decoded(content: bytes) -> str:
    """The text in the form of Unicode that its first bytes show, else in Excel's Windows-1252, else in Latin-1."""
    encodings = [json.detect_encoding(content).removesuffix("-sig"), "cp1252", "latin_1"]
    # With no sample to judge, the first encoding that fits wins. Judged as prose, a short table that holds a euro sign
    # is misread, even in valid UTF-8.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=encodings, steps=1, chunk_size=0, preemptive_behaviour=False
    )
    return str(matches.best())


def _read_lines(path: Path) -> list[str]:
    text = _decoded(path.read_bytes())
    # Python's csv module ends lines like this on Windows, unless the file was opened with newline="".
    text = text.replace("\r\r\n", "\n")
    # A crash can leave zeros at a file's end.
    text = text.rstrip("\0")
    if "\0" in text:
        raise NoHeaderError(f"{path}: is not a text file. Save it as CSV, in UTF-8.")
    return io.StringIO(text, newline=None).readlines()


def _is_mostly_numbers(cells: list[str]) -> bool:
    numbers = [cell for cell in cells if _BARE_NUMBER.fullmatch(cell)]
    return 2 * len(numbers) >= len(cells)


def _add_rows(sheet: Sheet, numbered_rows: Iterable[tuple[int, list[str]]], lines: list[str]) -> None:
    """Adds the rows that hold data. Each comes with its line number in `lines`, the whole file."""
    names = [name for name in sheet.header if name]
    repeated = sorted({name for name in names if names.count(name) > 1})
    if repeated:
        raise UserError(f"{sheet.path}: the header has {some(repeated)} twice. Rename or remove one.")
    width = len(sheet.header)
    unended_line = None if lines[-1].endswith("\n") else len(lines)
    for line, row in numbered_rows:
        if _is_blank(row) or _is_comment(row) or row == sheet.header:
            continue
        if not _is_blank(row[width:]):
            raise UserError(
                f"{sheet.path}: line {line}: has {len(row)} cells under a header of {width}. "
                "Quote cells that hold the separator, such as numbers with a decimal comma."
            )
        if len(row) < width and line == unended_line:
            sheet.warnings.append(f"{sheet.path}: line {line} is cut short, and was skipped.")
            continue
        sheet.rows.append(row + [""] * (width - len(row)))
        sheet.lines.append(line)


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and not any(row[1:])
