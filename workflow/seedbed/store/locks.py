"""Locks on files. The kernel drops one when its holder dies, so none goes stale."""

import errno
import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from seedbed.errors import UserError


class NoLocksError(UserError):
    """The file system cannot lock files."""


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Holds the lock on `path` for a block. `on_wait` is called before waiting for another holder, and may raise."""
    with path.open("a") as file:
        if not _try_lock(file, fcntl.LOCK_EX):
            time.sleep(0.1)  # `is_locked` holds it for an instant.
            if not _try_lock(file, fcntl.LOCK_EX):
                on_wait()
                fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_locked(path: Path) -> bool:
    """Whether some process holds the lock now."""
    try:
        with path.open() as file:
            return not _try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        raise NoLocksError(
            f"{Path(file.name).parent}: cannot be locked ({error.strerror}). Set store_dir to a file system with flock."
        ) from None
    return True
