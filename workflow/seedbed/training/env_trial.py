"""Resets and steps an env, and refuses what SB3 cannot train on."""

import hashlib
import inspect
import math
import reprlib
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.training.envs.building import make_env
from seedbed.training.randomness import derived_seed, seed_generators

# Like an evaluation's, it is no seed of training.
SEED = derived_seed("precheck")
MOST_STEPS = 32
# A slow simulator takes fewer steps.
MOST_SECONDS = 1.0
# A wrapper's step may write files or count calls.
_STEPS_UNDER_WRAPPERS = 3
_INSPECTOR = f"{__name__}.Inspector"
_RESET_FORM = "`def reset(self, *, seed=None, options=None)`"


class FormError(UserError):
    """`reset` or `step` does not follow Gymnasium's API."""


class MisfitError(UserError):
    """An observation does not fit its space."""


class Trial(NamedTuple):
    """What an env did that is no reason to refuse it."""

    reuses_observation: bool


def try_env(spec: RunSpec) -> Trial:
    """Plays a few random steps between two resets. Raises UserError for what the env must not return."""
    # The inspectors lie within Seedbed's own wrappers, which would fail on the same faults with no explanation.
    inspected = replace(spec, env_wrappers=[*spec.env_wrappers, _INSPECTOR])
    if spec.wrappers:
        inspected = replace(inspected, wrappers=[*spec.wrappers, _INSPECTOR])
    with closing(make_env(inspected, SEED)) as env:
        try:
            return _play(env, _most_steps(spec))
        except (TypeError, ValueError, AssertionError):
            # A wrapper below the inspector may have tripped over the old Gym API.
            _require_gymnasium_api(env.unwrapped)
            raise


def _most_steps(spec: RunSpec) -> int:
    return _STEPS_UNDER_WRAPPERS if spec.env_wrappers or spec.wrappers else MOST_STEPS


def _play(env: gym.Env[Any, Any], steps: int) -> Trial:
    observation, _ = env.reset(seed=SEED)
    _require_fit(observation, env.observation_space, "reset's observation")
    deadline = time.monotonic() + MOST_SECONDS
    for _ in range(steps):
        observation, _, terminated, truncated, _ = env.step(random_action(env, env.action_space))
        _require_fit(observation, env.observation_space, "step's observation")
        if terminated or truncated or time.monotonic() > deadline:
            break
    # SB3 copies every other observation before the env is called again.
    before_reset = arrays_in(observation)
    env.reset()
    pairs = zip(before_reset, arrays_in(observation), strict=False)
    return Trial(reuses_observation=not all(equal_elements(before, after).all() for before, after in pairs))


def seeded_outcomes(spec: RunSpec) -> list[bytes]:
    """A hash of what a new copy of the env gives at each of its first steps, with every generator seeded."""
    seed_generators(SEED)
    with closing(make_env(spec, SEED)) as env:
        env.action_space.seed(SEED)
        outcomes = [_hash_of(env.reset(seed=SEED)[0])]
        deadline = time.monotonic() + MOST_SECONDS
        while len(outcomes) <= _most_steps(spec) and time.monotonic() < deadline:
            *outcome, terminated, truncated, _ = env.step(random_action(env, env.action_space))
            outcomes.append(_hash_of((*outcome, terminated, truncated)))
            if terminated or truncated:
                outcomes.append(_hash_of(env.reset()[0]))
    return outcomes


def _hash_of(value: Any) -> bytes:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays_in(value))).digest()


def _require_gymnasium_api(core: gym.Env[Any, Any]) -> None:
    inspector = Inspector(core)
    try:
        inspector.reset(seed=SEED, options=None)
        inspector.step(random_action(core, core.action_space))
    except FormError:
        raise
    except Exception:  # Wrappers may mend any other fault, so the first error is the one to show.
        return


def random_action(env: gym.Env[Any, Any], space: spaces.Space[Any]) -> Any:
    """A sample of `space`, and a legal one if the env has MaskablePPO's `action_masks`."""
    if not env.has_wrapper_attr("action_masks"):
        return space.sample()
    masks = env.get_wrapper_attr("action_masks")
    mask = np.asarray(masks() if callable(masks) else masks).astype(bool).astype(np.int8).ravel()
    if isinstance(space, spaces.Discrete):
        return space.sample(mask)
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
        return space.sample(tuple(np.split(mask, np.cumsum(space.nvec)[:-1])))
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
    elif (array := _as_numbers(value)) is not None:
        yield array


