"""Splits a run's time into collecting, updating, evaluating and checkpointing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from seedbed.runners.sb3.training.progress import Progress


class TrainingPhase(StrEnum):
    """What a trainer is busy with. Each value is the field of `Progress` that sums its time."""

    COLLECT = "collect_seconds"
    UPDATE = "update_seconds"
    EVALUATE = "eval_seconds"
    CHECKPOINT = "checkpoint_seconds"


class Timer:
    """Adds the time of each phase to the run's progress."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.start()

    def start(self) -> None:
        """Starts the clock anew, so that the time spent on building and restoring does not count."""
        self.phase = TrainingPhase.UPDATE
        self.since = time.monotonic()

    def enter(self, phase: TrainingPhase) -> None:
        """Books the time so far on the running phase, and changes to another."""
        now = time.monotonic()
        setattr(self.progress, self.phase, getattr(self.progress, self.phase) + now - self.since)
        self.phase = phase
        self.since = now

    @contextmanager
    def during(self, phase: TrainingPhase) -> Iterator[None]:
        """Interrupts the running phase for a block."""
        interrupted = self.phase
        self.enter(phase)
        try:
            yield
        finally:
            self.enter(interrupted)

    def totals(self) -> dict[str, float]:
        """The seconds up to now, by their tags in the logs."""
        self.enter(self.phase)
        return {
            "time/collect_seconds": self.progress.collect_seconds,
            "time/update_seconds": self.progress.update_seconds,
            "time/eval_seconds": self.progress.eval_seconds,
            "time/train_seconds": self.progress.train_seconds,
        }
