"""The losses of DQN and TQC. They give and overwrite what those in `losses` do."""

import numpy as np

from seedbed.runners.sb3.fast.kernels.compiling import Matrix, Vector, in_place_kernel, kernel

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


@in_place_kernel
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


@in_place_kernel
def move_highest_last(values: Matrix, count: int) -> None:
    """Moves each column's `count` highest values into the last rows."""
    for moved in range(count):
        for row in range(len(values) - 1 - moved):
            upper, lower = values[row], values[row + 1]
            for sample in range(len(upper)):
                one, other = upper[sample], lower[sample]
                upper[sample], lower[sample] = np.minimum(one, other), np.maximum(one, other)
