"""The optimisers' steps, as torch defines them, on flat arrays."""

import math

import numpy as np
from numba.extending import register_jitable

from seedbed.runners.sb3.fast.kernels.compiling import Vector, in_place_kernel, kernel

_NEGLIGIBLE = np.float32(1e-32)


@register_jitable
def _moving_average(average: np.float32, new: np.float32, share: np.float32) -> np.float32:
    """A dead unit's averages would shrink to subnormal numbers, on which some processors are many times slower."""
    average += share * (new - average)
    return np.float32(0) if abs(average) < _NEGLIGIBLE else average


@kernel
def clip_norm(grads: Vector, max_norm: float) -> None:
    """Scales the gradient down if its norm is over `max_norm`."""
    factor = np.float32(max_norm / (math.sqrt(np.dot(grads, grads)) + 1e-6))
    if factor < 1:
        for index in range(len(grads)):
            grads[index] *= factor


@in_place_kernel
def adam(
    weights: Vector,
    grads: Vector,
    means: Vector,
    squares: Vector,
    steps: Vector,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    l2_penalty: float,
    decoupled_decay: float,
) -> None:
    """A step of Adam or AdamW. `steps` has each parameter's count, and all are equal."""
    for index in range(len(steps)):
        steps[index] += 1
    # Both bias corrections are folded into the step size and epsilon.
    correction = math.sqrt(1 - beta2 ** steps[0])
    step_size = np.float32(lr * correction / (1 - beta1 ** steps[0]))
    epsilon = np.float32(eps * correction)
    share1, share2 = np.float32(1 - beta1), np.float32(1 - beta2)
    penalty, kept = np.float32(l2_penalty), np.float32(1 - lr * decoupled_decay)
    for index in range(len(weights)):
        weight = weights[index]
        grad = grads[index] + penalty * weight
        mean = _moving_average(means[index], grad, share1)
        square = _moving_average(squares[index], grad * grad, share2)
        means[index], squares[index] = mean, square
        weights[index] = kept * weight - step_size * mean / (np.sqrt(square) + epsilon)


@in_place_kernel
def rmsprop(
    weights: Vector,
    grads: Vector,
    squares: Vector,
    steps: Vector,
    lr: float,
    alpha: float,
    eps: float,
    l2_penalty: float,
) -> None:
    """A step of RMSprop without momentum."""
    for index in range(len(steps)):
        steps[index] += 1
    step_size, epsilon, share, penalty = np.float32(lr), np.float32(eps), np.float32(1 - alpha), np.float32(l2_penalty)
    for index in range(len(weights)):
        weight = weights[index]
        grad = grads[index] + penalty * weight
        square = _moving_average(squares[index], grad * grad, share)
        squares[index] = square
        weights[index] = weight - step_size * grad / (np.sqrt(square) + epsilon)


@in_place_kernel
def polyak(weights: Vector, targets: Vector, tau: float) -> None:
    """Moves a target network's weights towards the trained ones."""
    kept, taken = np.float32(1 - tau), np.float32(tau)
    for index in range(len(targets)):
        targets[index] = kept * targets[index] + taken * weights[index]
