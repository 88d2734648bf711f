"""Figures of a metric's values, and of comparisons between agents."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes

from seedbed.analysis.findings import Findings
from seedbed.analysis.intervals import Estimate
from seedbed.analysis.notes import is_approximate, is_chosen_after_the_fact
from seedbed.analysis.score_sets import ALL
from seedbed.reporting.axes import label_rows, offsets
from seedbed.reporting.canvas import Canvas
from seedbed.reporting.catalogue import scored_envs
from seedbed.reporting.style import GREY
from seedbed.reporting.wording import (
    axis_name,
    capitalised,
    interval_name,
    is_final_score,
    listed,
    metric_name,
    normalised_name,
    sign_on,
)

_STATISTIC_TITLES = {"mean": "Mean", "median": "Median", "iqm": "IQM", "optimality_gap": "Optimality gap"}
# More pairs than this are drawn as a matrix, and not as a row each.
_MOST_PAIRS = 28


def _draw_estimate(axes: Axes, y: float, estimate: Estimate, colour: str) -> None:
    """Draws the interval as a bar, and the value as a line across it."""
    hatch = "///" if is_approximate(estimate.note) else ""
    width = estimate.high - estimate.low
    axes.barh(y, width, height=0.6, left=estimate.low, color=colour, alpha=0.45, hatch=hatch, edgecolor="white")
    axes.plot([estimate.value, estimate.value], [y - 0.33, y + 0.33], color=colour, solid_capstyle="butt")
    axes.use_sticky_edges = False


def label_with_count(canvas: Canvas, env: str, agent: str) -> str:
    """An agent's label, with the number of its runs that have a score on the env."""
    findings = canvas.findings
    name, count = findings.label(agent), findings.sets.count_text(env, agent)
    is_one_of_many = env != ALL and len(findings.envs) > 1
    canvas.record_count(f"{name} on {findings.label(env)}" if is_one_of_many else name, count)
    return canvas.with_count(name, count)


def draw_runs(axes: Axes, x: np.ndarray, y: np.ndarray, diverged: np.ndarray, colour: str) -> None:
    """Draws a dot for each run, and a cross for each that diverged and counts at the floor."""
    size = 2 / 3 * rcParams["lines.markersize"] + 0.5
    axes.plot(x[~diverged], y[~diverged], "o", color=colour, markersize=size, markeredgecolor="white", mew=0.4)
    if diverged.any():
        axes.plot(x[diverged], y[diverged], "x", color=colour, markersize=size + 1)


def keep_runs_apart(axes: Axes, axis: str, findings: Findings, envs: list[str], agents: Collection[str]) -> str:
    """Keeps wide intervals from squeezing the runs together. Gives a sentence, after a space, if that cuts one off."""
    by_env = findings.sets.by_env
    values = np.concatenate([[], *(own for env in envs for agent, own in by_env[env].items() if agent in agents)])
    if len(set(values)) < 2:
        return ""
    room = np.ptp(values)
    drawn = axes.dataLim.intervalx if axis == "x" else axes.dataLim.intervaly
    low, high = getattr(axes, f"get_{axis}lim")()
    if drawn[0] >= values.min() - room and drawn[1] <= values.max() + room:
        return ""
    axes.set(**{f"{axis}lim": (max(low, values.min() - room), min(high, values.max() + room))})
    return " The axis cuts off intervals that reach far beyond the runs."


def runs_caption(findings: Findings, envs: list[str]) -> str:
    """Says what the marks of `draw_runs` are."""
    if any(findings.sets.count(env, agent).diverged for env in envs for agent in findings.sets.by_env[env]):
        return "Dots: single runs. Crosses: diverged runs, counted at the floor."
    return "Dots: single runs."


def sweep_caption(findings: Findings, rows: pd.DataFrame) -> str:
    """A sentence, after a space, on the agents that these rows of the summary mark as the best of a sweep."""
    chosen = [row.agent for row in rows.itertuples() if is_chosen_after_the_fact(row.note)]
    if not chosen:
        return ""
    return f" Chosen after the fact as the best of a sweep: {listed(findings, chosen)}."


