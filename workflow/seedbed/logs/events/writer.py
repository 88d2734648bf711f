"""Writes event files that TensorBoard reads."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from google_crc32c import value as crc32c

from seedbed.files import replacing
from seedbed.logs.events.framing import frame, header, masked
from seedbed.logs.events.reader import Attachment
from seedbed.logs.events.wire import FILE_VERSION, SESSION_LOG, SUMMARY
from seedbed.logs.points import Points

_BLOCK_POINTS = 200_000
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def _varint(number: int) -> bytes:
    number %= 2**64
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _event(wall_time: float, step: int, body: bytes) -> bytes:
    return b"\x09" + struct.pack("<d", wall_time) + b"\x10" + _varint(step) + body


def _scalar(tag: str, value: float) -> bytes:
    number = struct.pack("<f", value * np.inf if abs(value) > _FLOAT32_MAX else value)
    return _field(SUMMARY, _field(1, _field(1, tag.encode()) + b"\x15" + number))


def version_record(wall_time: float) -> bytes:
    return frame(_event(wall_time, 0, _field(FILE_VERSION, b"brain.Event:2")))


def purge_record(wall_time: float, step: int) -> bytes:
    """Tells TensorBoard to forget what earlier files hold from `step` on."""
    return frame(_event(wall_time, step, _field(SESSION_LOG, b"\x08\x01")))


def scalar_record(wall_time: float, step: int, tag: str, value: float) -> bytes:
    return frame(_event(wall_time, step, _scalar(tag, value)))


def summary_record(wall_time: float, step: int, summary: bytes) -> bytes:
    return frame(_event(wall_time, step, _field(SUMMARY, summary)))


def write_events(path: Path, points: Points, attachments: Sequence[Attachment] = ()) -> None:
    times = [*points.wall_time[:1], *(attachment.wall_time for attachment in attachments[:1])]
    with replacing(path) as file:
        file.write(version_record(float(np.nan_to_num(min(times, default=0.0)))))
        for start in range(0, len(points), _BLOCK_POINTS):
            file.write(_scalar_records(points.take(slice(start, start + _BLOCK_POINTS))))
        file.writelines(_attachment_records(attachments))


def _scalar_records(points: Points) -> bytes:
    """Fills one template for each tag and width of step."""
    records = np.empty(len(points), object)
    steps = points.step.astype(np.uint64)
    widths = np.searchsorted(np.uint64(1) << np.arange(7, 64, 7, dtype=np.uint64), steps, side="right") + 1
    for tag, tag_rows in points.rows_by_tag().items():
        for width in np.flatnonzero(np.bincount(widths[tag_rows])).tolist():
            rows = tag_rows[widths[tag_rows] == width]
            template = _event(0.0, int(steps[rows[0]]), _scalar(tag, 0.0))
            framed = np.tile(np.frombuffer(header(len(template)) + template + bytes(4), np.uint8), (len(rows), 1))
            payloads = framed[:, 12:-4]
            payloads[:, 1:9].view("<f8")[:, 0] = np.nan_to_num(points.wall_time[rows])
            for index in range(width):
                payloads[:, 10 + index] = (steps[rows] >> np.uint64(7 * index)) & 0x7F | (index < width - 1) << 7
            with np.errstate(over="ignore"):
                payloads[:, -4:].view("<f4")[:, 0] = points.value[rows]
            crcs = np.fromiter(map(crc32c, _row_bytes(payloads)), np.uint32, len(rows))
            framed[:, -4:].view("<u4")[:, 0] = masked(crcs)
            records[rows] = _row_bytes(framed)
    return b"".join(records)


def _row_bytes(rows: np.ndarray) -> np.ndarray:
    return rows.view(f"V{rows.shape[1]}")[:, 0].astype(object)


def _attachment_records(attachments: Sequence[Attachment]) -> Iterator[bytes]:
    for attachment in attachments:
        with attachment.path.open("rb") as source:
            source.seek(attachment.offset)
            yield summary_record(attachment.wall_time, attachment.step, _field(1, source.read(attachment.length)))
