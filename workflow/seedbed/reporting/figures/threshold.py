"""The figure of the time that runs take to reach their env's threshold."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from seedbed.reporting.figures.axes import label_rows, offsets, short_ticks
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.palette import LineStyle
from seedbed.reporting.text.formatting import SECONDS_AXIS, STEPS_AXIS
from seedbed.reporting.text.wording import in_a_sentence
from seedbed.stats.findings import Findings
from seedbed.stats.inference.survival import share_reached
from seedbed.stats.tables import threshold_times

# More lines than this cannot be told apart in one panel.
_MOST_LINES = 8
_AXIS_NAMES = {"steps": STEPS_AXIS, "seconds": SECONDS_AXIS}


def time_to_threshold(canvas: Canvas, env: str) -> None:
    """Draws when runs reached the threshold: as a curve for each of a few agents, or as a row for each of many."""
    findings = canvas.findings
    scores = findings.scores
    judged = scores[(scores["env"] == env) & scores["reached"].notna()]
    runs_by_agent = {agent: judged[judged["agent"] == agent] for agent in judged["agent"].unique()}
    units = ["steps"]
    if judged["seconds"].notna().all():
        units.append("seconds")
    counts = _count_texts(findings, env)
    if len(runs_by_agent) > _MOST_LINES:
        _rows_figure(canvas, runs_by_agent, units, counts)
        caption = "Dots: runs as they got there. Triangles: runs that ended without getting there."
    else:
        _curves_figure(canvas, runs_by_agent, units, counts)
        caption = "Kaplan-Meier estimate. A tick marks a run that ended without getting there."
    threshold = findings.envs[env].threshold
    assert threshold is not None
    sign = "≤" if threshold.below else "≥"
    goal = f"{in_a_sentence(findings, threshold.tag)} {sign} {threshold.value:g}"
    canvas.finish(f"Time to reach {goal} on {findings.label(env)}", caption)


def _count_texts(findings: Findings, env: str) -> dict[str, str]:
    texts = {}
    for row in findings.tables.thresholds_on(env).itertuples():
        texts[row.agent] = f"{row.reached} of {row.n} got there"
        if row.diverged:
            texts[row.agent] += f", {row.diverged} diverged"
    return texts


def _curves_figure(
    canvas: Canvas, runs_by_agent: dict[str, pd.DataFrame], units: list[str], counts: dict[str, str]
) -> None:
    findings = canvas.findings
    grid = canvas.panels(len(units), 2, width=3.3, height=2.8)
    for axes, unit in zip(grid, units, strict=True):
        for agent, runs in runs_by_agent.items():
            _draw_curve(axes, canvas.line_styles[agent], *threshold_times(runs, unit))
        axes.set_xlabel(_AXIS_NAMES[unit])
        short_ticks(axes)
        axes.set_ylabel("Share of runs that got there")
    for agent, count in counts.items():
        canvas.record_count(findings.label(agent), count)
    canvas.legend_of_agents(counts)


def _draw_curve(axes: Axes, style: LineStyle, times: np.ndarray, reached: np.ndarray) -> None:
    event_times, share = share_reached(times, reached)
    last_time = times[np.isfinite(times)].max(initial=0.0)
    x = np.array([0.0, *event_times, last_time])
    y = np.array([0.0, *share, share.max(initial=0.0)])
    axes.step(x, y, where="post", color=style.colour, linestyle=style.dash, marker=style.marker)
    censored_times = times[~reached & np.isfinite(times)]
    share_by_then = y[np.searchsorted(x, censored_times, side="right") - 1]
    axes.plot(censored_times, share_by_then, "|", color=style.colour, markersize=8)
    axes.set_ylim(-0.04, 1.04)


def _rows_figure(
    canvas: Canvas, runs_by_agent: dict[str, pd.DataFrame], units: list[str], counts: dict[str, str]
) -> None:
    findings = canvas.findings
    labels = [canvas.counted(findings.label(agent), counts[agent]) for agent in runs_by_agent]
    grid = canvas.panels(len(units), 2, width=4.8, height=canvas.rows_height(labels), is_text=True)
    for axes, unit in zip(grid, units, strict=True):
        for y, (agent, runs) in enumerate(runs_by_agent.items()):
            _draw_row(axes, y, canvas.line_styles[agent].colour, *threshold_times(runs, unit))
        label_rows(axes, labels, visible=axes in canvas.first_column)
        axes.set_xlabel(_AXIS_NAMES[unit])
        short_ticks(axes)


def _draw_row(axes: Axes, y: int, colour: str, times: np.ndarray, reached: np.ndarray) -> None:
    heights = y + offsets(len(times), 0.35)
    axes.plot(times[reached], heights[reached], "o", color=colour, markersize=4)
    axes.plot(times[~reached], heights[~reached], ">", color=colour, markersize=4, markerfacecolor="none")
