"""Reasons to checkpoint and leave: a signal, or a cluster job's time limit."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


def slurm_deadline() -> float | None:
    """When SLURM will kill this job. It sends no signal that reaches Python, so the trainer watches the clock."""
    if "SLURM_JOB_ID" not in os.environ:
        return None
    try:
        command = ["squeue", "-h", "-j", os.environ["SLURM_JOB_ID"], "-o", "%L"]
        left = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout.strip()
        days, _, clock = left.rpartition("-")
        seconds = sum(int(part) * 60**power for power, part in enumerate(reversed(clock.split(":"))))
        return time.time() + seconds + 86_400 * int(days or 0)
    except (OSError, ValueError, subprocess.SubprocessError):
        return float(os.environ["SLURM_JOB_END_TIME"]) if "SLURM_JOB_END_TIME" in os.environ else None


class Interrupts:
    def __init__(self, deadline: float | None) -> None:
        self.deadline = deadline
        self.signal: int | None = None
        self.last_asked = time.time()
        # Time for the job's other processes to end: a tenth of what is left, between 10 s and 2 minutes.
        self.margin = min(120.0, max(10.0, ((deadline or 0) - self.last_asked) / 10))
        self.longest_wait = 0.0

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        def remember(number: int, _frame: FrameType | None) -> None:
            self.signal = number

        before = {number: signal.signal(number, remember) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def reason(self) -> str | None:
        """Asked between updates. The longest gap between two asks covers an update, an evaluation and a checkpoint."""
        if self.signal is not None:
            return signal.Signals(self.signal).name
        if self.deadline is None:
            return None
        now = time.time()
        self.longest_wait, self.last_asked = max(self.longest_wait, now - self.last_asked), now
        return "time limit" if now + self.margin + 2 * self.longest_wait > self.deadline else None
