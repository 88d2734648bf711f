"""One run's folder in the store."""

import errno
import fcntl
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from seedbed.config.spec import Call, RunSpec
from seedbed.errors import UserError
from seedbed.files import (
    TEMPORARY_SUFFIX,
    copy_file,
    read_json,
    read_json_or,
    require_format,
    write_if_changed,
    write_json,
)
from seedbed.records import write_record
from seedbed.store.checkpoints import SavedCheckpoint, checkpoint_files, peek_header, read_checkpoint
from seedbed.store.fingerprint import digest, family, fingerprint
from seedbed.store.result import RunResult

FORMAT = 1
MODEL_FILES = ("model.zip", "model.vecnormalize.pkl", "best_model.zip", "best_model.vecnormalize.pkl")
MARKER = "done"


class PausedError(UserError):
    """The trainer checkpointed and left, because of a signal or a time limit."""


@dataclass
class RunOptions:
    """What a trainer needs that does not decide its result, and so stays out of the fingerprint."""

    env: str = "env"
    agent: str = "agent"
    # Replaces env/agent/seed-N in messages.
    label: str | None = None
    every_minutes: float = 5
    every_steps: int | None = None
    keep: int = 2
    writers: list[Call] = field(default_factory=list)
    required_fields: list[str] = field(default_factory=list)
    resources: dict[str, Any] = field(default_factory=dict)
    # Final evaluations that the trainer runs while it has torch loaded.
    evaluations: list[dict[str, Any]] = field(default_factory=list)
    # Lets `verify` repeat a run that a clock ended.
    stop_at_step: int | None = None


class StoredRun:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.fingerprint = folder.name
        self.marker = folder / MARKER
        self.segments = folder / "segments"
        self.checkpoints = folder / "checkpoints"

    @classmethod
    def create(cls, store: Path, spec: RunSpec, options: RunOptions) -> "StoredRun":
        run = cls(store / fingerprint(spec))
        write_if_changed(run.folder / "spec.json", json.dumps({"format": FORMAT, "spec": spec.to_dict()}, indent=1))
        write_if_changed(run.folder / "options.json", json.dumps(asdict(options), indent=1))
        return run

    def spec(self) -> RunSpec:
        path = self.folder / "spec.json"
        if not path.exists():
            raise UserError(f"{path}: is missing. Run snakemake from the experiment's folder to plan this run.")
        stored = read_json(path)
        require_format(path, stored.get("format"), FORMAT)
        return RunSpec(**stored["spec"])

    def options(self) -> RunOptions:
        return RunOptions(**read_json_or(self.folder / "options.json", {}))

    def label(self) -> str:
        options = self.options()
        return options.label or f"{options.env}/{options.agent}/seed-{self.spec().seed}"

    def result(self) -> dict[str, Any] | None:
        """What the run came to; None until it has ended."""
        path = self.folder / "result.json"
        if not path.exists():
            return None
        result = read_json(path)
        require_format(path, result.get("format"), FORMAT)
        return result

    def finish(self, result: RunResult) -> None:
        sibling = self._family_folder() / self.fingerprint
        sibling.parent.mkdir(parents=True, exist_ok=True)
        sibling.touch()
        write_record(self.folder / "result.json", result, FORMAT, durable=True)

    def note(self, name: str) -> dict[str, Any]:
        """Passing state, such as progress or the last failure."""
        return read_json_or(self.folder / f"{name}.json", {})

    def write_note(self, name: str, content: dict[str, Any]) -> None:
        write_json(self.folder / f"{name}.json", content)

    def drop_note(self, name: str) -> None:
        (self.folder / f"{name}.json").unlink(missing_ok=True)

    def link_logs(self, link: Path) -> None:
        """Gives the segments a readable name for TensorBoard."""
        target = os.path.relpath(self.segments.resolve(), link.parent.resolve())
        if link.is_symlink() and os.readlink(link) == target:
            return
        if link.is_dir() and not link.is_symlink():
            shutil.rmtree(link)  # A copy that followed the link.
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        with suppress(OSError):  # Some file systems have no links, and training does not need them.
            link.symlink_to(target, target_is_directory=True)

    def evaluation_file(self, request: dict[str, Any]) -> Path:
        return self.folder / "evaluations" / f"{digest(request)}.json"

    @contextmanager
    def locked(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """The kernel drops the lock when its holder dies, so none goes stale."""
        with (self.folder / "lock").open("a") as file:
            if not self._try_lock(file, fcntl.LOCK_EX):
                time.sleep(0.1)  # `status` holds it for an instant.
                if not self._try_lock(file, fcntl.LOCK_EX):
                    on_wait()
                    fcntl.flock(file, fcntl.LOCK_EX)
            for leftover in self.checkpoints.glob(f".*{TEMPORARY_SUFFIX}"):
                leftover.unlink()
            yield

    def is_locked(self) -> bool:
        try:
            with (self.folder / "lock").open() as file:
                return not self._try_lock(file, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def _try_lock(self, file: Any, mode: int) -> bool:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                return False
            raise UserError(
                f"{self.folder}: cannot be locked ({error.strerror}). Set store_dir to a file system with flock."
            ) from None
        return True

    def checkpoint_step(self) -> int:
        return next((int(path.stem) for path in checkpoint_files(self.checkpoints)), 0)

    def usable_checkpoints(self, warn: Callable[[str], None]) -> Iterator[SavedCheckpoint]:
        """The intact checkpoints whose logs are all there, newest first."""
        for path in checkpoint_files(self.checkpoints):
            saved = read_checkpoint(path)
            if saved is not None and self._has_logs(saved.header["logs"]):
                yield saved
            else:
                damaged = "is cut or corrupt" if saved is None else "has lost some of its logs"
                warn(f"The checkpoint at step {int(path.stem)} {damaged}, so training fell back to the state before.")
                path.unlink()

    def logs_so_far(self) -> dict[str, int]:
        """The bytes of each log that count in a run that may be training now."""
        newest = {path.name: path.stat().st_size for path in sorted(self.segments.glob("events.*"))[-1:]}
        for path in checkpoint_files(self.checkpoints):
            with suppress(OSError, ValueError):  # The trainer may prune it at any moment.
                return peek_header(path)["logs"] | newest
        return newest

    def _has_logs(self, sizes: dict[str, int]) -> bool:
        files = {self.segments / name: size for name, size in sizes.items()}
        return all(path.exists() and path.stat().st_size >= size for path, size in files.items())

    def _family_folder(self) -> Path:
        return self.folder.parent / "families" / family(self.spec())

    def adopt_shorter_run(self) -> str | None:
        """Takes over the last checkpoint of this run at a smaller budget, if it can. Says what it did."""
        spec, folder = self.spec(), self._family_folder()
        siblings = [StoredRun(self.folder.parent / path.name) for path in folder.glob("*")]
        shorter = [run for run in siblings if run.result() and (run.spec().steps or 0) < (spec.steps or 0)]
        if not shorter:
            return None
        reason = spec.why_budget_matters()
        for run in [] if reason else sorted(shorter, key=lambda run: -(run.spec().steps or 0)):
            with run.locked():
                for saved in run.usable_checkpoints(lambda message: None):
                    for path in run.segments.iterdir():
                        copy_file(path, self.segments / path.name, durable=True)
                    copy_file(saved.path, self.checkpoints / saved.path.name, durable=True)
                    return f"Continued from step {saved.header['step']} of the same run with a smaller budget."
        return f"Started afresh, not from the same run with a smaller budget: {reason or 'that has no checkpoint'}."
