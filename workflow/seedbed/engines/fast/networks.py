"""An SB3 MLP policy and its optimiser, in NumPy.

All weights lie in one flat array, and torch's tensors become views of it. So the torch policy is always current,
and `save`, `predict` and checkpoints need no help.
"""

import inspect
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn

from seedbed.engines.fast.mlp import Layer, Mlp, aligned_zeros


class _StateOnly(torch.optim.Optimizer):
    """Holds an optimiser's state and never steps, so it can skip the guards that import torch's compiler (1.5 s)."""

    add_param_group = inspect.unwrap(torch.optim.Optimizer.add_param_group)
    state_dict = inspect.unwrap(torch.optim.Optimizer.state_dict)
    load_state_dict = inspect.unwrap(torch.optim.Optimizer.load_state_dict)


class AdamState(_StateOnly, torch.optim.Adam):
    """Holds Adam's state for `Networks`. Checkpoints of format 1 pickle it by this name."""


class RmspropState(_StateOnly, torch.optim.RMSprop):
    """Holds RMSprop's state for `Networks`. Checkpoints of format 1 pickle it by this name."""


STATE_CLASSES: dict[type, type] = {torch.optim.Adam: AdamState, torch.optim.RMSprop: RmspropState}


class Addresses:
    """Remembers where tensors lie in memory. NumPy's views of them go stale when a callback assigns to their `data`."""

    def __init__(self, tensors: list[Any]) -> None:
        self._tensors = tensors
        self._addresses = [tensor.data_ptr() for tensor in tensors]

    def are_unchanged(self) -> bool:
        """Whether every tensor still lies where it did."""
        return [tensor.data_ptr() for tensor in self._tensors] == self._addresses


def linear_layers(sequence: Iterable[nn.Module]) -> list[nn.Linear]:
    """The linear layers of one of SB3's MLPs, without the activations between them."""
    return [module for module in sequence if isinstance(module, nn.Linear)]


class Networks:
    """The actor, the critic and the optimiser of an `ActorCriticPolicy`, sharing their memory with it."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy
        self.optimizer = policy.optimizer
        self.is_adam = isinstance(self.optimizer, torch.optim.Adam)
        parameters = list(policy.parameters())
        size = sum(parameter.numel() for parameter in parameters)
        self.flat_weights = aligned_zeros(size)
        self.flat_grad = aligned_zeros(size)
        self._scratch = aligned_zeros(size)
        # Moving averages of the gradient, which only Adam uses, and of its square.
        self._first_moment = aligned_zeros(size)
        self._second_moment = aligned_zeros(size)
        # Torch counts the steps of each parameter apart.
        self._steps = np.zeros(len(parameters), np.float32)

        # Views of the flat arrays, by parameter.
        self.weights = _views(self.flat_weights, parameters)
        self.grads = _views(self.flat_grad, parameters)
        self._share_memory(parameters)
        self._optimizer_state = self.optimizer.state
        self._addresses = Addresses(parameters)

        self.actor = self._mlp(policy.mlp_extractor.policy_net, policy.action_net)
        self.critic = self._mlp(policy.mlp_extractor.value_net, policy.value_net)
        # As a column. None for discrete actions.
        self.log_std = self.weights[policy.log_std][:, None] if hasattr(policy, "log_std") else None

    def _share_memory(self, parameters: list[nn.Parameter]) -> None:
        """Moves the parameters and the optimiser's state into the flat arrays."""
        if self.is_adam:
            moments = {"exp_avg": self._first_moment, "exp_avg_sq": self._second_moment}
        else:
            moments = {"square_avg": self._second_moment}
        for name, moment in moments.items():
            for parameter, view in _views(moment, parameters).items():
                state = self.optimizer.state[parameter]
                state[name] = _move_into(view, state.get(name))
        for index, parameter in enumerate(parameters):
            parameter.data = _move_into(self.weights[parameter], parameter.data)
            state = self.optimizer.state[parameter]
            # With the ellipsis, NumPy gives a view of the one number and not a copy.
            state["step"] = _move_into(self._steps[index, ...], state.get("step"))

    def _mlp(self, hidden: nn.Sequential, head: nn.Linear) -> Mlp:
        weights, grads = self.weights, self.grads
        layers = [
            Layer(weights[linear.weight], weights[linear.bias], grads[linear.weight], grads[linear.bias])
            for linear in [*linear_layers(hidden), head]
        ]
        return Mlp(layers, tanh=self.policy.activation_fn is nn.Tanh)

    def is_view_of(self, policy: Any) -> bool:
        """Whether this still shares its memory with the policy.

        A restore brings a new policy, and `set_parameters` a new optimiser state.
        """
        return (
            policy is self.policy
            and policy.optimizer.state is self._optimizer_state
            and self._addresses.are_unchanged()
        )

    def step(self, max_grad_norm: float) -> None:
        """Clips the gradient's norm and takes a step of Adam or RMSprop, as torch defines them."""
        grad = self.flat_grad
        scratch = self._scratch
        clip_coef = max_grad_norm / (math.sqrt(grad.dot(grad)) + 1e-6)
        if clip_coef < 1:
            grad *= clip_coef
        self._steps += 1
        options = self.optimizer.param_groups[0]
        squared_grad = np.square(grad, out=scratch)
        if self.is_adam:
            beta1, beta2 = options["betas"]
            _update_average(self._second_moment, squared_grad, beta2, scratch)
            _update_average(self._first_moment, grad, beta1, scratch)
            # Both bias corrections are folded into two numbers, which saves passes over the arrays.
            steps = float(self._steps[0])
            correction = math.sqrt(1 - beta2**steps)
            step_size = options["lr"] * correction / (1 - beta1**steps)
            epsilon = options["eps"] * correction
            direction = self._first_moment
        else:
            _update_average(self._second_moment, squared_grad, options["alpha"], scratch)
            step_size = options["lr"]
            epsilon = options["eps"]
            direction = grad
        # weights -= step_size * direction / (sqrt(second_moment) + epsilon), without a new array.
        np.sqrt(self._second_moment, out=scratch)
        scratch += epsilon
        np.divide(direction, scratch, out=scratch)
        scratch *= step_size
        self.flat_weights -= scratch


def _views(flat: np.ndarray, parameters: list[nn.Parameter]) -> dict[torch.Tensor, np.ndarray]:
    """Each parameter's part of a flat array, in the parameter's shape."""
    views: dict[torch.Tensor, np.ndarray] = {}
    start = 0
    for parameter in parameters:
        end = start + parameter.numel()
        views[parameter] = flat[start:end].reshape(parameter.shape)
        start = end
    return views


def _move_into(view: np.ndarray, tensor: torch.Tensor | None) -> torch.Tensor:
    """A tensor that shares the view's memory, and has the given tensor's values if there is one."""
    if tensor is not None:
        view[...] = tensor.numpy()
    return torch.from_numpy(view)


def _update_average(average: np.ndarray, new: np.ndarray, decay: float, scratch: np.ndarray) -> None:
    """One step of an exponential moving average, in place."""
    np.subtract(new, average, out=scratch)
    scratch *= 1 - decay
    average += scratch
