"""An MLP's passes.

`widths` has the input's width and then each layer's. `weights` and `grads` have each layer's matrix and then its bias.
The `tape` keeps the hidden layers' activations, one after another.
"""

import numpy as np
from numba.extending import register_jitable

from seedbed.runners.sb3.fast.kernels.compiling import (
    DoubleVector,
    Integers,
    Matrix,
    Vector,
    by_address,
    in_place_kernel,
    kernel,
)
from seedbed.runners.sb3.fast.kernels.products import multiply, multiply_transposed

_WIDE = 128
_ZERO, _ONE = np.float32(0), np.float32(1)
# tanh(x) is x P(x²) / Q(x²) up to |x| = 9, where float32 rounds it to 1. A minimax fit, with a relative error of 2e-8.
_TANH_LIMIT = np.float32(9)
_P1, _P2, _P3, _P4 = np.array([0.133839777, 3.49899305e-3, 2.06612125e-5, 1.34197518e-8], np.float32)
_Q1, _Q2, _Q3, _Q4 = np.array([0.467172992, 2.58901949e-2, 3.29103341e-4, 7.80470084e-7], np.float32)


@register_jitable
def hidden_rows(widths: Integers) -> int:
    """The number of rows on the tape."""
    rows = 0
    for layer in range(1, len(widths) - 1):
        rows += widths[layer]
    return rows


@register_jitable
def _copy_row(source: Matrix, source_row: int, target: Matrix, target_row: int) -> None:
    from_row, to_row = source[source_row], target[target_row]
    for column in range(len(from_row)):
        to_row[column] = from_row[column]


@register_jitable
def _live_units(grad: Matrix) -> Integers:
    """The first row, and all others that are not 0 throughout. It moves them to the top."""
    live = np.zeros(len(grad), np.int64)
    count = 1
    for row in range(1, len(grad)):
        nonzero = 0
        for sample in range(grad.shape[1]):
            nonzero += grad[row, sample] != 0
        if nonzero:
            _copy_row(grad, row, grad, count)
            live[count] = row
            count += 1
    return live[:count]


@register_jitable
def _spread_rows(matrix: Matrix, live: Integers) -> None:
    """Moves the top rows down to their places, and sets the others to 0."""
    count = len(live)
    for row in range(len(matrix) - 1, 0, -1):
        if row == live[count - 1]:
            count -= 1
            _copy_row(matrix, count, matrix, row)
        else:
            for column in range(matrix.shape[1]):
                matrix[row, column] = 0


@register_jitable(error_model="numpy", fastmath={"contract"})
def _apply_tanh(values: Vector) -> None:
    """Unlike the C library's, this one runs in vector instructions. The comparisons let NaN through."""
    for index in range(len(values)):
        x = values[index]
        x = _TANH_LIMIT if x > _TANH_LIMIT else x
        x = -_TANH_LIMIT if x < -_TANH_LIMIT else x
        square = x * x
        numerator = _ONE + square * (_P1 + square * (_P2 + square * (_P3 + square * _P4)))
        denominator = _ONE + square * (_Q1 + square * (_Q2 + square * (_Q3 + square * _Q4)))
        values[index] = x * numerator / denominator


@in_place_kernel
def forward(widths: Integers, weights: Vector, tanh: bool, inputs: Matrix, tape: Vector, outputs: Matrix) -> None:
    """Fills the tape and the outputs."""
    samples = inputs.shape[1]
    last = len(widths) - 2
    x = inputs
    start = taped = 0
    for layer in range(last + 1):
        columns, rows = widths[layer], widths[layer + 1]
        bias_start = start + rows * columns
        bias = weights[bias_start : bias_start + rows]
        activations = tape[taped : taped + rows * samples]
        y = outputs if layer == last else activations.reshape(rows, samples)
        weight = weights[start:bias_start].reshape(rows, columns)
        if samples == 1:
            multiply_transposed(x.reshape(1, columns), weight, y.reshape(1, rows))
            for row in range(rows):
                y[row, 0] += bias[row]
        else:
            multiply(weight, x, bias, y)
        if layer < last and tanh:
            _apply_tanh(activations)
        elif layer < last:
            for index in range(len(activations)):
                # Without the sum, LLVM stores only what changes, which takes ten times as long on AMD's before Zen 4.
                activations[index] = max(activations[index], _ZERO) + _ZERO
        x = y
        start = bias_start + rows
        taped += rows * samples


