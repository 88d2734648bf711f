"""A run's logged values by tag. A long series stays on disk, and is read a chunk at a time for each question."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seedbed.logs.points import Points, PointSource
from seedbed.logs.sorting import sorted_records
from seedbed.stats.curves.joining import Curve, divide, run_curve, trailing_mean

# A series of more points is not held in memory.
_MOST_POINTS = 200_000
# The curve of such a series is averaged down to about this many.
_THINNED_POINTS = 50_000
_BLOCK_POINTS = 100_000
# The years 2001 and 2286. Other wall times are no dates: some tools count from the run's start, or in milliseconds.
_EARLIEST_TIME = 1e9
_LATEST_TIME = 1e10
_RECORD = np.dtype([("step", np.int64), ("position", np.int64), ("value", np.float64)])


class SeriesSummary(NamedTuple):
    """What one pass over a series tells."""

    lowest_step: int
    highest_step: int
    # Of the point that was logged last.
    last_step: int
    is_in_order: bool
    not_finite: int
    # The lowest and the highest finite value. Empty if there is none.
    extremes: list[float]


@dataclass(frozen=True)
class Series:
    """The points of one tag, of which there is at least one. Its *curve* has the mean of the values at each step."""

    count: int
    # Gives the steps and values in the order of logging, in chunks that are not empty.
    chunks: Callable[[], Iterable[Curve]]

    @classmethod
    def read(cls, chunks: Callable[[], Iterable[Curve]]) -> "Series | None":
        """Counts the points, and keeps them in memory if they are few. None if there are none."""
        count, kept = 0, []
        for chunk in chunks():
            count += len(chunk.x)
            if count <= _MOST_POINTS:
                kept.append(chunk)
        if count == 0:
            return None
        return cls(count, kept.copy if count <= _MOST_POINTS else chunks)

    def first(self) -> tuple[int, float]:
        """The step and the value that were logged first."""
        steps, values = next(iter(self.chunks()))
        return int(steps[0]), float(values[0])

    def whole(self) -> Curve:
        """All the steps and values at once."""
        return _joined(self.chunks())

    @cached_property
    def summary(self) -> SeriesSummary:
        lowest, highest, extremes = [], [], []
        last_step, is_in_order, not_finite = -np.inf, True, 0
        for steps, values in self.chunks():
            lowest.append(int(steps.min()))
            highest.append(int(steps.max()))
            is_in_order &= bool(steps[0] >= last_step and (steps[1:] >= steps[:-1]).all())
            last_step = steps[-1]
            finite = values[np.isfinite(values)]
            not_finite += len(values) - len(finite)
            if len(finite):
                extremes += [float(finite.min()), float(finite.max())]
        if extremes:
            extremes = [min(extremes), max(extremes)]
        return SeriesSummary(min(lowest), max(highest), int(last_step), is_in_order, not_finite, extremes)

    def last_values(self, count: int) -> np.ndarray:
        """The `count` values that were logged last."""
        skipped = self.count - count
        kept = []
        for _, values in self.chunks():
            if skipped < len(values):
                kept.append(values[max(skipped, 0) :])
            skipped -= len(values)
        return np.concatenate(kept)

    def steps_before(self, later: "Series | None") -> Iterator[np.ndarray]:
        """The first steps, which a series lacks that began later and has been logged with this one since."""
        missing = self.count - (later.count if later else 0)
        for steps, _ in self.chunks():
            if missing > 0:
                yield steps[:missing]
            missing -= len(steps)

    def values_at_last_step(self) -> np.ndarray:
        last_step = self.summary.last_step
        return np.concatenate([values[steps == last_step] for steps, values in self.chunks()])

    def interpolated(self, step: float) -> float:
        """The curve's value at a step within its range."""
        before: list[Curve] = []
        for piece in self.pieces():
            if piece.x[-1] >= step:
                break
            before = [piece]
        return float(np.interp(step, *_joined([*before, piece])))

    def pieces(self) -> Iterator[Curve]:
        """The curve with every step, in pieces that are not empty and follow each other."""
        if self.count <= _MOST_POINTS:
            yield run_curve(*self.whole())
            return
        steps, sums, counts = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
        for chunk in self._chunks_by_step():
            # A chunk's last step is held back, since the next chunk may have more values at it.
            finite = np.isfinite(chunk.values)
            steps = np.concatenate([steps[-1:], chunk.x])
            starts = np.flatnonzero(np.diff(steps, prepend=steps[0] - 1))
            steps = steps[starts]
            sums = np.add.reduceat(np.concatenate([sums[-1:], np.where(finite, chunk.values, 0.0)]), starts)
            counts = np.add.reduceat(np.concatenate([counts[-1:], finite]), starts)
            if len(steps) > 1:
                yield Curve(steps[:-1], divide(sums[:-1], counts[:-1]))
        yield Curve(steps[-1:], divide(sums[-1:], counts[-1:]))

    def curve(self, smooth: int = 1) -> Curve:
        """The curve as tables and figures have it: thinned if it is long, and with a trailing mean of so many steps."""
        if self.count <= _MOST_POINTS:
            return run_curve(*self.whole(), smooth)
        (steps, means), group_size = self._thinned
        return Curve(steps, trailing_mean(means, round(smooth / group_size)))

    @cached_property
    def _thinned(self) -> tuple[Curve, int]:
        """The mean step and value of each group of consecutive points of the curve, and the size of those groups.

        Groups are of one size, so that a mean of their means is that of the points. The first and the last point stay
        by themselves, so that the curve spans the same steps.
        """
        length = sum(len(piece.x) for piece in self.pieces())
        if length <= _MOST_POINTS:
            return _joined(self.pieces()), 1
        size = -(-length // _THINNED_POINTS)
        last_group = (length - 3) // size + 2
        totals = np.zeros((4, last_group + 1))
        start = 0
        for steps, values in self.pieces():
            positions = np.arange(start, start + len(steps))
            groups = np.where(positions == length - 1, last_group, (positions - 1) // size + 1)
            known = ~np.isnan(values)
            for total, weights in zip(totals, (steps, None, np.where(known, values, 0.0), known), strict=True):
                total[groups[0] : groups[-1] + 1] += np.bincount(groups - groups[0], weights)
            start += len(steps)
        step_sums, sizes, sums, counts = totals
        return Curve((step_sums / sizes).round().astype(np.int64), divide(sums, counts)), size

    def _chunks_by_step(self) -> Iterable[Curve]:
        if self.summary.is_in_order:
            return self.chunks()
        records = sorted_records(self._records(), ["step", "position"], Path(tempfile.gettempdir()))
        return (Curve(block["step"], block["value"]) for block in records)

    def _records(self) -> Iterator[np.ndarray]:
        start = 0
        for steps, values in self.chunks():
            yield np.rec.fromarrays([steps, np.arange(start, start + len(steps)), values], _RECORD)
            start += len(steps)


class _Scan(NamedTuple):
    series: dict[str, Series]
    times: list[float]
    points_in_memory: int


@dataclass(frozen=True)
class Scalars:
    """All of a run's series. They are read in one pass, when the first is asked for."""

    # Gives the run's points in blocks, anew for each call.
    blocks: Callable[[], Iterable[Points]]

    @classmethod
    def of(cls, source: PointSource) -> "Scalars":
        return cls(partial(source.blocks, _BLOCK_POINTS))

    @classmethod
    def none(cls) -> "Scalars":
        return cls(list)

    @property
    def series(self) -> dict[str, Series]:
        """By tag."""
        return self._scan.series

    @property
    def first_and_last_time(self) -> list[float]:
        """Of the wall times that are dates. Empty if none is."""
        return self._scan.times

    @property
    def points_in_memory(self) -> int:
        return self._scan.points_in_memory

    @cached_property
    def _scan(self) -> _Scan:
        counts: dict[str, int] = {}
        chunks: dict[str, list[Curve]] = {}
        times = []
        for block in self.blocks():
            counts |= {tag: 0 for tag in block.tags if tag not in counts}
            for tag, rows in block.rows_by_tag().items():
                counts[tag] += len(rows)
                if counts[tag] <= _MOST_POINTS:
                    chunks.setdefault(tag, []).append(Curve(block.step[rows], block.value[rows]))
                else:
                    chunks.pop(tag, None)
            dates = block.wall_time[(block.wall_time > _EARLIEST_TIME) & (block.wall_time < _LATEST_TIME)]
            if len(dates):
                times += [float(dates.min()), float(dates.max())]

        series = {}
        for tag, count in counts.items():
            if tag in chunks:
                series[tag] = Series(count, [_joined(chunks.pop(tag))].copy)
            elif count:
                series[tag] = Series(count, partial(_chunks_of_tag, self.blocks, tag))
        if times:
            times = [min(times), max(times)]
        return _Scan(series, times, sum(min(count, _MOST_POINTS) for count in counts.values()))


def _chunks_of_tag(blocks: Callable[[], Iterable[Points]], tag: str) -> Iterator[Curve]:
    for block in blocks():
        steps, values = block.series(tag)
        if len(steps):
            yield Curve(steps, values)


def _joined(chunks: Iterable[Curve]) -> Curve:
    steps, values = zip(*chunks, strict=True)
    if len(steps) == 1:
        return Curve(steps[0], values[0])
    return Curve(np.concatenate(steps), np.concatenate(values))