def _row_labels(canvas: Canvas, env: str) -> list[str]:
    return [label_with_count(canvas, env, agent) for agent in canvas.findings.sets.by_env[env]]


def _draw_scores(axes: Axes, canvas: Canvas, env: str, has_labels: bool = True) -> None:
    findings = canvas.findings
    for y, row in enumerate(findings.tables.summary_of(env, "mean").itertuples()):
        colour = canvas.looks[row.agent].colour
        _draw_estimate(axes, y, Estimate(row.value, row.low, row.high, row.note), colour)
        values = findings.sets.by_env[env][row.agent]
        draw_runs(axes, values, y + offsets(len(values), 0.3), findings.sets.diverged[env, row.agent], colour)
    label_rows(axes, _row_labels(canvas, env), has_labels)
    axes.set_xlabel(axis_name(findings, env))


def _scores_caption(findings: Findings, envs: list[str]) -> str:
    means = pd.concat([findings.tables.summary_of(env, "mean") for env in envs])
    bar = f"Bar: {interval_name(findings, means['note'])}, hatched where it is approximate."
    return f"{runs_caption(findings, envs)} Line: mean. {bar}{sweep_caption(findings, means)}"


def scores(canvas: Canvas, env: str) -> None:
    """Draws a row for each agent on one env, with its runs' values and their mean."""
    findings = canvas.findings
    axes = canvas.one_panel(width=7.0, height=canvas.rows_height(_row_labels(canvas, env)), is_text=True)
    _draw_scores(axes, canvas, env)
    cut = keep_runs_apart(axes, "x", findings, [env], findings.agents)
    name = "final scores" if is_final_score(findings, env) else metric_name(findings, env)
    canvas.finish(f"{findings.label(env)}: {name}", _scores_caption(findings, [env]) + cut)


def scores_on_each_env(canvas: Canvas) -> None:
    """Draws what `scores` does, with a panel for each env."""
    findings = canvas.findings
    envs = scored_envs(findings)
    labels = [_row_labels(canvas, env) for env in envs]
    are_alike = all(own == labels[0] for own in labels)
    height = max(map(canvas.rows_height, labels)) + 0.2
    grid = canvas.panels(len(envs), 4, width=3.4 if are_alike else 4.5, height=height, is_text=True)
    cut = ""
    for axes, env in zip(grid, envs, strict=True):
        _draw_scores(axes, canvas, env, has_labels=not are_alike or axes in canvas.first_column)
        axes.set_title(findings.label(env))
        cut = keep_runs_apart(axes, "x", findings, [env], findings.agents) or cut
    canvas.finish(f"Each env: {metric_name(findings, ALL)}", _scores_caption(findings, envs) + cut)


def floor_caption(findings: Findings) -> str:
    """A sentence, after a space, for a figure across envs in which diverged runs count."""
    if any(findings.sets.count(ALL, agent).diverged for agent in findings.sets.scored_agents()):
        return " Diverged runs count at the floor."
    return ""


def left_out_caption(findings: Findings) -> str:
    """A sentence, after a space, on the envs that a figure across envs leaves out."""
    left_out = findings.sets.envs_left_out()
    return f" This {left_out}." if left_out else ""


