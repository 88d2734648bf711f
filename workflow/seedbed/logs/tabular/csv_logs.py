"""CSV logs with a step column, in a column per tag or a row per point; and tables of final scores."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from seedbed.errors import UserError, some
from seedbed.logs.events.reader import Log
from seedbed.logs.points import Points
from seedbed.logs.tabular.sheet import NoHeaderError, Sheet, column_key, read_sheet

STEP_COLUMNS = (
    *("time/total_timesteps", "step", "steps", "global_step", "trainer/global_step", "total_timesteps", "timesteps"),
    *(
        "timestep",
        "timesteps_total",
        "num_timesteps",
        "total_steps",
        "env_steps",
        "_step",
        "frames",
        "iteration",
        "epoch",
    ),
)
_TIME_COLUMNS = ("wall_time", "walltime", "_timestamp")


@dataclass(frozen=True)
class CsvOptions:
    step_column: str | None = None
    decimal: str | None = None
    # In a file of many runs, as `seedbed export` writes: those to read.
    runs: tuple[str, ...] = ()


def as_log(path: Path, rows: list[tuple[int, float, str, float]], warnings: list[str]) -> Log:
    started = next((row[1] for row in rows if row[1] > 0), None)
    return Log(path, Points.from_rows(rows), np.arange(1, len(rows) + 1), started=started, warnings=warnings)


def _step_sheet(path: Path, options: CsvOptions) -> tuple[Sheet, int]:
    names = (options.step_column,) if options.step_column else STEP_COLUMNS
    keys = {column_key(name) for name in names}
    needs = f"the column {options.step_column}" if options.step_column else "a step column (name it with step_column)"
    sheet = read_sheet(path, lambda cells: len(cells) > 1 and not keys.isdisjoint(cells), needs, options.decimal)
    return sheet, sheet.find(*names) or 0


def runs_in(path: Path, options: CsvOptions) -> list[str]:
    sheet, _ = _step_sheet(path, options)
    if (column := sheet.find("run")) is None:
        raise UserError(f"{path}: has no column named run. Remove `run:` from the import.")
    return list(dict.fromkeys(sheet.texts(column)))


def read_csv_log(path: Path, options: CsvOptions) -> Log:
    sheet, step_at = _step_sheet(path, options)
    steps = _whole_numbers(sheet, step_at)
    time_at, tag_at, value_at, run_at = (
        sheet.find(*_TIME_COLUMNS),
        sheet.find("tag"),
        sheet.find("value"),
        sheet.find("run"),
    )
    times = (sheet.numbers(time_at, may_be_text=True) if time_at is not None else []) or [None] * len(steps)
    runs = sheet.texts(run_at) if run_at is not None else [""] * len(steps)
    if len(set(runs)) > 1 and not options.runs:
        raise NoHeaderError(
            f"{path}: holds several runs ({some(dict.fromkeys(runs), 3)}). Import it with a `run:` pattern."
        )
    columns: list[tuple[list[str], list[float | None]]] = []
    if tag_at is not None and value_at is not None:
        columns.append((sheet.texts(tag_at), sheet.numbers(value_at)))
    for at in range(len(sheet.header)) if not columns else ():
        if at in (step_at, time_at, run_at) or not sheet.header[at]:
            continue
        if values := sheet.numbers(at, may_be_text=True):
            columns.append(([_tag(sheet, at, step_at)] * len(steps), values))
        elif steps:
            sheet.warnings.append(f"{path}: the column {sheet.header[at]} holds text, and was left out.")
    if stepless := [line for line, step in zip(sheet.lines, steps, strict=True) if step is None]:
        sheet.warnings.append(f"{path}: {len(stepless)} rows have no step and were dropped (line {some(stepless)}).")
    rows = [
        (step, math.nan if time is None else time, tags[index], value)
        for index, (step, time) in enumerate(zip(steps, times, strict=True))
        if step is not None and (not options.runs or runs[index] in options.runs)
        for tags, values in columns
        if (value := values[index]) is not None
    ]
    if len(rows) > 2 and rows[0][0] > rows[-1][0] and all(a[0] >= b[0] for a, b in pairwise(rows)):
        rows.sort(key=lambda row: row[0])  # A sheet sorted newest first.
    return as_log(path, rows, sheet.warnings)


def _tag(sheet: Sheet, column: int, step_column: int) -> str:
    name = sheet.header[column]
    if [column_key(each) for each in sheet.header] == ["wall_time", "step", "value"]:
        # TensorBoard's download has the tag in its name alone, with _ for /.
        tag = re.sub(r"^run[-_].*?-tag-", "", sheet.path.stem)
        return re.sub(r"^(rollout|train|eval|time|episode|charts|losses)_", r"\1/", tag)
    step = sheet.header[step_column]
    return name.lower() if step != step.lower() == STEP_COLUMNS[0] else name


def _whole_numbers(sheet: Sheet, column: int) -> list[int | None]:
    values = sheet.numbers(column)
    for row, value in enumerate(values):
        if value is not None and not (value.is_integer() and abs(value) < 2**63):
            raise sheet.error_at(
                row, column, f"{value} is not a whole number. Correct it, or name another step_column."
            )
    return [None if value is None else int(value) for value in values]
