"""Compares two agents, each given as one array of run scores for each env."""

import numpy as np
from scipy import special

from seedbed.analysis.intervals import (
    ACROSS_ENVS,
    NORMAL_QUANTILE,
    PERCENTILE_NOTE,
    PERCENTILES,
    TIES_NOTE,
    Estimate,
    Scores,
    bootstrap_weights,
    has_ties_at_an_end,
    resample,
    satterthwaite,
    t_quantile,
    why_no_interval,
)

_CANDIDATE_PROBABILITIES = 2001


def difference(first: Scores, second: Scores, interval: str = "t") -> tuple[Estimate, float]:
    """The difference of means, and the two-sided p-value of Welch's test, stratified by env."""
    mean = ACROSS_ENVS["mean"]
    value = float(mean(first) - mean(second))
    strata = [*first, *second]
    if reason := why_no_interval(strata):
        return Estimate(value, note=reason), np.nan
    sizes = np.array([len(stratum) for stratum in strata])
    variances = np.array([stratum.var(ddof=1) for stratum in strata]) / sizes / len(first) ** 2
    standard_error = float(np.sqrt(variances.sum()))
    degrees_of_freedom = satterthwaite(variances, sizes)
    p_value = float(2 * special.stdtr(degrees_of_freedom, -abs(value) / standard_error))
    if interval == "percentile":
        replicates = mean(resample(first)) - mean(resample(second, seed=1))
        low, high = np.percentile(replicates, PERCENTILES)
        return Estimate(value, low, high, PERCENTILE_NOTE), p_value
    half_width = float(t_quantile(degrees_of_freedom)) * standard_error
    note = TIES_NOTE if has_ties_at_an_end(strata) else ""
    return Estimate(value, value - half_width, value + half_width, note), p_value


def improvement(first: Scores, second: Scores, interval: str = "t") -> Estimate:
    """The probability that a run of the first beats a run of the second on a random env. Ties count half."""
    # For each env, a row for each run of the first and a column for each of the second, holding 1, 0.5 or 0.
    wins_by_env = [(np.sign(ours[:, None] - theirs) + 1) / 2 for ours, theirs in zip(first, second, strict=True)]
    value = float(np.mean([wins.mean() for wins in wins_by_env]))
    if reason := why_no_interval([*first, *second]):
        return Estimate(value, note=reason)
    if interval == "percentile":
        low, high = _bootstrap_bounds(wins_by_env)
    else:
        low, high = _mann_whitney_bounds(wins_by_env, value)
    return Estimate(value, low, high)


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
