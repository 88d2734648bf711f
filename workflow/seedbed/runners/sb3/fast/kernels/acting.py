"""How PPO and A2C act without gSDE. Discrete actions have `sizes`, and continuous ones a column of `log_stds`.

Both share a kernel, since every kernel that runs an MLP takes seconds and 10 MB to compile.
"""

import numpy as np
from numba.extending import register_jitable

from seedbed.runners.sb3.fast.kernels import categorical
from seedbed.runners.sb3.fast.kernels.compiling import (
    ConstantMatrix,
    DoubleMatrix,
    Integers,
    Matrix,
    Vector,
    in_place_kernel,
)
from seedbed.runners.sb3.fast.kernels.mlp import forward


@register_jitable
def forward_rows(widths: Integers, weights: Vector, tanh: bool, scratch: Matrix, rows: np.ndarray) -> None:
    """Takes a row for each sample. `scratch` gets columns: the inputs, then the tape, and last the outputs."""
    inputs, tape, outputs = scratch[: widths[0]], scratch[widths[0] : -widths[-1]], scratch[-widths[-1] :]
    for feature in range(len(inputs)):
        for sample in range(len(rows)):
            inputs[feature, sample] = rows[sample, feature]
    forward(widths, weights, tanh, inputs, tape.reshape(tape.size), outputs)


@register_jitable(error_model="numpy")
def choose(
    outputs: Matrix,
    room: Vector,
    sizes: Integers,
    log_stds: Matrix,
    masks: Matrix,
    draws: DoubleMatrix,
    actions: Matrix,
) -> None:
    """Fills in a row of actions for each sample, and may overwrite the outputs. Without `draws`, it takes the modes."""
    if len(sizes) and len(draws):
        categorical.draw(outputs, sizes, masks, draws, room, actions)
    elif len(sizes):
        categorical.choose_likeliest(outputs, sizes, masks, actions)
    for row in range(len(log_stds)):
        std = np.exp(log_stds[row, 0])
        for sample in range(len(actions)):
            actions[sample, row] = outputs[row, sample] + (std * draws[sample, row] if len(draws) else 0)


@in_place_kernel
def act(
    widths: Integers,
    weights: Vector,
    tanh: bool,
    scratch: Matrix,
    sizes: Integers,
    log_stds: Matrix,
    actions: Matrix,
    rows: ConstantMatrix,
    masks: Matrix,
    draws: DoubleMatrix,
) -> None:
    """Runs an MLP on a row for each sample, and chooses actions."""
    forward_rows(widths, weights, tanh, scratch, rows)
    choose(scratch[-widths[-1] :], scratch[0], sizes, log_stds, masks, draws, actions)
