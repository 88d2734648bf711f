"""Tells a script whose training has diverged from one that has failed.

A failed run blocks its agent's results until its seed is dropped, which would flatter the agent. A diverged one counts
at the floor. Seedbed cannot see a script's weights, so it goes by the losses that it logs, and by torch's errors.
"""

import re

import numpy as np

from seedbed.logs.points import Points

# What torch.distributions and torch.multinomial raise when a network has put out NaN.
_TORCH_ERROR = re.compile(r"found invalid values:\s+tensor\([^)]*\bnan\b|probability tensor contains either .*`nan`")


def sign_of_divergence(points: Points, output: str, is_complete: bool) -> str | None:
    """What shows that the run has diverged, in words, if anything does.

    :param output: the last that the script has printed.
    :param is_complete: whether it ended well at its budget. Then all its losses must show it, more than once, since
        one of them may be NaN for want of data.
    """
    losses = {tag: points.series(tag)[1] for tag in points.rows_by_tag() if "loss" in tag.lower()}
    lost = [tag for tag, values in losses.items() if _non_finite_at_end(values) >= (2 if is_complete else 1)]
    if lost and (len(lost) == len(losses) or not is_complete):
        return f"{lost[0]} was no longer finite"
    if not is_complete and _TORCH_ERROR.search(output):
        return "a network put out NaN"
    return None


def _non_finite_at_end(values: np.ndarray) -> int:
    """How many values follow the last finite one. It is 0 for a tag that has had such gaps before, or has no value."""
    finite = np.flatnonzero(np.isfinite(values))
    if not len(finite) or finite[-1] - finite[0] >= len(finite):
        return 0
    return int(len(values) - 1 - finite[-1])
