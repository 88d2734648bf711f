"""Draws bands into a panel, and says in words what they are."""

from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from seedbed.reporting.figures.axes import short_ticks
from seedbed.reporting.figures.interval_captions import band_name
from seedbed.reporting.figures.palette import MARKERS, LineStyle
from seedbed.reporting.text.formatting import number
from seedbed.stats.curves.bands import Band
from seedbed.stats.findings import Findings
from seedbed.stats.inference.caveats import Method

# A line of more points than this is rasterised, to keep vector files small.
DENSE_POINTS = 5000
# How far beyond the runs a band may widen the axis, as a share of their range.
_ROOM_FOR_BANDS = 0.15
BAND_ALPHA = 0.17
_MARGIN = 0.04
_MARKERS_ON_A_LINE = 5


def draw_band(axes: Axes, band: Band, style: LineStyle, kind: str | None = "ci") -> None:
    """Draws a band's mean, and any single runs that it has kept.

    :param kind: what is shaded, as in `analysis.band`. None shades nothing.
    """
    if band.is_level:
        _draw_level(axes, band, style, kind)
        return
    shown = band.shown(kind or "ci")
    x, mean = shown.x, shown.mean
    dense = len(x) > DENSE_POINTS
    for run_x, run_values in band.single_runs:
        axes.plot(run_x, run_values, color=style.colour, alpha=0.25, linewidth=0.5, rasterized=dense)
    # Where all runs agree the band closes on the line, and does not tear.
    low = np.where(np.isnan(shown.low), mean, shown.low)
    high = np.where(np.isnan(shown.high), mean, shown.high)
    if kind:
        area = axes.fill_between(x, low, high, color=to_rgba(style.colour, BAND_ALPHA), linewidth=0, rasterized=dense)
        if kind == "ci" and band.method == Method.GAFFKE:
            # Such bands are wide and overlap, so only their edges tell them apart.
            area.set(edgecolor=to_rgba(style.colour, 0.5), linewidth=0.4)
    [line] = axes.plot(x, mean, rasterized=dense, color=style.colour, linestyle=style.dash)
    if len(x) >= 300:
        line.set_linewidth(line.get_linewidth() * 2 / 3)
    if style.marker:
        spacing = max(1, len(x) // _MARKERS_ON_A_LINE)
        # Each kind of marker starts at another point, so that they do not hide each other.
        line.set(marker=style.marker, markevery=(MARKERS.index(style.marker) % spacing, spacing), markeredgewidth=0)
    lone = _lone_points(mean)
    if lone.any():
        errors = np.abs([mean - low, high - mean])[:, lone]
        axes.errorbar(x[lone], mean[lone], errors, fmt="o", markersize=4, color=style.colour, linewidth=1)
    short_ticks(axes)


def _draw_level(axes: Axes, band: Band, style: LineStyle, kind: str | None) -> None:
    """Draws a fixed policy's one point across the panel."""
    _, _, [mean], [low], [high] = band.shown(kind or "ci")
    for _, [value] in band.single_runs:
        axes.axhline(value, color=style.colour, alpha=0.25, linewidth=0.5)
    if kind and np.isfinite([low, high]).all():
        axes.axhspan(low, high, color=style.colour, alpha=BAND_ALPHA, linewidth=0)
    axes.axhline(mean, color=style.colour, linestyle=style.dash, marker=style.marker)
    short_ticks(axes)


def _lone_points(values: np.ndarray) -> np.ndarray:
    """Marks the finite values that have no finite neighbour, and so would not show in a line."""
    finite = np.isfinite(values)
    padded = np.pad(finite, 1)
    previous_finite = padded[:-2]
    next_finite = padded[2:]
    return finite & ~previous_finite & ~next_finite


def limit_to_runs(grid: list[Axes], bands: Iterable[Band], kind: str | None, also: Iterable[float] = ()) -> str:
    """Sets the panels' y axes by the runs, so that no wide band flattens them. Gives a sentence if that cuts one."""
    lines, edges, runs = [np.array(list(also))], [], []
    for band in bands:
        shown = band.shown(kind or "ci")
        lines += [shown.mean, *(curve.values for curve in band.single_runs)]
        edges += [shown.low, shown.high] if kind else []
        runs += [np.array(band.value_range)] if band.value_range else edges[-2:]
    lowest_run, highest_run = _range([*lines, *runs])
    # The mean of a constant may differ from it by rounding.
    if not lowest_run < highest_run or np.isclose(lowest_run, highest_run, rtol=1e-9, atol=0):
        return ""
    room = _ROOM_FOR_BANDS * (highest_run - lowest_run)
    lowest, highest = _range([*lines, *edges])
    low, high = max(lowest, lowest_run - room), min(highest, highest_run + room)
    margin = _MARGIN * (high - low or highest_run - lowest_run)
    for axes in grid:
        axes.set_ylim(low - margin, high + margin)
    if lowest < low - margin or highest > high + margin:
        return "The axis spans the runs, and cuts off wider bands."
    return ""


def _range(arrays: list[np.ndarray]) -> tuple[float, float]:
    values = np.concatenate(arrays)
    values = values[np.isfinite(values)]
    return values.min(initial=np.inf), values.max(initial=-np.inf)


def _closes_on_ties(band: Band) -> bool:
    shown = band.shown()
    return bool(((shown.n > 1) & np.isnan(shown.low)).any())


def shading_sentence(kind: str | None, named: Mapping[str, Band]) -> str:
    """Says what `draw_band` has shaded. `named` has the bands by what the figure calls them."""
    if kind is None:
        return "There are too many agents to show bands here."
    sentence = f"Band: {band_name(kind, named)}."
    if kind == "ci" and any(map(_closes_on_ties, named.values())):
        sentence += " Where runs tie, it closes on the line and is no interval."
    return sentence


def bands_caption(findings: Findings, named: Mapping[str, Band], kind: str | None, unit: str = "steps") -> str:
    bands = named.values()
    sentences = ["Line: mean over n runs.", shading_sentence(kind, named)]
    if findings.analysis.smooth > 1:
        sentences.append(f"Each run is a trailing mean of {findings.analysis.smooth} points.")
    if windows := [band.window for band in bands if band.window]:
        widths = dict.fromkeys(number(float(f"{width:.2g}")) for width in (min(windows), max(windows)))
        sentences.append(f"Each run's episodes are averaged in windows of about {' to '.join(widths)} {unit}.")
    if any(band.interpolated and not band.window for band in bands):
        sentences.append("Runs are interpolated onto a common grid.")
    if any(len(band.shown().x) < len(band.x) for band in bands):
        sentences.append("A line spans what all its runs cover.")
    if any(band.is_level for band in bands):
        sentences.append("A fixed policy is evaluated once, and drawn as a level line.")
    if any(band.single_runs for band in bands):
        sentences.append("Faint lines: single runs.")
    return " ".join(sentences)