@kernel
def backward(
    widths: Integers,
    weights: Vector,
    tanh: bool,
    inputs: Matrix,
    tape: Vector,
    scratch: Vector,
    output_grad: Matrix,
    latent_grad: Matrix,
    grads: Vector,
    input_grad: Matrix,
) -> None:
    """Fills `grads` and `input_grad`, unless they are empty. It overwrites the tape.

    `latent_grad`, unless it is empty, is added to the gradient at the last hidden layer's activations.
    """
    samples = output_grad.shape[1]
    ones = np.ones((1, samples), np.float32)
    last = len(widths) - 2
    taped = hidden_rows(widths) * samples
    end = len(weights)
    grad = output_grad
    for layer in range(last, -1, -1):
        columns, rows = widths[layer], widths[layer + 1]
        bias_start = end - rows
        start = bias_start - rows * columns
        weight = weights[start:bias_start].reshape(rows, columns)
        activations = tape[taped - columns * samples : taped]
        x = inputs if layer == 0 else activations.reshape(columns, samples)
        if len(grads):
            multiply_transposed(ones, grad, grads[bias_start:end].reshape(1, rows))
        # For a large matrix, BLAS makes better use of the caches.
        is_wide = min(rows, columns) >= _WIDE
        # In a wide ReLU layer, a quarter to nine tenths of the units are off for every sample.
        skips_units = not tanh and layer < last and columns >= _WIDE
        live = _live_units(grad) if skips_units else widths[:0]
        if skips_units:
            grad = grad[: len(live)]
            live_weight = np.empty((len(live), columns), np.float32)
            for index in range(len(live)):
                _copy_row(weight, live[index], live_weight, index)
            weight = live_weight
        if len(grads):
            weight_grad = grads[start:bias_start].reshape(rows, columns)
            if is_wide:
                np.dot(grad, x.T, weight_grad[: len(grad)])
            else:
                multiply_transposed(grad, x, weight_grad[: len(grad)])
            if skips_units:
                _spread_rows(weight_grad, live)
        activation_grad = input_grad if layer == 0 else scratch[: columns * samples].reshape(columns, samples)
        if is_wide and len(activation_grad):
            np.dot(weight.T, grad, activation_grad)
        else:
            multiply(weight.T, grad, scratch[:0], activation_grad)
        if layer == 0:
            return
        if layer == last:
            for row in range(len(latent_grad)):
                for sample in range(samples):
                    activation_grad[row, sample] += latent_grad[row, sample]
        if tanh:
            for index in range(len(activations)):
                activations[index] = scratch[index] * (_ONE - activations[index] * activations[index])
        else:
            for index in range(len(activations)):
                passed = scratch[index]
                activations[index] = passed if activations[index] > _ZERO else _ZERO
        grad = x
        end = start
        taped -= columns * samples


call_forward, call_backward = by_address(forward), by_address(backward)


@in_place_kernel
def gather_columns(table: Matrix, rows: Integers, columns: Matrix) -> None:
    """Copies these rows of a table into columns."""
    for feature in range(table.shape[1]):
        for sample in range(len(rows)):
            columns[feature, sample] = table[rows[sample], feature]


@in_place_kernel
def fill_permutation(uniforms: DoubleVector, order: Integers) -> None:
    """Fisher and Yates's shuffle of the numbers from 0 on, with a uniform number in [0, 1) for each."""
    for index in range(len(order)):
        other = int(uniforms[index] * (index + 1))
        order[index] = order[other]
        order[other] = index
