"""Figures of curves with bands: over training, and performance profiles."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from seedbed.reporting.figures.axes import short_ticks
from seedbed.reporting.figures.bands import (
    DENSE_POINTS,
    bands_caption,
    draw_band,
    limit_to_runs,
    shading_sentence,
)
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.interval_captions import MOST_BANDS
from seedbed.reporting.figures.palette import LineStyle
from seedbed.reporting.figures.players import PlayerCurves
from seedbed.reporting.figures.scores import floor_caption, left_out_caption
from seedbed.reporting.figures.style import GREY
from seedbed.reporting.text.formatting import STEPS_AXIS, x_axis_name
from seedbed.reporting.text.wording import (
    curve_name,
    in_a_sentence,
    is_lower_better,
    join_labels,
    join_names,
    normalised_name,
    tag_name,
    with_direction,
)
from seedbed.stats.curves.bands import Band
from seedbed.stats.findings import Findings
from seedbed.stats.inference.intervals import share_above
from seedbed.stats.inference.score_sets import ALL
from seedbed.status import Status

_MOST_COLUMNS = 5
_SMALL_PANEL = (1.9, 1.9)
_MOST_PLAYERS = 30
_ACROSS_ENVS: dict[str | None, str] = {
    "se": "It is the IQM's, by the stratified bootstrap.",
    "sd": "It is that of the normalised runs of all envs together.",
}
_GREY_LINES = "Grey lines: the other agents."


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


def _is_split(canvas: Canvas, bands: dict[str, Band]) -> bool:
    return len(bands) > MOST_BANDS and canvas.splits_many_agents


def _in_one_panel(canvas: Canvas, agents: int, kind: str) -> str | None:
    """What is shaded where so many agents share a panel."""
    return kind if agents <= MOST_BANDS or canvas.shades_many_agents else None


def _named(findings: Findings, bands: dict[str, Band], place: str = "") -> dict[str, Band]:
    return {findings.label(agent) + place: band for agent, band in bands.items()}


class _Drawn(NamedTuple):
    grid: list[Axes]
    # What is shaded, as in `analysis.band`.
    kind: str | None
    # A sentence for the caption.
    remark: str = ""


def _draw_bands(canvas: Canvas, bands: dict[str, Band], x_name: str, y_name: str, kind: str) -> _Drawn:
    """Draws a band for each agent: in one panel if they are few, and else in a panel each."""
    if _is_split(canvas, bands) and canvas.has_room_for_panels(len(bands), _MOST_COLUMNS, *_SMALL_PANEL):
        grid = canvas.panels(len(bands), _MOST_COLUMNS, *_SMALL_PANEL)
        for axes, (agent, band) in zip(grid, bands.items(), strict=True):
            _draw_among_others(axes, canvas, agent, bands, kind)
            title = canvas.counted(canvas.findings.label(agent), band.count_text(), canvas.title_width)
            axes.set(title=title, xlabel=x_name, ylabel=y_name)
        canvas.share_axes()
        canvas.add_band_to_legend(kind)
        return _Drawn(grid, kind, _GREY_LINES)
    axes = canvas.one_panel(width=6.0, height=3.3)
    shaded = _in_one_panel(canvas, len(bands), kind)
    for agent, band in bands.items():
        draw_band(axes, band, canvas.line_styles[agent], shaded)
        canvas.record_count(canvas.findings.label(agent), band.count_text())
    axes.set(xlabel=x_name, ylabel=y_name)
    canvas.legend_of_agents({agent: band.count_text() for agent, band in bands.items()})
    canvas.add_band_to_legend(shaded)
    return _Drawn([axes], shaded)


def _draw_among_others(axes: Axes, canvas: Canvas, agent: str, bands: dict[str, Band], kind: str) -> None:
    """Draws the agent's band, if it has one, over the others' means in grey."""
    last_x = max(band.end for band in bands.values())
    # One line, broken by NaN between agents, draws far faster than a line for each.
    xs, means = [np.array([])], [np.array([])]
    for band in (band for other, band in bands.items() if other != agent):
        shown = band.shown()
        x = np.array([0, last_x]) if band.is_level else shown.x
        xs.append(np.append(x, np.nan))
        means.append(np.append(np.broadcast_to(shown.mean, x.shape), np.nan))
    x = np.concatenate(xs)
    axes.plot(x, np.concatenate(means), color="#bdbdbd", linewidth=0.5, rasterized=len(x) > DENSE_POINTS)
    short_ticks(axes)
    if agent in bands:
        draw_band(axes, bands[agent], LineStyle(canvas.line_styles[agent].colour), kind)


def _agents_without_a_line(findings: Findings, env: str, bands: dict[str, Band], place: str = "") -> list[str]:
    """A sentence for each agent that has no line because its runs diverged."""
    sentences = []
    for agent, statuses in findings.scores[findings.scores["env"] == env].groupby("agent", sort=False)["status"]:
        diverged = (statuses == Status.DIVERGED).sum()
        if diverged and agent not in bands:
            sentences.append(f"{findings.label(agent)}{place}: 0 of {len(statuses)}, {diverged} diverged.")
    return sentences


def _floor_sentences(findings: Findings, tag: str, by_env: dict[str, dict[str, Band]]) -> list[str]:
    """Says that these bands hold diverged runs, if they do. A tag without a floor, such as a loss, leaves them out."""
    diverged = findings.scores[findings.scores["status"] == Status.DIVERGED]
    for env, agent in zip(diverged["env"], diverged["agent"], strict=True):
        if agent in by_env.get(env, {}) and findings.envs[env].metric_of(tag).seen:
            return ["A diverged run counts at the floor from the step at which it diverged."]
    return []


def learning_curve(canvas: Canvas, env: str, tag: str) -> None:
    """Draws one tag over training, for each agent on one env."""
    findings = canvas.findings
    bands = findings.curves[env][tag]
    x = findings.analysis.x
    grid, kind, remark = _draw_bands(
        canvas, bands, _x_name(x, bands), curve_name(findings, env, tag), findings.analysis.band
    )
    threshold = findings.envs[env].threshold
    levels = [threshold.value] if threshold is not None and threshold.tag == tag else []
    sentences = [
        bands_caption(findings, _named(findings, bands), kind, _unit(x, bands.values())),
        remark,
        limit_to_runs(grid, bands.values(), kind, levels),
        *_floor_sentences(findings, tag, {env: bands}),
        *_agents_without_a_line(findings, env, bands),
    ]
    for level in levels:
        sentences.append("Dotted line: the threshold.")
        for axes in grid:
            axes.axhline(level, color=GREY, linestyle=":", linewidth=0.8)
    canvas.finish(f"{tag_name(findings, tag)} on {findings.label(env)}", *sentences)


def _page_of_panels(
    canvas: Canvas, page: list[_Panel], x: str, y_name: str = "", size: tuple[float, float] = (2.8, 2.1)
) -> list[str]:
    """Draws each panel, with a band for each agent in it, and returns the caption's sentences."""
    findings = canvas.findings
    most_columns = 3 if len(page) <= 6 else _MOST_COLUMNS
    grid = canvas.panels(len(page), most_columns, *size)
    kind = _in_one_panel(canvas, max(len(panel.bands) for panel in page), findings.analysis.band)
    counts: dict[str, list[str]] = {agent: [] for agent in findings.agents}
    cut = ""
    for axes, panel in zip(grid, page, strict=True):
        for agent, band in panel.bands.items():
            draw_band(axes, band, canvas.line_styles[agent], kind)
            counts[agent].append(band.count_text())
            canvas.record_count(f"{findings.label(agent)} on {panel.title}", band.count_text())
        cut = limit_to_runs([axes], panel.bands.values(), kind) or cut
        axes.set(title=panel.title, xlabel=_x_name(x, panel.bands), ylabel=y_name)
    canvas.legend_of_agents({agent: " / ".join(dict.fromkeys(texts)) for agent, texts in counts.items() if texts})
    canvas.add_band_to_legend(kind)
    return [_page_caption(findings, page, x, kind), cut]


