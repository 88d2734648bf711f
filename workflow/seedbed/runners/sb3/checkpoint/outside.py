"""Notices what other code does to an env between two of its steps, so that a replay can do the same."""

import random
from collections.abc import Callable
from operator import is_
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from seedbed.runners.sb3.checkpoint.pickling import LiveObjects, is_immutable
from seedbed.runners.sb3.checkpoint.stateful_objects import EnvObjects
from seedbed.runners.sb3.envs.monitor import EpisodeMonitor
from seedbed.variables import has_read_variables

# Kinds of events, as checkpoints hold them.
GENERATOR = "generator"
ATTRIBUTE = "attribute"
PICKLED_ATTRIBUTE = "pickled attribute"
# An env that draws from a shared generator is taken to do so within its first calls, or at a reset.
_FIRST_PROBES = 50
_PROBES_AT_A_KEYFRAME = 2
# Gymnasium's own envs, the wrappers that `gym.make` adds, and the monitor.
_SELF_CONTAINED = ("gymnasium.envs.", "gymnasium.wrappers.common", EpisodeMonitor.__module__)

# A kind, and what a replay needs for it.
Change = tuple[str, Any]


class _Generator(NamedTuple):
    """Its states are plain values, which compare quickly."""

    get_state: Callable[[], Any]
    set_state: Callable[[Any], None]


class OutsideChanges:
    """Watches the generators that an env shares with the algorithm, and the attributes that a callback may set."""

    def __init__(self, objects: EnvObjects, live: LiveObjects, watches_attributes: bool) -> None:
        self.layers = objects.layers()
        self.live = live
        self.generators = _shared_generators(list(self.layers.values())[-1].action_space)
        self.watches_attributes = watches_attributes
        self.is_self_contained = not watches_attributes and is_self_contained(objects)
        # The generators that the env draws from, with the state in which it left each; None if it is unknown.
        self.left_at: dict[str, Any] = {}
        self.probes = 0 if self.is_self_contained else _FIRST_PROBES
        self.before_probe: dict[str, Any] = {}
        self.attributes: dict[str, dict[str, Any]] = {}
        # Whether `before_call` and `after_call` have anything to do.
        self.is_active = True
        self._record_attributes()

    def forget_generators(self) -> None:
        """Has the next call give the generators' states, so that a replay can start there."""
        self.left_at = dict.fromkeys(self.left_at)
        self.probes = max(self.probes, _PROBES_AT_A_KEYFRAME)
        self.is_active = True

    def reset_baseline(self) -> None:
        """Takes the env as a restore has left it."""
        self.forget_generators()
        self._record_attributes()

    def before_call(self) -> list[Change]:
        """What has changed since the env's last step or reset."""
        changes = self.changed_attributes()
        for name, left_at in self.left_at.items():
            state = self._state(name)
            if state != left_at:
                changes.append((GENERATOR, (name, state)))
        if self.probes and not self.is_self_contained:
            self.before_probe = {name: self._state(name) for name in self.generators if name not in self.left_at}
        return changes

    def after_call(self) -> list[Change]:
        """The state before the call of each generator that the env has now drawn from for the first time."""
        changes: list[Change] = []
        if self.probes:
            self.probes -= 1
            for name, state in self.before_probe.items():
                if self._state(name) != state:
                    self.left_at[name] = None
                    changes.append((GENERATOR, (name, state)))
        self.left_at = {name: self._state(name) for name in self.left_at}
        self._record_attributes()
        self.is_active = bool(self.probes or self.left_at or self.watches_attributes)
        return changes

    def changed_attributes(self) -> list[Change]:
        """The attributes that were set since the env's last call. A change within one of them is not seen."""
        changes: list[Change] = []
        for layer, before in self.attributes.items():
            now = vars(self.layers[layer])
            if len(now) == len(before) and all(map(is_, now.values(), before.values())):
                continue
            for name, value in now.items():
                if name in before and before[name] is value:
                    continue
                # Only the pickler keeps the value of a variable out of a text.
                may_hold_a_variable = has_read_variables() and isinstance(value, str | bytes | tuple)
                if is_immutable(value) and not may_hold_a_variable:
                    changes.append((ATTRIBUTE, (layer, name, value)))
                elif self.live.can_pickle(value):
                    changes.append((PICKLED_ATTRIBUTE, (layer, name, self.live.pickled(value))))
        return changes

    def repeat(self, kind: str, change: Any) -> None:
        """Makes a change again."""
        if kind == GENERATOR:
            name, state = change
            self.generators[name].set_state(state)
            self.left_at[name] = None
        else:
            layer, name, value = change
            vars(self.layers[layer])[name] = value if kind == ATTRIBUTE else self.live.unpickled(value)

    def _state(self, generator: str) -> Any:
        return self.generators[generator].get_state()

    def _record_attributes(self) -> None:
        if self.watches_attributes:
            self.attributes = {name: vars(layer).copy() for name, layer in self.layers.items()}


def is_self_contained(objects: EnvObjects) -> bool:
    """Whether an env is known to share nothing with other code, so that its seed and actions decide what it gives."""
    return all(type(layer).__module__.startswith(_SELF_CONTAINED) for layer in objects.layers().values())


def _numpy_state() -> Any:
    name, key, *rest = cast(tuple[Any, ...], np.random.get_state())
    return name, key.tobytes(), *rest


def _set_numpy_state(state: Any) -> None:
    name, key, position, has_gauss, gauss = state
    np.random.set_state((name, np.frombuffer(key, np.uint32), position, has_gauss, gauss))


def _torch_state() -> bytes:
    return torch.get_rng_state().numpy().tobytes()


def _set_torch_state(state: bytes) -> None:
    torch.set_rng_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))


def _shared_generators(action_space: Any) -> dict[str, _Generator]:
    def space_state() -> Any:
        # `np_random` would seed a space that has no generator yet from the system.
        return action_space._np_random and action_space.np_random.bit_generator.state

    def set_space_state(state: Any) -> None:
        if state:
            action_space.np_random.bit_generator.state = state

    return {
        "python": _Generator(random.getstate, random.setstate),
        "numpy": _Generator(_numpy_state, _set_numpy_state),
        "torch": _Generator(_torch_state, _set_torch_state),
        # Off-policy algorithms explore with it.
        "action space": _Generator(space_state, set_space_state),
    }
