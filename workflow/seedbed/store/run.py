"""One run's folder in the store."""

import json
import os
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from seedbed import locks
from seedbed.config.fingerprint import digest, fingerprint, fingerprint_without_budget
from seedbed.config.requests import EvaluationRequest, ScoreSource
from seedbed.config.spec import Call, RunSpec
from seedbed.errors import TransientError, UserError
from seedbed.files import TEMPORARY_SUFFIX, write_if_changed
from seedbed.records import Record, as_plain, read_record, read_record_if_intact, write_record
from seedbed.runners.registry import AnySpec, runner_for
from seedbed.store.checkpoints import (
    SavedCheckpoint,
    checkpoint_files,
    delete_checkpoint,
    peek_header,
    read_checkpoint,
)
from seedbed.store.result import RunResult
from seedbed.store.state import ImportedCode, LastFailure, ResumePoint, StateRecord, TrainingId, WriterClaim
from seedbed.usercode.versions import CodeUse

FORMAT = 3
MARKER = "done"
LOG = "train.log"
_REQUESTS = "requests"

StateT = TypeVar("StateT", bound=StateRecord)


class PausedError(UserError):
    """The trainer checkpointed and left, because of a signal or a time limit."""


class RestartError(Exception):
    """The job must start again in a new process, as when a failed restore may have changed modules' globals."""


class UnfinishedError(UserError):
    """A job needs the result of a run that has none."""


@dataclass(frozen=True)
class RunOptions:
    """What a trainer needs that does not decide its result, and so stays out of the fingerprint."""

    env: str = "env"
    agent: str = "agent"
    # Replaces env/agent/seed-N in messages.
    label: str | None = None
    every_minutes: float = 5
    every_steps: int | None = None
    keep: int = 2
    save_every: int | None = None
    writers: list[Call] = field(default_factory=list)
    required_fields: list[str] = field(default_factory=list)
    resources: dict[str, Any] = field(default_factory=dict)
    # The training job plays these too, since the evaluate step runs on a cluster's login node.
    evaluations: list[EvaluationRequest] = field(default_factory=list)
    # Lets `verify` repeat a run that a clock ended.
    stop_at_step: int | None = None
    # None for a run outside the experiment's store.
    code: CodeUse | None = None
    # The experiment's name, for the writers.
    experiment: str = "experiment"
    # Whether a resume may send earlier actions to the env again.
    replay: bool = True
    # For the run's last line. None for a trial or a game's member, and where imports have a say in the score's source.
    score: ScoreSource | None = None

    def request_name(self) -> str:
        """Tells these options from those that other agents and experiments have for the same run."""
        return digest([os.getcwd(), self.experiment, self.env, self.agent])


class Request(Record, frozen=True):
    """What one agent of one experiment asks of a run's training."""

    options: RunOptions = RunOptions()
    # The user's code as it was when the run was planned.
    snapshot: str | None = None


class _SpecFile(Record, frozen=True):
    spec: AnySpec


