"""The interquartile mean (IQM) of normalised returns across envs, over the course of training."""

from dataclasses import dataclass, field

import numpy as np

from seedbed.analysis.bands import Band, reach_of
from seedbed.analysis.bounds import unless_passed
from seedbed.analysis.curves import Curve, interpolate, shared_range
from seedbed.analysis.intervals import Estimate, estimate
from seedbed.analysis.notes import is_approximate
from seedbed.analysis.score_sets import ScoreSets

# Budgets of steps count as alike when the largest is at most this many times the smallest.
ALIKE_BUDGETS = 1.1
_GRID_POINTS = 21

# A curve of each run, by env and then agent.
Returns = dict[str, dict[str, list[Curve]]]


@dataclass(frozen=True)
class IqmCurves:
    """A band for each agent, whose `mean` is the IQM."""

    bands: dict[str, Band] = field(default_factory=dict)
    # Whether x is the share of training, and not steps. It is when the envs have unlike budgets.
    by_share: bool = False


def iqm_over_training(returns: Returns, sets: ScoreSets, interval: str) -> IqmCurves:
    """Each scored agent's IQM over training. It needs two shared envs or more, and every agent's curves on each."""
    envs = sets.shared_envs
    agents = sets.scored_agents()
    has_all_curves = all(returns.get(env, {}).get(agent) for env in envs for agent in agents)
    if len(envs) < 2 or not has_all_curves:
        return IqmCurves()
    budgets = {env: _budget(returns[env], agents) for env in envs}
    by_share = max(budgets.values()) > ALIKE_BUDGETS * min(budgets.values())
    bands = {}
    for agent in agents:
        curves_by_env = {}
        for env in envs:
            unit = (budgets[env] or 1.0) if by_share else 1.0
            curves_by_env[env] = [Curve(x / unit, values) for x, values in returns[env][agent]]
        band = _iqm_band(curves_by_env, sets, interval)
        if band is not None:
            bands[agent] = band
    return IqmCurves(bands, by_share)


def _budget(curves_by_agent: dict[str, list[Curve]], agents: list[str]) -> float:
    """The furthest step that all runs of some agent reached."""
    ranges = [shared_range(curves_by_agent[agent]) for agent in agents]
    return float(max(end for _, end in ranges))


def _iqm_band(curves_by_env: dict[str, list[Curve]], sets: ScoreSets, interval: str) -> Band | None:
    """One agent's band, or None if its runs have no x in common."""
    all_curves = [curve for curves in curves_by_env.values() for curve in curves]
    start, end = shared_range(all_curves)
    if start > end:
        return None
    grid = np.linspace(start, end, _GRID_POINTS if start < end else 1)
    normalised = [sets.normalise(env, interpolate(curves, grid)) for env, curves in curves_by_env.items()]
    scales = [
        unless_passed(sets.scales[env].normalised(), values)
        for env, values in zip(curves_by_env, normalised, strict=True)
    ]
    counts = []
    estimates = []
    for column in range(len(grid)):
        scores = [values[np.isfinite(values[:, column]), column] for values in normalised]
        counts.append(sum(len(env) for env in scores))
        if all(len(env) for env in scores):
            estimates.append(estimate(scores, "iqm", interval, scales=scales))
        else:
            estimates.append(Estimate(np.nan))
    statistics = {
        "n": np.array(counts),
        "mean": np.array([found.value for found in estimates]),
        "low": np.array([found.low for found in estimates]),
        "high": np.array([found.high for found in estimates]),
    }
    approximate = any(is_approximate(found.note) for found in estimates)
    is_level = all(curve.x[-1] == 0 for curve in all_curves)
    band = Band(grid, statistics, end, len(all_curves), True, is_approximate=approximate, is_level=is_level)
    band.reach = reach_of(np.concatenate(normalised))
    return band