def _page_of_rows(canvas: Canvas, page: list[_Panel], agents: list[str], x: str, y_name: str) -> list[str]:
    """Draws each panel as a row, with a column for each agent, and returns the caption's sentences."""
    findings, kind = canvas.findings, canvas.findings.analysis.band
    rows = canvas.matrix(len(page), len(agents))
    cut = ""
    for row, panel in zip(rows, page, strict=True):
        for axes, agent in zip(row, agents, strict=True):
            _draw_among_others(axes, canvas, agent, panel.bands, kind)
            axes.set_xlabel(_x_name(x, panel.bands))
            if agent in panel.bands:
                canvas.record_count(f"{findings.label(agent)} on {panel.title}", panel.bands[agent].count_text())
        row[0].set_ylabel(panel.title)
        cut = limit_to_runs(row, panel.bands.values(), kind) or cut
    for axes, agent in zip(rows[0], agents, strict=True):
        counts = dict.fromkeys(panel.bands[agent].count_text() for panel in page if agent in panel.bands)
        axes.set_title(canvas.with_count(findings.label(agent), " / ".join(counts), canvas.title_width))
    canvas.figure.supylabel(y_name)
    canvas.add_band_to_legend(kind)
    return [_page_caption(findings, page, x, kind), _GREY_LINES, cut]


