"""Numbers and axis names as text, and the headline table as text and Markdown."""

import html
import math
import re
from dataclasses import dataclass

import pandas as pd

from seedbed.analysis.findings import Findings
from seedbed.analysis.notes import is_approximate, is_chosen_after_the_fact
from seedbed.analysis.score_sets import ALL
from seedbed.analysis.tables import SURVIVORS_MEAN, SummaryRow
from seedbed.reporting.wording import (
    is_final_score,
    joined,
    metric_name,
    pools_a_cost,
    reduction_sentences,
    with_direction,
)

STEPS_AXIS = "Env steps"
SECONDS_AXIS = "Training time (s)"
_ALL_ENVS = "All envs (normalised IQM)"
_BEST_OF_SWEEP = "best of a sweep"
# The characters that Markdown gives a meaning, and a bracket that would make a link of what it closes.
_MARKDOWN_SYNTAX = re.compile(r"([\\`*_|$~]|\](?=[(\[]))")
_MOST_DECIMALS = 8


def x_axis_name(x: str, counter: str | None) -> str:
    """What the axis of a curve by "step" or by "seconds" is called."""
    return SECONDS_AXIS if x == "seconds" else counter or STEPS_AXIS


def number(value: float, digits: int = 4) -> str:
    """The value to so many significant digits. A large one is written in full, without an exponent."""
    if not math.isfinite(value):
        return "n/a"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def decimals_for(half_width: float, digits: int = 2) -> int:
    """How many decimals show so many digits of an interval's half width."""
    magnitude = math.floor(math.log10(half_width))
    return min(_MOST_DECIMALS, max(0, digits - 1 - magnitude))


def with_interval(value: float, low: float, high: float) -> str:
    """The value and its interval, as "12.3 [10.1, 14.5]", rounded to two digits of the interval's half width."""
    has_interval = high > low
    if not has_interval:
        return number(value)
    decimals = decimals_for((high - low) / 2)
    return f"{value:z,.{decimals}f} [{low:z,.{decimals}f}, {high:z,.{decimals}f}]"


@dataclass(frozen=True)
class Headline:
    """The table of each agent's score on each env, as text. Each row begins with its name."""

    header: list[str]
    rows: list[list[str]]
    caption: str


def shown_statistic(env: str) -> str:
    """What the headline table and the answer give on an env, or across envs for `ALL`."""
    return "iqm" if env == ALL else "mean"


def survivors_mean(findings: Findings, env: str, agent: str) -> str:
    """The mean of the runs that did not diverge. Empty if that is all of them, or none."""
    rows = findings.tables.summary_of(env, SURVIVORS_MEAN)
    rows = rows[(rows["agent"] == agent) & rows["value"].notna()]
    return number(rows["value"].iloc[0]) if len(rows) else ""


def headline_rows(findings: Findings) -> pd.DataFrame:
    """The summary's means on each env, and its IQMs across envs if those are several."""
    summary = findings.tables.summary
    shown = summary[summary["statistic"] == summary["env"].map(shown_statistic)]
    if len(findings.sets.shared_envs) < 2:
        return shown[shown["env"] != ALL]
    return shown


def headline(findings: Findings) -> Headline:
    """Builds the table of means on each env, and of IQMs across envs. The rows are the envs, unless agents are more."""
    shown = headline_rows(findings)
    cells = {(row.env, row.agent): _cell(findings, row) for row in shown.itertuples()}

    envs = list(shown["env"].unique())
    shown_agents = set(shown["agent"])
    agents = [agent for agent in findings.agents if agent in shown_agents]
    grid = [["", *map(findings.label, agents)]]
    for env in envs:
        name = _ALL_ENVS if env == ALL else findings.label(env)
        grid.append([name, *(cells.get((env, agent), "") for agent in agents)])
    if len(agents) > len(envs):
        grid = [list(column) for column in zip(*grid, strict=True)]
    header, *rows = grid
    return Headline(header, rows, _caption(findings, shown))


def _cell(findings: Findings, row: SummaryRow) -> str:
    text = with_interval(row.value, row.low, row.high)
    if is_approximate(row.note):
        text += "*"
    remarks = [findings.sets.count_text(row.env, row.agent)]
    if findings.sets.count(row.env, row.agent).diverged and (survivors := survivors_mean(findings, row.env, row.agent)):
        remarks.append(f"survivors' mean {survivors}")
    if is_chosen_after_the_fact(row.note):
        remarks.append(_BEST_OF_SWEEP)
    return f"{text} ({'; '.join(remarks)})"


def _caption(findings: Findings, shown: pd.DataFrame) -> str:
    return " ".join([f"Mean {what_is_shown(findings)} with its 95% interval.", *caption_notes(findings, shown)])


def caption_notes(findings: Findings, shown: pd.DataFrame, diverged_mark: str = "", sweep_mark: str = "") -> list[str]:
    """What a reader must know of these rows of the summary."""
    sentences = reduction_sentences(findings)
    for env, steps in findings.cut_at.items():
        if env in findings.sets.by_env:
            sentences.append(f"On {findings.label(env)}, evaluation cut episodes at {steps:,} steps.")
    if ALL in set(shown["env"]):
        if pools_a_cost(findings):
            sentences.append("Across envs, it is the IQM of normalised values, where higher is better.")
        else:
            sentences.append("Across envs, it is the IQM of normalised values.")
    if any(is_approximate(note) for note in shown["note"]):
        sentences.append("* The interval is approximate.")
    if any(findings.sets.count(row.env, row.agent).diverged for row in shown.itertuples()):
        sentences.append(f"{diverged_mark}Diverged runs count at the floor.")
    if any(is_chosen_after_the_fact(note) for note in shown["note"]):
        sentences.append(f"{sweep_mark}The {_BEST_OF_SWEEP} is chosen after the fact, which flatters it.")
    if findings.decisions is not None:
        sentences.append("These intervals do not allow for the looks of decide.")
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
    return "; ".join(f"{name} on {joined(envs)}" for name, envs in envs_by_name.items()) + ";"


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
