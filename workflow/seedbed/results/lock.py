"""Lets one command at a time write an experiment's results."""

import os
import shlex
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from seedbed import locks
from seedbed.console import notice, warn
from seedbed.errors import UserError
from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.results.layout import Layout


class LockHolder(Record, frozen=True):
    """The command that holds the lock, or last held it."""

    # The digest of its plan.
    plan: str
    description: str


def current_holder(layout: Layout) -> LockHolder | None:
    """The command that works on the experiment now, if one does."""
    try:
        if locks.is_locked(layout.lock):
            return read_record_if_intact(layout.lock_holder, LockHolder)
    except locks.NoLocksError:
        pass
    return None


@contextmanager
def experiment_lock(layout: Layout, plan: str) -> Iterator[None]:
    """Locks the experiment for a block. It waits for a command with the same plan, and refuses any other.

    :param plan: the digest of this command's plan.
    """

    def on_wait() -> None:
        holder = current_holder(layout)
        description = holder.description if holder else "another command"
        if holder and holder.plan != plan:
            raise UserError(
                f"{layout.folder}: is in use by {description}, with another config or other code. "
                "Wait for it or stop it, or give this experiment another `name`."
            )
        notice(f"{layout.folder}: is in use by {description}; waiting for it.")

    layout.work.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(locks.locked(layout.lock, on_wait))
        except locks.NoLocksError:
            warn(f"{layout.folder}: this file system has no locks, so run one command at a time on this experiment.")
        write_record(layout.lock_holder, LockHolder(plan, _this_command()))
        yield


def _this_command() -> str:
    command = shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]])
    return f"`{command}` (process {os.getpid()} on {socket.gethostname()}, since {time.strftime('%Y-%m-%d %H:%M')})"
