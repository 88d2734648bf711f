"""How far a stored run has come, for people."""

import math
from dataclasses import dataclass

from seedbed.status import Status
from seedbed.store.result import Outcome
from seedbed.store.run import StoredRun

# The notes in a run's folder on why it failed, where a second Ctrl-C ended it, and how long it has been stalled.
FAILURE_NOTE = "failure"
HANG_NOTE = "hang"
STALL_NOTE = "stall"


@dataclass(frozen=True)
class RunStatus:
    state: Status
    steps: int | None = 0
    # Steps a second.
    rate: float | None = None
    seconds_left: float | None = None
    latest_return: float | None = None
    error: str | None = None
    # The Python stack of a failure, or of the place where a second Ctrl-C ended the run.
    stack: str | None = None
    stalled_seconds: float | None = None


def duration(seconds: float | None) -> str:
    """Seconds as text, in a unit that suits their number."""
    if seconds is None:
        return "?"
    minutes = int(seconds // 60)
    if minutes < 2:
        return f"{seconds:.0f} s"
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes / 60:.1f} h"


def short_number(value: float) -> str:
    """A return or a score to four digits. A large one is written in full, without an exponent."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def ended_status(outcome: Outcome, latest_return: float | None) -> RunStatus:
    """The status of a run that has ended."""
    rate = outcome.steps / outcome.seconds if outcome.seconds else None
    return RunStatus(outcome.status, outcome.steps, rate, seconds_left=0, latest_return=latest_return)


def run_status(run: StoredRun) -> RunStatus:
    """Looks at a run without changing it."""
    stalled_seconds = run.note(STALL_NOTE).get("seconds")
    is_stalled = stalled_seconds is not None and run.is_locked()
    if result := run.result():
        if is_stalled:  # In its final evaluation.
            return RunStatus(Status.STALLED, result.steps, stalled_seconds=stalled_seconds)
        return ended_status(result, result.latest_return)
    progress = run.note("progress")
    latest_return = progress.get("return")
    if latest_return is not None and math.isnan(latest_return):
        latest_return = None
    if is_stalled:
        steps = progress.get("steps", 0)
        return RunStatus(Status.STALLED, steps, latest_return=latest_return, stalled_seconds=stalled_seconds)
    if run.is_locked():
        return RunStatus(
            Status.RUNNING, progress.get("steps", 0), progress.get("rate"), progress.get("left"), latest_return
        )
    failure, hang = run.note(FAILURE_NOTE), run.note(HANG_NOTE)
    error = failure.get("error")
    if error:
        state = Status.FAILED
    elif hang or run.segments.exists():
        state = Status.PAUSED
    else:
        state = Status.PENDING
    stack = failure.get("stack") or hang.get("stack")
    return RunStatus(state, run.checkpoint_step(), latest_return=latest_return, error=error, stack=stack)
