"""The figure of a metric against a key that an env sweeps."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from seedbed.reporting.figures.axes import offsets
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.interval_captions import interval_of_rows
from seedbed.reporting.figures.printed_labels import key_name, other_settings
from seedbed.reporting.figures.scores import (
    approximate_caption,
    draw_runs,
    keep_runs_apart,
    runs_caption,
    scored_envs,
    sweep_caption,
)
from seedbed.reporting.figures.wrapping import wrapped
from seedbed.reporting.text.wording import axis_name, capitalised, join_names, metric_name
from seedbed.stats.findings import Findings

# Positive values that span this factor get a log axis.
_LOG_SPAN = 100
# More numbers than this are left to Matplotlib's ticks.
_MOST_TICKS = 8


def score_by_env_key(canvas: Canvas, entry: str, key: str) -> None:
    """Draws each agent's score against one swept key of an entry of `envs`, in a panel for each setting of others."""
    findings = canvas.findings
    groups = _groups(findings, entry, key)
    envs = [env for value_by_env in groups.values() for env in value_by_env]
    agents = [agent for agent in findings.agents if any(findings.sets.has_scores(env, agent) for env in envs)]
    values = list(dict.fromkeys(value for value_by_env in groups.values() for value in value_by_env.values()))
    grid = canvas.panels(len(groups), 3, width=6.0 if len(groups) == 1 else 4.0, height=3.4)
    for axes, (others, value_by_env) in zip(grid, groups.items(), strict=True):
        positions = _lay_out_axis(axes, values)
        position_by_env = {env: positions[value] for env, value in value_by_env.items()}
        for agent, shift in zip(agents, offsets(len(agents), 0.025), strict=True):
            _draw_agent(axes, canvas, agent, position_by_env, shift)
        quantities = dict.fromkeys(axis_name(findings, env) for env in value_by_env)
        axes.set(xlabel=key_name(findings, key), ylabel=" or ".join(quantities), title=others)
    for axes in grid[1:]:
        axes.sharey(grid[0])
    grid[0].autoscale(axis="y")
    cut = max(keep_runs_apart(axes, "y", findings, envs, agents) for axes in grid)
    counts = {agent: _count(findings, envs, agent) for agent in agents}
    for agent, count in counts.items():
        canvas.record_count(findings.label(agent), count)
    canvas.legend_of_agents(counts)
    quantity = capitalised(metric_name(findings, envs[0]))
    title = f"{quantity} on {findings.label(entry)} for each value of {key_name(findings, key)}"
    canvas.finish(title, *_caption(findings, envs, agents), cut)


def _groups(findings: Findings, entry: str, key: str) -> dict[str, dict[str, str]]:
    """For each combination of the entry's other swept keys, the envs that have it, and their values of `key`."""
    groups: dict[str, dict[str, str]] = {}
    for env in scored_envs(findings):
        point = findings.envs[env].sweep
        if point and point.entry == entry:
            groups.setdefault(other_settings(findings, point, key), {})[env] = point.values[key]
    return groups


def _numbers(values: list[str]) -> list[float] | None:
    """The values as numbers, if they are all different and finite ones."""
    try:
        numbers = [float(value) for value in values]
    except ValueError:
        return None
    if len(set(numbers)) < len(numbers) or not all(map(math.isfinite, numbers)):
        return None
    return numbers


def _lay_out_axis(axes: Axes, values: list[str]) -> dict[str, float]:
    """Sets the x axis's scale, ticks and limits, and returns each value's position."""
    numbers = _numbers(values)
    positions = numbers or [float(index) for index in range(len(values))]
    low, high = min(positions), max(positions)
    if low > 0 and high >= _LOG_SPAN * low:
        margin = (high / low) ** 0.08
        axes.set(xscale="log", xlim=(low / margin, high * margin))
    else:
        margin = 0.08 * (high - low) or 1
        axes.set_xlim(low - margin, high + margin)
    if numbers is None or len(numbers) <= _MOST_TICKS:
        axes.set_xticks(positions, [wrapped(value, 8) for value in values])
        axes.set_xticks([], minor=True)
    return dict(zip(values, positions, strict=True))


def _shifted(axes: Axes, position: float, share: float) -> float:
    """A position moved by a share of the axis's length."""
    low, high = axes.get_xlim()
    if axes.get_xscale() == "log":
        return position * (high / low) ** share
    return position + (high - low) * share


def _draw_agent(axes: Axes, canvas: Canvas, agent: str, position_by_env: dict[str, float], shift: float) -> None:
    findings, style = canvas.findings, canvas.line_styles[agent]
    xs, heights = [], []
    for env in sorted(position_by_env, key=position_by_env.__getitem__):
        x = _shifted(axes, position_by_env[env], shift)
        xs.append(x)
        if not findings.sets.has_scores(env, agent):
            heights.append(math.nan)  # Breaks the line.
            continue
        mean = findings.tables.summary_of(env, "mean").set_index("agent").loc[agent]
        heights.append(mean["value"])
        axes.plot([x, x], [mean["low"], mean["high"]], color=style.colour, linewidth=1.2, alpha=0.6)
        scores = findings.sets.by_env[env][agent]
        draw_runs(axes, np.full(len(scores), x), scores, findings.sets.diverged[env, agent], style.colour)
    axes.plot(
        xs, heights, color=style.colour, linestyle=style.dash, marker=style.marker or "D", markersize=6 * canvas.scale
    )


def _count(findings: Findings, envs: list[str], agent: str) -> str:
    counts = sorted({findings.sets.count(env, agent).n for env in envs if findings.sets.has_scores(env, agent)})
    if len(counts) == 1:
        return f"n = {counts[0]}"
    return f"n = {counts[0]} to {counts[-1]}"


def _caption(findings: Findings, envs: list[str], agents: list[str]) -> list[str]:
    means = pd.concat([findings.tables.summary_of(env, "mean") for env in envs])
    sentences = [f"Each point is trained on its own env. Line: mean, with its {interval_of_rows(findings, means)}."]
    sentences += [approximate_caption(findings, means), runs_caption(findings, envs)]
    if len(agents) > 1:
        sentences.append("Agents are drawn slightly apart.")
    remarks = [
        f"{findings.label(agent)} on {findings.label(env)} ({findings.sets.count_text(env, agent)})"
        for env in envs
        for agent in findings.sets.by_env[env]
        if findings.sets.count(env, agent).note
    ]
    if remarks:
        sentences.append(f"{join_names(remarks)}.")
    return [*sentences, sweep_caption(findings, means)]
