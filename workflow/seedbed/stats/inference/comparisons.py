"""Compares two agents: by the estimates of a statistic, and run against run."""

import numpy as np

from seedbed.stats.inference import gaffke
from seedbed.stats.inference.aggregates import Scores
from seedbed.stats.inference.caveats import Caveat, Method
from seedbed.stats.inference.intervals import NORMAL_QUANTILE, PERCENTILES, RESAMPLES, Estimate, bootstrap_weights
from seedbed.stats.inference.margins import Draws, Margins, StudentMargins, TabulatedMargins, of_difference

_CANDIDATE_PROBABILITIES = 2001
_WITHOUT_SPREAD = StudentMargins(0.0, np.inf)


def difference(first: Estimate, second: Estimate, interval: str) -> Estimate:
    """Of two agents' estimates of one statistic, which were made with this kind of interval."""
    value, sides = first.value - second.value, (first, second)
    caveats = first.caveats | second.caveats
    if Caveat.ONE_RUN in caveats or all(side.margins is None for side in sides):
        return Estimate(value, caveats=caveats)
    limits = first.limits[0] - second.limits[1], first.limits[1] - second.limits[0]
    ours, theirs = (side.margins or _WITHOUT_SPREAD for side in sides)
    if interval in ("t", "percentile") and (first.method == Method.GAFFKE) != (second.method == Method.GAFFKE):
        # These go by the spread alone, wherever one side has any.
        ours, theirs = (_WITHOUT_SPREAD, theirs) if first.method == Method.GAFFKE else (ours, _WITHOUT_SPREAD)
        caveats |= {Caveat.APPROXIMATE_NEAR_A_BOUND}

    margins: Margins
    if first.method and (draws := _draws_of_difference(ours, theirs)):
        margins, method = TabulatedMargins.of_draws(value, draws), first.method
    else:
        margins = of_difference(ours, theirs)
        method = Method.WELCH if isinstance(margins, StudentMargins) else Method.MOVER
    return Estimate.of(value, margins, method, limits).adding(*caveats - {Caveat.NO_SPREAD})


def _draws_of_difference(first: Margins, second: Margins) -> Draws | None:
    """Each end sets one side's lower draws against the other's upper. For successes, that is Fisher's exact test."""
    if not (
        isinstance(first, TabulatedMargins) and isinstance(second, TabulatedMargins) and first.draws and second.draws
    ):
        return None
    # Both sides have the same random numbers, and the shift makes them independent.
    lower, upper = (np.roll(draws, len(draws) // 2) for draws in second.draws)
    return Draws(first.draws.lower - upper, first.draws.upper - lower)


def improvement(first: Scores, second: Scores, interval: str = "t") -> Estimate:
    """The probability that a run of the first beats a run of the second on a random env. Ties count half.

    The larger value wins, and values may be infinite.
    """
    # For each env, a row for each run of the first and a column for each of the second, holding 1, 0.5 or 0.
    wins_by_env = []
    for ours, theirs in zip(map(np.sort, first), map(np.sort, second), strict=True):
        wins_by_env.append((ours[:, None] > theirs) + 0.5 * (ours[:, None] == theirs))
    value = float(np.mean([wins.mean() for wins in wins_by_env]))
    if interval == "bounded":
        losses_by_env = [1 - wins for wins in wins_by_env]
        draws = Draws(_gaffke_wins(wins_by_env), 1 - _gaffke_wins(losses_by_env))
        return Estimate.of(value, TabulatedMargins.of_draws(value, draws), Method.GAFFKE, (0, 1))
    strata = [*first, *second]
    if min(map(len, strata)) < 2:
        return Estimate(value).adding(Caveat.ONE_RUN)
    if interval == "percentile" and any(stratum.max() > stratum.min() for stratum in strata):
        low, high = _bootstrap_bounds(wins_by_env)
    else:
        low, high = _mann_whitney_bounds(wins_by_env, value)
    return Estimate(value, low, high)


def _gaffke_wins(wins_by_env: list[np.ndarray]) -> np.ndarray:
    """The share of wins under random weights. Each agent has one more run, and no pair with such a run is won."""
    draws_by_env = []
    for index, wins in enumerate(wins_by_env):
        rows, columns = wins.shape
        row_weights = gaffke.weights(rows, 2 * index, RESAMPLES)[:, :-1]
        column_weights = gaffke.weights(columns, 2 * index + 1, RESAMPLES)[:, :-1]
        draws_by_env.append(((row_weights @ wins) * column_weights).sum(axis=1))
    return np.mean(draws_by_env, axis=0)


def _bootstrap_bounds(wins_by_env: list[np.ndarray]) -> tuple[float, float]:
    generator = np.random.default_rng(0)
    replicates_by_env = []
    for wins in wins_by_env:
        rows, columns = wins.shape
        row_weights = bootstrap_weights(generator, rows)
        column_weights = bootstrap_weights(generator, columns)
        replicates_by_env.append(((row_weights @ wins) * column_weights).sum(axis=1))
    low, high = np.percentile(np.mean(replicates_by_env, axis=0), PERCENTILES)
    return low, high


def _mann_whitney_bounds(wins_by_env: list[np.ndarray], value: float) -> tuple[float, float]:
    """Inverts the Mann-Whitney test, with the variance taken at each candidate p (Newcombe's score method).

    Unlike a bootstrap, it keeps its width when one agent wins every pair.
    """
    p = np.linspace(0, 1, _CANDIDATE_PROBABILITIES)
    # How strongly two pairs that share a run are correlated.
    dependence = (1 - p) / (2 - p) + p / (1 + p)
    variance = np.zeros(len(p))
    for wins in wins_by_env:
        mean_runs = sum(wins.shape) / 2
        variance += (1 + (mean_runs - 1) * dependence) / wins.size
    variance = variance * p * (1 - p)
    # Without this continuity correction, three wins of three would exclude 0.5, where the exact p is 0.1.
    half_step = 0.5 / (min(wins.size for wins in wins_by_env) * len(wins_by_env))
    plausible = p[np.abs(p - value) - half_step <= NORMAL_QUANTILE * np.sqrt(variance) / len(wins_by_env)]
    return float(plausible.min(initial=value)), float(plausible.max(initial=value))


def holm_factors(p_values: np.ndarray) -> np.ndarray:
    """What Holm's method multiplies each of a family of p-values by. NaN is no test, and has no factor."""
    tests = np.isfinite(p_values).sum()
    ascending = np.argsort(p_values)[:tests]
    ordered = np.maximum(p_values[ascending], np.finfo(float).tiny)
    factors = np.full(len(p_values), np.nan)
    factors[ascending] = np.maximum.accumulate(ordered * np.arange(tests, 0, -1)) / ordered
    return factors
