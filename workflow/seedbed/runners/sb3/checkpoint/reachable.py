"""Names the objects within an env by their paths, so that references to them from outside survive a restore."""

import logging
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from enum import Enum
from itertools import islice
from operator import itemgetter
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym

from seedbed.runners.sb3.checkpoint.pickling import has_custom_pickling, is_immutable
from seedbed.runners.sb3.checkpoint.stateful_objects import ENV_REBUILT, EnvObjects

_MOST_REACHABLE = 2000
_MOST_PARTS = 300
_NO_STATE = (type, ModuleType, FunctionType, MethodType, BuiltinFunctionType, Enum, logging.Logger)


def reachable(objects: EnvObjects, outside: Mapping[str, Any]) -> dict[str, Any]:
    """What is referable, and the mutable objects within the layers by each of their paths, the nearest first."""
    found = objects.referable()
    seen = {id(each) for each in [*found.values(), *outside.values()]}
    fixed = set(seen)
    pending = deque(objects.layers().items())
    room = _MOST_REACHABLE
    while pending and room > 0:
        name, holder = pending.popleft()
        for step, value in islice(_parts(holder), _MOST_PARTS):
            if is_immutable(value) or isinstance(value, _NO_STATE) or id(value) in fixed:
                continue
            found[name + step] = value
            room -= 1
            if id(value) not in seen:
                seen.add(id(value))
                pending.append((name + step, value))
    return found


def _parts(holder: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(holder, list | tuple):
        yield from ((f"[{index}]", item) for index, item in enumerate(holder))
    elif type(holder) in (dict, defaultdict, OrderedDict):
        yield from ((f"[{key!r}]", item) for key, item in holder.items() if isinstance(key, str | int))
    elif not has_custom_pickling(holder) or isinstance(holder, gym.Env):
        attributes = sorted(getattr(holder, "__dict__", {}).items(), key=itemgetter(0))
        yield from ((f".{name}", value) for name, value in attributes if name not in ENV_REBUILT)
