"""The headline table, as Markdown and LaTeX."""

import math
import re
from dataclasses import dataclass

from seedbed.analysis.findings import Findings
from seedbed.analysis.tables import ALL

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


def number(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "n/a"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def with_interval(value: float, low: float, high: float) -> str:
    """Rounded to what the interval's width supports."""
    if not high > low:
        return number(value)
    decimals = min(8, max(0, 1 - math.floor(math.log10((high - low) / 2))))
    return f"{value:z,.{decimals}f} [{low:z,.{decimals}f}, {high:z,.{decimals}f}]"


@dataclass(frozen=True)
class Headline:
    """A header and rows of text: agents run along whichever side has more entries."""

    rows: list[list[str]]
    caption: str


def headline(findings: Findings) -> Headline:
    summary, sets = findings.tables["summary"], findings.sets
    across = (summary["env"] == ALL) & (summary["statistic"] == "iqm") & (len(sets.shared_envs) > 1)
    chosen = summary[across | ((summary["env"] != ALL) & (summary["statistic"] == "mean"))]
    cells = {}
    for row in chosen.itertuples():
        mark = "*" * ("approximate" in row.note)
        cells[row.env, row.agent] = (
            f"{with_interval(row.value, row.low, row.high)}{mark} ({sets.count_text(row.env, row.agent)})"
        )
    envs, agents = list(chosen["env"].unique()), [agent for agent in findings.agents if agent in set(chosen["agent"])]
    rows = [["", *map(findings.label, agents)]] + [
        [
            _ALL_ENVS if env == ALL else findings.label(env),
            *(cells.get((env, agent), "") for agent in agents),
        ]
        for env in envs
    ]
    caption = "Mean final score with its 95% interval." + " * The interval is approximate." * any(
        "approximate" in note for note in chosen["note"]
    )
    turned = [list(column) for column in zip(*rows, strict=True)]
    return Headline(turned if len(agents) > len(envs) else rows, f"{caption} {findings.partial}".strip())


def _markdown_text(text: str) -> str:
    escaped = re.sub(r"([\\`*_|$~]|\](?=[(\[]))", r"\\\1", text.replace("\n", " "))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(table: Headline) -> str:
    lines = ["| " + " | ".join(map(_markdown_text, row)) + " |" for row in table.rows]
    rule = "|---|" + "--:|" * (len(table.rows[0]) - 1)
    return "\n".join([lines[0], rule, *lines[1:], "", _markdown_text(table.caption), ""])


def latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", "".join(_LATEX.get(character, character) for character in text))


def latex(table: Headline) -> str:
    def cell(text: str, is_name: bool) -> str:
        return latex_text(text) if is_name else re.sub(r"-(?=\d)", "$-$", text)

    lines = [
        " & ".join(cell(text, 0 in (row, column)) for column, text in enumerate(texts)) + r" \\"
        for row, texts in enumerate(table.rows)
    ]
    top = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{latex_text(table.caption)}}}",
    ]
    body = [rf"\begin{{tabular}}{{l{'r' * (len(table.rows[0]) - 1)}}}", r"\toprule", lines[0], r"\midrule", *lines[1:]]
    return "\n".join([*top, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])
