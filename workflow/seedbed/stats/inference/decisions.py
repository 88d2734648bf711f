"""What `decide` has concluded about each pair of agents. Planning reads this, so it stays light."""

from dataclasses import dataclass, field
from enum import StrEnum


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
