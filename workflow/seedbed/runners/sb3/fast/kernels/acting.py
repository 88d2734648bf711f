"""How PPO and A2C act without gSDE. Discrete actions have `sizes`, and continuous ones a column of `log_stds`."""

import numpy as np

from seedbed.runners.sb3.fast.kernels import categorical
from seedbed.runners.sb3.fast.kernels.compiling import (
    ConstantMatrix,
    DoubleMatrix,
    Integers,
    Matrix,
    Vector,
    by_address,
    in_place_kernel,
)
from seedbed.runners.sb3.fast.kernels.mlp import call_forward


@in_place_kernel
def act(
    widths: Integers,
    weights: Vector,
    tanh: bool,
    scratch: Matrix,
    sizes: Integers,
    log_stds: Matrix,
    outputs: Matrix,
    actions: Matrix,
    rows: ConstantMatrix,
    masks: Matrix,
    draws: DoubleMatrix,
) -> None:
    """Runs an MLP on a row for each sample, and fills in its row of actions. Without `draws`, it takes the modes.

    `outputs` gets the MLP's. `scratch` has room for the inputs, then for the tape, and last for a copy of the outputs.
    """
    inputs, tape, logits = scratch[: widths[0]], scratch[widths[0] : -widths[-1]], scratch[-widths[-1] :]
    for feature in range(len(inputs)):
        for sample in range(len(rows)):
            inputs[feature, sample] = rows[sample, feature]
    call_forward(widths, weights, tanh, inputs, tape.reshape(tape.size), outputs)

    if len(sizes) and len(draws):
        for row in range(len(outputs)):
            for sample in range(len(rows)):
                logits[row, sample] = outputs[row, sample]
        categorical.draw(logits, sizes, masks, draws, scratch[0], actions)
    elif len(sizes):
        categorical.choose_likeliest(outputs, sizes, masks, actions)
    for row in range(len(log_stds)):
        std = np.exp(log_stds[row, 0])
        for sample in range(len(actions)):
            actions[sample, row] = outputs[row, sample] + (std * draws[sample, row] if len(draws) else 0)


call_act = by_address(act)
