"""Compares two agents, each given as one array of run scores for each env."""

import numpy as np
from scipy import special

from seedbed.analysis.intervals import (
    ACROSS_ENVS,
    RESAMPLES,
    Estimate,
    Scores,
    has_ties_at_an_end,
    resample,
    satterthwaite,
    t_quantile,
    why_no_interval,
)

_CHANCES = np.linspace(0, 1, 2001)


def difference(first: Scores, second: Scores, interval: str = "t") -> tuple[Estimate, float]:
    """The difference of means, and the two-sided p-value of Welch's test, stratified by env."""
    mean, groups = ACROSS_ENVS["mean"], [*first, *second]
    value = float(mean(first) - mean(second))
    if reason := why_no_interval(groups):
        return Estimate(value, note=reason), np.nan
    sizes = np.array([len(group) for group in groups])
    variances = np.array([group.var(ddof=1) for group in groups]) / sizes / len(first) ** 2
    error, freedom = float(np.sqrt(variances.sum())), satterthwaite(variances, sizes)
    p_value = float(2 * special.stdtr(freedom, -abs(value) / error))
    if interval == "percentile":
        low, high = np.percentile(mean(resample(first)) - mean(resample(second, seed=1)), [2.5, 97.5])
        return Estimate(value, low, high, "approximate: the percentile bootstrap is too narrow with few seeds"), p_value
    half = float(t_quantile(freedom)) * error
    note = "approximate: runs tie at a ceiling or floor" if has_ties_at_an_end(groups) else ""
    return Estimate(value, value - half, value + half, note), p_value


def improvement(first: Scores, second: Scores, interval: str = "t") -> Estimate:
    """The chance that a run of the first beats a run of the second on a random env; ties count half."""
    wins = [(np.sign(a[:, None] - b) + 1) / 2 for a, b in zip(first, second, strict=True)]
    value = float(np.mean([table.mean() for table in wins]))
    if reason := why_no_interval([*first, *second]):
        return Estimate(value, note=reason)
    if interval == "percentile":
        generator = np.random.default_rng(0)

        def weights(n: int) -> np.ndarray:
            return generator.multinomial(n, np.full(n, 1 / n), RESAMPLES) / n

        replicas = np.mean([((weights(len(t)) @ t) * weights(t.shape[1])).sum(axis=1) for t in wins], axis=0)
        return Estimate(value, *np.percentile(replicas, [2.5, 97.5]))
    # Inverts the Mann-Whitney test, with the variance taken at each candidate chance (Newcombe's score method).
    # Unlike a bootstrap, it keeps its width when one agent wins every pair.
    skew = (1 - _CHANCES) / (2 - _CHANCES) + _CHANCES / (1 + _CHANCES)
    variance = sum((1 + (sum(table.shape) / 2 - 1) * skew) / table.size for table in wins) * _CHANCES * (1 - _CHANCES)
    plausible = _CHANCES[np.abs(_CHANCES - value) <= special.ndtri(0.975) * np.sqrt(variance) / len(wins)]
    return Estimate(value, float(plausible.min(initial=value)), float(plausible.max(initial=value)))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction over the values that are not NaN."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
