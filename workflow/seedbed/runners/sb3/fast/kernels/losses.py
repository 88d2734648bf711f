"""The losses. Each gives its mean over the samples, and overwrites its first argument with that mean's gradient."""

import numpy as np

from seedbed.runners.sb3.fast.kernels.compiling import Matrix, Vector, in_place_kernel


@in_place_kernel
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


@in_place_kernel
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
