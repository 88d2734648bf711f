"""How a run is known to its writers, and the receipts for what each of them has."""

import uuid
from pathlib import Path
from typing import Any

from msgspec import field

from seedbed.config.fingerprint import digest
from seedbed.config.schema.trackers import own_writers
from seedbed.config.secrets import masked, secrets_of
from seedbed.config.spec import Call, RunSpec
from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.store.result import Outcome
from seedbed.store.run import RunOptions, StoredRun
from seedbed.store.state import TrainingId

FORMAT = 1


class TrackedRun(Record, frozen=True):
    """One training of a run, under the names that one experiment gives it."""

    id: str
    # In messages and in a tracker's list of runs.
    name: str
    experiment: str
    env: str
    agent: str
    seed: int
    fingerprint: str
    # Without secrets.
    settings: dict[str, Any]

    @classmethod
    def of(cls, fingerprint: str, training: str, spec: RunSpec, options: RunOptions) -> "TrackedRun":
        return cls(
            id=digest([options.experiment, options.env, options.agent, fingerprint, training]),
            name=options.label or f"{options.env}/{options.agent}/seed-{spec.seed}",
            experiment=options.experiment,
            env=options.env,
            agent=options.agent,
            seed=spec.seed,
            fingerprint=fingerprint,
            settings=masked(spec.with_defaults(), known=secrets_of({"writers": options.writers})),
        )

    @classmethod
    def of_ended(cls, fingerprint: str, outcome: Outcome, spec: RunSpec, options: RunOptions) -> "TrackedRun":
        """A run that trained without writers has no training id, and is known by what it came to."""
        return cls.of(fingerprint, outcome.training_id or digest([outcome.digest, outcome.seconds]), spec, options)

    @classmethod
    def in_training(cls, run: StoredRun) -> "TrackedRun":
        """Gives the run its training id, if it has none yet. The caller holds the run's lock."""
        training = run.training_id()
        if training is None:
            training = uuid.uuid4().hex
            run.write(TrainingId(training), durable=True)
        return cls.of(run.fingerprint, training, run.spec(), run.options())

    def names(self) -> dict[str, Any]:
        """What a tracker can group runs by."""
        return {key: getattr(self, key) for key in ("experiment", "env", "agent", "seed", "fingerprint")}


class StepRange(Record, frozen=True):
    """Logging steps from `first` to `last`, both included. None stands for the run's end."""

    first: int
    last: int | None = None

    def holds(self, step: int) -> bool:
        return self.first <= step and (self.last is None or step <= self.last)


class Receipt(Record, frozen=True):
    """What one writer has of one run."""

    # A writer of the user's cannot be asked what it has.
    seen: list[StepRange] = field(default_factory=list)
    # Where a built-in tracker has the whole run, and the digest of the final metrics that went with it.
    destination: str | None = None
    final: str | None = None
    # Whether another experiment has gone on with the run's training, without this writer.
    is_left_behind: bool = False

    def has(self, step: int) -> bool:
        return any(span.holds(step) for span in self.seen)

    def before(self, step: int) -> list[StepRange]:
        """The parts of `seen` that lie before a step."""
        earlier = [span for span in self.seen if span.first < step]
        return [StepRange(span.first, step - 1) if span.holds(step) else span for span in earlier]


class ReceiptFile:
    """It lies outside the run's folder, since a run that only the results still have can be sent too."""

    def __init__(self, store: Path, run: TrackedRun, writer: Call, offline: bool = False) -> None:
        """:param offline: records what the writer's client has put into a folder, and has not sent"""
        self._path = store / ("written-offline" if offline else "sent") / f"{run.id}-{digest(writer)}.json"

    def read(self) -> Receipt:
        return read_record_if_intact(self._path, Receipt, FORMAT) or Receipt()

    def exists(self) -> bool:
        return self._path.exists()

    def write(self, receipt: Receipt) -> None:
        write_record(self._path, receipt, FORMAT)

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)


def record_missed_by_others(run: StoredRun, first_step: int) -> None:
    """Records that the writers of the run's other requests miss `first_step` and all after it."""
    training = run.training_id()
    if training is None:
        return
    spec = run.spec()
    for name, request in run.requests().items():
        if name == run.request_name:
            continue
        tracked = TrackedRun.of(run.fingerprint, training, spec, request.options)
        for call in own_writers(request.options.writers):
            receipt = ReceiptFile(run.folder.parent, tracked, call)
            receipt.write(Receipt(receipt.read().before(first_step), is_left_behind=True))
