"""Checkpoint files: a first line, a line of JSON, the trainer's state, and a SHA-256 of it all."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from seedbed.files import replacing, require_format

FORMAT = 1
_MAGIC = b"seedbed checkpoint\n"
_DIGEST_BYTES = 32
_BLOCK_BYTES = 1 << 20


class HashingWriter:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.hash = hashlib.sha256()

    def write(self, data: Any) -> int:
        self.hash.update(data)
        return self.file.write(data)


@dataclass(frozen=True)
class SavedCheckpoint:
    path: Path
    header: dict[str, Any]
    state_offset: int

    @contextmanager
    def open_state(self) -> Iterator[BinaryIO]:
        with self.path.open("rb") as file:
            file.seek(self.state_offset)
            yield file


@contextmanager
def writing_checkpoint(folder: Path, header: dict[str, Any]) -> Iterator[HashingWriter]:
    with replacing(folder / f"{header['step']:015d}.ckpt", durable=True) as file:
        writer = HashingWriter(file)
        writer.write(_MAGIC + json.dumps(header | {"format": FORMAT}).encode() + b"\n")
        yield writer
        file.write(writer.hash.digest())


def checkpoint_files(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob("*.ckpt"), reverse=True)


def prune_checkpoints(folder: Path, keep: int) -> None:
    for path in checkpoint_files(folder)[keep:]:
        path.unlink()


def read_checkpoint(path: Path) -> SavedCheckpoint | None:
    """None if the file is cut or corrupt."""
    remaining = path.stat().st_size - _DIGEST_BYTES
    with path.open("rb") as file:
        found = hashlib.sha256()
        while remaining > 0 and (block := file.read(min(remaining, _BLOCK_BYTES))):
            found.update(block)
            remaining -= len(block)
        if file.read() != found.digest():
            return None
        file.seek(len(_MAGIC))
        header = json.loads(file.readline())
        require_format(path, header.get("format"), FORMAT)
        return SavedCheckpoint(path, header, file.tell())


def peek_header(path: Path) -> dict[str, Any]:
    """Without the cost of checking the file."""
    with path.open("rb") as file:
        file.seek(len(_MAGIC))
        return json.loads(file.readline())
