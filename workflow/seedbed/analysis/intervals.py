"""Statistics of scores and their 95% intervals. `scores` holds one array of run scores for each env."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

RESAMPLES = 2000
Scores = Sequence[np.ndarray]


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float = np.nan
    high: float = np.nan
    note: str = ""


def t_quantile(freedom: np.ndarray | float) -> np.ndarray:
    return special.stdtrit(np.where(np.asarray(freedom) > 0, freedom, np.nan), 0.975)


# Each statistic reduces the last axis, so that it serves the scores and a stack of resamples alike.
def _env_means(scores: Scores) -> np.ndarray:
    return np.stack([env.mean(axis=-1) for env in scores], axis=-1)


def _iqm(scores: Scores) -> np.ndarray:
    pooled = np.sort(np.concatenate(scores, axis=-1), axis=-1)
    cut = pooled.shape[-1] // 4
    return pooled[..., cut : pooled.shape[-1] - cut].mean(axis=-1)


ACROSS_ENVS: dict[str, Callable[[Scores], np.ndarray]] = {
    "mean": lambda scores: _env_means(scores).mean(axis=-1),
    "median": lambda scores: np.median(_env_means(scores), axis=-1),
    "iqm": _iqm,
    "optimality_gap": lambda scores: 1 - np.minimum(np.concatenate(scores, axis=-1), 1).mean(axis=-1),
}
WITHIN_ENV = ACROSS_ENVS | {"median": lambda scores: np.median(scores[0], axis=-1)}


def resample(scores: Scores, seed: int = 0) -> list[np.ndarray]:
    """A stratified bootstrap: each env's runs are drawn among themselves."""
    generator = np.random.default_rng(seed)
    return [np.sort(env)[generator.integers(len(env), size=(RESAMPLES, len(env)))] for env in scores]


def satterthwaite(variances: np.ndarray, sizes: np.ndarray) -> float:
    """Degrees of freedom of a sum of variance estimates."""
    shares = variances / variances.sum()
    return float(1 / (shares**2 / (sizes - 1)).sum())


def why_no_interval(scores: Scores) -> str | None:
    if min(map(len, scores)) < 2:
        return "no interval: one run"
    return None if any(np.ptp(env) > 0 for env in scores) else "no interval: all runs score the same"


def has_ties_at_an_end(scores: Scores) -> bool:
    """A sign of a ceiling or a floor, where a few runs say little about rare failures."""
    return any(len(env) > 1 and max((env == env.max()).sum(), (env == env.min()).sum()) > 1 for env in scores)


def estimate(scores: Scores, statistic: str, interval: str = "t", across_envs: bool = True) -> Estimate:
    function = (ACROSS_ENVS if across_envs else WITHIN_ENV)[statistic]
    value = float(function(scores))
    if reason := why_no_interval(scores):
        return Estimate(value, note=reason)
    sizes = np.array([len(env) for env in scores])
    note = _caveat(scores, statistic, interval)
    if interval == "t" and statistic == "mean" and len(scores) == 1:
        half = float(t_quantile(sizes[0] - 1) * scores[0].std(ddof=1) / np.sqrt(sizes[0]))
        return Estimate(value, value - half, value + half, note)
    samples = resample(scores)
    replicas = function(samples)
    if np.ptp(replicas) <= 1e-12 * abs(value):
        return Estimate(value, note="no interval: all runs score the same on this statistic")
    if interval == "percentile":
        low, high = np.percentile(replicas, [2.5, 97.5])
        return Estimate(value, float(low), float(high), note)
    # An env's share of the variance is the part that its own resampled mean explains.
    means = _env_means(samples)
    means -= means.mean(axis=0)
    spreads = np.array(
        [(column**2).sum() if np.ptp(env) else np.inf for column, env in zip(means.T, scores, strict=True)]
    )
    shares = ((replicas - replicas.mean()) @ means) ** 2 / spreads
    corrected = shares * sizes / (sizes - 1)
    half = float(t_quantile(satterthwaite(corrected, sizes)) * replicas.std() * np.sqrt(corrected.sum() / shares.sum()))
    return Estimate(
        value, max(value - half, 0.0) if statistic == "optimality_gap" else value - half, value + half, note
    )


def _caveat(scores: Scores, statistic: str, interval: str) -> str:
    """Marks the cases that cover under 90% in benchmarks/interval_coverage.py."""
    fewest = min(map(len, scores))
    if has_ties_at_an_end(scores):
        return "approximate: runs tie at a ceiling or floor"
    if interval == "percentile":
        return "approximate: the percentile bootstrap is too narrow with few seeds"
    if statistic == "median" and len(scores) > 1:
        return "approximate: a median of env means is biased"
    if statistic == "optimality_gap" and any(env.max() >= 1 for env in scores):
        return "approximate: scores are capped at 1"
    return "approximate: fewer than 5 runs" if fewest < 5 else ""


def share_above(scores: Scores, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A performance profile: the share of runs strictly above each level, with Wilson's interval."""
    share = np.mean([(env[:, None] > levels).mean(axis=0) for env in scores], axis=0)
    runs = len(scores) ** 2 / sum(1 / len(env) for env in scores)
    z = float(special.ndtri(0.975))
    centre = (share + z**2 / (2 * runs)) / (1 + z**2 / runs)
    half = z * np.sqrt(share * (1 - share) / runs + z**2 / (4 * runs**2)) / (1 + z**2 / runs)
    return share, np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)
