"""The best agent's comparisons on an env, sorted by what the answer and the hint on more seeds say of them."""

from dataclasses import dataclass, field

from seedbed.reporting.text.wording import entry_of
from seedbed.stats.findings import Findings
from seedbed.stats.inference.caveats import Caveat
from seedbed.stats.inference.decisions import Verdict
from seedbed.stats.inference.verdicts import ComparisonRow
from seedbed.stats.tables import SummaryRow, ranking_statistic


@dataclass
class Lead:
    """In each comparison, `best` is the `agent`."""

    env: str
    best: str
    not_comparable: list[ComparisonRow] = field(default_factory=list)
    # All the others. Each is also in one of the lists below.
    rivals: list[ComparisonRow] = field(default_factory=list)
    beaten: list[ComparisonRow] = field(default_factory=list)
    equivalent: list[ComparisonRow] = field(default_factory=list)
    # `decide` may have settled a pair before later seeds turned its means round.
    lost_to: list[ComparisonRow] = field(default_factory=list)
    # These four are all undecided.
    tied: list[ComparisonRow] = field(default_factory=list)
    untested: list[ComparisonRow] = field(default_factory=list)
    open_for_failures: list[ComparisonRow] = field(default_factory=list)
    undecided: list[ComparisonRow] = field(default_factory=list)


def lead_on(findings: Findings, env: str) -> Lead | None:
    """On an env, or across envs for `ALL`. None if no agent has a score there."""
    found = findings.standings.on(env, _best_settings(findings, env) if is_at_best_settings(findings, env) else None)
    if not found.ranking:
        return None
    lead = Lead(env, found.best[0])
    by_verdict = {Verdict.BETTER: lead.beaten, Verdict.EQUIVALENT: lead.equivalent, Verdict.WORSE: lead.lost_to}
    for row in found.against_best.values():
        if row.verdict == Verdict.NOT_COMPARABLE:
            lead.not_comparable.append(row)
            continue
        lead.rivals.append(row)
        if row.verdict in by_verdict:
            by_verdict[row.verdict].append(row)
        elif row.other in found.best:
            lead.tied.append(row)
        elif Caveat.ONE_RUN in row.caveats:
            lead.untested.append(row)
        elif Caveat.UNSEEN_FAILURES in row.caveats and row.p_improvement > 0.5:
            lead.open_for_failures.append(row)
        else:
            lead.undecided.append(row)
    return lead


def is_at_best_settings(findings: Findings, env: str) -> bool:
    """Whether each sweep is told by its best setting. A sweep that stands alone is told by all its settings."""
    agents = findings.sets.agents_on(env)
    return 1 < len({entry_of(findings, agent) for agent in agents}) < len(agents)


def name_of(findings: Findings, env: str, agent: str) -> str:
    """What the answer on an env calls an agent."""
    return findings.label(entry_of(findings, agent) if is_at_best_settings(findings, env) else agent)


def summary_row(findings: Findings, env: str, agent: str) -> SummaryRow:
    """That of the statistic which ranks the agents."""
    rows = findings.tables.summary_of(env, ranking_statistic(env))
    return SummaryRow(*rows.loc[rows["agent"] == agent, list(SummaryRow._fields)].iloc[0])


def _best_settings(findings: Findings, env: str) -> list[str]:
    best: dict[str, str] = {}
    for agent in findings.standings.on(env).ranking:
        best.setdefault(entry_of(findings, agent), agent)
    return list(best.values())
