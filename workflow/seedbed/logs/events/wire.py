"""Finds the parts of one Event message in protobuf's wire format.

Unlike protobuf's own classes, it gives byte positions as well as values. That lets the reader decode all records of
one layout at once, and leave images in their file.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

# Protobuf's wire types.
_VARINT = 0
_FIXED64 = 1
_BYTES = 2
_FIXED32 = 5

# Field numbers of TensorBoard's event.proto, summary.proto and tensor.proto, named as message and field.
_EVENT_WALL_TIME = 1
_EVENT_STEP = 2
EVENT_SUMMARY = 5
_EVENT_SESSION_LOG = 7
_SESSION_LOG_STATUS = 1
SUMMARY_VALUE = 1
_VALUE_TAG = 1
_VALUE_SIMPLE_VALUE = 2
_VALUE_TENSOR = 8
_VALUE_METADATA = 9
_METADATA_PLUGIN_DATA = 1
_PLUGIN_DATA_NAME = 1
_TENSOR_DTYPE = 1
_TENSOR_SHAPE = 2
_TENSOR_CONTENT = 4
_TENSOR_HALF_VAL = 13
_TENSOR_FLOAT_FORMATS = {5: "<f", 6: "<d"}
_TENSOR_VARINT_FIELDS = {7, 10, 11, 13, 16, 17}
_SHAPE_DIM = 2
_DIM_SIZE = 1

_STATUS_START = 1
# The `struct` format of each numeric type in types.proto.
_DTYPE_FORMATS = {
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
_NO_BYTES = slice(0, 0)


class MalformedError(ValueError):
    """The bytes are no protobuf message."""


@dataclass
class Value:
    """One value of an event's summary. Each span says where a part of it lies in the event's bytes."""

    span: slice
    tag_span: slice
    # None for what is no scalar.
    number: float | None = None
    # Set if the number has a fixed width: it then lies at `number_at`, in this `struct` format.
    number_format: str | None = None
    number_at: int = 0


@dataclass
class Event:
    """What Seedbed needs of an Event message, and where in its bytes the wall time and the step lie."""

    step_span: slice
    step: int = 0
    wall_time: float = 0.0
    wall_time_at: int | None = None
    is_purge_marker: bool = False
    values: list[Value] = field(default_factory=list)


def parse_event(data: memoryview) -> Event:
    """Parses a record's payload, or raises MalformedError."""
    event = Event(step_span=_NO_BYTES)
    for number, wire_type, span in _fields(data, slice(0, len(data))):
        if number == _EVENT_WALL_TIME and wire_type == _FIXED64:
            [event.wall_time] = struct.unpack("<d", data[span])
            event.wall_time_at = span.start
        elif number == _EVENT_STEP and wire_type == _VARINT:
            event.step = _integer(data, span)
            event.step_span = span
        elif number == EVENT_SUMMARY and wire_type == _BYTES:
            event.values += [_parse_value(data, value) for value in _children(data, span, SUMMARY_VALUE)]
        elif number == _EVENT_SESSION_LOG and wire_type == _BYTES:
            event.is_purge_marker = _STATUS_START in _integers(data, span, _SESSION_LOG_STATUS)
    return event


def as_field(number: int, message: bytes) -> bytes:
    """Encodes a message that is already serialised as a field of another, without parsing it."""
    prefix = bytearray([number << 3 | _BYTES])
    length = len(message)
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    prefix.append(length)
    return bytes(prefix) + message


