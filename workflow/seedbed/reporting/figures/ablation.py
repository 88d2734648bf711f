"""The figure of each ablation's difference from its full agent."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from seedbed.reporting.figures.axes import label_rows
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.palette import COLOURS
from seedbed.reporting.figures.scores import label_with_count, left_out_caption, scored_envs
from seedbed.reporting.figures.style import GREY
from seedbed.reporting.text.wording import metric_name, normalised_name, with_direction
from seedbed.stats.findings import Findings
from seedbed.stats.inference.decisions import Verdict
from seedbed.stats.inference.score_sets import ALL

# The colour and the marker of each verdict.
_STYLES = {
    Verdict.WORSE: (COLOURS[1], "v"),
    Verdict.BETTER: (COLOURS[0], "^"),
    Verdict.EQUIVALENT: (COLOURS[2], "s"),
    Verdict.UNDECIDED: (GREY, "o"),
    Verdict.NOT_COMPARABLE: (GREY, "x"),
}


def ablated_envs(findings: Findings) -> list[str]:
    """The envs that have scores, and an ablation beside its full agent."""
    with_rows = set(findings.ablations["env"])
    return [env for env in scored_envs(findings) if env in with_rows]


def differences(canvas: Canvas, env: str) -> None:
    """Draws a row for each full agent and its ablations. `ALL` gives a panel to each env, and one across them."""
    findings = canvas.findings
    table = findings.without_redundant_rows(findings.ablations)
    table = table[table["env"].isin([*ablated_envs(findings), ALL] if env == ALL else [env])]
    panels = {str(name): rows for name, rows in table.groupby("env", sort=False)}
    agents = {name: _agents_of(rows) for name, rows in panels.items()}
    labels = {name: [label_with_count(canvas, name, agent) for agent in agents[name]] for name in panels if name != ALL}
    first = next(iter(labels))
    if ALL in panels:
        # Its runs are those that the other panels count.
        is_alike = agents[ALL] == agents[first] and all(own == labels[first] for own in labels.values())
        labels[ALL] = labels[first] if is_alike else [label_with_count(canvas, ALL, agent) for agent in agents[ALL]]
    are_alike = all(own == labels[first] for own in labels.values())
    width = 7.0 if len(panels) == 1 else 3.4 if are_alike else 4.5
    height = max(map(canvas.rows_height, labels.values()))
    grid = canvas.panels(len(panels), 4, width, height, is_text=True)
    for axes, (name, rows) in zip(grid, panels.items(), strict=True):
        _draw_rows(axes, rows, agents[name])
        label_rows(axes, labels[name], visible=not are_alike or axes in canvas.first_column)
        measure = with_direction(findings, name, metric_name(findings, name))
        axes.set_xlabel(f"Difference in {normalised_name(findings) if name == ALL else measure}")
        if env == ALL:
            axes.set_title("Across envs (IQM)" if name == ALL else findings.label(name))
    verdicts = [verdict for verdict in _STYLES if verdict in set(table["verdict"])]
    handles = [Line2D([], [], color=_STYLES[each][0], marker=_STYLES[each][1], linestyle="") for each in verdicts]
    canvas.legend(handles, list(map(str, verdicts)))
    title = "Ablations" if env == ALL else f"Ablations on {findings.label(env)}"
    canvas.finish(title, *_caption(findings, table))


def _agents_of(rows: pd.DataFrame) -> list[str]:
    """Each full agent, followed by its ablations."""
    return [name for full, own in rows.groupby("agent", sort=False) for name in (str(full), *own["ablated_agent"])]


def _draw_rows(axes: Axes, rows: pd.DataFrame, agents: list[str]) -> None:
    axes.axvline(0, color="black", linewidth=0.6)
    for full in rows["agent"].unique():
        y = agents.index(full)
        axes.axhspan(y - 0.46, y + 0.46, color="#ececec", linewidth=0, zorder=0)
        axes.plot(0, y, "D", color="black")
    for row in rows.itertuples():
        y, (colour, marker) = agents.index(row.ablated_agent), _STYLES[row.verdict]
        axes.plot([row.low, row.high], [y, y], color=colour, solid_capstyle="butt")
        axes.plot(row.difference, y, marker, color=colour)


def _caption(findings: Findings, table: pd.DataFrame) -> list[str]:
    is_pooled = (table["env"] == ALL).any()
    mean = "mean (across envs, IQM)" if is_pooled else "mean"
    sentences = [
        f"Mark: the ablation's {mean} less that of its full agent, whose row is grey. "
        "Bar: 95% interval, adjusted for all comparisons; it excludes 0 where the ablation is better or worse."
    ]
    if findings.decisions is not None:
        sentences.append("Where seeds were added, it is that of the analysis which gave the verdict.")
    if (table["verdict"] == Verdict.UNDECIDED).any():
        sentences.append("Undecided does not mean no effect.")
    if table["low"].isna().any():
        sentences.append("No bar: these runs allow no test.")
    pairs = zip(table["env"], table["agent"], table["ablated_agent"], strict=True)
    if any(findings.sets.count(env, agent).diverged for env, *agents in pairs for agent in agents):
        sentences.append("Diverged runs count at the floor.")
    return [*sentences, *(left_out_caption(findings) if is_pooled else [])]
