"""The actors of PPO and A2C: an MLP, and the distribution that its output sets.

`act` takes a row for each sample, and gives actions in the shape of their space. All other matrices have a column for
each sample.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from stable_baselines3.common.distributions import DiagGaussianDistribution, StateDependentNoiseDistribution

from seedbed.runners.sb3.fast.gsde import StateDependentNoise, unsquash
from seedbed.runners.sb3.fast.kernels import acting, categorical
from seedbed.runners.sb3.fast.kernels import distributions as kernels
from seedbed.runners.sb3.fast.kernels.compiling import NO_MATRIX
from seedbed.runners.sb3.fast.mlp import Mlp
from seedbed.runners.sb3.fast.parameters import Parameters

_NO_DRAWS = np.empty((0, 0))


class Actor(Protocol):
    """`masks` is empty unless some actions are forbidden."""

    def draws(self, steps: int, count: int) -> np.ndarray:
        """The random numbers that `act` needs at each of some steps, for `count` samples."""

    def act(self, rows: np.ndarray, masks: np.ndarray, draws: np.ndarray | None) -> np.ndarray:
        """The actions that one step's draws pick, or without those the likeliest."""

    def evaluate(self, features: np.ndarray, actions: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, float]:
        """The log-probability of each action, and the mean entropy."""

    def backward(self, log_prob_grad: np.ndarray, ent_coef: float) -> None:
        """Fills the gradients after `evaluate`, for a loss that also has -ent_coef × the mean entropy."""


def build_actor(policy: Any, parameters: Parameters, mlp: Mlp) -> Actor:
    """The actor that stands for a torch policy's."""
    distribution, shape = policy.action_dist, policy.action_space.shape
    if isinstance(distribution, StateDependentNoiseDistribution):
        noise = StateDependentNoise(policy, parameters, policy.log_std)
        return StateDependentActor(mlp, shape, noise, is_squashed=policy.squash_output)
    if isinstance(distribution, DiagGaussianDistribution):
        views = (parameters.view(flat, policy.log_std)[:, None] for flat in (parameters.weights, parameters.grads))
        return GaussianActor(mlp, shape, *views)
    return CategoricalActor(mlp, shape, getattr(distribution, "action_dims", [mlp.widths[-1]]))


class KernelActor:
    """Acts through the kernels of `acting`."""

    def __init__(self, mlp: Mlp, shape: tuple[int, ...], sizes: Any = (), log_stds: np.ndarray = NO_MATRIX) -> None:
        self._mlp = mlp
        self._shape = shape
        self._sizes = np.array(sizes, np.int64)
        self._log_stds = log_stds
        self.output_size = mlp.widths[-1]
        self.dtype = np.dtype(np.int64 if len(sizes) else np.float32)
        self._make_room(1)

    def bind(self, kernel: Callable[..., Any], count: int, *arrays: np.ndarray) -> Callable[..., Any]:
        """One of those kernels for so many samples, with this actor and the arrays filled in."""
        return self._mlp.bind(kernel, count, self._sizes, self._log_stds, *arrays)

    def _make_room(self, count: int) -> None:
        self._actions = np.empty((count, *self._shape), np.float32)
        outputs = np.empty((self.output_size, count), np.float32)
        self._act = self.bind(acting.act, count, outputs, self._actions.reshape(count, -1))

    def act(self, rows: np.ndarray, masks: np.ndarray, draws: np.ndarray | None) -> np.ndarray:
        if len(rows) != len(self._actions):
            self._make_room(len(rows))
        self._act(rows, masks, _NO_DRAWS if draws is None else draws)
        return self._actions.astype(self.dtype)

    def evaluate(self, features: np.ndarray, actions: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, float]:
        return self.evaluate_outputs(self._mlp.forward(features), actions, masks)

    def evaluate_outputs(self, outputs: np.ndarray, actions: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, float]:
        """The same from the MLP's outputs, which it may overwrite."""
        raise NotImplementedError