def _parse_value(data: memoryview, span: slice) -> Value:
    value = Value(span, tag_span=_NO_BYTES)
    tensor = None
    plugin = b""
    for number, wire_type, child in _fields(data, span):
        if number == _VALUE_TAG and wire_type == _BYTES:
            value.tag_span = child
        elif number == _VALUE_SIMPLE_VALUE and wire_type == _FIXED32:
            value.number_format = "<f"
            value.number_at = child.start
        elif number == _VALUE_TENSOR and wire_type == _BYTES:
            tensor = child
        elif number == _VALUE_METADATA and wire_type == _BYTES:
            for plugin_data in _children(data, child, _METADATA_PLUGIN_DATA):
                plugin = b"".join(data[name] for name in _children(data, plugin_data, _PLUGIN_DATA_NAME))
    if tensor is not None and plugin in (b"", b"scalars"):
        _find_number_in_tensor(data, tensor, value, declared_scalar=plugin == b"scalars")
    if value.number_format:
        [stored] = struct.unpack_from(value.number_format, data, value.number_at)
        value.number = float(stored)
    return value


def _find_number_in_tensor(data: memoryview, tensor: slice, value: Value, declared_scalar: bool) -> None:
    """Gives `value` the tensor's number or its place, if the tensor is a numeric scalar."""
    fields = {number: span for number, _, span in _fields(data, tensor)}
    dtype_format = None
    if _TENSOR_DTYPE in fields:
        dtype_format = _DTYPE_FORMATS.get(_integer(data, fields[_TENSOR_DTYPE]))
    dimensions = _children(data, fields.get(_TENSOR_SHAPE, _NO_BYTES), _SHAPE_DIM)
    sizes = [_integers(data, dimension, _DIM_SIZE) for dimension in dimensions]
    has_one_element = all(size == [1] for size in sizes)
    is_scalar = not sizes or (declared_scalar and has_one_element)
    if dtype_format is None or not is_scalar:
        return

    for number, span in fields.items():
        length = span.stop - span.start
        number_format = dtype_format if number == _TENSOR_CONTENT else _TENSOR_FLOAT_FORMATS.get(number)
        if number_format and length == struct.calcsize(number_format):
            value.number_format = number_format
            value.number_at = span.start
        elif number == _TENSOR_HALF_VAL and length:
            bits = _integer(data, span) & 0xFFFF
            [value.number] = struct.unpack("<e", bits.to_bytes(2, "little"))
        elif number in _TENSOR_VARINT_FIELDS and length:
            value.number = _integer(data, span)


def _fields(data: memoryview, message: slice) -> Iterator[tuple[int, int, slice]]:
    """The number, the wire type and the span of the content of each field of a message."""
    position, end = message.start, message.stop
    while position < end:
        key, position = _varint(data, position, end)
        wire_type = key & 7
        if wire_type == _BYTES:
            length, position = _varint(data, position, end)
        elif wire_type == _VARINT:
            _, after = _varint(data, position, end)
            length = after - position
        elif wire_type == _FIXED32:
            length = 4
        elif wire_type == _FIXED64:
            length = 8
        else:
            raise MalformedError
        if position + length > end:
            raise MalformedError
        yield key >> 3, wire_type, slice(position, position + length)
        position += length


def _children(data: memoryview, message: slice, wanted: int, wanted_type: int = _BYTES) -> list[slice]:
    """The spans of a message's fields that have the wanted number."""
    fields = _fields(data, message)
    return [span for number, wire_type, span in fields if number == wanted and wire_type == wanted_type]


def _integers(data: memoryview, message: slice, wanted: int) -> list[int]:
    return [_integer(data, span) for span in _children(data, message, wanted, _VARINT)]


def _integer(data: memoryview, span: slice) -> int:
    """The varint at the start of a span, as a signed 64-bit number."""
    unsigned, _ = _varint(data, span.start, span.stop)
    return (unsigned + 2**63) % 2**64 - 2**63


def _varint(data: memoryview, position: int, end: int) -> tuple[int, int]:
    """The number at `position`, and the position after it. Each byte gives 7 bits, and says if another follows."""
    number = 0
    shift = 0
    while position < end and shift < 70:
        byte = data[position]
        number |= (byte & 0x7F) << shift
        position += 1
        if byte < 0x80:
            return number, position
        shift += 7
    raise MalformedError
