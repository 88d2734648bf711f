"""The core vector envs over separate copies of an env. They step as SB3's do, and take the events out of `info`."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space
from stable_baselines3.common.vec_env import DummyVecEnv

from seedbed.runners.sb3.checkpoint.separate_envs import SeparateCheckpoints
from seedbed.runners.sb3.envs.core import CoreVecEnv
from seedbed.runners.sb3.envs.events import EVENTS_KEY
from seedbed.runners.sb3.envs.resumable import Resumable, call_env, call_envs
from seedbed.runners.sb3.envs.workers import WorkerVecEnv
from seedbed.runners.sb3.envs.wrapper_stats import WrapperStats
from seedbed.runners.sb3.randomness import derived_seed
from seedbed.watchdog import Activity, ping

_IMMUTABLE = {bool, int, float, str, np.bool_, np.int64, np.float32, np.float64}
# An enum's members are slow to look up.
_STEPPING_ENVS, _OTHER = Activity.STEPPING_ENVS, Activity.OTHER


def env_seed(seed: int, index: int, independent: bool) -> int:
    """The seed of one copy of the env."""
    return derived_seed("env", seed, index) if independent else seed + index


def _copied(value: Any) -> Any:
    """As `deepcopy`, and far sooner for what an `info` usually holds."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _IMMUTABLE else _copied(item) for key, item in value.items()}
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy("K")
    return deepcopy(value)


class SeparateEnvs(CoreVecEnv):
    """What both vector envs add to SB3's. Each copy of the env is a `Resumable`."""

    def __init__(self, makers: list[Any], independent_seeds: bool) -> None:
        ping(Activity.BUILDING_ENVS)
        super().__init__(makers)
        ping(Activity.OTHER)
        self.independent_seeds = independent_seeds

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        if seed is None:
            return super().seed()
        self._seeds = [env_seed(seed, index, self.independent_seeds) for index in range(self.num_envs)]
        return self._seeds

    def reset(self) -> Any:
        ping(Activity.STEPPING_ENVS)
        observations = super().reset()  # type: ignore[safe-super]
        ping(Activity.OTHER)
        # An episode that a reset of all envs breaks off is no episode of the task.
        for info in self.reset_infos:
            if EVENTS_KEY in info:
                self._checked(info.pop(EVENTS_KEY))
        return observations

    def start_checkpoints(self, objects: Mapping[str, Any], has_outside_code: bool) -> SeparateCheckpoints:
        return SeparateCheckpoints(self, objects, has_outside_code)

    def wrapper_stats(self) -> WrapperStats:
        return call_env(self, 0, Resumable.seedbed_wrapper_stats)

    def freeze_wrappers(self, stats: WrapperStats) -> None:
        call_envs(self, Resumable.seedbed_freeze, stats)

    def integer_action_space(self) -> Space[Any] | None:
        return call_env(self, 0, Resumable.seedbed_integer_actions)


class InProcessVecEnv(SeparateEnvs, DummyVecEnv):
    """Returns what DummyVecEnv does, without deep copies of what cannot change."""

    def step_wait(self) -> Any:
        if self.before_step is not None:
            self.before_step()
        ping(_STEPPING_ENVS)
        # SB3 keeps observations that are one array under the key None.
        observations = self.buf_obs.get(None)  # type: ignore[call-overload]
        actions, rewards, dones = self.actions, self.buf_rews, self.buf_dones
        infos = []
        for index, env in enumerate(self.envs):
            observation, reward, terminated, truncated, info = env.step(actions[index])
            if EVENTS_KEY in info:
                self.pending_events.append(self._checked(info.pop(EVENTS_KEY)))
            rewards[index] = reward
            dones[index] = done = terminated or truncated
            info["TimeLimit.truncated"] = truncated and not terminated
            if done:
                info["terminal_observation"] = observation
                observation, self.reset_infos[index] = env.reset()
                if EVENTS_KEY in self.reset_infos[index]:
                    self.pending_events.append(self._checked(self.reset_infos[index].pop(EVENTS_KEY)))
            if observations is None:
                self._save_obs(index, observation)
            else:
                observations[index] = observation
            infos.append(info.copy() if len(info) == 1 else _copied(info))
        ping(_OTHER)
        return (
            self._obs_from_buf() if observations is None else observations.copy(),
            rewards.copy(),
            dones.copy(),
            infos,
        )


class OwnProcessVecEnv(SeparateEnvs, WorkerVecEnv):
    """Runs each env in a process of its own."""

    def step_wait(self) -> Any:
        if self.before_step is not None:
            self.before_step()
        ping(Activity.STEPPING_ENVS)
        observations, rewards, dones, infos = super().step_wait()
        ping(Activity.OTHER)
        for info, reset_info, done in zip(infos, self.reset_infos, dones, strict=True):
            if EVENTS_KEY in info:
                self.pending_events.append(self._checked(info.pop(EVENTS_KEY)))
            # A worker sends the info of its last reset again with each step.
            reset_events = reset_info.pop(EVENTS_KEY, None)
            if done and reset_events:
                self.pending_events.append(self._checked(reset_events))
        return observations, rewards, dones, infos
