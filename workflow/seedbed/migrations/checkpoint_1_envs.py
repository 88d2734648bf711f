"""Restores an env from a checkpoint of format 1: by its pickle, or else by a replay of its current episode."""

import io
from typing import Any

import gymnasium as gym
import numpy as np

from seedbed.migrations import checkpoint_1
from seedbed.runners.sb3.checkpoint.env_state import EnvState
from seedbed.runners.sb3.checkpoint.stateful_objects import describe_unsaved, restore_attributes
from seedbed.runners.sb3.envs.core import RestoredEnv
from seedbed.runners.stats import ignoring_stats

_MOST_RECORDED_ACTIONS = 200_000
_SCALAR_TYPES = {bool, int, float, str, type(None)}


def restore_env(state: EnvState, data: bytes, may_replay: bool) -> RestoredEnv:
    """Puts the saved state into the env and its wrappers, and starts the journal there."""
    objects, env = state.objects, state.objects.env
    # Listed now, since restoring the env may give it other spaces.
    wrappers_and_spaces = objects.wrappers | objects.spaces()
    attributes, saved = checkpoint_1.read_env(io.BytesIO(data), objects)
    why_not_exact = saved["lost"] + describe_unsaved(objects.wrappers, attributes)

    with ignoring_stats():
        if saved["replay"]:
            # One episode does not show what such an env keeps from those before.
            episode_goes_on, is_checked = may_replay and _replay(env, *saved["episode"]), False
            _restore_plain_data(env, saved["base"])
        else:
            # The pickle is checked by playing from the end of the episode before, and is then read anew.
            vars(env).update(saved["base"])
            episode_goes_on, is_checked = True, may_replay and _replay(env, *saved["episode"])
            attributes, saved = checkpoint_1.read_env(io.BytesIO(data), objects)
            vars(env).update(saved["base"])
        restore_attributes(wrappers_and_spaces, attributes)

    state.restore_globals(saved["generators"], saved["stats"])
    state.journal.resume_from([], is_from_the_start=False, checksum=0)
    why_unchecked = [] if is_checked else ["an earlier release wrote the checkpoint, with no journal"]
    why_reset = [] if episode_goes_on else [state.why_reset()]
    return RestoredEnv(episode_goes_on, why_not_exact + why_reset, why_unchecked)


def _replay(env: gym.Env[Any, Any], start: dict[str, Any], actions: list[Any], saved_observation: Any) -> bool:
    """Resets the env as it was reset then, takes the same actions, and says whether that led to the same."""
    attributes = vars(env)
    for name, value in start["scalars"].items():
        if type(attributes.get(name)) in _SCALAR_TYPES:
            attributes[name] = value
    if start["generator"] is not None:
        env.np_random.bit_generator.state = start["generator"]
    try:
        observation = env.reset(**start["arguments"])[0]
        for action in actions:
            observation = env.step(action)[0]
        return len(actions) < _MOST_RECORDED_ACTIONS and _equal(observation, saved_observation)
    except Exception:  # An env that has diverged may refuse the recorded actions.
        return False


def _restore_plain_data(env: gym.Env[Any, Any], saved: dict[str, Any]) -> None:
    # What the replay already got right stays, since an array may be a view of the simulator's memory.
    attributes = vars(env)
    for name, value in saved.items():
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
    return type(value) in _SCALAR_TYPES or isinstance(value, np.generic | np.random.Generator | np.random.RandomState)


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_equal(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_equal, first, second))
    if isinstance(first, np.random.Generator) and isinstance(second, np.random.Generator):
        return _equal(first.bit_generator.state, second.bit_generator.state)
    holds_floats = np.asarray(first).dtype.kind == "f"
    return bool(np.array_equal(first, second, equal_nan=holds_floats))
