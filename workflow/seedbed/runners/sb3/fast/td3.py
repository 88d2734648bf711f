"""TD3's update. DDPG is TD3 with one critic, no delay and no noise on the target's actions."""

from typing import Any, NamedTuple

import numpy as np
from stable_baselines3 import DDPG, TD3
from torch import nn

from seedbed.runners.sb3.fast import off_policy
from seedbed.runners.sb3.fast.critics import ValueCritics
from seedbed.runners.sb3.fast.mlp import Mlp
from seedbed.runners.sb3.fast.parameters import Parameters, TrainedParameters, linear_layers, tensors_of
from seedbed.runners.sb3.fast.replay import Transitions


class _Td3Networks(NamedTuple):
    # Both give actions before the tanh.
    actor: Mlp
    actor_target: Mlp
    actor_parameters: TrainedParameters
    actor_target_parameters: Parameters
    critics: ValueCritics


class FastTD3(off_policy.FastOffPolicy[_Td3Networks], TD3):  # type: ignore[misc]
    """SB3's TD3 on the fast engine."""

    def _parts(self) -> list[Any]:
        modules = [self.actor, self.actor_target, self.critic, self.critic_target]
        return [*modules, self.actor.optimizer, self.critic.optimizer]

    def _build_networks(self) -> _Td3Networks:
        layers, target_layers = linear_layers(self.actor.mu), linear_layers(self.actor_target.mu)
        parameters = TrainedParameters(tensors_of(layers), self.actor.optimizer)
        targets = Parameters(tensors_of(target_layers))
        tanh = self.policy.activation_fn is nn.Tanh
        critics = ValueCritics(self.critic, self.critic_target, tanh, loss_weight=1.0, judges=1)
        return _Td3Networks(
            parameters.mlp(layers, tanh), targets.mlp(target_layers, tanh), parameters, targets, critics
        )

    def _act(self, networks: _Td3Networks, features: np.ndarray, deterministic: bool) -> np.ndarray:
        return np.tanh(networks.actor.forward(features))

    def _gradient_step(self, networks: _Td3Networks, batch: Transitions, step: int) -> dict[str, float]:
        critics = networks.critics
        action_size, samples = batch.actions.shape
        noise = off_policy.standard_normal(samples, action_size).T * self.target_policy_noise
        next_actions = np.tanh(networks.actor_target.forward(batch.next_features))
        next_actions += noise.clip(-self.target_noise_clip, self.target_noise_clip)
        next_actions.clip(-1, 1, out=batch.next_actions)
        metrics = {"critic_loss": critics.learn(batch, ent_coef=0.0)}
        if self._n_updates % self.policy_delay:
            return metrics

        actions = np.tanh(networks.actor.forward(batch.features), out=batch.new_actions)
        value = critics.value(batch)
        networks.actor.backward(batch.action_grad * (1 - actions * actions))
        networks.actor_parameters.step()

        critics.update_targets(self.tau)
        networks.actor_target_parameters.follow(networks.actor_parameters, self.tau)
        return metrics | {"actor_loss": -value}


class FastDDPG(FastTD3, DDPG):  # type: ignore[misc]
    """SB3's DDPG on the fast engine."""
