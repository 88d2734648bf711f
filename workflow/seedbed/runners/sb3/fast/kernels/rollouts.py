"""What PPO and A2C do between two steps of the envs, through a whole rollout."""

from collections.abc import Iterator

from seedbed.runners.sb3.fast.kernels import acting, statistics
from seedbed.runners.sb3.fast.kernels.compiling import (
    DoubleMatrices,
    DoubleMatrix,
    DoubleVector,
    Integers,
    Matrices,
    Matrix,
    Vector,
    kernel,
)


@kernel
def act_by_step(
    widths: Integers,
    weights: Vector,
    tanh: bool,
    scratch: Matrix,
    sizes: Integers,
    log_stds: Matrix,
    features: Matrices,
    outputs: Matrices,
    bounds: DoubleMatrix,
    clipped: DoubleMatrix,
    draws: DoubleMatrices,
    actions: Matrices,
) -> Iterator[int]:
    """Acts on one step's features at a time, and yields that step.

    `outputs` keeps the MLP's of each step. `bounds` has the lowest action above the highest.
    """
    actor, no_masks = (widths, weights, tanh, scratch, sizes, log_stds), scratch[:0]
    for step in range(len(draws)):
        acting.call_act(*actor, outputs[step], actions[step], features[step], no_masks, draws[step])
        for env in range(len(clipped)):
            for part in range(bounds.shape[1]):
                action, low, high = actions[step, env, part], bounds[0, part], bounds[1, part]
                clipped[env, part] = low if action < low else high if action > high else action  # NaN stays.
        yield step


@kernel
def normalising_steps(
    means: DoubleVector,
    variances: DoubleVector,
    observation_count: float,
    observation_limit: float,
    gamma: float,
    returns: DoubleVector,
    return_moments: DoubleVector,
    return_count: float,
    scales_rewards: bool,
    reward_limit: float,
    epsilon: float,
    observed: DoubleMatrix,
    next_features: Matrices,
    rewards: Matrix,
) -> Iterator[int]:
    """VecNormalize's steps in training. Each waits for what is `observed`, and for its rewards, which it changes."""
    for step in range(len(rewards)):
        yield step
        statistics.normalise_observations(
            True, means, variances, epsilon, observation_limit, next_features[step], observed, observation_count
        )
        statistics.normalise_rewards(
            True, gamma, returns, return_moments, scales_rewards, epsilon, reward_limit, rewards[step], return_count
        )
        observation_count += len(observed)
        return_count += len(observed)
