"""Joins the files of one run that another tool wrote.

Each segment is judged by the tags that it shares with the history, and that have two or more steps there. Such a tag
continues if it goes on past its last step. It begins again if it goes on no later than its second step, or within the
first tenth of its range. Otherwise it resumes. The first of these that fits decides:

1. A purge marker above 0 drops the points at or past it, in all tags.
2. A tag resumes: from the first point that it replaces, all later points at or past that step are dropped, in all tags.
3. Tags begin again and none continues: the counter restarted, and `on_restart` chooses among the attempts.
4. The segment is appended. Tags that begin again while others continue are shifted by their own last step, unless
   `on_restart` is "latest" or "resume".

Any tag that was not shifted replaces its own points from its first new step on. Equal steps in a row are all kept.
A tag with another axis than the run's, such as seconds, judges no segment and is shifted only along that axis.
Of final episodes, the last set counts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from seedbed.errors import UserError, truncated_list
from seedbed.logs.axes import Counters, run_counter
from seedbed.logs.column_names import FINAL_EPISODE
from seedbed.logs.events.reader import Attachment, Log
from seedbed.logs.points import Points, StepColumn
from seedbed.logs.splitting import Segment, split_log

_MOST_WARNINGS = 20


@dataclass(frozen=True)
class Merged:
    """The one history that a run's logs make."""

    points: Points
    attachments: list[Attachment]
    # Damage, and all that was dropped or shifted.
    warnings: list[str]
    segments: int
    # First and last wall time of each stretch of time in which the points were written.
    wall_spans: list[tuple[float, float]]
    # If the logs are tables.
    step_column: StepColumn | None = None
    counters: Counters = field(default_factory=dict)
    # How often the step counter began.
    attempts: int = 1


def merge_logs(logs: Sequence[Log], on_restart: str | None = None, attempt: int = 0) -> Merged:
    """Merges a run's logs into one.

    :param logs: in the order of writing.
    :param on_restart: what to do if the step counter starts again: "offset", "latest", "longest", "resume" or
        "seeds". None makes it an error.
    :param attempt: with "seeds", the index of the one to keep.
    """
    columns = [log.step_column for log in logs if log.step_column and len(log.points)]
    if len({column.counter for column in columns if not column.is_converted}) > 1:
        listed = truncated_list(f"{log.path} has {log.step_column.name}" for log in logs if log.step_column)
        raise UserError(f"its tables count unlike things: {listed}. Import one of them, or set `step_column`.")
    streams: dict[str, list[Log]] = {}
    for log in logs:
        streams.setdefault(log.stream, []).append(log)
    first, *others = [_merge_stream(own, on_restart, attempt) for own in streams.values() or [[]]]
    if on_restart == "seeds" and any(each.attempts != first.attempts for each in others):
        raise UserError("on_restart: seeds: its tables hold unlike numbers of seeds. Import one of them.")
    return replace(
        first,
        points=Points.join([each.points for each in (first, *others)]),
        warnings=[warning for each in (first, *others) for warning in each.warnings],
        segments=max(each.segments for each in (first, *others)),
        wall_spans=first.wall_spans or next((each.wall_spans for each in others if each.wall_spans), []),
        step_column=next(iter(columns), None),
        counters=_counters(logs),
    )


def _counters(logs: Sequence[Log]) -> Counters:
    return {tag: counter for log in logs for tag, counter in log.counters.items()}


