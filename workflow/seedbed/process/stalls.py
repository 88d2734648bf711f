"""Tells a run whose steps have stopped from one that is busy with something long.

The run's own job measures the time, so the clocks of a cluster's nodes need not agree.
"""

from contextlib import suppress

from seedbed.console import info
from seedbed.store.run import StoredRun
from seedbed.store.state import Stall
from seedbed.store.status import format_duration
from seedbed.watchdog import Activity, last_ping

# How long each activity may last. Updates, checkpoints and callbacks are OTHER; evaluations step envs.
PATIENCE_SECONDS = {
    Activity.STEPPING_ENVS: 45.0,
    Activity.BUILDING_ENVS: 60.0,
    Activity.OTHER: 600.0,
    Activity.RESTORING: 3600.0,
    Activity.RUNNING_SCRIPT: 600.0,
}
_PLACES = {
    Activity.STEPPING_ENVS: "in an env's step or reset",
    Activity.BUILDING_ENVS: "while building the envs",
    Activity.OTHER: "outside the envs",
    Activity.RESTORING: "while restoring its checkpoint",
    Activity.RUNNING_SCRIPT: "with nothing new in its script's logs",
}
_SECONDS_BETWEEN_WRITES = 2.0


class StallWatch:
    """Keeps the record by which `seedbed status` knows a stalled run."""

    def __init__(self, run: StoredRun, label: str, now: float) -> None:
        self.run = run
        self.label = label
        self.patience = dict(PATIENCE_SECONDS)
        self.pings, self.activity = last_ping()
        self.since = now
        self.written_at: float | None = None

    def poll(self, now: float) -> None:
        """Call it often, with a monotonic time."""
        pings, activity = last_ping()
        seconds = now - self.since
        if pings != self.pings:
            # What took long once and ended is slow, and not hung.
            self.patience[self.activity] = max(self.patience[self.activity], 2 * seconds)
            self.pings, self.activity, self.since = pings, activity, now
            self.clear()
        elif seconds > self.patience[self.activity]:
            self._record(seconds, now)

    def clear(self) -> None:
        if self.written_at is not None:
            self.run.remove(Stall)
            self.written_at = None

    def _record(self, seconds: float, now: float) -> None:
        if self.written_at is None:
            info(f"{self.label}: stalled for {format_duration(seconds)} {_PLACES[self.activity]}")
        elif now - self.written_at < _SECONDS_BETWEEN_WRITES:
            return
        self.written_at = now
        with suppress(OSError):  # A full disk is for the trainer to report.
            self.run.write(Stall(seconds))
