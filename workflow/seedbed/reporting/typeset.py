"""Numbers and axis names as text, and the headline table as Markdown and LaTeX."""

import html
import math
import re
from dataclasses import dataclass

from seedbed.analysis.findings import Findings
from seedbed.analysis.intervals import is_approximate
from seedbed.analysis.score_sets import ALL

STEPS_AXIS = "Env steps"
SECONDS_AXIS = "Training time (s)"
_ALL_ENVS = "All envs (normalised IQM)"
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    '"': r'\texttt{"}',
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
}
# The characters that Markdown gives a meaning, and a bracket that would make a link of what it closes.
_MARKDOWN_SYNTAX = re.compile(r"([\\`*_|$~]|\](?=[(\[]))")
_MOST_DECIMALS = 8


def x_axis_name(findings: Findings) -> str:
    """What the x of `findings.curves` is called."""
    return SECONDS_AXIS if findings.analysis.x == "seconds" else STEPS_AXIS


def number(value: float, digits: int = 4) -> str:
    """The value to so many significant digits. A large one is written in full, without an exponent."""
    if not math.isfinite(value):
        return "n/a"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def with_interval(value: float, low: float, high: float) -> str:
    """The value and its interval, as "12.3 [10.1, 14.5]", rounded to two digits of the interval's half width."""
    has_interval = high > low
    if not has_interval:
        return number(value)
    magnitude = math.floor(math.log10((high - low) / 2))
    decimals = min(_MOST_DECIMALS, max(0, 1 - magnitude))
    return f"{value:z,.{decimals}f} [{low:z,.{decimals}f}, {high:z,.{decimals}f}]"


@dataclass(frozen=True)
class Headline:
    """The table of each agent's score on each env, as text. Each row begins with its name."""

    header: list[str]
    rows: list[list[str]]
    caption: str


def headline(findings: Findings) -> Headline:
    """Builds the table of means on each env, and of IQMs across envs. The rows are the envs, unless agents are more."""
    summary = findings.tables.summary
    is_shown = (summary["env"] != ALL) & (summary["statistic"] == "mean")
    if len(findings.sets.shared_envs) > 1:
        is_shown |= (summary["env"] == ALL) & (summary["statistic"] == "iqm")
    shown = summary[is_shown]
    cells = {}
    for row in shown.itertuples():
        text = with_interval(row.value, row.low, row.high)
        if is_approximate(row.note):
            text += "*"
        cells[row.env, row.agent] = f"{text} ({findings.sets.count_text(row.env, row.agent)})"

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

    caption = "Mean final score with its 95% interval."
    if any(is_approximate(note) for note in shown["note"]):
        caption += " * The interval is approximate."
    if findings.partial:
        caption += f" {findings.partial}"
    return Headline(header, rows, caption)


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


def latex(table: Headline) -> str:
    """The table as a LaTeX float, which needs the package booktabs."""
    number_columns = len(table.header) - 1
    alignment = "l" + "r" * number_columns
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering",
        r"\caption{" + _latex_text(table.caption) + "}",
        r"\begin{tabular}{" + alignment + "}",
        r"\toprule",
        _latex_row([_latex_text(name) for name in table.header]),
        r"\midrule",
    ]
    for name, *scores in table.rows:
        lines.append(_latex_row([_latex_text(name), *map(_with_minus_signs, scores)]))
    lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def _latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_text(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in text)
    # TeX would join two hyphens into a dash.
    return re.sub(r"-(?=-)", "-{}", escaped)


def _with_minus_signs(numbers: str) -> str:
    return re.sub(r"-(?=\d)", "$-$", numbers)
