"""DQN's update."""

from typing import Any, NamedTuple

import numpy as np
from stable_baselines3 import DQN
from torch import nn

from seedbed.runners.sb3.fast.kernels.huber_losses import huber
from seedbed.runners.sb3.fast.kernels.transitions import td_targets
from seedbed.runners.sb3.fast.mlp import Mlp
from seedbed.runners.sb3.fast.off_policy import FastOffPolicy
from seedbed.runners.sb3.fast.parameters import Parameters, TrainedParameters, linear_layers, tensors_of
from seedbed.runners.sb3.fast.replay import Transitions


class _DqnNetworks(NamedTuple):
    q_net: Mlp
    target: Mlp
    parameters: TrainedParameters
    target_parameters: Parameters


class FastDQN(FastOffPolicy[_DqnNetworks], DQN):  # type: ignore[misc]
    """SB3's DQN on the fast engine."""

    def _parts(self) -> list[Any]:
        return [self.q_net, self.q_net_target, self.policy.optimizer]

    def _build_networks(self) -> _DqnNetworks:
        layers, target_layers = linear_layers(self.q_net.q_net), linear_layers(self.q_net_target.q_net)
        parameters = TrainedParameters(tensors_of(layers), self.policy.optimizer)
        targets = Parameters(tensors_of(target_layers))
        tanh = self.policy.activation_fn is nn.Tanh
        return _DqnNetworks(parameters.mlp(layers, tanh), targets.mlp(target_layers, tanh), parameters, targets)

    def _act(self, networks: _DqnNetworks, features: np.ndarray, deterministic: bool) -> np.ndarray:
        if not deterministic and np.random.rand() < self.exploration_rate:
            return np.array([self.action_space.sample() for _ in range(features.shape[1])])
        return networks.q_net.forward(features).argmax(axis=0)

    def _explore(self, networks: _DqnNetworks, action_noise: Any) -> tuple[np.ndarray, np.ndarray]:
        actions = self._act(networks, self.features.columns(self._last_obs, self.n_envs), deterministic=False)
        return actions, actions

    def _gradient_step(self, networks: _DqnNetworks, batch: Transitions, step: int) -> dict[str, float]:
        td_targets(networks.target.forward(batch.next_features), True, batch.rewards, batch.discounts, batch.targets)
        q_values = networks.q_net.forward(batch.features)
        loss = huber(q_values, batch.actions, batch.targets)
        networks.q_net.backward(q_values)
        networks.parameters.step(self.max_grad_norm)
        return {"loss": loss}
