"""An SB3 MLP policy and its optimiser, in NumPy.

All weights lie in one flat array, and torch's tensors become views of it. So the torch policy is always current,
and `save`, `predict` and checkpoints need no help.
"""

import inspect
import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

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


class _Stretch(NamedTuple):
    """Views of neighbouring parameters that learn, and have taken equally many steps."""

    weights: np.ndarray
    grad: np.ndarray
    first_moment: np.ndarray
    second_moment: np.ndarray
    scratch: np.ndarray
    steps: np.ndarray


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
        self._parameters = parameters
        self._requires_grad = [parameter.requires_grad for parameter in parameters]
        # A callback may have put in an optimiser that leaves the frozen parameters out.
        self._optimized = {parameter for group in self.optimizer.param_groups for parameter in group["params"]}
        self._share_memory(parameters)
        self._frozen_grads = [self.grads[parameter] for parameter in parameters if not self._learns(parameter)]
        self._stretches = list(self._learning_stretches())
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
                if parameter in self._optimized:
                    state = self.optimizer.state[parameter]
                    state[name] = _move_into(view, state.get(name))
        for index, parameter in enumerate(parameters):
            parameter.data = _move_into(self.weights[parameter], parameter.data)
            if parameter in self._optimized:
                state = self.optimizer.state[parameter]
                # With the ellipsis, NumPy gives a view of the one number and not a copy.
                state["step"] = _move_into(self._steps[index, ...], state.get("step"))

    def _learns(self, parameter: nn.Parameter) -> bool:
        return parameter.requires_grad and parameter in self._optimized

    def _learning_stretches(self) -> Iterator[_Stretch]:
        """A single stretch, unless some parameter is frozen or once was."""
        parameters = self._parameters
        offsets = np.cumsum([0, *(parameter.numel() for parameter in parameters)])
        flat_arrays = (self.flat_weights, self.flat_grad, self._first_moment, self._second_moment, self._scratch)
        kinds = zip(map(self._learns, parameters), self._steps.tolist(), strict=True)
        start = 0
        for (learns, _), alike in groupby(kinds):
            end = start + len(list(alike))
            if learns:
                views = [flat[offsets[start] : offsets[end]] for flat in flat_arrays]
                yield _Stretch._make([*views, self._steps[start:end]])
            start = end

    def _mlp(self, hidden: nn.Sequential, head: nn.Linear) -> Mlp:
        weights, grads = self.weights, self.grads
        layers = [
            Layer(weights[linear.weight], weights[linear.bias], grads[linear.weight], grads[linear.bias])
            for linear in [*linear_layers(hidden), head]
        ]
        return Mlp(layers, tanh=self.policy.activation_fn is nn.Tanh)

    def is_view_of(self, policy: Any) -> bool:
        """Whether this still shares its memory with the policy, and knows which parameters are frozen.

        A restore brings a new policy, and `set_parameters` a new optimiser state.
        """
        return (
            policy is self.policy
            and policy.optimizer.state is self._optimizer_state
            and self._addresses.are_unchanged()
            and [parameter.requires_grad for parameter in self._parameters] == self._requires_grad
        )

    def step(self, max_grad_norm: float) -> None:
        """Clips the gradient's norm and takes a step of Adam or RMSprop, as torch defines them."""
        # In torch a frozen parameter has no gradient, so it adds nothing to the norm.
        for frozen_grad in self._frozen_grads:
            frozen_grad.fill(0)
        grad = self.flat_grad
        clip_coef = max_grad_norm / (math.sqrt(grad.dot(grad)) + 1e-6)
        if clip_coef < 1:
            grad *= clip_coef
        for stretch in self._stretches:
            self._step_stretch(stretch)

    def _step_stretch(self, stretch: _Stretch) -> None:
        weights, grad, first_moment, second_moment, scratch, step_counts = stretch
        step_counts += 1
        options = self.optimizer.param_groups[0]
        squared_grad = np.square(grad, out=scratch)
        if self.is_adam:
            beta1, beta2 = options["betas"]
            _update_average(second_moment, squared_grad, beta2, scratch)
            _update_average(first_moment, grad, beta1, scratch)
            # Both bias corrections are folded into two numbers, which saves passes over the arrays.
            steps = float(step_counts[0])
            correction = math.sqrt(1 - beta2**steps)
            step_size = options["lr"] * correction / (1 - beta1**steps)
            epsilon = options["eps"] * correction
            direction = first_moment
        else:
            _update_average(second_moment, squared_grad, options["alpha"], scratch)
            step_size = options["lr"]
            epsilon = options["eps"]
            direction = grad
        # weights -= step_size * direction / (sqrt(second_moment) + epsilon), without a new array.
        np.sqrt(second_moment, out=scratch)
        scratch += epsilon
        np.divide(direction, scratch, out=scratch)
        scratch *= step_size
        weights -= scratch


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
