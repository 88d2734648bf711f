"""SB3's monitor files and `evaluations.npz`."""

import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from seedbed.errors import UserError
from seedbed.logs.events.reader import Log
from seedbed.logs.tabular.csv_logs import as_log
from seedbed.logs.tabular.sheet import read_sheet

_COLUMNS = ["r", "l", "t"]
_MAX_NPZ_BYTES = 1 << 30
_EVALUATION_ARRAYS = {
    "results": ("return", "eval/mean_reward"),
    "ep_lengths": ("length", "eval/mean_ep_length"),
    "successes": ("info/is_success", "eval/success_rate"),
}


def read_monitors(files: list[Path], decimal: str | None) -> tuple[Log, list[dict[str, Any]]]:
    """One folder's files as one log, and the episodes of its evaluations."""
    episodes, warnings = [], []
    for path in (file for file in files if file.suffix != ".npz" and file.stat().st_size):
        sheet = read_sheet(path, lambda cells: set(_COLUMNS) <= set(cells), "the columns r, l, t", decimal, _COLUMNS)
        start = re.search(r"t_start\W+([\d.]+)", sheet.preamble)
        own = {sheet.find(name) or 0: name for name in _COLUMNS}
        columns = {own.get(at, name): sheet.numbers(at, at not in own) for at, name in enumerate(sheet.header) if name}
        for index in range(len(sheet.rows)):
            row = {name: value for name, values in columns.items() if values and (value := values[index]) is not None}
            if not set(_COLUMNS) <= set(row) or not 0 <= row["l"] < 2**53:
                raise UserError(f"{path}: line {sheet.lines[index]}: needs r, l and t. Complete the row or remove it.")
            episodes.append((row.pop("t") + (float(start[1]) if start else 0), bool(start), row))
        warnings += sheet.warnings
    rows, step = [], 0
    # The files of parallel envs were written at once, so time orders their episodes.
    for time, dated, row in sorted(episodes, key=lambda episode: episode[0]):
        step += int(row["l"])
        tags = {"r": "return", "l": "length"}
        rows += [(step, time if dated else math.nan, f"episode/{tags.get(k, k)}", value) for k, value in row.items()]
    evaluations: list[dict[str, Any]] = []
    for path in (file for file in files if file.suffix == ".npz"):
        steps, arrays = _read_npz(path)
        for name, values in arrays.items():
            rows += [
                (s, math.nan, _EVALUATION_ARRAYS[name][1], m)
                for s, m in zip(steps, values.mean(axis=1).tolist(), strict=True)
            ]
        alike = {_EVALUATION_ARRAYS[k][0]: v for k, v in arrays.items() if v.shape == arrays["results"].shape}
        for at in np.ndindex(arrays["results"].shape):
            evaluations.append({"step": steps[at[0]]} | {column: float(values[at]) for column, values in alike.items()})
    return as_log(files[0].parent, rows, warnings), evaluations


def _read_npz(path: Path) -> tuple[list[int], dict[str, np.ndarray]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_NPZ_BYTES:
                raise ValueError("it unpacks to over 1 GB")
        with np.load(path, allow_pickle=False) as saved:
            steps = saved["timesteps"].astype(np.int64).ravel().tolist()
            names = ["results", *(name for name in ("ep_lengths", "successes") if name in saved and saved[name].size)]
            return steps, {name: saved[name].astype(float).reshape(len(steps), -1) for name in names}
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"{path}: is not an evaluations.npz of plain number arrays ({error}). Pickled data is never loaded; "
            "save the file again with plain arrays, or move it away."
        ) from None
