"""Decides when a run writes a checkpoint, and takes a run on from one."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from seedbed.config.fingerprint import digest
from seedbed.errors import TransientError
from seedbed.records import Record, as_plain, from_plain
from seedbed.runners.sb3.checkpoint.resume_check import DigestWriter, read_digests
from seedbed.runners.sb3.checkpoint.stable_names import as_stored, from_stored
from seedbed.runners.sb3.checkpoint.state import RestoredTraining, TrainingState
from seedbed.runners.sb3.checkpoint.stateful_objects import TrainingObjects
from seedbed.runners.sb3.model.agents import weights_sha256
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.sb3.training.extending import extend_shorter_run
from seedbed.runners.sb3.training.machine import Machine
from seedbed.runners.sb3.training.progress import Progress, crossed_multiple
from seedbed.runners.sb3.training.timing import Timer, TrainingPhase
from seedbed.store.checkpoints import (
    SavedCheckpoint,
    checkpoint_file,
    digests_file,
    prune_checkpoints,
    writing_checkpoint,
)
from seedbed.store.run import StoredRun

# The weights, their gradients, an optimiser's two moments, and the best model.
_COPIES_OF_THE_WEIGHTS = 5


class CheckpointHeader(Record, frozen=True):
    """The part of a checkpoint that is JSON."""

    step: int
    # How many bytes of each file in `segments/` led to this state.
    logs: dict[str, int]
    progress: Progress
    versions: dict[str, str]
    hardware: dict[str, str]


class Checkpointer:
    """Writes and restores a run's checkpoints. Make it once the callbacks have started, and before any step."""

    def __init__(
        self, run: StoredRun, objects: TrainingObjects, progress: Progress, timer: Timer, machine: Machine
    ) -> None:
        self.run = run
        self.folder = run.checkpoints
        self.options = run.options()
        self.model = objects.model
        self.segment = objects.recorder.segment
        self.state = TrainingState(objects, Sb3Spec.of(run.spec()).has_outside_code)
        self.digest_writer = DigestWriter(self.digest_of_state)
        self.progress = progress
        self.timer = timer
        self.machine = machine
        self._record_saved()

    def has_unsaved_steps(self) -> bool:
        return self.model.num_timesteps > self.saved_step

    def is_due(self) -> bool:
        """Whether enough minutes or steps have passed since the last checkpoint."""
        if time.monotonic() - self.saved_time >= 60 * self.options.every_minutes:
            return True
        every_steps = self.options.every_steps
        if not every_steps:
            return False
        return crossed_multiple(self.saved_step, self.model.num_timesteps, every_steps)

    def write(self, best_files: dict[str, bytes]) -> None:
        """Writes a checkpoint, and deletes the older ones beyond those to keep."""
        with self.timer.during(TrainingPhase.CHECKPOINT):
            header = CheckpointHeader(
                step=self.model.num_timesteps,
                logs=self.segment.sync(),
                progress=self.progress,
                versions=self.machine.versions,
                hardware=self.machine.hardware,
            )
            path = checkpoint_file(self.folder, header.step)
            # The digests of a lost checkpoint of the same step must not pass for this one's.
            digests_file(path).unlink(missing_ok=True)
            plain = as_plain(header)
            with writing_checkpoint(self.folder, plain | {"progress": as_stored(plain["progress"])}) as file:
                self.state.write(file, best_files)
            prune_checkpoints(self.folder, self.options.keep)
            self.digest_writer.start(path, header.step)
        self._record_saved()

    def digest_of_state(self) -> str:
        """Stands for the policy's weights, and for all that the envs have given so far."""
        return digest([weights_sha256(self.model.policy.state_dict()), self.state.envs.checksums()])

    def restore(
        self, saved: SavedCheckpoint, most_seconds: float | None, say: Callable[[str], None]
    ) -> RestoredTraining:
        """Overwrites the run's objects and its progress with the checkpoint's.

        :param most_seconds: how long a replay of the envs may take. None forbids it.
        """
        restored = self.restore_with(saved, lambda file: self.state.read(file, most_seconds, say))
        return restored._replace(digests=read_digests(saved))

    def restore_with(
        self, saved: SavedCheckpoint, read_state: Callable[[BinaryIO], RestoredTraining]
    ) -> RestoredTraining:
        """Takes on the checkpoint's header, once `read_state` has read the rest."""
        with saved.open_state() as file:
            try:
                restored = read_state(file)
            except (ImportError, AttributeError, LookupError, ValueError) as error:
                raise TransientError(
                    f"{saved.path}: does not fit the present code or libraries ({error!r}). Restore them, or "
                    "delete the run's checkpoints folder to start it afresh."
                ) from None
        header = from_plain(saved.header | {"progress": from_stored(saved.header["progress"])}, CheckpointHeader)
        self.progress.resume_from(header.progress)
        self._record_saved()
        # Seedbed's releases keep a run's bits. Where one does not, it raises the engine's revision.
        libraries = {name: version for name, version in header.versions.items() if name != "seedbed"}
        reasons = restored.why_not_exact + self.machine.why_not_exact(libraries, header.hardware)
        return restored._replace(why_not_exact=reasons)

    def _record_saved(self) -> None:
        self.saved_step: int = self.model.num_timesteps
        self.saved_time = time.monotonic()


def find_checkpoint(run: StoredRun, warn: Callable[[str], None]) -> SavedCheckpoint | None:
    """The run's newest usable checkpoint, or else that of the same run with a smaller budget."""
    saved = next(run.usable_checkpoints(warn), None)
    if saved is not None:
        return saved
    warning = extend_shorter_run(run)
    if not warning:
        return None
    warn(warning)
    return next(run.usable_checkpoints(warn), None)


def require_disk_space(folder: Path, objects: TrainingObjects, steps: int | None, keep: int) -> None:
    """Fails now, not hours from now, if the checkpoints of the run in `folder` cannot fit."""
    size = _COPIES_OF_THE_WEIGHTS * sum(weights.nbytes for weights in objects.model.policy.parameters())
    if objects.replay_buffer is not None and steps is not None:
        # In a team's step, each player may add a transition.
        transitions = steps * objects.vec_env.num_envs / objects.vec_env.steps_taken()
        filled_share = min(1.0, transitions / (objects.replay_buffer.buffer_size * objects.replay_buffer.n_envs))
        size += int(filled_share * sum(array.nbytes for array in objects.buffer_arrays.values()))
    needed = (keep + 1) * size
    free = shutil.disk_usage(folder).free + sum(path.stat().st_size for path in folder.glob("checkpoints/*"))
    if needed > free:
        raise TransientError(
            f"{folder}: checkpoints will need {needed / 1e6:,.0f} MB and the disk has {free / 1e6:,.0f} MB free. "
            "Free some space (`seedbed clean`), move store_dir, or lower checkpoint.keep or buffer_size."
        )
