"""The outermost wrapper of every env, which is all that Seedbed talks to."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import gymnasium as gym
import numpy as np
from numpy import ndarray
from stable_baselines3.common.vec_env import VecEnv

from seedbed.runners.sb3.checkpoint.env_state import EnvState, RunContext
from seedbed.runners.sb3.checkpoint.stateful_objects import EnvObjects, speed_up_attributes
from seedbed.runners.sb3.envs.events import EVENTS_KEY, EndedEpisode, EnvEvents
from seedbed.runners.sb3.envs.faults import (
    LARGEST_REWARD,
    EnvFault,
    is_finite,
    observation_check,
    return_fault,
    reward_fault,
)
from seedbed.runners.sb3.envs.integer_actions import as_floats, is_integer_box, rounded
from seedbed.runners.sb3.envs.monitor import EpisodeMonitor
from seedbed.runners.sb3.envs.teams.players import HasPlayers, PlayerStep, TeamLayout
from seedbed.runners.sb3.envs.wrapper_stats import StatefulWrappers, WrapperStats
from seedbed.runners.sb3.envs.zero_based import start_of, zero_based, zero_based_space
from seedbed.runners.stats import Entry, collect_stats

P = ParamSpec("P")
T = TypeVar("T")

_IMMUTABLE = {bool, int, float, str, np.bool_, np.int64, np.float32, np.float64, PlayerStep}


class InnerStep(NamedTuple):
    """Its caller must pass a result through `seedbed_checked` if that has a fault, or if an episode has ended."""

    step: Callable[[Any], Any]
    monitor: EpisodeMonitor


class Resumable(gym.Wrapper[Any, Any, Any, Any]):
    """Passes on what the env measured and its faults, and lets the trainer save, restore or freeze it.

    Attributes that are not its own are read from and set on the wrapper within, as if that were the outermost.
    """

    def __init__(self, env: gym.Env[Any, Any], monitor: EpisodeMonitor, index: int, own_process: bool) -> None:
        super().__init__(env)
        self._monitor = monitor
        self._index = index
        self._own_process = own_process
        self._objects = EnvObjects(env)
        self._state: EnvState | None = None
        self._step: Callable[[Any], Any] | None = None
        self._stats: list[Entry] = []
        self._check_observation = observation_check(env.observation_space)
        self._fault: EnvFault | None = None
        self._last_action: Any = None
        # What an env gives back for the NaN of a diverged agent is not its fault, also in later episodes.
        self._got_nan_action = False

        names = list(self._objects.wrappers)
        monitor_at = list(self._objects.wrappers.values()).index(monitor)
        others = {name: wrapper for name, wrapper in self._objects.wrappers.items() if wrapper is not monitor}
        self._wrappers = StatefulWrappers(others, agents_own=names[monitor_at + 1 :])

        self._action_start = start_of(env.action_space)
        self._observation_start = start_of(env.observation_space)
        if self._action_start is not None:
            self.action_space = zero_based_space(env.action_space)
        if self._observation_start is not None:
            self.observation_space = zero_based_space(env.observation_space)
        self._integer_actions = None
        if is_integer_box(env.action_space):
            self._integer_actions = env.action_space
            self.action_space = as_floats(env.action_space)
        monitor.ended = []
        self._is_built = True
        speed_up_attributes(self._objects.layers().values())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "env" not in vars(self):
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or "_is_built" not in vars(self):
            super().__setattr__(name, value)
        else:
            setattr(self.env, name, value)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        if self._wrappers.frozen:
            self._wrappers.undo_episode()
        broke_off = self._monitor.is_in_episode
        observation, info = (self._state.journal if self._state else self.env).reset(**arguments)
        if self._wrappers.frozen:
            self._wrappers.undo_step()
        ended = self._monitor.ended
        if ended:
            # A wrapper may step and reset several times here. Only the episode that was being played counts.
            del ended[1 if broke_off else 0 :]
        if fault := self._check_observation(observation):
            self._record_fault(fault, "reset")
        if ended or self._fault:
            info = info | {EVENTS_KEY: self._take_events()}
        if self._observation_start is not None and not fault:
            observation = zero_based(observation, self._observation_start)
        return observation, info

    def step(self, action: Any) -> Any:
        if self._action_start is not None:
            action = action + self._action_start
        elif self._integer_actions is not None:
            action = rounded(action, self._integer_actions)
        return self.seedbed_checked(action, (self._step or self.env.step)(action))

    def seedbed_inner_step(self) -> InnerStep | None:
        """The step within this wrapper, or None if this wrapper changes actions, observations or statistics."""
        changes = (self._action_start, self._observation_start, self._integer_actions)
        if self._wrappers.frozen or any(change is not None for change in changes):
            return None
        return InnerStep(self._step or self.env.step, self._monitor)

    def seedbed_checked(self, action: Any, result: Any) -> Any:
        """Makes the result of this wrapper's `step` from that of the step within."""
        self.__dict__["_last_action"] = action  # Spares each step a call of __setattr__.
        observation, reward, terminated, truncated, info = result
        if self._wrappers.frozen:
            self._wrappers.undo_step()
        if type(reward) is ndarray:
            reward = reward.item()
        if fault := self._check_observation(observation):
            self._record_fault(fault, "step")
        elif self._observation_start is not None:
            observation = zero_based(observation, self._observation_start)
        if not abs(float(reward)) <= LARGEST_REWARD:
            self._record_fault(reward_fault(reward), "step")
        if terminated or truncated:
            # SB3 reads it after the next reset, in which an env may overwrite its array.
            observation = copied(observation)
        if "episode" in info and not _is_episode_summary(info["episode"]):
            # SB3 takes whatever stands under this key for a monitor's summary.
            info = {key: value for key, value in info.items() if key != "episode"}
        if self._monitor.ended or self._stats or self._fault:
            info = info | {EVENTS_KEY: self._take_events()}
        return observation, reward, terminated, truncated, info

    def _record_fault(self, fault: EnvFault, method: str) -> None:
        if self._got_nan_action or not is_finite(self._last_action):
            self._got_nan_action = True
            return
        if self._fault is not None and not self._fault.is_replaceable:
            return
        ended = self._monitor.ended
        moment = ""
        if method == "step":
            step = ended[-1].row["length"] if ended else self._monitor._length
            moment = f" at step {step:,} of an episode"
        self._fault = fault._replace(source=f"{type(self.unwrapped).__name__}.{method} returned", moment=moment)

    def _take_events(self) -> EnvEvents:
        assert self._monitor.ended is not None
        episodes = [
            EndedEpisode(self._index, ended.row, ended.was_cut, ended.reductions) for ended in self._monitor.ended
        ]
        for episode in episodes:
            if not math.isfinite(episode.row["return"]):
                self._record_fault(return_fault(episode.row["return"]), "step")
        events = EnvEvents(episodes, self._stats.copy(), self._fault)
        self._monitor.ended.clear()
        self._stats.clear()
        self.__dict__["_fault"] = None
        return events

    # `call_env` reaches these. Their prefix keeps them from hiding a method of the user's env.

    def seedbed_call(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> T:
        return function(self, *arguments, **keywords)

    def seedbed_integer_actions(self) -> gym.Space[Any] | None:
        return self._integer_actions

    def seedbed_layout(self) -> TeamLayout | None:
        env = self._objects.env
        return env.seedbed_layout() if isinstance(env, HasPlayers) else None

    def seedbed_wrapper_stats(self) -> WrapperStats:
        return self._wrappers.stats()

    def seedbed_freeze(self, stats: WrapperStats) -> None:
        self._wrappers.freeze(stats)

    def seedbed_collect_stats(self) -> None:
        collect_stats(self._stats)

    def seedbed_start_journal(self, context: RunContext) -> None:
        self._state = EnvState(self._objects, self._monitor, self._stats, context, self._own_process)
        self._step = self._state.journal.step

    def seedbed_state(
        self, method: Callable[Concatenate[EnvState, P], T], *arguments: P.args, **keywords: P.kwargs
    ) -> T:
        """Calls a method of the env's state, or a function on that."""
        assert self._state is not None
        return method(self._state, *arguments, **keywords)


def call_env(
    vec_env: VecEnv,
    index: int,
    method: Callable[Concatenate[Resumable, P], T],
    *arguments: P.args,
    **keywords: P.kwargs,
) -> T:
    """Calls a method of one copy of the env, or a function on it, in whichever process it is."""
    [result] = vec_env.env_method(Resumable.seedbed_call.__name__, method, *arguments, indices=index, **keywords)
    return result


def call_envs(
    vec_env: VecEnv, method: Callable[Concatenate[Resumable, P], T], *arguments: P.args, **keywords: P.kwargs
) -> list[T]:
    """Like `call_env`, for all copies. Those in processes of their own work at the same time."""
    return vec_env.env_method(Resumable.seedbed_call.__name__, method, *arguments, indices=None, **keywords)


def copied(value: Any) -> Any:
    """As `deepcopy`, and far sooner for what an observation or an `info` usually holds."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _IMMUTABLE else copied(item) for key, item in value.items()}
    if kind is tuple:
        return tuple([item if type(item) in _IMMUTABLE else copied(item) for item in value])
    if kind is ndarray and not value.dtype.hasobject:
        return value.copy("K")
    return deepcopy(value)


def _is_episode_summary(value: Any) -> bool:
    return isinstance(value, dict) and "r" in value and "l" in value
