"""Statistics of scores and their 95% intervals. `scores` holds one array of run scores for each env."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from seedbed.metrics import Scale
from seedbed.stats.inference import gaffke
from seedbed.stats.inference.aggregates import ACROSS_ENVS, WITHIN_ENV, Scores, env_means, trimmed_mean
from seedbed.stats.inference.bounds import EnvSample, Limits, bounds_of, has_both_bounds, limits_of
from seedbed.stats.inference.caveats import ENOUGH_RUNS, Caveat, Method, note_on
from seedbed.stats.inference.margins import (
    ROUNDING,
    TAIL,
    Draws,
    Margins,
    MoverMargins,
    StudentMargins,
    TabulatedMargins,
)

RESAMPLES = 2000
PERCENTILES = (2.5, 97.5)
NORMAL_QUANTILE = float(special.ndtri(0.975))
NO_LIMITS = (-np.inf, np.inf)


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. The caveats say why the interval is missing, or only approximate."""

    value: float
    low: float = np.nan
    high: float = np.nan
    caveats: frozenset[Caveat] = frozenset()
    method: Method | None = None
    # They give its intervals at other levels, which stay within the limits.
    margins: Margins | None = None
    limits: Limits = NO_LIMITS
    # Order statistics reach only certain levels.
    level: float = 0.95

    @classmethod
    def of(cls, value: float, margins: Margins, method: Method, limits: Limits) -> "Estimate":
        found = cls(value, method=method, margins=margins, limits=limits)
        low, high = found.interval(TAIL)
        return replace(found, low=low, high=high)

    def interval(self, tail: float) -> Limits:
        if self.margins is None:
            return np.nan, np.nan
        below, above = self.margins.at(tail)
        lowest, highest = min(self.limits[0], self.value), max(self.limits[1], self.value)
        low, high = (
            0.0 if abs(end) <= ROUNDING * abs(self.value) else end for end in (self.value - below, self.value + above)
        )
        return max(low, lowest), min(high, highest)

    def adding(self, *caveats: Caveat | None) -> "Estimate":
        return replace(self, caveats=self.caveats.union(filter(None, caveats)))

    @property
    def note(self) -> str:
        return note_on(self.caveats, self.method, self.level)


def unseen_failure_rate(runs: int) -> float:
    """The highest rate of failures that this many runs without one still allow, at 95% confidence: 0.45 for five."""
    if runs < 1:
        return 1.0
    return 1 - 0.05 ** (1 / runs)


def t_quantile(degrees_of_freedom: np.ndarray | float) -> np.ndarray:
    """Student's 97.5% quantile, or NaN where there are no degrees of freedom."""
    return special.stdtrit(np.where(np.asarray(degrees_of_freedom) > 0, degrees_of_freedom, np.nan), 0.975)


def resample(scores: Scores) -> list[np.ndarray]:
    """Draws a stratified bootstrap: for each env, `RESAMPLES` rows drawn from its own runs."""
    generator = np.random.default_rng(0)
    return [np.sort(env)[generator.integers(len(env), size=(RESAMPLES, len(env)))] for env in scores]


def bootstrap_weights(generator: np.random.Generator, n: int) -> np.ndarray:
    """Draws a bootstrap of n runs as weights: `RESAMPLES` rows, each of which sums to 1."""
    return generator.multinomial(n, np.full(n, 1 / n), RESAMPLES) / n


def satterthwaite(variances: np.ndarray, sizes: np.ndarray) -> float:
    """The degrees of freedom of a sum of variance estimates."""
    shares = variances / variances.sum()
    return float(1 / (shares**2 / (sizes - 1)).sum())


def estimate(samples: Sequence[EnvSample], statistic: str, interval: str = "t", across_envs: bool = True) -> Estimate:
    """Estimates a statistic of an agent's scores.

    :param samples: one for each env.
    :param statistic: a key of `ACROSS_ENVS`.
    :param interval: "auto", "t", "percentile" or "bounded".
    :param across_envs: whether a median is that of the envs' means, and not that of the one env's runs.
    """
    runs = list(samples)
    if statistic == "median" and not across_envs and (interval != "percentile" or runs[0].ties):
        return _median_by_order(runs[0].values, interval, runs[0].scale)
    if statistic == "optimality_gap":
        # The gap caps scores at 1, and so needs no other upper bound.
        runs = [each._replace(scale=replace(each.scale, high=each.scale.high or _highest(each))) for each in runs]
    is_bounded = interval == "bounded" and all(has_both_bounds(each.scale) for each in runs)
    found = _estimate(runs, statistic, interval, across_envs, is_bounded)
    if interval == "bounded" and not is_bounded:
        return found.adding(Caveat.NO_BOUNDS)
    return found


