"""The figure of a metric against a swept key."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from seedbed.reporting.figures.axes import offsets
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.interval_captions import interval_of_rows
from seedbed.reporting.figures.palette import DASHES, MARKERS
from seedbed.reporting.figures.printed_labels import key_name, other_settings
from seedbed.reporting.figures.scores import (
    approximate_caption,
    draw_runs,
    keep_runs_apart,
    runs_caption,
    sweep_caption,
)
from seedbed.reporting.figures.wrapping import wrapped
from seedbed.reporting.text.wording import axis_name, capitalised, join_labels, metric_name
from seedbed.stats.findings import Findings
from seedbed.stats.inference.score_sets import ALL

# For each setting of an entry's other swept keys: the agents that have it, and their values of the key that is shown.
Series = dict[str, dict[str, str]]


def envs_of_sweep(findings: Findings, entry: str) -> list[str]:
    """The envs on which some agent of this entry's sweep has a score."""
    agents = [agent for agent, point in findings.sweep_points.items() if point.entry == entry]
    return [env for env in findings.sets.by_env if any(findings.sets.has_scores(env, agent) for agent in agents)]


def _series(findings: Findings, agents: Collection[str], entry: str, key: str) -> Series:
    series: Series = {}
    for agent, point in findings.sweep_points.items():
        if point.entry == entry and agent in agents and key in point.values:
            series.setdefault(other_settings(findings, point, key), {})[agent] = point.values[key]
    return series


def score_by_key(canvas: Canvas, env: str, entry: str, key: str) -> None:
    """Draws the score against one key that an entry of `agents` sweeps, with a line for each setting of the others.

    For `ALL`, each env has a panel.
    """
    findings = canvas.findings
    envs = envs_of_sweep(findings, entry) if env == ALL else [env]
    means = pd.concat([findings.tables.summary_of(each, "mean") for each in envs])
    series = _series(findings, set(means["agent"]), entry, key)
    agents = [agent for value_by_agent in series.values() for agent in value_by_agent]
    means = means[means["agent"].isin(agents)]
    ticks = list(dict.fromkeys(value for value_by_agent in series.values() for value in value_by_agent.values()))
    grid = canvas.panels(len(envs), 3, width=max(3.4, 0.9 * len(ticks)), height=3.0)
    cut = ""
    for axes, own in zip(grid, envs, strict=True):
        lines = _draw_panel(axes, canvas, own, series, ticks)
        axes.set(xlabel=key_name(findings, key), ylabel=axis_name(findings, own), xlim=(-0.5, len(ticks) - 0.5))
        if len(envs) > 1:
            axes.set_title(findings.label(own))
        cut = keep_runs_apart(axes, "y", findings, [own], agents) or cut
    if len(series) > 1:
        canvas.legend(lines, [wrapped(combination) for combination in series])
    names = {metric_name(findings, own) for own in envs}
    quantity = capitalised(names.pop()) if len(names) == 1 else "Score"
    title = f"{quantity} of {findings.label(entry)} for each value of {key_name(findings, key)}"
    canvas.finish(f"{title}, on {join_labels(findings, envs)}", *_caption(findings, envs, means), cut)


def _draw_panel(axes: Axes, canvas: Canvas, env: str, series: Series, ticks: list[str]) -> list[Line2D]:
    """Returns the line of each series."""
    findings = canvas.findings
    means = findings.tables.summary_of(env, "mean").set_index("agent")
    shifts = offsets(len(series), 0.3)
    lines: list[Line2D] = []
    for index, value_by_agent in enumerate(series.values()):
        marker = MARKERS[index % len(MARKERS)]
        dash = DASHES[index % len(DASHES)]
        positions = [ticks.index(value) + shifts[index] for value in value_by_agent.values()]
        heights = means["value"].reindex(list(value_by_agent)).to_numpy()
        lines += axes.plot(positions, heights, color="#999999", linewidth=0.9, linestyle=dash, marker=marker)
        for x, agent in zip(positions, value_by_agent, strict=True):
            if agent not in means.index:
                continue
            mean = means.loc[agent]
            colour = canvas.line_styles[agent].colour
            scores = findings.sets.by_env[env][agent]
            axes.plot([x, x], [mean["low"], mean["high"]], color=colour)
            axes.plot(x, mean["value"], marker, color=colour, markersize=7 * canvas.scale)
            draw_runs(axes, np.full(len(scores), x + 0.06), scores, findings.sets.diverged[env, agent], colour)
    axes.set_xticks(range(len(ticks)), [wrapped(value, 7) for value in ticks])
    return lines


def _caption(findings: Findings, envs: list[str], means: pd.DataFrame) -> list[str]:
    counts = " or ".join(map(str, sorted(set(means["n"]))))
    sentences = [f"Marker: mean of {counts} runs, with its {interval_of_rows(findings, means)}."]
    sentences += [approximate_caption(findings, means), runs_caption(findings, envs)]
    for row in means.itertuples():
        if findings.sets.count(row.env, row.agent).note:
            subject = f"{findings.label(row.agent)} on {findings.label(row.env)}"
            sentences.append(f"For {subject}, {findings.sets.count_text(row.env, row.agent)}.")
    return [*sentences, sweep_caption(findings, means)]
