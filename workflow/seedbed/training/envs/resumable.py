"""The outermost wrapper of every env, which is all that Seedbed talks to."""

import pickle
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from numpy import ndarray

from seedbed.training.checkpoint.env_state import EnvState, Surroundings
from seedbed.training.checkpoint.owners import EnvOwners
from seedbed.training.envs.cautions import reused_observation_warning
from seedbed.training.envs.learned import Learned, Learners
from seedbed.training.envs.monitor import EpisodeMonitor
from seedbed.training.envs.news import NEWS, EndedEpisode, News
from seedbed.training.envs.zero_based import start_of, zero_based, zero_based_space
from seedbed.training.recording.stats import Entry, collect_stats

# How many episodes' last observations are watched for a change by the reset after them.
_WATCHED_ENDS = 3


class Resumable(gym.Wrapper[Any, Any, Any, Any]):
    """Passes on what the env measured, and lets the trainer save, restore or freeze it through the vector env.

    Attributes that are not its own are read from and set on the wrapper within, as if that were the outermost.
    """

    def __init__(self, env: gym.Env[Any, Any], monitor: EpisodeMonitor, index: int, own_process: bool) -> None:
        super().__init__(env)
        self._monitor = monitor
        self._index = index
        self._own_process = own_process
        self._owners = EnvOwners(env)
        self._state: EnvState | None = None
        self._step: Callable[[Any], Any] | None = None
        self._stats: list[Entry] = []
        self._warnings: list[str] = []
        self._ends_to_watch = _WATCHED_ENDS
        self._last_observation: tuple[Any, bytes] | None = None

        names = list(self._owners.wrappers)
        monitor_at = list(self._owners.wrappers.values()).index(monitor)
        others = {name: wrapper for name, wrapper in self._owners.wrappers.items() if wrapper is not monitor}
        self._learners = Learners(others, agents_own=names[monitor_at + 1 :])

        self._action_start = start_of(env.action_space)
        self._observation_start = start_of(env.observation_space)
        if self._action_start is not None:
            self.action_space = zero_based_space(env.action_space)
        if self._observation_start is not None:
            self.observation_space = zero_based_space(env.observation_space)
        monitor.ended = []
        self._is_built = True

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
        self._learners.undo_episode()
        broke_off = self._monitor.is_in_episode
        observation, info = (self._state.journal if self._state else self.env).reset(**arguments)
        self._learners.undo_step()
        if self._last_observation is not None:
            self._check_last_observation(*self._last_observation)
        ended = self._monitor.ended
        if ended:
            # A wrapper may step and reset several times here. Only the episode that was being played counts.
            del ended[1 if broke_off else 0 :]
        if ended or self._warnings:
            info = info | {NEWS: self._take_news()}
        if self._observation_start is not None:
            observation = zero_based(observation, self._observation_start)
        return observation, info

    def step(self, action: Any) -> Any:
        if self._action_start is not None:
            action = action + self._action_start
        observation, reward, terminated, truncated, info = (self._step or self.env.step)(action)
        if self._learners.trained:
            self._learners.undo_step()
        if self._observation_start is not None:
            observation = zero_based(observation, self._observation_start)
        if type(reward) is ndarray:
            reward = reward.item()
        if (terminated or truncated) and self._ends_to_watch:
            self._ends_to_watch -= 1
            self._last_observation = observation, pickle.dumps(observation)
        if "episode" in info and not _is_episode_summary(info["episode"]):
            # SB3 takes whatever stands under this key for a monitor's summary.
            info = {key: value for key, value in info.items() if key != "episode"}
        if self._monitor.ended or self._stats:
            info = info | {NEWS: self._take_news()}
        return observation, reward, terminated, truncated, info

    def _check_last_observation(self, observation: Any, as_returned: bytes) -> None:
        self._last_observation = None
        if pickle.dumps(observation) != as_returned:
            self._warnings.append(reused_observation_warning(type(self.unwrapped).__name__))

    def _take_news(self) -> News:
        news = News(stats=self._stats.copy(), warnings=self._warnings.copy())
        assert self._monitor.ended is not None
        for ended in self._monitor.ended:
            news.episodes.append(EndedEpisode(self._index, ended.row, ended.was_cut))
        self._monitor.ended.clear()
        self._stats.clear()
        self._warnings.clear()
        return news

    # The vector env's `env_method` reaches these, in whichever process the env is.

    def seedbed_learned(self) -> Learned:
        return self._learners.learned()

    def seedbed_freeze(self, learned: Learned) -> None:
        self._learners.freeze(learned)

    def seedbed_collect_stats(self) -> None:
        collect_stats(self._stats)

    def seedbed_start_journal(self, surroundings: Surroundings) -> None:
        self._state = EnvState(self._owners, self._monitor, self._stats, surroundings, self._own_process)
        self._step = self._state.journal.step

    def seedbed_state(self, method: str | Callable[..., Any], *arguments: Any) -> Any:
        """Calls a method of the env's EnvState, or a function on that."""
        if callable(method):
            return method(self._state, *arguments)
        return getattr(self._state, method)(*arguments)


def _is_episode_summary(value: Any) -> bool:
    return isinstance(value, dict) and "r" in value and "l" in value
