"""Locks on files. The kernel drops one when its holder dies, so none goes stale.

Each is taken in two ways. On GPFS, `flock` holds only within a node, and a record lock holds across nodes. But only
Linux has record locks that outlast the closing of another handle.
"""

import errno
import fcntl
import os
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from seedbed.errors import UserError


class NoLocksError(UserError):
    """The file system cannot lock files."""


def _flock(file: IO[str], shared: bool, wait: bool) -> None:
    fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))


def _record_lock(file: IO[str], shared: bool, wait: bool) -> None:
    if not hasattr(fcntl, "F_OFD_SETLK"):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    # C's `struct flock`, for the whole file.
    request = struct.pack("hhqqi4x", fcntl.F_RDLCK if shared else fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
    fcntl.fcntl(file, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, request)


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Holds an exclusive lock on a file for a block.

    :param on_wait: is called before waiting for another holder, and may raise.
    """
    with path.open("a") as file:
        if not _lock(file):
            time.sleep(0.1)  # `is_locked` holds it for an instant.
            if not _lock(file):
                on_wait()
                _lock(file, wait=True)
        yield


@contextmanager
def locked_if_possible(path: Path) -> Iterator[None]:
    """For work that a file system without locks must allow too, at one command at a time."""
    with ExitStack() as stack:
        with suppress(NoLocksError):
            stack.enter_context(locked(path))
        yield


def is_locked(path: Path) -> bool:
    """Whether some process holds the lock now."""
    try:
        with path.open() as file:
            return not _lock(file, shared=True)
    except FileNotFoundError:
        return False


def _lock(file: IO[str], shared: bool = False, wait: bool = False) -> bool:
    """Takes each kind of lock that the file system has. False if another process holds one."""
    kinds = (_flock, _record_lock)
    failures = []
    for take in kinds:
        try:
            take(file, shared, wait)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                return False
            failures.append(error.strerror)
    if len(failures) == len(kinds):
        raise NoLocksError(
            f"{Path(file.name).parent}: cannot be locked ({failures[0]}). Set store_dir to a file system with locks."
        )
    return True
