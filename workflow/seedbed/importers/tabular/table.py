"""A file's cells by column, whichever format it has."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from seedbed.errors import UserError
from seedbed.importers.tabular.number_cells import AmbiguousNumberError, parse_number
from seedbed.logs.column_names import first_named
from seedbed.logs.csv_writer import restore_text

# A column is text if so many unlike cells at its start are.
_ENOUGH_TEXTS = 200


class Column(NamedTuple):
    """The cells that a column has. They are floats, or else objects whose `str` is their text."""

    rows: np.ndarray
    cells: np.ndarray


class Numbers(NamedTuple):
    """The cells of a column that are numbers, and the rows of those that are text."""

    rows: np.ndarray
    values: np.ndarray
    text_rows: np.ndarray

    @property
    def is_text(self) -> bool:
        return len(self.text_rows) > len(self.rows)


class Texts(NamedTuple):
    """The distinct texts of a column, and which of them each row of the table has."""

    distinct: list[str]
    codes: np.ndarray

    def by_row(self) -> list[str]:
        return [self.distinct[code] for code in self.codes.tolist()]


@dataclass
class Table:
    """Most logs leave most cells empty, so a column holds only those that it has."""

    path: Path
    columns: dict[str, Column]
    # The number of each row in the file, for messages, and what that counts.
    places: np.ndarray
    place_name: str = "line"
    # None where the cells leave it open.
    decimal_mark: str | None = "."
    # The text above the header.
    preamble: str = ""
    warnings: list[str] = field(default_factory=list)
    _numbers: dict[str, Numbers] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places)

    def find(self, names: Iterable[str]) -> str | None:
        """The column with the first of these names. One that has cells goes before one that has none."""
        names = list(names)
        filled = [name for name, column in self.columns.items() if len(column.rows)]
        return first_named(names, filled) or first_named(names, self.columns)

    def place(self, row: int, column: str | None = None) -> str:
        """Such as "line 3, column reward"."""
        place = f"{self.place_name} {self.places[row]}"
        return place if column is None else f"{place}, column {column}"

    def error_at(self, row: int, column: str, problem: str) -> UserError:
        return UserError(f"{self.path}: {self.place(row, column)}: {problem}")

    def text_at(self, row: int, name: str) -> str:
        """The text of a cell that is there."""
        column = self.columns[name]
        return _text(column.cells[np.searchsorted(column.rows, row)])

    def texts(self, name: str) -> Texts:
        """A column as text, which is empty where there is no cell."""
        column = self.columns[name]
        codes, cells = pd.factorize(column.cells, use_na_sentinel=False)
        # Cells that differ by spaces alone are one text.
        recode, distinct = pd.factorize(np.array(["", *map(_text, cells)], object))
        by_row = np.zeros(len(self), np.int64)
        by_row[column.rows] = recode[codes + 1]
        return Texts(list(distinct), by_row)

    def numbers(self, name: str) -> Numbers:
        if name not in self._numbers:
            self._numbers[name] = self._parsed(name)
        return self._numbers[name]

    def dense_numbers(self, name: str) -> np.ndarray:
        """A number for each row, which is NaN where there is none."""
        numbers = self.numbers(name)
        values = np.full(len(self), np.nan)
        values[numbers.rows] = numbers.values
        return values

    def _parsed(self, name: str) -> Numbers:
        rows, cells = self.columns[name]
        if cells.dtype != object:
            return Numbers(rows, cells, rows[:0])
        # The quick way of `parse_number`, for the whole column at once.
        if self.decimal_mark == "." and "_" not in "".join(map(str, cells)):
            with suppress(ValueError):
                return Numbers(rows, cells.astype(float), rows[:0])
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        values = np.zeros(len(distinct))
        is_number = np.zeros(len(distinct), bool)
        is_text = np.zeros(len(distinct), bool)
        for code, cell in enumerate(distinct):
            if code == _ENOUGH_TEXTS and not is_number.any():
                return Numbers(rows[:0], values[:0], rows)
            try:
                value = cell if isinstance(cell, float) else parse_number(str(cell), self.decimal_mark)
            except ValueError:
                is_text[code] = True
                continue
            except AmbiguousNumberError as error:
                fix = 'Say which mark is decimal, with `decimal: ","` or `decimal: "."` in the import, or --decimal.'
                raise self.error_at(rows[np.argmax(codes == code)], name, f"{error}. {fix}") from None
            if value is not None:
                values[code], is_number[code] = value, True
        return Numbers(rows[is_number[codes]], values[codes[is_number[codes]]], rows[is_text[codes]])


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    # Names that look alike must not become two agents.
    return unicodedata.normalize("NFC", restore_text(str(cell).strip())).replace("\xa0", " ")
