"""Plays an env without a policy, and takes apart what it returns."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from seedbed.runners.sb3.envs.faults import as_numbers


def random_action(env: gym.Env[Any, Any], space: spaces.Space[Any]) -> Any:
    """A sample of `space`, and a legal one if the env has MaskablePPO's `action_masks`."""
    if not env.has_wrapper_attr("action_masks"):
        return space.sample()
    masks = env.get_wrapper_attr("action_masks")
    mask = np.asarray(masks() if callable(masks) else masks).astype(bool).astype(np.int8).ravel()
    if isinstance(space, spaces.Discrete):
        return space.sample(mask)
    if isinstance(space, spaces.MultiDiscrete):
        parts = np.split(mask, np.cumsum(space.nvec)[:-1])
        if space.nvec.ndim == 1:
            return space.sample(tuple(parts))
        # A team's space has a row for each player.
        width = space.nvec.shape[1]
        by_player: Any = tuple(tuple(parts[at : at + width]) for at in range(0, len(parts), width))
        return space.sample(by_player)
    if isinstance(space, spaces.MultiBinary):
        # Gymnasium's mask gives each bit as 0, 1, or 2 for either.
        may_be_0, may_be_1 = mask.reshape(-1, 2).T
        return space.sample((may_be_1 * (1 + may_be_0)).reshape(space.shape))
    return space.sample()


def arrays_in(value: Any) -> list[np.ndarray]:
    """A copy of each array or number in an observation."""
    return [np.array(leaf) for leaf in _leaves(value)]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = tuple(value.values())
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    elif (array := as_numbers(value)) is not None:
        yield array
