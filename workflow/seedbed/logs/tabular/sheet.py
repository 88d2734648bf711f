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

from seedbed.errors import UserError, some
from seedbed.logs.tabular.csv_writer import restore_text

_HEADER_WITHIN_LINES = 50
_MISSING = {"", "none", "null", "na", "n/a", "#n/a", "-", "–", "—"}
_WORDS = {"true": 1.0, "false": 0.0}
_SPACING = str.maketrans({"−": "-", " ": None, "\xa0": None, "\u202f": None, "'": None, "’": None})
# 1,234 and 1.234 may each be a thousand or a fraction.
_TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WRITTEN_WITH = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?"),
}


class NoHeaderError(UserError):
    pass


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass
class Sheet:
    path: Path
    preamble: str
    header: list[str]
    delimiter: str
    decimal: str | None
    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def find(self, *names: str) -> int | None:
        keys = [column_key(name) for name in self.header]
        return next((keys.index(column_key(name)) for name in names if column_key(name) in keys), None)

    def column(self, name: str) -> int:
        """The index of a column that the header is known to have."""
        return [column_key(each) for each in self.header].index(column_key(name))

    def error_at(self, row: int, column: int, problem: str) -> UserError:
        return UserError(f"{self.path}: line {self.lines[row]}, column {self.header[column]}: {problem}")

    def texts(self, column: int) -> list[str]:
        return [restore_text(row[column].strip()) for row in self.rows]

    def numbers(self, column: int, may_be_text: bool = False) -> list[float | None]:
        """None for an empty cell. With `may_be_text`, a column that holds only text gives no cells at all."""
        found: list[float | None] = []
        unread = None
        for index, row in enumerate(self.rows):
            try:
                found.append(self._number(row[column], index, column))
            except ValueError:
                unread = index if unread is None else unread
        if unread is None:
            return found
        numeric = [index for index, row in enumerate(self.rows) if re.match(r"\s*[-+−]?[\d.,]+\s*\S?\s*$", row[column])]
        if may_be_text and not numeric:
            return []
        raise self.error_at(
            unread, column, f"{self.rows[unread][column]!r} is not a number. Correct it or empty the cell."
        )

    def _number(self, text: str, row: int, column: int) -> float | None:
        if not text:
            return None
        if self._mark == "." and "_" not in text:
            try:
                return float(text)
            except ValueError:
                pass
        text = text.strip().translate(_SPACING).lower()
        if text in _MISSING or text in _WORDS:
            return _WORDS.get(text)
        if self._mark is None and _TWO_WAYS.fullmatch(text):
            raise self.error_at(
                row, column, f"{text} may be a fraction or a thousand. Say which mark is decimal, with "
                '`decimal: ","` or `decimal: "."` in the import, or --decimal.',
            )  # fmt: skip
        mark = self._mark or "."
        if text.lstrip("+-") not in ("nan", "inf", "infinity") and not _WRITTEN_WITH[mark].fullmatch(text):
            raise ValueError(text)
        return float(text.replace("," if mark == "." else ".", "").replace(",", "."))

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark: the one that most cells can only be read with."""
        if self.decimal:
            return self.decimal
        cells = [cell.strip().translate(_SPACING) for row in self.rows for cell in row if "," in cell]
        if not cells and self.delimiter != ";":
            return "."
        cells += [cell.strip().translate(_SPACING) for row in self.rows for cell in row if "." in cell]
        votes = {mark: sum(bool(pattern.fullmatch(cell)) for cell in cells) for mark, pattern in _WRITTEN_WITH.items()}
        if votes["."] == votes[","]:
            return (
                "." if self.delimiter == "," and not any("," in c and _TWO_WAYS.fullmatch(c) for c in cells) else None
            )
        return max(votes, key=lambda mark: votes[mark])


def _decoded(content: bytes) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")  # Excel's plain "CSV" in Western locales.


def read_sheet(
    path: Path,
    is_header: Callable[[list[str]], bool],
    needs: str,
    decimal: str | None = None,
    unwritten_header: list[str] | None = None,
) -> Sheet:
    """`is_header` gets a line's column keys. `needs` tells the user what the header lacks if none passes."""
    text = _decoded(path.read_bytes()).replace("\r\r\n", "\n")
    if "\0" in text.rstrip("\0"):
        raise NoHeaderError(f"{path}: is not a text file. Save it as CSV, in UTF-8.")
    lines = io.StringIO(text.rstrip("\0"), newline=None).readlines()
    try:
        for start in range(min(len(lines), _HEADER_WITHIN_LINES)):
            for delimiter in sorted(",;\t|", key=lambda mark: -lines[start].count(mark)):
                reader = csv.reader(islice(lines, start, None), delimiter=delimiter, skipinitialspace=True)
                cells = [restore_text(cell.strip()) for cell in next(reader)]
                is_data = 2 * sum(bool(re.fullmatch(r"[-+\d.,e]*\d", cell)) for cell in cells) >= len(cells)
                if not is_data and is_header([column_key(cell) for cell in cells]):
                    sheet = Sheet(path, "".join(lines[:start]), cells, delimiter, decimal)
                    return _fill(sheet, ((start + reader.line_num, row) for row in reader), lines)
                if unwritten_header and len(cells) >= len(unwritten_header) and re.match(r"[-+]?\d", cells[0]):
                    extra = [f"column_{number + 1}" for number in range(len(unwritten_header), len(cells))]
                    sheet = Sheet(path, "".join(lines[:start]), unwritten_header + extra, delimiter, decimal)
                    return _fill(sheet, enumerate([cells, *reader], start + 1), lines)
    except csv.Error as error:
        raise UserError(f"{path}: is not valid CSV ({error}). Check its quotes.") from None
    found = f"It starts with: {some(line.strip()[:100] for line in lines[:2])}" if lines else "It is empty."
    raise NoHeaderError(f"{path}: found no header with {needs}. {found}")


def _fill(sheet: Sheet, rows: Iterable[tuple[int, list[str]]], lines: list[str]) -> Sheet:
    named = [name for name in sheet.header if name]
    if repeated := sorted({name for name in named if named.count(name) > 1}):
        raise UserError(f"{sheet.path}: the header has {some(repeated)} twice. Rename or remove one.")
    width = len(sheet.header)
    for line, row in rows:
        if not "".join(row).strip() or (row[0].startswith("#") and not any(row[1:])) or row == sheet.header:
            continue
        if "".join(row[width:]).strip():
            raise UserError(
                f"{sheet.path}: line {line}: has {len(row)} cells under a header of {width}. "
                "Quote cells that hold the separator, such as numbers with a decimal comma."
            )
        if len(row) < width and line == len(lines) and not lines[-1].endswith("\n"):
            sheet.warnings.append(f"{sheet.path}: line {line} is cut short, and was skipped.")
            continue
        sheet.rows.append(row + [""] * (width - len(row)))
        sheet.lines.append(line)
    return sheet
