"""What PPO and A2C do between two steps of the envs.

These kernels are generators that pause for each step. To go on with one costs a tenth of a call, since Numba has
taken its arrays apart already. Run each to its end, since Numba never frees the arrays of one that is broken off.
"""

from collections.abc import Iterator

from seedbed.runners.sb3.fast.kernels import categorical, gaussian
from seedbed.runners.sb3.fast.kernels.compiling import (
    DoubleMatrices,
    DoubleMatrix,
    DoubleVector,
    IntegerMatrix,
    Integers,
    Matrices,
    Matrix,
    Vector,
    kernel,
)
from seedbed.runners.sb3.fast.kernels.statistics import normalise_observations, normalise_rewards


@kernel
def categorical_steps(
    widths: Integers,
    weights: Vector,
    tanh: bool,
    scratch: Matrix,
    sizes: Integers,
    chosen: IntegerMatrix,
    features: Matrices,
    uniforms: DoubleMatrices,
    actions: Matrices,
) -> Iterator[int]:
    """Acts on a step's features, and yields that step. `actions` keeps what is `chosen` each time."""
    for step in range(len(uniforms)):
        categorical.act(widths, weights, tanh, scratch, sizes, chosen, features[step], scratch[:0], uniforms[step])
        for env in range(len(chosen)):
            for part in range(len(sizes)):
                actions[step, env, part] = chosen[env, part]
        yield step


@kernel
def gaussian_steps(
    widths: Integers,
    weights: Vector,
    tanh: bool,
    scratch: Matrix,
    log_stds: Matrix,
    bounds: DoubleMatrix,
    clipped: DoubleMatrix,
    features: Matrices,
    noise: DoubleMatrices,
    actions: Matrices,
) -> Iterator[int]:
    """Likewise. `bounds` has the lowest action above the highest. The comparisons let NaN through."""
    for step in range(len(noise)):
        gaussian.act(widths, weights, tanh, scratch, log_stds, actions[step], features[step], noise[step])
        for env in range(len(clipped)):
            for part in range(len(log_stds)):
                action, low, high = actions[step, env, part], bounds[0, part], bounds[1, part]
                clipped[env, part] = low if action < low else high if action > high else action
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
        normalise_observations(
            True, means, variances, epsilon, observation_limit, next_features[step], observed, observation_count
        )
        normalise_rewards(
            True, gamma, returns, return_moments, scales_rewards, epsilon, reward_limit, rewards[step], return_count
        )
        observation_count += len(observed)
        return_count += len(observed)
