"""The core vector envs over separate copies of an env. They step as SB3's do, and take the events out of `info`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Space
from numpy import asarray, ndarray
from stable_baselines3.common.vec_env import DummyVecEnv

from seedbed.runners.sb3.checkpoint.outside import is_self_contained
from seedbed.runners.sb3.checkpoint.separate_envs import SeparateCheckpoints
from seedbed.runners.sb3.checkpoint.stateful_objects import EnvObjects
from seedbed.runners.sb3.envs.core import CoreVecEnv
from seedbed.runners.sb3.envs.discrete import QuickDiscrete
from seedbed.runners.sb3.envs.events import EVENTS_KEY
from seedbed.runners.sb3.envs.faults import LARGEST_REWARD, observation_check
from seedbed.runners.sb3.envs.resumable import Resumable, call_env, call_envs, copied
from seedbed.runners.sb3.envs.workers import WorkerVecEnv
from seedbed.runners.sb3.envs.wrapper_stats import WrapperStats
from seedbed.runners.sb3.randomness import derived_seed
from seedbed.watchdog import Activity, ping

_REWARD_TYPES = (float, int, np.float32, np.integer)
_LOWEST_REWARD = -LARGEST_REWARD
# An enum's members are slow to look up.
_STEPPING_ENVS, _OTHER = Activity.STEPPING_ENVS, Activity.OTHER


def env_seed(seed: int, index: int, independent: bool) -> int:
    """The seed of one copy of the env."""
    return derived_seed("env", seed, index) if independent else seed + index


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

    envs: list[Any]
    # The index, observation, step and monitor of each copy that plays. Empty if they need `Resumable` at each step.
    _inner_steps: list[tuple[Any, ...]]

    def __init__(self, makers: list[Any], independent_seeds: bool) -> None:
        super().__init__(makers, independent_seeds)
        # SB3 keeps observations that are one array under the key None.
        self._observations = self.buf_obs.get(None)  # type: ignore[call-overload]
        self._check_observations = observation_check(self.observation_space)
        self._gives_ints = False
        self._no_dones = np.zeros(self.num_envs, bool)
        self._find_inner_steps()

    def start_checkpoints(self, objects: Mapping[str, Any], has_outside_code: bool) -> SeparateCheckpoints:
        checkpoints = super().start_checkpoints(objects, has_outside_code)
        self._find_inner_steps()
        return checkpoints

    def freeze_wrappers(self, stats: WrapperStats) -> None:
        super().freeze_wrappers(stats)
        self._find_inner_steps()

    def speed_up_actions(self) -> None:
        """Gymnasium's own envs take discrete actions sooner as Python's ints, and with a quicker check.

        Call it only if no code of the user's can reach the envs.
        """
        self._gives_ints = all(
            type(env.unwrapped.action_space) is Discrete and is_self_contained(EnvObjects(env.env)) for env in self.envs
        )
        if not self._gives_ints:
            return
        for env in self.envs:
            # Models are saved with the outermost space, and must load without Seedbed.
            env._action_space = env.action_space
            env.unwrapped.action_space = QuickDiscrete(env.unwrapped.action_space)

    def retire(self, index: int) -> None:
        if is_self_contained(EnvObjects(self.envs[index].env)):
            self._inner_steps = [each for each in self._inner_steps if each[0] != index]

    def _find_inner_steps(self) -> None:
        steps = [env.seedbed_inner_step() for env in self.envs]
        self._inner_steps = []
        if all(steps) and self._observations is not None:
            # Plain tuples unpack faster.
            self._inner_steps = [(index, self._observations[index, ...], *step) for index, step in enumerate(steps)]

    def step(self, actions: np.ndarray) -> Any:
        self.actions = actions
        return self.step_wait()

    def step_wait(self) -> Any:
        if self.before_step is not None:
            self.before_step()
        ping(_STEPPING_ENVS)
        observations = self._observations
        self.buf_dones = self._no_dones.copy()
        if self.builds_infos or not self._inner_steps:
            actions = self.actions
            infos = [self._take(index, env.step(actions[index])) for index, env in enumerate(self.envs)]
        else:
            infos = self._step_without_infos()
        ping(_OTHER)
        return (
            self._obs_from_buf() if observations is None else observations.copy(),
            self.buf_rews.copy(),
            self.buf_dones,
            infos,
        )

    def _step_without_infos(self) -> list[dict[str, Any]]:
        """Leaves out `Resumable` for each copy that has nothing to tell, and checks their observations at once."""
        observations: Any = self._observations
        rewards, dtype = self.buf_rews, observations.dtype
        actions = asarray(self.actions).tolist() if self._gives_ints else self.actions
        no_info: dict[str, Any] = {}
        infos = [no_info] * self.num_envs
        for index, row, step, monitor in self._inner_steps:
            action = actions[index]
            observation, reward, terminated, truncated, info = result = step(action)
            if (
                not (terminated or truncated or monitor.ended or "episode" in info)
                and type(observation) is ndarray
                and observation.dtype is dtype
                and isinstance(reward, _REWARD_TYPES)
                and _LOWEST_REWARD <= (reward := float(reward)) <= LARGEST_REWARD
            ):
                row[...] = observation
                rewards[index] = reward
            else:
                infos[index] = self._take(index, self.envs[index].seedbed_checked(action, result))
        if self._check_observations(observations):
            for index, env in enumerate(self.envs):
                if infos[index] is no_info:
                    result = observations[index], rewards[index], False, False, {}
                    self._take(index, env.seedbed_checked(actions[index], result))
        return infos

    def _take(self, index: int, result: Any) -> dict[str, Any]:
        """Stores what a copy's step gave, resets the copy if its episode has ended, and returns its `info`."""
        observation, reward, terminated, truncated, info = result
        if EVENTS_KEY in info:
            self.pending_events.append(self._checked(info.pop(EVENTS_KEY)))
        self.buf_rews[index] = reward
        self.buf_dones[index] = done = terminated or truncated
        info["TimeLimit.truncated"] = truncated and not terminated
        if done:
            info["terminal_observation"] = observation
            observation, self.reset_infos[index] = self.envs[index].reset()
            if EVENTS_KEY in self.reset_infos[index]:
                self.pending_events.append(self._checked(self.reset_infos[index].pop(EVENTS_KEY)))
        if self._observations is None:
            self._save_obs(index, observation)
        else:
            self._observations[index] = observation
        return info.copy() if len(info) == 1 else copied(info)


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
