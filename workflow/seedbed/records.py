"""Typed records, and their JSON files."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from seedbed.errors import DamagedFileError
from seedbed.files import read_json, require_format, write_json

T = TypeVar("T")


class Record(msgspec.Struct, frozen=True):
    """A frozen value with typed fields, which is checked as it is read from JSON."""


def as_plain(record: Any) -> Any:
    """The record as dicts, lists and scalars."""
    return msgspec.to_builtins(record)


def from_plain(plain: Any, kind: type[T]) -> T:
    """The record of that kind which `as_plain` gave."""
    return msgspec.convert(plain, kind, dec_hook=_read_itself)


def _read_itself(kind: Any, plain: Any) -> Any:
    """A type that msgspec does not know has its own `from_plain`."""
    return kind.from_plain(plain)


def as_json(record: Any) -> str:
    """The record as one line of JSON. Unlike msgspec's encoder, Python's keeps NaN and infinity."""
    return json.dumps(as_plain(record))


def write_record(path: Path, record: Any, version: int | None = None, durable: bool = False) -> None:
    """Writes a record as JSON, atomically.

    :param version: the number of its format, for a file that users keep.
    :param durable: also waits for the disk, so that the file outlives a power cut.
    """
    plain = as_plain(record)
    if version is not None:
        plain = {"format": version} | plain
    write_json(path, plain, durable)


def read_record(path: Path, kind: type[T], newest_version: int | None = None) -> T:
    """Reads a record, and refuses a file that is damaged or of a newer format.

    :param newest_version: the newest format that this release reads. None for a file without a format.
    """
    plain = read_json(path)
    if newest_version is not None and isinstance(plain, dict):
        require_format(path, plain.get("format"), newest_version)
    try:
        return from_plain(plain, kind)
    except msgspec.ValidationError as error:
        raise DamagedFileError(path, error) from None


def read_record_if_intact(path: Path, kind: type[T], newest_version: int | None = None) -> T | None:
    """Like `read_record`, but returns None for a file that is missing or damaged."""
    try:
        return read_record(path, kind, newest_version)
    except (FileNotFoundError, NotADirectoryError, DamagedFileError):
        return None


def fields_of(record: Record, kind: type[Record]) -> dict[str, Any]:
    """The record's values of the fields that `kind` has, to build another record from."""
    return {name: getattr(record, name) for name in kind.__struct_fields__}
