"""Statistics of scores and their 95% intervals. `scores` holds one array of run scores for each env."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from seedbed.analysis import gaffke, notes
from seedbed.analysis.aggregates import ACROSS_ENVS, WITHIN_ENV, Scores, env_means, trimmed_mean
from seedbed.analysis.bounds import crowd_a_bound, ends, has_both_bounds
from seedbed.analysis.notes import is_approximate as is_approximate
from seedbed.analysis.notes import join_notes
from seedbed.metrics import Scale

RESAMPLES = 2000
PERCENTILES = (2.5, 97.5)
NORMAL_QUANTILE = float(special.ndtri(0.975))
ENOUGH_RUNS = 5
_FEW_RUNS = f"approximate: fewer than {ENOUGH_RUNS} runs"


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. The note says why the interval is missing, or only approximate."""

    value: float
    low: float = np.nan
    high: float = np.nan
    note: str = ""


def clipped(value: float, low: float, high: float, limits: tuple[float, float], note: str = "") -> Estimate:
    """The estimate, with its interval cut back to the limits, though never past the value."""
    low = max(low, min(limits[0], value))
    high = min(high, max(limits[1], value))
    return Estimate(value, float(low), float(high), note)


def around(value: float, low: float, high: float, note: str = "") -> Estimate:
    """The estimate, with its interval widened if it does not hold the value."""
    return Estimate(value, float(min(low, value)), float(max(high, value)), note)


def unseen_failure_rate(runs: int) -> float:
    """The highest rate of failures that this many runs without one still allow, at 95% confidence: 0.45 for five."""
    if runs < 1:
        return 1.0
    return 1 - 0.05 ** (1 / runs)


def t_quantile(degrees_of_freedom: np.ndarray | float) -> np.ndarray:
    """Student's 97.5% quantile, or NaN where there are no degrees of freedom."""
    return special.stdtrit(np.where(np.asarray(degrees_of_freedom) > 0, degrees_of_freedom, np.nan), 0.975)


def resample(scores: Scores, seed: int = 0) -> list[np.ndarray]:
    """Draws a stratified bootstrap: for each env, `RESAMPLES` rows drawn from its own runs."""
    generator = np.random.default_rng(seed)
    return [np.sort(env)[generator.integers(len(env), size=(RESAMPLES, len(env)))] for env in scores]


def bootstrap_weights(generator: np.random.Generator, n: int) -> np.ndarray:
    """Draws a bootstrap of n runs as weights: `RESAMPLES` rows, each of which sums to 1."""
    return generator.multinomial(n, np.full(n, 1 / n), RESAMPLES) / n


def satterthwaite(variances: np.ndarray, sizes: np.ndarray) -> float:
    """The degrees of freedom of a sum of variance estimates."""
    shares = variances / variances.sum()
    return float(1 / (shares**2 / (sizes - 1)).sum())


def why_no_interval(scores: Scores) -> str | None:
    """Says why these scores support no interval, or gives None if they do."""
    if min(map(len, scores)) < 2:
        return notes.ONE_RUN
    if not any(np.ptp(env) > 0 for env in scores):
        return notes.NO_SPREAD
    return None


def has_ties_at_an_end(scores: Scores) -> bool:
    """Whether runs share an env's best or worst score.

    That is a sign of a ceiling or a floor, where a few runs say little about rare failures.
    """
    return any((env == env.max()).sum() > 1 or (env == env.min()).sum() > 1 for env in scores)


def skew_note(scores: Scores, scales: Sequence[Scale], passes_a_bound: bool) -> str:
    """Marks an interval that takes scores to be symmetric, where there are signs that they are not."""
    if has_ties_at_an_end(scores):
        return notes.TIES
    if any(crowd_a_bound(env, scale) for env, scale in zip(scores, scales, strict=True)):
        return notes.CROWDED
    if passes_a_bound:
        return notes.CLIPPED
    return ""


