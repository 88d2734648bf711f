"""Reads event files from any writer, without TensorFlow or torch, and without dropping a point.

Most records differ from their neighbours only in wall time, step, tag and number. So one is parsed as a template, and
NumPy takes those parts from all records that have its layout.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seedbed.logs.events.framing import RecordBatch, numbers_at, read_groups
from seedbed.logs.events.wire import Event, MalformedError, parse_event
from seedbed.logs.points import Points, StepColumn

# Below this many records of a layout, decoding them one by one is quicker.
_WORTH_A_TEMPLATE = 8
_MOST_POOR_TEMPLATES = 12
# Beyond this many tags of one length, sorting them is quicker than comparing with each.
_MOST_TAGS_COMPARED = 24


@dataclass(frozen=True, slots=True)
class Attachment:
    """A histogram, image, text or other value that is no scalar. Its bytes stay in the file."""

    path: Path
    offset: int
    length: int
    tag: str
    step: int
    wall_time: float


class PurgeMarker(NamedTuple):
    """A record which says that what was logged before it, from `step` on, no longer counts."""

    offset: int
    step: int


@dataclass
class Log:
    """What one file holds."""

    path: Path
    points: Points
    # Where each point lies in the file, which places it among the attachments and the purge markers.
    offsets: np.ndarray
    attachments: list[Attachment] = field(default_factory=list)
    purges: list[PurgeMarker] = field(default_factory=list)
    # The first wall time in the file.
    started: float | None = None
    warnings: list[str] = field(default_factory=list)
    # Of a table.
    step_column: StepColumn | None = None
    # Logs that a run wrote side by side, such as train.csv and eval.csv, have unlike streams and no tag in common.
    stream: str = ""
    # Whether its steps are known to leave out those of any earlier log.
    counts_from_zero: bool = False
    # Whether its steps are in the unit that its writer chose, which `steps_per` has yet to convert.
    has_raw_steps: bool = True
    # What the steps count, for each tag of its run that is not by env steps.
    counters: dict[str, str] = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> "Log":
        """The log with only some of its points."""
        return replace(self, points=self.points.take(rows), offsets=self.offsets[rows])


class Window(NamedTuple):
    """What a part of an event file holds."""

    points: Points
    attachments: list[Attachment]
    # The offset of the next record.
    end: int


def read_events(path: Path, limit: int | None = None) -> Log:
    """Reads an event file into memory.

    :param limit: how many bytes to read from the start. None reads all.
    """
    reader = _Reader(path)
    log = reader.log
    parts: dict[str, list[np.ndarray]] = {name: [] for name in _Columns._fields}
    for columns, attachments, _ in reader.windows(log.warnings.append, limit):
        log.attachments += attachments
        for name, column in columns._asdict().items():
            parts[name].append(column)
    if parts["offsets"]:
        # Each column's parts are let go as it is joined, which keeps the peak of memory low.
        whole = _Columns(*(np.concatenate(parts.pop(name)) for name in _Columns._fields))
        log.offsets = whole.offsets
        log.points = reader.points_of(whole)
    log.purges.sort()
    return log


def read_windows(path: Path, warn: Callable[[str], None], limit: int | None = None, start: int = 0) -> Iterator[Window]:
    """Like `read_events`, but yields a few MB of the file at a time, and keeps none of it.

    :param warn: is called with a message for each damaged part.
    :param limit: how many bytes to read from the start. None reads all.
    :param start: the `end` of an earlier window, to read only what follows it.
    """
    reader = _Reader(path)
    for columns, attachments, end in reader.windows(warn, limit, start):
        yield Window(reader.points_of(columns), attachments, end)


@dataclass(frozen=True)
class EventFile:
    """The points of an event file, as a `PointSource`."""

    path: Path
    warn: Callable[[str], None]

    def blocks(self, size: int) -> Iterator[Points]:
        for window in read_windows(self.path, self.warn):
            yield from window.points.blocks(size)


class _Columns(NamedTuple):
    """Some of a file's scalars."""

    offsets: np.ndarray
    tag_codes: np.ndarray
    steps: np.ndarray
    wall_times: np.ndarray
    values: np.ndarray


