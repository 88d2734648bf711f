"""Saves the attributes of live objects, and puts them back into freshly built ones.

References to the live objects are stored by position. So a callback that holds the model, or a model that
shares its env's action space, still does after a restore.
"""

import inspect
import pickle
import random
from collections.abc import Collection, Sequence
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.utils import EzPickle

# An attribute such as `self.draw = np.random.normal` must go on drawing from the global generator, not a copy.
_GLOBAL_GENERATORS = (np.random.random.__self__, random.random.__self__)  # type: ignore[attr-defined]
_MOVED_MODULES = {"seedbed.training.stats": "seedbed.training.recording.stats"}
_PICKLE_HOOKS = ("__getstate__", "__reduce__", "__reduce_ex__")
_FAITHFUL_PACKAGES = {
    *("builtins", "collections", "datetime", "decimal", "enum", "fractions", "functools", "pathlib", "random", "re"),
    *("array", "itertools", "operator", "types", "dataclasses", "logging", "_thread"),
    *("numpy", "scipy", "pandas", "torch", "torch_geometric", "networkx", "gymnasium"),
}


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: Any, live: Sequence[Any], faithful_only: bool) -> None:
        super().__init__(file, protocol=5)
        self.positions = {
            id(each): at for at, each in enumerate([*_GLOBAL_GENERATORS, *live], -len(_GLOBAL_GENERATORS))
        }
        self.faithful_only = faithful_only

    def persistent_id(self, obj: Any) -> int | None:
        return self.positions.get(id(obj))

    def reducer_override(self, obj: Any) -> Any:
        if self.faithful_only and not inspect.isroutine(obj) and chooses_its_state(obj):
            raise pickle.PicklingError(f"{type(obj).__name__} may leave out part of its state")
        return super().reducer_override(obj)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: Any, live: Sequence[Any]) -> None:
        super().__init__(file)
        self.live = [*live, *_GLOBAL_GENERATORS]

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_MOVED_MODULES.get(module, module), name)

    def persistent_load(self, position: int) -> Any:
        return self.live[position]


class _Discard:
    def write(self, data: Any) -> None:
        pass


def chooses_its_state(obj: Any) -> bool:
    """Whether pickling runs the object's own code, as for MuJoCo and Box2D envs, which keep only their arguments."""
    return isinstance(obj, EzPickle) or any(
        hook in vars(base) and base.__module__.partition(".")[0] not in _FAITHFUL_PACKAGES
        for base in type(obj).__mro__
        for hook in _PICKLE_HOOKS
    )


def dump(value: Any, file: Any, live: Sequence[Any], faithful_only: bool = False) -> None:
    _Pickler(file, live, faithful_only).dump(value)


def load(file: Any, live: Sequence[Any]) -> Any:
    return _Unpickler(file, live).load()


def can_pickle(value: Any, live: Sequence[Any], faithful_only: bool = False) -> bool:
    try:
        dump(value, _Discard(), live, faithful_only)
    except Exception:  # Reducers of other libraries raise what they like.
        return False
    return True


def attributes(obj: Any, skip: Collection[str] = ()) -> dict[str, Any]:
    return {name: value for name, value in vars(obj).items() if name not in skip}


def drop_unpicklable(owner: Any, state: dict[str, Any], live: Sequence[Any]) -> list[str]:
    """Removes from `state` what cannot be saved, and says so for each."""
    lost = [name for name, value in state.items() if not can_pickle(value, live)]
    for name in lost:
        del state[name]
    return [f"{type(owner).__name__}.{name} cannot be pickled, so it started afresh" for name in lost]