def estimate(
    scores: Scores, statistic: str, interval: str = "t", across_envs: bool = True, scales: Sequence[Scale] = ()
) -> Estimate:
    """Estimates one of the statistics in `ACROSS_ENVS`, with a "t", "percentile" or "bounded" interval.

    `scales` has the bounds of each env's scores.
    """
    scales = scales or [Scale()] * len(scores)
    if statistic == "median" and not across_envs and interval != "percentile":
        return _median_by_order(scores[0], interval, scales[0])
    compute = (ACROSS_ENVS if across_envs else WITHIN_ENV)[statistic]
    value = float(compute(scores))
    lows, highs = zip(*map(ends, scales), strict=True)
    extremes = []
    for bounds in (lows, highs):
        extremes.append(float(compute([np.full(len(env), bound) for env, bound in zip(scores, bounds, strict=True)])))
    limits = min(extremes), max(extremes)
    # The gap caps scores at 1, and so needs no upper bound.
    is_bounded = np.isfinite(lows).all() and (statistic == "optimality_gap" or np.isfinite(highs).all())
    if interval == "bounded" and is_bounded:
        return around(value, *_gaffke_interval(scores, statistic, lows, highs))

    reason = why_no_interval(scores)
    spread = None if reason else _interval_from_spread(scores, statistic, interval, across_envs)
    if spread is None:
        if reason == notes.ONE_RUN or not is_bounded:
            return Estimate(value, note=reason or f"{notes.NO_SPREAD} on this statistic")
        if statistic == "median" and not across_envs:
            return _median_by_order(scores[0], interval, scales[0])
        return around(value, *_gaffke_interval(scores, statistic, lows, highs), notes.GAFFKE_FOR_TIES)
    low, high = spread
    # Even without bounds, the gap has a limit at 0.
    passes_a_bound = high > limits[1] or (low < limits[0] and statistic != "optimality_gap")
    note = skew_note(scores, scales, passes_a_bound) or _caveat(scores, statistic, interval)
    if interval == "bounded":
        note = join_notes(notes.NO_BOUNDS, note)
    return clipped(value, low, high, limits, note)


