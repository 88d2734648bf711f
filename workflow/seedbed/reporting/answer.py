"""The report's answer: who is best on each env, how sure that is, and where the other agents stand."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from seedbed.analysis.findings import Findings
from seedbed.analysis.games import GameFindings
from seedbed.analysis.notes import is_approximate
from seedbed.analysis.score_sets import ALL
from seedbed.analysis.tables import SummaryRow, holm_family
from seedbed.reporting.caveats import caveats
from seedbed.reporting.contests import SIGNIFICANCE, Contest, Outcome, contests_on, is_decided_in_looks
from seedbed.reporting.typeset import number, with_interval
from seedbed.reporting.wording import joined, listed, metric_name, normalised_name, pools_a_cost, sign_on

# How an agent stands to the one that all are held against: after one name, and after several.
_STANDINGS = {
    Outcome.BETTER: ("is clearly better", "are clearly better"),
    Outcome.WORSE: ("is clearly worse", "are clearly worse"),
    Outcome.OPEN: ("could differ by chance", "could differ by chance"),
    Outcome.UNTESTED: ("cannot be tested on these runs", "cannot be tested on these runs"),
}
_DECIDED_STANDINGS = {
    Outcome.BETTER: ("is better", "are better"),
    Outcome.WORSE: ("is worse", "are worse"),
    Outcome.EQUIVALENT: ("is equivalent", "are equivalent"),
    Outcome.OPEN: ("is undecided", "are undecided"),
}
_RELATIONS = {
    Outcome.BETTER: "better than",
    Outcome.WORSE: "worse than",
    Outcome.EQUIVALENT: "equivalent to",
    Outcome.OPEN: "undecided against",
}


class Answer(NamedTuple):
    """What the runs say about an env, a game, or all envs together."""

    place: str
    verdict: str


def answers(findings: Findings) -> list[Answer]:
    """The present metric's answer across envs, and then that for each env and game."""
    found = []
    shared_envs = findings.sets.shared_envs
    if len(shared_envs) > 1:
        found.append(Answer(f"Across {len(shared_envs)} envs", _verdict(findings, ALL)))
    for env in findings.sets.by_env:
        found.append(Answer(findings.label(env), _verdict(findings, env)))
    if findings.metric is None:
        for name, game in findings.games.items():
            found.append(Answer(findings.label(name), _game_verdict(game)))
    return found


def _game_verdict(game: GameFindings) -> str:
    last_round = game.rounds["round"].max()
    last = game.rounds[game.rounds["round"] == last_round]
    value = (
        f"After {last_round} rounds, {game.first_role}'s {game.measure} between the final mixtures is "
        f"{number(last['value'].mean(), 3)} (mean of {len(last)} seeds)."
    )
    estimates = last["exploitability_estimate"]
    if estimates.isna().any():
        return value
    return (
        f"{value} The last responses show an exploitability of at least {number(estimates.mean(), 3)}, "
        "up to the noise of the payoffs."
    )


def _verdict(findings: Findings, env: str) -> str:
    by_mean = _ranking(findings, env, "mean")
    if not by_mean:
        sentences = ["No run has a score." if findings.metric is None else "No run has a value."]
    elif env == ALL:
        sentences = list(_across_envs(findings, by_mean))
    else:
        sentences = [_best(findings, env, by_mean, f"mean {metric_name(findings, env)}")]
        sentences += _comparisons(findings, env, by_mean)
    return " ".join([*sentences, *caveats(findings, env)])


def _ranking(findings: Findings, env: str, statistic: str) -> list[SummaryRow]:
    """The summary's rows of the agents that have a score, the best first."""
    rows = findings.tables.summary_of(env, statistic)
    sign = sign_on(findings, env)
    return sorted(rows[rows["n"] > 0].itertuples(), key=lambda row: -sign * row.value)


