"""The headline table, as text and as Markdown."""

import html
import re
from collections import Counter
from dataclasses import dataclass

import pandas as pd

from seedbed.reporting.text.formatting import number, with_interval
from seedbed.reporting.text.wording import (
    count_phrase,
    cut_episode_sentences,
    is_final_score,
    join_names,
    metric_name,
    pools_a_cost,
    reduction_sentences,
    with_direction,
)
from seedbed.stats.findings import Findings
from seedbed.stats.inference.caveats import Caveat, is_approximate
from seedbed.stats.inference.score_sets import ALL
from seedbed.stats.tables import SURVIVORS_MEAN, SummaryRow, ranking_statistic

BEST_MARK = "★"
CLOSE_MARK = "☆"
_SWEEP_MARK = "†"
_ACROSS_ENVS = "Across envs, it is the IQM of normalised values."
# The characters that Markdown gives a meaning, and a bracket that would make a link of what it closes.
_MARKDOWN_SYNTAX = re.compile(r"([\\`*_|$~]|\](?=[(\[]))")


@dataclass(frozen=True)
class Headline:
    """The table of each agent's score on each env, as text. Each row begins with its name."""

    header: list[str]
    rows: list[list[str]]
    caption: str


def survivors_mean(findings: Findings, env: str, agent: str) -> str:
    """The mean of the runs that did not diverge. Empty if that is all of them, or none."""
    rows = findings.tables.summary_of(env, SURVIVORS_MEAN)
    rows = rows[(rows["agent"] == agent) & rows["value"].notna()]
    return number(rows["value"].iloc[0]) if len(rows) else ""


def headline_rows(findings: Findings) -> pd.DataFrame:
    """The summary's means on each env, and its IQMs across envs if those are several."""
    summary = findings.tables.summary
    return findings.without_redundant_rows(summary[summary["statistic"] == summary["env"].map(ranking_statistic)])


def headline(findings: Findings) -> Headline:
    """Builds the table of means on each env, and of IQMs across envs. The rows are the envs, unless agents are more."""
    shown = headline_rows(findings)
    envs = list(shown["env"].unique())
    marks = {(env, agent): mark for env in envs for agent, mark in _marks(findings, env).items()}
    counts = Counter(shown.loc[(shown["env"] != ALL) & (shown["n"] > 0), "n"])
    usual_count = max(counts, key=counts.__getitem__, default=0)
    cells = {
        (row.env, row.agent): f"{marks.get((row.env, row.agent), '')} {_cell(findings, row, usual_count)}".lstrip()
        for row in shown.itertuples()
    }

    shown_agents = set(shown["agent"])
    agents = [agent for agent in findings.agents if agent in shown_agents]
    grid = [["", *map(findings.label, agents)]]
    for env in envs:
        grid.append([_env_name(findings, env), *(cells.get((env, agent), "") for agent in agents)])
    if len(agents) > len(envs):
        grid = [list(column) for column in zip(*grid, strict=True)]
    header, *rows = grid
    return Headline(header, rows, _caption(findings, shown, usual_count, set(marks.values())))


def _env_name(findings: Findings, env: str) -> str:
    if env != ALL:
        return findings.label(env)
    pooled = len(findings.sets.shared_envs)
    return f"{'All' if pooled == len(findings.sets.by_env) else pooled} envs (normalised IQM)"


def _marks(findings: Findings, env: str) -> dict[str, str]:
    found = findings.standings.on(env)
    return {agent: BEST_MARK if agent in found.best else CLOSE_MARK for agent in found.leading}


def _cell(findings: Findings, row: SummaryRow, usual_count: int) -> str:
    text = with_interval(row.value, row.low, row.high)
    if is_approximate(row.caveats):
        text += "*"
    if Caveat.BEST_OF_SWEEP in row.caveats:
        text += _SWEEP_MARK
    count = findings.sets.count(row.env, row.agent)
    if row.env == ALL or (count.n == usual_count and not count.note):
        return text
    remarks = findings.sets.count_text(row.env, row.agent)
    if count.diverged and (survivors := survivors_mean(findings, row.env, row.agent)):
        remarks += f"; survivors {survivors}"
    return f"{text} ({remarks})"


def _caption(findings: Findings, shown: pd.DataFrame, usual_count: int, marks: set[str]) -> str:
    runs = f"{count_phrase([usual_count], 'run')} each" if usual_count else "no runs"
    interval = " [95% interval]" if (shown["high"] > shown["low"]).any() else ""
    sentences = [f"Mean {what_is_shown(findings).removesuffix(';')}{interval}, {runs}."]
    if CLOSE_MARK in marks:
        sentences.append(f"{BEST_MARK} Best; {CLOSE_MARK} cannot be told from it.")
    elif marks:
        sentences.append(f"{BEST_MARK} Best.")
    # The name of their row or column says what the values across envs are.
    notes = [text for text in caption_notes(findings, shown, sweep_mark=f"{_SWEEP_MARK} ") if text != _ACROSS_ENVS]
    return " ".join([*sentences, *notes])


def caption_notes(findings: Findings, shown: pd.DataFrame, diverged_mark: str = "", sweep_mark: str = "") -> list[str]:
    """What a reader must know of the `shown` rows of the summary. Each mark goes before the sentence on its cells."""
    sentences = [*reduction_sentences(findings), *cut_episode_sentences(findings)]
    if ALL in set(shown["env"]):
        if pools_a_cost(findings):
            sentences.append("Across envs, it is the IQM of normalised values, where higher is better.")
        else:
            sentences.append(_ACROSS_ENVS)
    if any(map(is_approximate, shown["caveats"])):
        sentences.append("* The interval is approximate.")
    if any(findings.sets.count(row.env, row.agent).diverged for row in shown.itertuples()):
        sentences.append(f"{diverged_mark}Diverged runs count at the floor.")
    if any(Caveat.BEST_OF_SWEEP in caveats for caveats in shown["caveats"]):
        sentences.append(f"{sweep_mark}The best of a sweep is chosen after the fact, which flatters it.")
    if findings.decisions is not None:
        sentences.append("These intervals do not allow for sequential testing.")
    if findings.partial:
        sentences.append(findings.partial)
    return sentences


def what_is_shown(findings: Findings) -> str:
    """The metric's name, with the envs that it is of if they have unlike scores."""
    envs_by_name: dict[str, list[str]] = {}
    for env in findings.sets.by_env:
        name = "final score" if is_final_score(findings, env) else metric_name(findings, env)
        envs_by_name.setdefault(with_direction(findings, env, name), []).append(findings.label(env))
    if len(envs_by_name) < 2:
        return next(iter(envs_by_name), "score")
    return "; ".join(f"{name} on {join_names(envs)}" for name, envs in envs_by_name.items()) + ";"


def markdown(table: Headline) -> str:
    """The table and its caption in GitHub's Markdown."""
    number_columns = len(table.header) - 1
    lines = [_markdown_row(table.header), "|---|" + "--:|" * number_columns]
    lines += [_markdown_row(row) for row in table.rows]
    lines += ["", _markdown_text(table.caption), ""]
    return "\n".join(lines)


def _markdown_row(cells: list[str]) -> str:
    return "| " + " | ".join(map(_markdown_text, cells)) + " |"


def _markdown_text(text: str) -> str:
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\1", text.replace("\n", " "))
    return html.escape(escaped, quote=False)
