"""Resets and steps an env, and refuses what SB3 cannot train on."""

import hashlib
import inspect
import math
import reprlib
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from seedbed.config.spec import Call, split_call
from seedbed.errors import UserError
from seedbed.runners.sb3.envs.building import make_env
from seedbed.runners.sb3.envs.events import EVENTS_KEY
from seedbed.runners.sb3.envs.faults import ARRAY_SPACES, as_numbers, observation_check
from seedbed.runners.sb3.envs.random_play import arrays_in, random_action
from seedbed.runners.sb3.randomness import derived_seed, seed_generators
from seedbed.runners.sb3.spec import Sb3Spec

# Like an evaluation's, it is no seed of training.
SEED = derived_seed("precheck")
MOST_STEPS = 32
# A slow simulator takes fewer steps.
MOST_SECONDS = 1.0
# A wrapper's step may write files or count calls.
_STEPS_UNDER_WRAPPERS = 3
# An env may follow its seed only in its first episode. So short ones come first, which a slow env also gets through.
_SHORT_EPISODES = 8
_STEPS_IN_SHORT_EPISODES = 2
_INSPECTOR = f"{__name__}.ApiChecker"
_DTYPE_INSPECTOR = f"{__name__}.DtypeChecker"
_RESET_FORM = "`def reset(self, *, seed=None, options=None)`"


class EnvApiError(UserError):
    """`reset` or `step` does not follow Gymnasium's API."""


class BadObservationError(UserError):
    """An observation does not fit its space."""


class SpaceError(UserError):
    """SB3 cannot take an observation space."""


def try_env(spec: Sb3Spec) -> None:
    """Plays a few random steps between two resets. Raises UserError for what the env must not return."""
    # The inspectors lie within Seedbed's own wrappers, which would fail on the same faults with no explanation.
    inspected = replace(spec, env_wrappers=_inspected(spec.env_wrappers))
    if spec.wrappers:
        inspected = replace(inspected, wrappers=_inspected(spec.wrappers))
    with closing(make_env(inspected, SEED)) as env:
        try:
            _play(env, spec)
        except (TypeError, ValueError, AssertionError):
            # A wrapper below the inspector may have tripped over the old Gym API.
            _require_gymnasium_api(env.unwrapped)
            raise
        if not spec.vec_wrappers:
            _require_arrays(env.observation_space)


def _require_arrays(space: spaces.Space[Any]) -> None:
    """SB3 takes an array, or a Dict of arrays."""
    parts = {"observation_space": space}
    if isinstance(space, spaces.Dict):
        parts = {f"observation_space[{key!r}]": part for key, part in space.items()}
    for name, part in parts.items():
        if not isinstance(part, ARRAY_SPACES):
            raise SpaceError(
                f"{name} is a {type(part).__name__}, which SB3 cannot take. Add a wrapper to `wrappers` that drops or "
                "converts it, such as gymnasium.wrappers.FilterObservation or gymnasium.wrappers.FlattenObservation."
            )


def _inspected(wrappers: list[Call]) -> list[Call]:
    found: list[Call] = []
    for call in wrappers:
        if split_call(call)[0].endswith(".FlattenObservation"):
            found.append(_DTYPE_INSPECTOR)
        found.append(call)
    return [*found, _INSPECTOR]


def _most_steps(spec: Sb3Spec) -> int:
    return _STEPS_UNDER_WRAPPERS if spec.env_wrappers or spec.wrappers else MOST_STEPS


def _play(env: gym.Env[Any, Any], spec: Sb3Spec) -> None:
    def check(observation: Any, info: dict[str, Any], method: str) -> None:
        _require_fit(observation, env.observation_space, f"{method}'s observation")
        fault = info[EVENTS_KEY].fault if EVENTS_KEY in info else None
        if fault is not None and not (fault.is_replaceable and spec.vec_wrappers):
            raise BadObservationError(str(fault.error()))

    check(*env.reset(seed=SEED), "reset")
    for observation, *_, info in _random_steps(env, _most_steps(spec), time.monotonic() + MOST_SECONDS):
        check(observation, info, "step")
    check(*env.reset(), "reset")


