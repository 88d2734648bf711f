"""Runs a trainer in a child process, so that something is left to tell how it died, or to end it when it hangs.

The parent imports no torch itself, so it stays small. The child keeps the terminal and the process group.
"""

import multiprocessing
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from types import FrameType
from typing import NoReturn

from seedbed import stacks, watchdog
from seedbed.console import info
from seedbed.failures import FailedError, failure_of, memory_kills
from seedbed.process import descendants
from seedbed.process.calls import exit_failure
from seedbed.process.stalls import StallWatch
from seedbed.store.run import PausedError, RestartError, StoredRun
from seedbed.store.state import InterruptedStack

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_BETWEEN_POLLS = 0.25
# One Ctrl-C may arrive more than once: by way of the process group, and passed on by a parent.
_SECONDS_OF_ONE_CTRL_C = 1.0
_SECONDS_TO_HINT = 8.0
# Whoever kills a whole job may do so one process after another.
_SECONDS_TO_BE_KILLED_TOO = 1.0
_SECONDS_FOR_LEFTOVERS = 1.0


def supervise(run: StoredRun, work: Callable[[], None]) -> None:
    """Does `work` in a child process, and raises what that raised. The caller holds the run's lock.

    A death of any kind becomes a FailedError, unless the job was told to stop. Only a script may call this: the child
    leaves by SystemExit, so that the exit handlers of the user's libraries run.
    """
    folder = run.folder / "stacks"
    shutil.rmtree(folder, ignore_errors=True)
    stacks.keep_stacks_in(folder)
    descendants.become_subreaper()
    watchdog.share_with_forks()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    supervisor = _Supervisor(run, receiver)
    # Signals wait until each process has its handlers.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    child = os.fork()
    if child == 0:
        receiver.close()
        _work_and_report(work, sender)
    sender.close()
    try:
        supervisor.watch(child)
    finally:
        receiver.close()
        shutil.rmtree(folder, ignore_errors=True)


def _handle_stop_signals(handler: Callable[[int, FrameType | None], object] | signal.Handlers) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    # The supervisor's copy of a signal must not disturb a trainer that is leaving already.
    if not isinstance(sys.exception(), KeyboardInterrupt | PausedError):
        raise KeyboardInterrupt


def _work_and_report(work: Callable[[], None], sender: Connection) -> NoReturn:
    """The child's life. It sends the exception that ended its work, or None."""
    outcome: BaseException | None = None
    try:
        descendants.die_with_parent()
        stacks.keep_own_stack()
        _handle_stop_signals(_interrupt)
        work()
        _handle_stop_signals(signal.SIG_IGN)
    except BaseException as error:
        _handle_stop_signals(signal.SIG_IGN)
        outcome = error if isinstance(error, PausedError | RestartError | KeyboardInterrupt) else failure_of(error)
    sender.send(outcome)
    descendants.kill_workers()
    sys.exit(0)


class _Supervisor:
    """The parent's side."""

    def __init__(self, run: StoredRun, receiver: Connection) -> None:
        self.run = run
        self.label = run.label()
        self.receiver = receiver
        self.memory_kills_before = memory_kills()
        self.stall_watch = StallWatch(run, self.label, time.monotonic())
        self.has_reported = False
        self.outcome: BaseException | None = None
        self.told_to_stop_at: float | None = None
        self.has_hinted = False
        self.is_told_twice = False

    def watch(self, child: int) -> None:
        """Waits for the child to end, and raises what ended it."""
        self.child = child
        earlier = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
        _handle_stop_signals(self._on_stop_signal)
        try:
            outcome = self._wait()
            if outcome is not None:
                descendants.kill(descendants.descendants(), _SECONDS_FOR_LEFTOVERS)
        finally:
            self.stall_watch.clear()
            for number, handler in earlier.items():
                signal.signal(number, handler)
        if self.told_to_stop_at is not None:
            # The signal reaches an env's own processes too, and their end is no fault of the run.
            if isinstance(outcome, FailedError):
                raise PausedError(f"{self._paused()} As it was told to stop: {outcome}")
            if isinstance(outcome, RestartError):
                raise KeyboardInterrupt
        if outcome is not None:
            raise outcome

    def _on_stop_signal(self, number: int, _frame: FrameType | None) -> None:
        now = time.monotonic()
        if self.told_to_stop_at is None:
            self.told_to_stop_at = now
            with suppress(ProcessLookupError):
                os.kill(self.child, number)
        elif number == signal.SIGINT and now - self.told_to_stop_at > _SECONDS_OF_ONE_CTRL_C:
            self.is_told_twice = True

    def _wait(self) -> BaseException | None:
        while (exit_code := self._exit_code()) is None:
            if self.is_told_twice:
                return self._end_child()
            self._listen()
            self.stall_watch.poll(time.monotonic())
            self._hint()
        if not self.has_reported:
            self._listen()
        if self.has_reported:
            return self.outcome
        if -exit_code in _STOP_SIGNALS:
            return KeyboardInterrupt()
        if exit_code == -signal.SIGKILL:
            time.sleep(_SECONDS_TO_BE_KILLED_TOO)
        return exit_failure("the trainer", exit_code, self.memory_kills_before, stacks.stack_of(self.child))

    def _exit_code(self) -> int | None:
        """The child's, once it has ended. Orphans are reaped on the way."""
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return None
            if pid == self.child:
                return os.waitstatus_to_exitcode(status)

    def _listen(self) -> None:
        """Waits a moment for the child's report, or for its end."""
        if not self.receiver.poll(_SECONDS_BETWEEN_POLLS):
            return
        try:
            self.outcome = self.receiver.recv()
            self.has_reported = True
        except (EOFError, OSError):  # The child is about to exit.
            time.sleep(0.005)

    def _hint(self) -> None:
        if self.told_to_stop_at is None or self.has_hinted:
            return
        if time.monotonic() - self.told_to_stop_at > _SECONDS_TO_HINT:
            self.has_hinted = True
            info(f"{self.label}: has not stopped yet. Ctrl-C again ends it without a new checkpoint.")

    def _end_child(self) -> PausedError:
        stack = descendants.current_stacks(self.child)
        descendants.kill(descendants.descendants())
        with suppress(OSError):
            self.run.write(InterruptedStack(stack))
        return PausedError(f"ended by a second Ctrl-C, and {self._paused()}\n{stack}".rstrip())

    def _paused(self) -> str:
        if self.run.has_ended():
            return "paused after its training; the same command carries on."
        return f"paused at step {self.run.resume_step():,}; the same command carries on."
