"""Takes the statistics that wrappers learn in training to the envs that a policy plays on, and freezes them there."""

import dis
import re
from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any, TypedDict

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnvWrapper

from seedbed.errors import UserError

_CENTRES = {"mean", "means", "mu", "avg", "average"}
_SPREADS = {"var", "variance", "std", "sigma", "m2"}
_STATISTICS = _CENTRES | _SPREADS | {"count", "n", "min", "max", "low", "high"}


class LearnedValues(TypedDict):
    """The trained attributes of one wrapper. Files hold these keys."""

    # Statistics, which are put back after each step.
    frozen: dict[str, Any]
    # Other numbers of an observation wrapper, which may change within an episode. Each episode starts from them.
    carried: dict[str, Any]


# By the wrappers' names.
Learned = dict[str, LearnedValues]


class Learners:
    """The wrappers of one env, or the vector wrappers, as far as they may learn. Make it before the first reset."""

    def __init__(self, wrappers: Mapping[str, Any], agents_own: Collection[str]) -> None:
        """`agents_own` names the wrappers that are part of the agent, and not of the task."""
        self.wrappers = wrappers
        self.agents_own = agents_own
        self.untrained = {name: deepcopy(_numbers_of(wrapper)) for name, wrapper in wrappers.items()}
        self.trained: Learned = {}

    def learned(self) -> Learned:
        """A copy of what the wrappers have learned so far."""
        found = {name: self._learned_by(name, wrapper) for name, wrapper in self.wrappers.items()}
        return deepcopy({name: values for name, values in found.items() if values["frozen"] or values["carried"]})

    def freeze(self, learned: Learned) -> None:
        """Gives the wrappers what their twins learned in training."""
        self.trained = {name: values for name, values in learned.items() if name in self.wrappers}
        for name in self.trained:
            if hasattr(self.wrappers[name], "update_running_mean"):
                self.wrappers[name].update_running_mean = False
        self.undo_episode()

    def undo_step(self) -> None:
        for name, values in self.trained.items():
            vars(self.wrappers[name]).update(deepcopy(values["frozen"]))

    def undo_episode(self) -> None:
        for name, values in self.trained.items():
            vars(self.wrappers[name]).update(deepcopy(values["frozen"] | values["carried"]))

    def _learned_by(self, name: str, wrapper: Any) -> LearnedValues:
        attributes = vars(wrapper)
        chosen = attributes.get("learned_statistics", getattr(type(wrapper), "learned_statistics", None))
        if chosen is not None:
            return LearnedValues(frozen=_chosen_attributes(wrapper, chosen), carried={})

        per_episode = _set_by_reset(wrapper)
        lasting = {key: value for key, value in attributes.items() if key not in per_episode}
        frozen = {key: value for key, value in lasting.items() if _holds_running_statistics(value)}
        untrained = self.untrained[name]
        changed = {
            key: value
            for key, value in _numbers_of(wrapper).items()
            if key in lasting and not (key in untrained and _equal(value, untrained[key]))
        }
        shapes_observations = name in self.agents_own and isinstance(wrapper, gym.ObservationWrapper)
        words = {word for key in changed for word in _words(key)}
        scales = isinstance(wrapper, gym.ObservationWrapper | gym.RewardWrapper | VecEnvWrapper)
        if shapes_observations or (words & _CENTRES and (scales or words & _SPREADS)):
            frozen |= {key: value for key, value in changed.items() if _words(key) & _STATISTICS}
        carried = {key: value for key, value in changed.items() if shapes_observations and key not in frozen}
        return LearnedValues(frozen=frozen, carried=carried)


def _chosen_attributes(wrapper: Any, chosen: Any) -> dict[str, Any]:
    names = [chosen] if isinstance(chosen, str) else chosen
    if not isinstance(names, list | tuple | set):
        raise UserError(f"{type(wrapper).__name__}.learned_statistics must list names, such as ['mean', 'var'].")
    return {name: vars(wrapper)[name] for name in names if name in vars(wrapper)}


def _words(name: str) -> set[str]:
    return set(re.split(r"_+", name.lower()))


def _set_by_reset(wrapper: Any) -> set[str]:
    """The attributes that the wrapper's `reset` assigns, and which so belong to an episode."""
    code = getattr(type(wrapper).reset, "__code__", None)
    if code is None:
        return set()
    return {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_ATTR"}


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
    return bool(words & _CENTRES and words & _SPREADS)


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
