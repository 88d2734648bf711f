"""The tables of statistics that follow from the scores: summary, comparisons and thresholds."""

import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from seedbed.analysis import notes
from seedbed.analysis.aggregates import ACROSS_ENVS, has_equal_counts
from seedbed.analysis.comparisons import difference, holm, improvement
from seedbed.analysis.intervals import Estimate, estimate
from seedbed.analysis.notes import join_notes
from seedbed.analysis.score_sets import ALL, ScoreSets
from seedbed.analysis.survival import median_time
from seedbed.status import Status

SURVIVORS_MEAN = "survivors_mean"


class SummaryRow(NamedTuple):
    """One statistic of an agent's scores, on an env or across envs."""

    env: str
    agent: str
    statistic: str
    value: float
    low: float
    high: float
    n: int
    note: str


class ComparisonRow(NamedTuple):
    """How far `agent` is ahead of `other`, on an env or across envs."""

    env: str
    agent: str
    other: str
    difference: float
    low: float
    high: float
    p_improvement: float
    p_value: float
    p_adjusted: float
    p_improvement_low: float
    p_improvement_high: float
    note: str


class ThresholdRow(NamedTuple):
    """How many of an agent's runs reached an env's threshold, and how soon."""

    env: str
    agent: str
    n: int
    reached: int
    censored: int
    median_steps: float
    median_seconds: float
    note: str
    diverged: int
    # The runs whose last point meets the threshold.
    still_there: int


def summary_table(sets: ScoreSets, interval: str, envs: list[str] | None = None) -> pd.DataFrame:
    """Each statistic of each agent: on each env, and then across envs. `envs` asks for only some of those."""
    rows: list[SummaryRow] = []
    for env in envs or [*sets.by_env, ALL]:
        winners = sweep_winners(sets, env)
        agents = sets.agents_on(ALL) if env == ALL else list(sets.by_env[env])
        envs_note = sets.envs_left_out() if env == ALL else ""
        for agent in agents:
            for row in _summary_rows(sets, env, agent, interval):
                rows.append(row._replace(note=join_notes(row.note, winners.get(agent, ""), envs_note)))
    return pd.DataFrame(rows, columns=SummaryRow._fields)


def _summary_rows(sets: ScoreSets, env: str, agent: str, interval: str) -> Iterator[SummaryRow]:
    count = sets.count(env, agent)
    for statistic in ACROSS_ENVS:
        scores, scales = sets.scores_of(env, agent), sets.scales_of(env)
        if statistic == "optimality_gap" and env != ALL:
            if env not in sets.ranges:
                continue
            scores, scales = [sets.normalise(env, scores[0])], [scales[0].normalised()]
        found = Estimate(np.nan)
        if count.n:
            found = estimate(scores, statistic, interval, across_envs=env == ALL, scales=scales)
        note = join_notes(count.remark, found.note)
        if statistic in ("iqm", "optimality_gap") and not has_equal_counts(scores):
            note = join_notes(note, notes.UNEQUAL_COUNTS)
        yield SummaryRow(env, agent, statistic, found.value, found.low, found.high, count.n, note)
        if statistic == "mean" and count.diverged:
            yield _survivors_row(sets, env, agent, interval)


def _survivors_row(sets: ScoreSets, env: str, agent: str, interval: str) -> SummaryRow:
    survivors = sets.survivors_of(env, agent)
    sizes = [len(values) for values in survivors]
    if min(sizes) > 0:
        found = estimate(survivors, "mean", interval, scales=sets.scales_of(env))
    else:
        found = Estimate(np.nan, note=f"none is left on {sets.envs_of(env)[sizes.index(0)]}")
    note = join_notes(notes.SURVIVORS, found.note)
    return SummaryRow(env, agent, SURVIVORS_MEAN, found.value, found.low, found.high, sum(sizes), note)


def sweep_winners(sets: ScoreSets, env: str) -> dict[str, str]:
    """A note for each agent that has the best mean of its sweep on an env. Across envs, the best IQM counts too."""
    agents_by_sweep: dict[str, list[str]] = {}
    for agent in sets.agents_on(env):
        if agent in sets.sweeps:
            agents_by_sweep.setdefault(sets.sweeps[agent], []).append(agent)
    sign = 1 if env == ALL else sets.scales[env].sign
    statistics = ["mean", "iqm"] if env == ALL else ["mean"]
    winners = {}
    for agents, statistic in itertools.product(agents_by_sweep.values(), statistics):
        merits = {agent: sign * float(ACROSS_ENVS[statistic](sets.scores_of(env, agent))) for agent in agents}
        best = max(merits.values())
        for agent in agents:
            if len(agents) > 1 and merits[agent] == best:
                winners[agent] = notes.best_of_sweep(len(agents))
    return winners


