"""The answer: one sentence for the study, and at most one for each env. They say only what the verdicts say."""

from collections.abc import Iterator
from typing import NamedTuple

from seedbed.reporting.text.formatting import number, with_interval
from seedbed.reporting.text.leads import Lead, is_at_best_settings, lead_on, name_of, summary_row
from seedbed.reporting.text.wording import (
    capitalised,
    count_phrase,
    join_labels,
    join_names,
    metric_name,
    pools_a_cost,
    sign_on,
)
from seedbed.stats.findings import Findings
from seedbed.stats.games import GameFindings
from seedbed.stats.inference.caveats import Caveat, Method
from seedbed.stats.inference.score_sets import ALL
from seedbed.stats.inference.verdicts import ComparisonRow
from seedbed.stats.runs.comparability import mismatch_text

_MOST_NAMES = 3


class Answer(NamedTuple):
    """What the runs say about an env or a game."""

    place: str
    text: str


def study_sentence(findings: Findings) -> str:
    """One sentence on the present metric, for all envs together."""
    envs, games = list(findings.sets.by_env), _games(findings)
    if len(games) == 1 and not envs:
        [(name, game)] = games.items()
        return _sentence([*_so_far(findings), f"in {findings.label(name)}"], _on_game(findings, game))
    if games and not envs:
        return f"The {len(games)} games rank no agents, so each has its own result."
    if not findings.sets.scored_agents():
        return _sentence(_so_far(findings), _no_score(findings), begins_with_name=False)
    if len(envs) == 1:
        return _on_place(findings, envs[0], f" on {findings.label(envs[0])}")
    if _is_pooled(findings):
        pooled = len(findings.sets.shared_envs)
        which = f"{pooled} envs" if pooled == len(envs) else f"{pooled} of the {len(envs)} envs"
        return _on_place(findings, ALL, f" across {which}")
    return _env_by_env(findings)


def env_sentences(findings: Findings) -> list[Answer]:
    """A sentence for each env and game, unless there is only one."""
    envs = findings.sets.by_env
    if len(envs) + len(_games(findings)) < 2:
        return []
    found = [Answer(findings.label(env), _on_place(findings, env, "")) for env in envs if len(envs) > 1]
    return found + game_sentences(findings)


def game_sentences(findings: Findings) -> list[Answer]:
    """Those of `env_sentences` that are about games, which the table of scores does not have."""
    games = _games(findings)
    if len(findings.sets.by_env) + len(games) < 2:
        return []
    return [Answer(findings.label(name), f"{_on_game(findings, game)}.") for name, game in games.items()]


def _games(findings: Findings) -> dict[str, GameFindings]:
    return findings.games if findings.metric is None else {}


def _is_pooled(findings: Findings) -> bool:
    """Whether the results across envs can answer for the study. `decide` gives no verdict across envs."""
    sets = findings.sets
    has_the_agents = len(sets.agents_on(ALL)) >= min(2, len(sets.scored_agents()))
    return len(sets.shared_envs) > 1 and has_the_agents and not _has_added_seeds(findings)


def _has_added_seeds(findings: Findings) -> bool:
    return any(Caveat.SEQUENTIAL in caveats for caveats in findings.tables.comparisons_on(ALL)["caveats"])


def _sentence(openings: list[str], text: str, begins_with_name: bool = True) -> str:
    """A name keeps its case, also at the start."""
    whole = ", ".join([*openings, text]) + "."
    return whole if begins_with_name and not openings else capitalised(whole)


def _so_far(findings: Findings) -> list[str]:
    return ["so far"] if findings.partial else []


def _at_best_settings(findings: Findings, envs: list[str]) -> list[str]:
    return ["with each agent at its best setting"] if any(is_at_best_settings(findings, env) for env in envs) else []


def _no_score(findings: Findings) -> str:
    return "no run has a score" if findings.metric is None else "no run has a value"


def _on_game(findings: Findings, game: GameFindings) -> str:
    last_round = game.rounds["round"].max()
    last = game.rounds[game.rounds["round"] == last_round]
    text = (
        f"{findings.label(game.first_role)}'s {game.measure} between the final mixtures is "
        f"{number(last['value'].mean(), 3)} after {count_phrase([last_round], 'round')}"
    )
    estimates = last["exploitability_estimate"]
    if estimates.notna().all():
        text += f", and the last responses put their exploitability at about {number(estimates.mean(), 3)} or more"
    return f"{text} (one seed)" if len(last) == 1 else f"{text} (mean of {len(last)} seeds)"


def _on_place(findings: Findings, env: str, where: str) -> str:
    """On an env, or across envs for `ALL`.

    :param where: names the place. Without it, the sentence stands under the study's, and is shorter.
    """
    lead = lead_on(findings, env)
    openings = _so_far(findings) if where else []
    if lead is None:
        return _sentence(openings, _no_score(findings), begins_with_name=False)
    best = name_of(findings, env, lead.best)
    openings += _at_best_settings(findings, [env])
    if lead.not_comparable and not lead.rivals:
        others = _names(findings, lead, lead.not_comparable)
        return _sentence(openings, f"{best} cannot be compared with {others}{where}: {_why_not(findings, lead)}")
    if not lead.rivals:
        row = summary_row(findings, env, lead.best)
        article = "an" if env == ALL else "a"
        value = with_interval(row.value, row.low, row.high)
        return _sentence(openings, f"{best} has {article} {_statistic(findings, env)} of {value}{where}")
    if lead.not_comparable:
        openings.append("of the comparable agents")
    elif env == ALL and findings.sets.agents_left_out():
        openings.append("of the agents that ran on each")
    text = "".join([best, _rank(findings, lead, where), *_clauses(findings, lead)])
    if lead.not_comparable:
        text += f"; {_why_not(findings, lead)}"
    return _sentence(openings, text)


