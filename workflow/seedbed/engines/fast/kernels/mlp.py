"""An MLP's passes.

`widths` has the input's width and then each layer's. `weights` and `grads` have each layer's matrix and then its bias.
The `tape` keeps the hidden layers' activations, one after another.
"""

import numpy as np
from numba.extending import register_jitable

from seedbed.engines.fast.kernels.compiling import Integers, Matrix, Vector, kernel

_ZERO, _ONE = np.float32(0), np.float32(1)
# tanh(x) is x P(x²) / Q(x²) up to |x| = 9, where float32 rounds it to 1. A minimax fit, with a relative error of 2e-8.
_TANH_LIMIT = np.float32(9)
_P1, _P2, _P3, _P4 = np.array([0.133839777, 3.49899305e-3, 2.06612125e-5, 1.34197518e-8], np.float32)
_Q1, _Q2, _Q3, _Q4 = np.array([0.467172992, 2.58901949e-2, 3.29103341e-4, 7.80470084e-7], np.float32)


@register_jitable(error_model="numpy")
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


@register_jitable
def _apply_relu(values: Vector) -> None:
    for index in range(len(values)):
        values[index] = _ZERO if values[index] < _ZERO else values[index]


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
        np.dot(weights[start:bias_start].reshape(rows, columns), x, y)
        for row in range(rows):
            shift = bias[row]
            for sample in range(samples):
                y[row, sample] += shift
        if layer < last:
            if tanh:
                _apply_tanh(activations)
            else:
                _apply_relu(activations)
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
    taped = 0
    for layer in range(last):
        taped += widths[layer + 1] * samples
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
            np.dot(grad, x.T, grads[start:bias_start].reshape(rows, columns))
            np.dot(grad, ones, grads[bias_start:end])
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
def keep_samples(tape: Vector, rows: int, samples: int, kept: Integers) -> None:
    """Makes the tape what a forward pass of only the `kept` samples, in rising order, would have left."""
    for row in range(rows):
        source, target = tape[row * samples :], tape[row * len(kept) :]
        for index in range(len(kept)):
            target[index] = source[kept[index]]


@kernel
def gather_columns(table: Matrix, rows: Integers, columns: Matrix) -> None:
    """Copies these rows of a table into columns."""
    for sample in range(len(rows)):
        row = rows[sample]
        for feature in range(table.shape[1]):
            columns[feature, sample] = table[row, feature]
