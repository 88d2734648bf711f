"""How far a stored run has come, for people."""

import math
from dataclasses import dataclass

from seedbed.status import Status
from seedbed.store.result import Outcome
from seedbed.store.run import StoredRun
from seedbed.store.state import InterruptedStack, LastFailure, LiveProgress, Stall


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


def format_duration(seconds: float | None) -> str:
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
    """The status of a run that has ended.

    :param latest_return: the return to show for it, if one is known.
    """
    rate = outcome.steps / outcome.seconds if outcome.seconds else None
    return RunStatus(outcome.status, outcome.steps, rate, seconds_left=0, latest_return=latest_return)


def run_status(run: StoredRun) -> RunStatus:
    """Looks at a run without changing it."""
    stall, result = run.read(Stall), run.result()
    stalled_seconds = stall.seconds if stall and run.is_locked() else None
    if result and stalled_seconds is not None:  # In its final evaluation.
        return RunStatus(Status.STALLED, result.steps, stalled_seconds=stalled_seconds)
    if result:
        return ended_status(result, result.latest_return)
    progress = run.read(LiveProgress) or LiveProgress()
    latest_return = progress.latest_return
    if latest_return is not None and math.isnan(latest_return):
        latest_return = None
    if stalled_seconds is not None:
        return RunStatus(Status.STALLED, progress.steps, latest_return=latest_return, stalled_seconds=stalled_seconds)
    if run.is_locked():
        return RunStatus(Status.RUNNING, progress.steps, progress.rate, progress.seconds_left, latest_return)
    failure, hang = run.read(LastFailure), run.read(InterruptedStack)
    state, error, stack = Status.PENDING, None, hang.stack if hang else None
    if failure:
        state, error, stack = Status.FAILED, failure.error, failure.stack or stack
    elif hang or run.segments.exists() or run.resume_step():
        state = Status.PAUSED
    return RunStatus(state, run.resume_step(), latest_return=latest_return, error=error, stack=stack)
