"""The losses. Each gives its mean over the samples, and overwrites its first argument with that mean's gradient."""

import numpy as np

from seedbed.runners.sb3.fast.kernels.compiling import Matrix, Vector, kernel

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


@kernel
def clipped_surrogate(
    log_probs: Vector, old_log_probs: Vector, advantages: Vector, clip_range: float
) -> tuple[float, float, float]:
    """PPO's policy loss, the share of clipped ratios, and the estimate of the KL divergence."""
    samples = len(log_probs)
    loss = clipped = divergence = 0.0
    for sample in range(samples):
        log_ratio = log_probs[sample] - old_log_probs[sample]
        ratio = np.exp(log_ratio)
        surrogate = advantages[sample] * np.float64(ratio)
        bounded = advantages[sample] * min(max(ratio, 1 - clip_range), 1 + clip_range)
        # The loss takes the smaller of the two, and the bounded one has no gradient.
        loss -= bounded if bounded < surrogate else surrogate
        log_probs[sample] = 0 if bounded < surrogate else -surrogate / samples
        clipped += abs(ratio - 1) > clip_range
        divergence += ratio - 1 - log_ratio
    return loss / samples, clipped / samples, divergence / samples


@kernel
def squared_error(values: Matrix, targets: Vector, weight: float, old_values: Vector, clip_range: float) -> float:
    """The gradient is multiplied by `weight`. Unless `old_values` is empty, values stay within `clip_range` of them."""
    samples = len(targets)
    loss = 0.0
    for sample in range(samples):
        change = values[0, sample] - old_values[sample] if len(old_values) else 0
        if abs(change) > clip_range:
            error = old_values[sample] + (clip_range if change > 0 else -clip_range) - targets[sample]
            values[0, sample] = 0
        else:
            error = values[0, sample] - targets[sample]
            values[0, sample] = 2 * weight / samples * error
        loss += error * error
    return loss / samples


@kernel
def huber(q_values: Matrix, actions: Matrix, targets: Vector) -> float:
    """DQN's loss, on the value of each action that was taken."""
    samples = len(targets)
    loss = 0.0
    for action in range(len(q_values)):
        for sample in range(samples):
            error = q_values[action, sample] - targets[sample] if action == actions[0, sample] else _ZERO
            slope = -_ONE if error < -_ONE else _ONE if error > _ONE else error
            q_values[action, sample] = slope / samples
            loss += slope * (error - slope / 2)
    return loss / samples


@kernel
def quantile_huber(quantiles: Matrix, targets: Matrix, weight: float) -> float:
    """TQC's loss, over all pairs of a quantile and a target. The gradient is multiplied by `weight`."""
    count, samples = quantiles.shape
    pairs = count * len(targets) * samples
    scale = np.float32(weight / pairs)
    losses = np.zeros(samples, np.float32)
    for row in range(count):
        level = np.float32((row + 0.5) / count)
        grad = np.zeros(samples, np.float32)
        for target in range(len(targets)):
            for sample in range(samples):
                error = quantiles[row, sample] - targets[target, sample]
                slope = -_ONE if error < -_ONE else _ONE if error > _ONE else error
                tilted = slope * (_ONE - level if error > _ZERO else level)
                grad[sample] += tilted
                losses[sample] += tilted * (error - _HALF * slope)
        for sample in range(samples):
            quantiles[row, sample] = scale * grad[sample]
    loss = 0.0
    for sample in range(samples):
        loss += losses[sample]
    return loss / pairs


@kernel
def move_highest_last(values: Matrix, count: int) -> None:
    """Moves each column's `count` highest values into the last rows."""
    for moved in range(count):
        for row in range(len(values) - 1 - moved):
            upper, lower = values[row], values[row + 1]
            for sample in range(len(upper)):
                one, other = upper[sample], lower[sample]
                upper[sample], lower[sample] = np.minimum(one, other), np.maximum(one, other)
