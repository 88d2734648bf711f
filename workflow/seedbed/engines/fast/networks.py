"""An SB3 MLP policy and its optimiser, in NumPy.

All weights lie in one flat array, and torch's tensors become views of it. So the torch policy is always current,
and `save`, `predict` and checkpoints need no help.
"""

import inspect
import math
from typing import Any

import numpy as np
import torch
from torch import nn

from seedbed.engines.fast.tower import Layer, Tower, aligned_zeros


class _StateOnly(torch.optim.Optimizer):
    """Holds an optimiser's state and never steps, so it can skip the guards that import torch's compiler (1.5 s)."""

    add_param_group = inspect.unwrap(torch.optim.Optimizer.add_param_group)
    state_dict = inspect.unwrap(torch.optim.Optimizer.state_dict)
    load_state_dict = inspect.unwrap(torch.optim.Optimizer.load_state_dict)


class AdamState(_StateOnly, torch.optim.Adam):
    pass


class RmspropState(_StateOnly, torch.optim.RMSprop):
    pass


STATE_CLASSES: dict[type, type] = {torch.optim.Adam: AdamState, torch.optim.RMSprop: RmspropState}


class Places:
    """Where tensors lie in memory. NumPy's views of them go stale when a callback assigns to their `data`."""

    def __init__(self, tensors: list[Any]) -> None:
        self.tensors, self.addresses = tensors, [each.data_ptr() for each in tensors]

    def hold(self) -> bool:
        return [each.data_ptr() for each in self.tensors] == self.addresses


class Networks:
    def __init__(self, policy: Any) -> None:
        self.policy, self.optimizer = policy, policy.optimizer
        parameters = list(policy.parameters())
        self.adam = isinstance(self.optimizer, torch.optim.Adam)
        names = ("exp_avg", "exp_avg_sq") if self.adam else ("square_avg",)
        size = sum(each.numel() for each in parameters)
        self.weights, self.grad, self.scratch, *self.moments = (
            aligned_zeros(1, size)[0] for _ in range(3 + len(names))
        )
        self.steps = np.zeros(len(parameters), np.float32)
        weights, self.grads, start = {}, {}, 0
        for index, each in enumerate(parameters):
            place, state = slice(start, start + each.numel()), self.optimizer.state[each]
            each.data = _moved(each.data, self.weights[place].reshape(each.shape))
            for name, moment in zip(names, self.moments, strict=True):
                state[name] = _moved(state.get(name), moment[place].reshape(each.shape))
            state["step"] = _moved(state.get("step"), self.steps[index, ...])
            weights[each], self.grads[each] = (flat[place].reshape(each.shape) for flat in (self.weights, self.grad))
            start = place.stop
        self.state, self.places = self.optimizer.state, Places(parameters)

        def tower(hidden: Any, head: nn.Linear) -> Tower:
            pairs = [(linear.weight, linear.bias) for linear in [*hidden[::2], head]]
            layers = [Layer(weights[w], weights[b], self.grads[w], self.grads[b]) for w, b in pairs]
            return Tower(layers, tanh=policy.activation_fn is nn.Tanh)

        self.actor = tower(policy.mlp_extractor.policy_net, policy.action_net)
        self.critic = tower(policy.mlp_extractor.value_net, policy.value_net)
        self.log_std = weights[policy.log_std][:, None] if hasattr(policy, "log_std") else None

    def serves(self, policy: Any) -> bool:
        """A restore brings a new policy, and `set_parameters` a new optimiser state."""
        return policy is self.policy and policy.optimizer.state is self.state and self.places.hold()

    def step(self, max_grad_norm: float) -> None:
        """Clips the gradient's norm and takes a step of Adam or RMSprop, as torch defines them."""
        grad, scratch, group = self.grad, self.scratch, self.optimizer.param_groups[0]
        if (shrink := max_grad_norm / (math.sqrt(grad.dot(grad)) + 1e-6)) < 1:
            grad *= shrink
        self.steps += 1
        rate, epsilon, direction, squares = group["lr"], group["eps"], grad, self.moments[-1]
        decay = group["betas"][1] if self.adam else group["alpha"]
        _blend(squares, np.square(grad, out=scratch), 1 - decay, scratch)
        if self.adam:
            direction, momentum, steps = self.moments[0], group["betas"][0], float(self.steps[0])
            _blend(direction, grad, 1 - momentum, scratch)
            correction = math.sqrt(1 - decay**steps)
            rate, epsilon = rate * correction / (1 - momentum**steps), epsilon * correction
        np.sqrt(squares, out=scratch)
        scratch += epsilon
        np.divide(direction, scratch, out=scratch)
        scratch *= rate
        self.weights -= scratch


def _blend(average: np.ndarray, new: np.ndarray, share: float, scratch: np.ndarray) -> None:
    np.subtract(new, average, out=scratch)
    scratch *= share
    average += scratch


def _moved(tensor: torch.Tensor | None, view: np.ndarray) -> torch.Tensor:
    if tensor is not None:
        view[...] = tensor.numpy()
    return torch.from_numpy(view)


class Categorical:
    def __init__(self, logits: np.ndarray, actions: np.ndarray, _networks: Networks) -> None:
        logits -= np.maximum.reduce(logits)
        self.chances = np.exp(logits)
        total = np.add.reduce(self.chances)
        self.chances /= total
        self.logs = np.subtract(logits, np.log(total), out=logits)
        self.chosen = actions == np.arange(len(logits), dtype=np.float32)[:, None]
        self.log_prob = np.add.reduce(self.logs * self.chosen)
        self.entropies = -np.add.reduce(self.chances * self.logs)
        self.entropy = float(np.add.reduce(self.entropies)) / len(total)

    def backward(self, log_prob_grad: np.ndarray, ent_coef: float) -> np.ndarray:
        """The gradient at the actor's output, for a loss that also holds -ent_coef × the mean entropy."""
        grad = (self.chosen - self.chances) * log_prob_grad
        if ent_coef:
            grad += ent_coef / len(log_prob_grad) * self.chances * (self.logs + self.entropies)
        return grad


class Gaussian:
    def __init__(self, means: np.ndarray, actions: np.ndarray, networks: Networks) -> None:
        assert networks.log_std is not None
        self.log_std_grad = networks.grads[networks.policy.log_std]
        self.precision = np.exp(-networks.log_std)
        self.deviations = (actions - means) * self.precision
        self.squares = np.square(self.deviations)
        constant = float(networks.log_std.sum()) + len(means) * math.log(2 * math.pi) / 2
        self.log_prob = -0.5 * np.add.reduce(self.squares) - constant
        self.entropy = constant + len(means) / 2

    def backward(self, log_prob_grad: np.ndarray, ent_coef: float) -> np.ndarray:
        self.log_std_grad[:] = (self.squares - 1).dot(log_prob_grad) - ent_coef
        return self.deviations * self.precision * log_prob_grad
