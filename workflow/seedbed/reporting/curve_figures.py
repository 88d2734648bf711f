"""Figures of curves with bands: over training, and performance profiles."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from seedbed.analysis.bands import Band
from seedbed.analysis.findings import Findings
from seedbed.analysis.intervals import share_above
from seedbed.analysis.score_sets import ALL
from seedbed.metrics import RETURN_TAG
from seedbed.reporting.bands import DENSE_POINTS, bands_caption, cut_caption, draw_band, limit_to_runs
from seedbed.reporting.canvas import MOST_IN_ONE_PANEL, Canvas
from seedbed.reporting.palette import Look
from seedbed.reporting.score_figures import floor_caption, left_out_caption
from seedbed.reporting.style import GREY
from seedbed.reporting.typeset import STEPS_AXIS, x_axis_name
from seedbed.reporting.wording import (
    curve_name,
    in_a_sentence,
    interval_name,
    is_lower_better,
    joined,
    metric_name,
    normalised_name,
    tag_name,
    with_direction,
)
from seedbed.status import Status

_MOST_COLUMNS = 5


class _Panel(NamedTuple):
    title: str
    # By agent.
    bands: dict[str, Band]


def _x_name(x: str, bands: dict[str, Band]) -> str:
    return x_axis_name(x, next(iter(bands.values())).counter)


def _unit(x: str, bands: Iterable[Band]) -> str:
    if x == "seconds":
        return x
    return " or ".join(dict.fromkeys(f"{(band.counter or 'step').lower()}s" for band in bands))


def _is_shaded(canvas: Canvas, bands: dict[str, Band]) -> bool:
    return len(bands) <= MOST_IN_ONE_PANEL or canvas.splits_many_agents


def _draw_bands(canvas: Canvas, bands: dict[str, Band], x_name: str, y_name: str) -> list[Axes]:
    """Draws a band for each agent: in one panel if they are few."""
    if len(bands) > MOST_IN_ONE_PANEL and canvas.splits_many_agents:
        return _panel_for_each_agent(canvas, bands, x_name, y_name)
    axes = canvas.one_panel(width=6.0, height=3.3)
    for agent, band in bands.items():
        draw_band(axes, band, canvas.looks[agent], _is_shaded(canvas, bands))
        canvas.record_count(canvas.findings.label(agent), band.count_text())
    axes.set(xlabel=x_name, ylabel=y_name)
    canvas.legend_of_agents({agent: band.count_text() for agent, band in bands.items()})
    return [axes]


def _panel_for_each_agent(canvas: Canvas, bands: dict[str, Band], x_name: str, y_name: str) -> list[Axes]:
    """Each panel has all agents' means in grey behind its own, and so the same x axis."""
    grid = canvas.panels(len(bands), _MOST_COLUMNS, width=1.9, height=1.7)
    # One line, broken by NaN between agents, draws far faster than a line for each.
    all_shown = [band.shown() for band in bands.values()]
    grey_x = np.concatenate([np.append(shown.x, np.nan) for shown in all_shown])
    grey_means = np.concatenate([np.append(shown.mean, np.nan) for shown in all_shown])
    for axes, (agent, band) in zip(grid, bands.items(), strict=True):
        axes.plot(grey_x, grey_means, color="#d5d5d5", linewidth=0.5, rasterized=len(grey_x) > DENSE_POINTS)
        draw_band(axes, band, Look(canvas.looks[agent].colour))
        title = canvas.panel_title(canvas.findings.label(agent), band.count_text())
        axes.set(title=title, xlabel=x_name, ylabel=y_name)
    canvas.share_axes()
    return grid


def _agents_without_a_line(findings: Findings, env: str, bands: dict[str, Band], place: str = "") -> list[str]:
    """A sentence for each agent that has no line because its runs diverged."""
    sentences = []
    for agent, statuses in findings.scores[findings.scores["env"] == env].groupby("agent", sort=False)["status"]:
        diverged = (statuses == Status.DIVERGED).sum()
        if diverged and agent not in bands:
            sentences.append(f"{findings.label(agent)}{place}: 0 of {len(statuses)}, {diverged} diverged.")
    return sentences


def learning_curve(canvas: Canvas, env: str, tag: str) -> None:
    """Draws one tag over training, for each agent on one env."""
    findings = canvas.findings
    bands = findings.curves[env][tag]
    shaded = _is_shaded(canvas, bands)
    grid = _draw_bands(canvas, bands, _x_name(findings.analysis.x, bands), curve_name(findings, env, tag))
    threshold = findings.envs[env].threshold
    levels = [threshold.value] if threshold is not None and threshold.tag == tag else []
    caption = bands_caption(findings, list(bands.values()), shaded, _unit(findings.analysis.x, bands.values()))
    caption += cut_caption(limit_to_runs(grid, bands.values(), shaded, levels))
    sentences = [caption, *_agents_without_a_line(findings, env, bands)]
    for level in levels:
        sentences.append("Dotted line: the threshold.")
        for axes in grid:
            axes.axhline(level, color=GREY, linestyle=":", linewidth=0.8)
    canvas.finish(f"{tag_name(findings, tag)} on {findings.label(env)}", " ".join(sentences))


