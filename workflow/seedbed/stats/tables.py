"""The tables of each agent's own statistics: summary and thresholds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from seedbed.stats.grouping import grouped
from seedbed.stats.inference.aggregates import ACROSS_ENVS, has_equal_counts
from seedbed.stats.inference.caveats import Caveat, Method, join_notes
from seedbed.stats.inference.intervals import Estimate, estimate
from seedbed.stats.inference.score_sets import ALL, ScoreSets
from seedbed.stats.inference.survival import median_time
from seedbed.status import Status

SURVIVORS_MEAN = "survivors_mean"
# The columns of the summary and the comparisons that no file has. `note` says what they hold.
_TYPED_COLUMNS = ["caveats", "method", "mismatch"]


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
    caveats: frozenset[Caveat]
    method: Method | None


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


def as_published(table: pd.DataFrame) -> pd.DataFrame:
    plain = table.drop(columns=_TYPED_COLUMNS, errors="ignore")
    return plain.assign(verdict=list(map(str, plain["verdict"]))) if "verdict" in plain else plain


def ranking_statistic(env: str) -> str:
    """What ranks the agents and is tested: on an env, or across envs for `ALL`."""
    return "iqm" if env == ALL else "mean"


def estimate_of(sets: ScoreSets, env: str, agent: str, statistic: str, interval: str) -> Estimate:
    """One statistic of an agent, on an env or across envs for `ALL`."""
    samples = sets.samples_of(env, agent)
    if statistic == "optimality_gap" and env != ALL:
        samples = [samples[0].normalised()]
    found = estimate(samples, statistic, interval, across_envs=env == ALL)
    if statistic in ("iqm", "optimality_gap") and not has_equal_counts([sample.values for sample in samples]):
        return found.adding(Caveat.UNEQUAL_COUNTS)
    return found


def remarks_on(sets: ScoreSets, env: str) -> str:
    """What holds for all rows of an env, or of `ALL`."""
    reductions = dict.fromkeys(sets.reductions[name] for name in sets.envs_of(env) if name in sets.reductions)
    return join_notes(*(f"{rule} per episode" for rule in reductions), sets.envs_left_out() if env == ALL else "")


def summary_table(sets: ScoreSets, interval: str, envs: list[str] | None = None) -> pd.DataFrame:
    """Each statistic of each agent: on each env, and then across envs. `envs` asks for only some of those."""
    rows: list[SummaryRow] = []
    for env in envs or [*sets.by_env, ALL]:
        winners, remarks = sweep_winners(sets, env), remarks_on(sets, env)
        for agent in sets.agents_on(ALL) if env == ALL else sets.by_env[env]:
            for statistic, found, n, remark in _statistics(sets, env, agent, interval):
                found = found.adding(Caveat.BEST_OF_SWEEP if agent in winners else None)
                note = join_notes(remark, found.note, remarks)
                values = found.value, found.low, found.high
                rows.append(SummaryRow(env, agent, statistic, *values, n, note, found.caveats, found.method))
    return pd.DataFrame(rows, columns=SummaryRow._fields)


def _statistics(sets: ScoreSets, env: str, agent: str, interval: str) -> Iterator[tuple[str, Estimate, int, str]]:
    """Each statistic's name, estimate, number of runs, and a remark on that number."""
    count = sets.count(env, agent)
    for statistic in ACROSS_ENVS:
        if statistic == "optimality_gap" and env != ALL and env not in sets.ranges:
            continue
        found = estimate_of(sets, env, agent, statistic, interval) if count.n else Estimate(np.nan)
        yield statistic, found, count.n, count.remark
        if statistic == "mean" and count.diverged:
            survivors = sets.survivors_of(env, agent)
            sizes = [len(sample.values) for sample in survivors]
            if min(sizes) > 0:
                found, remark = estimate(survivors, "mean", interval, across_envs=env == ALL), ""
            else:
                found, remark = Estimate(np.nan), f"none is left on {sets.envs_of(env)[sizes.index(0)]}"
            yield SURVIVORS_MEAN, found.adding(Caveat.SURVIVORS), sum(sizes), remark


def sweep_winners(sets: ScoreSets, env: str) -> set[str]:
    """The agents that rank first in a sweep of several, on an env or across envs."""
    agents_by_sweep = grouped((sets.sweeps[agent], agent) for agent in sets.agents_on(env) if agent in sets.sweeps)
    compute, sign = ACROSS_ENVS[ranking_statistic(env)], sets.sign_on(env)
    winners = set()
    for agents in agents_by_sweep.values():
        merits = {agent: sign * float(compute(sets.scores_of(env, agent))) for agent in agents}
        if len(agents) > 1:
            winners |= {agent for agent in agents if merits[agent] == max(merits.values())}
    return winners


def threshold_times(runs: pd.DataFrame, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """Each run's time to the threshold, or to its end, and whether it reached the threshold.

    :param runs: rows of the table of scores.
    :param unit: "steps" or "seconds".
    """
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
