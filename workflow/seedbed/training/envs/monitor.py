"""Measures each episode: its return, its length and every number in its `info`."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym

from seedbed.info_keys import info_rule
from seedbed.training.recording.stats import as_number

_COMBINE: dict[str, Callable[[float, float], float]] = {
    "sum": operator.add,
    "mean": operator.add,
    "last": lambda _, new: new,
    "min": min,
    "max": max,
}


class EpisodeMonitor(gym.Wrapper[Any, Any, Any, Any]):
    """Puts `{"r": return, "l": length, "info": {key: value}}` in `info["episode"]` as an episode ends.

    `info` maps keys, or globs, to sum, mean, last, min, max or ignore. An exact name beats a glob, and a longer
    glob a shorter. Other keys are summed, except that names ending in `count` or `amount` are averaged over the
    steps that have them, and `is_success` keeps its last value.
    """

    def __init__(self, env: gym.Env[Any, Any], info: Mapping[str, str] | None = None) -> None:
        super().__init__(env)
        # Checkpoints hold these attributes by name.
        self.rules = dict(info or {})
        for key, rule in self.rules.items():
            if rule not in (*_COMBINE, "ignore"):
                raise ValueError(f"info[{key!r}] must be one of {', '.join(_COMBINE)} or ignore, not {rule!r}")
        self._rule_by_key: dict[Any, str] = {"TimeLimit.truncated": "ignore"}
        # An episode that a reset ended early, as an outer time limit does.
        self.cut_episode: dict[str, Any] | None = None
        self._begin_episode()

    def _begin_episode(self) -> None:
        self._return = 0.0
        self._length = 0
        self._totals: dict[Any, float] = {}
        self._counts: dict[Any, int] = {}

    def _end_episode(self) -> dict[str, Any]:
        info = {}
        for key, total in self._totals.items():
            info[str(key)] = total / self._counts[key] if self._rule_by_key[key] == "mean" else total
        episode = {"r": round(self._return, 6), "l": self._length, "info": info}
        self._begin_episode()
        return episode

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        if self._length:
            self.cut_episode = self._end_episode()
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._return += float(reward)
        self._length += 1
        for key, value in info.items():
            rule = self._rule_by_key.get(key)
            if rule is None:
                rule = self._rule_by_key[key] = info_rule(self.rules, str(key))
            if rule == "ignore":
                continue
            number = as_number(value)
            if number is None or math.isnan(number):
                continue
            if key in self._totals:
                self._totals[key] = _COMBINE[rule](self._totals[key], number)
                self._counts[key] += 1
            else:
                self._totals[key] = number
                self._counts[key] = 1
        if terminated or truncated:
            info = info | {"episode": self._end_episode()}
        return observation, reward, terminated, truncated, info
