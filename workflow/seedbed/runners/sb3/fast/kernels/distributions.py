"""The action distributions and their gradients.

A categorical's `sizes` has the number of choices in each part of the action, whose logits lie one after another.
Empty `masks` allow every choice.
"""

import math

import numpy as np
from numba.extending import register_jitable
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN

from seedbed.runners.sb3.fast.kernels.compiling import DoubleMatrix, IntegerMatrix, Integers, Matrix, Vector, kernel

# As in SB3.
_MASKED_LOGIT = -1e8
SQUASH_EPSILON = 1e-6

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@register_jitable(error_model="numpy")
def _softmax(logits: Matrix, masks: Matrix, first: int, end: int, sample: int, probs: Matrix) -> np.float32:
    """Fills in one part's probabilities for one sample, and returns the logarithm of their normaliser."""
    highest = -np.inf
    for row in range(first, end):
        if len(masks) and not masks[row, sample]:
            logits[row, sample] = _MASKED_LOGIT
        highest = max(highest, logits[row, sample])
    total = np.float32(0)
    for row in range(first, end):
        logits[row, sample] -= highest
        probs[row, sample] = np.exp(logits[row, sample])
        total += probs[row, sample]
    for row in range(first, end):
        probs[row, sample] /= total
    return np.log(total)


@kernel
def sample_categorical(
    logits: Matrix, sizes: Integers, masks: Matrix, uniforms: DoubleMatrix, chosen: IntegerMatrix
) -> None:
    """Draws actions, and overwrites the logits. `uniforms` and `chosen` have a row for each sample."""
    for sample in range(logits.shape[1]):
        first = 0
        for part in range(len(sizes)):
            _softmax(logits, masks, first, first + sizes[part], sample, logits)
            remaining = uniforms[sample, part]
            chosen[sample, part] = 0
            for choice in range(sizes[part]):
                # Rounding may leave something at the end, which goes to the last choice that is possible.
                if logits[first + choice, sample] > 0 and remaining >= 0:
                    chosen[sample, part] = choice
                    remaining -= logits[first + choice, sample]
            first += sizes[part]


@kernel
def choose_likeliest(logits: Matrix, sizes: Integers, masks: Matrix, chosen: IntegerMatrix) -> None:
    """Returns the first of each part's likeliest choices, with a row for each sample."""
    for sample in range(logits.shape[1]):
        row = 0
        for part in range(len(sizes)):
            chosen[sample, part], highest = 0, -np.inf
            for choice in range(sizes[part]):
                if logits[row, sample] > highest and (not len(masks) or masks[row, sample]):
                    chosen[sample, part], highest = choice, logits[row, sample]
                row += 1


@kernel
def categorical(
    logits: Matrix, sizes: Integers, masks: Matrix, actions: Matrix, probs: Matrix, entropies: Matrix, log_probs: Vector
) -> float:
    """Evaluates the actions, turns the logits into log-probabilities, and returns the mean entropy."""
    total_entropy = np.float64(0)
    for sample in range(len(log_probs)):
        first = 0
        log_probs[sample] = 0
        for part in range(len(sizes)):
            end = first + sizes[part]
            log_normaliser = _softmax(logits, masks, first, end, sample, probs)
            entropy = np.float32(0)
            for row in range(first, end):
                logits[row, sample] -= log_normaliser
                if row - first == actions[part, sample]:
                    log_probs[sample] += logits[row, sample]
                if not len(masks) or masks[row, sample]:
                    entropy -= probs[row, sample] * logits[row, sample]
            entropies[part, sample] = entropy
            total_entropy += entropy
            first = end
    return total_entropy / len(log_probs)


@kernel
def categorical_backward(
    logits: Matrix,
    sizes: Integers,
    masks: Matrix,
    actions: Matrix,
    probs: Matrix,
    entropies: Matrix,
    log_prob_grad: Vector,
    ent_coef: float,
) -> None:
    """Overwrites what `categorical` left in the logits with their gradient. The loss has -ent_coef × entropy."""
    entropy_weight = np.float32(ent_coef / len(log_prob_grad))
    row = 0
    for part in range(len(sizes)):
        for choice in range(sizes[part]):
            for sample in range(len(log_prob_grad)):
                prob = probs[row, sample]
                grad = (np.float32(actions[part, sample] == choice) - prob) * log_prob_grad[sample]
                grad += entropy_weight * prob * (logits[row, sample] + entropies[part, sample])
                logits[row, sample] = 0 if len(masks) and not masks[row, sample] else grad
            row += 1


@kernel
def sample_gaussian(means: Matrix, log_stds: Matrix, noise: DoubleMatrix, actions: Matrix) -> None:
    """`log_stds` is one column for all samples. `noise` and `actions` have a row for each sample."""
    for row in range(len(means)):
        std = np.exp(log_stds[row, 0])
        for sample in range(len(actions)):
            actions[sample, row] = means[row, sample] + std * noise[sample, row]


@kernel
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


@kernel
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


@kernel
def sample_squashed_gaussian(heads: Matrix, noise: DoubleMatrix, actions: Matrix, log_probs: Vector) -> None:
    """Draws SAC's actions. `heads` has the means above the log standard deviations. `noise` has samples as rows."""
    count = len(actions)
    for sample in range(len(log_probs)):
        log_prob = 0.0
        for row in range(count):
            log_std = np.float32(min(max(heads[count + row, sample], LOG_STD_MIN), LOG_STD_MAX))
            z_score = np.float32(noise[sample, row])
            action = np.tanh(heads[row, sample] + np.exp(log_std) * z_score)
            slope = np.float32(1) - action * action
            actions[row, sample] = action
            log_prob -= z_score * z_score / 2 + log_std + _LOG_ROOT_TWO_PI + np.log(slope + SQUASH_EPSILON)
        log_probs[sample] = log_prob


@kernel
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
