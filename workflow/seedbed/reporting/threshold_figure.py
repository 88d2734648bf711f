"""The figure of the time that runs take to reach their env's threshold."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seedbed.analysis.findings import Findings
from seedbed.analysis.survival import share_reached
from seedbed.analysis.tables import threshold_times
from seedbed.reporting.curve_figures import MOST_IN_ONE_PANEL, add_legend, look_of
from seedbed.reporting.style import colour, finish, label_rows, panels, row_height, short_ticks, with_note

_UNITS = {"steps": "Env steps", "seconds": "Training time (s)"}


def _draw_shares(axes: Axes, findings: Findings, agent: str, times: np.ndarray, reached: np.ndarray) -> None:
    events, share = share_reached(times, reached)
    last = times[np.isfinite(times)].max(initial=0.0)
    x, y = np.array([0.0, *events, last]), np.array([0.0, *share, share.max(initial=0.0)])
    axes.step(x, y, where="post", **look_of(findings, agent))
    ends = times[~reached & np.isfinite(times)]
    axes.plot(ends, y[np.searchsorted(x, ends, side="right") - 1], "|", color=colour(findings, agent), markersize=8)
    axes.set_ylim(-0.04, 1.04)


def _draw_row(axes: Axes, row: int, shade: str, times: np.ndarray, reached: np.ndarray) -> None:
    heights = row + np.linspace(-0.35, 0.35, len(times) + 2)[1:-1]
    axes.plot(times[reached], heights[reached], "o", color=shade, markersize=4)
    axes.plot(times[~reached], heights[~reached], ">", color=shade, markersize=4, markerfacecolor="none")


def _count(runs: pd.DataFrame) -> str:
    diverged = int((runs["status"] == "diverged").sum())
    return f"{int(runs['reached'].sum())} of {len(runs)} got there" + f", {diverged} diverged" * bool(diverged)


def time_to_threshold(findings: Findings, env: str) -> Figure:
    """Curves for a few agents, and a row each for many."""
    scores = findings.tables["scores"]
    scores = scores[(scores["env"] == env) & scores["reached"].notna()]
    by_agent = dict(iter(scores.groupby("agent", sort=False)))
    units = list(_UNITS) if scores["seconds"].notna().all() else ["steps"]
    labels = [with_note(findings.label(agent), _count(runs), 44) for agent, runs in by_agent.items()]
    in_rows = len(by_agent) > MOST_IN_ONE_PANEL
    figure, grid = panels(len(units), 2, *((4.8, row_height(labels) + 0.8) if in_rows else (3.3, 2.8)))
    for axes, unit in zip(grid, units, strict=True):
        for row, (agent, runs) in enumerate(by_agent.items()):
            if in_rows:
                _draw_row(axes, row, colour(findings, agent), *threshold_times(runs, unit))
            else:
                _draw_shares(axes, findings, agent, *threshold_times(runs, unit))
        if in_rows:
            label_rows(axes, labels if axes is grid[0] else [""] * len(labels))
        axes.set_xlabel(_UNITS[unit])
        short_ticks(axes)
    caption = "Dots: runs as they got there. Triangles: runs that ended without getting there."
    if not in_rows:
        grid[0].set_ylabel("Share of runs that got there")
        add_legend(figure, findings, {agent: _count(runs) for agent, runs in by_agent.items()})
        caption = "Kaplan-Meier estimate. A tick marks a run that ended without getting there."
    goal = findings.envs[env]["threshold"]
    wanted = f"{findings.label(goal['tag'])} {'≤' if goal['below'] else '≥'} {goal['value']:g}"
    return finish(figure, findings, f"{findings.label(env)}: time to {wanted}", caption)
