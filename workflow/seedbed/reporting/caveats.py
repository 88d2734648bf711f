"""What an answer must not be quoted without: runs that diverged or are missing, and a winner picked from a sweep."""

from collections.abc import Iterator

from seedbed.analysis.findings import Findings
from seedbed.analysis.notes import is_chosen_after_the_fact
from seedbed.analysis.score_sets import ALL
from seedbed.reporting.typeset import shown_statistic, survivors_mean
from seedbed.reporting.wording import joined, listed


def caveats(findings: Findings, env: str) -> Iterator[str]:
    """The sentences that follow the answer on an env, or across envs for `ALL`."""
    rows = findings.tables.summary_of(env, shown_statistic(env))
    scored = rows.loc[rows["n"] > 0, "agent"].tolist()
    counts = {agent: findings.sets.count(env, agent) for agent in scored}
    if floored := [_floored(findings, env, agent) for agent in scored if counts[agent].diverged]:
        yield f"Diverged runs count at the floor: {joined(floored)}."
    if incomplete := [agent for agent in scored if counts[agent].left_out]:
        texts = (f"{findings.label(agent)} ({findings.sets.count_text(env, agent)})" for agent in incomplete)
        yield f"Runs are left out for {joined(texts)}."
    if scored and (unscored := _unscored(findings, env, scored)):
        yield f"There is no {'score' if findings.metric is None else 'value'} for {joined(unscored)}."
    if chosen := [row.agent for row in rows.itertuples() if is_chosen_after_the_fact(row.note)]:
        yield f"The best of a sweep is chosen after the fact, which flatters {listed(findings, chosen)}."
    if env == ALL and (left_out := findings.sets.envs_left_out()):
        yield f"This {left_out}."
    if findings.partial:
        yield "These results are partial."


def _floored(findings: Findings, env: str, agent: str) -> str:
    count = findings.sets.count(env, agent)
    text = f"{count.diverged} of {count.n} for {findings.label(agent)}"
    if survivors := survivors_mean(findings, env, agent):
        text += f" (survivors' mean: {survivors})"
    return text


def _unscored(findings: Findings, env: str, scored: list[str]) -> list[str]:
    """An agent that was never meant to run on the env is not among them."""
    sets = findings.sets
    texts = []
    for agent in sets.agents:
        if agent in scored:
            continue
        if (env, agent) in sets.left_out:
            texts.append(f"{findings.label(agent)} ({sets.count(env, agent).note})")
        elif env == ALL or not any(agent in by_agent for by_agent in sets.by_env.values()):
            texts.append(findings.label(agent))
    return texts
