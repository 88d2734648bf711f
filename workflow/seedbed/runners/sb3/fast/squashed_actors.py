"""The actors of SAC and TQC, whose actions pass through a tanh. Matrices have a column for each sample."""

from typing import Any, Protocol

import numpy as np

from seedbed.runners.sb3.fast import off_policy
from seedbed.runners.sb3.fast.gsde import StateDependentNoise, is_saturated, unsquash
from seedbed.runners.sb3.fast.kernels import distributions as kernels
from seedbed.runners.sb3.fast.kernels.compiling import NO_MATRIX
from seedbed.runners.sb3.fast.parameters import TrainedParameters, linear_layers, tensors_of


class SquashedActor(Protocol):
    parameters: TrainedParameters

    def act(self, features: np.ndarray, deterministic: bool) -> np.ndarray:
        """Draws actions, or returns the likeliest."""

    def draw(self, samples: int) -> Any:
        """The random part of one call of `sample`."""

    def sample(self, features: np.ndarray, drawn: Any, actions: np.ndarray, log_probs: np.ndarray) -> None:
        """Fills in actions and their log-probabilities."""

    def backward(self, action_grad: np.ndarray, log_prob_grad: float) -> None:
        """Fills the gradients after `sample`, from those at its actions and at each of its log-probabilities."""


class SquashedGaussianActor:
    """Its two heads act as one layer, with the means above the log standard deviations."""

    def __init__(self, actor: Any, tanh: bool) -> None:
        hidden = linear_layers(actor.latent_pi)
        heads = [actor.mu.weight, actor.log_std.weight, actor.mu.bias, actor.log_std.bias]
        self.parameters = TrainedParameters(tensors_of(hidden) + heads, actor.optimizer)
        self._mlp = self.parameters.mlp([*hidden, actor.mu], tanh, heads=2)
        self._action_size = actor.mu.out_features
        self._heads = NO_MATRIX

    def act(self, features: np.ndarray, deterministic: bool) -> np.ndarray:
        heads = self._mlp.forward(features)
        actions = heads[: self._action_size]
        if deterministic:
            return np.tanh(actions)
        # The actions take the place of their means, and the log-probabilities that of a row which has been read.
        kernels.sample_squashed_gaussian(heads, self.draw(features.shape[1]), actions, heads[-1])
        return actions

    def draw(self, samples: int) -> np.ndarray:
        return off_policy.standard_normal(samples, self._action_size)

    def arguments(self, samples: int) -> tuple[np.ndarray, ...]:
        """What a kernel needs for its passes: the widths, the tape, the scratch and room for the heads."""
        widths, _, _, tape = self._mlp.arguments(samples)
        return widths, tape, self._mlp.scratch, np.empty((2 * self._action_size, samples), np.float32)

    def sample(self, features: np.ndarray, drawn: np.ndarray, actions: np.ndarray, log_probs: np.ndarray) -> None:
        if self._heads.shape[1] != len(drawn):
            self._heads = np.empty((2 * self._action_size, len(drawn)), np.float32)
        self._sampled = self._mlp.forward(features, self._heads), drawn, actions
        kernels.sample_squashed_gaussian(*self._sampled, log_probs)

    def backward(self, action_grad: np.ndarray, log_prob_grad: float) -> None:
        kernels.squashed_gaussian_backward(*self._sampled, action_grad, log_prob_grad)
        self._mlp.backward(self._heads)


class SquashedStateDependentActor:
    """With gSDE. Unlike in PPO, the gradient also passes through the noise into the MLP."""

    def __init__(self, actor: Any, tanh: bool) -> None:
        layers = linear_layers(actor.latent_pi, actor.mu)
        self.parameters = TrainedParameters([*tensors_of(layers), actor.log_std], actor.optimizer)
        self._mlp = self.parameters.mlp(layers, tanh)
        self._noise = StateDependentNoise(actor, self.parameters, actor.log_std)
        self._mean_limit = actor.clip_mean if actor.clip_mean > 0 else np.inf

    def _means(self, features: np.ndarray) -> np.ndarray:
        return self._mlp.forward(features).clip(-self._mean_limit, self._mean_limit)

    def act(self, features: np.ndarray, deterministic: bool) -> np.ndarray:
        unsquashed = self._means(features)
        if not deterministic:
            unsquashed += self._noise.noise(self._mlp.latent())
        return np.tanh(unsquashed)

    def draw(self, samples: int) -> None:
        """Nothing, since `reset_noise` has drawn the matrix."""

    def sample(self, features: np.ndarray, drawn: None, actions: np.ndarray, log_probs: np.ndarray) -> None:
        means = self._means(features)
        latent = self._mlp.latent()
        self._actions = np.tanh(means + self._noise.matrix().T.dot(latent), out=actions)
        unsquashed, corrections = unsquash(self._actions)
        self._evaluated = means, self._noise.stds(latent), unsquashed
        kernels.gaussian(*self._evaluated, log_probs)
        log_probs -= corrections

    def backward(self, action_grad: np.ndarray, log_prob_grad: float) -> None:
        actions, means = self._actions, self._evaluated[0]
        mean_grad, log_std_grad = np.empty_like(means), np.zeros_like(means)
        log_prob_grads = np.full(means.shape[1], log_prob_grad, np.float32)
        kernels.gaussian_backward(*self._evaluated, log_prob_grads, 0.0, mean_grad, log_std_grad)

        # The draw moves the action, the Gaussian's density at it, and the correction for the squashing.
        slopes = 1 - actions * actions
        through_log_prob = log_prob_grad * 2 * actions * slopes / (slopes + kernels.SQUASH_EPSILON) - mean_grad
        noise_grad = action_grad * slopes + through_log_prob * ~is_saturated(actions)
        mean_grad += noise_grad
        mean_grad *= np.abs(means) < self._mean_limit
        self._noise.backward(log_std_grad, noise_grad)
        self._mlp.backward(mean_grad, self._noise.latent_grad(log_std_grad, noise_grad))
