"""Chooses the one kind of interval that a curve's band has along its length."""

from statistics import median

import numpy as np

from seedbed.metrics import Scale
from seedbed.stats.inference.bounds import Limits, ObservedRange, bounds_of, gaffke_limits, has_both_bounds, limits_of

# A long curve is judged by this many of its points.
_MOST_POINTS = 100
# The share of its points at which a curve must lie at a ceiling. Where no bound shows one, runs also bunch by chance.
_SHARE_AT_A_BOUND = 0.05
_SHARE_AT_AN_APPARENT_CEILING = 0.25


def band_limits(values: np.ndarray, interval: str, scale: Scale, seen: ObservedRange | None) -> Limits | None:
    """The limits for Gaffke's interval if the band needs it, or None if it goes by the runs' spread.

    It needs it where the table would at the curve's last point, or where the runs held a ceiling before that. Ties and
    floors early in training do not count, since nearly every curve starts with them.

    :param values: a row for each run and a column for each x, with NaN where a run has nothing
    :param seen: None for a tag that has no floor, such as a loss
    """
    if interval == "bounded" and has_both_bounds(scale):
        return bounds_of(scale)
    if interval not in ("auto", "bounded") or (seen is None and not has_both_bounds(scale)):
        return None
    usable = np.flatnonzero(np.isfinite(values).sum(axis=0) > 1)
    if not len(usable):
        return None
    sampled = usable[np.unique(np.linspace(0, len(usable) - 1, _MOST_POINTS).round().astype(int))]
    columns = [column[np.isfinite(column)] for column in values[:, sampled].T]
    if at_the_end := gaffke_limits(columns[-1], scale, seen):
        return at_the_end
    ceilings = [limits for column in columns[1:] if (limits := _ceiling(column, scale, seen))]
    share = _SHARE_AT_AN_APPARENT_CEILING if scale.better_bound is None else _SHARE_AT_A_BOUND
    if len(ceilings) < share * len(columns):
        return None
    lows, highs = zip(*ceilings, strict=True)
    return min(lows), max(highs)


def _ceiling(runs: np.ndarray, scale: Scale, seen: ObservedRange | None) -> Limits | None:
    """Gaffke's limits, if these runs need them and lie in the better half of the scale."""
    middle = sum(limits_of(runs, scale, seen)) / 2
    if scale.sign * (median(runs.tolist()) - middle) <= 0:
        return None
    return gaffke_limits(runs, scale, seen)
