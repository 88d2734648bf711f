"""Takes the statistics that wrappers learn in training to other envs: frozen to play, or to go on with `init_from`."""

import dis
import pickle
import re
from collections.abc import Collection, Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any, NotRequired, TypedDict

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnvWrapper

from seedbed.errors import UserError
from seedbed.runners.sb3.files import wrapper_stats_file

_CENTRES = {"mean", "means", "mu", "avg", "average"}
_SPREADS = {"var", "variance", "std", "sigma", "m2"}
_COUNTS = {"count", "n", "num"}
_STATISTICS = _CENTRES | _SPREADS | _COUNTS
_REWARDS = {"reward", "rewards", "rew", "return", "returns", "ret"}
# The attribute in which a wrapper has the names of those that it took from an earlier model.
_INHERITED = "seedbed_inherited"


class WrapperValues(TypedDict):
    """The trained attributes of one wrapper. Files hold these keys."""

    # Statistics, which are put back after each step.
    frozen: dict[str, Any]
    # Other numbers of an observation wrapper, which may change within an episode. Each episode starts from them.
    carried: dict[str, Any]
    # Only of a RewardWrapper.
    is_of_rewards: NotRequired[bool]


# By the wrappers' names.
WrapperStats = dict[str, WrapperValues]


def load_wrapper_stats(model_file: Path) -> WrapperStats:
    """The statistics of a saved model's wrappers."""
    path = wrapper_stats_file(model_file)
    return pickle.loads(path.read_bytes()) if path.exists() else {}


def inherit_statistics(model_file: Path, role: str, wrappers: Mapping[str, Any], listed: Collection[str]) -> None:
    """Starts wrappers from the statistics of a saved model's. Raises UserError if it would see otherwise through them.

    :param role: What the names of these wrappers begin with, which tells an env's from vector wrappers.
    :param listed: The names of those that the config lists, and so could leave out.
    """
    stats = {name: values for name, values in load_wrapper_stats(model_file).items() if name.startswith(f"{role}/")}
    key = "vec_wrappers" if role == "vec_wrapper" else "wrappers"
    for name, values in stats.items():
        if name in wrappers:
            inherited = values["frozen"] | values["carried"]
            vars(wrappers[name]).update(inherited | {_INHERITED: list(inherited)})
        elif not is_of_rewards(name, values):
            raise UserError(
                f"{key}: {model_file} sees through the statistics of its {name.split('/')[1]}, which this agent "
                f"lacks. Add that wrapper to its `{key}`."
            )
    untrained = StatefulWrappers({name: wrappers[name] for name in listed if name not in stats}, agents_own=())
    for name, values in untrained.stats().items():
        if values["frozen"] and _scales_observations(wrappers[name]) and not is_of_rewards(name, values):
            raise UserError(
                f"{key}: {model_file} has no statistics for {name.split('/')[1]}, so it would see otherwise than in "
                f"its training. Remove that wrapper, or put its statistics in {wrapper_stats_file(model_file)}."
            )


def _scales_observations(wrapper: Any) -> bool:
    return isinstance(wrapper, gym.ObservationWrapper | VecEnvWrapper)


def is_of_rewards(name: str, values: WrapperValues) -> bool:
    """Whether a wrapper's statistics are of rewards alone, so that a policy acts the same without them."""
    class_name = name.split("/")[1]
    if values.get("is_of_rewards") or ("Reward" in class_name and "Obs" not in class_name):
        return True
    return all(_words(attribute) & _REWARDS for attribute in values["frozen"] | values["carried"])


