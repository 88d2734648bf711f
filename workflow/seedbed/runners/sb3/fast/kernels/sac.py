"""SAC's whole gradient step. With small networks, a call for each of its parts adds a tenth to its time."""

from collections.abc import Iterator
from typing import Annotated, Any

import numba

from seedbed.runners.sb3.fast.kernels import critics, distributions, mlp, optimizers
from seedbed.runners.sb3.fast.kernels.compiling import (
    AdamArrays,
    AdamOptions,
    DoubleMatrices,
    DoubleVector,
    Integers,
    Matrix,
    Vector,
    by_address,
    kernel,
)


@kernel
def gradient_step(
    actor: AdamArrays,
    actor_options: AdamOptions,
    critic: AdamArrays,
    critic_options: AdamOptions,
    log_ent_coef: AdamArrays,
    ent_options: AdamOptions,
    target_entropy: float,
    actor_widths: Integers,
    actor_tape: Vector,
    actor_scratch: Vector,
    heads: Matrix,
    widths: Integers,
    tanh: bool,
    weights: Matrix,
    tapes: Matrix,
    scratch: Vector,
    values: Matrix,
    target_weights: Matrix,
    inputs: Matrix,
    next_inputs: Matrix,
    vectors: Matrix,
    noise: DoubleMatrices,
    settings: DoubleVector,
) -> tuple[float, float, float]:
    """Learns from a batch, whose arrays it overwrites.

    `noise` has that of the new actions, then that of the next. `settings` has the learning rate, the entropy
    coefficient, and tau or else 0. It returns the new actions' mean log-probability, the critics' loss, and the value.
    """
    rewards, discounts, targets, log_probs = vectors[0], vectors[1], vectors[2], vectors[3]
    width, samples = actor_widths[0], len(rewards)
    features, actions, next_actions, nothing = inputs[:width], inputs[width:], next_inputs[width:], heads[:0]
    actor_net = actor_widths, actor[0], tanh
    critic_nets, critic_grads = (widths, tanh, weights, tapes, scratch, values), critic[1].reshape(weights.shape)
    transitions = inputs, next_inputs, rewards, discounts, log_probs, targets
    rate, ent_coef, tau = settings[0], settings[1], settings[2]
    mlp.call_forward(*actor_net, next_inputs[:width], actor_tape, heads)
    distributions.sample_squashed_gaussian(heads, noise[1], next_actions, log_probs)
    loss = critics.td_gradients(*critic_nets, target_weights, *transitions, ent_coef, 0.5, critic_grads)
    optimizers.adam(*critic, rate, *critic_options)

    mlp.call_forward(*actor_net, features, actor_tape, heads)
    distributions.sample_squashed_gaussian(heads, noise[0], actions, log_probs)
    action_grad = next_actions
    value = critics.lowest_value(*critic_nets, inputs, action_grad)
    distributions.squashed_gaussian_backward(heads, noise[0], actions, action_grad, ent_coef / samples)
    mlp.call_backward(*actor_net, features, actor_tape, actor_scratch, heads, nothing, actor[1], nothing)
    optimizers.adam(*actor, rate, *actor_options)

    total = 0.0
    for sample in range(samples):
        total += log_probs[sample]
    log_ent_coef[1][0] = -total / samples - target_entropy
    optimizers.adam(*log_ent_coef, rate, *ent_options)
    if tau:
        optimizers.polyak(critic[0], target_weights.reshape(target_weights.size), tau)
    return total / samples, loss, value


_call_gradient_step = by_address(gradient_step)
_Arguments = Annotated[tuple[Any, ...], numba.types.Tuple(*gradient_step.signatures)]  # type: ignore[attr-defined]


@kernel
def gradient_steps(arguments: _Arguments) -> Iterator[tuple[float, float, float]]:
    """Takes a `gradient_step` each time, on what the arrays then hold."""
    while True:
        yield _call_gradient_step(*arguments)
