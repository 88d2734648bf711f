"""Advantages, and the statistics that normalise them, observations and rewards."""

import math

import numpy as np
from numba.extending import register_jitable

from seedbed.runners.sb3.fast.kernels.compiling import DoubleMatrix, DoubleVector, Matrix, Vector, in_place_kernel


@in_place_kernel
def generalised_advantages(
    rewards: Matrix,
    values: Matrix,
    episode_starts: Matrix,
    last_values: Vector,
    last_dones: Vector,
    gamma: float,
    gae_lambda: float,
    advantages: Matrix,
) -> None:
    """GAE. As in SB3's buffer, the matrices have a row for each step and a column for each env."""
    for env in range(len(last_values)):
        next_value, next_starts_episode, advantage = last_values[env], last_dones[env], 0.0
        for step in range(len(rewards) - 1, -1, -1):
            discount = gamma * (1 - next_starts_episode)
            advantage = rewards[step, env] + discount * (next_value + gae_lambda * advantage) - values[step, env]
            advantages[step, env] = advantage
            next_value, next_starts_episode = values[step, env], episode_starts[step, env]


@register_jitable(error_model="numpy")
def _mean_and_squared_deviations(values: np.ndarray) -> tuple[float, float]:
    mean = deviations = 0.0
    for index in range(len(values)):
        mean += values[index]
    mean /= len(values)
    for index in range(len(values)):
        deviations += (values[index] - mean) * (values[index] - mean)
    return mean, deviations


@in_place_kernel
def squared_deviations(values: Vector) -> float:
    """The sum of the squared distances from the mean."""
    return _mean_and_squared_deviations(values)[1]


@in_place_kernel
def standardise(values: Vector) -> None:
    """Gives the values a mean of 0 and a standard deviation of 1, in place."""
    mean, deviations = _mean_and_squared_deviations(values)
    factor = 1 / (math.sqrt(deviations / max(len(values) - 1, 1)) + 1e-8)
    for index in range(len(values)):
        values[index] = (values[index] - mean) * factor


@register_jitable(error_model="numpy")
def _moments_with(values: np.ndarray, count: float, mean: float, variance: float) -> tuple[float, float]:
    """The mean and variance of `count` earlier values together with these."""
    added, total = len(values), count + len(values)
    own_mean, deviations = _mean_and_squared_deviations(values)
    shift = own_mean - mean
    return mean + shift * added / total, (variance * count + deviations + shift * shift * count * added / total) / total


@register_jitable
def _clipped(value: float, limit: float) -> float:
    return limit if value > limit else -limit if value < -limit else value


@in_place_kernel
def normalise_observations(
    learns: bool,
    means: DoubleVector,
    variances: DoubleVector,
    epsilon: float,
    limit: float,
    normalised: Matrix,
    rows: DoubleMatrix,
    count: float,
) -> None:
    """VecNormalize's step for a row from each env. If it `learns`, it first updates the moments in place."""
    for column in range(len(means)):
        if learns:
            means[column], variances[column] = _moments_with(rows[:, column], count, means[column], variances[column])
        std = math.sqrt(variances[column] + epsilon)
        for row in range(len(rows)):
            normalised[row, column] = _clipped((rows[row, column] - means[column]) / std, limit)


@in_place_kernel
def normalise_rewards(
    learns: bool,
    gamma: float,
    returns: DoubleVector,
    moments: DoubleVector,
    scales: bool,
    epsilon: float,
    limit: float,
    rewards: Vector,
    count: float,
) -> None:
    """VecNormalize's step, in place, for the rewards, each env's discounted return, and its mean and variance."""
    if learns:
        for env in range(len(rewards)):
            returns[env] = gamma * returns[env] + rewards[env]
        moments[0], moments[1] = _moments_with(returns, count, moments[0], moments[1])
    if scales:
        for env in range(len(rewards)):
            rewards[env] = _clipped(rewards[env] / math.sqrt(moments[1] + epsilon), limit)
