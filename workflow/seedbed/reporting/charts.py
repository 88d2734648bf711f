"""The data of the report's interactive charts, which `assets/report.js` draws with Plotly."""

import html

import numpy as np

from seedbed.analysis.bands import Band, Shown, each_band
from seedbed.analysis.findings import Findings
from seedbed.records import Record
from seedbed.reporting.palette import look_of
from seedbed.reporting.wording import curve_name

# Long curves are thinned to about this many points in all, so that a report stays small enough to mail.
_POINTS_IN_ALL = 110_000
_FEWEST_POINTS_IN_A_TRACE = 10
_MOST_POINTS_IN_A_TRACE = 2000
_PLOTLY_DASHES = {"solid": "solid", "dashed": "dash", "dotted": "dot", "dashdot": "dashdot"}


class Trace(Record, frozen=True):
    """One agent's band in a chart. None stands for a value that is not finite, which JSON cannot hold."""

    name: str
    colour: str
    dash: str
    x: list[float | None]
    mean: list[float | None]
    low: list[float | None]
    high: list[float | None]
    thinned: bool


class Chart(Record, frozen=True):
    """The curves of one tag on one env. `y` is the name of the y axis."""

    title: str
    y: str
    traces: list[Trace]


def charts(findings: Findings) -> list[Chart]:
    """A chart for each env and tag that has curves."""
    trace_count = len(list(each_band(findings.curves)))
    if trace_count == 0:
        return []
    fair_share = _POINTS_IN_ALL // trace_count
    most_points = max(_FEWEST_POINTS_IN_A_TRACE, min(_MOST_POINTS_IN_A_TRACE, fair_share))
    found = []
    for env, by_tag in findings.curves.items():
        for tag, bands in by_tag.items():
            y_name = curve_name(findings, env, tag)
            title = f"{findings.label(env)}: {y_name}"
            last_x = max(band.end for band in bands.values())
            traces = [_trace(findings, agent, band, most_points, last_x) for agent, band in bands.items()]
            found.append(Chart(title, _plotly_text(y_name), traces))
    return found


def _trace(findings: Findings, agent: str, band: Band, most_points: int, last_x: float) -> Trace:
    """A level band is drawn from 0 to `last_x`."""
    shown = band.shown()
    if band.is_level and last_x > 0:
        shown = Shown(*(np.repeat(column, 2) for column in shown))._replace(x=np.array([0, last_x]))
    length = len(shown.x)
    kept = np.unique(np.linspace(0, length - 1, min(length, most_points)).round().astype(int))
    look = look_of(findings, agent)
    return Trace(
        name=_plotly_text(f"{findings.label(agent)} ({band.count_text()})"),
        colour=look.colour,
        dash=_PLOTLY_DASHES[look.dash],
        x=_short_numbers(shown.x[kept]),
        mean=_short_numbers(shown.mean[kept]),
        low=_short_numbers(shown.low[kept]),
        high=_short_numbers(shown.high[kept]),
        thinned=len(kept) < length,
    )


def _short_numbers(values: np.ndarray) -> list[float | None]:
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]


def _plotly_text(text: str) -> str:
    """Plotly reads its labels as a kind of HTML."""
    return html.escape(text, quote=False)
