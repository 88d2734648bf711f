"""The small records in a run's folder that say how its training goes. `StoredRun` reads and writes them."""

from typing import ClassVar

from msgspec import field

from seedbed.info_keys import Reductions
from seedbed.logs.foreign import ForeignLogs
from seedbed.records import Record


class StateRecord(Record, frozen=True):
    """A damaged one counts as missing."""

    file_name: ClassVar[str]


class LiveProgress(StateRecord, frozen=True):
    file_name = "progress.json"

    steps: int = 0
    # Steps a second.
    rate: float | None = None
    seconds_left: float | None = field(default=None, name="left")
    latest_return: float | None = field(default=None, name="return")
    # Of the keys of `info` that it has met so far.
    reductions: Reductions = field(default_factory=dict)


class ResumePoint(StateRecord, frozen=True):
    """How far a run has come that keeps checkpoints of its own, which Seedbed cannot read."""

    file_name = "resume.json"

    steps: int = 0


class LogsSoFar(StateRecord, frozen=True):
    """What a result will say of the logs, while the run has none."""

    file_name = "logs.json"

    foreign: ForeignLogs | None = None


class StoppedTrial(StateRecord, frozen=True):
    """A search has stopped the run at a moment that depended on timing. So to go on, it must start afresh."""

    file_name = "stopped.json"

    # Its logs are complete up to this step.
    steps: int = 0


class LastFailure(StateRecord, frozen=True):
    file_name = "failure.json"

    error: str
    stack: str | None = None
    # Whether another attempt may well succeed.
    is_transient: bool = field(default=False, name="is_passing")


class InterruptedStack(StateRecord, frozen=True):
    """Where a second Ctrl-C ended the run."""

    file_name = "hang.json"

    stack: str | None = None


class Stall(StateRecord, frozen=True):
    """How long the run has taken no step. It has no time of day, so the clocks of a cluster's nodes need not agree."""

    file_name = "stall.json"

    seconds: float


class WriterClaim(StateRecord, frozen=True):
    """The process that last began to train the run."""

    file_name = "writer.json"

    host: str
    process: int
    since: float


class ImportedCode(StateRecord, frozen=True):
    """The snapshot of the user's files that have led to the newest checkpoint."""

    file_name = "imported.json"

    name: str | None = None


class TrainingId(StateRecord, frozen=True):
    """Tells one training of a fingerprint from the next, and lasts through resumes. Only a run with writers has one."""

    file_name = "training.json"

    id: str
