"""The CSV that grows while a run trains."""

import csv
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from seedbed.files import write_file
from seedbed.logs.tabular.csv_writer import line, quoted


class LiveCsv:
    """A row for each logging step. Rows wait until one has all `required_fields`; a late key gets a new column."""

    def __init__(self, path: Path, required_fields: Sequence[str] = ()) -> None:
        self.path = path
        self.required_fields = set(required_fields)
        self.columns: list[str] = []
        self.written = 0
        self.waiting: list[dict[str, Any]] = []

    def state(self) -> dict[str, Any]:
        return {"columns": self.columns, "written": self.written, "waiting": self.waiting}

    def restore(self, state: dict[str, Any]) -> None:
        """Drops the rows and columns that came after the checkpoint."""
        self.columns, self.written, self.waiting = state["columns"], state["written"], state["waiting"]
        self._rewrite()

    def write(self, row: dict[str, Any]) -> None:
        self.waiting.append(row)
        if self.written or self.required_fields <= set(row):
            self.flush()

    def flush(self) -> None:
        columns = list(dict.fromkeys([*self.columns, *(key for row in self.waiting for key in row)]))
        if columns != self.columns:
            self.columns = columns
            self._rewrite()
        with self.path.open("a", encoding="utf-8", newline="") as file:
            file.writelines(line(map(row.get, columns)) for row in self.waiting)
        self.written += len(self.waiting)
        self.waiting = []

    def _rewrite(self) -> None:
        rows: list[list[str]] = []
        if self.written and self.path.exists():
            with self.path.open(encoding="utf-8", errors="replace", newline="") as file:
                rows = list(islice(csv.reader(file), 1, self.written + 1))
        self.written, width = len(rows), len(self.columns)
        kept = (",".join(map(quoted, (row + [""] * width)[:width])) + "\n" for row in rows)
        write_file(self.path, line(self.columns) + "".join(kept) if width else "")