class StoredRun:
    """Reads and writes the files of one run. Its folder is named by its fingerprint, and need not exist yet.

    `request` names the request that this process works for. Without one, it is the run's latest.
    """

    def __init__(self, folder: Path, request: str | None = None) -> None:
        self.folder = folder
        self.request_name = request
        self.fingerprint = folder.name
        self.marker = folder / MARKER
        self.result_file = folder / "result.json"
        self.segments = folder / "segments"
        self.checkpoints = folder / "checkpoints"
        self._claim: WriterClaim | None = None

    @classmethod
    def create(cls, store: Path, spec: RunSpec, options: RunOptions, snapshot: str | None = None) -> "StoredRun":
        """Writes down all that a trainer needs, with the code to train. What the run has trained so far stays."""
        run = cls(store / fingerprint(spec), options.request_name())
        write_if_changed(run.folder / "spec.json", json.dumps({"format": FORMAT, "spec": spec.to_dict()}, indent=1))
        write_record(run.job_input, Request(options, snapshot))
        return run

    @property
    def job_input(self) -> Path:
        """What a script is given to work on this run."""
        return self.folder / _REQUESTS / f"{self.request_name}.json" if self.request_name else self.folder

    @classmethod
    def from_job_input(cls, path: Path) -> "StoredRun":
        return cls(path.parents[1], path.stem) if path.parent.name == _REQUESTS else cls(path)

    def absolute(self) -> "StoredRun":
        """The same run for a process whose working directory the user's code may change."""
        return StoredRun(self.folder.absolute(), self.request_name)

    def requests(self) -> dict[str, Request]:
        """By name, the latest first."""
        files = sorted(self.folder.glob(f"{_REQUESTS}/*.json"), key=os.path.getmtime, reverse=True)
        return {file.stem: request for file in files if (request := read_record_if_intact(file, Request))}

    def request(self) -> Request:
        requests = self.requests()
        return requests.get(self.request_name or "") or next(iter(requests.values()), Request())

    def save_intervals(self) -> set[int]:
        """Each request's `save_every`, since a run trains once for them all."""
        return {every for request in self.requests().values() if (every := request.options.save_every)}

    def planned_snapshot(self) -> str | None:
        return self.request().snapshot

    def imported_so_far(self) -> str | None:
        """The snapshot of the user's files that have led to the newest checkpoint."""
        return (self.read(ImportedCode) or ImportedCode()).name

    def record_imported(self, snapshot: str | None) -> None:
        if snapshot != self.imported_so_far():
            self.write(ImportedCode(snapshot))

    def spec(self) -> RunSpec:
        """The run's spec, with a file in this store for each run that it names."""
        path = self.folder / "spec.json"
        if not path.exists():
            raise UserError(f"{path}: is missing. Run snakemake from the experiment's folder to plan this run.")
        stored = read_record(path, _SpecFile, FORMAT).spec
        return runner_for(stored.algo).with_stored_files(stored, self.folder.parent)

    def options(self) -> RunOptions:
        return self.request().options

    def label(self) -> str:
        """The run's name in messages."""
        options = self.options()
        return options.label or f"{options.env}/{options.agent}/seed-{self.spec().seed}"

    def has_ended(self) -> bool:
        """Whether the run has a result, without the cost of reading it."""
        return self.result_file.exists()

    def result(self) -> RunResult | None:
        """What the run came to; None until it has ended."""
        if not self.has_ended():
            return None
        return read_record(self.result_file, RunResult, FORMAT)

    def require_result(self) -> RunResult:
        """The run's result, or an error that says why it has none."""
        result = self.result()
        if result is None:
            raise self.unfinished_error()
        return result

    def unfinished_error(self) -> UnfinishedError:
        failure = self.read(LastFailure)
        cause = failure.error if failure else "its jobs were killed before they could checkpoint"
        label = self.label() if (self.folder / "spec.json").exists() else self.folder
        return UnfinishedError(f"{label} did not finish: {cause}. Fix that, then run the same command.")

    def finish(self, result: RunResult) -> None:
        """Ends the run, and lets runs with a larger budget find it."""
        entry = self._other_budgets() / self.fingerprint
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.touch()
        result = replace(result, code=self.imported_so_far(), training_id=self.training_id())
        write_record(self.result_file, result, FORMAT, durable=True)

    def training_id(self) -> str | None:
        training = self.read(TrainingId)
        return training.id if training else None

    def read(self, kind: type[StateT]) -> StateT | None:
        return read_record_if_intact(self.folder / kind.file_name, kind)

    def write(self, record: StateRecord, durable: bool = False) -> None:
        write_record(self.folder / record.file_name, record, durable=durable)

    def remove(self, *kinds: type[StateRecord]) -> None:
        for kind in kinds:
            (self.folder / kind.file_name).unlink(missing_ok=True)

    def evaluation_file(self, request: EvaluationRequest) -> Path:
        """Where the result of an evaluation is kept."""
        given = {name: value for name, value in as_plain(request).items() if value is not None}
        return self.folder / "evaluations" / f"{digest(given)}.json"

    @contextmanager
    def locked(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Keeps other processes off the run for a block, waiting for them if need be."""
        with locks.locked(self.folder / "lock", on_wait):
            for leftover in self.checkpoints.glob(f".*{TEMPORARY_SUFFIX}"):
                leftover.unlink()
            yield

    def claim(self) -> None:
        """Names this process as the run's writer. It holds the lock, so no other should follow while it lives."""
        self._claim = WriterClaim(socket.gethostname(), os.getpid(), time.time())
        self.write(self._claim)

    def require_sole_writer(self) -> None:
        """Stops a process that has claimed the run, if another has done so since."""
        writer = self.read(WriterClaim)
        if self._claim is not None and writer and writer != self._claim:
            raise TransientError(
                f"process {writer.process} on {writer.host} trains this run too, so this one stops. "
                f"The locks in {self.folder.parent} do not hold across machines: set store_dir to a file system where "
                "they do, or run one command at a time."
            )

    def is_locked(self) -> bool:
        """Whether a process works on the run now."""
        return locks.is_locked(self.folder / "lock")

    def delete(self) -> None:
        """Deletes the whole run."""
        # The result goes first, so that a kill cannot leave a finished run without its files.
        self.marker.unlink(missing_ok=True)
        self.result_file.unlink(missing_ok=True)
        shutil.rmtree(self.folder)

    def checkpoint_step(self) -> int:
        """The step of the newest checkpoint, or 0."""
        files = checkpoint_files(self.checkpoints)
        return int(files[0].stem) if files else 0

    def resume_step(self) -> int:
        """How far the run has come with work that its next job can go on from."""
        point = self.read(ResumePoint)
        return point.steps if point else self.checkpoint_step()

    def usable_checkpoints(self, warn: Callable[[str], None]) -> Iterator[SavedCheckpoint]:
        """The intact checkpoints whose logs are all there, newest first."""
        for path in checkpoint_files(self.checkpoints):
            saved = read_checkpoint(path)
            if saved is not None and self.has_logs(saved.logs):
                yield saved
            else:
                damaged = "is cut or corrupt" if saved is None else "has lost some of its logs"
                warn(f"The checkpoint at step {int(path.stem)} {damaged}, so training fell back to the state before.")
                delete_checkpoint(path)

    def logs_so_far(self) -> dict[str, int]:
        """The bytes of each log that count in a run that may be training now."""
        newest = {path.name: path.stat().st_size for path in sorted(self.segments.glob("events.*"))[-1:]}
        for path in checkpoint_files(self.checkpoints):
            with suppress(OSError, ValueError):  # The trainer may prune it at any moment.
                return peek_header(path)["logs"] | newest
        return newest

    def has_logs(self, sizes: dict[str, int]) -> bool:
        """Whether each of these files in `segments/` has at least so many bytes."""
        files = {self.segments / name: size for name, size in sizes.items()}
        return all(path.exists() and path.stat().st_size >= size for path, size in files.items())

    def _other_budgets(self) -> Path:
        """A folder with an empty file for each of `with_other_budgets`."""
        return self.folder.parent / "families" / fingerprint_without_budget(self.spec())

    def with_other_budgets(self) -> list["StoredRun"]:
        """The ended runs that differ from this one at most in their budget."""
        runs = [StoredRun(self.folder.parent / path.name) for path in self._other_budgets().glob("*")]
        return [run for run in runs if run.has_ended()]
