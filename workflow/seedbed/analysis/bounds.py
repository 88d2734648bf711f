"""What the bounds of a metric do to its intervals."""

import numpy as np

from seedbed.metrics import Scale

# A run is near a bound within this share of the distance between the bounds.
_NEAR = 0.1


def ends(scale: Scale) -> tuple[float, float]:
    """The lower and the upper bound. One that is not known is infinite."""
    low = -np.inf if scale.low is None else scale.low
    high = np.inf if scale.high is None else scale.high
    return low, high


def has_both_bounds(scale: Scale) -> bool:
    return scale.low is not None and scale.high is not None


def unless_passed(scale: Scale, values: np.ndarray) -> Scale:
    """The scale, without its bounds if these values show them to be wrong."""
    finite = values[np.isfinite(values)]
    if len(finite) and scale.is_passed_by(finite.min(), finite.max()):
        return scale.without_bounds()
    return scale


def crowd_a_bound(values: np.ndarray, scale: Scale) -> np.ndarray:
    """Whether at least half of the runs (rows) lie near one bound, in each column. NaN is no run.

    Scores are then skewed away from the bound, by failures that a few runs are likely to miss.
    """
    low, high = ends(scale)
    reach = 0.0
    if has_both_bounds(scale):
        reach = _NEAR * (high - low)
    elif scale.range is not None:
        reach = _NEAR * abs(scale.range[1] - scale.range[0])
    near = np.maximum((values <= low + reach).sum(axis=0), (values >= high - reach).sum(axis=0))
    return (near > 0) & (2 * near >= (~np.isnan(values)).sum(axis=0))
