"""The table of comparisons. Each pair's interval, p and verdict come from one estimate of its difference."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from seedbed.stats.inference.caveats import Caveat, Method, join_notes, note_on
from seedbed.stats.inference.comparisons import difference, holm_factors, improvement
from seedbed.stats.inference.decisions import Decisions, PairDecision, Verdict, compared_pairs
from seedbed.stats.inference.intervals import Estimate
from seedbed.stats.inference.margins import TAIL, p_value
from seedbed.stats.inference.score_sets import ALL, ScoreSets
from seedbed.stats.runs.comparability import Mismatch, mismatch_text
from seedbed.stats.tables import estimate_of, ranking_statistic, remarks_on, sweep_winners

SIGNIFICANCE = 2 * TAIL


class ComparisonRow(NamedTuple):
    """`agent` minus `other`: in the mean on an env, and in the IQM across envs."""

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
    verdict: Verdict
    low_adjusted: float
    high_adjusted: float
    caveats: frozenset[Caveat]
    method: Method | None
    mismatch: Mismatch | None

    def swapped(self) -> "ComparisonRow":
        """The same comparison, as `other` sees it."""
        return self._replace(
            agent=self.other,
            other=self.agent,
            difference=-self.difference,
            low=-self.high,
            high=-self.low,
            p_improvement=1 - self.p_improvement,
            p_improvement_low=1 - self.p_improvement_high,
            p_improvement_high=1 - self.p_improvement_low,
            verdict=self.verdict.opposite,
            low_adjusted=-self.high_adjusted,
            high_adjusted=-self.low_adjusted,
        )


class Pair(NamedTuple):
    """Two agents on an env, before it is known how many pairs are tested with them."""

    env: str
    agent: str
    other: str
    sign: int
    difference: Estimate
    p_value: float
    improvement: Estimate
    # The difference if the runs' spread were all there is to know.
    by_spread: Estimate
    mismatch: Mismatch | None
    remarks: str
    decision: PairDecision | None

    @property
    def is_tested(self) -> bool:
        return np.isfinite(self.p_value) and Caveat.SEQUENTIAL not in self.difference.caveats


def comparison_table(
    sets: ScoreSets, interval: str, baseline: str | None, decisions: Decisions | None = None
) -> pd.DataFrame:
    """A row for each of the `compared_pairs`: on each env, and then across envs.

    :param decisions: the verdicts of sequential testing, which take the place of the tests of their pairs.
    """
    pairs: list[Pair] = []
    for env in [*sets.by_env, ALL]:
        pairs += pairs_on(sets, env, compared_pairs(sets.agents_on(env), baseline, sets.ablations), interval, decisions)
    rows: list[ComparisonRow] = []
    # The rows across envs reuse the others' data, so they are a family of their own.
    for family in ([pair for pair in pairs if pair.env != ALL], [pair for pair in pairs if pair.env == ALL]):
        factors = holm_factors(np.array([pair.p_value if pair.is_tested else np.nan for pair in family]))
        rows += map(adjusted_row, family, factors.tolist())
    table = pd.DataFrame(rows, columns=ComparisonRow._fields)
    # Pandas would keep only the text of each verdict.
    return table.assign(verdict=pd.Series([row.verdict for row in rows], dtype=object))


def pairs_on(
    sets: ScoreSets, env: str, names: list[tuple[str, str]], interval: str, decisions: Decisions | None
) -> Iterator[Pair]:
    """The comparison of each (agent, other) in `names`, on an env or across envs for `ALL`."""
    agents, statistic = dict.fromkeys(itertools.chain(*names)), ranking_statistic(env)
    estimates = {agent: estimate_of(sets, env, agent, statistic, interval) for agent in agents}
    by_spread = estimates
    if any(each.method == Method.GAFFKE for each in estimates.values()):
        by_spread = {agent: estimate_of(sets, env, agent, statistic, "t") for agent in agents}
    merits = {agent: sets.ranking_values(env, agent) for agent in agents}
    counts = {agent: sets.count(env, agent).remark for agent in agents}
    winners, remarks = sweep_winners(sets, env), remarks_on(sets, env)
    decided = {(each.agent, each.other): each for each in (decisions.pairs if decisions else []) if each.env == env}
    with_added_seeds = {
        agent
        for each in (decisions.pairs if decisions else [])
        if each.env in sets.envs_of(env)
        for agent in (each.agent, each.other)
    }
    for agent, other in names:
        gap = difference(estimates[agent], estimates[other], interval)
        probability = improvement(merits[agent], merits[other], interval)
        if mismatch := sets.mismatch(env, agent, other):
            gap, probability = Estimate(gap.value), Estimate(np.nan)
        if winners & {agent, other}:
            gap = gap.adding(Caveat.BEST_OF_SWEEP)
        if with_added_seeds & {agent, other}:
            gap = gap.adding(Caveat.SEQUENTIAL)
        yield Pair(
            env=env,
            agent=agent,
            other=other,
            sign=sets.sign_on(env),
            difference=gap,
            p_value=p_value(gap.value, gap.margins) if gap.margins else np.nan,
            improvement=probability,
            by_spread=gap if by_spread is estimates else difference(by_spread[agent], by_spread[other], "t"),
            mismatch=mismatch,
            remarks=join_notes(*(f"{name}: {counts[name]}" for name in (agent, other) if counts[name]), remarks),
            decision=decided.get((agent, other)),
        )


def adjusted_row(pair: Pair, factor: float) -> ComparisonRow:
    """The pair's row, with its p multiplied by `factor`, and its interval's tails divided by it."""
    gap, caveats = pair.difference, pair.difference.caveats
    verdict, p_adjusted, adjusted = Verdict.UNDECIDED, np.nan, (np.nan, np.nan)
    if pair.mismatch:
        verdict = Verdict.NOT_COMPARABLE
    elif pair.decision:
        verdict = pair.decision.verdict
        if pair.decision.low is not None and pair.decision.high is not None:
            adjusted = pair.decision.low, pair.decision.high
    elif pair.is_tested:
        p_adjusted, adjusted = min(1.0, pair.p_value * factor), gap.interval(TAIL / factor)
        if p_adjusted < SIGNIFICANCE:
            verdict = Verdict.BETTER if pair.sign * gap.value > 0 else Verdict.WORSE
        elif _is_open_for_unseen_failures(pair, factor):
            caveats |= {Caveat.UNSEEN_FAILURES}
    why_not = mismatch_text(pair.mismatch) if pair.mismatch else ""
    return ComparisonRow(
        env=pair.env,
        agent=pair.agent,
        other=pair.other,
        difference=gap.value,
        low=gap.low,
        high=gap.high,
        p_improvement=pair.improvement.value,
        p_value=pair.p_value,
        p_adjusted=p_adjusted,
        p_improvement_low=pair.improvement.low,
        p_improvement_high=pair.improvement.high,
        note=join_notes(why_not, pair.remarks, note_on(caveats, gap.method)),
        verdict=verdict,
        low_adjusted=adjusted[0],
        high_adjusted=adjusted[1],
        caveats=caveats,
        method=gap.method,
        mismatch=pair.mismatch,
    )


def _is_open_for_unseen_failures(pair: Pair, factor: float) -> bool:
    if pair.difference.method not in (Method.MOVER, Method.GAFFKE):
        return False
    low, high = pair.by_spread.interval(TAIL / factor)
    return low > 0 or high < 0 or pair.improvement.value in (0, 1)
