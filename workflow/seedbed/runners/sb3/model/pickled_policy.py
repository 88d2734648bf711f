"""Pickles a whole policy, with the layers and hooks that the user's code has given it."""

import io
import pkgutil
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from torch.nn.utils import parametrize

from seedbed.runners.sb3.fast.optimizer_state import STATE_CLASSES

_TORCH_OPTIMIZERS = {ours: torchs for torchs, ours in STATE_CLASSES.items()}


class ModulePickler(cloudpickle.Pickler):
    """Also takes parametrized modules, which torch refuses since plain pickle cannot store their classes."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, torch.nn.Module) and parametrize.is_parametrized(obj):
            return object.__new__, (type(obj),), vars(obj)
        return super().reducer_override(obj)


class _PolicyPickler(ModulePickler):
    """A hook may lead to its callback, and that to the whole of training. This takes only what a hook may read."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, BaseCallback):
            state: Any = obj.__getstate__()
            return object.__new__, (type(obj),), state | {"locals": {}, "globals": {}}
        if isinstance(obj, BaseAlgorithm):
            kinds = (int, float, torch.nn.Module)
            state = {name: value for name, value in vars(obj).items() if isinstance(value, kinds)}
            return SimpleNamespace, (), state | {"logger": Logger(None, [])}
        if isinstance(obj, Logger):
            return Logger, (None, [])
        if isinstance(obj, type) and obj in _TORCH_OPTIMIZERS:
            return pkgutil.resolve_name, (f"torch.optim:{_TORCH_OPTIMIZERS[obj].__name__}",)
        return super().reducer_override(obj)


def policy_factory(policy: torch.nn.Module) -> Callable[..., Any]:
    """A function that returns a copy of the policy as it is now, whatever it is called with.

    It can stand for `policy_class` in an SB3 zip. As a local function it is stored by value, and so needs no Seedbed.
    """
    pickling: Any = ModuleType("pickling")
    pickling.Pickler = _PolicyPickler
    file = io.BytesIO()
    torch.save(policy, file, pickle_module=pickling, pickle_protocol=4)
    content = file.getvalue()

    def saved_policy(*_arguments, **_keywords):  # type: ignore[no-untyped-def]
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)

    return saved_policy
