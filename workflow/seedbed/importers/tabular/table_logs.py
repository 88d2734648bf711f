"""Turns a table with a step column into the logs of its runs."""

import re
from collections.abc import Collection
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seedbed.errors import UserError, truncated_list
from seedbed.importers.formats import HEADERLESS, MLFLOW, format_of
from seedbed.importers.mlflow_folders import is_mlflow_run
from seedbed.importers.options import ReadOptions
from seedbed.importers.tabular.step_column import choose_steps, is_step_name
from seedbed.importers.tabular.table import Table, Texts
from seedbed.importers.tabular.table_runs import (
    ColumnGroup,
    Names,
    column_groups,
    row_groups,
    rows_by_texts,
    run_columns,
    warn_of_look_alikes,
)
from seedbed.logs import column_names as names
from seedbed.logs.column_names import TENSORBOARD_VALUE, column_key
from seedbed.logs.events.reader import Log
from seedbed.logs.points import Points

_TENSORBOARD_DOWNLOAD = ["walltime", "step", "value"]


class TableRun(NamedTuple):
    """One of the runs in a table."""

    names: Names
    rows: np.ndarray
    columns: ColumnGroup

    @property
    def label(self) -> str:
        """Tells it from the others in its table."""
        return "/".join(self.names.values())


class TableLog:
    """A table, with its runs, its steps, and the columns that hold values."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table = table
        self.warnings = list(table.warnings)
        self.name_columns = run_columns(table, options)
        warn_of_look_alikes(table, self.name_columns.values(), self.warnings)
        groups = row_groups(table, self.name_columns, self.warnings)
        tag_column, self._value_column = table.find(names.TAGS), table.find(["value"])
        # Of a table with a row for each point.
        self._tags = table.texts(tag_column) if tag_column and self._value_column else None
        series = [group.rows for group in groups]
        if self._tags is not None:
            series = [rows[own] for rows in series for own in rows_by_texts(len(rows), [self._tags_of(rows)])]
        self.steps = choose_steps(table, series, options)
        self.warnings += self.steps.warnings
        self._time_column = table.find(names.WALL_TIMES)

        by_column = self._column_groups(options, series)
        self._is_usable = self._usable_rows([column for group in by_column for column in group.tags])
        self.runs = []
        for group in groups:
            rows = group.rows[self._is_usable[group.rows]]
            if len(rows):
                self.runs += [TableRun(group.names | each.names, rows, each) for each in by_column]

    def _tags_of(self, rows: np.ndarray) -> Texts:
        assert self._tags is not None
        return self._tags._replace(codes=self._tags.codes[rows])

    def _column_groups(self, options: ReadOptions, series: list[np.ndarray]) -> list[ColumnGroup]:
        table = self.table
        if self._tags is not None and self._value_column:
            _require_numbers(table, self._value_column)
            return [ColumnGroup({}, {self._value_column: ""})]
        not_values = {"", self.steps.column.name, self._time_column, *self.name_columns.values()}
        columns = [name for name in table.columns if name not in not_values]
        texts = [name for name in columns if table.numbers(name).is_text]
        if texts and len(texts) == len(columns):
            _require_numbers(table, texts[0])
        columns = [name for name in columns if not table.numbers(name).is_text]
        if texts:
            self.warnings.append(
                f"{table.path}: left out the columns that hold text, dates or lists: {truncated_list(texts)}."
            )
        if texts and not options.split:
            self._require_no_pooling(texts, columns, series)
        groups = column_groups(table, columns, options.columns, self.warnings)
        if options.columns == TENSORBOARD_VALUE:
            return groups
        return [each._replace(tags={name: self._tag(tag) for name, tag in each.tags.items()}) for each in groups]

    def _require_no_pooling(self, texts: list[str], columns: list[str], series: list[np.ndarray]) -> None:
        """Refuses a table whose steps repeat, once for each name in a column of text. Its runs would be averaged."""
        table = self.table
        for rows in series:
            steps = self.steps.values[rows]
            if 2 * np.count_nonzero(np.diff(steps) == 0) < len(rows):
                continue
            for column in texts:
                distinct, codes = table.texts(column)
                groups = [rows[own] for own in rows_by_texts(len(rows), [Texts(distinct, codes[rows])])]
                if any(self._are_curves(groups, values) for values in columns if not is_step_name(values)):
                    raise UserError(
                        f"{table.path}: has a row at each step for each {column} "
                        f"({truncated_list(filter(None, distinct), 3)}). If those are runs, add `split: "
                        f"{{agent: {column}}}` or `split: {{seed: {column}}}` to the "
                        "import. If they are to be averaged, add `split: {agent: null}`."
                    )

    def _are_curves(self, groups: list[np.ndarray], column: str) -> bool:
        """Whether two or more of these groups of rows have values in the column, at steps that never repeat."""
        has_value = ~np.isnan(self.table.dense_numbers(column))
        steps = [self.steps.values[rows[has_value[rows]]] for rows in groups]
        return sum(len(each) > 1 for each in steps) > 1 and all(np.diff(each).all() for each in steps)

    def _tag(self, column: str) -> str:
        if [column_key(each) for each in self.table.columns] == _TENSORBOARD_DOWNLOAD:
            # The tag is in the file's name alone, with _ for /.
            tag = re.sub(r"^run[-_].*?-tag-", "", self.table.path.stem)
            return re.sub(r"^(rollout|train|eval|time|episode|charts|losses)_", r"\1/", tag)
        step_name = self.steps.column.name
        # SB3's tags are in lower case, so capitals in its step column show that the header was restyled.
        if step_name.lower() == names.SB3_STEPS and step_name != names.SB3_STEPS:
            return column.lower()
        return column

    def _usable_rows(self, columns: list[str]) -> np.ndarray:
        """Whether each row has a step, and numbers where numbers belong. Adds warnings about the others."""
        table, step_column = self.table, self.steps.column.name
        is_usable = np.ones(len(table), bool)
        first_broken = None
        for name in (step_column, *columns):
            text_rows = table.numbers(name).text_rows
            is_usable[text_rows] = False
            if len(text_rows) and first_broken is None:
                first_broken = f"{table.place(text_rows[0], name)}: {table.text_at(text_rows[0], name)[:60]!r}"
        if first_broken:
            skipped = f"{table.place_name} {truncated_list(table.places[~is_usable])}"
            self.warnings.append(f"{table.path}: {first_broken} is not a number. Skipped {skipped}.")
        is_stepless = is_usable & np.isnan(self.steps.values)
        if is_stepless.any():
            self.warnings.append(
                f"{table.path}: {is_stepless.sum():,} rows have no {step_column} and were dropped "
                f"({table.place_name} {truncated_list(table.places[is_stepless])})."
            )
        return is_usable & ~is_stepless

    def log_of(self, labels: Collection[str] = ()) -> Log:
        """The points of the runs with these labels, as one log. Without labels, the table must be of one run.

        With labels, the log lacks the table's warnings, which the caller gives once for all its runs.
        """
        runs = [run for run in self.runs if not labels or run.label in labels]
        if len(runs) > 1 and not labels:
            raise UserError(
                f"{self.table.path}: holds several runs ({truncated_list((run.label for run in runs), 3)}). "
                "Import it by a `path` that names this file, or `seedbed export` it."
            )
        if len(runs) > 1 and all(run.columns == runs[0].columns for run in runs):
            runs = [runs[0]._replace(rows=np.sort(np.concatenate([run.rows for run in runs])))]
        log = as_log(
            self.table.path, Points.join([self._points(run) for run in runs]), [] if labels else list(self.warnings)
        )
        log.step_column = self.steps.column
        log.has_raw_steps = self.steps.are_raw
        return log

    @cached_property
    def _wall_times(self) -> np.ndarray:
        if self._time_column is None:
            return np.full(len(self.table), np.nan)
        return self.table.dense_numbers(self._time_column)

    def _points(self, run: TableRun) -> Points:
        """Row by row, as they were written."""
        rows = run.rows[::-1] if self.steps.is_newest_first else run.rows
        cells = [self._cells_in(rows, column) for column in run.columns.tags]
        counts = np.zeros(len(rows), np.int64)
        for places, _ in cells:
            counts[places] += 1
        tag, value = np.empty(counts.sum(), np.int32), np.empty(counts.sum())
        next_point = np.cumsum(counts) - counts
        for code, (places, values) in enumerate(cells):
            points = next_point[places]
            tag[points], value[points] = code, values
            next_point[places] += 1
        tags = list(run.columns.tags.values())
        if self._tags is not None:
            tags, tag = self._tags.distinct, np.repeat(self._tags.codes[rows].astype(np.int32), counts)
        steps = np.repeat(self.steps.values[rows].astype(np.int64), counts)
        # Two columns may have one tag.
        return Points(tags, tag, steps, np.repeat(self._wall_times[rows], counts), value).renamed(str)

    def _cells_in(self, rows: np.ndarray, column: str) -> tuple[np.ndarray | slice, np.ndarray]:
        """Which of these rows have a number in the column, and those numbers."""
        numbers = self.table.numbers(column)
        is_whole_table = len(rows) == len(self.table) and not self.steps.is_newest_first
        if len(numbers.rows) == len(self.table):
            return slice(None), numbers.values if is_whole_table else numbers.values[rows]
        if is_whole_table or not len(numbers.rows):
            return numbers.rows, numbers.values
        found = np.searchsorted(numbers.rows, rows).clip(max=len(numbers.rows) - 1)
        places = np.flatnonzero(numbers.rows[found] == rows)
        return places, numbers.values[found[places]]


def _require_numbers(table: Table, column: str) -> None:
    numbers = table.numbers(column)
    if numbers.is_text:
        row = numbers.text_rows[0]
        raise table.error_at(row, column, f"{table.text_at(row, column)[:60]!r} is not a number. Write plain numbers.")


def as_log(path: Path, points: Points, warnings: list[str]) -> Log:
    """The log of a file that holds only these points."""
    is_timed = points.wall_time > 0
    started = float(points.wall_time[is_timed.argmax()]) if is_timed.any() else None
    return Log(path, points, np.arange(1, len(points) + 1), started=started, warnings=warnings)


def read_table_log(path: Path, options: ReadOptions) -> TableLog:
    """Raises WrongKindError if the file is no log."""
    if path.is_dir():
        folder_format = MLFLOW if is_mlflow_run(path) else HEADERLESS
        return TableLog(folder_format.read_table(path, options), options)
    status = path.stat()
    return _read(path, options, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns))


# The runs of one table are read one after another.
@lru_cache(maxsize=1)
def _read(path: Path, options: ReadOptions, _version: tuple[int, ...]) -> TableLog:
    return TableLog(format_of(path).read_table(path, options), options)
