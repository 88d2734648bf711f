"""Figures of curves with bands: over training, and performance profiles."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seedbed.analysis.bands import Band
from seedbed.analysis.findings import Findings
from seedbed.analysis.intervals import share_above
from seedbed.analysis.score_sets import ALL
from seedbed.metrics import RETURN_TAG
from seedbed.reporting.palette import Look, colour_of, look_of
from seedbed.reporting.score_figures import floor_caption
from seedbed.reporting.style import (
    GREY,
    MOST_IN_ONE_PANEL,
    add_legend,
    finish,
    interval_name,
    one_panel,
    panels,
    short_ticks,
    wrapped,
)
from seedbed.reporting.typeset import STEPS_AXIS, x_axis_name
from seedbed.reporting.wording import curve_name, is_lower_better, joined, metric_name, normalised_name, with_direction
from seedbed.status import Status

# A line of more points than this is rasterised, to keep vector files small.
_DENSE_POINTS = 5000
_MOST_COLUMNS = 5


class _Panel(NamedTuple):
    title: str
    # By agent.
    bands: dict[str, Band]


def draw_band(axes: Axes, band: Band, look: Look, shaded: bool = True) -> None:
    """Draws a band's mean, its interval if `shaded`, and any single runs that it has kept."""
    if band.is_level:
        _draw_level(axes, band, look, shaded)
        return
    shown = band.shown()
    x, mean = shown.x, shown.mean
    dense = len(x) > _DENSE_POINTS
    for run_x, run_values in band.single_runs:
        axes.plot(run_x, run_values, color=look.colour, alpha=0.25, linewidth=0.5, rasterized=dense)
    # Where all runs agree the band closes on the line, and does not tear.
    low = np.where(np.isnan(shown.low), mean, shown.low)
    high = np.where(np.isnan(shown.high), mean, shown.high)
    if shaded:
        axes.fill_between(x, low, high, color=look.colour, alpha=0.17, linewidth=0, rasterized=dense)
    linewidth = 1.5 if len(x) < 300 else 1.0
    axes.plot(x, mean, linewidth=linewidth, rasterized=dense, color=look.colour, linestyle=look.dash)
    lone = _lone_points(mean)
    if lone.any():
        errors = np.abs([mean - low, high - mean])[:, lone]
        axes.errorbar(x[lone], mean[lone], errors, fmt="o", markersize=4, color=look.colour, linewidth=1)
    short_ticks(axes)


def _draw_level(axes: Axes, band: Band, look: Look, shaded: bool) -> None:
    """Draws a fixed policy's one point across the panel."""
    _, _, [mean], [low], [high] = band.shown()
    for _, [value] in band.single_runs:
        axes.axhline(value, color=look.colour, alpha=0.25, linewidth=0.5)
    if shaded and np.isfinite([low, high]).all():
        axes.axhspan(low, high, color=look.colour, alpha=0.17, linewidth=0)
    axes.axhline(mean, linewidth=1.5, color=look.colour, linestyle=look.dash)
    short_ticks(axes)


def _lone_points(values: np.ndarray) -> np.ndarray:
    """Marks the finite values that have no finite neighbour, and so would not show in a line."""
    finite = np.isfinite(values)
    padded = np.pad(finite, 1)
    previous_finite = padded[:-2]
    next_finite = padded[2:]
    return finite & ~previous_finite & ~next_finite


def _has_interval_of_ties(band: Band) -> bool:
    statistics = band.statistics
    return bool(((statistics["std"] == 0) & (statistics["high"] > statistics["low"])).any())