def _leaders(ranking: list[SummaryRow]) -> list[str]:
    # Equal scores in another order can have a mean that differs in its last digit.
    return [row.agent for row in ranking if math.isclose(row.value, ranking[0].value, rel_tol=1e-12)]


def _best(findings: Findings, env: str, ranking: list[SummaryRow], statistic: str) -> str:
    best, leaders = ranking[0], _leaders(ranking)
    extreme = "highest" if sign_on(findings, env) > 0 else "lowest"
    if env == ALL and pools_a_cost(findings):
        extreme = "best"
    if len(leaders) > 1:
        return f"{listed(findings, leaders)} tie for the {extreme} {statistic}, {number(best.value)}."
    value = with_interval(best.value, best.low, best.high)
    if is_approximate(best.note):
        value += " (approximate)"
    value += f", {findings.sets.count_text(env, best.agent)}"
    if len(ranking) == 1:
        article = "an" if env == ALL else "a"
        return f"{findings.label(best.agent)} has {article} {statistic} of {value}."
    return f"{findings.label(best.agent)} has the {extreme} {statistic}: {value}."


def _across_envs(findings: Findings, by_mean: list[SummaryRow]) -> Iterator[str]:
    """The headline table shows the IQM here, while the comparisons are of means."""
    by_iqm = _ranking(findings, ALL, "iqm")
    yield _best(findings, ALL, by_iqm, f"IQM {normalised_name(findings)}")
    if len(by_iqm) == 1:
        return
    if behind := [row for row in by_iqm if row.agent not in _leaders(by_iqm)]:
        yield f"Then: {joined(f'{findings.label(row.agent)} ({number(row.value, 3)})' for row in behind)}."
    if set(_leaders(by_mean)) != set(_leaders(by_iqm)):
        yield f"The mean names another winner than the IQM: {_best(findings, ALL, by_mean, 'mean')}"
    if findings.decisions is not None:
        yield "`decide` judges each env by itself, so it gives no verdict across envs."
        return
    if compared := list(_comparisons(findings, ALL, by_mean)):
        yield "Only the means are tested, not the IQMs."
        yield from compared


def _comparisons(findings: Findings, env: str, ranking: list[SummaryRow]) -> Iterator[str]:
    """Tells the leader's closest contest in full, and then groups the other agents by their outcomes."""
    contests = contests_on(findings, env)
    in_looks = is_decided_in_looks(findings, env)
    agents = [row.agent for row in ranking]
    leaders = _leaders(ranking)
    # With a baseline, that is the only agent that all the others meet.
    reference = max(agents, key=lambda agent: sum((agent, other) in contests for other in agents))
    leader = reference if reference in leaders else leaders[0]
    # A tie says all that a test could, but `decide` may also have found the two equivalent.
    told = {leader} if in_looks or leader != reference else set(leaders)

    rivals = [other for other in agents if other not in told and (leader, other) in contests]
    closest = contests[leader, rivals[0]] if rivals else None
    if closest is not None:
        subject = "It" if len(leaders) == 1 and env != ALL else findings.label(leader)
        if in_looks:
            yield _decision(findings, env, subject, closest)
        else:
            yield from _lead(findings, env, subject, closest)
        told.add(closest.other)

    rest = [agent for agent in agents if agent not in told and agent != reference]
    grouped = [contests[agent, reference] for agent in rest if (agent, reference) in contests]
    if grouped:
        yield _standings(findings, env, grouped, _DECIDED_STANDINGS if in_looks else _STANDINGS)
    if not in_looks:
        yield from _doubts(findings, closest, grouped)
    if grouped and leader != reference:
        yield f"Agents are compared only with {findings.label(reference)}, not with each other."
    if apart := [agent for agent in rest if (agent, reference) not in contests]:
        yield f"There is no comparison with {listed(findings, apart)}."


