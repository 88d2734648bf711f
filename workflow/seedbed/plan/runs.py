"""The runs of a plan, and where each comes from. Every job imports this, so it stays light."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec import UNSET, UnsetType

from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import RunSpec
from seedbed.importers.options import ReadOptions
from seedbed.metrics import Measure
from seedbed.records import Record
from seedbed.results.layout import run_key
from seedbed.store.run import RunOptions, StoredRun
from seedbed.usercode.versions import CodeUse


class StoredSource(Record, frozen=True, tag=True):
    """A run that Seedbed trains into the store."""

    folder: str
    code: CodeUse | None = None

    @property
    def run(self) -> StoredRun:
        return StoredRun(Path(self.folder))


class LogFile(Record, frozen=True):
    """A log of another tool. Its size and time are here so that a source that grows is imported again."""

    path: str
    size: int
    modified_ns: int


class PublishedScore(Record, frozen=True):
    """A run's score in the tables of another Seedbed experiment."""

    value: float | None
    source: str | None
    # The path of that `scores.csv`.
    table: str


class ImportedSource(Record, frozen=True, tag=True):
    """A run that another tool logged, and how to read it."""

    # The config's file and entry, for messages.
    place: str
    files: list[LogFile]
    # In a table of several runs, the labels of those that make up this one.
    labels: list[str]
    renames: dict[str, str]
    score: Measure
    on_restart: str | None
    options: ReadOptions
    # Stands in for `score`.
    published: PublishedScore | None = None
    # With `on_restart: seeds`, which attempt the run is. Unset, it stays out of the digests that decisions have.
    attempt: int | UnsetType = UNSET


Source = StoredSource | ImportedSource


class Requests(Record, frozen=True):
    """The evaluations that a trained run gets when it has ended."""

    final: EvaluationRequest
    tests: dict[str, EvaluationRequest]
    # Of the best model, if a metric asks for it.
    best: EvaluationRequest | None = None

    def all(self) -> list[EvaluationRequest]:
        return [self.final, *self.tests.values(), *filter(None, [self.best])]


@dataclass(frozen=True)
class RunName:
    env: str
    agent: str
    seed: int | str

    @cached_property
    def key(self) -> str:
        """The run's place below `runs/`."""
        return run_key(self.env, self.agent, self.seed)


@dataclass(frozen=True)
class TrainedRun:
    """One agent on one env with one seed."""

    name: RunName
    source: StoredSource
    spec: RunSpec
    options: RunOptions
    requests: Requests
    # The agent's entry in the config, for messages.
    place: str

    @cached_property
    def stored(self) -> StoredRun:
        return StoredRun(Path(self.source.folder), self.options.request_name())


@dataclass(frozen=True)
class ImportedRun:
    name: RunName
    source: ImportedSource


PlannedRun = TrainedRun | ImportedRun
