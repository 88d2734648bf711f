"""A band: the mean curve of several runs, with its interval."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from seedbed.metrics import Scale
from seedbed.stats.curves.band_method import band_limits
from seedbed.stats.curves.joining import Curve, align, describe, shared_range
from seedbed.stats.inference.bounds import EnvSample, ObservedRange
from seedbed.stats.inference.caveats import Method
from seedbed.stats.inference.intervals import estimate


class VisibleBand(NamedTuple):
    """The part of a band that figures show."""

    x: np.ndarray
    n: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass
class Band:
    """One agent's runs on one env and tag, joined."""

    x: np.ndarray
    # Columns beside x, by name. `n`, `mean`, `low` and `high` are always among them.
    statistics: dict[str, np.ndarray]
    # Where the shortest run ends; a figure's line and band end there too.
    end: float
    runs: int
    interpolated: bool
    count_note: str = ""
    single_runs: list[Curve] = field(default_factory=list)
    start: float = -np.inf
    # Of `low` and `high`, at every x.
    method: Method | None = None
    # Whether its one point is a fixed policy's, which holds at every x.
    is_level: bool = False
    # The width in x over which each run's points were averaged, if they were.
    window: float | None = None
    # The lowest and the highest value of any run, up to `end`.
    value_range: tuple[float, float] | None = None
    # What x counts, such as "Epoch", if it is neither env steps nor seconds.
    counter: str | None = None

    @classmethod
    def of(
        cls,
        curves: list[Curve],
        interval: str,
        count_note: str = "",
        keep_runs: bool = False,
        scale: Scale | None = None,
        seen: ObservedRange | None = None,
        fixed_episodes: int | None = None,
        end: float | None = None,
    ) -> "Band":
        """Joins a curve of each run. `keep_runs` keeps the curves too, for figures that draw them.

        No curve may pass the bounds of `scale`. `seen` and `fixed_episodes` are as the table of scores has them.
        Without an `end`, the band ends with the shortest run.
        """
        scale = scale or Scale()
        aligned = align(curves)
        start, shortest = shared_range(curves)
        end = shortest if end is None else end
        limits = None
        if fixed_episodes is None:
            limits = band_limits(aligned.values[:, aligned.x <= end], interval, scale, seen)
        statistics = describe(aligned.values, interval, scale, limits)
        band = cls(aligned.x, statistics, end, len(curves), aligned.interpolated, count_note)
        if limits is not None:
            band.method = Method.GAFFKE
        elif len(curves) > 1:
            band.method = Method.PERCENTILE if interval == "percentile" else Method.T
        if fixed_episodes is not None and statistics["n"].tolist() == [len(curves)]:
            found = estimate([EnvSample(aligned.values[:, 0], scale, seen, fixed_episodes)], "mean", interval)
            statistics["low"][0], statistics["high"][0], band.method = found.low, found.high, found.method
        band.value_range = value_range_of(aligned.values[:, aligned.x <= end])
        if keep_runs:
            band.single_runs = list(curves)
        # Runs end their first episodes at unlike steps, and until the last has, the mean is of a biased few.
        if aligned.interpolated and start < end:
            band.start = start
        return band

    def shown(self, kind: str = "ci") -> VisibleBand:
        """The band from `start` to `end`. `kind` is a value of `analysis.band`."""
        inside = (self.x >= self.start) & (self.x <= self.end)
        columns = self.x, self.statistics["n"], self.statistics["mean"], *self._edges(kind)
        return VisibleBand(*(column[inside] for column in columns))

    def _edges(self, kind: str) -> tuple[np.ndarray, np.ndarray]:
        statistics = self.statistics
        if kind == "ci":
            return statistics["low"], statistics["high"]
        if kind == "range":
            return statistics["min"], statistics["max"]
        half_width = statistics["std"] if kind == "sd" else self.standard_errors()
        return statistics["mean"] - half_width, statistics["mean"] + half_width

    def standard_errors(self) -> np.ndarray:
        return self.statistics["std"] / np.sqrt(np.maximum(self.statistics["n"], 1))

    def count_text(self) -> str:
        """Says how many runs stand behind the line, for a legend: "n = 5", or "n = 3 to 5"."""
        counts = self.shown().n
        fewest = int(counts[counts > 0].min(initial=self.runs))
        if fewest == self.runs:
            return f"n = {self.count_note or self.runs}"
        if self.count_note:
            return f"n = {self.count_note}; {fewest} in places"
        return f"n = {fewest} to {self.runs}"


def value_range_of(values: np.ndarray) -> tuple[float, float] | None:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if len(finite) else None


# By env, then tag, then agent.
Bands = dict[str, dict[str, dict[str, Band]]]


def each_band(bands: Bands) -> Iterator[tuple[str, str, str, Band]]:
    """The env, agent, tag and band of each entry."""
    for env, by_tag in bands.items():
        for tag, by_agent in by_tag.items():
            for agent, band in by_agent.items():
                yield env, agent, tag, band
