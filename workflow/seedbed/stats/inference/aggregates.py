"""The statistics of an agent's scores. `scores` holds one array of run scores for each env, and envs weigh the same.

Each statistic reduces the last axis, so that it serves the scores and a stack of resamples alike.
"""

from collections.abc import Callable, Sequence

import numpy as np

Scores = Sequence[np.ndarray]


def env_means(scores: Scores) -> np.ndarray:
    return np.stack([env.mean(axis=-1) for env in scores], axis=-1)


def has_equal_counts(scores: Scores) -> bool:
    return len({env.shape[-1] for env in scores}) == 1


def trimmed_mean(ordered: np.ndarray, weights: np.ndarray, trim: float) -> np.ndarray:
    """The weighted mean of ascending values, without this share of the weight at each end. The weights sum to 1."""
    kept = np.diff(np.clip(np.cumsum(weights, axis=-1), trim, 1 - trim), axis=-1, prepend=trim)
    # A value that is trimmed may be infinite.
    return (kept * np.where(kept > 1e-12, ordered, 0.0)).sum(axis=-1) / (1 - 2 * trim)


def _mean(scores: Scores) -> np.ndarray:
    return env_means(scores).mean(axis=-1)


def _median_of_env_means(scores: Scores) -> np.ndarray:
    return np.median(env_means(scores), axis=-1)


def _median_of_runs(scores: Scores) -> np.ndarray:
    [env] = scores
    return np.median(env, axis=-1)


def _iqm(scores: Scores) -> np.ndarray:
    pooled = np.concatenate(scores, axis=-1)
    count = pooled.shape[-1]
    quarter = count // 4
    if has_equal_counts(scores):
        return np.sort(pooled, axis=-1)[..., quarter : count - quarter].mean(axis=-1)
    sizes = np.array([env.shape[-1] for env in scores])
    weights = np.repeat(1 / (sizes * len(sizes)), sizes)
    order = np.argsort(pooled, axis=-1)
    return trimmed_mean(np.take_along_axis(pooled, order, axis=-1), weights[order], quarter / count)


def _optimality_gap(scores: Scores) -> np.ndarray:
    return 1 - _mean([np.minimum(env, 1) for env in scores])


ACROSS_ENVS: dict[str, Callable[[Scores], np.ndarray]] = {
    "mean": _mean,
    "median": _median_of_env_means,
    "iqm": _iqm,
    "optimality_gap": _optimality_gap,
}
WITHIN_ENV = ACROSS_ENVS | {"median": _median_of_runs}
