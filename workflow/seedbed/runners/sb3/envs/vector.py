"""The vector envs within all vector wrappers. They step as SB3's do, and take the envs' news out of `info`."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from seedbed.runners.sb3.envs.events import NEWS, EnvEvents
from seedbed.runners.sb3.envs.faults import Fault, is_finite
from seedbed.runners.sb3.envs.workers import WorkerVecEnv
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


class CoreVecEnv(VecEnv):
    """What both vector envs add to SB3's. Whoever steps them empties `news`.

    `reset` and `step` raise EnvFaultError for a value that no agent can learn from.
    """

    def __init__(self, makers: list[Any], independent_seeds: bool) -> None:
        ping(Activity.BUILDING_ENVS)
        super().__init__(makers)  # type: ignore[arg-type, call-arg]
        ping(Activity.OTHER)
        self.independent_seeds = independent_seeds
        self.news: list[EnvEvents] = []
        self.before_step: Callable[[], None] | None = None
        # The config's vector wrappers may replace a NaN in an observation, so that fault then waits for `check_seen`.
        self.has_vec_wrappers = False
        self.waiting_fault: Fault | None = None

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
            if NEWS in info:
                self._checked(info.pop(NEWS))
        return observations

    def _checked(self, news: EnvEvents) -> EnvEvents:
        if news.fault is not None:
            if not (news.fault.is_replaceable and self.has_vec_wrappers):
                raise news.fault.error()
            self.waiting_fault = news.fault
        return news

    def check_seen(self, observations: Any, infos: Sequence[dict[str, Any]] = ()) -> None:
        """Raises the waiting fault, unless what came out of all vector wrappers is free of it."""
        fault, self.waiting_fault = self.waiting_fault, None
        if fault is not None:
            seen = [observations, *(info.get("terminal_observation") for info in infos)]
            if not all(map(is_finite, seen)):
                raise fault.error()

    def take_news(self) -> list[EnvEvents]:
        """What the envs have told since the last call."""
        news, self.news = self.news, []
        return news


class InProcessVecEnv(CoreVecEnv, DummyVecEnv):
    """Gives what DummyVecEnv gives, without deep copies of what cannot change."""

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
            if NEWS in info:
                self.news.append(self._checked(info.pop(NEWS)))
            rewards[index] = reward
            dones[index] = done = terminated or truncated
            info["TimeLimit.truncated"] = truncated and not terminated
            if done:
                info["terminal_observation"] = observation
                observation, self.reset_infos[index] = env.reset()
                if NEWS in self.reset_infos[index]:
                    self.news.append(self._checked(self.reset_infos[index].pop(NEWS)))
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


class OwnProcessVecEnv(CoreVecEnv, WorkerVecEnv):
    """Runs each env in a process of its own."""

    def step_wait(self) -> Any:
        if self.before_step is not None:
            self.before_step()
        ping(Activity.STEPPING_ENVS)
        observations, rewards, dones, infos = super().step_wait()
        ping(Activity.OTHER)
        for info, reset_info, done in zip(infos, self.reset_infos, dones, strict=True):
            if NEWS in info:
                self.news.append(self._checked(info.pop(NEWS)))
            # A worker sends the info of its last reset again with each step.
            reset_news = reset_info.pop(NEWS, None)
            if done and reset_news:
                self.news.append(self._checked(reset_news))
        return observations, rewards, dones, infos
