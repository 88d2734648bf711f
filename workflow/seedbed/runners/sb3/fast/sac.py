"""The update of SAC and of TQC, which differ only in their critics."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sb3_contrib import TQC
from stable_baselines3 import SAC
from torch import nn

from seedbed.runners.sb3.fast.critics import Critics, QuantileCritics, ValueCritics
from seedbed.runners.sb3.fast.kernels.sac import gradient_steps
from seedbed.runners.sb3.fast.off_policy import FastOffPolicy
from seedbed.runners.sb3.fast.optimizer_state import AdamState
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
    ent_coef: Any
    log_ent_coef: Any
    ent_coef_optimizer: Any
    ent_coef_tensor: Any
    target_entropy: Any
    target_update_interval: int

    def _critics(self, tanh: bool) -> Critics:
        raise NotImplementedError

    def _setup_model(self) -> None:
        """SB3 would give a learned entropy coefficient torch's own Adam, so it is told of a fixed one."""
        given = self.ent_coef
        if not str(given).startswith("auto"):
            super()._setup_model()
            return
        self.ent_coef = float(given.split("_")[1]) if "_" in given else 1.0
        assert self.ent_coef > 0, "ent_coef must start above 0."
        super()._setup_model()
        self.ent_coef = given
        self.log_ent_coef = vars(self).pop("ent_coef_tensor").log().reshape(1).detach().requires_grad_()
        self.ent_coef_optimizer = AdamState([self.log_ent_coef], lr=self.lr_schedule(1))

    def _parts(self) -> list[Any]:
        optimizers = [self.actor.optimizer, self.critic.optimizer, self.ent_coef_optimizer]
        return [self.actor, self.critic, self.critic_target, *optimizers]

    def _build_networks(self) -> _SacNetworks:
        tanh = self.policy.activation_fn is nn.Tanh
        actor = (SquashedStateDependentActor if self.use_sde else SquashedGaussianActor)(self.actor, tanh)
        log_ent_coef = None
        if self.ent_coef_optimizer is not None:
            log_ent_coef = TrainedParameters([self.log_ent_coef], self.ent_coef_optimizer)
        return _SacNetworks(actor, self._critics(tanh), log_ent_coef)

    def _act(self, networks: _SacNetworks, features: np.ndarray, deterministic: bool) -> np.ndarray:
        return networks.actor.act(features, deterministic)

    def _gradient_step(self, networks: _SacNetworks, batch: Transitions, step: int) -> dict[str, float]:
        actor, critics, log_ent_coef = networks
        samples = batch.size
        if self.use_sde:
            self._reset_noise(1)
        drawn, next_drawn = actor.draw(samples), actor.draw(samples)
        # The actor's backward pass is through its last forward pass, so the next observations go first.
        actor.sample(batch.next_features, next_drawn, batch.next_actions, batch.next_log_probs)
        actor.sample(batch.features, drawn, batch.new_actions, batch.log_probs)
        mean_log_prob = sum(batch.log_probs.tolist()) / samples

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

        metrics["critic_loss"] = critics.learn(batch, ent_coef)

        value = critics.value(batch)
        actor.backward(batch.action_grad, ent_coef / samples)
        actor.parameters.step()

        if step % self.target_update_interval == 0:
            critics.update_targets(self.tau)
        metrics["ent_coef"], metrics["actor_loss"] = ent_coef, ent_coef * mean_log_prob - value
        return metrics


class _CompiledSteps:
    """The gradient steps of a run that no callback watches, in one kernel. They have the bits of `_gradient_step`'s."""

    def __init__(self, networks: Any, batch: Transitions, target_entropy: float) -> None:
        actor, critics, log_ent_coef = networks
        self._log_ent_coef, self._target_entropy = log_ent_coef.weights, target_entropy
        self._draw = partial(actor.draw, batch.size)
        self._noise, self._settings = np.empty((2, batch.size, len(batch.actions))), np.empty(3)
        spans = (each.only_adam_span for each in (actor.parameters, critics.parameters, log_ent_coef))
        optimizers = [part for span in spans for part in (span[:5], span.adam_options())]
        passes = *actor.arguments(batch.size), *critics.arguments(batch.size)
        samples = batch.inputs, batch.next_inputs, batch.vectors, self._noise, self._settings
        self._steps = gradient_steps((*optimizers, float(target_entropy), *passes, *samples))

    @staticmethod
    def covers(networks: _SacNetworks) -> bool:
        trained = networks.actor.parameters, networks.critics.parameters, networks.log_ent_coef
        return type(networks.actor) is SquashedGaussianActor and all(each and each.only_adam_span for each in trained)

    def take(self, learning_rate: float, tau: float) -> dict[str, float]:
        logarithm, settings = self._log_ent_coef.item(), self._settings
        ent_coef = float(np.exp(logarithm))
        settings[0], settings[1], settings[2] = learning_rate, ent_coef, tau
        self._noise[0], self._noise[1] = self._draw(), self._draw()
        mean_log_prob, critic_loss, value = next(self._steps)
        return {
            "ent_coef_loss": logarithm * (-mean_log_prob - self._target_entropy),
            "critic_loss": critic_loss,
            "ent_coef": ent_coef,
            "actor_loss": ent_coef * mean_log_prob - value,
        }


class FastSAC(_SoftActorCritic, SAC):  # type: ignore[misc]
    """SB3's SAC on the fast engine."""

    __slots__ = ("_compiled",)

    def _build_networks(self) -> _SacNetworks:
        self._compiled: _CompiledSteps | None = None
        return super()._build_networks()

    def _gradient_step(self, networks: _SacNetworks, batch: Transitions, step: int) -> dict[str, float]:
        if not self._is_left_alone:
            self._compiled = None
        elif self._compiled is None and _CompiledSteps.covers(networks):
            self._compiled = _CompiledSteps(networks, batch, self.target_entropy)
        if self._compiled is None:
            return super()._gradient_step(networks, batch, step)
        return self._compiled.take(self._learning_rate, 0.0 if step % self.target_update_interval else self.tau)

    def _critics(self, tanh: bool) -> Critics:
        return ValueCritics(self.critic, self.critic_target, tanh, loss_weight=0.5, judges=None)


class FastTQC(_SoftActorCritic, TQC):  # type: ignore[misc]
    """sb3-contrib's TQC on the fast engine."""

    def _critics(self, tanh: bool) -> Critics:
        # A callback may change the number as training goes on.
        return QuantileCritics(self.critic, self.critic_target, tanh, lambda: self.top_quantiles_to_drop_per_net)
