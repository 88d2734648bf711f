"""Measures the episodes of all copies at once, by the rules of `EpisodeMonitor`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray

from seedbed.info_keys import Reduction, reduction_of
from seedbed.runners.sb3.envs.batched.arrays import FINAL_INFO, FINAL_OBS, Infos, is_mask
from seedbed.runners.sb3.envs.events import EndedEpisode
from seedbed.runners.sb3.envs.monitor import is_boolean, number_in

_COMBINE = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}
_NEUTRAL = {"min": math.inf, "max": -math.inf}


class BatchMonitor:
    """Keeps each copy's return, length and totals of `info` in arrays. Checkpoints hold its attributes by name."""

    def __init__(self, num_envs: int, rules: Mapping[str, str]) -> None:
        self.rules = dict(rules)
        self.returns = np.zeros(num_envs)
        self.lengths = np.zeros(num_envs, np.int64)
        self.rule_by_key: dict[Any, str] = dict.fromkeys(["TimeLimit.truncated", FINAL_OBS, FINAL_INFO], "ignore")
        # The keys seen so far that are true or false.
        self.flags: list[Any] = []
        self.totals: dict[Any, ndarray] = {}
        # How many steps of each episode had the key.
        self.counts: dict[Any, ndarray] = {}

    def clear(self, copies: Any = slice(None)) -> None:
        """Forgets the running episodes of some copies, or of all."""
        self.returns[copies] = 0
        self.lengths[copies] = 0
        for key, totals in self.totals.items():
            totals[copies] = _NEUTRAL.get(self.rule_by_key[key], 0.0)
            self.counts[key][copies] = 0

    def add_infos(self, infos: Infos, copies: ndarray | bool) -> None:
        """Adds the numbers of one step's `info`, for the copies that a mask names."""
        for key, values in infos.items():
            rule = self.rule_by_key.get(key)
            if rule == "ignore" or isinstance(values, dict) or is_mask(key, infos):
                continue
            values = self._column(values)
            if values is None:
                continue
            numbers = np.array([number_in(each) for each in values], float) if values.dtype == object else values
            given = (numbers == numbers) & copies
            if (mask := infos.get(f"_{key}")) is not None:
                given &= np.asarray(mask, bool)
            if rule is None:
                if not given.any():
                    continue
                rule = self._first_sight(key, values[given][0])
            if rule == "last":
                np.copyto(self.totals[key], numbers, where=given)
            elif rule == "ignore":
                continue
            else:
                _COMBINE[rule](self.totals[key], numbers, out=self.totals[key], where=given)
            self.counts[key] += given

    def end(self, index: int, was_cut: bool) -> tuple[EndedEpisode, dict[str, Any]]:
        """Ends one copy's episode, and returns it with what `EpisodeMonitor` puts in `info["episode"]`."""
        episode_return, length = self.returns.item(index), self.lengths.item(index)
        if not episode_return.is_integer():  # To round takes as long as all the rest.
            episode_return = round(episode_return, 6)
        row = {"return": episode_return, "length": length}
        info, reductions = {}, {}
        for key, totals in self.totals.items():
            rule = self.rule_by_key[key]
            if count := self.counts[key].item(index):
                row[f"info/{key}"] = info[str(key)] = totals.item(index) / (count if rule == "mean" else 1)
                reductions[str(key)] = Reduction(rule, key in self.flags)
            elif key in self.flags:
                info[str(key)] = 0.0
        self.clear(index)
        return EndedEpisode(index, row, was_cut, reductions), {"r": episode_return, "l": length, "info": info}

    def _column(self, values: Any) -> ndarray | None:
        """One value for each copy, or None if they cannot be numbers. A single number is of all copies."""
        count = len(self.returns)
        if isinstance(values, list | tuple):
            values = np.fromiter(values, object)
        elif not hasattr(values, "shape") or values.shape == ():
            return None if number_in(values) is None else np.full(count, values)
        elif type(values) is not ndarray:
            values = np.array(values.tolist())  # A tensor, on any device.
        if values.size != count or len(values) != count or values.dtype.kind not in "biufO":
            return None
        return values.reshape(count)

    def _first_sight(self, key: Any, value: Any) -> str:
        reduction = reduction_of(self.rules, str(key), is_boolean(value))
        self.rule_by_key[key] = rule = reduction.rule
        if rule != "ignore":
            self.totals[key] = np.full_like(self.returns, _NEUTRAL.get(rule, 0.0))
            self.counts[key] = np.zeros_like(self.lengths)
            if reduction.is_flag:
                self.flags.append(key)
        return rule