def _highest(runs: EnvSample) -> float:
    return max(1.0, float(runs.values.max()))


def _estimate(runs: list[EnvSample], statistic: str, interval: str, across_envs: bool, is_bounded: bool) -> Estimate:
    scores = [each.values for each in runs]
    compute = (ACROSS_ENVS if across_envs else WITHIN_ENV)[statistic]
    value = float(compute(scores))
    extremes = [
        float(compute([np.full(len(each.values), bounds_of(each.scale)[end]) for each in runs])) for end in (0, 1)
    ]
    limits = min(extremes), max(extremes)
    if is_bounded:
        margins = _gaffke_margins(runs, statistic, value, [bounds_of(each.scale) for each in runs], with_draws=True)
        return Estimate.of(value, margins, Method.GAFFKE, limits)
    if min(map(len, scores)) < 2:
        return Estimate(value).adding(Caveat.ONE_RUN)

    by_env = [each.gaffke_limits(interval) for each in runs]
    if len(runs) == 1 and by_env[0]:
        return Estimate.of(value, _gaffke_margins(runs, statistic, value, [by_env[0]]), Method.GAFFKE, limits)
    if statistic == "mean" and any(by_env) and interval in ("auto", "bounded"):
        terms = [(1 / len(runs), _margins_of_mean(each, own)) for each, own in zip(runs, by_env, strict=True)]
        return Estimate.of(value, MoverMargins(terms), Method.MOVER, limits)
    if spread := _margins_from_spread(scores, statistic, interval, across_envs):
        return Estimate.of(value, *spread, limits).adding(_why_approximate(runs, statistic, interval))
    assumed = [limits_of(each.values, each.scale, each.seen) for each in runs]
    if all(low == high for low, high in assumed):
        return Estimate(value).adding(Caveat.NO_SPREAD)
    return Estimate.of(value, _gaffke_margins(runs, statistic, value, assumed), Method.GAFFKE, limits)


