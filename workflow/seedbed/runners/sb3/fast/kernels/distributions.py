"""The distributions of continuous actions, and their gradients."""

import math

import numpy as np
from numba.extending import register_jitable
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN

from seedbed.runners.sb3.fast.kernels.compiling import DoubleMatrix, Matrix, Vector, in_place_kernel

# As in SB3.
SQUASH_EPSILON = 1e-6

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@in_place_kernel
def gaussian(means: Matrix, stds: Matrix, actions: Matrix, log_probs: Vector) -> float:
    """Evaluates the actions, and returns the mean entropy. `stds` may have one column for all samples."""
    total_entropy = 0.0
    for sample in range(len(log_probs)):
        column = min(sample, stds.shape[1] - 1)
        log_prob = 0.0
        for row in range(len(means)):
            z_score = (actions[row, sample] - means[row, sample]) / stds[row, column]
            log_normaliser = np.log(stds[row, column]) + _LOG_ROOT_TWO_PI
            log_prob -= z_score * z_score / 2 + log_normaliser
            total_entropy += log_normaliser + 0.5
        log_probs[sample] = log_prob
    return total_entropy / len(log_probs)


@in_place_kernel
def gaussian_backward(
    means: Matrix,
    stds: Matrix,
    actions: Matrix,
    log_prob_grad: Vector,
    ent_coef: float,
    mean_grad: Matrix,
    log_std_grad: Matrix,
) -> None:
    """Fills `mean_grad`, and adds to `log_std_grad`, which is shaped like `stds`. The loss has -ent_coef × entropy."""
    samples = len(log_prob_grad)
    for row in range(len(means)):
        for sample in range(samples):
            column = min(sample, stds.shape[1] - 1)
            z_score = (actions[row, sample] - means[row, sample]) / stds[row, column]
            mean_grad[row, sample] = log_prob_grad[sample] * z_score / stds[row, column]
            log_std_grad[row, column] += log_prob_grad[sample] * (z_score * z_score - 1) - ent_coef / samples


@register_jitable(error_model="numpy")
def _tanh(x: np.float32) -> np.float32:
    """Several times quicker than the C library's, and as exact near 1, where the log-probability depends on it."""
    decay = np.exp(np.float32(-2) * abs(x))
    return np.copysign(np.float32(1) - (decay + decay) / (np.float32(1) + decay), x)


@in_place_kernel
def sample_squashed_gaussian(heads: Matrix, noise: DoubleMatrix, actions: Matrix, log_probs: Vector) -> None:
    """Draws SAC's actions. `heads` has the means above the log standard deviations. `noise` has samples as rows."""
    count = len(actions)
    for sample in range(len(log_probs)):
        log_prob = 0.0
        for row in range(count):
            log_std = np.float32(min(max(heads[count + row, sample], LOG_STD_MIN), LOG_STD_MAX))
            z_score = np.float32(noise[sample, row])
            action = _tanh(heads[row, sample] + np.exp(log_std) * z_score)
            slope = np.float32(1) - action * action
            actions[row, sample] = action
            log_prob -= z_score * z_score / 2 + log_std + _LOG_ROOT_TWO_PI + np.log(slope + np.float32(SQUASH_EPSILON))
        log_probs[sample] = log_prob


@in_place_kernel
def squashed_gaussian_backward(
    heads: Matrix, noise: DoubleMatrix, actions: Matrix, action_grad: Matrix, log_prob_grad: float
) -> None:
    """Overwrites the heads with their gradient, through the draw and through its log-probability."""
    count = len(actions)
    for row in range(count):
        for sample in range(actions.shape[1]):
            action, log_std = actions[row, sample], heads[count + row, sample]
            slope = np.float32(1) - action * action
            mean_grad = slope * (action_grad[row, sample] + log_prob_grad * 2 * action / (slope + SQUASH_EPSILON))
            heads[row, sample] = mean_grad
            heads[count + row, sample] = 0
            if LOG_STD_MIN <= log_std <= LOG_STD_MAX:
                heads[count + row, sample] = mean_grad * np.exp(log_std) * noise[sample, row] - log_prob_grad
