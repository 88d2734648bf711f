"""Joins the files of one run that another tool wrote. docs/imports.md gives the rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from seedbed.errors import UserError, some
from seedbed.logs.events.reader import Attachment, Log
from seedbed.logs.points import Points

ON_RESTART = ("offset", "latest", "longest", "resume")
MAX_SEGMENTS = 10_000
_MOST_NOTES = 20


class TooManySegmentsError(UserError):
    pass


@dataclass
class Merged:
    points: Points
    attachments: list[Attachment]
    # Damage, and all that was dropped or shifted.
    notes: list[str]
    segments: int
    # First and last wall time of what each segment contributes.
    wall_spans: list[tuple[float, float]]


@dataclass
class _Segment:
    name: str
    # `first` numbers its points among those of all files, in the order of writing.
    first: int
    points: Points
    attachments: list[Attachment]
    purge_step: int

    def describe(self) -> str:
        steps = self.points.step
        return f"{self.name}: steps {steps.min()} to {steps.max()}"


@dataclass
class _Attempt:
    """What stands so far. Each tag has its points' numbers and their steps, which never go down."""

    tags: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    attachments: list[Attachment] = field(default_factory=list)
    segments: list[_Segment] = field(default_factory=list)

    def count(self) -> int:
        return sum(len(rows) for rows, _ in self.tags.values())

    def highest_step(self) -> int:
        return max((int(steps[-1]) for _, steps in self.tags.values() if len(steps)), default=0)

    def judge(self, tag: str, again_at: int) -> str | None:
        steps = self.tags[tag][1] if tag in self.tags else np.zeros(0)
        if not len(steps) or steps[0] == steps[-1]:
            return None
        first, last, second = int(steps[0]), int(steps[-1]), steps[np.searchsorted(steps, steps[0], side="right")]
        if again_at > last:
            return "continues"
        return "begins again" if again_at <= second or 10 * (again_at - first) <= last - first else "resumes"

    def first_replaced(self, starts: dict[str, int]) -> tuple[int, int]:
        """Number and step of the earliest point that these tags replace."""
        places = [(self.tags[tag], np.searchsorted(self.tags[tag][1], start)) for tag, start in starts.items()]
        return min((int(rows[at]), int(steps[at])) for (rows, steps), at in places)

    def cut(self, step: int, written_from: int = 0) -> int:
        """Drops the points at or past `step` that were written from that number on. Gives their count."""
        before = self.count()
        for tag, (rows, steps) in self.tags.items():
            keep = max(np.searchsorted(steps, step), np.searchsorted(rows, written_from))
            self.tags[tag] = rows[:keep], steps[:keep]
        self.attachments = [attachment for attachment in self.attachments if attachment.step < step]
        return before - self.count()

    def append(self, segment: _Segment, rows_by_tag: dict[str, np.ndarray]) -> Iterator[str]:
        self.segments.append(segment)
        self.attachments += segment.attachments
        repeats = 0
        for tag, own in rows_by_tag.items():
            new_rows, new_steps = own + segment.first, segment.points.step[own]
            if tag not in self.tags:
                self.tags[tag] = new_rows, new_steps
                continue
            rows, steps = self.tags[tag]
            keep = np.searchsorted(steps, new_steps[0])
            if keep < len(steps) and steps[keep] < steps[-1]:
                yield (
                    f"{segment.name}: the tag {tag} goes back to step {new_steps[0]}, so its {len(steps) - keep} "
                    f"points at steps {steps[keep]} to {steps[-1]} were dropped."
                )
            else:
                repeats += len(steps) - keep
            self.tags[tag] = np.concatenate([rows[:keep], new_rows]), np.concatenate([steps[:keep], new_steps])
        if repeats:
            yield f"{segment.name}: dropped {repeats} earlier points that it logs again at the same step."


def _segments(log: Log, first: int) -> Iterator[_Segment]:
    """Splits a file at each purge marker, and wherever a tag's step goes down within a segment."""
    points = log.points
    falls: list[tuple[int, int]] = []
    for rows in points.rows_by_tag().values():
        at = np.flatnonzero(points.step[rows[1:]] < points.step[rows[:-1]])
        falls += zip(rows[at + 1].tolist(), rows[at].tolist(), strict=True)
    marks: list[tuple[int, int, int, int | None]] = [
        (int(np.searchsorted(log.offsets, offset)), offset, step, None) for offset, step in log.purges if step > 0
    ]
    marks += [(row, int(log.offsets[row]), 0, before) for row, before in falls]
    starts = [(0, 0, 0)]
    for row, offset, purge_step, before in sorted(marks, key=lambda mark: mark[1]):
        if before is None or before >= starts[-1][0]:
            starts.append((row, offset, purge_step))
        if len(starts) > MAX_SEGMENTS:
            raise TooManySegmentsError(
                f"{log.path}: steps go back over {MAX_SEGMENTS:,} times, last in {points.tags[points.tag[row - 1]]}. "
                "This is no single run. Pick the tags that are one with `seedbed merge --tags`."
            )
    attached = np.searchsorted([attachment.offset for attachment in log.attachments], [start[1] for start in starts])
    ends = zip([*(start[0] for start in starts[1:]), len(points)], [*attached[1:], len(log.attachments)], strict=True)
    for number, ((row, _, purge_step), at, (end, until)) in enumerate(zip(starts, attached, ends, strict=True), 1):
        name = f"{log.path} (part {number})" if starts[-1][0] > 0 else str(log.path)
        yield _Segment(name, first + row, points.take(slice(row, end)), log.attachments[at:until], purge_step)


