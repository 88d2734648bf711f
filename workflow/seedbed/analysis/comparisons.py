"""Compares two agents, each given as one array of run scores for each env."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from seedbed.analysis import gaffke, notes
from seedbed.analysis.aggregates import ACROSS_ENVS, Scores
from seedbed.analysis.bounds import ends, has_both_bounds
from seedbed.analysis.intervals import (
    NORMAL_QUANTILE,
    PERCENTILES,
    RESAMPLES,
    Estimate,
    around,
    bootstrap_weights,
    clipped,
    resample,
    satterthwaite,
    skew_note,
    t_quantile,
    why_no_interval,
)
from seedbed.analysis.notes import join_notes
from seedbed.analysis.permutation import p_value_of_ties
from seedbed.metrics import Scale

_CANDIDATE_PROBABILITIES = 2001


def difference(
    first: Scores, second: Scores, interval: str = "t", scales: Sequence[Scale] = ()
) -> tuple[Estimate, float]:
    """The difference of means, and its two-sided p-value. `scales` has the bounds of each env's scores."""
    scales = scales or [Scale()] * len(first)
    mean = ACROSS_ENVS["mean"]
    value = float(mean(first) - mean(second))
    strata = [*first, *second]
    is_bounded = all(map(has_both_bounds, scales))
    reason = why_no_interval(strata)
    if reason == notes.NO_SPREAD:
        p_value = p_value_of_ties(first, second)
        if not is_bounded:
            return Estimate(value, note=join_notes(reason, notes.PERMUTATION)), p_value
        low, high, _ = _gaffke_difference(first, second, scales)
        return around(value, low, high, join_notes(notes.GAFFKE_FOR_TIES, notes.PERMUTATION)), p_value
    if interval == "bounded" and is_bounded:
        low, high, p_value = _gaffke_difference(first, second, scales)
        return around(value, low, high), p_value
    if reason:
        return Estimate(value, note=reason), np.nan

    half_width, p_value = _welch(strata, value)
    widest = _widest_difference(scales)
    if interval == "percentile":
        replicates = mean(resample(first)) - mean(resample(second, seed=1))
        low, high = np.percentile(replicates, PERCENTILES)
        return Estimate(value, low, high, notes.PERCENTILE), p_value
    note = skew_note(strata, [*scales, *scales], passes_a_bound=abs(value) + half_width > widest)
    if interval == "bounded":
        note = join_notes(notes.NO_BOUNDS, note)
    return clipped(value, value - half_width, value + half_width, (-widest, widest), note), p_value


def _welch(strata: Scores, value: float) -> tuple[float, float]:
    """The half width of Welch's interval, and the p-value. `strata` has the scores of both agents on each env."""
    envs = len(strata) // 2
    sizes = np.array([len(stratum) for stratum in strata])
    variances = np.array([stratum.var(ddof=1) for stratum in strata]) / sizes / envs**2
    standard_error = float(np.sqrt(variances.sum()))
    degrees_of_freedom = satterthwaite(variances, sizes)
    p_value = float(2 * special.stdtr(degrees_of_freedom, -abs(value) / standard_error))
    return float(t_quantile(degrees_of_freedom)) * standard_error, p_value


def _gaffke_difference(first: Scores, second: Scores, scales: Sequence[Scale]) -> tuple[float, float, float]:
    """The interval's ends, and the p-value that agrees with them.

    Each end sets one agent's draws at the lower bound against the other's at the upper. For scores of 0 and 1, the
    p-value is that of Fisher's exact test.
    """
    lower = np.zeros(gaffke.DRAWS)
    upper = np.zeros(gaffke.DRAWS)
    for index, (ours, theirs, scale) in enumerate(zip(first, second, scales, strict=True)):
        low, high = ends(scale)
        lower += gaffke.mean_draws(ours, low, 2 * index) - gaffke.mean_draws(theirs, high, 2 * index + 1)
        upper += gaffke.mean_draws(ours, high, 2 * index) - gaffke.mean_draws(theirs, low, 2 * index + 1)
    against = min((lower <= 0).sum(), (upper >= 0).sum())
    p_value = float(min(1, 2 * (against + 1) / (gaffke.DRAWS + 1)))
    low, high = gaffke.interval_of(lower / len(first), upper / len(first))
    # A sum of weights may round past a bound.
    widest = _widest_difference(scales)
    return max(low, -widest), min(high, widest), p_value


def _widest_difference(scales: Sequence[Scale]) -> float:
    return float(np.mean([high - low for low, high in map(ends, scales)]))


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
        return around(value, *gaffke.interval_of(_gaffke_wins(wins_by_env), 1 - _gaffke_wins(losses_by_env)))
    strata = [*first, *second]
    if min(map(len, strata)) < 2:
        return Estimate(value, note=notes.ONE_RUN)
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
    plausible = p[np.abs(p - value) <= NORMAL_QUANTILE * np.sqrt(variance) / len(wins_by_env)]
    return float(plausible.min(initial=value)), float(plausible.max(initial=value))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusts a family of p-values by Holm's method. NaN stays NaN, and does not count as a test."""
    tests = np.isfinite(p_values).sum()
    ascending = np.argsort(p_values)[:tests]
    scaled = p_values[ascending] * np.arange(tests, 0, -1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[ascending] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted
