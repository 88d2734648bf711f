"""Names the objects of a run whose attributes a checkpoint saves and puts back.

A name is a role, such as `model` or `replay_buffer`. Where a role has many objects, the class and the occurrence
follow, as in `callback/Annealer/0`. So one more wrapper or callback changes no other's name. The names within an env
all start with `env`, and no other does. From outside, they have `copy/N/` before them.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from seedbed.runners.sb3.checkpoint.pickling import LiveObjects
from seedbed.runners.sb3.checkpoint.simulators import is_renderer, parts_of, simulators_of
from seedbed.runners.sb3.checkpoint.stable_names import is_internal
from seedbed.runners.sb3.envs.core import core_of, layers

Attributes = dict[str, Any]

# The replay buffer's arrays that fill from their first row on.
_FILLED_IN_ORDER = {
    *("observations", "next_observations", "actions", "rewards", "dones", "timeouts"),
    *("ep_start", "ep_length", "infos"),
}


# The attributes of an env or a wrapper that its construction gives.
ENV_REBUILT = {"env", "spec", "_cached_spec", "_saved_kwargs"}


@runtime_checkable
class HasConstants(Protocol):
    """An env of Seedbed's own with objects that a resume must take from the spec, such as the paths of files."""

    def seedbed_constants(self) -> dict[str, Any]: ...


class TrainingObjects:
    """The objects of a run outside its envs. List them before training, when every process has the same ones."""

    def __init__(self, model: Any, recorder: Any, outermost: VecEnv, callbacks: list[BaseCallback]) -> None:
        *wrappers, _ = layers(outermost)
        self.vec_env = core_of(outermost)
        self.outermost = outermost
        self.model = model
        self.recorder = recorder
        self.action_space = model.action_space
        self.vec_wrappers = numbered("vec_wrapper", reversed(wrappers))
        self.callbacks = numbered("callback", _with_children(callbacks))
        self.rollout_buffer = getattr(model, "rollout_buffer", None)
        self.replay_buffer: Any = getattr(model, "replay_buffer", None)
        self.buffer_arrays = _buffer_arrays(self.replay_buffer)

    def by_name(self) -> dict[str, Any]:
        """The objects whose attributes are saved."""
        objects = {"model": self.model, "action_space": self.action_space, **self.vec_wrappers, **self.callbacks}
        if self.replay_buffer is not None:
            objects["replay_buffer"] = self.replay_buffer
        return objects

    def referable(self) -> dict[str, Any]:
        """Those of `by_name`, and what their attributes may refer to that is saved in another way or holds no state."""
        found = {"recorder": self.recorder, "vec_env": self.vec_env, **self.buffer_arrays, **self.by_name()}
        if self.rollout_buffer is not None:
            found["rollout_buffer"] = self.rollout_buffer
        return found


class EnvObjects:
    """One env and its wrappers, the innermost first."""

    def __init__(self, outermost: gym.Env[Any, Any]) -> None:
        wrappers = []
        self.env = outermost
        while isinstance(self.env, gym.Wrapper):
            wrappers.append(self.env)
            self.env = self.env.env
        self.wrappers = numbered("env_wrapper", reversed(wrappers))

    def layers(self) -> dict[str, Any]:
        return {"env": self.env, **self.wrappers}

    def attributes(self, layer: Any) -> Attributes:
        """Those of a layer that a snapshot is to hold."""
        return attributes_of(layer, without=ENV_REBUILT)

    def spaces(self) -> dict[str, gym.Space[Any]]:
        """Each layer's two spaces, which hold generators of their own."""
        found = {}
        for name, layer in self.layers().items():
            found[f"{name}.action_space"] = layer.action_space
            found[f"{name}.observation_space"] = layer.observation_space
        return found

    def simulators(self) -> dict[str, Any]:
        return simulators_of(self.layers())

    def referable(self) -> dict[str, Any]:
        """What stays the same object through a restore."""
        found = self.layers() | self.spaces()
        for name, simulator in self.simulators().items():
            found[name] = simulator
            found |= {f"{name}.{path}": part for path, part in parts_of(simulator).items()}
        for name, layer in self.layers().items():
            found |= {f"{name}.{attribute}": value for attribute, value in vars(layer).items() if is_renderer(value)}
        if isinstance(self.env, HasConstants):
            found |= {f"env.{name}": value for name, value in self.env.seedbed_constants().items()}
        return found


def speed_up_attributes(holders: Iterable[Any]) -> None:
    """Undoes a cost of `vars`, after which Python 3.11 is slow to find an object's attributes: 14% of CartPole's step.

    It is quick again once their table is no longer shared with the class, and `popitem` brings that about.
    """
    for holder in holders:
        if attributes := vars(holder):
            attributes.update([attributes.popitem()])


def attributes_of(holder: Any, without: Collection[str] = ()) -> Attributes:
    return {name: value for name, value in vars(holder).items() if name not in without}


def drop_unpicklable(objects: Mapping[str, Any], saved: Mapping[str, Attributes], live: LiveObjects) -> list[str]:
    """Removes from `saved` each attribute that cannot be pickled, and returns a sentence for each."""
    if live.can_pickle(saved):
        return []
    lost = []
    for name, attributes in saved.items():
        for attribute, value in list(attributes.items()):
            if not live.can_pickle(value):
                del attributes[attribute]
                lost.append(f"{type(objects[name]).__name__}.{attribute} cannot be pickled, so it started afresh")
    return lost


def restore_attributes(objects: Mapping[str, Any], saved: Mapping[str, Attributes]) -> None:
    """Puts saved attributes back. Raises KeyError if one of their objects is gone.

    :param objects: the live ones, by name.
    :param saved: their attributes, by the same names.
    """
    for name, attributes in saved.items():
        vars(objects[name]).update(attributes)


def describe_unsaved(objects: Mapping[str, Any], saved: Collection[str]) -> list[str]:
    """A sentence for each object that the checkpoint lacks, except Seedbed's own, which change no result.

    :param objects: the live ones, by name.
    :param saved: the names that the checkpoint has.
    """
    return [
        f"{type(holder).__name__} is not in the checkpoint, so it started afresh"
        for name, holder in objects.items()
        if name not in saved and not is_internal(type(holder))
    ]


def numbered(role: str, objects: Iterable[Any]) -> dict[str, Any]:
    """Names each object by its role, its class and its occurrence."""
    named = {}
    occurrences: Counter[str] = Counter()
    for each in objects:
        class_name = type(each).__name__
        named[f"{role}/{class_name}/{occurrences[class_name]}"] = each
        occurrences[class_name] += 1
    return named


def _with_children(callbacks: list[BaseCallback]) -> Iterator[BaseCallback]:
    for callback in callbacks:
        yield callback
        for value in attributes_of(callback, without=["parent"]).values():
            held = value if isinstance(value, list) else [value]
            yield from _with_children([item for item in held if isinstance(item, BaseCallback)])


def _buffer_arrays(buffer: Any) -> dict[str, np.ndarray]:
    if buffer is None:
        return {}
    found = {}
    for attribute in sorted(_FILLED_IN_ORDER & set(vars(buffer))):
        value = getattr(buffer, attribute)
        if isinstance(value, dict):
            found.update({f"replay_buffer.{attribute}.{key}": array for key, array in value.items()})
        else:
            found[f"replay_buffer.{attribute}"] = value
    return {
        name: array
        for name, array in found.items()
        if isinstance(array, np.ndarray) and len(array) == buffer.buffer_size
    }
