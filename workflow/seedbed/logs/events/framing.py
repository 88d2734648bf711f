"""The framing of event files: length, its checksum, payload, its checksum.

Records of one length are checked and handed on together, so that NumPy does the work per record.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google_crc32c import value as crc32c
from numpy.lib.stride_tricks import sliding_window_view

HEADER_BYTES = 12
FRAME_BYTES = 16
MAX_RECORD_BYTES = 100_000_000
_WINDOW_BYTES = 1 << 21
_WINDOW_AFTER_DAMAGE = 1 << 12
_MOST_WARNINGS = 10
_MASK_DELTA = 0xA282EAD8
_read_length = struct.Struct("<Q").unpack_from
_pack_crc = struct.Struct("<I").pack


@dataclass(frozen=True)
class Group:
    """Intact records of one length: a row of bytes for each payload, and where in the file each starts."""

    offsets: np.ndarray
    payloads: np.ndarray


def masked(crc: Any) -> Any:
    return (((crc >> 15) | (crc << 17)) + _MASK_DELTA) & 0xFFFFFFFF


def header(length: int) -> bytes:
    packed = length.to_bytes(8, "little")
    return packed + _pack_crc(masked(crc32c(packed)))


def frame(payload: bytes) -> bytes:
    return header(len(payload)) + payload + _pack_crc(masked(crc32c(payload)))


def read_groups(path: Path, warn: Callable[[str], None], limit: int | None = None) -> Iterator[list[Group]]:
    """Every intact record in the first `limit` bytes, window by window."""
    size = path.stat().st_size if limit is None else min(limit, path.stat().st_size)
    position, window, damaged, wasted = 0, _WINDOW_BYTES, 0, 0
    with path.open("rb") as file:
        while position < size:
            file.seek(position)
            groups, used = _intact_records(file.read(min(window, size - position)), position)
            if not used:
                groups, used, problem = _one_record(file, position, size)
                if problem:
                    # Forged headers could make every few bytes cost a long read.
                    wasted += used
                    hopeless = wasted > 4 * size + MAX_RECORD_BYTES
                    used = (size if hopeless else _next_header(file, position + 1, size)) - position
                    damaged += 1
                    if damaged <= _MOST_WARNINGS or hopeless:
                        warn(f"{path}: byte {position}: {problem}; {used} bytes were skipped.")
                    window = _WINDOW_AFTER_DAMAGE // 2
            yield groups
            position += used
            window = min(2 * window, _WINDOW_BYTES)
    if damaged > _MOST_WARNINGS:
        warn(f"{path}: damaged in {damaged - _MOST_WARNINGS} more places.")


def _intact_records(data: bytes, base: int) -> tuple[list[Group], int]:
    """The records of `data` up to the first that is damaged or not all there, and the bytes that they take."""
    found, end, size = [], 0, len(data)
    try:
        while end <= size:
            found.append(end)
            end += _read_length(data, end)[0] + FRAME_BYTES
    except struct.error:
        pass
    bounds = np.array(found)
    starts, lengths, used = bounds[:-1], np.diff(bounds), found[-1]
    buffer = np.frombuffer(data, np.uint8)
    order = np.argsort(lengths.astype(np.uint16) if len(starts) and lengths.max() < 2**16 else lengths, kind="stable")
    framed = []
    for members in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1) if len(order) else []:
        offsets = starts[members]
        rows = sliding_window_view(buffer, lengths[members[0]])[offsets]
        framed.append((offsets, rows))
        if (bad := _first_damaged(rows)) is not None:
            used = min(used, int(offsets[bad]))
    kept = ((offsets, rows, np.searchsorted(offsets, used)) for offsets, rows in framed)
    return [Group(offsets[:n] + base + HEADER_BYTES, rows[:n, HEADER_BYTES:-4]) for offsets, rows, n in kept if n], used


def _is_intact(record: bytes) -> bool:
    return frame(record[HEADER_BYTES:-4]) == record


def _first_damaged(rows: np.ndarray) -> int | None:
    if len(rows) > 4 and _is_intact(rows[0].tobytes()):
        # A payload followed by its plain CRC moves a running CRC in one way, whatever the payload.
        # So one pass over all rows, held against as many copies of a good row, checks them all.
        stored = rows[:, -4:].view("<u4")
        rotated = stored - np.uint32(_MASK_DELTA)
        plain = rows.copy()
        plain[:, -4:].view("<u4")[:] = (rotated >> 17) | (rotated << 15)
        header_crcs = rows[:, 8:HEADER_BYTES].view("<u4")
        if (header_crcs == header_crcs[0]).all() and crc32c(plain.tobytes()) == crc32c(plain[0].tobytes() * len(rows)):
            return None
    return next((index for index, row in enumerate(rows) if not _is_intact(row.tobytes())), None)


def _one_record(file: BinaryIO, position: int, size: int) -> tuple[list[Group], int, str | None]:
    """A record too long for the window, or what is wrong here and how many bytes it took to find out."""
    file.seek(position)
    head = file.read(HEADER_BYTES)
    length = int.from_bytes(head[:8], "little")
    if len(head) == HEADER_BYTES and head != header(length):
        return [], 0, "a record's length fails its checksum"
    if position + length + FRAME_BYTES > size:
        return [], 0, "the file is cut in mid-record"
    if length > MAX_RECORD_BYTES:
        return [], 0, f"a record is over {MAX_RECORD_BYTES // 10**6} MB"
    payload = file.read(length)
    if file.read(4) != _pack_crc(masked(crc32c(payload))):
        return [], length, "a record fails its checksum"
    group = Group(np.array([position + HEADER_BYTES]), np.frombuffer(payload, np.uint8)[None])
    return [group], length + FRAME_BYTES, None


# The CRC of a length is affine in its bits, so four table look-ups give it for every offset at once.
_LENGTH_CRCS = np.array(
    [[crc32c((byte << 8 * place).to_bytes(8, "little")) for byte in range(256)] for place in range(4)], np.uint32
)


def _next_header(file: BinaryIO, position: int, size: int) -> int:
    """The first offset from `position` on that holds a valid record header, else `size`."""
    window = _WINDOW_AFTER_DAMAGE
    while position + FRAME_BYTES <= size:
        file.seek(position)
        data = np.frombuffer(file.read(min(window, size - position)), np.uint8)
        if len(data) < HEADER_BYTES:
            break
        heads = sliding_window_view(data, HEADER_BYTES)
        places = np.flatnonzero((heads[:, 4] | heads[:, 5] | heads[:, 6] | heads[:, 7]) == 0)
        heads = heads[places]
        crcs = np.full(len(places), _LENGTH_CRCS[0, 0])
        for place in range(4):
            crcs ^= _LENGTH_CRCS[place, heads[:, place]]
        valid = places[masked(crcs) == heads[:, 8:].view("<u4")[:, 0]]
        if len(valid):
            return position + int(valid[0])
        position += len(data) - HEADER_BYTES + 1
        window = min(2 * window, _WINDOW_BYTES)
    return size
