"""All passes through the critics of SAC, TD3 and DDPG that one loss needs.

The weights, their gradients, the tapes and the values each have a row for each critic.
"""

import numpy as np

from seedbed.runners.sb3.fast.kernels.compiling import Integers, Matrix, Vector, kernel
from seedbed.runners.sb3.fast.kernels.losses import squared_error
from seedbed.runners.sb3.fast.kernels.mlp import call_backward, call_forward, hidden_rows
from seedbed.runners.sb3.fast.kernels.transitions import mean_of_lowest, td_targets


@kernel
def add_input_grad(
    widths: Integers, weights: Vector, tanh: bool, tape: Vector, scratch: Vector, output_grad: Matrix, total: Matrix
) -> None:
    """Adds the gradient at the last inputs to `total`, which has a row for each. It overwrites the tape.

    Samples whose gradient is 0 are left out, as are half of them for each of SAC's critics.
    """
    samples = output_grad.shape[1]
    # Unsigned, since Numba checks each signed index for being negative.
    kept = np.empty(samples, np.uint64)
    count = 0
    for sample in range(samples):
        kept[count] = sample
        count += len(output_grad) > 1 or output_grad[0, sample] != 0
    if count == 0:
        return
    grad = np.empty((len(output_grad), count), np.float32)
    for row in range(len(grad)):
        for index in range(count):
            grad[row, index] = output_grad[row, kept[index]]
    for row in range(hidden_rows(widths) if count < samples else 0):
        source, target = np.uint64(row * samples), np.uint64(row * count)
        for index in range(count):
            tape[target + np.uint64(index)] = tape[source + kept[index]]

    input_grad = np.empty((widths[0], count), np.float32)
    call_backward(widths, weights, tanh, input_grad, tape, scratch, grad, grad[:0], scratch[:0], input_grad)
    for row in range(len(total)):
        for index in range(count):
            total[row, kept[index]] += input_grad[row - len(total), index]


@kernel
def td_gradients(
    widths: Integers,
    tanh: bool,
    weights: Matrix,
    tapes: Matrix,
    scratch: Vector,
    values: Matrix,
    target_weights: Matrix,
    inputs: Matrix,
    next_inputs: Matrix,
    rewards: Vector,
    discounts: Vector,
    next_log_probs: Vector,
    targets: Vector,
    ent_coef: float,
    weight: float,
    grads: Matrix,
) -> float:
    """Fills in the gradient of `weight` × the sum of the mean squared errors, and returns that loss.

    All passes use one tape, which then stays in the processor's cache.
    """
    tape = tapes[0]
    for critic in range(len(weights)):
        call_forward(widths, target_weights[critic], tanh, next_inputs, tape, values[critic : critic + 1])
        for sample in range(len(targets)):
            values[critic, sample] -= ent_coef * next_log_probs[sample]
    td_targets(values, False, rewards, discounts, targets)
    loss = 0.0
    row, nothing = values[:1], values[:0]
    for critic in range(len(weights)):
        call_forward(widths, weights[critic], tanh, inputs, tape, row)
        loss += squared_error(row, targets, weight, targets[:0], 0.0)
        call_backward(widths, weights[critic], tanh, inputs, tape, scratch, row, nothing, grads[critic], nothing)
    return weight * loss


@kernel
def lowest_value(
    widths: Integers,
    tanh: bool,
    weights: Matrix,
    tapes: Matrix,
    scratch: Vector,
    values: Matrix,
    inputs: Matrix,
    action_grad: Matrix,
) -> float:
    """The mean of each sample's lowest value. It fills `action_grad` with the gradient of minus that mean."""
    for critic in range(len(values)):
        call_forward(widths, weights[critic], tanh, inputs, tapes[critic], values[critic : critic + 1])
    value = mean_of_lowest(values, -1.0)
    action_grad.fill(0)
    for critic in range(len(values)):
        add_input_grad(widths, weights[critic], tanh, tapes[critic], scratch, values[critic : critic + 1], action_grad)
    return value
