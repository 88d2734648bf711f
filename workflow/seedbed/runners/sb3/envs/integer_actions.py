"""Lets SB3 act in a Box of integers.

Its policies give fractions there, and its buffers would cut them off. So agents see a Box of floats, and the env gets
each action rounded.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from seedbed.runners.sb3.envs.core import core_of


def is_integer_box(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and np.dtype(space.dtype).kind != "f"


def as_floats(space: Any) -> Any:
    """An integer Box as a Box of floats, in which an agent can learn to act. Any other space stays as it is."""
    if not is_integer_box(space):
        return space
    return spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32), dtype=np.float32)


def rounded(action: Any, space: Any) -> Any:
    """The nearest action of an integer Box. The NaN of a diverged agent has none, and stays."""
    action = np.asarray(action)
    if action.dtype.kind == "f":
        if np.isnan(action).any():
            return action
        action = np.rint(action.astype(np.float64))
    return np.asarray(np.clip(action, space.low, space.high)).astype(space.dtype)


def exact_action_space(vec_env: VecEnv) -> spaces.Space[Any]:
    """The vector env's action space, as a Box of integers if its actions are rounded to one."""
    integers = core_of(vec_env).integer_action_space()
    if integers is not None and as_floats(integers) == vec_env.action_space:
        return integers
    return vec_env.action_space
