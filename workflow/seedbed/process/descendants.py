"""Keeps hold of the processes below a supervisor: asks for their stacks, and ends them."""

import ctypes
import multiprocessing
import signal
import sys
import time
from contextlib import suppress
from typing import Any

from seedbed import stacks

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_ANSWER = 2.0


def become_subreaper() -> None:
    """On Linux, makes this process the parent of any descendant whose own parent dies, so that it can be found."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    """On Linux, has this process killed when its parent is."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def descendants() -> list[Any]:
    """All processes below this one, as psutil's."""
    import psutil  # Only a job that ends badly pays for the import.

    return psutil.Process().children(recursive=True)


def kill(processes: list[Any], grace_seconds: float = 0) -> None:
    """Kills those of the processes that do not end by themselves in time."""
    import psutil

    if grace_seconds:
        _, processes = psutil.wait_procs(processes, grace_seconds)
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def kill_workers() -> None:
    """Ends this process's subprocess envs. They ignore the SIGTERM of Python's exit, which would wait for ever."""
    for worker in multiprocessing.active_children():
        if worker.daemon:
            worker.kill()


def current_stacks(trainer: int) -> str:
    """Where the trainer and its workers are now. Workers that are at the same place are shown once."""
    import psutil

    asked = []
    for process in descendants():
        if stacks.keeps_stack(process.pid):
            with suppress(psutil.Error):
                process.send_signal(stacks.DUMP_SIGNAL)
                asked.append(process.pid)
    deadline = time.monotonic() + _SECONDS_TO_ANSWER
    while not all(map(stacks.stack_of, asked)) and time.monotonic() < deadline:
        time.sleep(0.02)
    time.sleep(0.1)  # A stack is written line by line.
    titles: dict[str, str] = {}
    for pid in asked:
        if stack := stacks.stack_of(pid):
            titles.setdefault(stack, "The trainer" if pid == trainer else "A subprocess env")
    return "\n".join(f"{title}:\n{stack}" for stack, title in titles.items())


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