def _caption(findings: Findings, bands: list[Band], shaded: bool = True) -> str:
    sentences = ["Line: mean over n runs."]
    if shaded:
        sentences.append(f"Band: {interval_name(findings)}.")
        if findings.analysis.interval != "bounded" and any(map(_has_interval_of_ties, bands)):
            sentences.append("Where all runs tie, it is Gaffke's.")
        if any(band.is_approximate for band in bands):
            sentences.append("It is clipped at the bounds, and approximate near them.")
    else:
        sentences.append("There are too many agents to show intervals here.")
    if findings.analysis.smooth > 1:
        sentences.append(f"Each run is a trailing mean of {findings.analysis.smooth} points.")
    if any(band.interpolated for band in bands):
        sentences.append("Runs are interpolated onto a common grid.")
    if any(len(band.shown().x) < len(band.x) for band in bands):
        sentences.append("A line spans what all its runs cover.")
    if any(band.is_level for band in bands):
        sentences.append("A fixed policy is evaluated once, and drawn as a level line.")
    if any(band.single_runs for band in bands):
        sentences.append("Faint lines: single runs.")
    return " ".join(sentences)


def _bands_figure(findings: Findings, bands: dict[str, Band], x_name: str, y_name: str) -> Figure:
    """Draws a band for each agent: in one panel if they are few."""
    if len(bands) > MOST_IN_ONE_PANEL:
        return _panel_for_each_agent(findings, bands, x_name, y_name)
    figure, axes = one_panel(width=6.0, height=3.4)
    for agent, band in bands.items():
        draw_band(axes, band, look_of(findings, agent))
    axes.set(xlabel=x_name, ylabel=wrapped(y_name, 45))
    add_legend(figure, findings, {agent: band.count_text() for agent, band in bands.items()})
    return figure


def _panel_for_each_agent(findings: Findings, bands: dict[str, Band], x_name: str, y_name: str) -> Figure:
    """Each panel has all agents' means in grey behind its own."""
    figure, grid = panels(len(bands), _MOST_COLUMNS, width=2.5, height=2.1, share=True)
    # One line, broken by NaN between agents, draws far faster than a line for each.
    all_shown = [band.shown() for band in bands.values()]
    grey_x = np.concatenate([np.append(shown.x, np.nan) for shown in all_shown])
    grey_means = np.concatenate([np.append(shown.mean, np.nan) for shown in all_shown])
    for axes, (agent, band) in zip(grid, bands.items(), strict=True):
        axes.plot(grey_x, grey_means, color="#d5d5d5", linewidth=0.5, rasterized=len(grey_x) > _DENSE_POINTS)
        draw_band(axes, band, Look(colour_of(findings, agent)))
        axes.set_title(f"{wrapped(findings.label(agent), 30)}\n({band.count_text()})", fontsize=8)
    for axes in grid[-_MOST_COLUMNS:]:
        axes.set_xlabel(x_name)
    figure.supylabel(y_name, fontsize=9)
    return figure


def _agents_without_a_line(findings: Findings, env: str, bands: dict[str, Band]) -> list[str]:
    """A sentence for each agent that has no line because its runs diverged."""
    sentences = []
    for agent, statuses in findings.scores[findings.scores["env"] == env].groupby("agent", sort=False)["status"]:
        diverged = (statuses == Status.DIVERGED).sum()
        if diverged and agent not in bands:
            sentences.append(f"{findings.label(agent)}: 0 of {len(statuses)}, {diverged} diverged.")
    return sentences


def learning_curve(findings: Findings, env: str, tag: str) -> Figure:
    """Draws one tag over training, for each agent on one env."""
    bands = findings.curves[env][tag]
    figure = _bands_figure(findings, bands, x_axis_name(findings), curve_name(findings, env, tag))
    sentences = [_caption(findings, list(bands.values())), *_agents_without_a_line(findings, env, bands)]
    threshold = findings.envs[env].threshold
    if threshold is not None and threshold.tag == tag:
        sentences.append("Dotted line: the threshold.")
        for axes in figure.axes:
            axes.axhline(threshold.value, color=GREY, linestyle=":", linewidth=0.8)
    return finish(figure, findings, findings.label(env), " ".join(sentences))


