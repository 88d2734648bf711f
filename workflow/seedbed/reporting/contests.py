"""Each comparison on an env as the answer tells it: by `decide` where that judged the env, else by the adjusted p."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

from seedbed.analysis.decisions import PairDecision, Verdict
from seedbed.analysis.findings import Findings
from seedbed.analysis.notes import is_approximate
from seedbed.analysis.tables import ComparisonRow
from seedbed.reporting.wording import sign_on

SIGNIFICANCE = 0.05


class Outcome(Enum):
    """Of `agent` against `other`."""

    BETTER = auto()
    WORSE = auto()
    EQUIVALENT = auto()
    OPEN = auto()
    # There is no p, as with one run of an agent.
    UNTESTED = auto()


_OPPOSITES = {Outcome.BETTER: Outcome.WORSE, Outcome.WORSE: Outcome.BETTER}
_OUTCOMES = {
    Verdict.BETTER: Outcome.BETTER,
    Verdict.WORSE: Outcome.WORSE,
    Verdict.EQUIVALENT: Outcome.EQUIVALENT,
    Verdict.UNDECIDED: Outcome.OPEN,
}


@dataclass(frozen=True)
class Contest:
    """Two agents' means, compared."""

    agent: str
    other: str
    outcome: Outcome
    # How much better `agent` is, so a lower cost is a positive lead.
    lead: float
    low: float
    high: float
    # These are of the ordinary test.
    p_value: float = math.nan
    p_adjusted: float = math.nan
    is_approximate: bool = False
    # At the look of `decide` that the interval is from.
    seeds: int = 0

    def turned(self) -> "Contest":
        """The same contest, as `other` sees it."""
        outcome = _OPPOSITES.get(self.outcome, self.outcome)
        lead, low, high = -self.lead, -self.high, -self.low
        return replace(self, agent=self.other, other=self.agent, outcome=outcome, lead=lead, low=low, high=high)

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def is_decided_in_looks(findings: Findings, env: str) -> bool:
    """Whether `decide` compares agents on the env. The ordinary p is then too small."""
    return findings.decisions is not None and any(pair.env == env for pair in findings.decisions.pairs)


def contests_on(findings: Findings, env: str) -> dict[tuple[str, str], Contest]:
    """The contests by agent and other, each from both sides."""
    sign = sign_on(findings, env)
    if findings.decisions is not None and is_decided_in_looks(findings, env):
        found = [_of_decision(pair, sign) for pair in findings.decisions.pairs if pair.env == env]
    else:
        found = [_of_comparison(pair, sign) for pair in findings.tables.comparisons_on(env).itertuples()]
    both_sides = [*found, *(contest.turned() for contest in found)]
    return {(contest.agent, contest.other): contest for contest in both_sides}


def _as_lead(pair: PairDecision | ComparisonRow, sign: int) -> tuple[float, float, float]:
    difference, low, high = (math.nan if value is None else value for value in (pair.difference, pair.low, pair.high))
    if sign < 0:
        return -difference, -high, -low
    return difference, low, high


def _of_decision(pair: PairDecision, sign: int) -> Contest:
    return Contest(pair.agent, pair.other, _OUTCOMES[pair.verdict], *_as_lead(pair, sign), seeds=pair.n)


def _of_comparison(pair: ComparisonRow, sign: int) -> Contest:
    lead, low, high = _as_lead(pair, sign)
    if math.isnan(pair.p_adjusted):
        outcome = Outcome.UNTESTED
    elif pair.p_adjusted >= SIGNIFICANCE:
        outcome = Outcome.OPEN
    else:
        outcome = Outcome.BETTER if lead > 0 else Outcome.WORSE
    is_rough = is_approximate(pair.note)
    return Contest(pair.agent, pair.other, outcome, lead, low, high, pair.p_value, pair.p_adjusted, is_rough)
