"""Tells when the torch objects of a model are no longer what its networks were built on."""

from typing import Any

import torch
from torch import Tensor, nn

from seedbed.engines.fast.coverage import hook_tables


class Watch:
    """Notices what makes networks stale: a restore, or a callback that freezes, moves, hooks or replaces something."""

    def __init__(self, parts: list[Any]) -> None:
        self._parts = parts
        modules = [module for part in parts if isinstance(part, nn.Module) for module in part.modules()]
        self._optimizers = [part for part in parts if isinstance(part, torch.optim.Optimizer)]
        in_modules = [tensor for module in modules for tensor in module.parameters(recurse=False)]
        optimized = [tensor for optimizer in self._optimizers for tensor in optimizer.state]
        self._tensors = list(dict.fromkeys(in_modules + optimized))
        self._tables = [module._modules for module in modules if module._modules]
        self._tables += hook_tables(modules, self._optimizers)
        self._tables_then = [dict(table) for table in self._tables]
        # Held, so that no other object can take their ids.
        self._held = [(optimizer.state, _state_tensors(optimizer)) for optimizer in self._optimizers]
        self._marks_then = self._marks()

    def _marks(self) -> list[Any]:
        return [
            list(map(Tensor.data_ptr, self._tensors)),
            [tensor.requires_grad for tensor in self._tensors],
            # A callback's own step of the optimiser begins with `zero_grad`.
            [tensor.grad is None for tensor in self._tensors],
            [(id(each.state), len(each.param_groups), _equal_steps(each)) for each in self._optimizers],
            [list(map(id, _state_tensors(each))) for each in self._optimizers],
        ]

    def is_unchanged(self, parts: list[Any]) -> bool:
        return parts == self._parts and self._tables == self._tables_then and self._marks() == self._marks_then


def _state_tensors(optimizer: torch.optim.Optimizer) -> list[Any]:
    return [value for state in optimizer.state.values() for value in state.values()]


def _equal_steps(optimizer: torch.optim.Optimizer) -> list[int]:
    """Which parameters have taken equally many steps. A callback that resets a layer may set its count to 0."""
    counts = [state.get("step") for state in optimizer.state.values()]
    steps = [count.item() for count in counts if isinstance(count, Tensor) and count.is_cpu]
    return list(map(steps.index, steps))
