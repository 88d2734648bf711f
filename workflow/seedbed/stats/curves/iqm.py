"""The interquartile mean (IQM) of normalised returns across envs, over training."""

from dataclasses import dataclass, field, replace

import numpy as np

from seedbed.stats.curves.bands import Band, value_range_of
from seedbed.stats.curves.joining import Curve, describe, interpolate, shared_range
from seedbed.stats.inference.aggregates import Scores
from seedbed.stats.inference.bounds import EnvSample, drop_violated_bounds, limits_of
from seedbed.stats.inference.caveats import Method
from seedbed.stats.inference.intervals import Estimate, estimate
from seedbed.stats.inference.score_sets import ALL, ScoreSets
from seedbed.stats.inference.spreads import standard_error
from seedbed.stats.runs.comparability import ALIKE_BUDGETS

_GRID_POINTS = 21

# A curve of each run, by env and then agent.
Returns = dict[str, dict[str, list[Curve]]]


@dataclass
class IqmBand(Band):
    """Its `mean` is the IQM. `std`, `min` and `max` are of the normalised runs of all envs together."""

    # At each x: each env's normalised values, or None if some env has none.
    scores: list[Scores | None] = field(default_factory=list)

    def standard_errors(self) -> np.ndarray:
        return np.array([standard_error(scores) if scores else np.nan for scores in self.scores])


@dataclass(frozen=True)
class IqmCurves:
    """A band for each agent."""

    bands: dict[str, Band] = field(default_factory=dict)
    # Whether x is the share of training, and not steps. It is when the envs have unlike budgets.
    by_share: bool = False


def iqm_over_training(returns: Returns, sets: ScoreSets, interval: str) -> IqmCurves:
    """The IQM over training of each agent that has curves on all the pooled envs, if those are two or more.

    :param interval: a value of `analysis.interval`.
    """
    envs = sets.shared_envs
    agents = [agent for agent in sets.agents_on(ALL) if all(returns.get(env, {}).get(agent) for env in envs)]
    if len(envs) < 2 or not agents:
        return IqmCurves()
    budgets = {env: _budget(returns[env], agents) for env in envs}
    by_share = max(budgets.values()) > ALIKE_BUDGETS * min(budgets.values())
    bands = {}
    for agent in agents:
        curves_by_env = {}
        for env in envs:
            unit = (budgets[env] or 1.0) if by_share else 1.0
            curves_by_env[env] = [Curve(x / unit, values) for x, values in returns[env][agent]]
        band = _iqm_band(agent, curves_by_env, sets, interval)
        if band is not None:
            bands[agent] = band
    return IqmCurves(bands, by_share)


def _budget(curves_by_agent: dict[str, list[Curve]], agents: list[str]) -> float:
    """The furthest step that all runs of some agent reached."""
    ranges = [shared_range(curves_by_agent[agent]) for agent in agents]
    return float(max(end for _, end in ranges))


def _iqm_band(agent: str, curves_by_env: dict[str, list[Curve]], sets: ScoreSets, interval: str) -> Band | None:
    """One agent's band, or None if its runs have no x in common."""
    all_curves = [curve for curves in curves_by_env.values() for curve in curves]
    start, end = shared_range(all_curves)
    if start > end:
        return None
    grid = np.linspace(start, end, _GRID_POINTS if start < end else 1)
    normalised = [sets.normalise(env, interpolate(curves, grid)) for env, curves in curves_by_env.items()]
    columns: list[Scores | None] = []
    for column in range(len(grid)):
        scores = [values[np.isfinite(values[:, column]), column] for values in normalised]
        columns.append(scores if all(map(len, scores)) else None)
    method, estimates = _estimates(agent, columns, normalised, sets, interval)
    statistics = describe(np.concatenate(normalised)) | {
        "mean": np.array([found.value for found in estimates]),
        "low": np.array([found.low for found in estimates]),
        "high": np.array([found.high for found in estimates]),
    }
    is_level = all(curve.x[-1] == 0 for curve in all_curves)
    band = IqmBand(grid, statistics, end, len(all_curves), True, method=method, is_level=is_level, scores=columns)
    band.value_range = value_range_of(np.concatenate(normalised))
    return band


def _estimates(
    agent: str, columns: list[Scores | None], normalised: list[np.ndarray], sets: ScoreSets, interval: str
) -> tuple[Method | None, list[Estimate]]:
    """The IQM at each x, with an interval by the method that the table would take at the last, or with none."""
    last = next(filter(None, reversed(columns)), None)
    if last is None:
        return None, [Estimate(np.nan)] * len(columns)
    finals = [
        sample._replace(scale=drop_violated_bounds(sample.scale, values))
        for sample, values in zip(sets.samples_of(ALL, agent), normalised, strict=True)
    ]

    def samples_with(scores: Scores) -> list[EnvSample]:
        return [sample._replace(values=values) for sample, values in zip(finals, scores, strict=True)]

    method = estimate(samples_with(last), "iqm", interval).method
    estimates = []
    for scores in columns:
        if scores is None:
            estimates.append(Estimate(np.nan))
        elif method == Method.GAFFKE:
            estimates.append(estimate(list(map(_bounded, samples_with(scores))), "iqm", "bounded"))
        else:
            found = estimate(samples_with(scores), "iqm", interval)
            estimates.append(found if found.method == method else Estimate(found.value))
    return method, estimates


def _bounded(sample: EnvSample) -> EnvSample:
    """With what was seen in place of each bound that is not known."""
    low, high = limits_of(sample.values, sample.scale, sample.seen)
    return sample._replace(scale=replace(sample.scale, low=low, high=high))
