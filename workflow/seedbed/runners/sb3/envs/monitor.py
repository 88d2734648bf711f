"""Measures each episode: its return, its length and every number in its `info`."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from numpy import float32, ndarray

from seedbed.info_keys import PLAYER_STEPS, Reduction, Reductions, reduction_of
from seedbed.runners.sb3.recording.episodes import Episode
from seedbed.runners.stats import as_number

_COMBINE: dict[str, Callable[[float, float], float]] = {
    "sum": operator.add,
    "mean": operator.add,
    "last": lambda _, new: new,
    "min": min,
    "max": max,
}
_FLOATS = (float, float32)
# Gymnasium's checker looks at no more than an env's first steps.
_CHECKED_STEPS = 2
# A player's rewards add up to its `return`, so a key of that name in its `info` gives way.
_RENAMED = {None: "return", "return": "info_return"}


class EpisodeMeasures(NamedTuple):
    """An episode that has ended."""

    row: Episode
    # Whether the monitor's `max_steps` ended it.
    was_cut: bool
    # Of the keys of `info` that the row has.
    reductions: Reductions


class EpisodeMonitor(gym.Wrapper[Any, Any, Any, Any]):
    """Puts `{"r": return, "l": length, "info": {key: value}}` in `info["episode"]` as an episode ends.

    Without a rule, a key that is true or false takes its `max`, `is_success` and a key named as a total keep their
    `last` value, a name ending in `count` or `amount` is averaged over the steps that have it, and any other key is
    summed. A key that is true or false is 0 in the later episodes that lack it.

    A team's players get the keys `PLAYER/return` and `PLAYER/KEY`, by the rule for KEY. The team's KEY is their mean.

    :param env: the Gymnasium env whose rewards and `info` are measured.
    :param info: the rules. It maps keys, or globs, to sum, mean, last, min, max or ignore. An exact name beats a glob,
        and a longer glob a shorter.
    """

    def __init__(self, env: gym.Env[Any, Any], info: Mapping[str, str] | None = None) -> None:
        super().__init__(env)
        # Checkpoints hold these attributes by name.
        self.rules = dict(info or {})
        for key, rule in self.rules.items():
            if rule not in (*_COMBINE, "ignore"):
                raise ValueError(f"info[{key!r}] must be one of {', '.join(_COMBINE)} or ignore, not {rule!r}")
        self._rule_by_key: dict[Any, str] = {"TimeLimit.truncated": "ignore"}
        # The keys seen so far that are true or false.
        self._flags: list[Any] = []
        # If it is a list, it gets each episode. Wrappers further out can overwrite `info["episode"]`, but not this.
        self.ended: list[EpisodeMeasures] | None = None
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
        values, reductions = {}, {}
        for key, total in self._totals.items():
            values[key] = total / self._counts[key] if self._rule_by_key[key] == "mean" else total
            reductions[_name(key)] = Reduction(self._rule_by_key[key], key in self._flags)
        info = {_name(key): value for key, value in values.items()}
        _add_means_of_players(values, info, reductions)
        episode_return, length = round(self._return, 6), self._length
        if self.ended is not None:
            row = {"return": episode_return, "length": length} | {f"info/{name}": info[name] for name in info}
            self.ended.append(EpisodeMeasures(row, was_cut, reductions))
        for key in self._flags:
            info.setdefault(_name(key), 0.0)
        self._begin_episode()
        return {"r": episode_return, "l": length, "info": info}

    def _first_sight(self, key: Any, value: Any) -> str:
        """Chooses a key's rule, at the first of its values that is a number."""
        if not _is_a_players(key):
            reduction = reduction_of(self.rules, str(key), is_boolean(value))
        elif key[2] is None:
            reduction = Reduction("sum")
        else:
            reduction = reduction_of(self.rules, key[2], is_boolean(value))
        self._rule_by_key[key] = reduction.rule
        if reduction.is_flag and reduction.rule != "ignore":
            self._flags.append(key)
        return reduction.rule

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        if self._length:
            self._end_episode()  # A wrapper further out has ended it, as a time limit does.
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        env: Any = self.env
        if (
            self._length >= _CHECKED_STEPS
            and type(self.env) is TimeLimit
            and type(enforcer := env.env) is OrderEnforcing
            and type(checker := enforcer.env) is PassiveEnvChecker
        ):
            # Counting is all that the wrappers of `gym.make` still do, and three calls cost far more.
            observation, reward, terminated, truncated, info = checker.env.step(action)
            env._elapsed_steps += 1
            if env._elapsed_steps >= env._max_episode_steps:
                truncated = True
        else:
            observation, reward, terminated, truncated, info = env.step(action)
        self._return += reward.item() if type(reward) is ndarray else float(reward)
        self._length += 1
        if info:
            self._add_info(info)
        if terminated or truncated or self._length == self.max_steps:
            was_cut = not (terminated or truncated)
            truncated = truncated or was_cut
            episode = self._end_episode(was_cut)
            if self.writes_info:
                info = info | {"episode": episode}
        return observation, reward, terminated, truncated or False, info

    def _add_info(self, info: dict[Any, Any]) -> None:
        number: Any
        rules, totals, counts = self._rule_by_key, self._totals, self._counts
        for key, value in info.items():
            rule = rules.get(key)
            if rule == "sum" and isinstance(value, _FLOATS) and key in totals and (number := float(value)) == number:
                totals[key] += number  # The usual case. Only means need their counts.
                continue
            if rule == "ignore":
                continue
            number = float(value) if isinstance(value, float) else number_in(value)
            if number is None or math.isnan(number):
                if key == PLAYER_STEPS:
                    self._add_info(_by_player_and_key(value))
                continue
            if rule is None:
                rule = self._first_sight(key, value)
                if rule == "ignore":
                    continue
            if key in totals:
                totals[key] = _COMBINE[rule](totals[key], number)
                counts[key] += 1
            else:
                totals[key] = number
                counts[key] = 1


