"""Series of a bounded size, so that a refresh costs the same however long the runs are."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seedbed.logs.points import Points
from seedbed.stats.curves.joining import Curve, divide, run_curve
from seedbed.stats.runs.series import Scalars, Series

# A series of up to so many points is kept as it is, and a longer one as half to all as many means.
MOST_POINTS = 1024


class RunningCurve:
    """One tag's points so far. Beyond `MOST_POINTS`, it keeps the mean of each group of consecutive steps.

    Groups are of one size, so that a mean of their means is that of the points. The first and the last step stay by
    themselves, so that the curve spans the same steps.
    """

    def __init__(self) -> None:
        self.group_size = 1
        self._count = 0
        # The points that are in no group yet. More may come at the last step, so that is always among them.
        self._loose: list[Curve] = []
        self._loose_count = 0
        self._grouped_steps = 0
        # For each group: the sum and the number of its steps, and the same of its finite values.
        self._totals = np.zeros((4, 0))

    def add(self, steps: np.ndarray, values: np.ndarray) -> None:
        vars(self).pop("_means", None)
        self._loose.append(Curve(steps, values))
        self._count += len(steps)
        self._loose_count += len(steps)
        if self._loose_count > MOST_POINTS:
            self._group()

    def series(self) -> Series:
        if self._count <= MOST_POINTS:
            return Series(self._count, lambda: [self._joined()])
        return _GroupedSeries(self._count, lambda: [self._means], self)

    def _joined(self) -> Curve:
        if len(self._loose) > 1:
            self._loose = [Curve(*map(np.concatenate, zip(*self._loose, strict=True)))]
        return self._loose[0]

    @cached_property
    def _means(self) -> Curve:
        self._group()
        step_sums, steps, sums, counts = self._totals
        last = run_curve(*self._joined())
        x = np.rint(step_sums / steps).astype(np.int64)
        return Curve(np.append(x, last.x), np.append(divide(sums, counts), last.values))

    def _group(self) -> None:
        loose = self._joined()
        is_last = loose.x == loose.x.max()
        if is_last.all():
            return
        self._loose, self._loose_count = [Curve(loose.x[is_last], loose.values[is_last])], int(is_last.sum())
        steps, values = run_curve(loose.x[~is_last], loose.values[~is_last])
        positions = self._grouped_steps + np.arange(len(steps))
        self._grouped_steps += len(steps)
        growth = 1
        while self._grouped_steps > MOST_POINTS * self.group_size * growth:
            growth *= 2
        self.group_size *= growth
        # Rounding up leaves the first alone.
        groups = np.append(-(-np.arange(self._totals.shape[1]) // growth), -(-positions // self.group_size))
        known = ~np.isnan(values)
        totals = np.hstack([self._totals, [steps, np.ones(len(steps)), np.where(known, values, 0.0), known]])
        self._totals = np.array([np.bincount(groups, row) for row in totals])


@dataclass(frozen=True)
class _GroupedSeries(Series):
    """`count` is of the points that were logged, and `chunks` gives their groups."""

    source: RunningCurve

    def curve(self, smooth: int = 1) -> Curve:
        return run_curve(*self.whole(), round(smooth / self.source.group_size))

    def last_values(self, count: int) -> np.ndarray:
        return self.whole().values[-count // self.source.group_size :]

    def steps_before(self, later: Series | None) -> Iterator[np.ndarray]:
        steps = self.whole().x
        yield steps[: max(1, np.searchsorted(steps, later.first()[0]))] if later else steps


class RunningScalars:
    """All of a run's series so far.

    :param with_times: also keeps the wall times, from which another tool's logs get their curves by seconds.
    """

    def __init__(self, with_times: bool) -> None:
        self._with_times = with_times
        self._values: dict[str, RunningCurve] = defaultdict(RunningCurve)
        self._times: dict[str, RunningCurve] = defaultdict(RunningCurve)

    def add(self, points: Points) -> None:
        for tag, rows in points.rows_by_tag().items():
            self._values[tag].add(points.step[rows], points.value[rows])
            if self._with_times:
                self._times[tag].add(points.step[rows], points.wall_time[rows])

    def scalars(self) -> Scalars:
        return _SummarisedScalars(self._time_blocks, self._values)

    def _time_blocks(self) -> Iterator[Points]:
        for tag, curve in self._times.items():
            steps, times = curve.series().whole()
            yield Points.of([tag], np.zeros(len(steps)), steps, times, np.full(len(steps), np.nan))


@dataclass(frozen=True)
class _SummarisedScalars(Scalars):
    """Its `blocks` have only wall times."""

    curves: dict[str, RunningCurve]

    @cached_property
    def series(self) -> dict[str, Series]:
        return {tag: curve.series() for tag, curve in self.curves.items()}