def merge_logs(logs: Sequence[Log], on_restart: str | None = None) -> Merged:
    """`logs` are in the order of writing."""
    notes: list[str] = []
    attempts, first = [_Attempt()], 0
    for log in logs:
        for segment in _segments(log, first):
            notes += _add(attempts, segment, on_restart)
        first += len(log.points)
    if len(attempts) > 1 and on_restart is None:
        raise UserError(_ambiguous(attempts))
    if len(attempts) > 1 and on_restart in ("latest", "longest"):
        kept = attempts[-1] if on_restart == "latest" else max(reversed(attempts), key=_Attempt.highest_step)
        notes += [
            f"on_restart: {on_restart} dropped the attempt of {each.count()} points in {each.segments[0].name}."
            for each in attempts
            if each is not kept
        ]
        attempts = [kept]
    merged = _join(Points.join([log.points for log in logs]), attempts, notes)
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [
            f"And {len(notes) - _MOST_NOTES} more changes; {first - len(merged.points)} points were dropped in all."
        ]
    notes[:0] = [warning for log in logs for warning in log.warnings]
    return merged


def _add(attempts: list[_Attempt], segment: _Segment, on_restart: str | None) -> Iterator[str]:
    attempt, rows_by_tag = attempts[-1], segment.points.rows_by_tag()
    verdicts: dict[str | None, dict[str, int]] = {}
    for tag, rows in rows_by_tag.items():
        start = int(segment.points.step[rows[0]])
        verdicts.setdefault(attempt.judge(tag, start), {})[tag] = start
    restarted = "begins again" in verdicts and "continues" not in verdicts
    if segment.purge_step:
        if dropped := attempt.cut(segment.purge_step):
            yield f"{segment.name}: its purge marker at step {segment.purge_step} dropped {dropped} earlier points."
    elif "resumes" in verdicts or (restarted and on_restart == "resume"):
        written_from, step = attempt.first_replaced(verdicts.get("resumes") or verdicts["begins again"])
        dropped = attempt.cut(step, written_from)
        yield f"{segment.name}: resumes at step {step}, so {dropped} earlier points were dropped."
    elif restarted:
        attempts.append(attempt := _Attempt())
    yield from attempt.append(segment, rows_by_tag)


def _ambiguous(attempts: list[_Attempt]) -> str:
    lines = ["the step counter starts again, so it is unclear what the run is."]
    for number, attempt in enumerate(attempts[:_MOST_NOTES], 1):
        parts = [segment.describe() for segment in attempt.segments if len(segment.points)]
        lines.append(f"  attempt {number}: {some(parts, 8)}")
    return "\n".join(
        [
            *lines,
            "Choose with `on_restart:` in the import, or --on-restart: offset (join them, shifting the later steps), "
            "latest (keep the last attempt), longest (keep the one that got furthest) or resume (the later replaces "
            "the earlier from its first step on).",
        ]
    )


def _join(points: Points, attempts: list[_Attempt], notes: list[str]) -> Merged:
    kept = np.zeros(len(points), bool)
    steps = points.step.copy() if len(attempts) > 1 else points.step
    attachments, spans, shift = [], [], 0
    for attempt in attempts:
        for rows, _ in attempt.tags.values():
            kept[rows] = True
            if shift:
                steps[rows] += shift
        attachments += [replace(each, step=each.step + shift) if shift else each for each in attempt.attachments]
        if shift:
            notes.append(f"{attempt.segments[0].name}: on_restart: offset shifted this attempt by {shift} steps.")
        shift += attempt.highest_step()
        for segment in attempt.segments:
            times = segment.points.wall_time
            times = times[kept[segment.first : segment.first + len(times)] & (times > 0)]
            spans += [(float(times.min()), float(times.max()))] if len(times) else []
    points = replace(points, step=steps)
    segments = sum(len(segment.points) > 0 for attempt in attempts for segment in attempt.segments)
    return Merged(points if kept.all() else points.take(kept), attachments, notes, segments, spans)