class StatefulWrappers:
    """The wrappers of one env, or the vector wrappers, as far as they may learn. Make it before the first reset."""

    def __init__(self, wrappers: Mapping[str, Any], agents_own: Collection[str]) -> None:
        """`agents_own` names the wrappers that are part of the agent, and not of the task."""
        self.wrappers = wrappers
        self.agents_own = agents_own
        self.untrained = {name: deepcopy(_numbers_of(wrapper)) for name, wrapper in wrappers.items()}
        self.frozen: WrapperStats = {}

    def stats(self) -> WrapperStats:
        """A copy of the wrappers' statistics so far."""
        found = {name: self._values_of(name, wrapper) for name, wrapper in self.wrappers.items()}
        for name, values in found.items():
            if isinstance(self.wrappers[name], gym.RewardWrapper):
                values["is_of_rewards"] = True
        return deepcopy({name: values for name, values in found.items() if values["frozen"] or values["carried"]})

    def freeze(self, stats: WrapperStats) -> None:
        """Gives the wrappers the statistics that they had in training."""
        self.frozen = {name: values for name, values in stats.items() if name in self.wrappers}
        for name in self.frozen:
            if hasattr(self.wrappers[name], "update_running_mean"):
                self.wrappers[name].update_running_mean = False
        self.undo_episode()

    def undo_step(self) -> None:
        for name, values in self.frozen.items():
            vars(self.wrappers[name]).update(deepcopy(values["frozen"]))

    def undo_episode(self) -> None:
        for name, values in self.frozen.items():
            vars(self.wrappers[name]).update(deepcopy(values["frozen"] | values["carried"]))

    def _values_of(self, name: str, wrapper: Any) -> WrapperValues:
        attributes = vars(wrapper)
        chosen = attributes.get("learned_statistics", getattr(type(wrapper), "learned_statistics", None))
        if chosen is not None:
            return WrapperValues(frozen=_chosen_attributes(wrapper, chosen), carried={})

        per_episode = _of_one_episode(_code_of(wrapper, "reset"), _code_of(wrapper, "step"))
        lasting = {key: value for key, value in attributes.items() if key not in per_episode}
        frozen = {key: value for key, value in lasting.items() if _holds_running_statistics(value)}
        inherited = attributes.get(_INHERITED, ())
        untrained = {key: value for key, value in self.untrained[name].items() if key not in inherited}
        changed = {
            key: value
            for key, value in _numbers_of(wrapper).items()
            if key in lasting and not (key in untrained and _equal(value, untrained[key]))
        }
        shapes_observations = name in self.agents_own and isinstance(wrapper, gym.ObservationWrapper)
        words = {word for key in changed for word in _words(key)}
        scales = isinstance(wrapper, gym.ObservationWrapper | gym.RewardWrapper | VecEnvWrapper)
        if words & _CENTRES and (scales or words & _SPREADS):
            frozen |= {key: value for key, value in changed.items() if _words(key) & _STATISTICS}
        carried = {key: value for key, value in changed.items() if shapes_observations and key not in frozen}
        return WrapperValues(frozen=frozen, carried=carried)


def _chosen_attributes(wrapper: Any, chosen: Any) -> dict[str, Any]:
    names = [chosen] if isinstance(chosen, str) else chosen
    if not isinstance(names, list | tuple | set):
        raise UserError(f"{type(wrapper).__name__}.learned_statistics must list names, such as ['mean', 'var'].")
    return {name: vars(wrapper)[name] for name in names if name in vars(wrapper)}


def _words(name: str) -> set[str]:
    return set(re.split(r"_+", name.lower()))


@cache
def _of_one_episode(reset: CodeType | None, step: CodeType | None) -> set[str]:
    """The attributes that a wrapper's `reset` assigns without reading them, or its `step` sets to a constant."""
    found = set()
    read = set()
    for instruction in _instructions(reset):
        if instruction.opname == "LOAD_ATTR":
            read.add(instruction.argval)
        elif instruction.opname == "STORE_ATTR" and instruction.argval not in read:
            found.add(instruction.argval)
    in_step = _instructions(step)
    for value, store in zip(in_step, in_step[2:], strict=False):
        if value.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and store.opname == "STORE_ATTR":
            found.add(store.argval)
    return found


def _code_of(wrapper: Any, method: str) -> CodeType | None:
    return getattr(getattr(type(wrapper), method), "__code__", None)


def _instructions(code: CodeType | None) -> list[dis.Instruction]:
    return list(dis.get_instructions(code)) if code else []


def _holds_running_statistics(value: Any) -> bool:
    """Whether a value is an object such as RunningMeanStd, or a list or mapping of them."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_holds_running_statistics, value))
    if isinstance(value, gym.Env | VecEnvWrapper | type) or not hasattr(value, "__dict__"):
        return False
    fields = [*vars(value), *vars(value).get("_buffers", ())]  # A torch module keeps its tensors apart.
    words = {word for name in fields for word in _words(name)}
    # A source of noise has a mean and a spread too.
    learns = hasattr(value, "update") or bool(words & _COUNTS)
    return learns and bool(words & _CENTRES and words & _SPREADS)


def _numbers_of(wrapper: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(wrapper).items() if _is_numbers(value)}


def _is_numbers(value: Any) -> bool:
    if type(value) is dict:
        value = list(value.values())
    if type(value) in (list, tuple):
        return bool(value) and all(map(_is_numbers, value))
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fiu"
    return isinstance(value, int | float | np.number | torch.Tensor) and not isinstance(value, bool)


def _equal(first: Any, second: Any) -> bool:
    try:
        np.testing.assert_equal(first, second)
    except (AssertionError, RuntimeError, TypeError):
        return False
    return True