def _merge_stream(logs: Sequence[Log], on_restart: str | None, attempt: int) -> Merged:
    if len(logs) == 1 and _is_one_segment(log := logs[0]):
        segment = Segment(str(log.path), 0, log.points, log.attachments, purge_step=0)
        return Merged(
            log.points, log.attachments, list(log.warnings), 1, _wall_spans([segment], np.ones(len(log.points), bool))
        )
    warnings: list[str] = []
    points = Points.join([log.points for log in logs])
    counters = _counters(logs)
    own_axis = run_counter(points, counters)
    side_axes = {tag: counter for tag, counter in counters.items() if counter != own_axis}
    attempts = [_Attempt(side_axes)]
    points_read = 0
    for log in logs:
        if log.counts_from_zero and len(log.points) and attempts[-1].series and on_restart != "resume":
            attempts.append(_Attempt(side_axes))
        for segment in split_log(log, first_row=points_read):
            warnings += _add_segment(attempts, segment, on_restart)
        points_read += len(log.points)

    count = len(attempts)
    if on_restart == "seeds":
        attempts = attempts[attempt:][:1] or [_Attempt(side_axes)]
    elif count > 1:
        if on_restart is None:
            raise UserError(_ambiguity_message(attempts))
        attempts = _choose_attempts(attempts, on_restart, warnings)
    merged = _join(points, attempts, warnings)

    if len(warnings) > _MOST_WARNINGS:
        dropped = points_read - len(merged.points)
        summary = f"And {len(warnings) - _MOST_WARNINGS} more changes; {dropped} points were dropped in all."
        warnings = [*warnings[:_MOST_WARNINGS], summary]
    damage = [warning for log in logs for warning in log.warnings]
    return replace(merged, warnings=damage + warnings, attempts=count)


def _is_one_segment(log: Log) -> bool:
    """A quick test, which most logs pass."""
    steps = log.points.step
    return len(steps) > 0 and not log.purges and bool((steps[1:] >= steps[:-1]).all())


class _Relation(Enum):
    """How a tag's points in a new segment follow its earlier ones."""

    CONTINUES = auto()
    BEGINS_AGAIN = auto()
    RESUMES = auto()
    # The tag has fewer than two earlier steps to go by.
    UNKNOWN = auto()


class _Series(NamedTuple):
    """The points of one tag that stand so far: their rows among all points, and their steps, which never go down."""

    rows: np.ndarray
    steps: np.ndarray

    def first(self, count: int) -> "_Series":
        return _Series(self.rows[:count], self.steps[:count])

    def count_before(self, step: int) -> int:
        return int(np.searchsorted(self.steps, step))


