"""The distribution of discrete actions, and its gradient.

`sizes` has the number of choices in each part of the action, whose logits lie one after another. Empty `masks` allow
every choice.
"""

import numpy as np
from numba.extending import register_jitable

from seedbed.runners.sb3.fast.kernels.compiling import DoubleMatrix, Integers, Matrix, Vector, in_place_kernel

# As in SB3.
_MASKED_LOGIT = np.float32(-1e8)
_ZERO = np.float32(0)


@register_jitable(error_model="numpy")
def _softmax(logits: Matrix, masks: Matrix, first: int, end: int, probs: Matrix, totals: Vector) -> None:
    """Fills in one part's probabilities and their normalisers, and shifts its logits so that the highest is 0.

    Samples are the inner loops, which so run in vector instructions and without branches.
    """
    samples = len(totals)
    highest = totals
    for row in range(first, end):
        for sample in range(samples):
            logit = _MASKED_LOGIT if len(masks) and not masks[row, sample] else logits[row, sample]
            logits[row, sample] = logit
            highest[sample] = logit if row == first or logit > highest[sample] else highest[sample]
    for row in range(first, end):
        for sample in range(samples):
            logits[row, sample] -= highest[sample]
    for row in range(first, end):
        for sample in range(samples):
            probs[row, sample] = np.exp(logits[row, sample])
            totals[sample] = probs[row, sample] + (_ZERO if row == first else totals[sample])
    for row in range(first, end):
        for sample in range(samples):
            probs[row, sample] /= totals[sample]


@register_jitable(error_model="numpy")
def draw(
    logits: Matrix, sizes: Integers, masks: Matrix, uniforms: DoubleMatrix, totals: Vector, chosen: Matrix
) -> None:
    """Draws actions, and overwrites the logits. `uniforms` and `chosen` have a row for each sample."""
    first = 0
    for part in range(len(sizes)):
        _softmax(logits, masks, first, first + sizes[part], logits, totals)
        for sample in range(len(chosen)):
            remaining, drawn = uniforms[sample, part], 0
            for choice in range(sizes[part]):
                # Rounding may leave something at the end, which goes to the last choice that is possible.
                prob = logits[first + choice, sample]
                drawn = choice if (prob > 0) & (remaining >= 0) else drawn
                remaining -= prob
            chosen[sample, part] = drawn
        first += sizes[part]


@register_jitable
def choose_likeliest(logits: Matrix, sizes: Integers, masks: Matrix, chosen: Matrix) -> None:
    """Takes the first of each part's likeliest choices, with a row for each sample."""
    for sample in range(logits.shape[1]):
        row = 0
        for part in range(len(sizes)):
            chosen[sample, part], highest = 0, -np.inf
            for choice in range(sizes[part]):
                if logits[row, sample] > highest and (not len(masks) or masks[row, sample]):
                    chosen[sample, part], highest = choice, logits[row, sample]
                row += 1


@in_place_kernel
def evaluate(
    logits: Matrix, sizes: Integers, masks: Matrix, actions: Matrix, probs: Matrix, entropies: Matrix, log_probs: Vector
) -> float:
    """Evaluates the actions, turns the logits into log-probabilities, and returns the mean entropy."""
    samples = len(log_probs)
    log_probs[:] = 0
    total_entropy = np.float64(0)
    first = 0
    for part in range(len(sizes)):
        end = first + sizes[part]
        # This row holds the normalisers until it gets the entropies.
        entropy = entropies[part]
        _softmax(logits, masks, first, end, probs, entropy)
        for sample in range(samples):
            log_normaliser = np.log(entropy[sample])
            entropy[sample] = 0
            for row in range(first, end):
                logits[row, sample] -= log_normaliser
        for row in range(first, end):
            for sample in range(samples):
                log_prob = logits[row, sample]
                log_probs[sample] += log_prob if actions[part, sample] == np.float32(row - first) else _ZERO
                entropy[sample] -= _ZERO if len(masks) and not masks[row, sample] else probs[row, sample] * log_prob
        for sample in range(samples):
            total_entropy += entropy[sample]
        first = end
    return total_entropy / samples


@in_place_kernel
def backward(
    logits: Matrix,
    sizes: Integers,
    masks: Matrix,
    actions: Matrix,
    probs: Matrix,
    entropies: Matrix,
    log_prob_grad: Vector,
    ent_coef: float,
) -> None:
    """Overwrites what `evaluate` left in the logits with their gradient. The loss has -ent_coef × entropy."""
    entropy_weight = np.float32(ent_coef / len(log_prob_grad))
    row = 0
    for part in range(len(sizes)):
        for choice in range(sizes[part]):
            for sample in range(len(log_prob_grad)):
                prob = probs[row, sample]
                grad = (np.float32(actions[part, sample] == choice) - prob) * log_prob_grad[sample]
                grad += entropy_weight * prob * (logits[row, sample] + entropies[part, sample])
                logits[row, sample] = 0 if len(masks) and not masks[row, sample] else grad
            row += 1
