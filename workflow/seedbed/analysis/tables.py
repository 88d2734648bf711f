"""The tables of statistics that follow from the scores: summary, comparisons and thresholds."""

import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from seedbed.analysis.comparisons import difference, holm, improvement
from seedbed.analysis.intervals import ACROSS_ENVS, Estimate, estimate
from seedbed.analysis.score_sets import ALL, ScoreSets
from seedbed.analysis.survival import median_time
from seedbed.status import Status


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


def _join_notes(*notes: str) -> str:
    return "; ".join(note for note in notes if note)


def summary_table(sets: ScoreSets, interval: str) -> pd.DataFrame:
    """Each statistic of each agent: on each env, and then across envs."""
    rows: list[SummaryRow] = []
    for env, by_agent in sets.by_env.items():
        for agent in by_agent:
            rows += _summary_on_env(sets, env, agent, interval)
    envs_note = sets.envs_left_out()
    for agent, scores in sets.across_envs().items():
        count = sets.count(ALL, agent)
        for statistic in ACROSS_ENVS:
            found = estimate(scores, statistic, interval)
            note = _join_notes(count.note, found.note, envs_note)
            rows.append(SummaryRow(ALL, agent, statistic, found.value, found.low, found.high, count.n, note))
    return pd.DataFrame(rows, columns=SummaryRow._fields)


def _summary_on_env(sets: ScoreSets, env: str, agent: str, interval: str) -> Iterator[SummaryRow]:
    count = sets.count(env, agent)
    for statistic in ACROSS_ENVS:
        values = sets.by_env[env][agent]
        if statistic == "optimality_gap":
            if env not in sets.ranges:
                continue
            values = sets.normalise(env, values)
        found = estimate([values], statistic, interval, across_envs=False) if count.n else Estimate(np.nan)
        note = _join_notes(count.note, found.note)
        yield SummaryRow(env, agent, statistic, found.value, found.low, found.high, count.n, note)


def comparison_table(sets: ScoreSets, interval: str, baseline: str | None) -> pd.DataFrame:
    """Each agent against the baseline, or every pair if there is none: on each env, and then across envs."""
    rows: list[ComparisonRow] = []
    for env, by_agent in sets.by_env.items():
        scores = {agent: [values] for agent, values in by_agent.items() if len(values)}
        rows += _comparisons(sets, env, scores, interval, baseline)
    rows += _comparisons(sets, ALL, sets.across_envs(), interval, baseline)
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


def _comparisons(
    sets: ScoreSets, env: str, scores: dict[str, list[np.ndarray]], interval: str, baseline: str | None
) -> Iterator[ComparisonRow]:
    """Rows whose `p_adjusted` is yet to be filled in."""
    for agent, other in _pairs(scores, baseline):
        gap, p_value = difference(scores[agent], scores[other], interval)
        probability = improvement(scores[agent], scores[other], interval)
        count_notes = []
        for name in (agent, other):
            if note := sets.count(env, name).note:
                count_notes.append(f"{name}: {note}")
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
            note=_join_notes(*count_notes, gap.note),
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
        notes = []
        if diverged:
            notes.append(f"{diverged} diverged")
        if np.isnan(median_steps):
            notes.append("fewer than half got there")
        row = ThresholdRow(
            env=env,
            agent=agent,
            n=len(runs),
            reached=reached,
            censored=len(runs) - reached,
            median_steps=median_steps,
            median_seconds=median_time(*threshold_times(runs, "seconds")),
            note=_join_notes(*notes),
            diverged=diverged,
        )
        rows.append(row)
    return pd.DataFrame(rows, columns=ThresholdRow._fields)
