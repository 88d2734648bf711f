"""The data of the report's interactive charts, which `assets/charts.js` draws with Plotly."""

from typing import NamedTuple

import numpy as np

from seedbed.records import Record
from seedbed.reporting.figures.interval_captions import band_name
from seedbed.reporting.text.formatting import x_axis_name
from seedbed.reporting.text.wording import curve_name
from seedbed.stats.curves.bands import Band, VisibleBand, each_band
from seedbed.stats.findings import Findings

# Long curves are thinned to about this many points in all, so that a report stays small enough to mail.
_POINTS_IN_ALL = 110_000
_FEWEST_POINTS_IN_A_CURVE = 10
_MOST_POINTS_IN_A_CURVE = 2000


class Thinning(NamedTuple):
    """How many points of a curve the page holds."""

    most_points: int

    @classmethod
    def sharing(cls, points: int, curves: int) -> "Thinning":
        """For so many curves to have about so many points between them."""
        fair_share = points // max(1, curves)
        return cls(max(_FEWEST_POINTS_IN_A_CURVE, min(_MOST_POINTS_IN_A_CURVE, fair_share)))

    def kept(self, length: int) -> np.ndarray:
        """Evenly spaced positions in a curve, its first and its last among them."""
        if length <= self.most_points:
            return np.arange(length)
        return np.linspace(0, length - 1, self.most_points).round().astype(int)


class ChartTrace(Record, frozen=True, omit_defaults=True):
    """One agent's band in a chart."""

    agent: str
    # Such as "n = 5".
    count: str
    # Such as "± one standard error".
    band_name: str
    x: list[float]
    mean: list[float]
    low: list[float]
    high: list[float]
    window: float | None
    thinned: bool
    # While runs train: how many stand behind each point.
    n: list[int] | None = None


class Chart(Record, frozen=True):
    """The curves of one tag on one env. `x_name` and `y` are the names of the axes."""

    env: str
    tag: str
    x_name: str
    y: str
    band_name: str
    traces: list[ChartTrace]


def charts(findings: Findings, is_live: bool = False) -> list[Chart]:
    """A chart for each env and tag that has curves."""
    thinning = Thinning.sharing(_POINTS_IN_ALL, len(list(each_band(findings.curves))))
    kind = findings.analysis.band
    found = []
    for env, by_tag in findings.curves.items():
        for tag, bands in by_tag.items():
            last_x = max(band.end for band in bands.values())
            traces = [_trace(agent, band, kind, thinning, last_x, is_live) for agent, band in bands.items()]
            x_name = x_axis_name(findings.analysis.x, next(iter(bands.values())).counter)
            name = band_name(kind, {findings.label(agent): band for agent, band in bands.items()})
            found.append(Chart(env, tag, x_name, curve_name(findings, env, tag), name, traces))
    return found


def _trace(agent: str, band: Band, kind: str, thinning: Thinning, last_x: float, is_live: bool) -> ChartTrace:
    """A level band is drawn from 0 to `last_x`."""
    shown = band.shown(kind)
    if band.is_level and last_x > 0:
        shown = VisibleBand(*(np.repeat(column, 2) for column in shown))._replace(x=np.array([0, last_x]))
    kept = thinning.kept(len(shown.x))
    return ChartTrace(
        agent=agent,
        count=band.count_text(),
        band_name=band_name(kind, {agent: band}),
        x=short_x(shown.x[kept]),
        mean=short_numbers(shown.mean[kept]),
        low=short_numbers(shown.low[kept]),
        high=short_numbers(shown.high[kept]),
        window=band.window,
        thinned=len(kept) < len(shown.x),
        n=shown.n[kept].tolist() if is_live else None,
    )


def short_numbers(values: np.ndarray) -> list[float]:
    """To six significant digits, which take half the room."""
    return [float(f"{value:.6g}") for value in values.tolist()]


def short_x(x: np.ndarray) -> list[float]:
    """Steps stay exact, and seconds go to the millisecond."""
    return x.round(3).tolist()
