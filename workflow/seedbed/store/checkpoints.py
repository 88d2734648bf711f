"""Checkpoint files: a first line, a line of JSON, the trainer's state, and a SHA-256 of it all."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from seedbed.files import replacing, require_format

# `runners/sb3/checkpoint/` writes and reads the state of this format.
FORMAT = 2
_MAGIC = b"seedbed checkpoint\n"
_DIGEST_BYTES = 32
_BLOCK_BYTES = 1 << 20


class HashingWriter:
    """Writes to a file, and keeps the SHA-256 of all that it wrote."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.hash = hashlib.sha256()

    def write(self, data: Any) -> int:
        self.hash.update(data)
        return self.file.write(data)


@dataclass(frozen=True)
class SavedCheckpoint:
    """A checkpoint file whose checksum is right. The trainer decides what else its header holds."""

    path: Path
    header: dict[str, Any]
    state_offset: int

    @property
    def version(self) -> int:
        """The version of the format that it was written in."""
        return self.header["format"]

    @property
    def step(self) -> int:
        return self.header["step"]

    @property
    def logs(self) -> dict[str, int]:
        """How many bytes of each of the run's log files led to this state."""
        return self.header["logs"]

    @contextmanager
    def open_state(self) -> Iterator[BinaryIO]:
        """Opens the file at the start of the trainer's state."""
        with self.path.open("rb") as file:
            file.seek(self.state_offset)
            yield file


@contextmanager
def writing_checkpoint(folder: Path, header: dict[str, Any]) -> Iterator[HashingWriter]:
    """Yields a writer for the trainer's state. The checkpoint appears only if the block raises nothing.

    :param header: plain data with a `step`, which can be read without the state.
    """
    with replacing(checkpoint_file(folder, header["step"]), durable=True) as file:
        writer = HashingWriter(file)
        writer.write(_MAGIC + json.dumps(header | {"format": FORMAT}).encode() + b"\n")
        yield writer
        file.write(writer.hash.digest())


def checkpoint_files(folder: Path) -> list[Path]:
    """The checkpoints in a folder, newest first."""
    return sorted(folder.glob("*.ckpt"), reverse=True)


def prune_checkpoints(folder: Path, keep: int) -> None:
    """Deletes all but the newest `keep` checkpoints."""
    for path in checkpoint_files(folder)[keep:]:
        delete_checkpoint(path)


def delete_checkpoint(path: Path) -> None:
    """Deletes a checkpoint with its digests."""
    digests_file(path).unlink(missing_ok=True)
    path.unlink()


def checkpoint_file(folder: Path, step: int) -> Path:
    """Where the checkpoint of a step lies."""
    return folder / f"{step:015d}.ckpt"


def digests_file(checkpoint: Path) -> Path:
    """The file in which the process that wrote a checkpoint records digests of its later states."""
    return checkpoint.with_suffix(".witness")


def read_checkpoint(path: Path) -> SavedCheckpoint | None:
    """Checks a checkpoint and reads its header. Gives None if the file is cut or corrupt."""
    with path.open("rb") as file:
        expected = _digest_of_next(file, path.stat().st_size - _DIGEST_BYTES)
        if file.read() != expected:
            return None
        header = _read_header(file)
        require_format(path, header.get("format"), FORMAT)
        return SavedCheckpoint(path, header, file.tell())


def peek_header(path: Path) -> dict[str, Any]:
    """Reads a checkpoint's header, without the cost of checking the file."""
    with path.open("rb") as file:
        return _read_header(file)


def _read_header(file: BinaryIO) -> dict[str, Any]:
    file.seek(len(_MAGIC))
    return json.loads(file.readline())


def _digest_of_next(file: BinaryIO, size: int) -> bytes:
    found = hashlib.sha256()
    for start in range(0, size, _BLOCK_BYTES):
        found.update(file.read(min(size - start, _BLOCK_BYTES)))
    return found.digest()
