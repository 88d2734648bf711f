"""Runs a script so that none of its processes outlives the job.

A keeper stands between the job and the script. It has a session of its own, so it survives a kill of the job's process
group, and then ends the script. As a fork it shares the run's lock, so no second job starts before it has done that.
"""

import multiprocessing
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self

import psutil

from seedbed.errors import TransientError
from seedbed.process import descendants
from seedbed.runners.command.read_only import make_read_only
from seedbed.variables import hide_variables

# All processes of one start inherit it, which lets a later job find them.
_MARK_VARIABLE = "SEEDBED_START"
_SECONDS_BETWEEN_POLLS = 0.05
# How long the rest of the group may outlast the script. After a signal, the script may have been only the launcher
# of the process that saves.
_SECONDS_FOR_WORKERS = 0.5
_SECONDS_FOR_SIGNALLED_WORKERS = 10.0


@dataclass(frozen=True)
class Launch:
    """What to start."""

    words: list[str]
    folder: Path
    variables: dict[str, str]
    # The script's output is appended to it.
    log: Path
    # Tells the processes of this start from all others, for `end_orphans`.
    mark: str
    # The files and folders that it must not write to.
    read_only: list[str]


class ScriptProcess:
    """A running script. When its `with` block ends, so have all of its processes."""

    def __init__(self, launch: Launch) -> None:
        # A negative one is a signal's number. None while any of its processes lives.
        self.exit_code: int | None = None
        self._launch = launch
        self._connection, keepers_end = multiprocessing.Pipe()
        self._keeper = multiprocessing.get_context("fork").Process(target=self._keep, args=(keepers_end,))
        self._keeper.start()
        keepers_end.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._connection.close()
        self._keeper.join()

    def has_ended(self, seconds: float | None) -> bool:
        """Waits up to so long for its end. Raises TransientError if it could not be started."""
        if self.exit_code is None and self._connection.poll(seconds):
            try:
                outcome = self._connection.recv()
            except (EOFError, OSError):  # The keeper was killed.
                end_orphans(self._launch.mark)
                outcome = -signal.SIGKILL
            if isinstance(outcome, OSError):
                raise TransientError(f"its command cannot start {self._launch.words[0]}: {outcome.strerror}")
            self.exit_code = outcome
        return self.exit_code is not None

    def send_signal(self, number: signal.Signals) -> None:
        """Signals its process group."""
        with suppress(OSError):  # It has just ended.
            self._connection.send(number)

    def _keep(self, job: Connection) -> None:
        self._connection.close()
        os.setsid()
        descendants.become_subreaper()
        try:
            if self._launch.read_only:
                make_read_only(self._launch.read_only)
            outcome: int | OSError = _run(self._launch, job)
        except OSError as error:
            outcome = error
        with suppress(OSError):  # The job was killed.
            job.send(outcome)


def end_orphans(mark: str) -> None:
    """Kills what is left on this machine of a start whose keeper was killed."""
    while orphans := [each for each in psutil.process_iter() if _mark_of(each) == mark]:
        descendants.kill(orphans)
        time.sleep(_SECONDS_BETWEEN_POLLS)


def _mark_of(process: psutil.Process) -> str | None:
    try:
        return process.environ().get(_MARK_VARIABLE)
    except (psutil.Error, OSError):  # It has ended, or is another user's.
        return None


def _run(launch: Launch, job: Connection) -> int:
    script = subprocess.Popen(
        launch.words,
        cwd=launch.folder,
        env=launch.variables | {_MARK_VARIABLE: launch.mark},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        process_group=0,
        preexec_fn=descendants.die_with_parent,
    )
    copier = threading.Thread(target=_copy_output, args=(script.stdout, launch.log), daemon=True)
    copier.start()
    try:
        return _wait(script.pid, job)
    except (EOFError, OSError):  # The job is gone.
        return -signal.SIGKILL
    finally:
        _signal_group(script.pid, signal.SIGKILL)
        while left := descendants.descendants():
            descendants.kill(left)
            _reap()
            time.sleep(0.005)
        copier.join(timeout=5)


def _wait(script: int, job: Connection) -> int:
    """Passes on the job's signals until the script has ended, and its group has had its time to follow."""
    patience = _SECONDS_FOR_WORKERS
    exit_code, last_alive = None, time.monotonic()
    while exit_code is None or (_signal_group(script, 0) and time.monotonic() - last_alive < patience):
        if job.poll(_SECONDS_BETWEEN_POLLS):
            _signal_group(script, job.recv())
            patience = _SECONDS_FOR_SIGNALLED_WORKERS
        if exit_code is None:
            last_alive = time.monotonic()
        exit_code = _reap().get(script, exit_code)
    return exit_code


def _reap() -> dict[int, int]:
    """The exit codes of the children that have ended since the last call, by process id. Orphans count as children."""
    codes = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return codes


def _signal_group(group: int, number: int) -> bool:
    """False if the group has no process left."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _copy_output(lines: Iterable[str], log: Path) -> None:
    with log.open("ab", buffering=0) as file:
        for line in lines:
            with suppress(OSError):  # On a full disk, a pipe that no one reads would make the script hang.
                file.write(hide_variables(line).encode())
