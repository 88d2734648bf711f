"""Calls a function in another process, and brings back its result, its error, or the way in which it died.

A fork starts at once and takes any callable. A new process inherits no imports, and takes what pickles: a function
from the top level of a module, or a `partial` of one.
"""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn, TextIO, TypeVar

from seedbed import stacks
from seedbed.bundle import package_file, python_command
from seedbed.failures import FailedError, describe_exit, failure_of, memory_kills
from seedbed.library_warnings import MARKERS_VARIABLE
from seedbed.process import descendants

T = TypeVar("T")
# Gives the words that run a Python file with its arguments.
Launcher = Callable[[list[str]], list[str]]

_CALLEE = package_file("process/callee.py")
_MOST_LINES_SHOWN = 100


def in_fork(work: Callable[[], T]) -> T:
    """Calls `work` in a fork, and returns its result. Raises FailedError if it raises, or if its process dies."""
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
        outcome = exit_failure("its process", child.exitcode, memory_kills_before, stacks.stack_of(child.pid))
    finally:
        receiver.close()
        child.kill()  # A thread of the user's could keep it from ending.
        child.join()
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def in_new_process(
    work: Callable[[], T], output: TextIO | None = None, cwd: Path | None = None, launcher: Launcher = python_command
) -> T:
    """Returns the result of `work`. Raises FailedError if it raises, or if its process dies.

    :param output: takes what the process prints, in place of the terminal. A FailedError then ends with the last lines
    :param cwd: its working directory
    :param launcher: starts it by way of the fork server, or in a conda environment
    """
    options: dict[str, Any] = {}
    if output is not None:
        # A warning that no one sees must not count as shown.
        variables = {name: value for name, value in os.environ.items() if name != MARKERS_VARIABLE}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": variables}
    memory_kills_before = memory_kills()
    with tempfile.NamedTemporaryFile() as reply:
        # With the work as all of its input, a `breakpoint()` cannot wait for ever behind a prompt that no one sees.
        ended = subprocess.run(launcher([_CALLEE, reply.name]), input=pickle.dumps(work), cwd=cwd, **options)
        try:
            outcome = pickle.load(reply)
        except (EOFError, pickle.UnpicklingError):
            outcome = exit_failure("its process", ended.returncode, memory_kills_before)
    if output is not None and ended.stdout:
        printed = ended.stdout.decode(errors="replace")
        output.write(printed)
        if isinstance(outcome, FailedError):
            lines = [outcome.stack, "Its last output:", *printed.splitlines()[-_MOST_LINES_SHOWN:]]
            outcome = FailedError(outcome.cause, "\n".join(filter(None, lines)), outcome.is_transient)
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def in_background(work: Callable[[], None], cwd: Path) -> subprocess.Popen[bytes]:
    """Starts `work` in a new process, which a Ctrl-C does not reach. It prints its own errors."""
    process = subprocess.Popen(python_command([_CALLEE]), stdin=subprocess.PIPE, cwd=cwd, start_new_session=True)
    assert process.stdin is not None
    with process.stdin:
        pickle.dump(work, process.stdin)
    return process


def exit_with(result: object) -> NoReturn:
    """Ends a process of `in_new_process` at once, from any of its threads, as if its work had returned `result`."""
    send_outcome(sys.argv[1], result)
    os._exit(0)


def exit_failure(
    subject: str, exit_code: int, memory_kills_before: int | None, stack: str | None = None
) -> FailedError:
    """The error for a process that has ended without sending its outcome.

    :param subject: starts the message, as "its process" does.
    :param exit_code: a negative one is a signal's number.
    :param memory_kills_before: what `memory_kills` returned as the process started.
    :param stack: where the process was, if it has written that.
    """
    cause = f"{subject} {describe_exit(exit_code, memory_kills_before)}"
    return FailedError(cause, stack, is_transient=exit_code == -signal.SIGKILL)


def outcome_of(work: Callable[[], object]) -> object:
    """What `work` returns, or its exception in a form that pickles."""
    pid = os.getpid()
    try:
        return work()
    except KeyboardInterrupt as interrupt:
        return interrupt
    except BaseException as error:
        if os.getpid() != pid:  # A fork that the work has made is leaving.
            raise
        return failure_of(error)


def send_outcome(reply_file: str, outcome: object) -> None:
    _clean_up()
    Path(reply_file).write_bytes(pickle.dumps(outcome))


def _work_and_send(work: Callable[[], object], sender: Connection) -> None:
    descendants.die_with_parent()
    stacks.keep_own_stack()
    outcome = outcome_of(work)
    _clean_up()
    sender.send(outcome)


def _clean_up() -> None:
    descendants.kill_workers()
    sys.stdout.flush()
    sys.stderr.flush()
