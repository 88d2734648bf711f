"""Pickles state that refers to live objects: those that a resumed run builds again before it restores them.

A reference to a live object is stored as its name. So a callback that holds the model, or a model that shares its
env's action space, still does after a restore.
"""

import inspect
import pickle
import random
from collections.abc import Hashable, Mapping
from operator import attrgetter
from typing import Any

import cloudpickle
import numpy as np
import torch
from gymnasium.utils import EzPickle

from seedbed.training.checkpoint import stable_names

# An attribute such as `self.draw = np.random.normal` must go on drawing from the global generator, not a copy.
GLOBAL_GENERATORS = {
    "generator/numpy": np.random.random.__self__,  # type: ignore[attr-defined]
    "generator/python": random.random.__self__,  # type: ignore[attr-defined]
}
_PICKLE_HOOKS = ("__getstate__", "__reduce__", "__reduce_ex__")
_FAITHFUL_PACKAGES = {
    *("builtins", "collections", "datetime", "decimal", "enum", "fractions", "functools", "pathlib", "random", "re"),
    *("array", "itertools", "operator", "types", "dataclasses", "logging", "_thread"),
    *("numpy", "scipy", "pandas", "torch", "torch_geometric", "networkx", "gymnasium"),
}


class LiveObjects:
    """Writes and reads pickles that refer to the given objects by name. Of several names, the first is written."""

    def __init__(self, by_name: Mapping[str, Any]) -> None:
        self.by_name = {**GLOBAL_GENERATORS, **stable_names.imported_so_far(), **by_name}
        self.name_by_id: dict[int, str] = {}
        self.tensor_by_memory: dict[Hashable, torch.Tensor] = {}
        for name, live in self.by_name.items():
            self.name_by_id.setdefault(id(live), name)
            if _has_plain_memory(live):
                self.tensor_by_memory.setdefault(_memory_of(live), live)

    def dump(self, value: Any, file: Any) -> None:
        _Pickler(file, self, faithful_only=False).dump(value)

    def load(self, file: Any) -> Any:
        return _Unpickler(file, self).load()

    def can_pickle(self, value: Any, faithful_only: bool = False) -> bool:
        """Whether a value pickles. `faithful_only` also refuses one that holds an object which chooses its state."""
        try:
            _Pickler(_Discard(), self, faithful_only).dump(value)
        except Exception:  # Reducers of other libraries raise what they like.
            return False
        return True


def chooses_its_state(obj: Any) -> bool:
    """Whether pickling runs the object's own code, as for MuJoCo and Box2D envs, which keep only their arguments."""
    if isinstance(obj, EzPickle):
        return True
    for base in type(obj).__mro__:
        package = base.__module__.partition(".")[0]
        if package not in _FAITHFUL_PACKAGES and any(hook in vars(base) for hook in _PICKLE_HOOKS):
            return True
    return False


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: Any, live: LiveObjects, faithful_only: bool) -> None:
        super().__init__(file, protocol=5)
        self.live = live
        self.faithful_only = faithful_only

    def persistent_id(self, obj: Any) -> str | None:
        return self.live.name_by_id.get(id(obj))

    def reducer_override(self, obj: Any) -> Any:
        if self.faithful_only and not inspect.isroutine(obj) and chooses_its_state(obj):
            raise pickle.PicklingError(f"{type(obj).__name__} may leave out part of its state")
        if _is_internal_method(obj):
            return getattr, (obj.__self__, obj.__name__)
        if _has_plain_memory(obj) and not obj.requires_grad:
            # SB3 updates a target network's batch statistics through such views, so they must stay views.
            viewed = self.live.tensor_by_memory.get(_memory_of(obj))
            if viewed is not None:
                return attrgetter("data"), (viewed,)
        return super().reducer_override(obj)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: Any, live: LiveObjects) -> None:
        super().__init__(file)
        self.live = live

    def persistent_load(self, name: str) -> Any:
        if name in self.live.by_name:
            return self.live.by_name[name]
        return stable_names.resolve(name)


class _Discard:
    def write(self, data: Any) -> None:
        pass


def _is_internal_method(obj: Any) -> bool:
    """Whether it is a bound method of ours, such as `logger.dump`, which cloudpickle would store by module path."""
    return inspect.ismethod(obj) and stable_names.is_internal(obj) and getattr(obj.__self__, obj.__name__, None) == obj


def _has_plain_memory(obj: Any) -> bool:
    return type(obj) in (torch.Tensor, torch.nn.Parameter) and obj.layout == torch.strided and obj.data_ptr() != 0


def _memory_of(tensor: torch.Tensor) -> Hashable:
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