@dataclass
class _Attempt:
    """What stands so far of the segments since the step counter last started."""

    # The tags whose steps count something else than the run's, such as seconds. They tell nothing about a resume.
    side_axes: Counters
    series: dict[str, _Series] = field(default_factory=dict)
    attachments: list[Attachment] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    # What a tag had logged each time that its own counter began again, while the others went on.
    earlier: dict[str, list[_Series]] = field(default_factory=dict)

    def shifted_series(self) -> Iterator[tuple[str | None, _Series, int]]:
        """Each series, after its side axis if it has one, and the steps that its tag had counted before it."""
        for tag, last in self.series.items():
            shift = 0
            for series in (*self.earlier.get(tag, []), last):
                if len(series.steps):
                    yield self.side_axes.get(tag), series, shift
                    shift += int(series.steps[-1])

    def count(self) -> int:
        return sum(len(series.rows) for _, series, _ in self.shifted_series())

    def highest_step(self, side_axis: str | None = None) -> int:
        ends = (int(series.steps[-1]) + shift for axis, series, shift in self.shifted_series() if axis == side_axis)
        return max(ends, default=0)

    def classify(self, tag: str, next_step: int) -> _Relation:
        if tag not in self.series:
            return _Relation.UNKNOWN
        steps = self.series[tag].steps
        if len(steps) == 0 or steps[0] == steps[-1]:
            return _Relation.UNKNOWN
        first, last = int(steps[0]), int(steps[-1])
        if next_step > last:
            return _Relation.CONTINUES
        second = steps[np.searchsorted(steps, first, side="right")]
        in_first_tenth = 10 * (next_step - first) <= last - first
        if next_step <= second or in_first_tenth:
            return _Relation.BEGINS_AGAIN
        return _Relation.RESUMES

    def first_replaced(self, next_steps: dict[str, int]) -> tuple[int, int]:
        """The row and the step of the earliest point that is replaced when these tags go on at these steps."""
        replaced = []
        for tag, next_step in next_steps.items():
            series = self.series[tag]
            index = series.count_before(next_step)
            replaced.append((int(series.rows[index]), int(series.steps[index])))
        return min(replaced)

    def cut(self, step: int, from_row: int = 0) -> int:
        """Drops the points at or past `step` that were written from that row on, and returns their count."""
        count_before = self.count()
        for tag, series in self.series.items():
            if tag in self.side_axes:
                continue
            written_earlier = int(np.searchsorted(series.rows, from_row))
            self.series[tag] = series.first(max(series.count_before(step), written_earlier))
        self.attachments = [attachment for attachment in self.attachments if attachment.step < step]
        return count_before - self.count()

    def shift_restarted(self, segment: Segment, next_steps: dict[str, int]) -> list[str]:
        """Keeps the points of tags that begin again at these steps, and has their new ones follow. Gives warnings."""
        warnings = []
        for tag, next_step in next_steps.items():
            old = self.series[tag]
            # A tag that only logs its last step again has not begun anew.
            if old.steps[old.count_before(next_step)] < old.steps[-1]:
                self.earlier.setdefault(tag, []).append(self.series.pop(tag))
                warnings.append(
                    f"{segment.name}: the tag {tag} goes back to step {next_step} while others go on, so its later "
                    f"points were shifted by {old.steps[-1]} steps. `on_restart: latest` keeps only those."
                )
        return warnings

    def append(self, segment: Segment, new_series: dict[str, _Series]) -> list[str]:
        """Adds a segment, whose tags each replace their own points from their first step on. Gives warnings."""
        self.segments.append(segment)
        self.attachments += segment.attachments
        warnings = []
        repeats = 0
        for tag, new in new_series.items():
            if tag not in self.series:
                self.series[tag] = new
                continue
            old = self.series[tag]
            kept = old.first(old.count_before(new.steps[0]))
            lost_steps = old.steps[len(kept.steps) :]
            if len(lost_steps) and lost_steps[0] < lost_steps[-1]:
                warnings.append(
                    f"{segment.name}: the tag {tag} goes back to step {new.steps[0]}, so its {len(lost_steps)} "
                    f"points at steps {lost_steps[0]} to {lost_steps[-1]} were dropped."
                )
            else:
                repeats += len(lost_steps)
            self.series[tag] = _Series(np.concatenate([kept.rows, new.rows]), np.concatenate([kept.steps, new.steps]))
        if repeats:
            warnings.append(f"{segment.name}: dropped {repeats} earlier points that it logs again at the same step.")
        return warnings


def _add_segment(attempts: list[_Attempt], segment: Segment, on_restart: str | None) -> list[str]:
    """Adds a segment to the last attempt, or begins a new attempt with it. Gives warnings about what that dropped."""
    attempt = attempts[-1]
    new_series = {}
    # For each relation, the tags that get it and their first steps in the segment.
    by_relation: dict[_Relation, dict[str, int]] = {relation: {} for relation in _Relation}
    side_restarts = {}
    for tag, rows in segment.points.rows_by_tag().items():
        new_series[tag] = _Series(rows + segment.first_row, segment.points.step[rows])
        first_step = int(new_series[tag].steps[0])
        relation = attempt.classify(tag, first_step)
        if tag not in attempt.side_axes:
            by_relation[relation][tag] = first_step
        elif relation == _Relation.BEGINS_AGAIN and attempt.side_axes[tag] != FINAL_EPISODE:
            side_restarts[tag] = first_step

    restarted = bool(by_relation[_Relation.BEGINS_AGAIN]) and not by_relation[_Relation.CONTINUES]
    resuming = by_relation[_Relation.RESUMES]
    if not resuming and restarted and on_restart == "resume":
        resuming = by_relation[_Relation.BEGINS_AGAIN]

    warnings = []
    if segment.purge_step:
        dropped = attempt.cut(segment.purge_step)
        if dropped:
            warnings.append(
                f"{segment.name}: its purge marker at step {segment.purge_step} dropped {dropped} earlier points."
            )
    elif resuming:
        row, step = attempt.first_replaced(resuming)
        dropped = attempt.cut(step, from_row=row)
        warnings.append(f"{segment.name}: resumes at step {step}, so {dropped} earlier points were dropped.")
    elif restarted:
        attempt = _Attempt(attempt.side_axes)
        attempts.append(attempt)
    elif on_restart not in ("latest", "resume"):
        warnings += attempt.shift_restarted(segment, by_relation[_Relation.BEGINS_AGAIN] | side_restarts)
    return warnings + attempt.append(segment, new_series)