def _page_caption(findings: Findings, page: list[_Panel], x: str, kind: str | None) -> str:
    named: dict[str, Band] = {}
    for panel in page:
        named |= _named(findings, panel.bands, f" on {panel.title}")
    return bands_caption(findings, named, kind, _unit(x, named.values()))


def env_grid(canvas: Canvas, tag: str) -> None:
    """Draws one tag over training, with a panel for each env that has it."""
    findings = canvas.findings
    by_env = {env: by_tag[tag] for env, by_tag in findings.curves.items() if tag in by_tag}
    page = [_Panel(findings.with_reduction(findings.label(env), env, tag), bands) for env, bands in by_env.items()]
    name = tag_name(findings, tag)
    if all(is_lower_better(findings, env, tag) for env in by_env):
        name += " (lower is better)"
    agents = [agent for agent in findings.agents if any(agent in panel.bands for panel in page)]
    if any(_is_split(canvas, panel.bands) for panel in page) and canvas.has_room_for_matrix(len(page), len(agents)):
        sentences = _page_of_rows(canvas, page, agents, findings.analysis.x, name)
    else:
        sentences = _page_of_panels(canvas, page, findings.analysis.x, name)
    sentences += _floor_sentences(findings, tag, by_env)
    for env in findings.envs:
        sentences += _agents_without_a_line(findings, env, by_env.get(env, {}), f" on {findings.label(env)}")
    canvas.finish(f"{name} on each env", *sentences)


def players(canvas: Canvas, env: str, curves: PlayerCurves, name: str) -> None:
    """Draws a panel for each of a team's players, on the same axes.

    :param name: that of `curves`, by which `paper.figures` chooses.
    """
    findings = canvas.findings
    shown = list(curves.tags.items())[:_MOST_PLAYERS]
    page = [_Panel(findings.label(player), findings.curves[env][tag]) for player, tag in shown]
    if curves.key == "return":
        y_name = "Training return" if curves.section == "episode" else "Evaluation return"
    else:
        y_name = findings.with_reduction(findings.label(name), env, shown[0][1])
    sentences = _page_of_panels(canvas, page, findings.analysis.x, y_name, size=(2.1, 1.8))
    canvas.share_axes()
    if len(shown) < len(curves.tags):
        sentences.append(f"The first {len(shown)} of {len(curves.tags)} players. curves.csv has all.")
    canvas.finish(f"{y_name} of each player on {findings.label(env)}", *sentences)


def diagnostics(canvas: Canvas, env: str) -> None:
    """Draws a panel for each of an env's losses and other diagnostic tags."""
    findings = canvas.findings
    page = [
        _Panel(findings.with_reduction(tag_name(findings, tag), env, tag), bands)
        for tag, bands in findings.diagnostics[env].items()
    ]
    canvas.finish(f"Training diagnostics on {findings.label(env)}", *_page_of_panels(canvas, page, "step"))


def iqm_curve(canvas: Canvas) -> None:
    """Draws each agent's IQM across envs over training."""
    findings = canvas.findings
    bands = findings.iqm_curves.bands
    x_name = "Share of each env's training" if findings.iqm_curves.by_share else STEPS_AXIS
    tags = dict.fromkeys(findings.envs[env].score_tag for env in findings.sets.shared_envs)
    quantity = join_names((in_a_sentence(findings, tag) for tag in tags), 2)
    y_name = with_direction(findings, ALL, f"IQM of normalised {quantity}")
    grid, kind, remark = _draw_bands(canvas, bands, x_name, y_name, findings.analysis.band)
    sentences = [
        "Line: IQM over the n runs of all envs, interpolated.",
        shading_sentence(kind, _named(findings, bands)),
    ]
    sentences += [_ACROSS_ENVS.get(kind, ""), remark, limit_to_runs(grid, bands.values(), kind)]
    if without_curves := [agent for agent in findings.sets.agents_on(ALL) if agent not in bands]:
        sentences.append(f"Not drawn, for lack of curves on some env: {join_labels(findings, without_curves)}.")
    if findings.analysis.smooth > 1:
        sentences.append(f"Each run is a trailing mean of {findings.analysis.smooth} points.")
    title = f"IQM over training, across {len(findings.sets.shared_envs)} envs"
    canvas.finish(title, *sentences, floor_caption(findings), *left_out_caption(findings))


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
    grid, kind, remark = _draw_bands(canvas, bands, f"τ: {normalised_name(findings)}", "Share of runs above τ", "ci")
    for axes in grid:
        axes.set_ylim(-0.04, 1.04)
    shading = "Band: 95% Wilson interval at each τ." if kind else shading_sentence(None, {})
    sentences = ["Each env weighs the same.", shading, remark, floor_caption(findings), *left_out_caption(findings)]
    envs = len(findings.sets.shared_envs)
    canvas.finish(f"Performance profiles of the {normalised_name(findings)}, across {envs} envs", *sentences)
