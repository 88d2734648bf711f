"""Describes a network without its weights. Two networks with one blueprint and the same weights compute the same."""

from typing import Any

from stable_baselines3.common.distributions import Distribution
from torch import Tensor, nn
from torch.optim import Optimizer

# A place is the names that lead to an object, such as ("policy", "_modules", "action_net").
Place = tuple[str, ...]
Blueprint = dict[Place, Any]

_MODULE_HOOKS = {name for name in vars(nn.Module()) if "hook" in name}
_SCALARS = (bool, int, float, str)
# The classes whose work depends on how many modules they hold.
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


def blueprint(roots: dict[str, Any]) -> Blueprint:
    """The class, settings, hooks and tensors' shapes of all within the roots. It holds none of those objects."""
    first_places: dict[int, Place] = {}
    described: Blueprint = {}
    for name, root in roots.items():
        _describe((name,), root, first_places, described)
    return described


def without_hooks(described: Blueprint) -> Blueprint:
    return {place: entry for place, entry in described.items() if _MODULE_HOOKS.isdisjoint(place)}


def first_change(before: Blueprint, now: Blueprint) -> str | None:
    """The name of the first part of `before` that is another now, such as `policy.action_net`.

    What was only added beside the parts does not count, since their code does not read it.
    """
    for place, entry in before.items():
        if now.get(place) != entry:
            return ".".join(name for name in place if name not in ("_modules", "_parameters", "_buffers"))
    return None


def replaced_methods(owner: Any) -> list[str]:
    """The methods that an object's own attributes hide, as after `layer.forward = ...`."""
    hiding = {name: value for name, value in vars(owner).items() if callable(getattr(type(owner), name, None))}
    # Torch's schedulers wrap an optimiser's step, only to note that it was called.
    return sorted(name for name, value in hiding.items() if not hasattr(value, "_wrapped_by_lr_sched"))


def _describe(place: Place, value: Any, first_places: dict[int, Place], described: Blueprint) -> None:
    """The commonest kinds of value come first."""
    parts: dict[str, Any] = {}
    if isinstance(value, nn.Module) and first_places.setdefault(id(value), place) == place:
        described[place] = type(value), replaced_methods(value), isinstance(value, _CONTAINERS) and len(value)
        # An optimiser names its parameters by their places, so those come first.
        parts = {name: part for name, part in vars(value).items() if name in ("_parameters", "_modules")} | vars(value)
        parts.pop("training", None)
    elif isinstance(value, nn.Module):
        described[place] = first_places[id(value)]
    elif isinstance(value, dict) and place[-1] not in _MODULE_HOOKS:
        for name, part in value.items():
            parts[str(name)] = part
    elif isinstance(value, (dict, list, tuple)):
        # The keys of hooks are numbered through the whole process, so only their order counts.
        described[place] = len(value)
        for index, part in enumerate(value.values() if isinstance(value, dict) else value):
            parts[str(index)] = part
    elif isinstance(value, _SCALARS):
        described[place] = repr(value)
    elif isinstance(value, Tensor) and first_places.setdefault(id(value), place) == place:
        described[place] = type(value), value.dtype, nn.parameter.is_lazy(value) or value.shape
    elif isinstance(value, Tensor):
        described[place] = first_places[id(value)]
    elif isinstance(value, Distribution):
        # Its other attributes are what it last computed.
        described[place] = type(value), replaced_methods(value)
        parts = {name: part for name, part in vars(value).items() if isinstance(part, _SCALARS)}
    elif isinstance(value, Optimizer):
        groups = [[first_places.get(id(tensor)) for tensor in group["params"]] for group in value.param_groups]
        described[place] = type(value), groups
    else:
        described[place] = getattr(value, "__qualname__", None) or type(value).__qualname__
    for name, part in parts.items():
        _describe((*place, name), part, first_places, described)
