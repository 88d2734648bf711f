"""Finds a free port for a run, and keeps other runs on this machine from taking it."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from seedbed.errors import TransientError

# Below the ports that systems give to outgoing connections.
_PORTS = range(20_000, 32_000)
# A script may count up from its port, one for each worker.
_BLOCK = 100


@contextmanager
def reserved_port() -> Iterator[int]:
    """Yields the first port of a free block. A socket on its last port is the lock, which ends with this process."""
    for first in _PORTS[::_BLOCK]:
        with socket.socket() as lock:
            last = first + _BLOCK - 1
            if _binds(lock, last) and all(map(_is_free, range(first, last))):
                yield first
                return
    raise TransientError(f"no block of ports from {_PORTS[0]} to {_PORTS[-1]} is free for {{port}}. Run fewer jobs.")


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        return _binds(probe, port)


def _binds(candidate: socket.socket, port: int) -> bool:
    try:
        candidate.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True
