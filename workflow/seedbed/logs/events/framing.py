"""The framing of event files. A record is its payload's length, a checksum, the payload, and another checksum.

Records of one length are checked and handed on together, so that NumPy does the work per record.
"""

import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google_crc32c import value as crc32c
from numpy.lib.stride_tricks import sliding_window_view

LENGTH_BYTES = 8
CHECKSUM_BYTES = 4
HEADER_BYTES = LENGTH_BYTES + CHECKSUM_BYTES
FRAME_BYTES = HEADER_BYTES + CHECKSUM_BYTES
MAX_RECORD_BYTES = 100_000_000
_WINDOW_BYTES = 1 << 21
# Damage seldom comes alone, and each place costs a new read of the window.
_WINDOW_AFTER_DAMAGE = 1 << 12
_MOST_WARNINGS = 10
# Twelve bytes that begin with a length under 4 GB, and are not all zero.
_POSSIBLE_HEADER = re.compile(rb"(?=(.{4}\0{4}.{4}))(?!\0{12})", re.DOTALL)


@dataclass(frozen=True)
class RecordBatch:
    """Intact records of one length: a row of bytes for each payload, and where in the file each payload starts."""

    offsets: np.ndarray
    payloads: np.ndarray


class _DamageError(Exception):
    """Says why no record can be read at some offset."""

    def __init__(self, problem: str, bytes_read: int = 0) -> None:
        super().__init__(problem)
        self.bytes_read = bytes_read


def _masked(crc: Any) -> Any:
    """The form in which event files store a CRC, for one number or an array of them."""
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def _checksum(data: bytes) -> bytes:
    return _masked(crc32c(data)).to_bytes(CHECKSUM_BYTES, "little")


def begins_with_a_record(path: Path) -> bool:
    """Whether a file begins as event files do."""
    with path.open("rb") as file:
        start = file.read(HEADER_BYTES)
    return start[LENGTH_BYTES:] == _checksum(start[:LENGTH_BYTES])


def header(length: int) -> bytes:
    """The bytes that stand before a payload of this length."""
    packed = length.to_bytes(LENGTH_BYTES, "little")
    return packed + _checksum(packed)


def frame(payload: bytes) -> bytes:
    """The whole record for a payload."""
    return header(len(payload)) + payload + _checksum(payload)


def frame_rows(payloads: np.ndarray) -> list[bytes]:
    """The whole record for each row of an array of bytes."""
    count, length = payloads.shape
    records = np.empty((count, length + FRAME_BYTES), np.uint8)
    records[:, :HEADER_BYTES] = np.frombuffer(header(length), np.uint8)
    records[:, HEADER_BYTES:-CHECKSUM_BYTES] = payloads
    numbers_at(records, HEADER_BYTES + length, "<I")[:] = _checksums(payloads)
    return _rows_as_bytes(records)


def numbers_at(rows: np.ndarray, start: int, number_format: str) -> np.ndarray:
    """A view of the number that each row of bytes holds from `start` on, in a format of the `struct` module."""
    end = start + struct.calcsize(number_format)
    return rows[:, start:end].view(number_format)[:, 0]


def _rows_as_bytes(rows: np.ndarray) -> list[bytes]:
    count, length = rows.shape
    if length == 0:
        return [b""] * count
    return rows.view(f"V{length}")[:, 0].tolist()


def _checksums(payloads: np.ndarray) -> np.ndarray:
    return _masked(np.fromiter(map(crc32c, _rows_as_bytes(payloads)), np.uint32, len(payloads)))


def read_groups(
    path: Path, warn: Callable[[str], None], limit: int | None = None, start: int = 0
) -> Iterator[tuple[list[RecordBatch], int]]:
    """Yields every intact record from byte `start` to `limit`, a window at a time, with the offset of the window's end.

    Damage is skipped with a warning.
    """
    size = path.stat().st_size
    if limit is not None:
        size = min(size, limit)
    position = start
    window = _WINDOW_BYTES
    damaged_places = 0
    wasted_bytes = 0
    with path.open("rb") as file:
        while position < size:
            file.seek(position)
            groups, used = _intact_records(file.read(min(window, size - position)), position)
            window = min(2 * window, _WINDOW_BYTES)
            if not groups:
                try:
                    payload = _read_payload(file, position, size)
                except _DamageError as damage:
                    # Forged headers could make every few bytes cost a long read.
                    wasted_bytes += damage.bytes_read
                    give_up = wasted_bytes > 4 * size + MAX_RECORD_BYTES
                    resume_at = size if give_up else _next_header(file, position + 1, size)
                    damaged_places += 1
                    if damaged_places <= _MOST_WARNINGS or give_up:
                        warn(f"{path}: byte {position}: {damage}; {resume_at - position} bytes were skipped.")
                    position = resume_at
                    window = _WINDOW_AFTER_DAMAGE
                    continue
                groups = [
                    RecordBatch(np.array([position + HEADER_BYTES]), np.frombuffer(payload, np.uint8)[np.newaxis])
                ]
                used = len(payload) + FRAME_BYTES
            position += used
            yield groups, position
    if damaged_places > _MOST_WARNINGS:
        warn(f"{path}: damaged in {damaged_places - _MOST_WARNINGS} more places.")


