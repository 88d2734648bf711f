"""Saves and restores one env: by pickling where that is faithful, else by replaying the current episode."""

import io
from typing import Any, NamedTuple, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np

from seedbed.training.checkpoint import format_1
from seedbed.training.checkpoint.episode_log import MAX_REPLAYED_STEPS, SCALAR_TYPES, EpisodeLog
from seedbed.training.checkpoint.owners import (
    EnvOwners,
    attributes_of,
    describe_newcomers,
    drop_unpicklable,
    restore_attributes,
)
from seedbed.training.checkpoint.pickling import LiveObjects, chooses_its_state
from seedbed.training.checkpoint.saved import SavedEnv
from seedbed.training.randomness import generator_states, set_generator_states
from seedbed.training.recording.stats import Entry, ignoring_stats

_REBUILT = {"env", "step", "reset", "spec", "_cached_spec", "_saved_kwargs"}


@runtime_checkable
class HasConstants(Protocol):
    """An env of Seedbed's own with objects that a resume must take from the spec, such as the paths of files."""

    def seedbed_constants(self) -> dict[str, Any]: ...


class RestoredEnv(NamedTuple):
    """How an env's restore went."""

    episode_goes_on: bool
    why_not_exact: list[str]


class EnvState:
    """Saves and restores an env with its wrappers. Make it before the env's first reset."""

    def __init__(self, env: gym.Env[Any, Any], stats: list[Entry], own_process: bool) -> None:
        """`stats` is the list in which the env's statistics wait for its next step."""
        self.owners = EnvOwners(env)
        self.log = EpisodeLog(env.unwrapped)
        self.stats = stats
        self.own_process = own_process

    def save(self) -> bytes:
        env, wrappers = self.owners.env, self.owners.wrappers
        live = self._live_objects()
        owners = {name: attributes_of(wrapper, without=_REBUILT) for name, wrapper in wrappers.items()}
        lost = drop_unpicklable(wrappers, owners, live)
        owners |= {name: vars(space) for name, space in self.owners.spaces().items()}

        attributes = attributes_of(env, without=_REBUILT)
        needs_replay = chooses_its_state(env) or not live.can_pickle(attributes, faithful_only=True)
        if needs_replay:
            attributes = {name: value for name, value in attributes.items() if _is_plain(value)}

        saved = SavedEnv(
            owners=owners,
            lost=lost,
            env=attributes,
            needs_replay=needs_replay,
            episode_start=self.log.start,
            actions=self.log.actions,
            observation=self.log.observation,
            generators=generator_states() if self.own_process else None,
            stats=self.stats,
        )
        file = io.BytesIO()
        live.dump(vars(saved), file)
        return file.getvalue()

    def restore(self, data: bytes, version: int) -> RestoredEnv:
        """Puts back what `save` gave under that version of the checkpoint format."""
        env = self.owners.env
        # Listed now, since restoring the env may give it other spaces.
        owners = self.owners.wrappers | self.owners.spaces()
        if version == 1:
            saved = format_1.read_env(io.BytesIO(data), self.owners)
        else:
            saved = SavedEnv(**self._live_objects().load(io.BytesIO(data)))

        if saved.needs_replay:
            episode_goes_on = self._replay(saved)
            self._restore_plain_data(saved)
        else:
            episode_goes_on = True
            vars(env).update(saved.env)
            self.log.start = saved.episode_start
            self.log.actions = saved.actions
            self.log.observation = saved.observation
        restore_attributes(owners, saved.owners)
        if saved.generators:
            set_generator_states(saved.generators)
        self.stats[:] = saved.stats

        why_not_exact = saved.lost + describe_newcomers(self.owners.wrappers, saved.owners)
        if not episode_goes_on:
            why_not_exact.append(
                f"{type(env).__name__} does not pickle faithfully, and a replay did not bring its episode back, "
                "so the envs were reset"
            )
        return RestoredEnv(episode_goes_on, why_not_exact)

    def _live_objects(self) -> LiveObjects:
        live = {**self.owners.layers(), **self.owners.spaces(), "env_episode_log": self.log}
        if isinstance(self.owners.env, HasConstants):
            live |= {f"env.{name}": value for name, value in self.owners.env.seedbed_constants().items()}
        return LiveObjects(live)

    def _replay(self, saved: SavedEnv) -> bool:
        """Plays the saved episode again, and says whether it led to the saved observation."""
        with ignoring_stats():
            try:
                self.log.replay(saved.episode_start, saved.actions)
                return len(saved.actions) < MAX_REPLAYED_STEPS and _equal(self.log.observation, saved.observation)
            except Exception:  # An env that took another course may refuse the recorded actions.
                return False

    def _restore_plain_data(self, saved: SavedEnv) -> None:
        # What the replay already got right stays, since an array may be a view of the simulator's memory.
        attributes = vars(self.owners.env)
        for name, value in saved.env.items():
            replayed = attributes.get(name)
            if value is not None and _is_plain(replayed) and not _equal(replayed, value):
                attributes[name] = value


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype != object
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if type(value) in (list, tuple, set):
        return all(map(_is_plain, value))
    return type(value) in SCALAR_TYPES or isinstance(value, np.generic | np.random.Generator | np.random.RandomState)


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_equal(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_equal, first, second))
    if isinstance(first, np.random.Generator) and isinstance(second, np.random.Generator):
        return _equal(first.bit_generator.state, second.bit_generator.state)
    holds_floats = np.asarray(first).dtype.kind == "f"
    return bool(np.array_equal(first, second, equal_nan=holds_floats))