def _ambiguity_message(attempts: list[_Attempt]) -> str:
    lines = ["the step counter starts again, so it is unclear what the run is."]
    for number, attempt in enumerate(attempts[:_MOST_WARNINGS], 1):
        parts = [segment.describe() for segment in attempt.segments if len(segment.points)]
        lines.append(f"  attempt {number}: {truncated_list(parts, 8)}")
    lines.append(
        "Choose with `on_restart:` in the import, or --on-restart: offset (join them, shifting the later steps), "
        "latest (keep the last attempt), longest (keep the one that got furthest) or resume (the later replaces "
        "the earlier from its first step on). If each attempt is a seed of its own, write `on_restart: seeds` in the "
        "import, or name the column that tells them apart with `split:`."
    )
    return "\n".join(lines)


def _choose_attempts(attempts: list[_Attempt], on_restart: str, warnings: list[str]) -> list[_Attempt]:
    """The attempts that `on_restart` keeps. Adds a warning for each other one."""
    if on_restart == "latest":
        kept = attempts[-1]
    elif on_restart == "longest":
        # Of attempts that got equally far, the latest wins.
        kept = max(reversed(attempts), key=_Attempt.highest_step)
    else:
        return attempts
    for attempt in attempts:
        if attempt is not kept:
            name = attempt.segments[0].name
            warnings.append(f"on_restart: {on_restart} dropped the attempt of {attempt.count()} points in {name}.")
    return [kept]


def _join(points: Points, attempts: list[_Attempt], warnings: list[str]) -> Merged:
    """Keeps the points that stand, and shifts each attempt past those before it. Adds a warning for each shift."""
    if len(attempts) > 1 or attempts[0].earlier:
        points = replace(points, step=points.step.copy())
    kept = np.zeros(len(points), bool)
    attachments: list[Attachment] = []
    # By side axis, and under None for the run's own.
    shifts = dict.fromkeys([None, *attempts[0].side_axes.values()], 0)
    for attempt in attempts:
        for axis, series, own_shift in attempt.shifted_series():
            if axis == FINAL_EPISODE:
                kept[series.rows] = attempt is attempts[-1]  # Training went on after any others.
                continue
            kept[series.rows] = True
            if shifts[axis] + own_shift:
                points.step[series.rows] += shifts[axis] + own_shift
        if shift := shifts[None]:
            attachments += [replace(attachment, step=attachment.step + shift) for attachment in attempt.attachments]
            warnings.append(f"{attempt.segments[0].name}: on_restart: offset shifted this attempt by {shift} steps.")
        else:
            attachments += attempt.attachments
        for axis in shifts:
            shifts[axis] += attempt.highest_step(axis)

    segments = [segment for attempt in attempts for segment in attempt.segments if len(segment.points)]
    if not kept.all():
        points = points.take(kept)
    return Merged(points, attachments, warnings, len(segments), _wall_spans(segments, kept))


def _wall_spans(segments: list[Segment], kept: np.ndarray) -> list[tuple[float, float]]:
    spans = []
    for segment in segments:
        times = segment.points.wall_time
        is_kept = kept[segment.first_row : segment.first_row + len(times)]
        times = times[is_kept & (times > 0)]
        if len(times):
            spans.append((float(times.min()), float(times.max())))
    # Files that were written side by side share their time.
    joined: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined
