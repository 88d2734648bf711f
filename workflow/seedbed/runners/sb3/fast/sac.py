"""The update of SAC and of TQC, which differ only in their critics."""

from typing import Any, NamedTuple

import numpy as np
from sb3_contrib import TQC
from stable_baselines3 import SAC
from torch import nn

from seedbed.runners.sb3.fast.critics import Critics
from seedbed.runners.sb3.fast.kernels.losses import move_highest_last, quantile_huber
from seedbed.runners.sb3.fast.kernels.transitions import mean_of_lowest
from seedbed.runners.sb3.fast.off_policy import FastOffPolicy
from seedbed.runners.sb3.fast.parameters import TrainedParameters
from seedbed.runners.sb3.fast.replay import Transitions
from seedbed.runners.sb3.fast.squashed_actors import SquashedActor, SquashedGaussianActor, SquashedStateDependentActor


class _SacNetworks(NamedTuple):
    actor: SquashedActor
    critics: Critics
    # None if the coefficient is fixed.
    log_ent_coef: TrainedParameters | None


class _SoftActorCritic(FastOffPolicy[_SacNetworks]):
    # Set by SB3's class.
    actor: Any
    critic: Any
    critic_target: Any
    log_ent_coef: Any
    ent_coef_optimizer: Any
    ent_coef_tensor: Any
    target_entropy: Any
    target_update_interval: int

    def _update_critics(self, critics: Critics, batch: Transitions, next_actions: np.ndarray, bonuses: Any) -> float:
        """Takes the critics' step, and returns their loss. `bonuses` are the next actions' rewards for entropy."""
        raise NotImplementedError

    def _value(self, outputs: np.ndarray) -> float:
        """What the actor maximises, from the critics' outputs. It overwrites them with the gradient of its loss."""
        raise NotImplementedError

    def _parts(self) -> list[Any]:
        optimizers = [self.actor.optimizer, self.critic.optimizer, self.ent_coef_optimizer]
        return [self.actor, self.critic, self.critic_target, *optimizers]

    def _build_networks(self) -> _SacNetworks:
        tanh = self.policy.activation_fn is nn.Tanh
        actor = (SquashedStateDependentActor if self.use_sde else SquashedGaussianActor)(self.actor, tanh)
        log_ent_coef = None
        if self.ent_coef_optimizer is not None:
            log_ent_coef = TrainedParameters([self.log_ent_coef], self.ent_coef_optimizer)
        return _SacNetworks(actor, Critics(self.critic, self.critic_target, tanh), log_ent_coef)

    def _act(self, networks: _SacNetworks, features: np.ndarray, deterministic: bool) -> np.ndarray:
        return networks.actor.act(features, deterministic)

    def _gradient_step(self, networks: _SacNetworks, batch: Transitions, step: int) -> dict[str, float]:
        actor, critics, log_ent_coef = networks
        samples = len(batch.rewards)
        if self.use_sde:
            self._reset_noise(1)
        drawn, next_drawn = actor.draw(samples), actor.draw(samples)
        # The actor's backward pass is through its last forward pass, so the next observations go first.
        next_actions, next_log_probs = actor.sample(batch.next_features, next_drawn)
        actions, log_probs = actor.sample(batch.features, drawn)
        mean_log_prob = sum(log_probs.tolist()) / samples

        metrics = {}
        if log_ent_coef is None:
            ent_coef = self.ent_coef_tensor.item()
        else:
            logarithm = log_ent_coef.weights.item()
            ent_coef = float(np.exp(logarithm))
            entropy_surplus = -mean_log_prob - self.target_entropy
            metrics["ent_coef_loss"] = logarithm * entropy_surplus
            log_ent_coef.grads[0] = entropy_surplus
            log_ent_coef.step()

        metrics["critic_loss"] = self._update_critics(critics, batch, next_actions, -ent_coef * next_log_probs)

        outputs = critics.outputs(batch.features, actions)
        value = self._value(outputs)
        actor.backward(critics.action_grad(outputs, actions), ent_coef / samples)
        actor.parameters.step()

        if step % self.target_update_interval == 0:
            critics.update_targets(self.tau)
        return metrics | {"ent_coef": ent_coef, "actor_loss": ent_coef * mean_log_prob - value}


class FastSAC(_SoftActorCritic, SAC):  # type: ignore[misc]
    """SB3's SAC on the fast engine."""

    def _update_critics(self, critics: Critics, batch: Transitions, next_actions: np.ndarray, bonuses: Any) -> float:
        targets = batch.td_targets(critics.target_outputs(batch.next_features, next_actions) + bonuses)
        return critics.regress(batch, targets, weight=0.5)

    def _value(self, outputs: np.ndarray) -> float:
        return mean_of_lowest(outputs, -1.0)


class FastTQC(_SoftActorCritic, TQC):  # type: ignore[misc]
    """sb3-contrib's TQC on the fast engine."""

    def _update_critics(self, critics: Critics, batch: Transitions, next_actions: np.ndarray, bonuses: Any) -> float:
        count = len(critics.trained)
        next_quantiles = critics.target_outputs(batch.next_features, next_actions)
        dropped = count * self.top_quantiles_to_drop_per_net
        move_highest_last(next_quantiles, dropped)
        targets = batch.rewards + batch.discounts * (next_quantiles[: len(next_quantiles) - dropped] + bonuses)

        inputs = np.concatenate([batch.features, batch.actions])
        loss = 0.0
        for critic in critics.trained:
            quantiles = critic.forward(inputs)
            loss += quantile_huber(quantiles, targets, 1 / count) / count
            critic.backward(quantiles)
        critics.parameters.step()
        return loss

    def _value(self, outputs: np.ndarray) -> float:
        value = float(outputs.mean())
        outputs.fill(-1 / outputs.size)
        return value
