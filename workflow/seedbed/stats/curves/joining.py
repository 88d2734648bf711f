"""Joins the curves of several runs, and gives their statistics at each x."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seedbed.metrics import Scale
from seedbed.stats.inference import gaffke
from seedbed.stats.inference.bounds import Limits, bounds_of
from seedbed.stats.inference.intervals import PERCENTILES, bootstrap_weights, t_quantile

GRID_POINTS = 500
# The bootstrap takes this many columns at a time, to bound its memory.
_BLOCK_COLUMNS = 1000


class Curve(NamedTuple):
    """One run's values over steps or seconds."""

    x: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Aligned:
    """Curves on one x. `values` has a row for each run and a column for each x, and NaN where a run has nothing."""

    x: np.ndarray
    values: np.ndarray
    interpolated: bool


def run_curve(x: np.ndarray, values: np.ndarray, smooth: int = 1) -> Curve:
    """Averages the finite values at each x, then takes a trailing mean. An x with no finite value stays, as NaN."""
    finite = np.isfinite(values)
    if np.all(np.diff(x) > 0):
        means = np.where(finite, values, np.nan)
    else:
        x, position = np.unique(x, return_inverse=True)
        sums = np.bincount(position, np.where(finite, values, 0.0))
        means = divide(sums, np.bincount(position, finite))
    return Curve(x, trailing_mean(means, smooth))


def trailing_mean(values: np.ndarray, width: int) -> np.ndarray:
    """The mean of each value and those before it, `width` in all. NaN stays, and counts in no mean."""
    if width <= 1:
        return values
    known = ~np.isnan(values)
    window = np.ones(min(width, len(values)))
    sums = np.convolve(np.where(known, values, 0.0), window)[: len(values)]
    counts = np.convolve(known, window)[: len(values)]
    return np.where(known, divide(sums, counts), np.nan)


def averaged(curve: Curve, window: float | None) -> Curve:
    """The mean of the points in each `window` of x, at its middle. Without a window, the curve as it is."""
    if window is None:
        return curve
    # A point on an edge counts in the window that it ends.
    numbers, position = np.unique(np.ceil(curve.x / window).clip(min=1), return_inverse=True)
    known = ~np.isnan(curve.values)
    means = divide(np.bincount(position, np.where(known, curve.values, 0.0)), np.bincount(position, known))
    return Curve(np.minimum((numbers - 0.5) * window, curve.x[-1]), means)


def shared_range(curves: Sequence[Curve]) -> tuple[float, float]:
    """Where the last of the curves starts, and where the first of them ends."""
    return max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)


def align(curves: Sequence[Curve]) -> Aligned:
    """Puts curves on one x: their own where they share it, and else by interpolation. Nothing is extrapolated."""
    grid, _ = curves[0]
    if not all(np.array_equal(x, grid) for x, _ in curves):
        grid = np.unique(np.concatenate([x for x, _ in curves]))
    if all(_is_contiguous_part(x, grid) for x, _ in curves):
        matrix = np.full((len(curves), len(grid)), np.nan)
        for row, (x, values) in zip(matrix, curves, strict=True):
            start = np.searchsorted(grid, x[0])
            row[start : start + len(values)] = values
        return Aligned(grid, matrix, interpolated=False)
    if len(grid) > GRID_POINTS:
        even_grid = np.linspace(grid[0], grid[-1], GRID_POINTS).astype(grid.dtype)
        grid = np.union1d(even_grid, shared_range(curves))
    return Aligned(grid, interpolate(curves, grid), interpolated=True)


def _is_contiguous_part(x: np.ndarray, grid: np.ndarray) -> bool:
    """Whether `x`, all of which is on the grid, skips none of the grid's points."""
    start = np.searchsorted(grid, x[0])
    return grid[start + len(x) - 1] == x[-1]


