"""One interface over the kinds of vector env. All resets and steps of the user's env go through it."""

from abc import ABC, abstractmethod
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from numpy import ndarray
from stable_baselines3.common.vec_env import VecEnv

from seedbed.errors import UserError
from seedbed.runners.sb3.envs.batched.arrays import (
    FINAL_INFO,
    FINAL_OBS,
    Infos,
    as_array,
    as_infos,
    as_observations,
    rows,
    set_rows,
    with_final_observations,
)
from seedbed.runners.sb3.envs.core import layers
from seedbed.runners.sb3.envs.random_play import arrays_in

ACTION_MASKS = "action_masks"


class BatchStep(NamedTuple):
    """What a step gave. Only `infos` may hold arrays that the env writes to again.

    If copies have ended and been reset, `infos[FINAL_OBS]` has the observations of all copies before that. Where there
    is an `infos[FINAL_INFO]`, it stands in place of `infos` for those copies.
    """

    observations: Any
    rewards: ndarray
    terminated: ndarray
    truncated: ndarray
    infos: Infos


class BatchAdapter(ABC):
    """A vector env of any kind. The spaces are those of one copy."""

    # Whether a copy that has ended spends the next step on its reset. Otherwise it is reset within the same step.
    resets_late = False

    def __init__(self, env: Any, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> None:
        self.env = env
        self.num_envs: int = env.num_envs
        self.observation_space = observation_space
        self.action_space = action_space
        # The seed that its entry point was given, if that takes one.
        self.made_with_seed: int | None = None

    @property
    def name(self) -> str:
        return type(self.layers()[-1]).__name__

    @abstractmethod
    def reset(self, seed: int | None = None) -> tuple[Any, Infos]:
        """Starts a new episode in each copy."""

    @abstractmethod
    def step(self, actions: ndarray) -> BatchStep: ...

    def layers(self) -> list[Any]:
        return layers_of(self.env)

    @abstractmethod
    def pictures(self) -> Any:
        """What each copy renders."""

    @abstractmethod
    def has_attr(self, name: str) -> bool: ...

    @abstractmethod
    def get_attr(self, name: str, indices: list[int]) -> list[Any]: ...

    @abstractmethod
    def set_attr(self, name: str, value: Any, indices: list[int]) -> None: ...

    @abstractmethod
    def call(self, name: str, indices: list[int], /, *arguments: Any, **keywords: Any) -> list[Any]:
        """Calls a method for some copies, and returns a result for each."""

    def _observations(self, value: Any) -> Any:
        return as_observations(value, self.observation_space, self.num_envs)

    def _copied(self, result: Any) -> BatchStep:
        if len(result) != 5 or not isinstance(result[4], dict):
            raise UserError(
                f"{self.name}.step must `return observations, rewards, terminated, truncated, infos`, where infos is "
                "one dict of arrays."
            )
        observations, rewards, terminated, truncated, infos = result
        shape = (self.num_envs,)
        return BatchStep(
            self._observations(observations),
            as_array(rewards, shape, np.float64, "rewards"),
            as_array(terminated, shape, bool, "terminated"),
            as_array(truncated, shape, bool, "truncated"),
            infos,
        )


class Sb3Batch(BatchAdapter):
    """An SB3 `VecEnv`."""

    def __init__(self, env: VecEnv) -> None:
        super().__init__(env, env.observation_space, env.action_space)

    def reset(self, seed: int | None = None) -> tuple[Any, Infos]:
        if seed is not None:
            self.env.seed(seed)
        return self._observations(self.env.reset()), {}

    def step(self, actions: ndarray) -> BatchStep:
        observations, rewards, dones, dicts = self.env.step(actions)
        timeouts = [info.get("TimeLimit.truncated", False) for info in dicts]
        observations, rewards, ended, truncated, infos = self._copied(
            (observations, rewards, dones, timeouts, as_infos(dicts))
        )
        final, has_final = infos.pop("terminal_observation", None), infos.pop("_terminal_observation", False)
        if ended.any():
            if not (has_final | ~ended).all():
                raise UserError(
                    f"{self.name} ended an episode without `terminal_observation` in its info. An SB3 VecEnv must "
                    "reset a copy in the step that ends its episode, and put the last observation there."
                )
            infos[FINAL_OBS] = with_final_observations(observations, final, ended)
        return BatchStep(observations, rewards, ended & ~truncated, ended & truncated, infos)

    def pictures(self) -> Any:
        return self.env.get_images()

    def has_attr(self, name: str) -> bool:
        if type(self.layers()[-1]).has_attr is not VecEnv.has_attr:
            return self.env.has_attr(name)
        # A hand-written VecEnv must have `get_attr`, which often only raises or answers None.
        with suppress(AttributeError, NotImplementedError):
            return any(value is not None for value in self.env.get_attr(name) or [])
        return False

    def get_attr(self, name: str, indices: list[int]) -> list[Any]:
        return self.env.get_attr(name, indices)

    def set_attr(self, name: str, value: Any, indices: list[int]) -> None:
        self.env.set_attr(name, value, indices)

    def call(self, name: str, indices: list[int], /, *arguments: Any, **keywords: Any) -> list[Any]:
        return self.env.env_method(name, *arguments, indices=indices, **keywords)


class GymnasiumBatch(BatchAdapter):
    """A Gymnasium `VectorEnv`. Each subclass holds it to the autoreset mode that it declares."""

    def __init__(self, env: Any) -> None:
        super().__init__(env, env.single_observation_space, env.single_action_space)

    def reset(self, seed: int | None = None) -> tuple[Any, Infos]:
        if seed == self.made_with_seed and is_envpool(self.layers()[-1]):
            seed = None  # It has that seed, and would warn that it ignores this one.
        result = self.env.reset(seed=seed)
        if not isinstance(result, tuple) or len(result) != 2:
            raise UserError(f"{self.name}.reset must `return observations, infos`.")
        return self._observations(result[0]), result[1]

    def pictures(self) -> Any:
        return self.env.render()

    def has_attr(self, name: str) -> bool:
        if self._owner(name) is not None:
            return True
        return self._has_separate_copies() and all(self.env.unwrapped.call("has_wrapper_attr", name))

    def get_attr(self, name: str, indices: list[int]) -> list[Any]:
        if not self.has_attr(name):
            raise AttributeError(f"{self.name} has no attribute {name!r}")
        if (owner := self._owner(name)) is not None:
            return [getattr(owner, name)] * len(indices)
        values = self.env.unwrapped.call("get_wrapper_attr", name)
        return [values[index] for index in indices]

    def set_attr(self, name: str, value: Any, indices: list[int]) -> None:
        if len(indices) < self.num_envs:
            raise UserError(f"set_attr cannot set {name} for some copies of a batched env. Leave out `indices`.")
        owner = self._owner(name)
        if owner is None and self._has_separate_copies():
            self.env.unwrapped.set_attr(name, [value] * self.num_envs)
        else:
            setattr(self.layers()[-1] if owner is None else owner, name, value)

    def call(self, name: str, indices: list[int], /, *arguments: Any, **keywords: Any) -> list[Any]:
        owner = self._owner(name)
        if owner is None and isinstance(self.env.unwrapped, SyncVectorEnv):
            return [self.env.unwrapped.envs[index].get_wrapper_attr(name)(*arguments, **keywords) for index in indices]
        if owner is None and self._has_separate_copies():
            results = self.env.unwrapped.call(name, *arguments, **keywords)
        else:
            results = getattr(self.env if owner is None else owner, name)(*arguments, **keywords)
            if name != ACTION_MASKS:
                return [results] * len(indices)
        return [results[index] for index in indices]

    def _owner(self, name: str) -> Any:
        return next((layer for layer in self.layers() if hasattr(layer, name)), None)

    def _has_separate_copies(self) -> bool:
        return isinstance(self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv)

    def wrong_mode(self, evidence: str) -> UserError:
        mode = AutoresetMode(self.env.metadata["autoreset_mode"]).name
        return UserError(
            f"{self.name} declares the autoreset mode {mode}, but {evidence}, so its episodes would be wrong. "
            'Correct the env, or its `metadata["autoreset_mode"]`.'
        )

    def _step_without_reset(self, actions: ndarray) -> BatchStep:
        step = self._copied(self.env.step(actions))
        if FINAL_OBS in step.infos or "final_observation" in step.infos:
            raise self.wrong_mode("its info has final observations, as in the mode SAME_STEP")
        return step


class SameStepBatch(GymnasiumBatch):
    """Resets a copy in the step that ends its episode."""

    def step(self, actions: ndarray) -> BatchStep:
        step = self._copied(self.env.step(actions))
        own = (FINAL_OBS, FINAL_INFO, f"_{FINAL_OBS}", f"_{FINAL_INFO}")
        infos = {key: value for key, value in step.infos.items() if key not in own}
        ended = step.terminated | step.truncated
        if ended.any():
            if FINAL_OBS not in step.infos:
                raise self.wrong_mode(f"it ended an episode without `{FINAL_OBS}` in its info")
            infos[FINAL_OBS] = with_final_observations(step.observations, step.infos[FINAL_OBS], ended)
            if (final := step.infos.get(FINAL_INFO)) is not None:
                infos[FINAL_INFO] = final if isinstance(final, dict) else as_infos(final)
        return step._replace(infos=infos)


class NextStepBatch(GymnasiumBatch):
    """Spends the step after an episode's end on the reset. If all copies end together, it takes that step at once."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.resets_late = self.num_envs > 1
        # The indices of the copies that the next step resets.
        self.resetting: list[int] = []

    def reset(self, seed: int | None = None) -> tuple[Any, Infos]:
        self.resetting = []
        return super().reset(seed)

    def step(self, actions: ndarray) -> BatchStep:
        step = self._checked_step(actions)
        if len(self.resetting) < self.num_envs:
            return step
        infos = deepcopy(step.infos) | {FINAL_OBS: step.observations}
        return step._replace(observations=self._checked_step(actions).observations, infos=infos)

    def _checked_step(self, actions: ndarray) -> BatchStep:
        step = self._step_without_reset(actions)
        ended = (step.terminated | step.truncated).nonzero()[0].tolist()
        for index in self.resetting:
            if step.rewards[index] or index in ended:
                raise self.wrong_mode("the step after an episode's end gave a reward or ended an episode")
        self.resetting = ended
        return step


class MaskedResetBatch(GymnasiumBatch):
    """Can reset some copies alone, and is told to as soon as they end."""

    def step(self, actions: ndarray) -> BatchStep:
        step = self._step_without_reset(actions)
        ended = step.terminated | step.truncated
        if not ended.any():
            return step
        infos = deepcopy(step.infos) | {FINAL_OBS: step.observations}
        return step._replace(observations=self._reset_some(ended, step.observations), infos=infos)

    def _reset_some(self, ended: ndarray, before: Any) -> Any:
        """The observations of all copies after the reset of those that have ended."""
        after = self._observations(self.env.reset(options={"reset_mask": ended.copy()})[0])
        others = zip(arrays_in(rows(before, ~ended)), arrays_in(rows(after, ~ended)), strict=True)
        if not all(np.array_equal(old, new, equal_nan=True) for old, new in others):
            raise self.wrong_mode('a reset changed the observations of copies outside of `options["reset_mask"]`')
        return after


class EnvPoolBatch(MaskedResetBatch):
    """EnvPool's masked reset returns the copies that it reset, and no others."""

    def _copied(self, result: Any) -> BatchStep:
        step = super()._copied(result)
        del step.infos["env_id"], step.infos["players"]  # They only number the copies.
        return step

    def _reset_some(self, ended: ndarray, before: Any) -> Any:
        first, infos = self.env.reset(options={"reset_mask": ended})
        after = deepcopy(before)
        set_rows(after, infos["env_id"], first)
        return after


def layers_of(env: Any) -> list[Any]:
    """The vector wrappers of either library, the outermost first, and then the env itself."""
    found = layers(env) if isinstance(env, VecEnv) else [env]
    while isinstance(found[-1], VectorWrapper):
        found.append(found[-1].env)
    return found


def is_envpool(env: Any) -> bool:
    return any(base.__module__.startswith("envpool.") for base in type(env).__mro__)
