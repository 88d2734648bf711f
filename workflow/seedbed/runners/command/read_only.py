"""Keeps a script from writing to the user's data through a mirror's links, by mounts that only the script sees.

Landlock cannot deny one folder without denying new entries in all folders above it, and an overlay cannot write to a
cluster's file system.
"""

import ctypes
import os
import sys
from functools import partial
from pathlib import Path

from seedbed.failures import FailedError
from seedbed.process.calls import in_fork

# From Linux's headers.
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_SLAVE = 0x1, 0x20, 0x1000, 0x4000, 0x80000
# nosuid, nodev and noexec, which a user may not drop. `statvfs` has the same bits.
_LOCKED_FLAGS = 0x2 | 0x4 | 0x8


def can_make_read_only(paths: list[str]) -> bool:
    """False where users get no namespaces of their own, as in Docker and on Ubuntu 24.04."""
    if sys.platform != "linux":
        return False
    try:
        in_fork(partial(make_read_only, paths))  # A process cannot leave a namespace that turns out useless.
    except FailedError:
        return False
    return True


def make_read_only(paths: list[str]) -> None:
    """Holds for this process, which must have a single thread, and for its children."""
    user, group = os.geteuid(), os.getegid()
    if user == 0:  # Root would lose its right to other users' files in a user namespace.
        _call("unshare", _CLONE_NEWNS)
    else:
        _call("unshare", _CLONE_NEWNS | _CLONE_NEWUSER)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    # The system's later mounts, such as an automounter's, still come in, and these do not go out.
    _mount("/", _MS_SLAVE | _MS_REC)
    for path in filter(os.path.exists, paths):
        _mount(path, _MS_BIND | _MS_REC)
        _mount(path, _MS_BIND | _MS_REMOUNT | _MS_RDONLY | os.statvfs(path).f_flag & _LOCKED_FLAGS)


def _mount(path: str, flags: int) -> None:
    _call("mount", os.fsencode(path), os.fsencode(path), None, ctypes.c_ulong(flags), None)


def _call(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
