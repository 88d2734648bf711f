"""The CSV that grows while a run trains."""

import csv
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from seedbed.files import write_file
from seedbed.logs.csv_writer import line, quoted


class LiveCsv:
    """Writes a row for each logging step.

    Rows wait until one has all `required_fields`. A key that comes late gets a new column.
    """

    def __init__(self, path: Path, required_fields: Sequence[str] = ()) -> None:
        self.path = path
        self.required_fields = set(required_fields)
        self.columns: list[str] = []
        self.written = 0
        self.waiting: list[dict[str, Any]] = []

    def state(self) -> dict[str, Any]:
        """What a checkpoint needs for `restore`."""
        return {"columns": self.columns, "written": self.written, "waiting": self.waiting}

    def restore(self, state: dict[str, Any]) -> None:
        """Drops the rows and columns that came after the checkpoint."""
        self.columns = state["columns"]
        self.written = state["written"]
        self.waiting = state["waiting"]
        self._rewrite()

    def write(self, row: dict[str, Any]) -> None:
        self.waiting.append(row)
        if self.written or self.required_fields <= set(row):
            self.flush()

    def flush(self) -> None:
        """Writes the waiting rows, whatever fields they have."""
        columns = list(dict.fromkeys(chain(self.columns, *self.waiting)))
        if columns != self.columns:
            self.columns = columns
            self._rewrite()
        with self.path.open("ab") as file:
            file.writelines(line(map(row.get, columns)).encode() for row in self.waiting)
        self.written += len(self.waiting)
        self.waiting = []

    def _rewrite(self) -> None:
        """Writes the file anew, with the rows that count, each cut or padded to the present columns."""
        rows = self._written_rows()
        self.written = len(rows)
        if not self.columns:
            write_file(self.path, "")
            return
        width = len(self.columns)
        lines = [line(self.columns)]
        for row in rows:
            cells = row[:width] + [""] * (width - len(row))
            lines.append(",".join(map(quoted, cells)) + "\n")
        write_file(self.path, "".join(lines))

    def _written_rows(self) -> list[list[str]]:
        if not self.written or not self.path.exists():
            return []
        with self.path.open(encoding="utf-8", errors="replace", newline="") as file:
            return list(islice(csv.reader(file), 1, self.written + 1))
