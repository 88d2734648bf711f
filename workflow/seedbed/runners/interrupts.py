"""Reasons to checkpoint and leave: a signal, or a cluster job's time limit."""

import math
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def slurm_deadline() -> float | None:
    """When SLURM will kill this job. It sends no signal that reaches Python, so the trainer watches the clock."""
    if "SLURM_JOB_ID" not in os.environ:
        return None
    command = ["squeue", "-h", "-j", os.environ["SLURM_JOB_ID"], "-o", "%L"]
    try:
        time_left = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
        return time.time() + _seconds(time_left.strip())
    except (OSError, ValueError, subprocess.SubprocessError):
        if "SLURM_JOB_END_TIME" in os.environ:
            return float(os.environ["SLURM_JOB_END_TIME"])
        return None


def _seconds(duration: str) -> int:
    """Reads SLURM's `[days-][hours:]minutes:seconds`."""
    days, _, clock = duration.rpartition("-")
    seconds = 0
    for part in clock.split(":"):
        seconds = 60 * seconds + int(part)
    return seconds + 86_400 * int(days or 0)


def ignore_interrupts() -> None:
    """For an env's process. Ctrl-C reaches the whole process group, and the trainer needs its envs to checkpoint."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def _handling_signals(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


class Interrupts:
    """Tells the trainer when to checkpoint and leave. `deadline` is the Unix time at which its job is killed."""

    def __init__(self, deadline: float | None) -> None:
        self.deadline = deadline
        self.signal: int | None = None
        self.last_asked = time.time()
        self.longest_wait = 0.0
        # Time for the job's other processes to end: a tenth of what is left, between 10 s and 2 minutes.
        seconds_left = 0.0 if deadline is None else deadline - self.last_asked
        self.margin = min(120.0, max(10.0, seconds_left / 10))

    def catching_signals(self) -> AbstractContextManager[None]:
        """Within the block, SIGINT and SIGTERM are only recorded."""

        def remember(number: int, _frame: FrameType | None) -> None:
            self.signal = number

        return _handling_signals(remember)

    def leaving_on_signals(self) -> AbstractContextManager[None]:
        """Within the block, which must have no work to lose, SIGINT and SIGTERM raise KeyboardInterrupt."""
        return _handling_signals(signal.default_int_handler)

    def start_timing(self) -> None:
        """Keeps the time so far, which a restore may have made long, from counting as that of an update."""
        self.last_asked = time.time()

    def seconds_left(self) -> float:
        """Until the job is killed."""
        return math.inf if self.deadline is None else self.deadline - time.time()

    def reason(self) -> str | None:
        """Why the trainer should leave now, if it should.

        Ask between updates. The longest gap between two asks then covers an update, an evaluation and a checkpoint.
        """
        if self.signal is not None:
            return signal.Signals(self.signal).name
        if self.deadline is None:
            return None
        now = time.time()
        self.longest_wait = max(self.longest_wait, now - self.last_asked)
        self.last_asked = now
        if now + self.margin + 2 * self.longest_wait > self.deadline:
            return "time limit"
        return None