def aggregates(canvas: Canvas) -> None:
    """Draws a panel for each statistic across envs, with a row for each agent."""
    findings = canvas.findings
    labels = [label_with_count(canvas, ALL, agent) for agent in findings.tables.summary_of(ALL, "mean")["agent"]]
    grid = canvas.panels(4, 4, width=2.9, height=canvas.rows_height(labels) + 0.3, is_text=True)
    for axes, (statistic, title) in zip(grid, _STATISTIC_TITLES.items(), strict=True):
        for y, row in enumerate(findings.tables.summary_of(ALL, statistic).itertuples()):
            _draw_estimate(axes, y, Estimate(row.value, row.low, row.high, row.note), canvas.looks[row.agent].colour)
        label_rows(axes, labels, visible=axes in canvas.first_column)
        x_name = "Lower is better" if statistic == "optimality_gap" else capitalised(normalised_name(findings))
        axes.set(title=title, xlabel=x_name)
    notes = findings.tables.summary.loc[findings.tables.summary["env"] == ALL, "note"]
    interval = interval_name(findings, notes, of_a_mean=False)
    caption = f"Line: the statistic over the n runs of all envs. Bar: {interval}, hatched where it is approximate."
    caption += floor_caption(findings) + sweep_caption(findings, findings.tables.summary_of(ALL, "mean"))
    caption += left_out_caption(findings)
    title = f"Across {len(findings.sets.shared_envs)} envs: {metric_name(findings, ALL)}"
    canvas.finish(title, caption)


def improvement(canvas: Canvas, env: str) -> None:
    """Draws the probability of improvement of each pair that was compared on an env, or across envs for `ALL`."""
    findings = canvas.findings
    pairs = findings.tables.comparisons_on(env)
    place = "Across envs" if env == ALL else findings.label(env)
    title = f"{place}: probability of improvement in {metric_name(findings, env)}"
    rules = "Ties count half."
    if sign_on(findings, env) < 0:
        rules = f"Lower is better. {rules}"
    if any(findings.sets.count(env, agent).diverged for agent in {*pairs["agent"], *pairs["other"]}):
        rules += " A diverged run loses to every run that did not diverge."
    if env == ALL:
        rules += left_out_caption(findings)
    against_one_baseline = pairs["other"].nunique() == 1
    if len(pairs) > _MOST_PAIRS and not against_one_baseline:
        _improvement_matrix(canvas, env, pairs)
        canvas.finish(title, f"{rules} Intervals are in comparisons.csv.")
        return
    if findings.analysis.interval in ("auto", "t"):
        interval = "95% interval that inverts the Mann-Whitney test"
    elif findings.analysis.interval == "bounded":
        interval = "95% Gaffke's interval"
    else:
        interval = interval_name(findings)
    _improvement_rows(canvas, env, pairs)
    canvas.finish(title, f"{rules} Bar: {interval}.")


def _improvement_rows(canvas: Canvas, env: str, pairs: pd.DataFrame) -> None:
    labels = [
        f"{label_with_count(canvas, env, pair.agent)}\nover {label_with_count(canvas, env, pair.other)}"
        for pair in pairs.itertuples()
    ]
    axes = canvas.one_panel(width=7.0, height=canvas.rows_height(labels), is_text=True)
    for y, pair in enumerate(pairs.itertuples()):
        probability = Estimate(pair.p_improvement, pair.p_improvement_low, pair.p_improvement_high)
        _draw_estimate(axes, y, probability, canvas.looks[pair.agent].colour)
    label_rows(axes, labels)
    axes.axvline(0.5, color=GREY, linestyle=":", linewidth=0.8)
    axes.set(xlim=(-0.02, 1.02), xlabel="Chance that a run of the first beats a run of the second")


def _improvement_matrix(canvas: Canvas, env: str, pairs: pd.DataFrame) -> None:
    findings = canvas.findings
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
        f"{number}: {label_with_count(canvas, env, agent)}" for number, agent in zip(numbers, agents, strict=True)
    ]
    axes = canvas.one_panel(width=5 + 0.28 * len(agents), height=canvas.rows_height(labels), is_text=True)
    image = axes.imshow(probabilities, cmap="RdBu", vmin=0, vmax=1, aspect="auto")
    canvas.figure.colorbar(image, label="Chance that the row beats the column")
    axes.set_yticks(range(len(agents)), labels)
    axes.set_xticks(range(len(agents)), numbers)
    axes.grid(False)
