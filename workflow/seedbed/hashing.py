"""Hashes of files' content. Each is remembered for as long as its file's status stays the same."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from seedbed.files import write_file
from seedbed.records import Record, as_json, read_record_if_intact

# Some file systems count whole seconds, so a file that is younger could change again under the same times.
_SETTLED_NS = 2 * 10**9


class FileStatus(Record, frozen=True, array_like=True):
    """What changes when a file is written. No tool can set `changed_ns` back."""

    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, path: Path | str) -> "FileStatus | None":
        """None for a file that is not there."""
        try:
            status = os.stat(path)
        except OSError:
            return None
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class HashedFile(Record, frozen=True, array_like=True):
    sha256: str
    status: FileStatus | None

    @classmethod
    def of(cls, path: Path) -> "HashedFile":
        status = FileStatus.of(path)
        return cls(file_hash(path), status)

    def matches(self, path: Path | str) -> bool:
        """Whether the file at `path` has this content."""
        status = FileStatus.of(path)
        return status is not None and (status == self.status or file_hash(Path(path)) == self.sha256)


# By resolved path.
_known: dict[str, HashedFile] = {}
_unsaved: set[str] = set()


def file_hash(path: Path) -> str:
    """The SHA-256 of a file's content."""
    key, status = os.path.realpath(path), FileStatus.of(path)
    if key in _known and _known[key].status == status:
        return _known[key].sha256
    started = time.time_ns()
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if status is not None and started - status.changed_ns > _SETTLED_NS:
        _known[key] = HashedFile(sha256, status)
        _unsaved.add(key)
    return sha256


def load_hashes(store: Path) -> None:
    """Takes on what earlier commands and jobs have hashed, so that large data is read once."""
    for key, saved in (read_record_if_intact(store / "hashes.json", dict[str, HashedFile]) or {}).items():
        _known.setdefault(key, saved)


def save_hashes(store: Path) -> None:
    """Leaves this process's hashes for later ones. Losing them only costs time."""
    if not _unsaved:
        return
    load_hashes(store)
    valid = {key: known for key, known in _known.items() if known.status == FileStatus.of(key)}
    with suppress(OSError):
        write_file(store / "hashes.json", as_json(valid))
    _unsaved.clear()
