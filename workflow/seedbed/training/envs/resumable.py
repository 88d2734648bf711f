"""The outermost wrapper of every env, and what the trainer reads from it."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv

from seedbed.training.checkpoint.env_state import EnvState, RestoredEnv
from seedbed.training.envs.monitor import EpisodeMonitor
from seedbed.training.recording.episodes import Episode
from seedbed.training.recording.stats import Entry, collect_stats

# Keys of `info`, the only way out of an env's own process.
CUT_EPISODE = "seedbed/cut_episode"
STATS = "seedbed/stats"


class Resumable(gym.Wrapper[Any, Any, Any, Any]):
    """Lets the trainer save and restore an env through the vector env, and passes on what the env measured."""

    def __init__(self, env: gym.Env[Any, Any], monitor: EpisodeMonitor, own_process: bool) -> None:
        super().__init__(env)
        self._monitor = monitor
        self._stats: list[Entry] = []
        self._state = EnvState(env, self._stats, own_process)
        if own_process:
            collect_stats(self._stats)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        if self._monitor.cut_episode is not None:
            info = info | {CUT_EPISODE: self._monitor.cut_episode}
            self._monitor.cut_episode = None
        return observation, info

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if not self._stats:
            return result
        observation, reward, terminated, truncated, info = result
        info = info | {STATS: self._stats.copy()}
        self._stats.clear()
        return observation, reward, terminated, truncated, info

    def seedbed_save(self) -> bytes:
        return self._state.save()

    def seedbed_restore(self, data: bytes, version: int) -> RestoredEnv:
        return self._state.restore(data, version)


def ended_episodes(vec_env: VecEnv, infos: Any, dones: Any) -> Iterator[tuple[int, Episode]]:
    """The episodes that a step ended, each with its env's index. `vec_env` is the one within all vector wrappers."""
    for index, info in enumerate(infos):
        episode = info.get("episode")
        if not episode and dones[index]:
            episode = vec_env.reset_infos[index].get(CUT_EPISODE)
        if episode:
            columns = {f"info/{key}": value for key, value in episode.get("info", {}).items()}
            yield index, {"return": float(episode["r"]), "length": int(episode["l"]), **columns}