def _page_of_panels(findings: Findings, title: str, page: list[_Panel], x_name: str) -> Figure:
    """Draws each panel, with a band for each agent in it."""
    columns = 3 if len(page) < 10 else _MOST_COLUMNS
    figure, grid = panels(len(page), columns, width=3.0, height=2.2)
    shaded = all(len(panel.bands) <= MOST_IN_ONE_PANEL for panel in page)
    bands_by_agent: dict[str, list[Band]] = {}
    for axes, panel in zip(grid, page, strict=True):
        for agent, band in panel.bands.items():
            draw_band(axes, band, look_of(findings, agent), shaded)
            bands_by_agent.setdefault(agent, []).append(band)
        axes.set_title(wrapped(panel.title), fontsize=9)
        axes.set_xlabel(x_name, fontsize=8)
    notes = {}
    for agent in findings.agents:
        if agent in bands_by_agent:
            distinct_counts = dict.fromkeys(band.count_text() for band in bands_by_agent[agent])
            notes[agent] = " / ".join(distinct_counts)
    add_legend(figure, findings, notes)
    all_bands = [band for panel in page for band in panel.bands.values()]
    return finish(figure, findings, title, _caption(findings, all_bands, shaded))


def env_grid(findings: Findings, tag: str) -> Figure:
    """Draws one tag over training, with a panel for each env that has it."""
    page = [
        _Panel(findings.with_reduction(findings.label(env), env, tag), by_tag[tag])
        for env, by_tag in findings.curves.items()
        if tag in by_tag
    ]
    title = findings.label(tag)
    if all(is_lower_better(findings, env, tag) for env, by_tag in findings.curves.items() if tag in by_tag):
        title += " (lower is better)"
    return _page_of_panels(findings, title, page, x_axis_name(findings))


def diagnostics(findings: Findings, env: str) -> Figure:
    """Draws a panel for each of an env's losses and other diagnostic tags."""
    page = [
        _Panel(findings.with_reduction(findings.label(tag), env, tag), bands)
        for tag, bands in findings.diagnostics[env].items()
    ]
    return _page_of_panels(findings, f"{findings.label(env)}: diagnostics", page, STEPS_AXIS)


def iqm_curve(findings: Findings) -> Figure:
    """Draws each agent's IQM across envs over training."""
    x_name = "Share of each env's training" if findings.iqm_curves.by_share else STEPS_AXIS
    tags = dict.fromkeys(findings.metric_on(env).measure.tag or RETURN_TAG for env in findings.sets.shared_envs)
    y_name = with_direction(findings, ALL, f"IQM of normalised {joined(map(findings.label, tags), 2)}")
    figure = _bands_figure(findings, findings.iqm_curves.bands, x_name, y_name)
    caption = f"Line: IQM over the n runs of all envs, interpolated. Band: {interval_name(findings, of_a_mean=False)}."
    if any(band.is_approximate for band in findings.iqm_curves.bands.values()):
        caption += " It is approximate in places."
    if (findings.scores["env"].isin(findings.sets.shared_envs) & (findings.scores["status"] == Status.DIVERGED)).any():
        caption += " Diverged runs are left out."
    return finish(figure, findings, f"IQM across {len(findings.sets.shared_envs)} envs", caption)


def performance_profile(findings: Findings) -> Figure:
    """Draws each agent's share of runs above each normalised score."""
    by_agent = findings.sets.across_envs()
    pooled = np.concatenate([env for scores in by_agent.values() for env in scores])
    lowest = min(pooled.min(), 0.0)
    # A few very high scores should not squeeze the rest.
    highest = max(np.quantile(pooled, 0.98), 1.0)
    levels = np.linspace(lowest - 0.02, highest + 0.02, 299)
    bands = {}
    for agent, scores in by_agent.items():
        count = findings.sets.count(ALL, agent)
        profile = share_above(scores, levels)
        statistics = {
            "n": np.full(len(levels), count.n),
            "mean": profile.share,
            "low": profile.low,
            "high": profile.high,
        }
        bands[agent] = Band(levels, statistics, end=levels[-1], runs=count.n, interpolated=False, count_note=count.note)
    figure = _bands_figure(findings, bands, f"τ: {normalised_name(findings)}", "Share of runs above τ")
    caption = "Each env weighs the same. Band: 95% Wilson interval at each τ." + floor_caption(findings)
    return finish(figure, findings, f"Performance profiles: {metric_name(findings, ALL)}", caption)
