"""An MLP's passes.

`widths` has the input's width and then each layer's. `weights` and `grads` have each layer's matrix and then its bias.
The `tape` keeps the hidden layers' activations, one after another.
"""

import numpy as np
from numba.extending import register_jitable

from seedbed.runners.sb3.fast.kernels.compiling import Integers, Matrix, Vector, kernel

_FEW_ROWS = 8
_WIDE = 128
_ZERO, _ONE, _NO_FLOOR = np.float32(0), np.float32(1), np.float32(-np.inf)
# tanh(x) is x P(x²) / Q(x²) up to |x| = 9, where float32 rounds it to 1. A minimax fit, with a relative error of 2e-8.
_TANH_LIMIT = np.float32(9)
_P1, _P2, _P3, _P4 = np.array([0.133839777, 3.49899305e-3, 2.06612125e-5, 1.34197518e-8], np.float32)
_Q1, _Q2, _Q3, _Q4 = np.array([0.467172992, 2.58901949e-2, 3.29103341e-4, 7.80470084e-7], np.float32)


@register_jitable
def _multiply(left: np.ndarray, right: np.ndarray, product: Matrix) -> None:
    """For a few rows, as in most output layers, BLAS would spend most of its time on rearranging `right`."""
    if len(left) > _FEW_ROWS:
        np.dot(left, right, product)
        return
    for row in range(len(left)):
        np.dot(left[row], right, product[row])


@register_jitable
def _hidden_rows(widths: Integers) -> int:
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


@kernel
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
        _multiply(weights[start:bias_start].reshape(rows, columns), x, y)
        # A floor of 0 is ReLU, in the same pass as the bias.
        floor = _NO_FLOOR if tanh or layer == last else _ZERO
        for row in range(rows):
            shift = bias[row]
            for sample in range(samples):
                value = y[row, sample] + shift
                y[row, sample] = floor if value < floor else value
        if tanh and layer < last:
            _apply_tanh(activations)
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
    ones = np.ones(samples, np.float32)
    last = len(widths) - 2
    taped = _hidden_rows(widths) * samples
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
            np.dot(grad, ones, grads[bias_start:end])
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
            _multiply(grad, x.T, weight_grad[: len(grad)])
            if skips_units:
                _spread_rows(weight_grad, live)
        if layer == 0:
            if len(input_grad):
                np.dot(weight.T, grad, input_grad)
            return

        activation_grad = scratch[: columns * samples].reshape(columns, samples)
        np.dot(weight.T, grad, activation_grad)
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


@kernel
def add_input_grad(
    widths: Integers, weights: Vector, tanh: bool, tape: Vector, scratch: Vector, output_grad: Matrix, total: Matrix
) -> None:
    """Adds the gradient at the last inputs to `total`, which has a row for each. It overwrites the tape.

    Samples whose gradient is 0 are left out, as are half of them for each of SAC's critics.
    """
    samples = output_grad.shape[1]
    kept = np.empty(samples, np.int64)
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
    for row in range(_hidden_rows(widths) if count < samples else 0):
        source, target = tape[row * samples :], tape[row * count :]
        for index in range(count):
            target[index] = source[kept[index]]

    input_grad = np.empty((widths[0], count), np.float32)
    backward(widths, weights, tanh, input_grad, tape, scratch, grad, grad[:0], scratch[:0], input_grad)
    for row in range(len(total)):
        for index in range(count):
            total[row, kept[index]] += input_grad[row - len(total), index]


@kernel
def gather_columns(table: Matrix, rows: Integers, columns: Matrix) -> None:
    """Copies these rows of a table into columns."""
    for sample in range(len(rows)):
        row = rows[sample]
        for feature in range(table.shape[1]):
            columns[feature, sample] = table[row, feature]
