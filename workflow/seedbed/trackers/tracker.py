"""What the built-in trackers have in common. Only the processes that send import their clients."""

from typing import Protocol

from seedbed.config.spec import Call
from seedbed.config.trackers import MlflowSettings, WandbSettings, tracker_settings
from seedbed.status import Status
from seedbed.store.tracking import TrackedRun
from seedbed.trackers.rows import Row


class Tracker(Protocol):
    """A tracker's client, which has one run open at a time."""

    # Where the runs go, by the config, the environment and the client's own settings.
    destination: str
    # Whether a run can be opened again to add to it.
    can_resume: bool

    def open(self, run: TrackedRun) -> None:
        """Finds the tracker's run with this id, or makes it."""

    def add(self, rows: list[Row]) -> None:
        """Sends the points that the tracker does not have yet."""

    def close(self, status: Status, step: int, final: dict[str, float]) -> None:
        """Sends the run's state and any final metrics, and waits until all has arrived."""


def connect(call: Call) -> Tracker:
    settings = tracker_settings(call)
    if isinstance(settings, WandbSettings):
        from seedbed.trackers.wandb_tracker import WandbTracker

        return WandbTracker(settings)
    assert isinstance(settings, MlflowSettings)
    from seedbed.trackers.mlflow_tracker import MlflowTracker

    return MlflowTracker(settings)


def cause_of(error: Exception) -> str:
    """The error in one line."""
    text = " ".join(str(error).split()).removesuffix(".")
    return f"{type(error).__name__}: {text[:400]}"
