"""Torch's parameters in flat arrays, and their optimiser's step.

The tensors become views of those arrays. So the torch policy is always current for `save` and for checkpoints.
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seedbed.runners.sb3.fast.kernels import optimizers as kernels
from seedbed.runners.sb3.fast.mlp import Mlp, aligned_zeros


def linear_layers(*modules: nn.Module) -> list[nn.Linear]:
    """The linear layers within the modules, in order."""
    return [layer for module in modules for layer in module.modules() if isinstance(layer, nn.Linear)]


def tensors_of(layers: Iterable[nn.Linear]) -> list[Tensor]:
    """Each layer's matrix and then its bias, as an `Mlp` needs them to lie."""
    return [tensor for layer in layers for tensor in (layer.weight, layer.bias)]


class Parameters:
    """Tensors that lie one after another in `weights`, with their gradients in `grads`."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self.tensors = tensors
        self.offsets = [0, *accumulate(tensor.numel() for tensor in tensors)]
        self.weights = aligned_zeros(self.offsets[-1])
        self.grads = aligned_zeros(self.offsets[-1])
        self._starts = dict(zip(tensors, self.offsets, strict=False))
        for tensor in tensors:
            tensor.data = _move_into(self.view(self.weights, tensor), tensor.data)

    def view(self, flat: np.ndarray, tensor: Tensor) -> np.ndarray:
        """A tensor's part of a flat array, in the tensor's shape."""
        start = self._starts[tensor]
        return flat[start : start + tensor.numel()].reshape(tensor.shape)

    def mlp(self, layers: list[nn.Linear], tanh: bool, heads: int = 1) -> Mlp:
        """The MLP that starts at the first layer's matrix. With several `heads`, the last layer stands for as many."""
        widths = [layer.in_features for layer in layers] + [heads * layers[-1].out_features]
        start = self._starts[layers[0].weight]
        end = start + sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))
        return Mlp(widths, tanh, self.weights[start:end], self.grads[start:end])

    def follow(self, trained: "Parameters", tau: float) -> None:
        """Moves a target network's weights a share `tau` of the way to the trained ones."""
        kernels.polyak(trained.weights, self.weights, tau)


class FlatSpan(NamedTuple):
    """Views of neighbouring parameters that learn with the same options, and have taken equally many steps."""

    weights: np.ndarray
    grads: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    steps: np.ndarray
    options: dict[str, Any]

    def adam_options(self) -> tuple[float, ...]:
        """Those after the learning rate, as the kernel takes them."""
        options = self.options
        beta1, beta2 = options["betas"]
        decay = float(options["weight_decay"])
        penalty, decoupled = (0.0, decay) if options["decoupled_weight_decay"] else (decay, 0.0)
        return float(beta1), float(beta2), float(options["eps"]), penalty, decoupled


class TrainedParameters(Parameters):
    """Parameters that also share their gradients and their optimiser's state with torch."""

    def __init__(self, tensors: list[Tensor], optimizer: torch.optim.Optimizer) -> None:
        super().__init__(tensors)
        self._is_adam = isinstance(optimizer, torch.optim.Adam)
        # Moving averages of the gradient, which only Adam uses, and of its square.
        self._means = aligned_zeros(len(self.weights))
        self._squares = aligned_zeros(len(self.weights))
        # Torch counts the steps of each parameter apart.
        self._steps = np.zeros(len(tensors), np.float32)
        # A callback may have put in an optimiser with several groups, or one that leaves parameters out.
        self._groups = {tensor: group for group in optimizer.param_groups for tensor in group["params"]}
        self._share_state(optimizer)
        self._frozen_grads = [self.view(self.grads, tensor) for tensor in tensors if not self._learns(tensor)]
        self._spans = list(self._learning_spans())
        # The usual case, in which another kernel can take the step.
        is_plain = self._is_adam and len(self._spans) == 1 and not self._frozen_grads
        self.only_adam_span = self._spans[0] if is_plain else None

    def _learns(self, tensor: Tensor) -> bool:
        return tensor.requires_grad and tensor in self._groups

    def _share_state(self, optimizer: torch.optim.Optimizer) -> None:
        averages = {"square_avg": self._squares}
        if self._is_adam:
            averages = {"exp_avg": self._means, "exp_avg_sq": self._squares}
        for index, tensor in enumerate(self.tensors):
            tensor.grad = _move_into(self.view(self.grads, tensor), tensor.grad) if self._learns(tensor) else None
            if tensor not in self._groups:
                continue
            state = optimizer.state[tensor]
            # With the ellipsis, NumPy gives a view of the one number and not a copy.
            state["step"] = _move_into(self._steps[index, ...], state.get("step"))
            for name, average in averages.items():
                state[name] = _move_into(self.view(average, tensor), state.get(name))

    def _learning_spans(self) -> Iterator[FlatSpan]:
        """A single span, unless some parameter is frozen, once was, or has options of its own."""
        kinds = [
            (self._learns(tensor), id(self._groups.get(tensor)), steps)
            for tensor, steps in zip(self.tensors, self._steps.tolist(), strict=True)
        ]
        first = 0
        for (learns, _, _), alike in groupby(kinds):
            end = first + len(list(alike))
            if learns:
                part = slice(self.offsets[first], self.offsets[end])
                flat = self.weights[part], self.grads[part], self._means[part], self._squares[part]
                yield FlatSpan(*flat, self._steps[first:end], self._groups[self.tensors[first]])
            first = end

    def step(self, max_grad_norm: float | None = None) -> None:
        """Clips the gradient's norm, if there is a limit, and takes the optimiser's step."""
        if max_grad_norm is not None:
            # In torch a frozen parameter has no gradient, so it adds nothing to the norm.
            for grad in self._frozen_grads:
                grad.fill(0)
            kernels.clip_norm(self.grads, max_grad_norm)
        for span in self._spans:
            weights, grads, means, squares, steps, options = span
            if self._is_adam:
                kernels.adam(weights, grads, means, squares, steps, options["lr"], *span.adam_options())
            else:
                settings = options["lr"], options["alpha"], options["eps"], options["weight_decay"]
                kernels.rmsprop(weights, grads, squares, steps, *settings)


def _move_into(view: np.ndarray, tensor: Tensor | None) -> Tensor:
    """A tensor that shares the view's memory, and has the given tensor's values if there is one."""
    if tensor is not None:
        view[...] = tensor.numpy()
    return torch.from_numpy(view)
