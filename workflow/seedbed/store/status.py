"""How far a stored run has come, for people."""

import math
from dataclasses import dataclass

from seedbed.status import Status
from seedbed.store.result import Outcome
from seedbed.store.run import StoredRun


@dataclass(frozen=True)
class RunStatus:
    state: Status
    steps: int | None = 0
    # Steps a second.
    rate: float | None = None
    seconds_left: float | None = None
    latest_return: float | None = None
    error: str | None = None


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


def ended_status(outcome: Outcome, latest_return: float | None) -> RunStatus:
    """The status of a run that has ended."""
    rate = outcome.steps / outcome.seconds if outcome.seconds else None
    return RunStatus(outcome.status, outcome.steps, rate, seconds_left=0, latest_return=latest_return)


def run_status(run: StoredRun) -> RunStatus:
    """Looks at a run without changing it."""
    if result := run.result():
        return ended_status(result, result.latest_return)
    progress = run.note("progress")
    latest_return = progress.get("return")
    if latest_return is not None and math.isnan(latest_return):
        latest_return = None
    if run.is_locked():
        return RunStatus(
            Status.RUNNING, progress.get("steps", 0), progress.get("rate"), progress.get("left"), latest_return
        )
    error = run.note("failure").get("error")
    if error:
        state = Status.FAILED
    elif run.segments.exists():
        state = Status.PAUSED
    else:
        state = Status.PENDING
    return RunStatus(state, run.checkpoint_step(), latest_return=latest_return, error=error)
