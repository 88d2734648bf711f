"""Tells when the torch objects of a model are no longer what its networks were built on."""

from typing import Any

import torch
from torch import Tensor, nn

from seedbed.runners.sb3.fast.coverage import has_gradient_hooks, hook_tables


class NetworkWatch:
    """Notices what makes networks stale: a restore, or a callback that freezes, moves, hooks or replaces something.

    It is asked at every step, so it only compares tables with copies of them. `coverage` then judges the change.
    """

    def __init__(self, parts: list[Any]) -> None:
        self._parts = parts
        modules = list(dict.fromkeys(each for part in parts if isinstance(part, nn.Module) for each in part.modules()))
        self._modules = modules
        self._optimizers = [part for part in parts if isinstance(part, torch.optim.Optimizer)]
        # Their attributes take new values all the time, so only a new name counts, as of a replaced method.
        self._helpers = [part for part in parts if part is not None and not isinstance(part, nn.Module)]
        self._helpers += [module.action_dist for module in modules if "action_dist" in vars(module)]
        self._parameter_tables = [module._parameters for module in modules if module._parameters]
        in_modules = [tensor for module in modules for tensor in module.parameters(recurse=False)]
        self._tensors = list(dict.fromkeys(in_modules + self._optimized()))
        self._tables: list[Any] = [vars(module) for module in modules]
        self._tables += [module._modules for module in modules]
        # Such as the critics' `q_networks`.
        self._tables += [value for module in modules for value in vars(module).values() if isinstance(value, list)]
        self._tables += hook_tables(modules, self._optimizers)
        self._tables_then = [table.copy() for table in self._tables]
        # Held, so that no other object can take their ids.
        self._held = [(optimizer.state, _state_tensors(optimizer)) for optimizer in self._optimizers]
        self._state_then = self._state()

    def _optimized(self) -> list[Tensor]:
        return [tensor for each in self._optimizers for group in each.param_groups for tensor in group["params"]]

    def _state(self) -> list[Any]:
        return [
            list(map(type, self._modules)),
            [(type(helper), len(vars(helper))) for helper in self._helpers],
            [id(tensor) for table in self._parameter_tables for tensor in table.values()],
            list(map(id, self._optimized())),
            list(map(Tensor.data_ptr, self._tensors)),
            [tensor.requires_grad for tensor in self._tensors],
            # A callback's own step of the optimiser begins with `zero_grad`.
            [tensor.grad is None for tensor in self._tensors],
            has_gradient_hooks(self._tensors),
            [(id(each.state), len(each.param_groups), _equal_steps(each)) for each in self._optimizers],
            [list(map(id, _state_tensors(each))) for each in self._optimizers],
        ]

    def is_unchanged(self, parts: list[Any]) -> bool:
        # SB3 switches the mode around every update, and no covered layer heeds it.
        for module, attributes in zip(self._modules, self._tables_then, strict=False):
            attributes["training"] = module.training
        try:
            return parts == self._parts and self._tables == self._tables_then and self._state() == self._state_then
        except (RuntimeError, ValueError):  # An attribute has become another tensor or array, which == cannot judge.
            return False


def _state_tensors(optimizer: torch.optim.Optimizer) -> list[Any]:
    return [value for state in optimizer.state.values() for value in state.values()]


def _equal_steps(optimizer: torch.optim.Optimizer) -> list[int]:
    """Which parameters have taken equally many steps. A callback that resets a layer may set its count to 0."""
    counts = [state.get("step") for state in optimizer.state.values()]
    steps = [count.item() for count in counts if isinstance(count, Tensor) and count.is_cpu]
    return list(map(steps.index, steps))
