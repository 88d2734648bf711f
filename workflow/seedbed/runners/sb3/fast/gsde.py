"""Generalised state-dependent exploration (gSDE): the noise is a random matrix times the actor's last hidden layer."""

from typing import Any

import numpy as np
from torch import Tensor

from seedbed.runners.sb3.fast.kernels.distributions import SQUASH_EPSILON
from seedbed.runners.sb3.fast.parameters import Parameters

_LARGEST_SQUASHED = 1 - np.finfo(np.float32).eps


class StateDependentNoise:
    """SB3's own distribution draws the matrices and keeps them, so that `reset_noise` works as ever."""

    def __init__(self, holder: Any, parameters: Parameters, log_std: Tensor) -> None:
        """`holder` is the torch module that has the distribution."""
        self._holder = holder
        self._log_std = parameters.view(parameters.weights, log_std)
        self._log_std_grad = parameters.view(parameters.grads, log_std)

    def matrix(self) -> np.ndarray:
        """The one that all samples share, with a row for each hidden unit."""
        return self._holder.action_dist.exploration_mat.detach().numpy()

    def noise(self, latent: np.ndarray) -> np.ndarray:
        """What to add to the means. As in SB3, each of several envs has a matrix of its own."""
        matrices = self._holder.action_dist.exploration_matrices
        if latent.shape[1] == 1 or latent.shape[1] != len(matrices):
            return self.matrix().T.dot(latent)
        return (latent.T[:, None] @ matrices.detach().numpy())[:, 0].T

    def stds(self, latent: np.ndarray) -> np.ndarray:
        """The standard deviation of each action. It keeps what `backward` needs."""
        distribution = self._holder.action_dist
        log_std = self._log_std
        matrix_stds = np.exp(log_std)
        # The slope of the logarithm of those, against the parameter.
        self._slopes: Any = 1
        if distribution.use_expln:
            grown = 1 + np.maximum(log_std, 0) + distribution.epsilon
            matrix_stds = np.where(log_std > 0, np.log(grown) + 1, matrix_stds)
            self._slopes = np.where(log_std > 0, 1 / (grown * matrix_stds), 1)
        self._matrix_variances = np.square(matrix_stds)
        if not distribution.full_std:
            self._matrix_variances = self._matrix_variances.repeat(distribution.action_dim, axis=1)
        self._latent, self._squared_latent = latent, np.square(latent)
        self._variances = self._matrix_variances.T.dot(self._squared_latent) + distribution.epsilon
        return np.sqrt(self._variances)

    def backward(self, log_std_grad: np.ndarray, noise_grad: np.ndarray | None = None) -> None:
        """Fills the parameter's gradient from those at the logarithms of `stds` and at the shared matrix's noise."""
        grad = self._matrix_variances * self._squared_latent.dot((log_std_grad / self._variances).T)
        if noise_grad is not None:
            grad += self.matrix() * self._latent.dot(noise_grad.T)
        grad *= self._slopes
        self._log_std_grad[:] = grad if self._holder.action_dist.full_std else grad.sum(axis=1, keepdims=True)

    def latent_grad(self, log_std_grad: np.ndarray, noise_grad: np.ndarray) -> np.ndarray:
        """The gradient at the hidden layer, from the same two."""
        through_stds = self._latent * self._matrix_variances.dot(log_std_grad / self._variances)
        return through_stds + self.matrix().dot(noise_grad)


def unsquash(actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Undoes tanh as SB3 does. Also gives what the squashing takes off each sample's log-probability."""
    inside = actions.clip(-_LARGEST_SQUASHED, _LARGEST_SQUASHED)
    return np.arctanh(inside), np.log(1 - np.square(inside) + SQUASH_EPSILON).sum(axis=0)


def is_saturated(actions: np.ndarray) -> np.ndarray:
    """Where `unsquash` clips, and so passes no gradient."""
    return np.abs(actions) > _LARGEST_SQUASHED
