"""Splits a log that another tool wrote into segments, within which no tag's step goes down."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from seedbed.errors import UserError
from seedbed.logs.events.reader import Attachment, Log
from seedbed.logs.points import Points

MAX_SEGMENTS = 10_000


class TooManySegmentsError(UserError):
    """A file's steps go back so often that it cannot be one run."""


@dataclass(frozen=True)
class Segment:
    """What one process logged of a run."""

    name: str
    # The row of its first point among the points of all the run's files, in the order of writing.
    first_row: int
    points: Points
    attachments: list[Attachment]
    # The step of the purge marker that it begins with, else 0.
    purge_step: int

    def describe(self) -> str:
        """Its name and its range of steps. It must have points."""
        steps = self.points.step
        return f"{self.name}: steps {steps.min()} to {steps.max()}"


class _Boundary(NamedTuple):
    """A place in a log where a segment may begin."""

    row: int
    offset: int
    purge_step: int = 0
    # Where a tag's step goes down: the row of that tag's point before.
    previous_row: int | None = None


def split_log(log: Log, first_row: int) -> Iterator[Segment]:
    """Splits a log at each purge marker, and wherever a tag's step goes down. Its rows count from `first_row`."""
    starts = _segment_starts(log)
    row_bounds = [start.row for start in starts] + [len(log.points)]
    attachment_offsets = [attachment.offset for attachment in log.attachments]
    attachment_bounds = np.searchsorted(attachment_offsets, [start.offset for start in starts]).tolist()
    attachment_bounds.append(len(log.attachments))

    has_parts = starts[-1].row > 0
    parts = zip(starts, pairwise(row_bounds), pairwise(attachment_bounds), strict=True)
    for number, (start, rows, attachments) in enumerate(parts, 1):
        yield Segment(
            name=f"{log.path} (part {number})" if has_parts else str(log.path),
            first_row=first_row + start.row,
            points=log.points.take(slice(*rows)),
            attachments=log.attachments[slice(*attachments)],
            purge_step=start.purge_step,
        )


def _segment_starts(log: Log) -> list[_Boundary]:
    starts = [_Boundary(row=0, offset=0)]
    for boundary in sorted(_boundaries(log), key=lambda boundary: boundary.offset):
        # After a resume, every tag's step goes down once. Only the first of them begins a segment.
        if boundary.previous_row is None or boundary.previous_row >= starts[-1].row:
            starts.append(boundary)
        if len(starts) > MAX_SEGMENTS:
            tag = log.points.tags[log.points.tag[boundary.row - 1]]
            raise TooManySegmentsError(
                f"{log.path}: steps go back over {MAX_SEGMENTS:,} times, last in {tag}. "
                "This is no single run. Pick the tags that are one with `seedbed merge --tags`."
            )
    return starts


def _boundaries(log: Log) -> Iterator[_Boundary]:
    for marker in log.purges:
        if marker.step > 0:
            yield _Boundary(int(np.searchsorted(log.offsets, marker.offset)), marker.offset, purge_step=marker.step)
    for rows in log.points.rows_by_tag().values():
        steps = log.points.step[rows]
        falls = np.flatnonzero(steps[1:] < steps[:-1])
        for previous_row, row in zip(rows[falls].tolist(), rows[falls + 1].tolist(), strict=True):
            yield _Boundary(row, int(log.offsets[row]), previous_row=previous_row)