class CategoricalActor(KernelActor):
    """For Discrete and MultiDiscrete actions. `sizes` has the number of choices in each part of an action."""

    def draws(self, steps: int, count: int) -> np.ndarray:
        return np.random.random((steps, count, len(self._sizes)))

    def evaluate_outputs(self, outputs: np.ndarray, actions: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, float]:
        probs, entropies = np.empty_like(outputs), np.empty_like(actions)
        log_probs = np.empty(outputs.shape[1], np.float32)
        self._evaluated = outputs, self._sizes, masks, actions, probs, entropies
        return log_probs, categorical.evaluate(*self._evaluated, log_probs)

    def backward(self, log_prob_grad: np.ndarray, ent_coef: float) -> None:
        categorical.backward(*self._evaluated, log_prob_grad, ent_coef)
        self._mlp.backward(self._evaluated[0])


class GaussianActor(KernelActor):
    """For Box actions, with the same standard deviations in every state. Those and their gradients are columns."""

    def __init__(self, mlp: Mlp, shape: tuple[int, ...], log_stds: np.ndarray, log_std_grad: np.ndarray) -> None:
        super().__init__(mlp, shape, log_stds=log_stds)
        self._log_std_grad = log_std_grad

    def draws(self, steps: int, count: int) -> np.ndarray:
        return np.random.standard_normal((steps, count, len(self._log_stds)))

    def evaluate_outputs(self, outputs: np.ndarray, actions: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, float]:
        log_probs = np.empty(outputs.shape[1], np.float32)
        self._evaluated = outputs, np.exp(self._log_stds), actions
        return log_probs, kernels.gaussian(*self._evaluated, log_probs)

    def backward(self, log_prob_grad: np.ndarray, ent_coef: float) -> None:
        mean_grad = np.empty_like(self._evaluated[0])
        self._log_std_grad.fill(0)
        kernels.gaussian_backward(*self._evaluated, log_prob_grad, ent_coef, mean_grad, self._log_std_grad)
        self._mlp.backward(mean_grad)


class StateDependentActor:
    """For Box actions with gSDE. As in SB3's PPO and A2C, no gradient passes from the noise into the MLP."""

    def __init__(self, mlp: Mlp, shape: tuple[int, ...], noise: StateDependentNoise, is_squashed: bool) -> None:
        self._mlp = mlp
        self._shape = shape
        self._noise = noise
        self._is_squashed = is_squashed

    def draws(self, steps: int, count: int) -> np.ndarray:
        return np.empty((steps, count, 0))  # SB3's distribution has the noise.

    def act(self, rows: np.ndarray, masks: np.ndarray, draws: np.ndarray | None) -> np.ndarray:
        actions = self._mlp.forward(rows.T.copy())
        if draws is not None:
            actions += self._noise.noise(self._mlp.latent())
        return (np.tanh(actions.T) if self._is_squashed else actions.T).reshape(len(rows), *self._shape)

    def evaluate(self, features: np.ndarray, actions: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, float]:
        means = self._mlp.forward(features)
        log_probs = np.empty(features.shape[1], np.float32)
        if self._is_squashed:
            actions, corrections = unsquash(actions)
        self._evaluated = means, self._noise.stds(self._mlp.latent()), actions
        entropy = kernels.gaussian(*self._evaluated, log_probs)
        if not self._is_squashed:
            return log_probs, entropy
        # A squashed Gaussian's entropy has no closed form, so the samples estimate it.
        log_probs -= corrections
        return log_probs, -float(log_probs.mean())

    def backward(self, log_prob_grad: np.ndarray, ent_coef: float) -> None:
        if self._is_squashed:
            log_prob_grad, ent_coef = log_prob_grad + ent_coef / len(log_prob_grad), 0.0
        mean_grad, log_std_grad = np.empty_like(self._evaluated[0]), np.zeros_like(self._evaluated[0])
        kernels.gaussian_backward(*self._evaluated, log_prob_grad, ent_coef, mean_grad, log_std_grad)
        self._noise.backward(log_std_grad)
        self._mlp.backward(mean_grad)
