"""Who is best on an env, and who cannot be told from that agent. Sentences, marks and bold all follow this."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

import pandas as pd

from seedbed.stats.inference.caveats import Caveat
from seedbed.stats.inference.decisions import Decisions, Verdict
from seedbed.stats.inference.score_sets import ALL, ScoreSets
from seedbed.stats.inference.verdicts import ComparisonRow, adjusted_row, pairs_on
from seedbed.stats.tables import ranking_statistic


@dataclass(frozen=True)
class Standing:
    # The agents that have a score, the best first.
    ranking: list[str]
    # Those that tie for the top. An agent that most others cannot be compared with is passed over.
    best: list[str]
    # The best, and those that cannot be told from it. Empty if it has nobody to be compared with.
    leading: list[str]
    # With the first of the best.
    not_comparable: list[str]
    # For each other agent, the comparison in which the first of the best is `agent`.
    against_best: dict[str, ComparisonRow]


@dataclass(frozen=True)
class Standings:
    """Works each standing out once, since it may take comparisons that the table lacks."""

    sets: ScoreSets
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    interval: str
    decisions: Decisions | None
    _known: dict[tuple[str, frozenset[str]], Standing] = field(default_factory=dict, init=False)

    def on(self, env: str, agents: Collection[str] | None = None) -> Standing:
        """On an env, or across envs for `ALL`. `agents` restricts it to those, whose verdicts stay as they are."""
        key = env, frozenset(self.sets.agents if agents is None else agents)
        if key not in self._known:
            self._known[key] = self._standing(*key)
        return self._known[key]

    def _standing(self, env: str, agents: Collection[str]) -> Standing:
        sets, summary = self.sets, self.summary
        rows = summary[(summary["env"] == env) & (summary["statistic"] == ranking_statistic(env)) & (summary["n"] > 0)]
        merits = {row.agent: sets.sign_on(env) * row.value for row in rows.itertuples() if row.agent in agents}
        ranking = sorted(merits, key=lambda agent: -merits[agent])
        if not ranking:
            return Standing([], [], [], [], {})

        def compares_with_most(agent: str) -> bool:
            mismatches = sum(sets.mismatch(env, agent, other) is not None for other in ranking if other != agent)
            return 2 * mismatches < len(ranking)

        top = next(filter(compares_with_most, ranking), ranking[0])
        against_best = self._against(env, top, [agent for agent in ranking if agent != top])
        not_comparable = [agent for agent, row in against_best.items() if row.verdict == Verdict.NOT_COMPARABLE]
        rivals = [agent for agent in ranking if agent not in not_comparable]
        # Equal scores in another order can have a mean that differs in its last digit.
        tied = [agent for agent in rivals if agent != top and math.isclose(merits[agent], merits[top], rel_tol=1e-12)]
        best = [top, *tied]
        leading = [agent for agent in rivals if agent in best or _cannot_be_told_apart(against_best[agent])]
        return Standing(ranking, best, leading if len(rivals) > 1 else [], not_comparable, against_best)

    def _against(self, env: str, agent: str, others: list[str]) -> dict[str, ComparisonRow]:
        sets, table = self.sets, self.comparisons
        table = table[(table["env"] == env) & ((table["agent"] == agent) | (table["other"] == agent))]
        found = {}
        for values in table[list(ComparisonRow._fields)].itertuples(index=False):
            row = ComparisonRow(*values)
            row = row if row.agent == agent else row.swapped()
            found[row.other] = row
        # With a baseline, the table has no other pairs. The scores chose these, so they pay for all that it could be.
        missing = [(agent, other) for other in others if other not in found]
        all_pairs = sum(math.comb(len(sets.agents_on(each)), 2) for each in ([ALL] if env == ALL else sets.by_env))
        for pair in pairs_on(sets, env, missing, self.interval, self.decisions):
            found[pair.other] = adjusted_row(pair, all_pairs)
        return {other: found[other] for other in others}


def _cannot_be_told_apart(row: ComparisonRow) -> bool:
    """A single run, such as a published number, allows no test. Marking it would read as a tie."""
    return row.verdict != Verdict.BETTER and Caveat.ONE_RUN not in row.caveats
