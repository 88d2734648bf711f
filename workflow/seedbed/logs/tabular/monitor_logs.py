"""Reads SB3's monitor files and `evaluations.npz`."""

import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seedbed.errors import UserError
from seedbed.logs.events.reader import Log
from seedbed.logs.points import Point
from seedbed.logs.tabular.csv_logs import as_log
from seedbed.logs.tabular.sheet import Sheet, read_sheet

# A row of `evaluations.csv`, by column.
EpisodeRow = dict[str, float]

# An episode's return, length and time.
_MONITOR_COLUMNS = ["r", "l", "t"]
_LONG_NAMES = {"r": "return", "l": "length"}
_MAX_NPZ_BYTES = 1 << 30
# For each array of `evaluations.npz`: the tag of its means, and the column of its single episodes.
_MEAN_TAGS = {"results": "eval/mean_reward", "ep_lengths": "eval/mean_ep_length", "successes": "eval/success_rate"}
_EPISODE_COLUMNS = {"results": "return", "ep_lengths": "length", "successes": "info/is_success"}


class _Episode(NamedTuple):
    """A row of a monitor file."""

    ended: float
    # Whether `ended` is a wall time. If the file does not say when it began, it counts from then.
    is_dated: bool
    # The other cells, by column.
    values: dict[str, float]


class _Evaluations(NamedTuple):
    """What an `evaluations.npz` holds. Each array has a row for each step and a column for each episode."""

    steps: list[int]
    arrays: dict[str, np.ndarray]


def read_monitors(files: list[Path], decimal: str | None) -> tuple[Log, list[EpisodeRow]]:
    """Reads one folder's files. Gives them as one log, and the single episodes of its evaluations."""
    episodes = []
    warnings = []
    for path in files:
        if path.suffix != ".npz" and path.stat().st_size > 0:
            sheet = read_sheet(path, _is_monitor_header, "the columns r, l, t", decimal, _MONITOR_COLUMNS)
            episodes += _episodes(sheet)
            warnings += sheet.warnings
    points = _episode_points(episodes)

    evaluation_rows = []
    for path in files:
        if path.suffix == ".npz":
            evaluations = _read_npz(path)
            points += _evaluation_points(evaluations)
            evaluation_rows += _evaluation_rows(evaluations)
    return as_log(files[0].parent, points, warnings), evaluation_rows


def _is_monitor_header(keys: list[str]) -> bool:
    return set(_MONITOR_COLUMNS) <= set(keys)


def _episodes(sheet: Sheet) -> list[_Episode]:
    t_start = re.search(r"t_start\W+([\d.]+)", sheet.preamble)
    started = float(t_start.group(1)) if t_start else 0.0
    required = {sheet.column(name): name for name in _MONITOR_COLUMNS}
    columns = {}
    for column, name in enumerate(sheet.header):
        if column in required:
            columns[required[column]] = sheet.numbers(column)
        elif name:
            columns[name] = sheet.numbers(column, may_be_text=True)

    episodes = []
    for row, line in enumerate(sheet.lines):
        cells = {name: numbers[row] for name, numbers in columns.items() if numbers}
        values = {name: value for name, value in cells.items() if value is not None}
        is_complete = all(name in values for name in _MONITOR_COLUMNS)
        if not is_complete or not 0 <= values["l"] < 2**53:
            raise UserError(f"{sheet.path}: line {line}: needs r, l and t. Complete the row or remove it.")
        ended = started + values.pop("t")
        episodes.append(_Episode(ended, t_start is not None, values))
    return episodes


def _episode_points(episodes: list[_Episode]) -> list[Point]:
    points = []
    step = 0
    # The files of parallel envs were written at once, so time orders their episodes.
    for episode in sorted(episodes, key=lambda episode: episode.ended):
        step += int(episode.values["l"])
        wall_time = episode.ended if episode.is_dated else math.nan
        for name, value in episode.values.items():
            points.append(Point(step, wall_time, f"episode/{_LONG_NAMES.get(name, name)}", value))
    return points


def _read_npz(path: Path) -> _Evaluations:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_NPZ_BYTES:
                raise ValueError("it unpacks to over 1 GB")
        with np.load(path, allow_pickle=False) as saved:
            steps = saved["timesteps"].astype(np.int64).ravel().tolist()
            optional = [name for name in ("ep_lengths", "successes") if name in saved and saved[name].size]
            arrays = {name: saved[name].astype(float).reshape(len(steps), -1) for name in ["results", *optional]}
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"{path}: is not an evaluations.npz of plain number arrays ({error}). Pickled data is never loaded; "
            "save the file again with plain arrays, or move it away."
        ) from None
    return _Evaluations(steps, arrays)


def _evaluation_points(evaluations: _Evaluations) -> list[Point]:
    points = []
    for name, array in evaluations.arrays.items():
        for step, mean in zip(evaluations.steps, array.mean(axis=1).tolist(), strict=True):
            points.append(Point(step, math.nan, _MEAN_TAGS[name], mean))
    return points


def _evaluation_rows(evaluations: _Evaluations) -> list[EpisodeRow]:
    shape = evaluations.arrays["results"].shape
    # An array of another shape lacks some episodes, and it is unknown which.
    columns = {_EPISODE_COLUMNS[name]: array for name, array in evaluations.arrays.items() if array.shape == shape}
    rows = []
    for evaluation, episode in np.ndindex(shape):
        row: EpisodeRow = {"step": evaluations.steps[evaluation]}
        for name, array in columns.items():
            row[name] = float(array[evaluation, episode])
        rows.append(row)
    return rows
