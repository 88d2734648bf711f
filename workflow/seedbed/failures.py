"""Puts into words why a trainer or one of its workers failed."""

import signal
import traceback
from contextlib import suppress
from pathlib import Path

from seedbed.console import explain
from seedbed.errors import TransientError, UserError
from seedbed.variables import hide_variables


class FailedError(UserError):
    """A failure as plain text, which can go from one process to another."""

    def __init__(self, cause: str, stack: str | None = None, is_transient: bool = False) -> None:
        cause, stack = hide_variables(cause), stack and hide_variables(stack)
        super().__init__(cause, stack, is_transient)
        # Whether the cause lies with the machine, as a kill or a full disk does.
        self.is_transient = is_transient
        self.cause = cause
        self.stack = stack

    def __str__(self) -> str:
        return f"{self.cause}\n{self.stack}" if self.stack else self.cause


class GiveUpError(FailedError):
    """A failure that another job would only repeat, so a cluster gets none."""


def failure_of(error: BaseException) -> FailedError:
    """The failure that an exception stands for. An error in words gets no stack."""
    if isinstance(error, FailedError):
        return error
    is_transient = isinstance(error, TransientError | OSError | MemoryError)
    if message := explain(error):
        return FailedError(message, None, is_transient)
    stack = "".join(traceback.format_exception(error)).rstrip()
    if isinstance(error, SystemExit):
        return FailedError(f"sys.exit({error.code!r}) was called", stack)
    return FailedError(f"{type(error).__name__}: {error}", stack, is_transient)


def describe_exit(exit_code: int, memory_kills_before: int | None) -> str:
    """Says how a process ended, as the end of a sentence about it.

    :param exit_code: a negative one is a signal's number.
    :param memory_kills_before: what `memory_kills` returned as the process started.
    """
    if exit_code >= 0:
        return f"exited with code {exit_code} before its work was done, as by os._exit() or exit() in C code"
    if exit_code != -signal.SIGKILL:
        return f"died of signal {-exit_code} ({signal.strsignal(-exit_code)})"
    hint = "Give the run more memory, or lower buffer_size, n_envs or the number of jobs at once"
    kills = memory_kills()
    if kills is None or memory_kills_before is None:
        return f"was killed (SIGKILL), most likely for lack of memory. {hint}"
    if kills > memory_kills_before:
        return f"was killed for lack of memory (SIGKILL, counted by its cgroup). {hint}"
    return "was killed (SIGKILL). That often means a lack of memory, but its cgroup counts no such kill"


def memory_kills(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> int | None:
    """How many processes of this one's cgroup the kernel has killed for memory; None where that cannot be read.

    :param membership: the file that lists the process's cgroups.
    :param root: where the cgroups are mounted.
    """
    try:
        lines = membership.read_text().splitlines()
    except OSError:
        return None
    files = []
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if controllers == "memory":  # Version 1 of cgroups.
            files.append(root / "memory" / group.lstrip("/") / "memory.oom_control")
        elif not controllers:
            files.append(root / group.lstrip("/") / "memory.events")
    for file in files:
        with suppress(OSError):
            for line in file.read_text().splitlines():
                name, _, count = line.partition(" ")
                if name == "oom_kill":
                    return int(count)
    return None
