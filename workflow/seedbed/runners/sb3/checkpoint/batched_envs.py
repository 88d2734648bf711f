"""Saves and restores a batched env, as one env."""

import io
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from seedbed.runners.sb3.checkpoint.batch_journal import BatchChanges, BatchJournal
from seedbed.runners.sb3.checkpoint.batch_objects import BatchObjects, BatchSnapshots
from seedbed.runners.sb3.checkpoint.env_state import EnvState, RunContext, announce_replay
from seedbed.runners.sb3.checkpoint.pickling import LiveObjects
from seedbed.runners.sb3.envs.batched.adapters import BatchAdapter, is_envpool
from seedbed.runners.sb3.envs.batched.monitor import BatchMonitor
from seedbed.runners.sb3.envs.core import EnvCheckpoints, RestoredEnv


class BatchedCore(Protocol):
    """What checkpoints use of a `BatchedVecEnv`."""

    CHANGING: tuple[str, ...]
    batch: BatchAdapter
    monitor: BatchMonitor
    stepper: Any

    def seed(self, seed: int | None = None) -> Any: ...


class BatchState(EnvState):
    snapshots_class = BatchSnapshots
    changes_class = BatchChanges
    journal_class = BatchJournal

    def _usable_keyframes(self) -> list[int]:
        return [] if self.saved.snapshot.lost_a_memory else super()._usable_keyframes()


class BatchCheckpoints(EnvCheckpoints):
    """The journal lies between the core and its batch, so a replay passes no monitor and logs no episode."""

    def __init__(self, core: BatchedCore, objects: Mapping[str, Any], has_outside_code: bool) -> None:
        self.core = core
        context = RunContext(1, has_outside_code, objects)
        self.state = BatchState(BatchObjects(core.batch), None, [], context, own_process=False)
        core.stepper = self.state.journal

    def checksums(self) -> list[int]:
        return [self.state.checksum()]

    def save(self, objects: Mapping[str, Any]) -> tuple[list[bytes], dict[str, Any]]:
        changing = {name: getattr(self.core, name) for name in self.core.CHANGING}
        file = io.BytesIO()
        LiveObjects({}).dump((changing, vars(self.core.monitor)), file)
        return [self.state.save(objects), file.getvalue()], self._within()

    def restore(
        self, saved: list[bytes], objects: Mapping[str, Any], most_seconds: float | None, say: Callable[[str], None]
    ) -> tuple[list[RestoredEnv], dict[str, Any]]:
        env, core = saved
        announce_replay(self.state.load(env, most_seconds), say)
        self.state.replay()
        restored = self.state.finish_restore(objects)
        changing, monitor = LiveObjects({}).load(io.BytesIO(core))
        vars(self.core).update(changing)
        vars(self.core.monitor).update(monitor)
        if not restored.episode_goes_on and not is_envpool(self.state.objects.env):
            # The env's generators are lost, and the reset that follows must not deal the run's first episodes again.
            self.core.seed(self.state.checksum())
        return [restored], self._within()

    def _within(self) -> dict[str, Any]:
        return {f"copy/0/{path}": each for path, each in self.state.reachable().items()}
