"""Finds the parts of one Event message in protobuf's wire format.

It gives byte positions as well as values, which lets the reader decode all records of one layout at once.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

# Field numbers of TensorBoard's event.proto, summary.proto and tensor.proto.
WALL_TIME, STEP, FILE_VERSION, SUMMARY, SESSION_LOG = 1, 2, 3, 5, 7
_TAG, _SIMPLE_VALUE, _TENSOR, _METADATA = 1, 2, 8, 9
_DTYPE, _SHAPE, _CONTENT = 1, 2, 4
_FLOAT_FIELDS = {5: "<f", 6: "<d"}
_VARINT_FIELDS = {7, 10, 11, 13, 16, 17}
_HALF = 13
_DTYPES = {
    1: "<f",
    2: "<d",
    3: "<i",
    4: "<B",
    5: "<h",
    6: "<b",
    9: "<q",
    10: "<?",
    17: "<H",
    19: "<e",
    22: "<I",
    23: "<Q",
}
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_SESSION_START = 1

Span = tuple[int, int]


class MalformedError(ValueError):
    pass


@dataclass
class Value:
    span: Span
    tag: Span = (0, 0)
    # None for what is no scalar. `code` is set if the number lies at `number_at` in that struct format.
    number: float | None = None
    code: str | None = None
    number_at: int = 0


@dataclass
class Event:
    wall_time: float = 0.0
    wall_time_at: int | None = None
    step: int = 0
    step_span: Span = (0, 0)
    purges: bool = False
    values: list[Value] = field(default_factory=list)


def _varint(data: memoryview, at: int, end: int) -> tuple[int, int]:
    number = shift = 0
    while at < end and shift < 70:
        byte = data[at]
        number |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return number, at
        shift += 7
    raise MalformedError


def _signed(data: memoryview, span: Span) -> int:
    return (_varint(data, *span)[0] + 2**63) % 2**64 - 2**63


def _fields(data: memoryview, span: Span) -> Iterator[tuple[int, int, Span]]:
    at, end = span
    while at < end:
        key, at = _varint(data, at, end)
        kind = key & 7
        if kind == _BYTES:
            length, at = _varint(data, at, end)
        elif kind == _VARINT:
            length = _varint(data, at, end)[1] - at
        elif kind in (_FIXED32, _FIXED64):
            length = 4 if kind == _FIXED32 else 8
        else:
            raise MalformedError
        if at + length > end:
            raise MalformedError
        yield key >> 3, kind, (at, at + length)
        at += length


def _children(data: memoryview, span: Span, wanted: int, kind: int = _BYTES) -> list[Span]:
    return [child for number, found, child in _fields(data, span) if (number, found) == (wanted, kind)]


def parse_event(data: memoryview) -> Event:
    event = Event()
    for number, kind, span in _fields(data, (0, len(data))):
        if (number, kind) == (WALL_TIME, _FIXED64):
            event.wall_time, event.wall_time_at = struct.unpack_from("<d", data, span[0])[0], span[0]
        elif (number, kind) == (STEP, _VARINT):
            event.step, event.step_span = _signed(data, span), span
        elif (number, kind) == (SUMMARY, _BYTES):
            event.values += [_value(data, child) for child in _children(data, span, 1)]
        elif (number, kind) == (SESSION_LOG, _BYTES):
            event.purges = any(_signed(data, s) == _SESSION_START for s in _children(data, span, 1, _VARINT))
    return event


def _value(data: memoryview, span: Span) -> Value:
    value, tensor, plugin = Value(span), None, b""
    for number, kind, child in _fields(data, span):
        if (number, kind) == (_TAG, _BYTES):
            value.tag = child
        elif (number, kind) == (_SIMPLE_VALUE, _FIXED32):
            value.code, value.number_at = "<f", child[0]
        elif (number, kind) == (_TENSOR, _BYTES):
            tensor = child
        elif (number, kind) == (_METADATA, _BYTES):
            for plugin_data in _children(data, child, 1):
                plugin = b"".join(data[start:end] for start, end in _children(data, plugin_data, 1))
    if tensor is not None and plugin in (b"", b"scalars"):
        _read_tensor(data, tensor, value, declared_scalar=bool(plugin))
    if value.code:
        value.number = float(struct.unpack_from(value.code, data, value.number_at)[0])
    return value


def _read_tensor(data: memoryview, span: Span, value: Value, declared_scalar: bool) -> None:
    fields = {number: child for number, _, child in _fields(data, span)}
    code = _DTYPES.get(_signed(data, fields[_DTYPE])) if _DTYPE in fields else None
    dimensions = _children(data, fields[_SHAPE], 2) if _SHAPE in fields else []
    sizes = [[_signed(data, size) for size in _children(data, dimension, 1, _VARINT)] for dimension in dimensions]
    if code is None or (sizes and not (declared_scalar and all(size == [1] for size in sizes))):
        return
    for number, (start, end) in fields.items():
        stored_as = code if number == _CONTENT else _FLOAT_FIELDS.get(number)
        if stored_as and end - start == struct.calcsize(stored_as):
            value.code, value.number_at = stored_as, start
        elif number in _VARINT_FIELDS and end > start:
            whole = _signed(data, (start, end))
            value.number = struct.unpack("<e", struct.pack("<H", whole & 0xFFFF))[0] if number == _HALF else whole
