"""How PPO and A2C act without gSDE. Discrete actions have `sizes`, and continuous ones a column of `log_stds`.

Both share each kernel, since every kernel that runs an MLP takes seconds and 10 MB to compile.
"""

from collections.abc import Iterator

import numpy as np

from seedbed.runners.sb3.fast.kernels import categorical
from seedbed.runners.sb3.fast.kernels.compiling import (
    ConstantMatrix,
    DoubleMatrices,
    DoubleMatrix,
    Integers,
    Matrices,
    Matrix,
    Vector,
    in_place_kernel,
    kernel,
)
from seedbed.runners.sb3.fast.kernels.mlp import forward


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
    """Runs an MLP on a row for each sample, and draws a row of actions for each. Without `draws`, it takes the modes.

    `scratch` gets a column for each sample: the inputs, then the tape, and last the outputs.
    """
    inputs, tape, outputs = scratch[: widths[0]], scratch[widths[0] : -widths[-1]], scratch[-widths[-1] :]
    for feature in range(len(inputs)):
        for sample in range(len(rows)):
            inputs[feature, sample] = rows[sample, feature]
    forward(widths, weights, tanh, inputs, tape.reshape(tape.size), outputs)
    if len(sizes) and len(draws):
        categorical.draw(outputs, sizes, masks, draws, inputs[0], actions)
    elif len(sizes):
        categorical.choose_likeliest(outputs, sizes, masks, actions)
    for row in range(len(log_stds)):
        std = np.exp(log_stds[row, 0])
        for sample in range(len(actions)):
            actions[sample, row] = outputs[row, sample] + (std * draws[sample, row] if len(draws) else 0)


@kernel
def act_by_step(
    widths: Integers,
    weights: Vector,
    tanh: bool,
    scratch: Matrix,
    sizes: Integers,
    log_stds: Matrix,
    features: Matrices,
    bounds: DoubleMatrix,
    clipped: DoubleMatrix,
    draws: DoubleMatrices,
    actions: Matrices,
) -> Iterator[int]:
    """Acts on one step's features at a time, and yields that step. `bounds` has the lowest action above the highest."""
    for step in range(len(draws)):
        act(widths, weights, tanh, scratch, sizes, log_stds, actions[step], features[step], scratch[:0], draws[step])
        for env in range(len(clipped)):
            for part in range(bounds.shape[1]):
                action, low, high = actions[step, env, part], bounds[0, part], bounds[1, part]
                clipped[env, part] = low if action < low else high if action > high else action  # NaN stays.
        yield step
