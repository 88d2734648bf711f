"""Reads event files from any writer, without TensorFlow or torch, and without dropping a point."""

import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from seedbed.logs.events.framing import Group, read_groups
from seedbed.logs.events.wire import Event, MalformedError, parse_event
from seedbed.logs.points import Points

# Below this many records of a layout, decoding them one by one is quicker.
_WORTH_A_TEMPLATE = 8
_MOST_POOR_TEMPLATES = 12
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


@dataclass
class Log:
    """What one file holds. `offsets` places each point among the attachments and the purge markers."""

    path: Path
    points: Points
    offsets: np.ndarray
    attachments: list[Attachment] = field(default_factory=list)
    purges: list[tuple[int, int]] = field(default_factory=list)
    started: float | None = None
    warnings: list[str] = field(default_factory=list)


def read_events(path: Path, limit: int | None = None) -> Log:
    """The first `limit` bytes of a file, or all of it."""
    reader = _Reader(path)
    # Foreign bytes may hold signalling NaNs, which warn when they are widened.
    with np.errstate(invalid="ignore"):
        for groups in read_groups(path, reader.log.warnings.append, limit):
            for group in groups:
                reader.decode(group)
            reader.end_window()
    return reader.finish()


class _Reader:
    def __init__(self, path: Path) -> None:
        self.log = Log(path, Points.from_rows([]), np.zeros(0, np.int64))
        self.codes: dict[str, int] = {}
        self.first_time: tuple[int, float] | None = None
        self.malformed: list[int] = []
        # Each holds offsets, tags, steps, wall times and values.
        self.single_rows: list[tuple[int, int, int, float, float]] = []
        self.window: list[tuple[np.ndarray, ...]] = []
        self.columns: list[list[np.ndarray]] = [[], [], [], [], []]

    def code(self, tag: bytes) -> int:
        return self.codes.setdefault(tag.decode(errors="replace"), len(self.codes))

    def decode(self, group: Group) -> None:
        offsets, payloads, poor = group.offsets, group.payloads, 0
        while len(offsets) >= _WORTH_A_TEMPLATE and poor < _MOST_POOR_TEMPLATES:
            template = self.parse(int(offsets[0]), payloads[0])
            if template and template.values and not template.purges and all(v.code for v in template.values):
                alike = _same_layout(template, payloads)
                if alike.all():
                    return self.add_alike(template, offsets, payloads)
                self.add_alike(template, offsets[alike], payloads[alike])
                poor += alike.sum() < _WORTH_A_TEMPLATE
                offsets, payloads = offsets[~alike], payloads[~alike]
            else:
                self.add_one(template, int(offsets[0]), payloads[0])
                offsets, payloads = offsets[1:], payloads[1:]
        for offset, payload in zip(offsets.tolist(), payloads, strict=True):
            self.add_one(self.parse(offset, payload), offset, payload)

    def parse(self, offset: int, payload: np.ndarray) -> Event | None:
        try:
            event = parse_event(payload.data)
        except MalformedError:
            self.malformed.append(offset)
            return None
        if event.wall_time > 0 and (self.first_time is None or offset < self.first_time[0]):
            self.first_time = offset, event.wall_time
        return event

    def add_one(self, event: Event | None, offset: int, payload: np.ndarray) -> None:
        if event is None:
            return
        if event.purges:
            self.log.purges.append((offset, event.step))
        for value in event.values:
            tag, (start, end) = payload[slice(*value.tag)].tobytes(), value.span
            if value.number is not None:
                self.single_rows.append((offset + start, self.code(tag), event.step, event.wall_time, value.number))
            else:
                name = tag.decode(errors="replace")
                attachment = Attachment(self.log.path, offset + start, end - start, name, event.step, event.wall_time)
                self.log.attachments.append(attachment)

    def add_alike(self, template: Event, offsets: np.ndarray, payloads: np.ndarray) -> None:
        steps = np.zeros(len(offsets), np.uint64)
        for index, column in enumerate(range(*template.step_span)):
            steps |= (payloads[:, column] & 0x7F).astype(np.uint64) << np.uint64(7 * index)
        at = template.wall_time_at
        wall_times = np.zeros(len(offsets)) if at is None else _column(payloads, at, "<d")
        for value in template.values:
            assert value.code
            tags = self.tag_codes(payloads[:, slice(*value.tag)])
            numbers = _column(payloads, value.number_at, value.code)
            self.window.append((offsets + value.span[0], tags, steps.view(np.int64), wall_times, numbers))

    def tag_codes(self, texts: np.ndarray) -> np.ndarray:
        """Compares eight bytes at a time, since a file has few tags of one length."""
        padded = np.zeros((len(texts), texts.shape[1] // 8 * 8 + 8), np.uint8)
        padded[:, : texts.shape[1]] = texts
        words = padded.view(np.uint64).T.copy()
        codes, first = np.full(len(texts), -1, np.int32), 0
        for _ in range(_MOST_TAGS_COMPARED):
            codes[(words == words[:, first, None]).all(axis=0)] = self.code(texts[first].tobytes())
            if codes[first := int(codes.argmin())] >= 0:
                return codes
        _, firsts, inverse = np.unique(padded.view(f"V{padded.shape[1]}")[:, 0], return_index=True, return_inverse=True)
        return np.array([self.code(texts[first].tobytes()) for first in firsts], np.int32)[inverse]

    def end_window(self) -> None:
        if self.single_rows:
            types = (np.int64, np.int32, np.int64, np.float64, np.float64)
            self.window.append(tuple(map(np.array, zip(*self.single_rows, strict=True), types)))
        if self.window:
            joined = [np.concatenate(parts) for parts in zip(*self.window, strict=True)]
            order = np.argsort(joined[0], kind="stable")
            for column, values in zip(self.columns, joined, strict=True):
                column.append(values[order])
        self.single_rows, self.window = [], []

    def finish(self) -> Log:
        log = self.log
        if self.columns[0]:
            log.offsets, *columns = (np.concatenate(self.columns.pop(0)) for _ in range(5))
            log.points = Points.of(list(self.codes), *columns)
        log.attachments.sort(key=lambda attachment: attachment.offset)
        log.purges.sort()
        log.started = self.first_time[1] if self.first_time else None
        if self.malformed:
            log.warnings.append(
                f"{log.path}: byte {min(self.malformed)}: {len(self.malformed)} records are no events; skipped."
            )
        return log


def _column(payloads: np.ndarray, at: int, code: str) -> np.ndarray:
    return payloads[:, at : at + struct.calcsize(code)].view(code)[:, 0].astype(np.float64)


def _same_layout(template: Event, payloads: np.ndarray) -> np.ndarray:
    """Which rows equal the first in all but their wall time, step, tags and numbers."""
    fixed = np.full(payloads.shape[1], 0xFF, np.uint8)
    fixed[slice(*template.step_span)] = 0x80
    if template.wall_time_at is not None:
        fixed[template.wall_time_at : template.wall_time_at + 8] = 0
    for value in template.values:
        fixed[slice(*value.tag)] = 0
        fixed[value.number_at : value.number_at + struct.calcsize(value.code or "")] = 0
    columns = np.flatnonzero(fixed)
    structure = payloads.T[columns]
    return ~((structure ^ structure[:, :1]) & fixed[columns, None]).any(axis=0)
