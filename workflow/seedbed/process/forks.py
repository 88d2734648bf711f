"""Runs a function in a fork, so that the user's code leaves nothing behind in this process."""

import multiprocessing
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from seedbed import stacks
from seedbed.failures import FailedError, failure_of, how_it_died, memory_kills
from seedbed.process import descendants

T = TypeVar("T")


def in_fork(work: Callable[[], T]) -> T:
    """Gives what `work` returns. Raises FailedError if it raises, or if its process dies."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    memory_kills_before = memory_kills()
    child = context.Process(target=_work_and_send, args=(work, sender))
    child.start()
    sender.close()
    try:
        # A process that the child started may hold the pipe open after the child has died.
        while child.is_alive() and not receiver.poll(0.1):
            pass
        if not receiver.poll():
            raise EOFError
        outcome = receiver.recv()
    except EOFError:
        child.join()
        assert child.exitcode is not None and child.pid is not None
        cause = f"its process {how_it_died(child.exitcode, memory_kills_before)}"
        raise FailedError(cause, stacks.stack_of(child.pid), child.exitcode == -signal.SIGKILL) from None
    finally:
        receiver.close()
        child.kill()  # A thread of the user's could keep it from ending.
        child.join()
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def _work_and_send(work: Callable[[], Any], sender: Connection) -> None:
    descendants.die_with_parent()
    stacks.keep_own_stack()
    try:
        outcome = work()
    except KeyboardInterrupt as interrupt:
        outcome = interrupt
    except BaseException as error:
        outcome = failure_of(error)
    descendants.kill_workers()
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    sender.send(outcome)
