"""The action distributions of PPO and A2C, with their gradients. Arrays have a column for each sample."""

import math

import numpy as np

from seedbed.engines.fast.networks import Networks


class Categorical:
    """Gives the `log_prob` of each discrete action taken, and the mean `entropy`. It overwrites the logits."""

    def __init__(self, logits: np.ndarray, actions: np.ndarray) -> None:
        logits -= np.maximum.reduce(logits)
        self._probs = np.exp(logits)
        totals = np.add.reduce(self._probs)
        self._probs /= totals
        self._log_probs = np.subtract(logits, np.log(totals), out=logits)
        self._one_hot = actions == np.arange(len(logits), dtype=np.float32)[:, None]
        self._entropies = -np.add.reduce(self._probs * self._log_probs)
        self.log_prob = np.add.reduce(self._log_probs * self._one_hot)
        self.entropy = float(np.add.reduce(self._entropies)) / len(totals)

    def backward(self, log_prob_grad: np.ndarray, ent_coef: float) -> np.ndarray:
        """The gradient at the actor's output, for a loss that also holds -ent_coef × the mean entropy."""
        grad = (self._one_hot - self._probs) * log_prob_grad
        if ent_coef:
            grad += ent_coef / len(log_prob_grad) * self._probs * (self._log_probs + self._entropies)
        return grad


class Gaussian:
    """Gives the `log_prob` of each continuous action taken, and the `entropy`, which is the same in every state."""

    def __init__(self, means: np.ndarray, actions: np.ndarray, log_std: np.ndarray, log_std_grad: np.ndarray) -> None:
        self._log_std_grad = log_std_grad
        self._inverse_std = np.exp(-log_std)
        self._z_scores = (actions - means) * self._inverse_std
        self._squared_z_scores = np.square(self._z_scores)
        action_dim = len(means)
        log_normaliser = float(log_std.sum()) + action_dim * math.log(2 * math.pi) / 2
        self.log_prob = -0.5 * np.add.reduce(self._squared_z_scores) - log_normaliser
        self.entropy = log_normaliser + action_dim / 2

    def backward(self, log_prob_grad: np.ndarray, ent_coef: float) -> np.ndarray:
        """Fills `log_std_grad` and gives the gradient at the actor's output, for a loss with -ent_coef × entropy."""
        self._log_std_grad[:] = (self._squared_z_scores - 1).dot(log_prob_grad) - ent_coef
        return self._z_scores * self._inverse_std * log_prob_grad


def evaluate_actions(networks: Networks, features: np.ndarray, actions: np.ndarray) -> Categorical | Gaussian:
    """Runs the actor, and gives its distribution, evaluated at these actions."""
    output = networks.actor.forward(features)
    if networks.log_std is None:
        return Categorical(output, actions)
    return Gaussian(output, actions, networks.log_std, networks.grads[networks.policy.log_std])
