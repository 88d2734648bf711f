"""Reads SB3's monitor files and `evaluations.npz`."""

import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seedbed.errors import UserError, truncated_list
from seedbed.importers.tabular.csv_table import CsvKind, read_csv_table
from seedbed.importers.tabular.table import Table
from seedbed.importers.tabular.table_logs import as_log
from seedbed.importers.tabular.text_files import WrongKindError, read_text
from seedbed.logs.events.reader import Log
from seedbed.logs.points import EpisodeRow, Point, Points

# An episode's return, length and time.
_MONITOR_COLUMNS = ("r", "l", "t")
_MONITOR = CsvKind(lambda keys: set(_MONITOR_COLUMNS) <= set(keys), unwritten_header=_MONITOR_COLUMNS)
_LONG_NAMES = {"r": "return", "l": "length"}
# Each session of training counts its time from 0. A clock that is set moves it less than this.
_SECONDS_BACK = 1.0
# If the time falls in a larger share of the rows, they were sorted by something else.
_MOST_FALLS = 0.2
_MAX_NPZ_BYTES = 1 << 30
# For each array of `evaluations.npz`: the tag of its means, and the column of its single episodes.
_MEAN_TAGS = {"results": "eval/mean_reward", "ep_lengths": "eval/mean_ep_length", "successes": "eval/success_rate"}
_EPISODE_COLUMNS = {"results": "return", "ep_lengths": "length", "successes": "info/is_success"}


class _Episode(NamedTuple):
    """A row of a monitor file."""

    # How often the file had been opened again, to append to it.
    session: int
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
            table = read_csv_table(path, read_text(path), _MONITOR, decimal)
            episodes += _episodes(table)
            warnings += table.warnings
    points = _episode_points(episodes)

    evaluation_rows = []
    for path in files:
        if path.suffix == ".npz":
            evaluations = _read_npz(path)
            points += _evaluation_points(evaluations)
            evaluation_rows += _evaluation_rows(evaluations)
    log = as_log(files[0].parent, Points.from_rows(points), warnings)
    log.counts_from_zero = True
    log.has_raw_steps = False
    return log, evaluation_rows


def _episodes(table: Table) -> list[_Episode]:
    """Adds to the table's warnings."""
    required = {table.find([name]): name for name in _MONITOR_COLUMNS}
    if None in required:
        raise WrongKindError(
            f"{table.path}: found no header with the columns r, l, t. It has: {truncated_list(table.columns)}."
        )
    rows: list[dict[str, float]] = [{} for _ in range(len(table))]
    for column in filter(None, table.columns):
        numbers = table.numbers(column)
        if not numbers.is_text:
            for row, value in zip(numbers.rows.tolist(), numbers.values.tolist(), strict=True):
                rows[row][required.get(column, column)] = value
    is_whole = np.array(["r" in row and 0 <= row.get("l", -1) < 2**53 and row.get("t", -1) >= 0 for row in rows], bool)
    if not is_whole.all():
        problem = f"{table.path}: line {truncated_list(table.places[~is_whole])} lacks a number for r, l or t"
        if not is_whole.any():
            raise UserError(f"{problem}. Complete it.")
        table.warnings.append(f"{problem}, and was skipped.")
    rows = [rows[index] for index in np.flatnonzero(is_whole)]

    sessions, times = _sessions(np.array([row.pop("t") for row in rows]))
    if sessions.any():
        lines = table.places[is_whole][1:][np.diff(sessions) > 0]
        table.warnings.append(
            f"{table.path}: its time starts again on line {truncated_list(lines)}. Read as one continued run."
        )
    t_start = re.search(r"t_start\W+([\d.]+)", table.preamble)
    started = float(t_start.group(1)) if t_start else 0.0
    return [
        _Episode(session, started + time, t_start is not None, row)
        for session, time, row in zip(sessions.tolist(), times.tolist(), rows, strict=True)
    ]


def _sessions(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The session of each row, and its time with that of the earlier sessions added."""
    before = np.concatenate([times[:1], times[:-1]])
    begins = times < before - _SECONDS_BACK
    is_newest_first = len(times) > 2 and (times <= before).all()
    if is_newest_first or begins.sum() > max(1, _MOST_FALLS * len(times)):
        return np.zeros(len(times), int), times
    return np.cumsum(begins), times + np.cumsum(np.where(begins, before, 0))


def _episode_points(episodes: list[_Episode]) -> list[Point]:
    points = []
    step = 0
    # The files of parallel envs were written at once, so time orders their episodes.
    for episode in sorted(episodes, key=lambda episode: (episode.session, episode.ended)):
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
