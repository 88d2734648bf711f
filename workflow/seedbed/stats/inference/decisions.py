"""The pairs of agents that are compared, and `decide`'s verdicts on them. Planning reads this, so it stays light."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import combinations

from seedbed.config.ablations import Ablation


def compared_pairs(
    agents: Sequence[str], baseline: str | None, ablations: Mapping[str, Ablation]
) -> list[tuple[str, str]]:
    """Every pair of these agents, or else each against the baseline and each ablation with its full agent."""
    if baseline is None:
        return list(combinations(agents, 2))
    pairs = [(agent, baseline) for agent in agents if agent != baseline and baseline in agents]
    for agent in filter(ablations.__contains__, agents):
        full = ablations[agent].full_agent
        if full in agents and baseline not in (agent, full):
            # In the order that they have without a baseline, so that a selection still finds their decision.
            pairs.append((full, agent) if agents.index(full) < agents.index(agent) else (agent, full))
    return pairs


class Verdict(StrEnum):
    """Of `agent` against `other`."""

    BETTER = "better"
    WORSE = "worse"
    EQUIVALENT = "equivalent"
    UNDECIDED = "undecided"
    NOT_COMPARABLE = "not comparable"

    @property
    def opposite(self) -> "Verdict":
        """Of `other` against `agent`."""
        return {Verdict.BETTER: Verdict.WORSE, Verdict.WORSE: Verdict.BETTER}.get(self, self)


@dataclass(frozen=True)
class PairDecision:
    """A row of `decisions.csv`: a pair at the interim analysis that settled it, or else at the latest."""

    env: str
    agent: str
    other: str
    verdict: Verdict
    # The seeds of each agent at that analysis. 0 before the first.
    n: int
    # Agent minus other, with its repeated interval.
    difference: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Decisions:
    pairs: list[PairDecision]
    # By env: the numbers of seeds at each interim analysis, the last being `max_seeds`.
    seed_counts: dict[str, list[int]]
    margins: dict[str, float | None]
    # The envs on which an analysis is still to come, in a partial report.
    pending: list[str] = field(default_factory=list)