def _page_of_panels(canvas: Canvas, page: list[_Panel], x: str, y_name: str = "") -> str:
    """Draws each panel, with a band for each agent in it, and gives the caption."""
    findings = canvas.findings
    most_columns = 3 if len(page) <= 6 else _MOST_COLUMNS
    grid = canvas.panels(len(page), most_columns, width=2.8, height=2.1)
    shaded = all(len(panel.bands) <= MOST_IN_ONE_PANEL for panel in page)
    counts: dict[str, list[str]] = {agent: [] for agent in findings.agents}
    is_cut = False
    for axes, panel in zip(grid, page, strict=True):
        for agent, band in panel.bands.items():
            draw_band(axes, band, canvas.looks[agent], shaded)
            counts[agent].append(band.count_text())
            canvas.record_count(f"{findings.label(agent)} on {panel.title}", band.count_text())
        is_cut |= limit_to_runs([axes], panel.bands.values(), shaded)
        axes.set(title=panel.title, xlabel=_x_name(x, panel.bands), ylabel=y_name)
    canvas.legend_of_agents({agent: " / ".join(dict.fromkeys(texts)) for agent, texts in counts.items() if texts})
    all_bands = [band for panel in page for band in panel.bands.values()]
    return bands_caption(findings, all_bands, shaded, _unit(x, all_bands)) + cut_caption(is_cut)


def env_grid(canvas: Canvas, tag: str) -> None:
    """Draws one tag over training, with a panel for each env that has it."""
    findings = canvas.findings
    by_env = {env: by_tag[tag] for env, by_tag in findings.curves.items() if tag in by_tag}
    page = [_Panel(findings.with_reduction(findings.label(env), env, tag), bands) for env, bands in by_env.items()]
    name = tag_name(findings, tag)
    if all(is_lower_better(findings, env, tag) for env in by_env):
        name += " (lower is better)"
    sentences = [_page_of_panels(canvas, page, findings.analysis.x, name)]
    for env in findings.envs:
        sentences += _agents_without_a_line(findings, env, by_env.get(env, {}), f" on {findings.label(env)}")
    canvas.finish(f"{name} on each env", " ".join(sentences))


def diagnostics(canvas: Canvas, env: str) -> None:
    """Draws a panel for each of an env's losses and other diagnostic tags."""
    findings = canvas.findings
    page = [
        _Panel(findings.with_reduction(tag_name(findings, tag), env, tag), bands)
        for tag, bands in findings.diagnostics[env].items()
    ]
    canvas.finish(f"{findings.label(env)}: diagnostics", _page_of_panels(canvas, page, "step"))


def _band_sentence(canvas: Canvas, bands: dict[str, Band], interval: str) -> str:
    return f"Band: {interval}." if _is_shaded(canvas, bands) else "There are too many agents to show intervals here."


def iqm_curve(canvas: Canvas) -> None:
    """Draws each agent's IQM across envs over training."""
    findings = canvas.findings
    bands = findings.iqm_curves.bands
    x_name = "Share of each env's training" if findings.iqm_curves.by_share else STEPS_AXIS
    tags = dict.fromkeys(findings.metric_on(env).measure.tag or RETURN_TAG for env in findings.sets.shared_envs)
    quantity = joined((in_a_sentence(findings, tag) for tag in tags), 2)
    grid = _draw_bands(canvas, bands, x_name, with_direction(findings, ALL, f"IQM of normalised {quantity}"))
    caption = "Line: IQM over the n runs of all envs, interpolated. "
    caption += _band_sentence(canvas, bands, interval_name(findings, of_a_mean=False))
    if any(band.is_approximate for band in bands.values()) and _is_shaded(canvas, bands):
        caption += " It is approximate in places."
    caption += cut_caption(limit_to_runs(grid, bands.values(), _is_shaded(canvas, bands)))
    if findings.analysis.smooth > 1:
        caption += f" Each run is a trailing mean of {findings.analysis.smooth} points."
    if (findings.scores["env"].isin(findings.sets.shared_envs) & (findings.scores["status"] == Status.DIVERGED)).any():
        caption += " Diverged runs are left out."
    canvas.finish(f"IQM across {len(findings.sets.shared_envs)} envs", caption + left_out_caption(findings))


def performance_profile(canvas: Canvas) -> None:
    """Draws each agent's share of runs above each normalised score."""
    findings = canvas.findings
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
    for axes in _draw_bands(canvas, bands, f"τ: {normalised_name(findings)}", "Share of runs above τ"):
        axes.set_ylim(-0.04, 1.04)
    caption = f"Each env weighs the same. {_band_sentence(canvas, bands, '95% Wilson interval at each τ')}"
    caption += floor_caption(findings) + left_out_caption(findings)
    canvas.finish(f"Performance profiles: {metric_name(findings, ALL)}", caption)