def _median_by_order(values: np.ndarray, interval: str, scale: Scale) -> Estimate:
    """The narrowest pair of order statistics that holds the median 95% of the time, or else the range of the runs."""
    n = len(values)
    value = float(np.median(values))
    # Entry k is the level of the interval that leaves out k runs at each end.
    levels = 1 - 2 * special.bdtr(np.arange((n + 1) // 2), n, 0.5)
    if interval == "bounded" and levels[0] < 0.95 and has_both_bounds(scale):
        return around(value, *ends(scale), "the bounds, as order statistics need 6 runs to reach 95%")
    reason = why_no_interval([values])
    if reason == notes.ONE_RUN or (reason and not has_both_bounds(scale)):
        return Estimate(value, note=reason or "")
    left_out = max(int((levels >= 0.95).sum()) - 1, 0)
    note = f"order statistics: a {levels[left_out]:.0%} interval"
    if n < ENOUGH_RUNS:
        note = join_notes(note, _FEW_RUNS)
    ordered = np.sort(values)
    return Estimate(value, float(ordered[left_out]), float(ordered[n - 1 - left_out]), note)


def _gaffke_interval(
    scores: Scores, statistic: str, lows: Sequence[float], highs: Sequence[float]
) -> tuple[float, float]:
    if statistic == "optimality_gap":
        capped = [np.minimum(env, 1) for env in scores]
        low, high = _gaffke_interval(capped, "mean", [min(low, 1) for low in lows], [min(high, 1) for high in highs])
        return 1 - high, 1 - low
    if len(scores) == 1 and statistic != "iqm":
        [low], [high] = gaffke.mean_interval(scores[0][:, None], lows[0], highs[0])
        return low, high
    low, high = gaffke.interval_of(_gaffke_draws(scores, statistic, lows), _gaffke_draws(scores, statistic, highs))
    # A sum of weights may round past a bound.
    return max(low, min(lows)), min(high, max(highs))


def _gaffke_draws(scores: Scores, statistic: str, bounds: Sequence[float]) -> np.ndarray:
    """The statistic under random weights, with one more run on each env at its bound."""
    if statistic == "iqm":
        pooled = np.concatenate([gaffke.with_bound(env, bound) for env, bound in zip(scores, bounds, strict=True)])
        weights = np.hstack([gaffke.weights(len(env), index, RESAMPLES) for index, env in enumerate(scores)])
        order = np.argsort(pooled, kind="stable")
        return trimmed_mean(pooled[order], weights[:, order] / len(scores), 0.25)
    means = [gaffke.mean_draws(env, bounds[index], index)[:, None] for index, env in enumerate(scores)]
    return ACROSS_ENVS[statistic](means)


def _interval_from_spread(
    scores: Scores, statistic: str, interval: str, across_envs: bool
) -> tuple[float, float] | None:
    """The percentile or the t interval. None if resampling never changes the statistic."""
    compute = (ACROSS_ENVS if across_envs else WITHIN_ENV)[statistic]
    value = float(compute(scores))
    if interval != "percentile" and statistic == "mean" and len(scores) == 1:
        [env] = scores
        half_width = float(t_quantile(len(env) - 1) * env.std(ddof=1) / np.sqrt(len(env)))
        return value - half_width, value + half_width
    resamples = resample(scores)
    replicates = compute(resamples)
    if np.ptp(replicates) <= 1e-12 * abs(value):
        return None
    if interval == "percentile":
        low, high = np.percentile(replicates, PERCENTILES)
        return low, high
    half_width = _bootstrap_half_width(scores, resamples, replicates)
    return value - half_width, value + half_width


def _bootstrap_half_width(scores: Scores, resamples: Scores, replicates: np.ndarray) -> float:
    """t times the bootstrap's standard error, which is corrected for small samples env by env."""
    sizes = np.array([len(env) for env in scores])
    # An env's share of the variance is the part that its own resampled mean explains.
    means = env_means(resamples)
    means -= means.mean(axis=0)
    # An env whose runs all score the same explains nothing.
    sums_of_squares = np.full(len(scores), np.inf)
    for index, env in enumerate(scores):
        if np.ptp(env) > 0:
            sums_of_squares[index] = (means[:, index] ** 2).sum()
    shares = ((replicates - replicates.mean()) @ means) ** 2 / sums_of_squares
    corrected_shares = shares * sizes / (sizes - 1)
    quantile = t_quantile(satterthwaite(corrected_shares, sizes))
    return float(quantile * replicates.std() * np.sqrt(corrected_shares.sum() / shares.sum()))


def _caveat(scores: Scores, statistic: str, interval: str) -> str:
    """Marks the cases that cover under 90% in benchmarks/interval_coverage.py."""
    if interval == "percentile":
        return notes.PERCENTILE
    if statistic == "median" and len(scores) > 1:
        return "approximate: a median of env means is biased"
    if statistic == "optimality_gap" and any(env.max() >= 1 for env in scores):
        return "approximate: scores are capped at 1"
    if min(map(len, scores)) < ENOUGH_RUNS:
        return _FEW_RUNS
    return ""


class Profile(NamedTuple):
    """A performance profile: a share of runs at each level, and its bounds."""

    share: np.ndarray
    low: np.ndarray
    high: np.ndarray


def share_above(scores: Scores, levels: np.ndarray) -> Profile:
    """The share of runs strictly above each level, with Wilson's interval. Each env weighs the same."""
    share = np.mean([(env[:, None] > levels).mean(axis=0) for env in scores], axis=0)
    # The effective number of runs, which is their count if the envs have equally many.
    n = len(scores) ** 2 / sum(1 / len(env) for env in scores)
    z = NORMAL_QUANTILE
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    half_width = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return Profile(share, np.clip(centre - half_width, 0, share), np.clip(centre + half_width, share, 1))
