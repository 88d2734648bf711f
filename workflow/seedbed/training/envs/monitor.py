"""Measures each episode: its return, its length and every number in its `info`."""

import math
import operator
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy import ndarray

from seedbed.info_keys import info_rule
from seedbed.training.recording.episodes import Episode
from seedbed.training.recording.stats import as_number

_COMBINE: dict[str, Callable[[float, float], float]] = {
    "sum": operator.add,
    "mean": operator.add,
    "last": lambda _, new: new,
    "min": min,
    "max": max,
}


class Measured(NamedTuple):
    """An episode that has ended."""

    row: Episode
    # Whether the monitor's `max_steps` ended it.
    was_cut: bool
    # The keys that are true or false, that no rule names, and that added up to more than 1.
    summed_flags: list[str]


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
        self._flags: list[Any] = []
        # If it is a list, it gets each episode. Wrappers further out can overwrite `info["episode"]`, but not this.
        self.ended: list[Measured] | None = None
        self.writes_info = True
        # Truncates episodes. Gymnasium's TimeLimit would also rewrite `env.spec`, which some wrappers read.
        self.max_steps: int | None = None
        self._begin_episode()

    @property
    def is_in_episode(self) -> bool:
        return self._length > 0

    def _begin_episode(self) -> None:
        self._return = 0.0
        self._length = 0
        self._totals: dict[Any, float] = {}
        self._counts: dict[Any, int] = {}

    def _end_episode(self, was_cut: bool = False) -> dict[str, Any]:
        info = {}
        for key, total in self._totals.items():
            info[str(key)] = total / self._counts[key] if self._rule_by_key[key] == "mean" else total
        episode_return, length = round(self._return, 6), self._length
        if self.ended is not None:
            row = {"return": episode_return, "length": length} | {f"info/{key}": value for key, value in info.items()}
            summed_flags = [str(key) for key in self._flags if self._totals.get(key, 0) > 1]
            self.ended.append(Measured(row, was_cut, summed_flags))
        self._begin_episode()
        return {"r": episode_return, "l": length, "info": info}

    def _first_sight(self, key: Any, value: Any) -> str:
        rule = self._rule_by_key[key] = info_rule(self.rules, str(key))
        has_own_rule = key in self.rules or any(fnmatchcase(str(key), glob) for glob in self.rules)
        if rule == "sum" and not has_own_rule and isinstance(value, bool | np.bool_):
            self._flags.append(key)
        return rule

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        if self._length:
            self._end_episode()  # A wrapper further out has ended it, as a time limit does.
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._return += reward.item() if type(reward) is ndarray else float(reward)
        self._length += 1
        for key, value in info.items():
            rule = self._rule_by_key.get(key) or self._first_sight(key, value)
            if rule == "ignore":
                continue
            number = float(value) if isinstance(value, float) else as_number(value)
            if number is None or math.isnan(number):
                continue
            if key in self._totals:
                self._totals[key] = _COMBINE[rule](self._totals[key], number)
                self._counts[key] += 1
            else:
                self._totals[key] = number
                self._counts[key] = 1
        was_cut = self._length == self.max_steps and not (terminated or truncated)
        if terminated or truncated or was_cut:
            episode = self._end_episode(was_cut)
            if self.writes_info:
                info = info | {"episode": episode}
        return observation, reward, terminated, truncated or was_cut, info
