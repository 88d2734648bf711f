"""The states that a run can be in, and the reasons why its training ends."""

from enum import StrEnum


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    # A process works on it, but its steps have stopped.
    STALLED = "stalled"
    PAUSED = "paused"
    FAILED = "failed"
    # Trained to its end, and not yet given its final evaluation.
    UNSCORED = "unscored"
    FINISHED = "finished"
    DIVERGED = "diverged"
    TO_IMPORT = "to import"
    IMPORTED = "imported"


# A run in one of these states will not change any more.
ENDED = (Status.FINISHED, Status.DIVERGED, Status.IMPORTED)


class StopReason(StrEnum):
    STEPS = "steps"
    THRESHOLD = "threshold"
    MAX_SECONDS = "max_seconds"
    CALLBACK = "callback"
    DIVERGED = "diverged"