# A player's key is `(PLAYER_STEPS, player, key)`, with None for its reward. Checkpoints hold these tuples.


def _by_player_and_key(steps: Mapping[Any, tuple[float, Mapping[Any, Any]]]) -> dict[Any, Any]:
    values: dict[Any, Any] = {}
    for player, (reward, info) in steps.items():
        values[PLAYER_STEPS, player, None] = reward
        for key, value in info.items():
            values[PLAYER_STEPS, player, str(key)] = value
    return values


def _is_a_players(key: Any) -> bool:
    return isinstance(key, tuple) and key[:1] == (PLAYER_STEPS,)


def _name(key: Any) -> str:
    if not _is_a_players(key):
        return str(key)
    _, player, own = key
    return f"{player}/{_RENAMED.get(own, own)}"


def _add_means_of_players(values: dict[Any, float], info: dict[str, float], reductions: Reductions) -> None:
    """Gives the team each key of its players, unless it has that itself. A flag is 0 for a player that lacks it."""
    keys_by_name: dict[str | None, list[Any]] = {}
    for key in filter(_is_a_players, values):
        keys_by_name.setdefault(key[2], []).append(key)
    for name, keys in keys_by_name.items():
        if name is not None and name not in info:
            reductions[name] = reductions[_name(keys[0])]
            players = keys_by_name[None] if reductions[name].is_flag else keys
            info[name] = sum(values[key] for key in keys) / len(players)


def number_in(value: Any) -> float | None:
    """The value as a float if it is a number, or an array or a tensor that holds just one."""
    number = as_number(value)
    if number is None and hasattr(value, "item") and math.prod(getattr(value, "shape", [0])) == 1:
        return as_number(value.item())
    return number


def is_boolean(value: Any) -> bool:
    if hasattr(value, "item"):
        value = value.item()
    return isinstance(value, bool)
