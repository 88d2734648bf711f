"""Statistics of scores and their 95% intervals. `scores` holds one array of run scores for each env."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

RESAMPLES = 2000
PERCENTILES = (2.5, 97.5)
NORMAL_QUANTILE = float(special.ndtri(0.975))
ENOUGH_RUNS = 5
TIES_NOTE = "approximate: runs tie at a ceiling or floor"
PERCENTILE_NOTE = "approximate: the percentile bootstrap is too narrow with few seeds"

Scores = Sequence[np.ndarray]


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. The note says why the interval is missing, or only approximate."""

    value: float
    low: float = np.nan
    high: float = np.nan
    note: str = ""


def is_approximate(note: str) -> bool:
    """Whether a note, or a table's cell that holds it, calls its interval approximate."""
    return "approximate" in note


def t_quantile(degrees_of_freedom: np.ndarray | float) -> np.ndarray:
    """Student's 97.5% quantile, or NaN where there are no degrees of freedom."""
    return special.stdtrit(np.where(np.asarray(degrees_of_freedom) > 0, degrees_of_freedom, np.nan), 0.975)


# Each statistic reduces the last axis, so that it serves the scores and a stack of resamples alike.
def _env_means(scores: Scores) -> np.ndarray:
    return np.stack([env.mean(axis=-1) for env in scores], axis=-1)


def _mean(scores: Scores) -> np.ndarray:
    return _env_means(scores).mean(axis=-1)


def _median_of_env_means(scores: Scores) -> np.ndarray:
    return np.median(_env_means(scores), axis=-1)


def _median_of_runs(scores: Scores) -> np.ndarray:
    [env] = scores
    return np.median(env, axis=-1)


def _iqm(scores: Scores) -> np.ndarray:
    pooled = np.sort(np.concatenate(scores, axis=-1), axis=-1)
    count = pooled.shape[-1]
    quarter = count // 4
    return pooled[..., quarter : count - quarter].mean(axis=-1)


def _optimality_gap(scores: Scores) -> np.ndarray:
    return 1 - np.minimum(np.concatenate(scores, axis=-1), 1).mean(axis=-1)


ACROSS_ENVS: dict[str, Callable[[Scores], np.ndarray]] = {
    "mean": _mean,
    "median": _median_of_env_means,
    "iqm": _iqm,
    "optimality_gap": _optimality_gap,
}
WITHIN_ENV = ACROSS_ENVS | {"median": _median_of_runs}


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
        return "no interval: one run"
    if not any(np.ptp(env) > 0 for env in scores):
        return "no interval: all runs score the same"
    return None


def has_ties_at_an_end(scores: Scores) -> bool:
    """Whether runs share an env's best or worst score.

    That is a sign of a ceiling or a floor, where a few runs say little about rare failures.
    """
    return any((env == env.max()).sum() > 1 or (env == env.min()).sum() > 1 for env in scores)


def estimate(scores: Scores, statistic: str, interval: str = "t", across_envs: bool = True) -> Estimate:
    """Estimates one of the statistics in `ACROSS_ENVS`, with a "t" or a "percentile" interval."""
    statistics = ACROSS_ENVS if across_envs else WITHIN_ENV
    compute = statistics[statistic]
    value = float(compute(scores))
    if reason := why_no_interval(scores):
        return Estimate(value, note=reason)
    note = _caveat(scores, statistic, interval)
    if interval == "t" and statistic == "mean" and len(scores) == 1:
        [env] = scores
        half_width = float(t_quantile(len(env) - 1) * env.std(ddof=1) / np.sqrt(len(env)))
        return Estimate(value, value - half_width, value + half_width, note)

    resamples = resample(scores)
    replicates = compute(resamples)
    if np.ptp(replicates) <= 1e-12 * abs(value):
        return Estimate(value, note="no interval: all runs score the same on this statistic")
    if interval == "percentile":
        low, high = np.percentile(replicates, PERCENTILES)
        return Estimate(value, float(low), float(high), note)
    half_width = _bootstrap_half_width(scores, resamples, replicates)
    lower_bound = value - half_width
    if statistic == "optimality_gap":
        lower_bound = max(lower_bound, 0.0)
    return Estimate(value, lower_bound, value + half_width, note)


def _bootstrap_half_width(scores: Scores, resamples: Scores, replicates: np.ndarray) -> float:
    """t times the bootstrap's standard error, which is corrected for small samples env by env."""
    sizes = np.array([len(env) for env in scores])
    # An env's share of the variance is the part that its own resampled mean explains.
    means = _env_means(resamples)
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
    if has_ties_at_an_end(scores):
        return TIES_NOTE
    if interval == "percentile":
        return PERCENTILE_NOTE
    if statistic == "median" and len(scores) > 1:
        return "approximate: a median of env means is biased"
    if statistic == "optimality_gap" and any(env.max() >= 1 for env in scores):
        return "approximate: scores are capped at 1"
    if min(map(len, scores)) < ENOUGH_RUNS:
        return f"approximate: fewer than {ENOUGH_RUNS} runs"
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
