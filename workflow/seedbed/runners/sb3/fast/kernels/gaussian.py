"""The continuous actions of PPO and A2C."""

import numpy as np

from seedbed.runners.sb3.fast.kernels.compiling import (
    ConstantMatrix,
    DoubleMatrix,
    Integers,
    Matrix,
    Vector,
    in_place_kernel,
)
from seedbed.runners.sb3.fast.kernels.mlp import forward_rows


@in_place_kernel
def act(
    widths: Integers,
    weights: Vector,
    tanh: bool,
    scratch: Matrix,
    log_stds: Matrix,
    actions: Matrix,
    rows: ConstantMatrix,
    noise: DoubleMatrix,
) -> None:
    """Runs an MLP on a row for each sample, and draws a row of actions for each. Without `noise`, it gives the means.

    `log_stds` is one column for all samples.
    """
    forward_rows(widths, weights, tanh, scratch, rows)
    means = scratch[-widths[-1] :]
    for row in range(len(means)):
        std = np.exp(log_stds[row, 0])
        for sample in range(len(actions)):
            actions[sample, row] = means[row, sample] + (std * noise[sample, row] if len(noise) else 0)
