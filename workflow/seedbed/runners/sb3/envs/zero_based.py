"""Lets SB3, which counts from 0, work with discrete spaces that have another `start`."""

from typing import Any

import numpy as np
from gymnasium import spaces


def start_of(space: spaces.Space[Any]) -> Any:
    """The `start` of a discrete space, by key for a Dict. None if all values count from 0."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return space.start if np.any(space.start) else None
    if isinstance(space, spaces.Dict):
        starts = {key: start_of(part) for key, part in space.items()}
        return {key: start for key, start in starts.items() if start is not None} or None
    return None


def zero_based_space(space: Any) -> Any:
    """The space with each discrete part starting at 0."""
    if start_of(space) is None:
        return space
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec)
    return spaces.Dict([(key, zero_based_space(part)) for key, part in space.items()])


def zero_based(observation: Any, start: Any) -> Any:
    """An observation of a space with that `start_of`, as one of its zero-based space."""
    if isinstance(start, dict):
        return observation | {key: zero_based(observation[key], part) for key, part in start.items()}
    return observation - start


def with_start(observation: Any, start: Any) -> Any:
    """The inverse of `zero_based`."""
    if isinstance(start, dict):
        return observation | {key: with_start(observation[key], part) for key, part in start.items()}
    return observation + start