def _decision(findings: Findings, env: str, subject: str, contest: Contest) -> str:
    assert findings.decisions is not None
    text = f"{subject} is {_RELATIONS[contest.outcome]} {findings.label(contest.other)}"
    if contest.seeds == 0:
        return f"{text}: the seeds of the first look have not all ended."
    margin = findings.decisions.margins.get(env)
    if contest.outcome == Outcome.EQUIVALENT and margin is not None:
        text += f", within the margin of {number(margin)}"
    text += f", after {contest.seeds} seeds"
    if contest.outcome == Outcome.OPEN and contest.seeds >= findings.decisions.looks[env][-1]:
        text += ", which is `max_seeds`"
    if math.isnan(contest.lead):
        return f"{text}."
    return f"{text}: its lead is {with_interval(contest.lead, contest.low, contest.high)}, allowing for every look."


def _lead(findings: Findings, env: str, subject: str, contest: Contest) -> Iterator[str]:
    lead = with_interval(contest.lead, contest.low, contest.high)
    in_what = " in the mean" if env == ALL else ""
    yield f"{subject} leads {findings.label(contest.other)}{in_what} by {lead}."
    if contest.outcome == Outcome.UNTESTED:
        yield "These runs cannot say how sure that is."
        return
    comparisons = findings.tables.comparisons
    tests = comparisons.loc[holm_family(comparisons, across_envs=env == ALL), "p_value"].count()
    evidence = f"p = {_p_text(contest.p_adjusted)}"
    if tests > 1:
        evidence += f", adjusted for {tests} comparisons"
    if contest.outcome == Outcome.OPEN:
        yield f"The lead{in_what} could be chance ({evidence})."
    else:
        yield f"The lead{in_what} is statistically clear ({evidence})."
    if _seems_clear(contest):
        yield f"The interval excludes zero, but {_why_p_differs([contest])}."
    elif contest.outcome != Outcome.OPEN and contest.low < 0 < contest.high:
        yield "The interval includes zero, as it is made in another way than the test."


def _p_text(p: float) -> str:
    """Two digits, or more where two would round it to the level that it is judged by."""
    text = f"{p:.2g}"
    return f"{p:.4g}" if float(text) == SIGNIFICANCE else text


def _seems_clear(contest: Contest) -> bool:
    return contest.outcome == Outcome.OPEN and contest.excludes_zero


def _why_p_differs(contests: list[Contest]) -> str:
    if all(contest.p_value < SIGNIFICANCE for contest in contests):
        return "an interval is for one pair alone, while p allows for all the comparisons"
    return "an interval is for one pair alone, and is made in another way than the test; go by p"


def _standings(findings: Findings, env: str, contests: list[Contest], phrases: dict[Outcome, tuple[str, str]]) -> str:
    """Each contest is of an agent against the same other."""
    clauses = []
    for outcome, (of_one, of_several) in phrases.items():
        if agents := [contest.agent for contest in contests if contest.outcome == outcome]:
            clauses.append(f"{listed(findings, agents)} {of_one if len(agents) == 1 else of_several}")
    opening = "In the mean, against" if env == ALL else "Against"
    return f"{opening} {findings.label(contests[0].other)}, {'; '.join(clauses)}."


def _doubts(findings: Findings, closest: Contest | None, grouped: list[Contest]) -> Iterator[str]:
    if seeming := [contest for contest in grouped if _seems_clear(contest)]:
        names = listed(findings, [contest.agent for contest in seeming])
        if closest is not None and _seems_clear(closest):
            yield f"For {names} too, the interval excludes zero."
        else:
            yield f"For {names} the interval excludes zero, but {_why_p_differs(seeming)}."
    contests = grouped if closest is None else [closest.turned(), *grouped]
    rough = [contest.agent for contest in contests if contest.is_approximate]
    if not rough:
        return
    if len(contests) == 1:
        yield "The comparison is approximate."
    elif len(rough) == len(contests):
        yield "These comparisons are approximate."
    else:
        yield f"The comparison is approximate for {listed(findings, rough)}."
