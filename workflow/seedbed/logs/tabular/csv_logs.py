"""Reads CSV logs with a step column, which have a column for each tag or a row for each point."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seedbed.errors import UserError, some
from seedbed.logs.events.reader import Log
from seedbed.logs.points import Point, Points
from seedbed.logs.tabular.sheet import NoHeaderError, Sheet, column_key, read_sheet

_SB3_STEP_COLUMN = "time/total_timesteps"
# The first of these that a file has is its step column.
_STEP_COLUMNS = (
    _SB3_STEP_COLUMN,
    "step",
    "steps",
    "global_step",
    "trainer/global_step",
    "total_timesteps",
    "timesteps",
    "timestep",
    "timesteps_total",
    "num_timesteps",
    "total_steps",
    "env_steps",
    "_step",
    "frames",
    "iteration",
    "epoch",
)
_TIME_COLUMNS = ("wall_time", "walltime", "_timestamp")
_TENSORBOARD_DOWNLOAD = ["wall_time", "step", "value"]


@dataclass(frozen=True)
class CsvOptions:
    """What the user said about how to read a CSV log."""

    step_column: str | None = None
    decimal: str | None = None
    # In a file of many runs, as `seedbed export` writes: those to read.
    runs: tuple[str, ...] = ()


class _ValueColumn(NamedTuple):
    """A column of logged values, with the tag of each."""

    tags: list[str]
    values: list[float | None]


def as_log(path: Path, points: list[Point], warnings: list[str]) -> Log:
    """The log of a file that holds only these points."""
    started = next((point.wall_time for point in points if point.wall_time > 0), None)
    offsets = np.arange(1, len(points) + 1)
    return Log(path, Points.from_rows(points), offsets, started=started, warnings=warnings)


def runs_in(path: Path, options: CsvOptions) -> list[str]:
    """The distinct names in a CSV log's `run` column."""
    sheet, _ = _read_step_sheet(path, options)
    column = sheet.find("run")
    if column is None:
        raise UserError(f"{path}: has no column named run. Remove `run:` from the import.")
    return list(dict.fromkeys(sheet.texts(column)))


def read_csv_log(path: Path, options: CsvOptions) -> Log:
    """Reads the points of one run from a CSV log. Raises NoHeaderError if the file is no such log."""
    sheet, step_column = _read_step_sheet(path, options)
    steps = _whole_numbers(sheet, step_column)
    wall_times = _wall_times(sheet)
    runs = _run_names(sheet, options)
    columns = _value_columns(sheet, step_column)
    stepless = [line for line, step in zip(sheet.lines, steps, strict=True) if step is None]
    if stepless:
        sheet.warnings.append(f"{path}: {len(stepless)} rows have no step and were dropped (line {some(stepless)}).")

    points = []
    for row, step in enumerate(steps):
        if step is None or (options.runs and runs[row] not in options.runs):
            continue
        for column in columns:
            value = column.values[row]
            if value is not None:
                points.append(Point(step, wall_times[row], column.tags[row], value))
    if _is_newest_first(points):
        points.sort(key=lambda point: point.step)
    return as_log(path, points, sheet.warnings)


def _read_step_sheet(path: Path, options: CsvOptions) -> tuple[Sheet, int]:
    """The sheet, and the index of its step column."""
    if options.step_column:
        names = [options.step_column]
        needs = f"the column {options.step_column}"
    else:
        names = list(_STEP_COLUMNS)
        needs = "a step column (name it with step_column)"
    step_keys = {column_key(name) for name in names}
    sheet = read_sheet(path, lambda keys: len(keys) > 1 and not step_keys.isdisjoint(keys), needs, options.decimal)
    return sheet, sheet.column(*names)


def _whole_numbers(sheet: Sheet, column: int) -> list[int | None]:
    numbers: list[int | None] = []
    for row, value in enumerate(sheet.numbers(column)):
        if value is None:
            numbers.append(None)
        elif value.is_integer() and abs(value) < 2**63:
            numbers.append(int(value))
        else:
            problem = f"{value} is not a whole number. Correct it, or name another step_column."
            raise sheet.error_at(row, column, problem)
    return numbers


def _wall_times(sheet: Sheet) -> list[float]:
    """The wall time of each row, or NaN where there is none."""
    column = sheet.find(*_TIME_COLUMNS)
    times = [] if column is None else sheet.numbers(column, may_be_text=True)
    if not times:
        return [math.nan] * len(sheet.rows)
    return [math.nan if time is None else time for time in times]


def _run_names(sheet: Sheet, options: CsvOptions) -> list[str]:
    """The run of each row. Several runs are an error unless the options choose among them."""
    column = sheet.find("run")
    if column is None:
        return [""] * len(sheet.rows)
    runs = sheet.texts(column)
    distinct = dict.fromkeys(runs)
    if len(distinct) > 1 and not options.runs:
        raise NoHeaderError(f"{sheet.path}: holds several runs ({some(distinct, 3)}). Import it with a `run:` pattern.")
    return runs


def _value_columns(sheet: Sheet, step_column: int) -> list[_ValueColumn]:
    tag_column = sheet.find("tag")
    value_column = sheet.find("value")
    if tag_column is not None and value_column is not None:
        return [_ValueColumn(sheet.texts(tag_column), sheet.numbers(value_column))]

    columns = []
    not_values = (step_column, sheet.find(*_TIME_COLUMNS), sheet.find("run"))
    for column, name in enumerate(sheet.header):
        if column in not_values or not name:
            continue
        values = sheet.numbers(column, may_be_text=True)
        if values:
            tag = _tag_of_column(sheet, name, step_column)
            columns.append(_ValueColumn([tag] * len(values), values))
        elif sheet.rows:
            sheet.warnings.append(f"{sheet.path}: the column {name} holds text, and was left out.")
    return columns


def _tag_of_column(sheet: Sheet, name: str, step_column: int) -> str:
    if [column_key(each) for each in sheet.header] == _TENSORBOARD_DOWNLOAD:
        # The tag is in the file's name alone, with _ for /.
        tag = re.sub(r"^run[-_].*?-tag-", "", sheet.path.stem)
        return re.sub(r"^(rollout|train|eval|time|episode|charts|losses)_", r"\1/", tag)
    step_name = sheet.header[step_column]
    # SB3's tags are in lower case, so capitals in its step column show that the header was restyled.
    if step_name.lower() == _SB3_STEP_COLUMN and step_name != _SB3_STEP_COLUMN:
        return name.lower()
    return name


def _is_newest_first(points: list[Point]) -> bool:
    """Whether the sheet was sorted by falling step."""
    if len(points) <= 2 or points[0].step <= points[-1].step:
        return False
    return all(earlier.step >= later.step for earlier, later in pairwise(points))
