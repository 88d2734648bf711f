"""Quicker checks of actions for Gymnasium's own envs."""

from typing import Any

from gymnasium.spaces import Discrete, MultiDiscrete
from numpy import ndarray


class QuickDiscrete(Discrete):  # It takes no type argument in Gymnasium 1.2.
    """Answers as Discrete does. CartPole and others call `contains` at each step, and spend 40% of the step in it."""

    __slots__ = ("_actions", "_type")

    def __init__(self, space: Discrete) -> None:
        # Both spaces then have one state, so checkpoints hold the same with either.
        self.__dict__ = vars(space)
        self._type = space.dtype.type
        self._actions = frozenset(range(space.start, space.start + space.n))

    def contains(self, x: Any) -> bool:
        return ((type(x) is int or type(x) is self._type) and x in self._actions) or super().contains(x)


class QuickMultiDiscrete(MultiDiscrete):
    """The same for a vector env, whose space has a part for each copy."""

    __slots__ = ("_actions",)

    def __init__(self, space: MultiDiscrete) -> None:
        self.__dict__ = vars(space)
        # Those that every copy takes.
        self._actions = frozenset(range(space.start.max(), (space.start + space.nvec).min()))

    def contains(self, x: Any) -> bool:
        is_plain = type(x) is ndarray and x.dtype == self.dtype and x.shape == self.shape
        return (is_plain and self._actions.issuperset(x.ravel().tolist())) or super().contains(x)
