"""Pickles state that refers to live objects: those that a resumed run builds again before it restores them.

A reference to a live object is stored as its name. So a callback that holds the model, or a model that shares its
env's action space, still does after a restore. The value of a `{from_env: NAME}` is stored as its name too.
"""

import hashlib
import inspect
import io
import json
import pickle
import random
import sys
import zlib
from collections.abc import Hashable, Mapping
from functools import cached_property, partial
from operator import attrgetter
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.utils import EzPickle
from numpy.lib.array_utils import byte_bounds

from seedbed.runners.sb3.checkpoint import stable_names
from seedbed.runners.sb3.model.pickled_policy import ModulePickler
from seedbed.variables import as_template, fill_template, has_read_variables, hide_variables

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
_CPU_TENSOR = partial(torch.tensor, device="cpu")
_SCALARS = {bool, int, float, type(None)}
_TENSORS = (torch.Tensor, torch.nn.Parameter)
# These start the name of a text that holds variables, and its template follows.
_TEXT, _BYTES = "text with variables/", "bytes with variables/"
_LONGEST_ENCODED_TEXT = 10_000

# A pickle, and the memory of its arrays.
Pickled = tuple[bytes, list[bytes]]


class PickleDigest(NamedTuple):
    digest: bytes
    # False if the value holds an object that chooses its state.
    is_faithful: bool
    has_sets: bool


class LiveObjects:
    """Writes and reads pickles that refer to the given objects by name. Of several names, the first is written."""

    def __init__(self, by_name: Mapping[str, Any]) -> None:
        self.by_name = {**GLOBAL_GENERATORS, **stable_names.imported_so_far(), **by_name}

    # Each copy of an env names the objects of all others, and most need few of these tables.

    @cached_property
    def name_by_id(self) -> dict[int, str]:
        return dict(zip(map(id, reversed(self.by_name.values())), reversed(self.by_name), strict=True))

    @cached_property
    def tensor_by_memory(self) -> dict[Hashable, torch.Tensor]:
        return {_memory_of(live): live for live in reversed(self.by_name.values()) if _has_plain_memory(live)}

    def dump(self, value: Any, file: Any) -> None:
        _Pickler(file, self).dump(value)

    def load(self, file: Any) -> Any:
        return _Unpickler(file, self).load()

    def pickled(self, value: Any, like: Pickled | None = None) -> Pickled:
        """A value's pickle. The memory of arrays that have not changed is shared with the pickle that it is `like`."""
        known = {buffer: buffer for buffer in like[1]} if like else {}
        buffers = []

        def keep(buffer: pickle.PickleBuffer) -> None:
            content = bytes(buffer.raw())
            buffers.append(known.get(content, content))

        file = io.BytesIO()
        _Pickler(file, self, buffer_callback=keep).dump(value)
        return file.getvalue(), buffers

    def unpickled(self, pickled: Pickled) -> Any:
        data, buffers = pickled
        return _Unpickler(io.BytesIO(data), self, buffers=map(bytearray, buffers)).load()

    def can_pickle(self, value: Any) -> bool:
        try:
            _Pickler(_Discard(), self).dump(value)
        except Exception:  # Reducers of other libraries raise what they like.
            return False
        return True

    def examine(self, value: Any) -> PickleDigest | None:
        """What pickling would make of a value; None if it cannot be pickled."""
        if type(value) in _SCALARS:
            return PickleDigest(repr(value).encode(), is_faithful=True, has_sets=False)
        digest = _Digest()
        examiner = _Examiner(digest, self)
        try:
            examiner.dump(value)
        except Exception:
            return None
        return PickleDigest(digest.hash.digest(), examiner.is_faithful, examiner.has_sets)

    def array_around(self, view: np.ndarray) -> np.ndarray | None:
        """The array whose memory a view shows, if it is known."""
        if type(view.base) is np.ndarray:
            return view.base
        first, last = byte_bounds(view)
        for live in self.by_name.values():
            if type(live) is np.ndarray:
                start, end = byte_bounds(live)
                if start <= first and last <= end:
                    return live
        return None


def dump_weights(weights: Any, file: Any) -> None:
    """Writes what holds many tensors and no live object. `LiveObjects.load` reads it."""
    _WeightsPickler(file, LiveObjects({})).dump(weights)


def is_immutable(value: Any) -> bool:
    """Whether a value cannot change, so that a copy of it is as good as itself."""
    if type(value) is tuple:
        return all(map(is_immutable, value))
    return type(value) in _SCALARS or isinstance(value, str | bytes | np.number | np.bool_ | np.dtype)