def comparison_table(
    sets: ScoreSets, interval: str, baseline: str | None, envs: list[str] | None = None
) -> pd.DataFrame:
    """Each agent against the baseline, or every pair if there is none: on each env, and then across envs."""
    rows: list[ComparisonRow] = []
    for env in envs or [*sets.by_env, ALL]:
        rows += _comparisons(sets, env, interval, baseline)
    table = pd.DataFrame(rows, columns=ComparisonRow._fields)
    for family in (holm_family(table, across_envs=True), holm_family(table, across_envs=False)):
        table.loc[family, "p_adjusted"] = holm(table.loc[family, "p_value"].to_numpy(float))
    return table


def holm_family(comparisons: pd.DataFrame, across_envs: bool) -> pd.Series:
    """Marks the rows whose p-values are adjusted together.

    The rows across envs reuse the others' data, so they are a family of their own.
    """
    if across_envs:
        return comparisons["env"] == ALL
    return comparisons["env"] != ALL


def _pairs(agents: Collection[str], baseline: str | None) -> list[tuple[str, str]]:
    if baseline is None:
        return list(itertools.combinations(agents, 2))
    if baseline not in agents:
        return []
    return [(agent, baseline) for agent in agents if agent != baseline]


def _comparisons(sets: ScoreSets, env: str, interval: str, baseline: str | None) -> Iterator[ComparisonRow]:
    """Rows whose `p_adjusted` is yet to be filled in."""
    agents = sets.agents_on(env)
    scores = {agent: sets.scores_of(env, agent) for agent in agents}
    merits = {agent: sets.merits_of(env, agent) for agent in agents}
    scales = sets.scales_of(env)
    winners = sweep_winners(sets, env)
    remarks = {agent: [sets.count(env, agent).remark, winners.get(agent)] for agent in agents}
    for agent, other in _pairs(agents, baseline):
        gap, p_value = difference(scores[agent], scores[other], interval, scales)
        probability = improvement(merits[agent], merits[other], interval)
        agent_notes = [f"{name}: {remark}" for name in (agent, other) for remark in remarks[name] if remark]
        yield ComparisonRow(
            env=env,
            agent=agent,
            other=other,
            difference=gap.value,
            low=gap.low,
            high=gap.high,
            p_improvement=probability.value,
            p_value=p_value,
            p_adjusted=np.nan,
            p_improvement_low=probability.low,
            p_improvement_high=probability.high,
            note=join_notes(*agent_notes, gap.note),
        )


def threshold_times(runs: pd.DataFrame, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """Each run's time in "steps" or "seconds", and whether it is the time of reaching the threshold."""
    reached = runs["reached"].to_numpy(bool)
    diverged = (runs["status"] == Status.DIVERGED).to_numpy()
    times = np.where(reached, runs[f"{unit}_to_threshold"].to_numpy(float), runs[unit].to_numpy(float))
    # A diverged run would never have got there, so it stays at risk for good and cannot flatter the rest.
    times[diverged & ~reached] = np.inf
    return times, reached


def threshold_table(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each agent on each env that has a threshold. Only runs that ended and logged its tag count."""
    rows = []
    judged = scores[scores["reached"].notna()]
    for (env, agent), runs in judged.groupby(["env", "agent"], sort=False):
        reached = int(runs["reached"].sum())
        diverged = int((runs["status"] == Status.DIVERGED).sum())
        median_steps = median_time(*threshold_times(runs, "steps"))
        remarks = []
        if diverged:
            remarks.append(f"{diverged} diverged")
        if np.isnan(median_steps):
            remarks.append("fewer than half got there")
        row = ThresholdRow(
            env=env,
            agent=agent,
            n=len(runs),
            reached=reached,
            censored=len(runs) - reached,
            median_steps=median_steps,
            median_seconds=median_time(*threshold_times(runs, "seconds")),
            note=join_notes(*remarks),
            diverged=diverged,
            still_there=int(runs["still_there"].sum()),
        )
        rows.append(row)
    return pd.DataFrame(rows, columns=ThresholdRow._fields)
