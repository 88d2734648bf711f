"""How to settle the comparisons that the answer leaves open."""

import itertools
import math

from seedbed.reporting.text.formatting import number
from seedbed.reporting.text.leads import Lead, lead_on
from seedbed.stats.findings import Findings
from seedbed.stats.inference.caveats import ENOUGH_RUNS, Method
from seedbed.stats.inference.sequential import seeds_for_margin

_USUAL_MAX_SEEDS = 30


def more_seeds_hint(findings: Findings) -> str:
    """Points to `decide` if it could tell an env's best agent from one that is close to it. Else it is empty."""
    if findings.decisions is not None or findings.metric is not None or findings.partial:
        return ""
    leads = [lead for env in findings.sets.by_env if (lead := lead_on(findings, env)) and _open_rivals(findings, lead)]
    if not leads:
        return ""
    seeds = findings.trained_scores.groupby(["env", "agent"]).size().max()
    if seeds < 2:
        return f"One seed gives no verdict. Set `seeds: {ENOUGH_RUNS}` or more."
    max_seeds = max(_USUAL_MAX_SEEDS, 2 * seeds)
    text = f"To settle close pairs soundly, add seeds with `decide: {{max_seeds: {max_seeds}}}`"
    for lead in leads:
        if gap := _detectable_gap(findings, lead, max_seeds):
            return f"{text}; that can show a gap of about {number(gap)} on {findings.label(lead.env)}."
    return f"{text}."


def _trained(findings: Findings, env: str) -> set[str]:
    scores = findings.trained_scores
    return set(scores.loc[scores["env"] == env, "agent"])


def _open_rivals(findings: Findings, lead: Lead) -> list[str]:
    """Those that more seeds could tell from the best. None can be added to an import."""
    trained = _trained(findings, lead.env)
    rows = (*lead.undecided, *lead.untested, *lead.open_for_failures)
    return [row.other for row in rows if trained & {lead.best, row.other}]


def _detectable_gap(findings: Findings, lead: Lead, max_seeds: int) -> float | None:
    """The smallest round gap that so many seeds would show, at the widest spread of an open pair."""
    by_agent = findings.sets.by_env[lead.env]
    rivals = _open_rivals(findings, lead)
    if not _trained(findings, lead.env) >= {lead.best, *rivals}:
        return None
    # The spread tells how many seeds are needed only where it sets the interval, and near a ceiling it does not.
    if any(row.method not in (Method.WELCH, Method.T) for row in lead.rivals if row.other in rivals):
        return None
    if any(len(by_agent[agent]) < 2 for agent in (lead.best, *rivals)):
        return None
    widest = max(by_agent[agent].var(ddof=1) for agent in rivals)
    sd = math.sqrt((by_agent[lead.best].var(ddof=1) + widest) / 2)
    if sd == 0:
        return None
    powers = itertools.count(math.floor(math.log10(sd)) - 2)
    gaps = (digit * 10.0**power for power in powers for digit in (1, 1.5, 2, 3, 5, 7))
    return next(gap for gap in gaps if seeds_for_margin(sd, gap) <= max_seeds)
