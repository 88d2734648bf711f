"""The figure of a metric against a swept key."""

from collections.abc import Collection

import numpy as np
from matplotlib.lines import Line2D

from seedbed.analysis.findings import Findings
from seedbed.reporting.axes import offsets, wrapped
from seedbed.reporting.canvas import Canvas
from seedbed.reporting.palette import DASHES, MARKERS
from seedbed.reporting.score_figures import draw_runs, keep_runs_apart, runs_caption, sweep_caption
from seedbed.reporting.wording import axis_name, interval_name


def _series(findings: Findings, agents: Collection[str], entry: str, key: str) -> dict[str, dict[str, str]]:
    """For each combination of the entry's other swept keys, the agents that have it, and their values of `key`."""
    series: dict[str, dict[str, str]] = {}
    for agent, point in findings.sweep_points.items():
        if point.entry == entry and agent in agents:
            combination = ", ".join(f"{name}={text}" for name, text in point.values.items() if name != key)
            series.setdefault(combination, {})[agent] = point.values[key]
    return series


def score_by_key(canvas: Canvas, env: str, entry: str, key: str) -> None:
    """Draws the score against one key that an entry of `agents` sweeps, with a line for each setting of the others."""
    findings = canvas.findings
    means = findings.tables.summary_of(env, "mean").set_index("agent")
    series = _series(findings, means.index, entry, key)
    ticks = list(dict.fromkeys(value for value_by_agent in series.values() for value in value_by_agent.values()))
    axes = canvas.one_panel(width=max(6.5, 0.9 * len(ticks)), height=3.4)
    shifts = offsets(len(series), 0.3)
    lines: list[Line2D] = []
    for index, value_by_agent in enumerate(series.values()):
        marker = MARKERS[index % len(MARKERS)]
        dash = DASHES[index % len(DASHES)]
        positions = [ticks.index(value) + shifts[index] for value in value_by_agent.values()]
        heights = [means.at[agent, "value"] for agent in value_by_agent]
        lines += axes.plot(positions, heights, color="#999999", linewidth=0.9, linestyle=dash, marker=marker)
        for x, agent in zip(positions, value_by_agent, strict=True):
            mean = means.loc[agent]
            colour = canvas.looks[agent].colour
            scores = findings.sets.by_env[env][agent]
            axes.plot([x, x], [mean["low"], mean["high"]], color=colour)
            axes.plot(x, mean["value"], marker, color=colour, markersize=7 * canvas.scale)
            draw_runs(axes, np.full(len(scores), x + 0.06), scores, findings.sets.diverged[env, agent], colour)
    axes.set_xticks(range(len(ticks)), [wrapped(value, 11) for value in ticks])
    axes.set(xlabel=key, ylabel=axis_name(findings, env), xlim=(-0.5, len(ticks) - 0.5))
    if len(series) > 1:
        canvas.legend(lines, [wrapped(combination) for combination in series])
    agents = [agent for value_by_agent in series.values() for agent in value_by_agent]
    title = f"{findings.label(env)}: {findings.label(entry)} by {key}"
    canvas.finish(title, _caption(findings, env, agents) + keep_runs_apart(axes, "y", findings, [env], agents))


def _caption(findings: Findings, env: str, agents: list[str]) -> str:
    distinct_counts = sorted({findings.sets.count(env, agent).n for agent in agents})
    counts = " or ".join(map(str, distinct_counts))
    means = findings.tables.summary_of(env, "mean")
    means = means[means["agent"].isin(agents)]
    caption = f"Marker: mean of {counts} runs, with its {interval_name(findings, means['note'])}."
    caption += f" {runs_caption(findings, [env])}"
    for agent in agents:
        if findings.sets.count(env, agent).note:
            caption += f" {findings.label(agent)} ({findings.sets.count_text(env, agent)})."
    return caption + sweep_caption(findings, means)