def seeded_outcomes(spec: Sb3Spec) -> list[bytes]:
    """A hash of what a new copy of the env gives at each step of its first episodes, with every generator seeded."""
    seed_generators(SEED)
    outcomes = []
    with closing(make_env(spec, SEED)) as env:
        env.action_space.seed(SEED)
        deadline = time.monotonic() + 2 * MOST_SECONDS
        for episode, steps in enumerate([*[_STEPS_IN_SHORT_EPISODES] * _SHORT_EPISODES, _most_steps(spec)]):
            observation, _ = env.reset(seed=None if episode else SEED)
            # An env that seeds NumPy from the system makes the agent's own draws differ too.
            outcomes.append(_hash_of((observation, np.random.get_state(legacy=False)["state"])))
            outcomes += [_hash_of(tuple(outcome)) for *outcome, _ in _random_steps(env, steps, deadline)]
            if time.monotonic() > deadline:
                break
    return outcomes


def _random_steps(env: gym.Env[Any, Any], most_steps: int, deadline: float) -> Iterator[Any]:
    """Yields what each step returns, up to the end of the episode."""
    for _ in range(most_steps):
        _, _, terminated, truncated, _ = result = env.step(random_action(env, env.action_space))
        yield result
        if terminated or truncated or time.monotonic() > deadline:
            return


def _hash_of(value: Any) -> bytes:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays_in(value))).digest()


def _require_gymnasium_api(core: gym.Env[Any, Any]) -> None:
    inspector = ApiChecker(core)
    try:
        inspector.reset(seed=SEED, options=None)
        inspector.step(random_action(core, core.action_space))
    except EnvApiError:
        raise
    except Exception:  # Wrappers may fix any other fault, so the first error is the one to show.
        return


def _require_fit(observation: Any, space: spaces.Space[Any], name: str) -> None:
    fix = "Correct the observation or observation_space."
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            if not isinstance(observation, Mapping) or key not in observation:
                raise BadObservationError(f"{name} must be a dict with the key {key!r}, as its space is. {fix}")
            _require_fit(observation[key], part, f"{name}[{key!r}]")
    elif isinstance(space, ARRAY_SPACES):
        array = as_numbers(observation)
        if array is None:
            raise BadObservationError(f"{name} is {reprlib.repr(observation)}, which does not fit {space}. {fix}")
        if _without_leading_ones(array.shape) != _without_leading_ones(space.shape or ()):
            raise BadObservationError(f"{name} has the shape {array.shape}, and its space has {space.shape}. {fix}")


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    """SB3 takes a number for the shape (1,), and a batch of one for an observation."""
    while shape[:1] == (1,):
        shape = shape[1:]
    return shape


class DtypeChecker(gym.ObservationWrapper[Any, Any, Any]):
    """Goes before FlattenObservation, which casts each value to its space's dtype and so hides what does not fit."""

    def observation(self, observation: Any) -> Any:
        fault = observation_check(self.observation_space)(observation)
        if fault is not None and not fault.is_replaceable:
            raise BadObservationError(str(fault._replace(source=f"{type(self.unwrapped).__name__} returned").error()))
        return observation


class ApiChecker(gym.Wrapper[Any, Any, Any, Any]):
    """Refuses results of `reset` and `step` that have the wrong form, and rewards that are not one finite number."""

    def reset(self, **arguments: Any) -> Any:
        try:
            inspect.signature(type(self.env).reset).bind(self.env, **arguments)
        except TypeError:
            raise EnvApiError(f"{self._place('reset')} must take a seed and options. Write {_RESET_FORM}.") from None
        result: Any = self.env.reset(**arguments)
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise EnvApiError(
                f"{self._place('reset')} returned {reprlib.repr(result)}. Gymnasium, unlike the old Gym, needs "
                "`return observation, info`, where info is a dict."
            )
        return result

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        if not isinstance(result, tuple | list) or len(result) != 5:
            found = f"{len(result)} values" if isinstance(result, tuple | list) else reprlib.repr(result)
            raise EnvApiError(
                f"{self._place('step')} returned {found}. Gymnasium, unlike the old Gym, needs "
                "`return observation, reward, terminated, truncated, info`."
            )
        _, reward, terminated, truncated, info = result
        number = as_numbers(reward)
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