def equal_elements(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Which elements of `first` are the same in `second`. NaN equals NaN."""
    if first.shape != second.shape:
        return np.zeros(first.shape, bool)
    return np.asarray((first == second) | (np.isnan(first) & np.isnan(second)))


def _as_numbers(value: Any) -> np.ndarray | None:
    """The value as an array, or None if it is not made of numbers."""
    with suppress(TypeError, ValueError, RuntimeError):
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array
        if array.dtype == object:
            return np.reshape([float(item) for item in array.flat], array.shape)
    return None


def _require_fit(observation: Any, space: spaces.Space[Any], name: str) -> None:
    fix = "Correct the observation or observation_space."
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            if not isinstance(observation, Mapping) or key not in observation:
                raise MisfitError(f"{name} must be a dict with the key {key!r}, as its space is. {fix}")
            _require_fit(observation[key], part, f"{name}[{key!r}]")
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        array = _as_numbers(observation)
        if array is None:
            raise MisfitError(f"{name} is {reprlib.repr(observation)}, which does not fit {space}. {fix}")
        if _without_leading_ones(array.shape) != _without_leading_ones(space.shape or ()):
            raise MisfitError(f"{name} has the shape {array.shape}, and its space has {space.shape}. {fix}")


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    """SB3 takes a number for the shape (1,), and a batch of one for an observation."""
    while shape[:1] == (1,):
        shape = shape[1:]
    return shape


class Inspector(gym.Wrapper[Any, Any, Any, Any]):
    """Refuses results of `reset` and `step` that have the wrong form, and rewards that are not one finite number."""

    def reset(self, **arguments: Any) -> Any:
        try:
            inspect.signature(type(self.env).reset).bind(self.env, **arguments)
        except TypeError:
            raise FormError(f"{self._place('reset')} must take a seed and options. Write {_RESET_FORM}.") from None
        result: Any = self.env.reset(**arguments)
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise FormError(
                f"{self._place('reset')} returned {reprlib.repr(result)}. Gymnasium, unlike the old Gym, needs "
                "`return observation, info`, where info is a dict."
            )
        return result

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        if not isinstance(result, tuple | list) or len(result) != 5:
            found = f"{len(result)} values" if isinstance(result, tuple | list) else reprlib.repr(result)
            raise FormError(
                f"{self._place('step')} returned {found}. Gymnasium, unlike the old Gym, needs "
                "`return observation, reward, terminated, truncated, info`."
            )
        _, reward, terminated, truncated, info = result
        number = _as_numbers(reward)
        if number is None or number.size != 1 or not math.isfinite(number.item()):
            raise UserError(
                f"{self._place('step')} returned the reward {reprlib.repr(reward)}. Return one finite number."
            )
        for name, flag in (("terminated", terminated), ("truncated", truncated)):
            if isinstance(flag, Mapping) or np.size(flag) != 1:
                raise UserError(f"{self._place('step')} returned {reprlib.repr(flag)} as {name}. Return one bool.")
        if not isinstance(info, Mapping):
            raise UserError(
                f"{self._place('step')} returned {reprlib.repr(info)} as info. Return a dict, such as {{}}."
            )
        return result

    def _place(self, method: str) -> str:
        """The method, with its file and line if the env has no wrappers of the config's."""
        layer = self.env
        while isinstance(layer, gym.Wrapper) and _is_from_make(layer):
            layer = layer.env
        name = f"{type(layer).__name__}.{method}"
        if isinstance(layer, gym.Wrapper):
            return f"{name}, around {type(layer.unwrapped).__name__},"
        code = getattr(getattr(type(layer), method), "__code__", None)
        if code is None:
            return name
        return f"{name} ({code.co_filename}, line {code.co_firstlineno})"


def _is_from_make(wrapper: gym.Wrapper[Any, Any, Any, Any]) -> bool:
    return isinstance(wrapper, gym.wrappers.TimeLimit | gym.wrappers.OrderEnforcing | gym.wrappers.PassiveEnvChecker)
