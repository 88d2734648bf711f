"""What off-policy algorithms do with a batch of transitions, apart from their networks and losses."""

import numpy as np

from seedbed.runners.sb3.fast.kernels.compiling import (
    ConstantVector,
    DoubleVector,
    Integers,
    Matrix,
    Vector,
    in_place_kernel,
)


@in_place_kernel
def fill_indices(uniforms: DoubleVector, count: int, indices: Integers) -> None:
    """Turns each number in [0, 1) into an integer below `count`."""
    for sample in range(len(indices)):
        indices[sample] = int(uniforms[sample] * count)


@in_place_kernel
def gather_outcomes(
    stored: Matrix, dones: Matrix, timeouts: Matrix, places: Integers, gamma: float, rewards: Vector, discounts: Vector
) -> None:
    """Fills in rewards and discounts from a replay buffer, whose steps and envs `places` counts."""
    for sample in range(len(places)):
        step, env = divmod(places[sample], stored.shape[1])
        rewards[sample] = stored[step, env]
        discounts[sample] = gamma * (1 - dones[step, env] * (1 - timeouts[step, env]))


@in_place_kernel
def td_targets(next_values: Matrix, highest: bool, rewards: Vector, discounts: Vector, targets: Vector) -> None:
    """The reward, plus the discounted highest or lowest of each sample's next values."""
    for sample in range(len(targets)):
        chosen = next_values[0, sample]
        for row in range(1, len(next_values)):
            value = next_values[row, sample]
            if np.isnan(value) or (value > chosen if highest else value < chosen):
                chosen = value
        targets[sample] = rewards[sample] + discounts[sample] * chosen


@in_place_kernel
def mean_of_lowest(values: Matrix, weight: float) -> float:
    """The mean of each sample's lowest value. It overwrites the values with the gradient of `weight` × that."""
    samples = values.shape[1]
    total = 0.0
    for sample in range(samples):
        lowest = 0
        for row in range(len(values)):
            if values[row, sample] < values[lowest, sample]:
                lowest = row
        total += values[lowest, sample]
        for row in range(len(values)):
            values[row, sample] = weight / samples if row == lowest else 0
    return total / samples


@in_place_kernel
def unscale(actions: Matrix, low: ConstantVector, high: ConstantVector) -> None:
    """Takes a row of actions for each env from -1 to 1 into their bounds, in place."""
    for env in range(len(actions)):
        for part in range(len(low)):
            share = np.float32(0.5) * (actions[env, part] + np.float32(1))
            actions[env, part] = low[part] + share * (high[part] - low[part])
