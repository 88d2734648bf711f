"""Figures of final scores, and of comparisons between agents."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seedbed.analysis.findings import Findings
from seedbed.analysis.intervals import Estimate, is_approximate
from seedbed.analysis.score_sets import ALL
from seedbed.reporting.palette import colour_of
from seedbed.reporting.style import (
    GREY,
    finish,
    interval_name,
    label_rows,
    offsets,
    one_panel,
    panels,
    rows_height,
    with_note,
)

_STATISTIC_TITLES = {"mean": "Mean", "median": "Median", "iqm": "IQM", "optimality_gap": "Optimality gap"}
# More pairs than this are drawn as a matrix, and not as a row each.
_MOST_PAIRS = 28


def _draw_estimate(axes: Axes, y: float, estimate: Estimate, colour: str) -> None:
    """Draws the interval as a bar, and the value as a line across it."""
    hatch = "///" if is_approximate(estimate.note) else ""
    width = estimate.high - estimate.low
    axes.barh(y, width, height=0.6, left=estimate.low, color=colour, alpha=0.45, hatch=hatch, edgecolor="white")
    axes.plot([estimate.value, estimate.value], [y - 0.33, y + 0.33], color=colour, linewidth=2, solid_capstyle="butt")
    axes.use_sticky_edges = False


def label_with_count(findings: Findings, env: str, agent: str) -> str:
    """An agent's label, with the number of its runs that have a score on the env."""
    return with_note(findings.label(agent), findings.sets.count_text(env, agent), 44)


def final_scores(findings: Findings, env: str) -> Figure:
    """Draws a row for each agent on one env, with its runs' scores and their mean."""
    means = findings.tables.summary_of(env, "mean")
    labels = [label_with_count(findings, env, agent) for agent in means["agent"]]
    figure, axes = one_panel(width=7.5, height=rows_height(labels) + 1.0)
    for y, row in enumerate(means.itertuples()):
        colour = colour_of(findings, row.agent)
        _draw_estimate(axes, y, Estimate(row.value, row.low, row.high, row.note), colour)
        scores = findings.sets.by_env[env][row.agent]
        heights = y + offsets(len(scores), 0.3)
        axes.plot(scores, heights, "o", color=colour, markersize=4, markeredgecolor="white", markeredgewidth=0.4)
    label_rows(axes, labels)
    axes.set_xlabel("Final score")
    caption = f"Dots: single runs. Line: mean. Bar: {interval_name(findings)}, hatched where it is approximate."
    return finish(figure, findings, f"{findings.label(env)}: final scores", caption)


def aggregates(findings: Findings) -> Figure:
    """Draws a panel for each statistic across envs, with a row for each agent."""
    labels = [label_with_count(findings, ALL, agent) for agent in findings.tables.summary_of(ALL, "mean")["agent"]]
    figure, grid = panels(4, 4, width=2.9, height=rows_height(labels) + 1.0)
    for axes, (statistic, title) in zip(grid, _STATISTIC_TITLES.items(), strict=True):
        for y, row in enumerate(findings.tables.summary_of(ALL, statistic).itertuples()):
            _draw_estimate(axes, y, Estimate(row.value, row.low, row.high, row.note), colour_of(findings, row.agent))
        label_rows(axes, labels, visible=axes is grid[0])
        x_name = "Lower is better" if statistic == "optimality_gap" else "Normalised score"
        axes.set(title=title, xlabel=x_name)
    caption = f"Bar: {interval_name(findings, of_a_mean=False)}, hatched where it is approximate."
    if left_out := findings.sets.envs_left_out():
        caption += f" This {left_out}."
    return finish(figure, findings, f"Across {len(findings.sets.shared_envs)} envs", caption)


def improvement(findings: Findings, env: str) -> Figure:
    """Draws the probability of improvement of each pair that was compared on an env, or across envs for `ALL`."""
    pairs = findings.tables.comparisons_on(env)
    place = "Across envs" if env == ALL else findings.label(env)
    title = f"{place}: probability of improvement"
    against_one_baseline = pairs["other"].nunique() == 1
    if len(pairs) > _MOST_PAIRS and not against_one_baseline:
        return finish(_improvement_matrix(findings, env, pairs), findings, title, "Intervals are in comparisons.csv.")
    if findings.analysis.interval == "t":
        interval = "95% interval that inverts the Mann-Whitney test"
    else:
        interval = interval_name(findings)
    return finish(_improvement_rows(findings, env, pairs), findings, title, f"Ties count half. Bar: {interval}.")


def _improvement_rows(findings: Findings, env: str, pairs: pd.DataFrame) -> Figure:
    labels = [
        f"{label_with_count(findings, env, pair.agent)}\nover {label_with_count(findings, env, pair.other)}"
        for pair in pairs.itertuples()
    ]
    figure, axes = one_panel(width=7.5, height=rows_height(labels) + 1.0)
    for y, pair in enumerate(pairs.itertuples()):
        probability = Estimate(pair.p_improvement, pair.p_improvement_low, pair.p_improvement_high)
        _draw_estimate(axes, y, probability, colour_of(findings, pair.agent))
    label_rows(axes, labels)
    axes.axvline(0.5, color=GREY, linestyle=":", linewidth=0.8)
    axes.set(xlim=(-0.02, 1.02), xlabel="Chance that a run of the first beats a run of the second")
    return figure


def _improvement_matrix(findings: Findings, env: str, pairs: pd.DataFrame) -> Figure:
    compared = {*pairs["agent"], *pairs["other"]}
    agents = [agent for agent in findings.agents if agent in compared]
    probabilities = np.full((len(agents), len(agents)), np.nan)
    for pair in pairs.itertuples():
        first = agents.index(pair.agent)
        second = agents.index(pair.other)
        probabilities[first, second] = pair.p_improvement
        probabilities[second, first] = 1 - pair.p_improvement
    numbers = [str(index + 1) for index in range(len(agents))]
    labels = [
        f"{number}: {label_with_count(findings, env, agent)}" for number, agent in zip(numbers, agents, strict=True)
    ]
    figure, axes = one_panel(width=5 + 0.28 * len(agents), height=rows_height(labels) + 1.0)
    image = axes.imshow(probabilities, cmap="RdBu", vmin=0, vmax=1, aspect="auto")
    figure.colorbar(image, label="Chance that the row beats the column")
    axes.set_yticks(range(len(agents)), labels)
    axes.set_xticks(range(len(agents)), numbers)
    axes.grid(False)
    return figure
