"""Finds observations and rewards that no agent can learn from, and words them as faults of the env."""

import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy import ndarray, vdot  # Python cannot cache a lookup in a module that has `__getattr__`.

from seedbed.errors import UserError

# SB3 keeps rewards as float32.
LARGEST_REWARD = float(np.finfo(np.float32).max)
ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
# Up to this size, Python goes through an array's bytes sooner than NumPy starts to.
_MOST_SCANNED = 256
_REPLACE = "Correct the env, or replace such values in one of the env's `wrappers`."


class EnvFaultError(UserError):
    """An env has returned a value that no agent can learn from."""


class EnvFault(NamedTuple):
    """A bad value, as it goes from an env's process to the trainer's."""

    # Such as "nan in observation[3]".
    value: str
    hint: str
    # A vector wrapper can still replace a NaN or an infinity in an observation.
    is_replaceable: bool = False
    # Such as "Shop.step returned".
    source: str = ""
    moment: str = ""

    def error(self) -> EnvFaultError:
        return EnvFaultError(f"{self.source} {self.value}{self.moment}. {self.hint}")


ObservationCheck = Callable[[Any], EnvFault | None]


def observation_check(space: spaces.Space[Any], name: str = "observation") -> ObservationCheck:
    """A function that finds a value that is not finite, or that the space's dtype cannot hold. Each step calls it.

    :param name: what a message calls the value.
    """
    if isinstance(space, spaces.Dict):
        parts = {key: observation_check(part, f"{name}[{key!r}]") for key, part in space.items()}
        return partial(_check_parts, parts, name)
    if not isinstance(space, ARRAY_SPACES):
        return lambda _: None
    dtype: np.dtype[Any] = np.dtype(space.dtype)
    if dtype.kind == "f":
        return _float_check(dtype, name)
    return partial(_check_integers, dtype, _range_of(dtype), name)


def _check_parts(parts: dict[str, ObservationCheck], name: str, observation: Any) -> EnvFault | None:
    for key, check in parts.items():
        try:
            part = observation[key]
        except (LookupError, TypeError):
            return EnvFault(f"an {name} without the key {key!r}", "Correct the observation or observation_space.")
        if fault := check(part):
            return fault
    return None


def _float_check(dtype: np.dtype[Any], name: str) -> ObservationCheck:
    largest = float(np.finfo(dtype).max)
    # In these types, the byte with the sign is 0x7F or 0xFF only for a NaN, an infinity and numbers close to that.
    sign_bytes = slice(dtype.itemsize - 1, None, dtype.itemsize)
    most_scanned = _MOST_SCANNED if dtype.str in ("<f4", "<f8") else 0

    def check(observation: Any) -> EnvFault | None:
        if type(observation) is ndarray:
            if observation.dtype is dtype and observation.size <= most_scanned:
                found = observation.tobytes()[sign_bytes]
                if 0x7F not in found and 0xFF not in found:
                    return None
            elif observation.dtype.kind == "f" and float(vdot(observation, observation)) <= largest:  # Not for a NaN.
                return None
        return _first_misfit(observation, dtype, name)

    return check


def _check_integers(dtype: np.dtype[Any], held: range, name: str, observation: Any) -> EnvFault | None:
    if type(observation) is int:
        if observation in held:
            return None
    elif getattr(observation, "dtype", None) is dtype:
        return None
    return _first_misfit(observation, dtype, name)


def _range_of(dtype: np.dtype[Any]) -> range:
    if dtype.kind == "b":
        return range(2)
    return range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)


def _first_misfit(observation: Any, dtype: np.dtype[Any], name: str) -> EnvFault | None:
    values = as_numbers(observation)
    if values is None:
        return EnvFault(f"{reprlib.repr(observation)} as {name}", "Return numbers, as observation_space says.")
    with np.errstate(all="ignore"):
        stored = values.astype(dtype)
    # A float may lose digits, and any other number must stay as it is.
    fits = np.isfinite(stored) if dtype.kind == "f" else stored == values
    if fits.all():
        return None
    index = tuple(np.argwhere(~fits)[0].tolist())
    value = values[index]
    found = f"{value!s} in {name}{list(index) or ''}"
    if not np.isfinite(value):
        return EnvFault(found, _REPLACE, is_replaceable=dtype.kind == "f")
    hint = f"That does not fit {dtype}, the dtype of its space. Correct the observation or observation_space."
    return EnvFault(found, hint)


def reward_fault(reward: Any) -> EnvFault:
    return EnvFault(f"the reward {reward!s}", _REPLACE)


def return_fault(episode_return: float) -> EnvFault:
    """For a reward that only the agent's wrappers have replaced, since those change no score."""
    hint = "Scores are taken before the agent's `wrappers`, so replace such rewards in the env's `wrappers`."
    return EnvFault(f"rewards that add up to {episode_return}", hint)


def as_numbers(value: Any) -> np.ndarray | None:
    """The value as an array, or None if it is not made of numbers."""
    with suppress(TypeError, ValueError, RuntimeError):
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array
        if array.dtype == object:
            return np.reshape([float(item) for item in array.flat], array.shape)
    return None


def is_finite(value: Any) -> bool:
    """Whether an action or an observation, which may be a dict, has no NaN and no infinity."""
    if isinstance(value, Mapping):
        return all(map(is_finite, value.values()))
    numbers = as_numbers(value)
    return numbers is None or bool(np.isfinite(numbers).all())
