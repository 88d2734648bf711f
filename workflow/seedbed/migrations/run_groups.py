"""The older runs that a command has to migrate, by agent and env."""

from enum import StrEnum

from msgspec import field

from seedbed.config.requests import EvaluationRequest
from seedbed.records import Record
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.store.run import RunOptions


class SuspectRunPolicy(StrEnum):
    """What to do with runs that a release got wrong, or that did not record a file which is newer than they are."""

    REFUSE = "refuse"
    KEEP_RUNS = "keep runs"
    TRAIN_AGAIN = "train again"


class OldRun(Record, frozen=True):
    fingerprint: str
    marker: str
    # The keys of the folders under `runs/` that hold it.
    published: list[str]
    # Those that its group does not share.
    faults: list[str]


class RunGroup(Record, frozen=True):
    """The marked runs of one agent on one env, or of one role."""

    label: str
    # Stands for them all.
    spec: Sb3Spec
    options: RunOptions
    is_role: bool
    runs: list[OldRun] = field(default_factory=list)

    @property
    def tests(self) -> list[EvaluationRequest]:
        return [request for request in self.options.evaluations if request.env_keys()]


class Migration(Record, frozen=True):
    """The input of the process that may run the user's code."""

    groups: list[RunGroup]
    store: str
    results: str
    snapshot: str | None
    # False where `precheck` says that envs cannot be built on this machine.
    builds: bool
    on_suspect: SuspectRunPolicy
