"""Writes event files that TensorBoard reads."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from seedbed.files import replacing
from seedbed.logs.events.framing import frame, frame_rows, numbers_at
from seedbed.logs.events.reader import Attachment
from seedbed.logs.events.wire import EVENT_SUMMARY, SUMMARY_VALUE, as_field, parse_event
from seedbed.logs.points import Points, PointSource

_BLOCK_POINTS = 200_000
# A step is stored in 7 bits a byte. These are the lowest steps that need 2, 3, ... 10 bytes.
_WIDER_STEPS = np.array([1 << bits for bits in range(7, 64, 7)], np.uint64)


def version_record(wall_time: float) -> bytes:
    """The record that an event file begins with."""
    return frame(Event(wall_time=wall_time, file_version="brain.Event:2").SerializeToString())


def purge_record(wall_time: float, step: int) -> bytes:
    """The record that tells TensorBoard to forget what earlier files hold from `step` on."""
    event = Event(wall_time=wall_time, step=step, session_log=SessionLog(status=SessionLog.START))
    return frame(event.SerializeToString())


def scalar_record(wall_time: float, step: int, tag: str, value: float) -> bytes:
    """The record of one scalar, which keeps 32 bits of the value."""
    return frame(_scalar_event(wall_time, step, tag, value))


def summary_record(wall_time: float, step: int, summary: bytes) -> bytes:
    """The record of a serialised Summary. It is not parsed, so another tool's bytes pass as they are."""
    return frame(Event(wall_time=wall_time, step=step).SerializeToString() + as_field(EVENT_SUMMARY, summary))


def write_events(path: Path, points: PointSource, attachments: Iterable[Attachment] = ()) -> None:
    """Writes an event file of the points, followed by the attachments."""
    blocks, attachments = points.blocks(_BLOCK_POINTS), iter(attachments)
    first_block, first_attachment = list(islice(blocks, 1)), list(islice(attachments, 1))
    first_times = [block.wall_time[0] for block in first_block] + [each.wall_time for each in first_attachment]
    started = float(np.nan_to_num(min(first_times, default=0.0)))
    with replacing(path) as file:
        file.write(version_record(started))
        for block in chain(first_block, blocks):
            file.write(_scalar_records(block))
        file.writelines(_attachment_records(chain(first_attachment, attachments)))


def records_of(points: Points, attachments: Iterable[Attachment]) -> Iterator[bytes]:
    """The records of the points, followed by those of the attachments."""
    return chain(map(_scalar_records, points.blocks(_BLOCK_POINTS)), _attachment_records(attachments))


def _scalar_event(wall_time: float, step: int, tag: str, value: float) -> bytes:
    event = Event(wall_time=wall_time, step=step)
    event.summary.value.add(tag=tag, simple_value=value)
    return event.SerializeToString()


def _scalar_records(points: Points) -> bytes:
    """The records of many scalars. benchmarks/writing.py shows what this gains over `scalar_record` for each."""
    records = np.empty(len(points), object)
    step_widths = np.searchsorted(_WIDER_STEPS, points.step.astype(np.uint64), side="right")
    for tag, tag_rows in points.rows_by_tag().items():
        widths = step_widths[tag_rows]
        for width in np.flatnonzero(np.bincount(widths)):
            rows = tag_rows[widths == width]
            records[rows] = np.array(frame_rows(_fill_template(tag, points.take(rows))), object)
    return b"".join(records)


def _fill_template(tag: str, points: Points) -> np.ndarray:
    """An event's bytes for each point, made from copies of one event. All steps must take as many bytes."""
    # Protobuf leaves out a field that is 0, and the template needs a place for each.
    template = _scalar_event(wall_time=1.0, step=int(points.step[0]) or 1, tag=tag, value=1.0)
    layout = parse_event(memoryview(template))
    assert layout.wall_time_at is not None
    payloads = np.tile(np.frombuffer(template, np.uint8), (len(points), 1))

    numbers_at(payloads, layout.wall_time_at, "<d")[:] = np.nan_to_num(points.wall_time)
    steps = points.step.astype(np.uint64)
    for column in range(layout.step_span.start, layout.step_span.stop):
        more_follow = template[column] & 0x80
        payloads[:, column] = (steps & 0x7F) | more_follow
        steps >>= 7
    with np.errstate(over="ignore"):
        numbers_at(payloads, layout.values[0].number_at, "<f")[:] = points.value
    return payloads


def _attachment_records(attachments: Iterable[Attachment]) -> Iterator[bytes]:
    for attachment in attachments:
        with attachment.path.open("rb") as source:
            source.seek(attachment.offset)
            summary = as_field(SUMMARY_VALUE, source.read(attachment.length))
        yield summary_record(attachment.wall_time, attachment.step, summary)