def _median_by_order(values: np.ndarray, interval: str, scale: Scale) -> Estimate:
    """The narrowest pair of order statistics that holds the median 95% of the time, or else the range of the runs."""
    n = len(values)
    value = float(np.median(values))
    # Entry k is the level of the interval that leaves out k runs at each end.
    levels = 1 - 2 * special.bdtr(np.arange((n + 1) // 2), n, 0.5)
    if interval == "bounded" and levels[0] < 0.95 and has_both_bounds(scale):
        return Estimate(value, *bounds_of(scale), method=Method.ORDER, level=1.0)
    if n < 2:
        return Estimate(value).adding(Caveat.ONE_RUN)
    if np.ptp(values) == 0 and not has_both_bounds(scale):
        return Estimate(value).adding(Caveat.NO_SPREAD)
    left_out = max(int((levels >= 0.95).sum()) - 1, 0)
    ordered = np.sort(values).tolist()
    found = Estimate(value, ordered[left_out], ordered[-1 - left_out], method=Method.ORDER, level=levels[left_out])
    return found.adding(Caveat.APPROXIMATE_FEW_RUNS) if n < ENOUGH_RUNS else found


def _margins_of_mean(runs: EnvSample, limits: Limits | None) -> Margins:
    if limits is None:
        return _student(runs.values)
    return gaffke.mean_margins(runs.values, *limits, episodes=runs.fixed_episodes or 1)


def _student(values: np.ndarray) -> StudentMargins:
    return StudentMargins(float(np.sort(values).std(ddof=1) / np.sqrt(len(values))), len(values) - 1)


def _gaffke_margins(
    runs: list[EnvSample], statistic: str, value: float, limits: list[Limits], with_draws: bool = False
) -> TabulatedMargins:
    """Exact for a mean on one env, and else from draws. `with_draws` keeps those in any case, for a difference."""
    if statistic == "optimality_gap":
        capped = [each._replace(values=np.minimum(each.values, 1)) for each in runs]
        mean = _gaffke_margins(capped, "mean", 1 - value, [(min(low, 1), min(high, 1)) for low, high in limits])
        return TabulatedMargins(below=mean.above, above=mean.below)
    scores = [each.values for each in runs]
    exact = None
    if len(runs) == 1 and statistic != "iqm":
        exact = gaffke.mean_margins(scores[0], *limits[0], episodes=runs[0].fixed_episodes or 1)
        if not with_draws:
            return exact
    draws = Draws(*(_gaffke_draws(scores, statistic, bounds) for bounds in zip(*limits, strict=True)))
    return replace(exact, draws=draws) if exact else TabulatedMargins.of_draws(value, draws)


def _gaffke_draws(scores: Scores, statistic: str, bounds: Sequence[float]) -> np.ndarray:
    """The statistic under random weights, with one more run on each env at its bound."""
    if statistic == "iqm":
        pooled = np.concatenate([gaffke.with_bound(env, bound) for env, bound in zip(scores, bounds, strict=True)])
        weights = np.hstack([gaffke.weights(len(env), index, RESAMPLES) for index, env in enumerate(scores)])
        order = np.argsort(pooled, kind="stable")
        return trimmed_mean(pooled[order], weights[:, order] / len(scores), 0.25)
    means = [gaffke.mean_draws(env, bounds[index], index)[:, None] for index, env in enumerate(scores)]
    return ACROSS_ENVS[statistic](means)


def _margins_from_spread(
    scores: Scores, statistic: str, interval: str, across_envs: bool
) -> tuple[Margins, Method] | None:
    """The percentile or the t interval. None if resampling never changes the statistic."""
    if all(np.ptp(env) == 0 for env in scores):
        return None
    if interval != "percentile" and statistic == "mean" and len(scores) == 1:
        return _student(scores[0]), Method.T
    compute = (ACROSS_ENVS if across_envs else WITHIN_ENV)[statistic]
    value = float(compute(scores))
    resamples = resample(scores)
    replicates = compute(resamples)
    if np.ptp(replicates) <= 1e-12 * abs(value):
        return None
    if interval == "percentile":
        return TabulatedMargins.of_draws(value, Draws(replicates, replicates)), Method.PERCENTILE
    return _bootstrap_student(scores, resamples, replicates), Method.BOOTSTRAP_T


def _bootstrap_student(scores: Scores, resamples: Scores, replicates: np.ndarray) -> StudentMargins:
    """The bootstrap's standard error, corrected for small samples env by env."""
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
    standard_error = float(replicates.std() * np.sqrt(corrected_shares.sum() / shares.sum()))
    return StudentMargins(standard_error, satterthwaite(corrected_shares, sizes))


def _why_approximate(runs: list[EnvSample], statistic: str, interval: str) -> Caveat | None:
    """Marks the cases that cover under 90% in benchmarks/interval_coverage.py."""
    if interval == "percentile":
        return Caveat.APPROXIMATE_PERCENTILE
    if statistic == "median" and len(runs) > 1:
        return Caveat.APPROXIMATE_MEDIAN
    if statistic == "optimality_gap" and any(each.values.max() >= 1 for each in runs):
        return Caveat.APPROXIMATE_CAPPED
    if interval == "t" and any(each.gaffke_limits("auto") for each in runs):
        return Caveat.APPROXIMATE_NEAR_A_BOUND
    if min(len(each.values) for each in runs) < ENOUGH_RUNS:
        return Caveat.APPROXIMATE_FEW_RUNS
    return None


class Profile(NamedTuple):
    """A performance profile: a share of runs at each level, and its bounds."""

    share: np.ndarray
    low: np.ndarray
    high: np.ndarray


def share_above(scores: Scores, levels: np.ndarray) -> Profile:
    """The share of runs strictly above each level, with Wilson's interval. Each env weighs the same.

    :param scores: an array of shape (runs,) for each env.
    :param levels: of shape (levels,), as is each array of the result.
    """
    share = np.mean([(env[:, None] > levels).mean(axis=0) for env in scores], axis=0)
    # The effective number of runs, which is their count if the envs have equally many.
    n = len(scores) ** 2 / sum(1 / len(env) for env in scores)
    z = NORMAL_QUANTILE
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    half_width = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return Profile(share, np.clip(centre - half_width, 0, share), np.clip(centre + half_width, share, 1))