def _statistic(findings: Findings, env: str) -> str:
    return f"normalised IQM {metric_name(findings, env)}" if env == ALL else f"mean {metric_name(findings, env)}"


def _rank(findings: Findings, lead: Lead, where: str) -> str:
    tied = _names(findings, lead, lead.tied)
    if not where:
        return f" ties with {tied}" if tied else " ranks first"
    extreme = "highest" if sign_on(findings, lead.env) > 0 else "lowest"
    if lead.env == ALL and pools_a_cost(findings):
        extreme = "best"
    verb = f"ties with {tied} for" if tied else "has"
    return f" {verb} the {extreme} {_statistic(findings, lead.env)}{where}"


def _clauses(findings: Findings, lead: Lead) -> Iterator[str]:
    """How the best agent stands to the others. Each follows on from the one before."""
    if lead.beaten:
        link = ", and is" if lead.tied else ","
        yield f"{link} clearly ahead of {_names(findings, lead, lead.beaten)}"
    if lead.equivalent:
        yield f", but is equivalent to {_names(findings, lead, lead.equivalent)}{_margin(findings, lead.env)}"
    if lead.undecided:
        link = "and" if lead.equivalent else "but"
        yield f", {link} cannot be told from {_names(findings, lead, lead.undecided)}"
    if lead.lost_to:
        yield f", though sequential testing found {_names(findings, lead, lead.lost_to)} better"
    if lead.untested:
        yield f"; one run allows no test against {_names(findings, lead, lead.untested)}"
    if lead.open_for_failures:
        yield f"; {_what_runs_show(findings, lead, 'its runs')}"


def _margin(findings: Findings, env: str) -> str:
    margin = findings.decisions.margins.get(env) if findings.decisions else None
    return "" if margin is None else f" within ±{number(margin)}"


def _what_runs_show(findings: Findings, lead: Lead, runs: str) -> str:
    """For the pairs that only unseen failures keep undecided. `runs` names those of the best agent."""
    rows = lead.open_for_failures
    others = _names(findings, lead, rows)
    share = min(row.p_improvement for row in rows)
    if share == 1:
        shown = f"each of {runs} beat each run of {others}" + (" on the same env" if lead.env == ALL else "")
    else:
        at_least = "at least " if len(rows) > 1 else ""
        shown = f"{runs} beat those of {others} in {at_least}{int(100 * share + 1e-9)}% of pairs"
    # If the best agent's own interval goes by its spread, it is the other that may have a rare good run.
    is_by_spread = summary_row(findings, lead.env, lead.best).method == Method.T
    rare = "rare successes of the latter" if is_by_spread else "rare failures"
    return f"{shown}, but the runs are too few to rule out {rare}"


def _why_not(findings: Findings, lead: Lead) -> str:
    """The first cause. The warnings have all."""
    mismatch = lead.not_comparable[0].mismatch
    assert mismatch is not None
    return mismatch_text(mismatch, findings.label)


def _names(findings: Findings, lead: Lead, rows: list[ComparisonRow]) -> str:
    """The other agents of these comparisons. Many are only counted, as the table marks them."""
    if len(rows) <= _MOST_NAMES:
        return join_names(name_of(findings, lead.env, row.other) for row in rows)
    if len(rows) == len(lead.rivals):
        return f"the other {len(rows)}"
    return f"{len(rows)} others"


def _env_by_env(findings: Findings) -> str:
    """Where nothing is pooled: the envs, grouped by what holds on them."""
    envs = list(findings.sets.by_env)
    envs_by_outcome: dict[str, list[str]] = {}
    for env in envs:
        lead = lead_on(findings, env)
        if lead and (lead.rivals or lead.not_comparable):
            envs_by_outcome.setdefault(_outcome(findings, lead), []).append(env)
    if not envs_by_outcome:
        text = f"none of the {len(envs)} envs has two agents to compare, so each has its own result"
        return _sentence(_so_far(findings), text, begins_with_name=False)
    groups = sorted(envs_by_outcome.items(), key=lambda group: -len(group[1]))
    parts = [f"on {_places(findings, own, len(envs))}, {outcome}" for outcome, own in groups[:_MOST_NAMES]]
    if rest := sum(len(own) for _, own in groups[_MOST_NAMES:]):
        parts.append(f"the table has the other {count_phrase([rest], 'env')}")
    openings = [*_so_far(findings), *_at_best_settings(findings, envs)]
    return _sentence(openings, "; ".join(parts), begins_with_name=False)


def _outcome(findings: Findings, lead: Lead) -> str:
    best = name_of(findings, lead.env, lead.best)
    if lead.not_comparable:
        return f"not all agents can be compared, as {_why_not(findings, lead)}"
    if len(lead.beaten) == len(lead.rivals):
        return f"{best} is clearly ahead"
    if len(lead.beaten) + len(lead.open_for_failures) == len(lead.rivals):
        return _what_runs_show(findings, lead, f"{best}'s runs")
    if len(lead.beaten) + len(lead.equivalent) == len(lead.rivals):
        return f"{best} ranks first but is equivalent to {_names(findings, lead, lead.equivalent)}"
    return "no agent is clearly ahead of all others" if len(lead.rivals) > 1 else "neither agent is clearly ahead"


def _places(findings: Findings, envs: list[str], total: int) -> str:
    if len(envs) == total:
        return "both envs" if total == 2 else f"each of the {total} envs"
    return join_labels(findings, envs) if len(envs) <= _MOST_NAMES else f"{len(envs)} of the {total} envs"
