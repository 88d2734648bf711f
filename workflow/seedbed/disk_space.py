"""Measures files. Those that share their space, by a hard link or a reflink, count once."""

import fcntl
import os
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

# Linux's request for a file's extents, and the flag of one that several files have.
_FIEMAP = 0xC020660B
_SHARED = 0x2000
# C's `struct fiemap`, with room for one extent: its place on the disk, and its flags.
_REQUEST = struct.Struct("QQ4xII4x8xQ24xI12x")
# Asking costs an open, which the many small records are not worth.
_SMALLEST_TO_ASK = 10_000


class Content(NamedTuple):
    """A file's bytes on the disk. It is equal for files that share them."""

    device: int
    # The inode, or for a reflink the address of its first extent.
    place: int
    size: int
    # How many names it has. None for a reflink, as the file system does not tell.
    links: int | None


def files_under(path: Path) -> Iterator[tuple[Path, Content]]:
    """A file, or those in a folder. It follows no link within, and skips what a running job takes away."""
    for file in [path] if path.is_file() else (Path(top, name) for top, _, names in os.walk(path) for name in names):
        with suppress(OSError):
            yield file, _content(file)


def _content(file: Path) -> Content:
    status = file.lstat()
    if status.st_size >= _SMALLEST_TO_ASK:
        with suppress(OSError), file.open("rb") as opened:
            answer = fcntl.ioctl(opened, _FIEMAP, _REQUEST.pack(0, status.st_size, 0, 1, 0, 0))
            *_, address, flags = _REQUEST.unpack(answer)
            if flags & _SHARED:
                return Content(status.st_dev, address, status.st_size, None)
    return Content(status.st_dev, status.st_ino, status.st_size, status.st_nlink)


def size_of(contents: Iterable[Content]) -> int:
    return sum(content.size for content in set(contents))


class DiskSpace:
    """The files in some folders, which may lie within each other. It reads them when it is first asked."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._folders = [folder.resolve() for folder in folders]

    @cached_property
    def files(self) -> dict[Path, Content]:
        return {file: content for folder in self._folders for file, content in files_under(folder)}

    @cached_property
    def _names(self) -> Counter[Content]:
        return Counter(self.files.values())

    def freed_by(self, paths: Iterable[Path]) -> int:
        """The bytes that deleting these files and folders gives back: those that no other file shares."""
        deleted = Counter(content for path in paths for _, content in files_under(path))
        # A reflink that has no twin in these folders has one elsewhere.
        return size_of(each for each, count in deleted.items() if count >= (each.links or max(2, self._names[each])))


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f}"
