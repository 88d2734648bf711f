"""Gaffke's intervals, which assume nothing of scores but their bounds.

The runs get uniform Dirichlet weights, with one more run at a bound, which stands for what no run has shown. The
interval's lower end is the 2.5% quantile of the weighted statistic with that run at the lower bound. Its upper end
mirrors this. Several envs, or two agents, each get weights and such a run of their own.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from seedbed.stats.inference.margins import LARGEST_Z, TAIL, MarginTable, TabulatedMargins

DRAWS = 10_000
_MOST_NEWTON_STEPS = 50
# This many values at a time stay in the processor's cache.
_BLOCK_VALUES = 30_000


def mean_interval(values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The exact interval of the mean of each column. Rows are runs, and none may be NaN."""
    ordered = np.sort(np.clip(values, low, high), axis=0)
    return _lower_end(ordered, low), -_lower_end(-ordered[::-1], -high)


def mean_margins(values: np.ndarray, low: float, high: float, episodes: int = 1) -> TabulatedMargins:
    """The exact intervals of the mean at all levels.

    :param episodes: how many observations each of several runs that tie stands for.
    """
    ordered = np.sort(np.clip(values, low, high))
    return TabulatedMargins(_margin_table(ordered - low, episodes), _margin_table(high - ordered[::-1], episodes))


def _margin_table(heights: np.ndarray, episodes: int) -> MarginTable:
    """The margins towards a bound, from the runs' rising distances to it."""
    n, mean, top = len(heights), heights.mean(), heights[-1]
    if heights[0] == top:
        z = np.union1d(np.linspace(0, 12, 241), -special.ndtri(TAIL))
        return MarginTable(z, top * (1 - special.ndtr(-z) ** (1 / (n * episodes))))
    knots = np.append(0, heights / top)[:, None]
    # The distribution function is cheap where its inverse is not. So the ends are chosen, and their tails follow.
    near = knots.mean() + knots.std() / np.sqrt(n + 2) * np.linspace(0.5, -8, 170)
    ends = np.concatenate([near, knots.mean() * np.geomspace(1e-6, 1, 60), _tail_quantile(knots)])
    ends = np.unique(ends[(ends > 0) & (ends < 1)])[::-1]
    z = np.clip(-special.ndtri(np.clip(_distribution_at(ends, knots)[0], 0, 1)), -LARGEST_Z, LARGEST_Z)
    return MarginTable(np.maximum.accumulate(z), np.maximum(mean - top * ends, 0))


def _lower_end(ordered: np.ndarray, bound: float) -> np.ndarray:
    n = len(ordered)
    heights = ordered - bound
    # Where all runs tie, their total weight has a Beta(n, 1) distribution.
    ends = heights[0] * TAIL ** (1 / n)
    varied = np.flatnonzero(heights[-1] > heights[0])
    block_columns = max(1, _BLOCK_VALUES // n)
    for start in range(0, len(varied), block_columns):
        block = varied[start : start + block_columns]
        tops = heights[-1, block]
        knots = np.vstack([np.zeros(len(block)), heights[:, block] / tops])
        ends[block] = tops * _tail_quantile(knots)
    return bound + ends


def _tail_quantile(knots: np.ndarray) -> np.ndarray:
    """The 2.5% quantile of the weighted mean of each column, whose values rise from 0 to 1."""
    n = len(knots) - 1
    mean = knots.mean(axis=0)
    quantile = np.maximum(mean - 2 * knots.std(axis=0) / np.sqrt(n + 2), mean / 4)
    for _ in range(_MOST_NEWTON_STEPS):
        share, density = _distribution_at(quantile, knots)
        # Newton's method on the n-th root of the distribution function, which is concave and close to straight.
        step = n * share / density * ((TAIL / share) ** (1 / n) - 1)
        quantile = np.maximum(quantile + step, quantile / 2)
        if np.abs(step).max() < 1e-6:
            break
    return quantile


def _distribution_at(point: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distribution function and the density of the weighted mean. The latter is a B-spline on the knots."""
    n = len(knots) - 1
    distances = point - knots
    # Row i is the distribution function for the knots i to i + width, by de Boor's recurrence.
    shares = (distances >= 0).astype(float)
    for width in range(1, n):
        spans = np.maximum(knots[width:] - knots[:-width], 1e-300)
        shares = shares[1:] + distances[:-width] / spans * (shares[:-1] - shares[1:])
    rise = shares[0] - shares[1]
    return shares[1] + point * rise, n * rise


@lru_cache(maxsize=8)
def _dirichlet(n: int) -> np.ndarray:
    return np.random.default_rng(n).dirichlet(np.ones(n + 1), DRAWS)


def weights(n: int, stream: int, draws: int = DRAWS) -> np.ndarray:
    """Seeded rows of weights for n runs and, last, the run at the bound. Within a row, streams are independent."""
    return _dirichlet(n).take(np.arange(draws) + stream, axis=0, mode="wrap")


def with_bound(values: np.ndarray, bound: float) -> np.ndarray:
    """The runs, sorted so that their order cannot matter, and then the run at the bound."""
    return np.append(np.sort(values), bound)


def mean_draws(values: np.ndarray, bound: float, stream: int) -> np.ndarray:
    """The mean of the runs and one more at the bound, under each row of `weights`."""
    return np.roll(_dirichlet(len(values)) @ with_bound(values, bound), -stream)
