"""Joins the curves of several runs. A curve is a pair of arrays: increasing x, and values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seedbed.analysis.intervals import RESAMPLES, t_quantile

Curve = tuple[np.ndarray, np.ndarray]
GRID_POINTS = 500


@dataclass(frozen=True)
class Aligned:
    """`values` has a row for each run and a column for each x; NaN where a run has nothing."""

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
        means = _divide(np.bincount(position, np.where(finite, values, 0.0)), np.bincount(position, finite))
    if smooth > 1:
        known = ~np.isnan(means)
        window = np.ones(min(smooth, len(x)))
        sums, counts = (np.convolve(each, window)[: len(x)] for each in (np.where(known, means, 0.0), known))
        means = np.where(known, _divide(sums, counts), np.nan)
    return x, means


def align(curves: Sequence[Curve]) -> Aligned:
    """Keeps the runs' own x where they share them, and else interpolates. Nothing is extrapolated."""
    grid = curves[0][0]
    if not all(np.array_equal(x, grid) for x, _ in curves):
        grid = np.unique(np.concatenate([x for x, _ in curves]))
    starts = [int(np.searchsorted(grid, x[0])) for x, _ in curves]
    if all(grid[start + len(x) - 1] == x[-1] for start, (x, _) in zip(starts, curves, strict=True)):
        matrix = np.full((len(curves), len(grid)), np.nan)
        for row, start, (_, values) in zip(matrix, starts, curves, strict=True):
            row[start : start + len(values)] = values
        return Aligned(grid, matrix, interpolated=False)
    if len(grid) > GRID_POINTS:
        shared_range = [max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)]
        grid = np.union1d(np.linspace(grid[0], grid[-1], GRID_POINTS).astype(grid.dtype), shared_range)
    return Aligned(grid, np.array([at(curve, grid) for curve in curves]), interpolated=True)


def at(curve: Curve, x: np.ndarray) -> np.ndarray:
    return np.interp(x, *curve, left=np.nan, right=np.nan)


def describe(values: np.ndarray, interval: str = "t") -> dict[str, np.ndarray]:
    """Statistics over the runs (rows) at each x (column), skipping NaN. `low` and `high` bound the mean."""
    known = ~np.isnan(values)
    n = known.sum(axis=0)
    filled = np.where(known, values, 0.0)
    mean = _divide(filled.sum(axis=0), n)
    std = np.sqrt(_divide((np.where(known, values - mean, 0.0) ** 2).sum(axis=0), n - 1))
    ordered = np.sort(values, axis=0)

    def ranked(rank: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ordered, np.maximum(rank, 0)[None], axis=0)[0]

    ranks = np.arange(len(values))[:, None]
    middle = (ranks >= n // 4) & (ranks < n - n // 4)
    if interval == "t":
        half = t_quantile(np.arange(len(values) + 1) - 1.0)[n] * _divide(std, np.sqrt(n))
        low, high = mean - half, mean + half
    else:
        low, high = _percentile_band(filled, known)
    varies = ranked(n - 1) > ordered[0]
    return {
        "n": n,
        "mean": mean,
        "std": std,
        "median": (ranked((n - 1) // 2) + ranked(n // 2)) / 2,
        "iqm": _divide(np.where(middle, ordered, 0.0).sum(axis=0), middle.sum(axis=0)),
        "low": np.where(varies, low, np.nan),
        "high": np.where(varies, high, np.nan),
    }


def _percentile_band(filled: np.ndarray, known: np.ndarray) -> np.ndarray:
    band = np.full((2, filled.shape[1]), np.nan)
    patterns, pattern_of = np.unique(known, axis=1, return_inverse=True)
    for index, runs in enumerate(patterns.T):
        if (n := int(runs.sum())) > 1:
            weights = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES) / n
            columns = np.flatnonzero(pattern_of.ravel() == index)
            for block in np.array_split(columns, len(columns) // 1000 + 1):
                band[:, block] = np.percentile(weights @ filled[np.ix_(runs, block)], [2.5, 97.5], axis=0)
    return band


def _divide(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)
