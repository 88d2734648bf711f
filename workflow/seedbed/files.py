"""Writes that a kill or a full disk cannot leave half done."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from seedbed.errors import DamagedFileError, UserError

TEMPORARY_SUFFIX = ".partial"
# Linux's request for a reflink. `fcntl` names it only from Python 3.12 on.
_FICLONE = 0x40049409

_in_place_of_files: dict[Path, Any] = {}


@contextmanager
def replacing(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """Opens a temporary file, which replaces `path` if the block raises nothing.

    :param durable: also waits for the disk, so that the file outlives a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.urandom(6).hex()}{TEMPORARY_SUFFIX}")
    try:
        with temporary.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    if durable:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_file(path: Path, content: str | bytes, durable: bool = False) -> None:
    """Writes a whole file atomically, text as UTF-8. See `replacing` for `durable`."""
    with replacing(path, durable) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_if_changed(path: Path, text: str) -> bool:
    """Writes a file unless it holds this text already, and says whether it did."""
    try:
        if path.read_bytes() == text.encode():
            return False
    except FileNotFoundError:
        pass
    write_file(path, text)
    return True


def copy_file(source: Path, target: Path, durable: bool = False) -> None:
    """Copies a file's content atomically. See `replacing` for `durable`.

    Where the file system has reflinks, the two files share their space until one is written to. It never makes a hard
    link, through which one write would destroy every copy.
    """
    with source.open("rb") as reader, replacing(target, durable) as writer:
        try:
            fcntl.ioctl(writer, _FICLONE, reader.fileno())
        except OSError:
            shutil.copyfileobj(reader, writer)


def write_json(path: Path, value: Any, durable: bool = False) -> None:
    """Writes plain data as readable JSON, atomically. See `replacing` for `durable`."""
    write_file(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n", durable)


def override_json_reads(contents: dict[Path, Any]) -> None:
    """Has `read_json` return given contents, so that a read-only command can migrate without writing.

    :param contents: by the file that each stands for. They replace those of an earlier call.
    """
    _in_place_of_files.clear()
    _in_place_of_files.update({path.absolute(): content for path, content in contents.items()})


def read_json(path: Path) -> Any:
    """Reads plain data, and names a damaged file."""
    if _in_place_of_files and path.absolute() in _in_place_of_files:
        return _in_place_of_files[path.absolute()]
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedFileError(path, error) from None


def require_format(path: Path, found: object, newest: int) -> None:
    """Refuses a file that a later release wrote.

    :param found: the format that the file states.
    :param newest: the newest that this release reads.
    """
    if not isinstance(found, int) or found > newest:
        raise UserError(f"{path}: has format {found}, and this Seedbed reads up to {newest}. Upgrade Seedbed.")
