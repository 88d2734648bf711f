"""The first screen: for each env, a ranking of the agents whose rows show their runs, estimate and interval."""

import math
from enum import Enum
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from seedbed.reporting.figures.palette import line_styles
from seedbed.reporting.html.colours import PageColour, page_colour
from seedbed.reporting.text.formatting import with_interval
from seedbed.reporting.text.headline import BEST_MARK, CLOSE_MARK
from seedbed.reporting.text.wording import axis_name, capitalised, normalised_name
from seedbed.stats.findings import Findings
from seedbed.stats.inference.score_sets import ALL
from seedbed.stats.inference.standings import Standing
from seedbed.stats.tables import SummaryRow, ranking_statistic

_ABOUT_IQM = "IQM: the mean of the middle half of all runs, where each env's range counts as 0 to 1."
_MOST_DOTS = 60
# How far an axis reaches past the runs for an interval's sake, as a share of their span.
_MOST_OVERHANG = 0.5
# In pixels from a row's middle, so that equal scores do not hide each other.
_DOT_OFFSETS = (0, -4, 4, -7, 7)


class Placing(Enum):
    """How an agent stands to the best."""

    BEST = (BEST_MARK, "best")
    LEADING = (CLOSE_MARK, "cannot be told from the best")
    NOT_COMPARABLE = ("⊘", "not comparable with the best")

    def __init__(self, symbol: str, meaning: str) -> None:
        self.symbol = symbol
        self.meaning = meaning


class Dot(NamedTuple):
    """A run. Here and below, a position along the axis is in percent of its width."""

    x: float
    offset: int
    diverged: bool


class Bar(NamedTuple):
    """An interval, as far as it lies on the axis."""

    low: float
    high: float
    is_cut_below: bool
    is_cut_above: bool


class ScoreboardRow(NamedTuple):
    """An agent on an env."""

    label: str
    colour: PageColour
    mark: Placing | None
    value: str
    interval: str
    n: int
    # Such as "n = 4 of 5, 1 failed". Empty if every run counts and none diverged.
    remark: str
    dots: list[Dot]
    # None without a score.
    x: float | None
    bar: Bar | None

    @property
    def leads(self) -> bool:
        return self.mark in (Placing.BEST, Placing.LEADING)


class Scoreboard(NamedTuple):
    """An env's agents, or those across envs, the best first."""

    title: str
    axis_name: str
    statistic: str
    # Each position's label.
    ticks: dict[float, str]
    rows: list[ScoreboardRow]
    explanation: str = ""


class _Axis(NamedTuple):
    low: float
    high: float

    @classmethod
    def spanning(cls, runs: np.ndarray, interval_ends: list[float]) -> "_Axis":
        """The interval of two seeds can be so wide that it would squeeze all runs into one spot."""
        if not len(runs):
            return cls(0, 1)
        span = float(np.ptp(runs)) or abs(float(runs[0])) or 1
        overhang = _MOST_OVERHANG * span
        ends = np.clip([*runs, *interval_ends], runs.min() - overhang, runs.max() + overhang)
        low, high = float(np.nanmin(ends)), float(np.nanmax(ends))
        if math.isclose(low, high):
            return cls(low - overhang, high + overhang)
        return cls(low, high)

    def position(self, value: float) -> float:
        return round(100 * float(np.clip((value - self.low) / (self.high - self.low), 0, 1)), 1)

    def ticks(self) -> dict[float, str]:
        values = MaxNLocator(nbins=3, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        return {self.position(value): f"{value:z,.10g}" for value in values if self.low <= value <= self.high}


def scoreboards(findings: Findings) -> list[Scoreboard]:
    """The present metric across envs, if those are several, and then on each env."""
    envs = list(findings.sets.by_env)
    if len(findings.sets.shared_envs) > 1:
        envs.insert(0, ALL)
    colours = {agent: page_colour(style.colour) for agent, style in line_styles(findings).items()}
    return [_scoreboard(findings, env, colours) for env in envs]


def _scoreboard(findings: Findings, env: str, colours: dict[str, PageColour]) -> Scoreboard:
    sets, places = findings.sets, findings.standings.on(env)
    estimates = {row.agent: row for row in findings.tables.summary_of(env, ranking_statistic(env)).itertuples()}
    runs = {agent: np.concatenate(sets.scores_of(env, agent)) for agent in estimates}
    interval_ends = [end for row in estimates.values() for end in (row.low, row.high)]
    axis = _Axis.spanning(np.concatenate([[], *runs.values()]), interval_ends)

    rows = []
    for agent in dict.fromkeys([*places.ranking, *estimates]):
        estimate, count = estimates[agent], sets.count(env, agent)
        diverged = np.concatenate([sets.diverged[name, agent] for name in sets.envs_of(env)])
        value, _, interval = with_interval(estimate.value, estimate.low, estimate.high).partition(" ")
        row = ScoreboardRow(
            label=findings.label(agent),
            colour=colours[agent],
            mark=_mark(places, agent),
            value=value,
            interval=interval,
            n=count.n,
            remark=sets.count_text(env, agent) if count.note else "",
            dots=_dots(axis, runs[agent], diverged),
            x=axis.position(estimate.value) if count.n else None,
            bar=_bar(axis, estimate),
        )
        rows.append(row)
    if env == ALL:
        title = f"Across {len(sets.shared_envs)} envs"
        return Scoreboard(title, capitalised(normalised_name(findings)), "IQM", axis.ticks(), rows, _ABOUT_IQM)
    return Scoreboard(findings.label(env), axis_name(findings, env), "Mean", axis.ticks(), rows)


def _mark(places: Standing, agent: str) -> Placing | None:
    if agent in places.not_comparable:
        return Placing.NOT_COMPARABLE
    if agent not in places.leading:
        return None
    if agent in places.best:
        return Placing.BEST
    return Placing.LEADING


def _dots(axis: _Axis, runs: np.ndarray, diverged: np.ndarray) -> list[Dot]:
    """Very many runs are shown by evenly spaced ranks, with the worst and the best."""
    ranks = np.linspace(0, len(runs) - 1, min(len(runs), _MOST_DOTS)).round().astype(int)
    shown = np.argsort(runs)[ranks]
    return [
        Dot(axis.position(runs[run]), _DOT_OFFSETS[at % len(_DOT_OFFSETS)], bool(diverged[run]))
        for at, run in enumerate(shown)
    ]


def _bar(axis: _Axis, estimate: SummaryRow) -> Bar | None:
    if not estimate.high > estimate.low:
        return None
    low, high = estimate.low, estimate.high
    return Bar(axis.position(low), axis.position(high), low < axis.low, high > axis.high)
