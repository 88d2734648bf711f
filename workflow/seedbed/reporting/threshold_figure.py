"""The figure of the time that runs take to reach their env's threshold."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seedbed.analysis.findings import Findings
from seedbed.analysis.survival import share_reached
from seedbed.analysis.tables import threshold_times
from seedbed.reporting.palette import Look, colour_of, look_of
from seedbed.reporting.style import (
    MOST_IN_ONE_PANEL,
    add_legend,
    finish,
    label_rows,
    offsets,
    panels,
    rows_height,
    short_ticks,
    with_note,
)
from seedbed.reporting.typeset import SECONDS_AXIS, STEPS_AXIS

_AXIS_NAMES = {"steps": STEPS_AXIS, "seconds": SECONDS_AXIS}


def time_to_threshold(findings: Findings, env: str) -> Figure:
    """Draws when runs reached the threshold: as a curve for each of a few agents, or as a row for each of many."""
    scores = findings.scores
    judged = scores[(scores["env"] == env) & scores["reached"].notna()]
    runs_by_agent = {agent: judged[judged["agent"] == agent] for agent in judged["agent"].unique()}
    units = ["steps"]
    if judged["seconds"].notna().all():
        units.append("seconds")
    counts = _count_texts(findings, env)
    if len(runs_by_agent) > MOST_IN_ONE_PANEL:
        figure = _rows_figure(findings, runs_by_agent, units, counts)
        caption = "Dots: runs as they got there. Triangles: runs that ended without getting there."
    else:
        figure = _curves_figure(findings, runs_by_agent, units, counts)
        caption = "Kaplan-Meier estimate. A tick marks a run that ended without getting there."
    threshold = findings.envs[env].threshold
    assert threshold is not None
    sign = "≤" if threshold.below else "≥"
    title = f"{findings.label(env)}: time to {findings.label(threshold.tag)} {sign} {threshold.value:g}"
    return finish(figure, findings, title, caption)


def _count_texts(findings: Findings, env: str) -> dict[str, str]:
    texts = {}
    for row in findings.tables.thresholds_on(env).itertuples():
        texts[row.agent] = f"{row.reached} of {row.n} got there"
        if row.diverged:
            texts[row.agent] += f", {row.diverged} diverged"
    return texts


def _curves_figure(
    findings: Findings, runs_by_agent: dict[str, pd.DataFrame], units: list[str], counts: dict[str, str]
) -> Figure:
    figure, grid = panels(len(units), 2, width=3.3, height=2.8)
    for axes, unit in zip(grid, units, strict=True):
        for agent, runs in runs_by_agent.items():
            _draw_curve(axes, look_of(findings, agent), *threshold_times(runs, unit))
        axes.set_xlabel(_AXIS_NAMES[unit])
        short_ticks(axes)
    grid[0].set_ylabel("Share of runs that got there")
    add_legend(figure, findings, counts)
    return figure


def _draw_curve(axes: Axes, look: Look, times: np.ndarray, reached: np.ndarray) -> None:
    event_times, share = share_reached(times, reached)
    last_time = times[np.isfinite(times)].max(initial=0.0)
    x = np.array([0.0, *event_times, last_time])
    y = np.array([0.0, *share, share.max(initial=0.0)])
    axes.step(x, y, where="post", color=look.colour, linestyle=look.dash)
    censored_times = times[~reached & np.isfinite(times)]
    share_by_then = y[np.searchsorted(x, censored_times, side="right") - 1]
    axes.plot(censored_times, share_by_then, "|", color=look.colour, markersize=8)
    axes.set_ylim(-0.04, 1.04)


def _rows_figure(
    findings: Findings, runs_by_agent: dict[str, pd.DataFrame], units: list[str], counts: dict[str, str]
) -> Figure:
    labels = [with_note(findings.label(agent), counts[agent], 44) for agent in runs_by_agent]
    figure, grid = panels(len(units), 2, width=4.8, height=rows_height(labels) + 0.8)
    for axes, unit in zip(grid, units, strict=True):
        for y, (agent, runs) in enumerate(runs_by_agent.items()):
            _draw_row(axes, y, colour_of(findings, agent), *threshold_times(runs, unit))
        label_rows(axes, labels, visible=axes is grid[0])
        axes.set_xlabel(_AXIS_NAMES[unit])
        short_ticks(axes)
    return figure


def _draw_row(axes: Axes, y: int, colour: str, times: np.ndarray, reached: np.ndarray) -> None:
    heights = y + offsets(len(times), 0.35)
    axes.plot(times[reached], heights[reached], "o", color=colour, markersize=4)
    axes.plot(times[~reached], heights[~reached], ">", color=colour, markersize=4, markerfacecolor="none")
