"""The records that an experiment publishes: `run.json`, `game.json` and `experiment.json`."""

import shlex
from pathlib import Path
from typing import Any

from msgspec import field
from msgspec.structs import replace

from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import DIGEST_KEY, RunSpec
from seedbed.info_keys import Reductions
from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.results.layout import GAME_RECORD, RESULTS_FORMAT, RUN_RECORD
from seedbed.runners.registry import load_spec
from seedbed.status import Status
from seedbed.store.result import Outcome
from seedbed.usercode.versions import AcceptedEdit


class TrainedRecord(Outcome, frozen=True):
    """`run.json` of a run that Seedbed trained."""

    env: str
    agent: str
    seed: int
    fingerprint: str
    # As `RunSpec.to_dict` gives it.
    spec: dict[str, Any]
    accepted_edits: list[AcceptedEdit] = field(default_factory=list)

    def run_spec(self) -> RunSpec:
        return load_spec(self.spec)


class Original(Record, frozen=True):
    """The run that an import is a copy of, if Seedbed trained that. An import of an import has the same one."""

    # The name of the experiment that trained it.
    experiment: str
    record: TrainedRecord
    # Its final evaluation, which has the loader of a script's policy.
    evaluation: EvaluationRequest | None
    # The snapshot in these results that has its code, and that of the loader.
    code: str | None
    # Whether an import has renamed its tags or scaled its steps, so that its logs may no longer fit its spec.
    is_altered: bool


class ImportedRecord(Record, frozen=True):
    """`run.json` of a run that another tool or another experiment logged."""

    env: str
    agent: str
    seed: int | str
    status: Status
    steps: int | None
    segments: int
    warnings: list[str]
    sources: list[str]
    # First and last wall time of each segment.
    wall_spans: list[tuple[float, float]]
    score: float | None = None
    score_source: str | None = None
    # The bytes of each file that was read, which tell later whether this folder has become the last copy.
    source_sizes: dict[str, int] = field(default_factory=dict)
    # Of a table: the column that gave the steps, and the same in words, with its factor and the other candidates.
    step_column: str | None = None
    steps_from: str | None = None
    # What its steps count, such as "Epoch". None for env steps.
    counter: str | None = None
    # What the steps count, for each tag that is not by env steps. None if the tags were not judged one by one.
    tag_counters: dict[str, str] | None = None
    # Those of the run that it copies, if Seedbed trained that.
    reductions: Reductions = field(default_factory=dict)
    # Whether Seedbed trained it to its end, so that it did not break off, however short it is.
    is_complete: bool = False
    original: Original | None = None
    # Those of the other experiment's config that this record repeats. This experiment's config does not name them.
    secrets: list[str] = field(default_factory=list)
    # Empty, and here so that every `run.json` has these keys.
    fingerprint: None = None
    exact: None = None
    stop_reason: None = None
    digest: None = field(default=None, name=DIGEST_KEY)
    versions: dict[str, str] = field(default_factory=dict)


RunRecord = TrainedRecord | ImportedRecord


class MemberRecord(Outcome, frozen=True):
    """The run that trained one member of a game."""

    role: str
    member: str
    fingerprint: str
    latest_return: float | None


class WeightedMember(Record, frozen=True):
    """A member of a final mixture. A model's path in `policy` starts at the game's folder."""

    name: str
    weight: float
    policy: dict[str, Any]


class GameRecord(Record, frozen=True):
    """`game.json`: one seed of a game, as far as it was played."""

    name: str
    seed: int
    match: dict[str, Any]
    method: str
    deterministic: bool
    rounds: int
    # The final mixtures, by role.
    members: dict[str, list[WeightedMember]]
    runs: list[MemberRecord]
    warnings: list[str]
    # The digest of the settings that it was played with.
    settings: str | None = None
    # The snapshot of the user's files that its members and payoffs imported.
    code: str | None = None
    accepted_edits: list[AcceptedEdit] = field(default_factory=list)


class ExperimentRecord(Record, frozen=True):
    """`experiment.json`."""

    name: str
    partial: bool


def read_run_record(folder: Path) -> RunRecord | None:
    """The record in a run's folder, or None if it is missing or damaged."""
    path = folder / RUN_RECORD
    trained = read_record_if_intact(path, TrainedRecord, RESULTS_FORMAT)
    return trained or read_record_if_intact(path, ImportedRecord, RESULTS_FORMAT)


def trained_record(folder: Path) -> TrainedRecord | None:
    """The record of the training whose models belong into a run's folder, be it another experiment's."""
    record = read_run_record(folder)
    if not isinstance(record, ImportedRecord):
        return record
    if record.original is None:
        return None
    here: dict[str, Any] = {"env": record.env, "agent": record.agent, "seed": record.seed, "code": record.original.code}
    return replace(record.original.record, **here)


def published_copy(folder: Path, fingerprint: str) -> TrainedRecord | None:
    """The record in a run's folder, if the folder holds the run with that fingerprint."""
    record = read_run_record(folder)
    if isinstance(record, TrainedRecord) and record.fingerprint == fingerprint:
        return record
    return None


def write_run_record(folder: Path, record: RunRecord) -> None:
    write_record(folder / RUN_RECORD, record, RESULTS_FORMAT)


def read_game_record(folder: Path) -> GameRecord | None:
    """The record in a game's folder, or None if it is missing or damaged."""
    return read_record_if_intact(folder / GAME_RECORD, GameRecord, RESULTS_FORMAT)


def write_game_record(folder: Path, record: GameRecord) -> None:
    write_record(folder / GAME_RECORD, record, RESULTS_FORMAT)


def retrain_command(env: str, agent: str) -> str:
    """The command after which an agent's runs train again."""
    return shlex.join(["seedbed", "retrain", f"--env={env}", f"--agent={agent}"])
