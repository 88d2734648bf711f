"""The Q-networks of SAC, TQC, TD3 and DDPG, with their targets."""

from typing import Any

import numpy as np

from seedbed.runners.sb3.fast.kernels.compiling import NO_VECTOR
from seedbed.runners.sb3.fast.kernels.losses import squared_error
from seedbed.runners.sb3.fast.mlp import Mlp
from seedbed.runners.sb3.fast.parameters import Parameters, TrainedParameters, linear_layers, tensors_of
from seedbed.runners.sb3.fast.replay import Transitions


class Critics:
    """Each takes the features above the actions, and returns a row of values or several rows of quantiles."""

    def __init__(self, critic: Any, critic_target: Any, tanh: bool) -> None:
        self.parameters = TrainedParameters(tensors_of(linear_layers(*critic.q_networks)), critic.optimizer)
        self._target_parameters = Parameters(tensors_of(linear_layers(*critic_target.q_networks)))
        self.trained = [self.parameters.mlp(linear_layers(each), tanh) for each in critic.q_networks]
        self._targets = [self._target_parameters.mlp(linear_layers(each), tanh) for each in critic_target.q_networks]

    def outputs(self, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The rows of all critics."""
        return _outputs(self.trained, features, actions)

    def target_outputs(self, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The rows of all target networks."""
        return _outputs(self._targets, features, actions)

    def action_grad(self, output_grad: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The gradient at the actions that `outputs` took, from that at its rows."""
        grad = np.zeros(actions.shape, np.float32)
        rows = len(output_grad) // len(self.trained)
        for index, critic in enumerate(self.trained):
            critic.add_input_grad(output_grad[index * rows : (index + 1) * rows], grad)
        return grad

    def regress(self, batch: Transitions, targets: np.ndarray, weight: float) -> float:
        """Takes a step on `weight` × the sum of the critics' mean squared errors, and returns that loss."""
        inputs = np.concatenate((batch.features, batch.actions))
        values = np.empty((1, len(targets)), np.float32)
        loss = 0.0
        for critic in self.trained:
            loss += squared_error(critic.forward(inputs, values), targets, weight, NO_VECTOR, 0.0)
            critic.backward(values)
        self.parameters.step()
        return weight * loss

    def update_targets(self, tau: float) -> None:
        self._target_parameters.follow(self.parameters, tau)


def _outputs(networks: list[Mlp], features: np.ndarray, actions: np.ndarray) -> np.ndarray:
    inputs = np.concatenate((features, actions))
    rows = networks[0].widths[-1]
    outputs = np.empty((len(networks) * rows, inputs.shape[1]), np.float32)
    for index, network in enumerate(networks):
        network.forward(inputs, outputs[index * rows : (index + 1) * rows])
    return outputs
