"""The Q-networks of SAC, TQC, TD3 and DDPG, with their targets. Each takes the features above the actions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from seedbed.runners.sb3.fast.kernels import critics as kernels
from seedbed.runners.sb3.fast.kernels.huber_losses import move_highest_last, quantile_huber
from seedbed.runners.sb3.fast.mlp import aligned_zeros
from seedbed.runners.sb3.fast.parameters import Parameters, TrainedParameters, linear_layers, tensors_of
from seedbed.runners.sb3.fast.replay import Transitions


class Critics:
    """What both kinds share."""

    def __init__(self, critic: Any, critic_target: Any) -> None:
        self.parameters = TrainedParameters(tensors_of(linear_layers(*critic.q_networks)), critic.optimizer)
        self._target_parameters = Parameters(tensors_of(linear_layers(*critic_target.q_networks)))

    def learn(self, batch: Transitions, ent_coef: float) -> float:
        """Takes a step, and returns the loss. The batch has the next actions, with their log-probabilities."""
        raise NotImplementedError

    def value(self, batch: Transitions) -> float:
        """The value of the batch's new actions, which replace its own. It fills in the gradient of minus that."""
        raise NotImplementedError

    def update_targets(self, tau: float) -> None:
        self._target_parameters.follow(self.parameters, tau)


class ValueCritics(Critics):
    """Each gives one value, and the lowest counts."""

    def __init__(self, critic: Any, critic_target: Any, tanh: bool, loss_weight: float, judges: int | None) -> None:
        """:param judges: how many of them the actor heeds. None stands for all."""
        super().__init__(critic, critic_target)
        self._tanh, self._loss_weight, self._judges = tanh, loss_weight, judges
        self._widths = np.array([*(layer.in_features for layer in linear_layers(critic.q_networks[0])), 1], np.int64)
        flat = self.parameters.weights, self.parameters.grads, self._target_parameters.weights
        self._weights, self._grads, self._target_weights = (each.reshape(len(critic.q_networks), -1) for each in flat)
        self._make_room(1)

    def _make_room(self, samples: int) -> None:
        hidden = self._widths[1:-1].tolist()
        tapes = aligned_zeros(len(self._weights), sum(hidden) * samples)
        self._network = self._widths, self._tanh, self._weights, tapes, aligned_zeros(max(hidden, default=0) * samples)
        self._values = aligned_zeros(len(self._weights), samples)

    def arguments(self, samples: int) -> tuple[Any, bool, Any, Any, Any, Any, Any]:
        """What a kernel needs for their passes and their targets'."""
        if samples != self._values.shape[1]:
            self._make_room(samples)
        return *self._network, self._values, self._target_weights

    def learn(self, batch: Transitions, ent_coef: float) -> float:
        samples = batch.inputs, batch.next_inputs, batch.rewards, batch.discounts, batch.next_log_probs, batch.targets
        loss = kernels.td_gradients(*self.arguments(batch.size), *samples, ent_coef, self._loss_weight, self._grads)
        self.parameters.step()
        return loss

    def value(self, batch: Transitions) -> float:
        batch.actions[:] = batch.new_actions
        return kernels.lowest_value(*self._network, self._values[: self._judges], batch.inputs, batch.action_grad)


class QuantileCritics(Critics):
    """TQC's. Each gives a row for each quantile."""

    def __init__(self, critic: Any, critic_target: Any, tanh: bool, dropped_per_critic: Callable[[], int]) -> None:
        super().__init__(critic, critic_target)
        self._trained = [self.parameters.mlp(linear_layers(each), tanh) for each in critic.q_networks]
        self._targets = [self._target_parameters.mlp(linear_layers(each), tanh) for each in critic_target.q_networks]
        self._dropped_per_critic = dropped_per_critic

    def learn(self, batch: Transitions, ent_coef: float) -> float:
        count = len(self._trained)
        next_quantiles = np.concatenate([target.forward(batch.next_inputs) for target in self._targets])
        dropped = count * self._dropped_per_critic()
        move_highest_last(next_quantiles, dropped)
        next_values = next_quantiles[: len(next_quantiles) - dropped] - ent_coef * batch.next_log_probs
        targets = batch.rewards + batch.discounts * next_values
        loss = 0.0
        for critic in self._trained:
            quantiles = critic.forward(batch.inputs)
            loss += quantile_huber(quantiles, targets, 1 / count) / count
            critic.backward(quantiles)
        self.parameters.step()
        return loss

    def value(self, batch: Transitions) -> float:
        batch.actions[:] = batch.new_actions
        batch.action_grad.fill(0)
        count, value = len(self._trained), 0.0
        for critic in self._trained:
            quantiles = critic.forward(batch.inputs)
            value += float(quantiles.mean()) / count
            quantiles.fill(-1 / (count * quantiles.size))
            kernels.add_input_grad(*critic.arguments(quantiles.shape[1]), critic.scratch, quantiles, batch.action_grad)
        return value
