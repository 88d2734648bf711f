"""Writes and reads the whole state of training between two updates.

It has four parts: pickles of the networks' weights, of the envs and of all else, and the replay buffer's filled rows.
"""

from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback

from seedbed.runners.sb3.checkpoint.autograd import autograd_state, restore_autograd
from seedbed.runners.sb3.checkpoint.networks import Networks, SavedWeights
from seedbed.runners.sb3.checkpoint.pickling import LiveObjects, dump_weights
from seedbed.runners.sb3.checkpoint.saved import SavedTraining
from seedbed.runners.sb3.checkpoint.stable_names import as_stored, from_stored
from seedbed.runners.sb3.checkpoint.stateful_objects import (
    Attributes,
    TrainingObjects,
    attributes_of,
    describe_unsaved,
    drop_unpicklable,
    restore_attributes,
)
from seedbed.runners.sb3.envs.core import RestoredEnv
from seedbed.runners.sb3.model.idle_steps import forget_open_moves
from seedbed.runners.sb3.randomness import generator_states, set_generator_states
from seedbed.runners.sb3.training.callbacks import after_restore, rebuilt_attributes
from seedbed.runners.sb3.training.progress import StateDigest

# The budget is left out so that a longer run can go on from a shorter one's checkpoint.
_MODEL_REBUILT = {"rollout_buffer", "start_time", "_total_timesteps", "_num_timesteps_at_start"}
_WRAPPER_REBUILT = {"venv", "class_attributes"}


class RestoredTraining(NamedTuple):
    """What reading a checkpoint gives the trainer."""

    best_files: dict[str, bytes]
    why_not_exact: list[str]
    # Why the restore needs other evidence, though it may well be exact.
    why_unchecked: list[str]
    # What the process that wrote the checkpoint saw afterwards.
    digests: list[StateDigest]


class TrainingState:
    """Saves and restores a run's objects. Make it once the callbacks have started, and before any restore or step."""

    def __init__(self, objects: TrainingObjects, has_outside_code: bool) -> None:
        self.objects = objects
        self.model = objects.model
        self.fresh_networks = Networks(self.model)
        self.envs = objects.vec_env.start_checkpoints(self._referable(self.fresh_networks), has_outside_code)

    def write(self, file: Any, best_files: dict[str, bytes]) -> None:
        networks = Networks(self.model)
        all_objects = networks.by_name()
        networks.keep_only_what_fits(self.fresh_networks)
        dump_weights(vars(networks.weights()), file)

        referable = self._referable(networks)
        envs, within_envs = self.envs.save(referable)
        LiveObjects({}).dump(envs, file)

        live = LiveObjects(referable | within_envs)
        attributes = {name: self._attributes(holder) for name, holder in self.objects.by_name().items()}
        attributes |= networks.attributes()
        lost = drop_unpicklable(live.by_name, attributes, live)
        autograd = autograd_state(all_objects.values(), networks.by_name().values(), live, lost)
        filled_rows = self._filled_rows()
        rows = {name: array[:filled_rows] for name, array in self.objects.buffer_arrays.items()}
        saved = SavedTraining(
            attributes=attributes,
            lost=lost,
            filled_rows=filled_rows,
            object_arrays={name: array for name, array in rows.items() if array.dtype == object},
            raw_arrays=[name for name, array in rows.items() if array.dtype != object],
            recorder=self.objects.recorder.state(),
            generators=generator_states(),
            best_files=best_files,
            autograd=autograd,
        )
        live.dump(as_stored(vars(saved)), file)
        for name in saved.raw_arrays:
            file.write(_memory(rows[name]))

    def read(self, file: BinaryIO, most_seconds: float | None, say: Callable[[str], None]) -> RestoredTraining:
        """Restores the run. A replay may take `most_seconds`; None forbids it."""
        networks = Networks(self.model)
        networks.load_weights(SavedWeights(**LiveObjects({}).load(file)))
        referable = self._referable(networks)
        envs, within_envs = self.envs.restore(LiveObjects({}).load(file), referable, most_seconds, say)
        saved = SavedTraining(**from_stored(LiveObjects(referable | within_envs).load(file)))
        return self.apply(saved, networks, envs, file)

    def apply(
        self, saved: SavedTraining, networks: Networks, envs: list[RestoredEnv], file: BinaryIO
    ) -> RestoredTraining:
        """Restores all but the weights and the envs. `file` stands at the replay buffer's rows."""
        self._read_buffer(file, saved)
        restore_attributes(self.objects.by_name() | networks.by_name(), saved.attributes)
        if saved.autograd is not None:
            restore_autograd(saved.autograd)
        self.model._num_timesteps_at_start = self.model.num_timesteps
        after_restore(self.objects.callbacks.values())
        self.objects.recorder.restore(saved.recorder)
        set_generator_states(saved.generators)
        if not all(env.episode_goes_on for env in envs):
            self._start_new_episodes()

        why_not_exact = saved.lost + describe_unsaved(self.objects.by_name(), saved.attributes)
        for env in envs:
            why_not_exact += env.why_not_exact
        why_unchecked = [reason for env in envs for reason in env.why_unchecked]
        return RestoredTraining(saved.best_files, why_not_exact, why_unchecked, digests=[])

    def _referable(self, networks: Networks) -> dict[str, Any]:
        return self.objects.referable() | networks.referable()

    def _attributes(self, holder: Any) -> Attributes:
        if isinstance(holder, BaseCallback):
            # A callback's own __getstate__ can leave out what it opens again, such as a file.
            state: Any = holder.__getstate__()
            return {name: value for name, value in state.items() if name not in rebuilt_attributes(holder)}
        if holder is not self.model:
            return attributes_of(holder, without=_WRAPPER_REBUILT)
        attributes = attributes_of(holder, without=_MODEL_REBUILT)
        if holder.env is self.objects.outermost:
            del attributes["env"]  # The run that resumes may have another wrapper outermost.
        return attributes

    def _filled_rows(self) -> int:
        buffer = self.objects.replay_buffer
        if buffer is None:
            return 0
        if buffer.full:
            return buffer.buffer_size
        # With optimize_memory_usage, the row after the last holds the next observation.
        return buffer.pos + 1

    def _read_buffer(self, file: Any, saved: SavedTraining) -> None:
        arrays = self.objects.buffer_arrays
        for name, rows in saved.object_arrays.items():
            arrays[name][: saved.filled_rows] = rows
        for name in saved.raw_arrays:
            file.readinto(_memory(arrays[name][: saved.filled_rows]))

    def _start_new_episodes(self) -> None:
        model = self.model
        if isinstance(self.objects.replay_buffer, HerReplayBuffer):
            self.objects.replay_buffer.truncate_last_trajectory()
        forget_open_moves(model)
        model._last_obs = model.env.reset()
        model._last_episode_starts = np.ones(model.n_envs, bool)
        normalizer = model.get_vec_normalize_env()
        if normalizer is not None:
            model._last_original_obs = normalizer.get_original_obs()


def _memory(array: np.ndarray) -> memoryview:
    """The array's own bytes, not a copy."""
    return array.reshape(-1).view(np.uint8).data
