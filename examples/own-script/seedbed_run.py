"""Logs and checkpoints for a script that Seedbed starts. Run by hand, the script logs and saves nothing.

    state = seedbed_run.load() or first_state()  # just before the loop
    while state["step"] < steps:
        ...
        seedbed_run.log(state["step"], episode_return=total, loss=loss)
        if seedbed_run.checkpoint_is_due():
            seedbed_run.save(state)

`seedbed init --helper` wrote this file. It needs Python 3.8 or later, and no package. Use it from one process.
"""

from __future__ import annotations

import csv
import functools
import os
import pickle
import random
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any, TextIO

LOG_FILE = "seedbed_log.csv"
CHECKPOINT_FILE = "seedbed_checkpoint.pkl"
# The exit code of a script that has saved and wants to be started again.
PAUSED = 75
# The tags under which Seedbed logs the same for its other agents.
TAGS = {"episode_return": "episode/return", "episode_length": "episode/length", "eval_return": "eval/mean_reward"}
_HEADER = "env_steps,wall_time,tag,value\r\n"

_folder = os.environ.get("SEEDBED_RUN_DIR")
_interval = float(os.environ.get("SEEDBED_CHECKPOINT_SECONDS") or "inf")
_pause_at = float(os.environ.get("SEEDBED_PAUSE_AT") or "inf")
_saved_at = time.monotonic()
_has_loaded = False
# The size of the log when this start opened it.
_logged_before = 0


def log(step: int, **values: Any) -> None:
    """Logs numbers, which may be NumPy's or torch's.

    :param step: the env steps of training so far.
    :param values: `episode_return` is the return of one training episode, and gives the run its score. `eval_return`
        is the mean return of an evaluation. Any other name is a tag. Give one with a slash as `**{"train/loss": loss}`.
    """
    if not _folder:
        return
    step, now = int(_number("step", step)), time.time()
    rows = [(step, now, TAGS.get(name, name), _number(name, value)) for name, value in values.items()]
    csv.writer(_log()).writerows(rows)
    _log().flush()


def checkpoint_is_due() -> bool:
    """Whether to call `save`: every few minutes, before a time limit, and after Ctrl-C."""
    return bool(_folder) and (time.monotonic() - _saved_at >= _interval or time.time() >= _pause_at)


def save(state: Any) -> None:
    """Saves a checkpoint. Before a time limit and after Ctrl-C it then ends the script, which Seedbed starts again.

    :param state: all that the loop needs to go on. It is pickled, with the global random generators.
    """
    global _saved_at
    if not _folder:
        return
    if not _has_loaded:
        raise RuntimeError("Call seedbed_run.load() before the training loop, and go on from the state that it gives.")
    logged = _log().fileno()
    os.fsync(logged)
    partial = Path(_folder, f".{CHECKPOINT_FILE}")
    with partial.open("wb") as file:
        pickle.dump({"state": state, "generators": _generators(), "logged": os.fstat(logged).st_size}, file, protocol=4)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(Path(_folder, CHECKPOINT_FILE))
    _saved_at = time.monotonic()
    if time.time() >= _pause_at:
        sys.exit(PAUSED)


def load() -> Any:
    """Gives the state that was saved last, or None on a first start.

    It also puts the global random generators and the log back to that moment, so call it just before the loop.
    """
    global _has_loaded
    if not _folder:
        return None
    _has_loaded = True
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _pause_now)
    path = Path(_folder, CHECKPOINT_FILE)
    if not path.exists():
        # Training begins anew, so only what this start has logged counts.
        logged = _log()
        logged.seek(_logged_before)
        own = logged.read()
        logged.truncate(len(_HEADER))
        logged.write(own)
        logged.flush()
        return None
    with path.open("rb") as file:
        saved = pickle.load(file)
    _log().truncate(saved["logged"])
    _restore_generators(saved["generators"])
    return saved["state"]


@functools.lru_cache(maxsize=None)
def _log() -> TextIO:
    global _logged_before
    file = Path(str(_folder), LOG_FILE).open("a+", encoding="utf-8", newline="")  # noqa: SIM115
    if file.tell() == 0:
        file.write(_HEADER)
        file.flush()
    _logged_before = file.tell()
    return file


def _number(name: str, value: Any) -> float:
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"seedbed_run.log: {name} must be one number, and is {value!r}.") from None


def _pause_now(*_: Any) -> None:
    global _pause_at
    _pause_at = 0


def _generators() -> dict[str, Any]:
    states = {"random": random.getstate()}
    if numpy := sys.modules.get("numpy"):
        states["numpy"] = numpy.random.get_state()
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state()
        if torch.cuda.is_initialized():
            states["cuda"] = torch.cuda.get_rng_state_all()
    return states


def _restore_generators(states: dict[str, Any]) -> None:
    # Unpickling their states has imported the libraries.
    random.setstate(states["random"])
    if "numpy" in states:
        sys.modules["numpy"].random.set_state(states["numpy"])
    if "torch" in states:
        sys.modules["torch"].set_rng_state(states["torch"])
    if "cuda" in states:
        sys.modules["torch"].cuda.set_rng_state_all(states["cuda"])