def _name_with_variables(value: str | bytes) -> str | None:
    """What is stored in place of a text that holds a variable's value, such as `Bearer VALUE`."""
    if isinstance(value, str):
        template = as_template(value)
        return _TEXT + json.dumps(template) if template else None
    try:
        template = as_template(value.decode()) if len(value) <= _LONGEST_ENCODED_TEXT else None
    except UnicodeDecodeError:
        return None
    return _BYTES + json.dumps(template) if template else None


def has_custom_pickling(obj: Any) -> bool:
    """Whether pickling runs the object's own code, as for MuJoCo and Box2D envs, which keep only their arguments."""
    if isinstance(obj, EzPickle):
        return True
    for base in type(obj).__mro__:
        package = getattr(base, "__module__", "").partition(".")[0]  # SWIG's own type has none.
        if package not in _FAITHFUL_PACKAGES and any(hook in vars(base) for hook in _PICKLE_HOOKS):
            return True
    return False


class _Pickler(ModulePickler):
    def __init__(self, file: Any, live: LiveObjects, buffer_callback: Any = None) -> None:
        super().__init__(file, protocol=5, buffer_callback=buffer_callback)
        self.live = live
        self.name_by_id = live.name_by_id
        self.has_variables = has_read_variables()

    def persistent_id(self, obj: Any) -> str | None:
        if self.has_variables and type(obj) in (str, bytes):
            return _name_with_variables(obj)
        return self.name_by_id.get(id(obj))

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, PurePath) and as_template(str(obj)):
            return type(obj), (str(obj),)  # It would be pickled in parts.
        if type(obj) is np.ndarray and obj.base is not None and obj.size and not obj.dtype.hasobject:
            # NumPy would pickle a view as a copy.
            base = self.live.array_around(obj)
            if base is not None and base.flags.c_contiguous:
                offset = obj.ctypes.data - base.ctypes.data
                return np.ndarray, (obj.shape, obj.dtype, base, offset, obj.strides)
        if _is_internal_method(obj):
            return getattr, (obj.__self__, obj.__name__)
        if _has_plain_memory(obj) and not obj.requires_grad:
            # SB3 updates a target network's batch statistics through such views, so they must stay views.
            viewed = self.live.tensor_by_memory.get(_memory_of(obj))
            if viewed is not None:
                return attrgetter("data"), (viewed,)
        return super().reducer_override(obj)


class _WeightsPickler(_Pickler):
    """Writes ordinary tensors as arrays. Torch's own way runs a whole `torch.save` for each."""

    def reducer_override(self, obj: Any) -> Any:
        is_plain = type(obj) is torch.Tensor and _has_plain_memory(obj) and not (obj.requires_grad or vars(obj))
        if is_plain and obj.is_cpu and obj.dtype == torch.float32 and obj.is_contiguous():
            # A copy, since a tensor that has given an array can no longer be resized.
            return _CPU_TENSOR, (obj.clone().numpy(),)
        return super().reducer_override(obj)


class _Examiner(_Pickler):
    """Writes equal values as equal bytes, whether or not equal parts of them are the same object."""

    is_faithful = True
    has_sets = False

    def persistent_id(self, obj: Any) -> str | None:
        if name := super().persistent_id(obj):
            return sys.intern(name)
        if type(obj) is np.ndarray and not obj.dtype.hasobject:
            return sys.intern(f"{obj.dtype} {obj.shape} {zlib.crc32(obj.tobytes())}")
        if type(obj) not in _SCALARS and is_immutable(obj):
            return sys.intern(hide_variables(repr(obj)) if self.has_variables else repr(obj))
        if type(obj) is set and len(obj) > 1:
            self.has_sets = True
        return None

    def reducer_override(self, obj: Any) -> Any:
        if not inspect.isroutine(obj) and has_custom_pickling(obj):
            self.is_faithful = False
        return super().reducer_override(obj)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: Any, live: LiveObjects, buffers: Any = None) -> None:
        super().__init__(file, buffers=buffers)
        self.live = live

    def persistent_load(self, name: str) -> Any:
        if name in self.live.by_name:
            return self.live.by_name[name]
        if name.startswith((_TEXT, _BYTES)):
            text = fill_template(json.loads(name.partition("/")[2]))
            return text if name.startswith(_TEXT) else text.encode()
        return stable_names.resolve(name)


class _Discard:
    def write(self, data: Any) -> None:
        pass


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()

    def write(self, data: Any) -> None:
        self.hash.update(data)


def _is_internal_method(obj: Any) -> bool:
    """Whether it is a bound method of ours, such as `logger.dump`, which cloudpickle would store by module path."""
    return inspect.ismethod(obj) and stable_names.is_internal(obj) and getattr(obj.__self__, obj.__name__, None) == obj


def _has_plain_memory(obj: Any) -> bool:
    return type(obj) in _TENSORS and obj.layout == torch.strided and obj.data_ptr() != 0


def _memory_of(tensor: torch.Tensor) -> Hashable:
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