def interpolate(curves: Sequence[Curve], grid: np.ndarray) -> np.ndarray:
    """A row for each curve, with its values on the grid, and NaN outside its own range."""
    return np.array([np.interp(grid, x, values, left=np.nan, right=np.nan) for x, values in curves])


def describe(
    values: np.ndarray, interval: str = "t", scale: Scale | None = None, limits: Limits | None = None
) -> dict[str, np.ndarray]:
    """Statistics over the runs (rows) at each x (column), skipping NaN, by their names in `curves.csv`.

    `low` and `high` bound the mean, and stay within the scale's bounds. With `limits` they are Gaffke's throughout.
    Without, they go by the runs' spread, and are NaN where the runs have none.
    """
    scale = scale or Scale()
    known = ~np.isnan(values)
    n = known.sum(axis=0)
    filled = np.where(known, values, 0.0)
    mean = divide(filled.sum(axis=0), n)
    deviations = np.where(known, values - mean, 0.0)
    std = np.sqrt(divide((deviations**2).sum(axis=0), n - 1))
    if interval != "percentile":
        # One quantile for each count of runs costs far less than one for each column.
        quantile_by_count = t_quantile(np.arange(len(values) + 1) - 1.0)
        half_width = quantile_by_count[n] * divide(std, np.sqrt(n))
        low, high = mean - half_width, mean + half_width
    else:
        low, high = _percentile_band(filled, known)

    # NaN sorts last, so each column begins with its n known values.
    ordered = np.sort(values, axis=0)
    varies = _at_rank(ordered, n - 1) > ordered[0]
    lowest, highest = bounds_of(scale)
    low = np.where(varies, np.maximum(low, np.minimum(lowest, mean)), np.nan)
    high = np.where(varies, np.minimum(high, np.maximum(highest, mean)), np.nan)
    if limits is not None:
        fewest = 1 if interval == "bounded" else 2
        for count in np.unique(n[n >= fewest]):
            columns = n == count
            runs = ordered[:count, columns]
            # Limits that stand in for bounds may be passed during training.
            lower, upper = gaffke.mean_interval(runs, np.minimum(limits[0], runs[0]), np.maximum(limits[1], runs[-1]))
            low[columns] = np.minimum(lower, mean[columns])
            high[columns] = np.maximum(upper, mean[columns])
    ranks = np.arange(len(values))[:, None]
    in_middle_half = (ranks >= n // 4) & (ranks < n - n // 4)
    return {
        "n": n,
        "mean": mean,
        "std": std,
        "median": (_at_rank(ordered, (n - 1) // 2) + _at_rank(ordered, n // 2)) / 2,
        "iqm": divide(np.where(in_middle_half, ordered, 0.0).sum(axis=0), in_middle_half.sum(axis=0)),
        "low": low,
        "high": high,
        "min": ordered[0].copy(),
        "max": _at_rank(ordered, n - 1),
    }


def _at_rank(ordered: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """From each column, the value in the row that `ranks` gives for it."""
    return ordered[np.maximum(ranks, 0), np.arange(len(ranks))]


def _percentile_band(filled: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A row of lower and a row of upper bounds. Columns with the same runs share their resamples."""
    band = np.full((2, filled.shape[1]), np.nan)
    patterns, pattern_of_column = np.unique(known, axis=1, return_inverse=True)
    for index, runs in enumerate(patterns.T):
        n = int(runs.sum())
        if n < 2:
            continue
        weights = bootstrap_weights(np.random.default_rng(0), n)
        columns = np.flatnonzero(pattern_of_column.ravel() == index)
        for block in np.array_split(columns, len(columns) // _BLOCK_COLUMNS + 1):
            band[:, block] = np.percentile(weights @ filled[np.ix_(runs, block)], PERCENTILES, axis=0)
    return band


def divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, or NaN where the denominator is not positive."""
    return np.divide(numerator, denominator, out=np.full(np.shape(numerator), np.nan), where=denominator > 0)
