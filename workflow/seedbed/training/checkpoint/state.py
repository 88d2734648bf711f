"""The whole state of training between two updates: what a checkpoint holds."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback

from seedbed.errors import UserError
from seedbed.training.checkpoint import pickling
from seedbed.training.envs.building import layers
from seedbed.training.randomness import generator_states, set_generator_states
from seedbed.training.recording.recorder import Recorder

# The budget is left out so that a longer run can go on from a shorter one's checkpoint.
_MODEL_REBUILT = {"rollout_buffer", "start_time", "_total_timesteps", "_num_timesteps_at_start"}
_WRAPPER_REBUILT = {"venv", "class_attributes"}
_CALLBACK_REBUILT = {"locals", "globals"}
_FILLED_IN_ORDER = {
    *("observations", "next_observations", "actions", "rewards", "dones", "timeouts"),
    *("ep_start", "ep_length", "infos"),
}


def _buffer_arrays(buffer: Any) -> Iterator[np.ndarray]:
    for name in sorted(_FILLED_IN_ORDER & set(vars(buffer)) if buffer is not None else ()):
        found = vars(buffer)[name]
        for array in found.values() if isinstance(found, dict) else [found]:
            if isinstance(array, np.ndarray) and len(array) == buffer.buffer_size:
                yield array


def _with_children(callbacks: list[Any]) -> Iterator[BaseCallback]:
    for callback in callbacks:
        yield callback
        held = [item for name, value in vars(callback).items() if name != "parent" for item in _as_list(value)]
        yield from _with_children([item for item in held if isinstance(item, BaseCallback)])


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@dataclass
class TrainingState:
    model: Any
    recorder: Recorder
    callbacks: list[BaseCallback]

    def __post_init__(self) -> None:
        # Listed once, before training, so that every process numbers the same objects in the same way.
        *self.wrappers, self.core = layers(self.model.env)
        self.callbacks = list(_with_children(self.callbacks))
        self.buffer = getattr(self.model, "replay_buffer", None)
        self.arrays = list(_buffer_arrays(self.buffer))
        self.owners = [self.model, self.model.action_space, *self.wrappers, *self.callbacks]
        self.owners += [] if self.buffer is None else [self.buffer]
        self.live = [self.recorder, self.core, *self.arrays, *self.owners]
        self.live += [self.model.rollout_buffer] if hasattr(self.model, "rollout_buffer") else []

    def _attributes(self, owner: Any) -> dict[str, Any]:
        if isinstance(owner, BaseCallback):
            # A callback's own __getstate__ can leave out what it opens again, such as a file.
            state = owner.__getstate__()
            return {name: value for name, value in state.items() if name not in _CALLBACK_REBUILT}  # type: ignore[attr-defined]
        return pickling.attributes(owner, _MODEL_REBUILT if owner is self.model else _WRAPPER_REBUILT)

    def write(self, file: Any, extra: Any) -> None:
        states = [self._attributes(owner) for owner in self.owners]
        lost: list[str] = []
        if not pickling.can_pickle(states, self.live):
            for owner, state in zip(self.owners, states, strict=True):
                lost += pickling.drop_unpicklable(owner, state, self.live)
        # With optimize_memory_usage, the row after the last holds the next observation.
        filled = 0 if self.buffer is None else self.buffer.buffer_size if self.buffer.full else self.buffer.pos + 1
        saved = {
            "owners": states,
            "lost": lost,
            "filled": filled,
            "object_arrays": [array[:filled] for array in self.arrays if array.dtype == object],
            "envs": self.core.env_method("seedbed_save"),
            "recorder": self.recorder.state(),
            "generators": generator_states(),
            "extra": extra,
        }
        pickling.dump(saved, file, self.live)
        for array in self.arrays:
            if array.dtype != object:
                file.write(_raw(array[:filled]))

    def read(self, file: BinaryIO) -> tuple[Any, list[str]]:
        """Gives back `extra`, and the reasons why the restore is not exact."""
        saved = pickling.load(file, self.live)
        for array in self.arrays:
            if array.dtype == object:
                array[: saved["filled"]] = saved["object_arrays"].pop(0)
            else:
                file.readinto(_raw(array[: saved["filled"]]))  # type: ignore[attr-defined]
        outcomes = [self.core.env_method("seedbed_restore", data, indices=i)[0] for i, data in enumerate(saved["envs"])]
        for owner, state in zip(self.owners, saved["owners"], strict=True):
            vars(owner).update(state)
        self.model._num_timesteps_at_start = self.model.num_timesteps
        self.recorder.restore(saved["recorder"])
        set_generator_states(saved["generators"])
        if not all(goes_on for goes_on, _ in outcomes):
            self._start_new_episodes()
        return saved["extra"], saved["lost"] + [reason for _, reasons in outcomes for reason in reasons]

    def _start_new_episodes(self) -> None:
        model = self.model
        if isinstance(self.buffer, HerReplayBuffer):
            self.buffer.truncate_last_trajectory()
        model._last_obs = model.env.reset()
        model._last_episode_starts = np.ones(model.n_envs, bool)
        if model.get_vec_normalize_env() is not None:
            model._last_original_obs = model.get_vec_normalize_env().get_original_obs()

    def require_disk_space(self, folder: Path, steps: int | None, keep: int) -> None:
        """Fails now, not hours from now, if the checkpoints cannot fit."""
        size = 4 * sum(weights.numel() * weights.element_size() for weights in self.model.policy.parameters())
        if self.buffer is not None and steps is not None:
            share = min(1.0, steps / (self.buffer.buffer_size * self.model.n_envs))
            size += int(share * sum(array.nbytes for array in self.arrays))
        needed = (keep + 1) * size
        free = shutil.disk_usage(folder).free + sum(path.stat().st_size for path in folder.glob("checkpoints/*"))
        if needed > free:
            raise UserError(
                f"{folder}: checkpoints will need {needed / 1e6:,.0f} MB and the disk has {free / 1e6:,.0f} MB free. "
                "Free some space (`seedbed clean`), move store_dir, or lower checkpoint.keep or buffer_size."
            )


def _raw(array: np.ndarray) -> memoryview:
    """The array's own memory, not a copy."""
    return array.reshape(-1).view(np.uint8).data