_COLUMN_TYPES = (np.int64, np.int32, np.int64, np.float64, np.float64)


class _Reader:
    """Decodes a file's groups of records, and puts each window's contents back in the order of writing."""

    def __init__(self, path: Path) -> None:
        self.log = Log(path, Points.from_rows([]), np.zeros(0, np.int64))
        self.code_of_tag: dict[str, int] = {}
        self.started_at_offset: int | None = None
        self.malformed_offsets: list[int] = []
        # The scalars of the current window: those decoded one by one, as rows of _Columns, and the others.
        self.window_rows: list[tuple[int, int, int, float, float]] = []
        self.window_parts: list[_Columns] = []
        self.window_attachments: list[Attachment] = []

    def windows(
        self, warn: Callable[[str], None], limit: int | None, start: int = 0
    ) -> Iterator[tuple[_Columns, list[Attachment], int]]:
        path = self.log.path
        for groups, end in read_groups(path, warn, limit, start):
            # Foreign bytes may hold signalling NaNs, which warn when they are widened.
            with np.errstate(invalid="ignore"):
                for group in groups:
                    self.decode(group)
                window = self.end_window()
            yield *window, end
        if self.malformed_offsets:
            first, count = min(self.malformed_offsets), len(self.malformed_offsets)
            warn(f"{path}: byte {first}: {count} records are no events; skipped.")

    def points_of(self, columns: _Columns) -> Points:
        return Points.of(list(self.code_of_tag), columns.tag_codes, columns.steps, columns.wall_times, columns.values)

    def decode(self, group: RecordBatch) -> None:
        offsets, payloads = group.offsets, group.payloads
        poor_templates = 0
        while len(offsets) >= _WORTH_A_TEMPLATE and poor_templates < _MOST_POOR_TEMPLATES:
            first = self.parse(int(offsets[0]), payloads[0])
            if first is None or not _can_be_template(first):
                self.add_one(first, int(offsets[0]), payloads[0])
                offsets, payloads = offsets[1:], payloads[1:]
                continue
            alike = _same_layout(first, payloads)
            if alike.all():
                self.add_alike(first, offsets, payloads)
                return
            self.add_alike(first, offsets[alike], payloads[alike])
            if alike.sum() < _WORTH_A_TEMPLATE:
                poor_templates += 1
            offsets, payloads = offsets[~alike], payloads[~alike]
        for offset, payload in zip(offsets.tolist(), payloads, strict=True):
            self.add_one(self.parse(offset, payload), offset, payload)

    def parse(self, offset: int, payload: np.ndarray) -> Event | None:
        """Parses a record, and records whether it is malformed or has the file's first wall time."""
        try:
            event = parse_event(payload.data)
        except MalformedError:
            self.malformed_offsets.append(offset)
            return None
        is_earliest = self.started_at_offset is None or offset < self.started_at_offset
        if event.wall_time > 0 and is_earliest:
            self.started_at_offset = offset
            self.log.started = event.wall_time
        return event

    def add_one(self, event: Event | None, offset: int, payload: np.ndarray) -> None:
        if event is None:
            return
        if event.is_purge_marker:
            self.log.purges.append(PurgeMarker(offset, event.step))
        for value in event.values:
            tag = _tag_text(payload[value.tag_span])
            start = offset + value.span.start
            if value.number is None:
                length = value.span.stop - value.span.start
                attachment = Attachment(self.log.path, start, length, tag, event.step, event.wall_time)
                self.window_attachments.append(attachment)
            else:
                self.window_rows.append((start, self.tag_code(tag), event.step, event.wall_time, value.number))

    def add_alike(self, template: Event, offsets: np.ndarray, payloads: np.ndarray) -> None:
        steps = _varints(payloads[:, template.step_span])
        if template.wall_time_at is None:
            wall_times = np.zeros(len(offsets))
        else:
            wall_times = numbers_at(payloads, template.wall_time_at, "<d").astype(np.float64)
        for value in template.values:
            assert value.number_format
            tag_codes = self.tag_codes(payloads[:, value.tag_span])
            numbers = numbers_at(payloads, value.number_at, value.number_format).astype(np.float64)
            self.window_parts.append(_Columns(offsets + value.span.start, tag_codes, steps, wall_times, numbers))

    def tag_code(self, tag: str) -> int:
        return self.code_of_tag.setdefault(tag, len(self.code_of_tag))

    def tag_codes(self, tags: np.ndarray) -> np.ndarray:
        """The code of the tag in each row of bytes."""
        count, length = tags.shape
        # Padding lets eight bytes be compared at a time.
        padded = np.zeros((count, length // 8 * 8 + 8), np.uint8)
        padded[:, :length] = tags
        words = padded.view(np.uint64).T.copy()

        unknown = -1
        codes = np.full(count, unknown, np.int32)
        first_unknown = 0
        for _ in range(_MOST_TAGS_COMPARED):
            is_same = (words == words[:, first_unknown, np.newaxis]).all(axis=0)
            codes[is_same] = self.tag_code(_tag_text(tags[first_unknown]))
            first_unknown = int(codes.argmin())
            if codes[first_unknown] != unknown:
                return codes

        whole_tags = padded.view(f"V{padded.shape[1]}")[:, 0]
        _, first_rows, inverse = np.unique(whole_tags, return_index=True, return_inverse=True)
        return np.array([self.tag_code(_tag_text(tags[row])) for row in first_rows], np.int32)[inverse]

    def end_window(self) -> tuple[_Columns, list[Attachment]]:
        rows = list(zip(*self.window_rows, strict=True)) or [()] * len(_COLUMN_TYPES)
        singles = _Columns(*(np.array(column, dtype) for column, dtype in zip(rows, _COLUMN_TYPES, strict=True)))
        window = _Columns(*(np.concatenate(parts) for parts in zip(*self.window_parts, singles, strict=True)))
        order = np.argsort(window.offsets, kind="stable")
        attachments = sorted(self.window_attachments, key=lambda attachment: attachment.offset)
        self.window_rows = []
        self.window_parts = []
        self.window_attachments = []
        return _Columns(*(column[order] for column in window)), attachments


def _tag_text(tag: np.ndarray) -> str:
    return tag.tobytes().decode(errors="replace")


def _varints(rows: np.ndarray) -> np.ndarray:
    """The signed number that each row of bytes holds, at 7 bits a byte."""
    numbers = np.zeros(len(rows), np.uint64)
    for index, column in enumerate(rows.T):
        numbers |= (column & 0x7F).astype(np.uint64) << np.uint64(7 * index)
    return numbers.view(np.int64)


def _can_be_template(event: Event) -> bool:
    """Whether the event holds scalars of a fixed width, and nothing else."""
    if event.is_purge_marker or not event.values:
        return False
    return all(value.number_format for value in event.values)


def _same_layout(template: Event, payloads: np.ndarray) -> np.ndarray:
    """Which rows equal the first, from which `template` was parsed, in all but wall time, step, tags and numbers."""
    fixed_bits = np.full(payloads.shape[1], 0xFF, np.uint8)
    # The high bits of a step's bytes give its width.
    fixed_bits[template.step_span] = 0x80
    if template.wall_time_at is not None:
        fixed_bits[template.wall_time_at : template.wall_time_at + 8] = 0
    for value in template.values:
        assert value.number_format
        fixed_bits[value.tag_span] = 0
        fixed_bits[value.number_at : value.number_at + struct.calcsize(value.number_format)] = 0
    columns = np.flatnonzero(fixed_bits)
    structure = payloads.T[columns]
    differences = (structure ^ structure[:, :1]) & fixed_bits[columns, np.newaxis]
    return ~differences.any(axis=0)