def _intact_records(data: bytes, file_offset: int) -> tuple[list[RecordBatch], int]:
    """The records of `data` up to the first that is damaged or not all there, and the bytes that they take."""
    bounds = _record_bounds(data)
    used = int(bounds[-1])
    buffer = np.frombuffer(data, np.uint8)
    candidates = []
    for length, starts in _starts_by_length(bounds):
        records = sliding_window_view(buffer, length)[starts]
        candidates.append((starts, records))
        intact = _are_intact(records)
        if not intact.all():
            used = min(used, int(starts[~intact][0]))

    groups = []
    for starts, records in candidates:
        count = np.searchsorted(starts, used)
        if count:
            offsets = starts[:count] + file_offset + HEADER_BYTES
            groups.append(RecordBatch(offsets, records[:count, HEADER_BYTES:-CHECKSUM_BYTES]))
    return groups, used


def _record_bounds(data: bytes) -> np.ndarray:
    """Where each whole record starts, and where the last one ends, by lengths that are not yet checked."""
    # This loop runs once a record, so it is kept as lean as it can be.
    read_length = struct.Struct("<Q").unpack_from
    size = len(data)
    bounds = []
    position = 0
    try:
        while position <= size:
            bounds.append(position)
            position += read_length(data, position)[0] + FRAME_BYTES
    except struct.error:
        pass  # Too few bytes are left to hold a length.
    return np.array(bounds)


def _starts_by_length(bounds: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    lengths = np.diff(bounds)
    if len(lengths) == 0:
        return
    # NumPy sorts 16-bit numbers in linear time.
    keys = lengths.astype(np.uint16) if lengths.max() < 2**16 else lengths
    order = np.argsort(keys, kind="stable")
    changes = np.flatnonzero(np.diff(lengths[order])) + 1
    for members in np.split(order, changes):
        yield int(lengths[members[0]]), bounds[members]


def _are_intact(records: np.ndarray) -> np.ndarray:
    """Whether each record passes both its checksums. `records` has a row of bytes for each."""
    payloads = records[:, HEADER_BYTES:-CHECKSUM_BYTES]
    length = payloads.shape[1]
    length_checksum = int.from_bytes(header(length)[LENGTH_BYTES:], "little")
    length_is_intact = numbers_at(records, LENGTH_BYTES, "<I") == length_checksum
    payload_is_intact = numbers_at(records, HEADER_BYTES + length, "<I") == _checksums(payloads)
    return length_is_intact & payload_is_intact


def _read_payload(file: BinaryIO, position: int, size: int) -> bytes:
    """Reads one record that a window could not give, because it is too long for it or is damaged."""
    file.seek(position)
    found_header = file.read(HEADER_BYTES)
    length = int.from_bytes(found_header[:LENGTH_BYTES], "little")
    if len(found_header) == HEADER_BYTES and found_header != header(length):
        raise _DamageError("a record's length fails its checksum")
    if position + length + FRAME_BYTES > size:
        raise _DamageError("the file is cut in mid-record")
    if length > MAX_RECORD_BYTES:
        raise _DamageError(f"a record is over {MAX_RECORD_BYTES // 10**6} MB")
    payload = file.read(length)
    if file.read(CHECKSUM_BYTES) != _checksum(payload):
        raise _DamageError("a record fails its checksum", bytes_read=length)
    return payload


def _next_header(file: BinaryIO, position: int, size: int) -> int:
    """The first offset from `position` on that holds a valid record header, else `size`."""
    # The windows overlap, so that none cuts a header in two.
    stride = _WINDOW_AFTER_DAMAGE - HEADER_BYTES + 1
    for start in range(position, size - FRAME_BYTES + 1, stride):
        file.seek(start)
        for found in _POSSIBLE_HEADER.finditer(file.read(min(_WINDOW_AFTER_DAMAGE, size - start))):
            candidate = found.group(1)
            if candidate[LENGTH_BYTES:] == _checksum(candidate[:LENGTH_BYTES]):
                return start + found.start()
    return size
