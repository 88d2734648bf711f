"""What the built-in trackers have in common. Only the processes that send import their clients."""

from typing import Protocol

from seedbed.config.schema.trackers import MlflowSettings, WandbSettings, present_settings
from seedbed.config.secrets import secrets_of
from seedbed.config.spec import Call
from seedbed.errors import UserError
from seedbed.masking import mask
from seedbed.status import Status
from seedbed.store.tracking import TrackedRun
from seedbed.trackers.rows import LoggedStep
from seedbed.variables import hide_variables


class Tracker(Protocol):
    """A tracker's client, which has one run open at a time."""

    # Where the runs go, by the config, the environment and the client's own settings.
    destination: str
    # Whether it sends. One that does not cannot open a run again to add to it.
    is_online: bool

    def may_have(self, run: TrackedRun) -> bool:
        """False if it is plain, without asking any server, that the run is not at the destination."""

    def open(self, run: TrackedRun) -> None:
        """Finds the tracker's run with this id, or makes it."""

    def add(self, rows: list[LoggedStep]) -> None:
        """Sends the points that the tracker does not have yet."""

    def close(self, status: Status, step: int, final: dict[str, float]) -> None:
        """Sends the run's state and any final metrics, and waits until all has arrived."""


def connect(call: Call) -> Tracker:
    settings = present_settings(call)
    if isinstance(settings, WandbSettings):
        from seedbed.trackers.wandb_tracker import WandbTracker

        return WandbTracker(settings)
    assert isinstance(settings, MlflowSettings)
    from seedbed.trackers.mlflow_tracker import MlflowTracker

    return MlflowTracker(settings)


def cause_of(error: Exception, writer: Call) -> str:
    """The error in one line, without the writer's secrets."""
    text = mask(hide_variables(str(error)), secrets_of({"writers": [writer]}))
    text = " ".join(text.split()).removesuffix(".")[:400]
    return text if isinstance(error, UserError) else f"{type(error).__name__}: {text}"
