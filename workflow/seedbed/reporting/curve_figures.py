"""Figures of curves over training."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from seedbed.analysis.findings import Band, Findings
from seedbed.analysis.intervals import share_above
from seedbed.analysis.tables import ALL
from seedbed.reporting.palette import agent_style
from seedbed.reporting.style import GREY, finish, interval_name, panels, short_ticks, with_note, wrapped

MOST_IN_ONE_PANEL = 8
_DENSE_POINTS = 5000


def look_of(findings: Findings, agent: str) -> dict[str, Any]:
    colour, dash = agent_style(findings.agents.index(agent))
    return {"color": colour, "linestyle": dash}


def draw_band(axes: Axes, band: Band, look: dict[str, Any], shaded: bool = True) -> None:
    x, mean, low, high = band.shown("mean", "low", "high")
    dense = len(x) > _DENSE_POINTS
    for run_x, run_y in band.single_runs:
        axes.plot(run_x, run_y, color=look["color"], alpha=0.25, linewidth=0.5, rasterized=dense)
    # Where all runs agree the band closes on the line, and does not tear.
    low, high = np.where(np.isnan(low), mean, low), np.where(np.isnan(high), mean, high)
    if shaded:
        axes.fill_between(x, low, high, color=look["color"], alpha=0.17, linewidth=0, rasterized=dense)
    axes.plot(x, mean, linewidth=1.5 if len(x) < 300 else 1.0, rasterized=dense, **look)
    known = np.pad(np.isfinite(mean), 1)
    lone = known[1:-1] & ~known[:-2] & ~known[2:]
    if lone.any():
        errors = np.abs([mean - low, high - mean])[:, lone]
        axes.errorbar(x[lone], mean[lone], errors, fmt="o", markersize=4, color=look["color"], linewidth=1)
    short_ticks(axes)


def add_legend(figure: Figure, findings: Findings, notes: dict[str, str]) -> None:
    """Widens the figure for the legend, so that long names take nothing from the axes."""
    labels = [with_note(findings.label(agent), note) for agent, note in notes.items()]
    handles = [Line2D([], [], linewidth=2, **look_of(findings, agent)) for agent in notes]
    longest = max(len(line) for label in labels for line in label.splitlines())
    needed = sum(0.075 + 0.14 * (label.count("\n") + 1) for label in labels) + 1.3
    figure.set_size_inches(figure.get_figwidth() + 0.6 + 0.068 * longest, max(figure.get_figheight(), needed))
    figure.legend(handles, labels, loc="outside right center")


def _x_name(findings: Findings) -> str:
    return "Training time (s)" if findings.analysis["x"] == "seconds" else "Env steps"


def _caption(findings: Findings, bands: Iterable[Band], shaded: bool = True) -> str:
    bands, smooth = list(bands), findings.analysis["smooth"]
    parts = ["Line: mean over n runs."]
    parts += [f"Band: {interval_name(findings)}." if shaded else "There are too many agents to show intervals here."]
    parts += [f"Each run is a trailing mean of {smooth} points."] * (smooth > 1)
    parts += ["Runs are interpolated onto a common grid."] * any(band.interpolated for band in bands)
    parts += ["A line spans what all its runs cover."] * any(len(band.shown()[0]) < len(band.x) for band in bands)
    parts += ["Faint lines: single runs."] * any(band.single_runs for band in bands)
    return " ".join(parts)


def _bands_figure(findings: Findings, bands: dict[str, Band], x_name: str, y_name: str) -> Figure:
    """One panel for a few agents. Many get a panel each, with the others in grey behind."""
    if len(bands) <= MOST_IN_ONE_PANEL:
        figure, [axes] = panels(1, 1, 6.0, 3.4)
        for agent, band in bands.items():
            draw_band(axes, band, look_of(findings, agent))
        axes.set(xlabel=x_name, ylabel=wrapped(y_name, 45))
        add_legend(figure, findings, {agent: band.count_text() for agent, band in bands.items()})
        return figure
    figure, grid = panels(len(bands), 5, 2.5, 2.1, share=True)
    lines = [np.array(band.shown("mean"), float) for band in bands.values()]
    others = np.concatenate([np.pad(line, ((0, 0), (0, 1)), constant_values=np.nan) for line in lines], axis=1)
    for index, (axes, (agent, band)) in enumerate(zip(grid, bands.items(), strict=True)):
        axes.plot(*others, color="#d5d5d5", linewidth=0.5, rasterized=others.shape[1] > _DENSE_POINTS)
        draw_band(axes, band, look_of(findings, agent) | {"linestyle": "solid"})
        axes.set_title(f"{wrapped(findings.label(agent), 30)}\n({band.count_text()})", fontsize=8)
        axes.set_xlabel(x_name if index >= len(grid) - 5 else "")
    figure.supylabel(y_name, fontsize=9)
    return figure


def _absent(findings: Findings, env: str, bands: dict[str, Band]) -> str:
    scores = findings.tables["scores"]
    diverged = scores[(scores["env"] == env) & (scores["status"] == "diverged")]["agent"].value_counts(sort=False)
    return "".join(
        f" {findings.label(agent)}: 0 of {n}, {n} diverged." for agent, n in diverged.items() if agent not in bands
    )


def learning_curve(findings: Findings, env: str, tag: str) -> Figure:
    bands = findings.curves[env][tag]
    figure = _bands_figure(findings, bands, _x_name(findings), findings.label(tag))
    caption = _caption(findings, bands.values()) + _absent(findings, env, bands)
    threshold = findings.envs[env].get("threshold")
    if threshold and threshold["tag"] == tag:
        caption += " Dotted line: the threshold."
        for axes in figure.axes:
            axes.axhline(threshold["value"], color=GREY, linestyle=":", linewidth=0.8)
    return finish(figure, findings, findings.label(env), caption)


def _panel_page(findings: Findings, title: str, by_panel: dict[str, dict[str, Band]], x_name: str) -> Figure:
    figure, grid = panels(len(by_panel), 3 if len(by_panel) < 10 else 5, 3.0, 2.2)
    counts: dict[str, list[str]] = {}
    shaded = max(map(len, by_panel.values())) <= MOST_IN_ONE_PANEL
    for axes, (name, bands) in zip(grid, by_panel.items(), strict=True):
        for agent, band in bands.items():
            draw_band(axes, band, look_of(findings, agent), shaded)
            counts.setdefault(agent, []).append(band.count_text())
        axes.set_title(wrapped(findings.label(name)), fontsize=9)
        axes.set_xlabel(x_name, fontsize=8)
    notes = {agent: " / ".join(list(dict.fromkeys(counts[agent]))) for agent in findings.agents if agent in counts}
    add_legend(figure, findings, notes)
    every_band = (band for bands in by_panel.values() for band in bands.values())
    return finish(figure, findings, title, _caption(findings, every_band, shaded))


def env_grid(findings: Findings, tag: str) -> Figure:
    by_env = {env: by_tag[tag] for env, by_tag in findings.curves.items() if tag in by_tag}
    return _panel_page(findings, findings.label(tag), by_env, _x_name(findings))


def diagnostics(findings: Findings, env: str) -> Figure:
    return _panel_page(findings, f"{findings.label(env)}: diagnostics", findings.diagnostics[env], "Env steps")


def iqm_curve(findings: Findings) -> Figure:
    x_name = "Share of each env's training" if findings.iqm_by_share else "Env steps"
    figure = _bands_figure(findings, findings.iqm_curves, x_name, "IQM of normalised eval/mean_reward")
    caption = f"Line: IQM over the n runs of all envs, interpolated. Band: {interval_name(findings, of_a_mean=False)}."
    return finish(figure, findings, f"IQM across {len(findings.sets.shared_envs)} envs", caption)


def performance_profile(findings: Findings) -> Figure:
    by_agent = findings.sets.across_envs()
    pooled = np.concatenate([env for scores in by_agent.values() for env in scores])
    levels = np.linspace(min(pooled.min(), 0.0) - 0.02, max(np.quantile(pooled, 0.98), 1.0) + 0.02, 299)
    bands = {}
    for agent, scores in by_agent.items():
        runs, note = findings.sets.count(ALL, agent)
        statistics = dict(zip(("mean", "low", "high"), share_above(scores, levels), strict=True))
        statistics["n"] = np.full(len(levels), runs)
        bands[agent] = Band(levels, statistics, levels[-1], runs, False, note)
    figure = _bands_figure(findings, bands, "Normalised score τ", "Share of runs above τ")
    return finish(
        figure, findings, "Performance profiles", "Each env weighs the same. Band: 95% Wilson interval at each τ."
    )
