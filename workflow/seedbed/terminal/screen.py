"""Keeps the live view below all that the command and its jobs print.

Jobs inherit the terminal, and `rich.live` can only make way for its own process. So this process and its jobs write
to a pseudo-terminal, and one thread passes their bytes on unchanged. Input does not pass through here.
"""

import io
import os
import re
import select
import signal
import subprocess
import sys
import termios
import threading
import time
import tty
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from rich.console import Console

from seedbed.terminal.job_counter import Overview
from seedbed.terminal.view import frame

_SECONDS_BETWEEN_FRAMES = 0.5
# The cursor rests on an empty line above the view. So this never erases output, even after a resize.
_ERASE = b"\r\x1b[J"
_CURSOR_UP = b"\x1b[%dA"
_ESCAPE_CODE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")
# Such as "(Pdb) ", "ipdb> " and "Go on? ".
_PROMPT = re.compile(rb"[)>?:\]] \Z")
# Waits until its stderr closes, and then copies its stdin.
_RELAY = "read _ <&2; exec cat 2>/dev/null"


def can_show_a_view() -> bool:
    """Whether stdout and stderr are one terminal, which can move its cursor."""
    if not (os.isatty(1) and os.isatty(2) and os.path.sameopenfile(1, 2)):
        return False
    return os.environ.get("TERM", "dumb") not in ("dumb", "unknown", "")


class Screen:
    """Takes over stdout and stderr until it is closed."""

    def __init__(self, overview: Callable[[], Overview]) -> None:
        self._overview = overview
        self._console = Console(file=io.TextIOWrapper(io.BytesIO(), sys.stdout.encoding), force_terminal=True)
        self._frame = b""
        self._is_shown = False
        self._is_in_a_line = False
        # The end of the output, since a prompt or an escape code may come a byte at a time.
        self._tail = b""
        self._was_prompted = False
        # The steps of the jobs that may be waiting at a prompt, by the job's id.
        self._steps_at_prompt: dict[int, int | None] = {}

        _flush()
        self._terminal = os.dup(1)
        self._output, inlet = os.openpty()
        tty.setraw(inlet)
        # If this process is killed, its trainers go on, and must still be able to print.
        relay_waits, self._release = os.pipe()
        self._relay = subprocess.Popen(
            ["sh", "-c", _RELAY], stdin=self._output, stderr=relay_waits, start_new_session=True
        )
        os.close(relay_waits)
        os.dup2(inlet, 1)
        os.dup2(inlet, 2)
        os.close(inlet)
        self._writing = threading.RLock()
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
            signal.signal(signal.SIGTSTP, self._suspend)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Erases the view, and gives the terminal back once all output has reached it."""
        _flush()
        if signal.getsignal(signal.SIGTSTP) == self._suspend:
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        self._closing.set()
        self._thread.join()
        os.dup2(self._terminal, 1)
        os.dup2(self._terminal, 2)
        with suppress(subprocess.TimeoutExpired):  # Something that a job has left running can still print.
            self._relay.wait(2)
        os.close(self._output)
        os.close(self._terminal)

    def _suspend(self, number: int, _frame: FrameType | None) -> None:
        """Erases the view before Ctrl-Z takes effect, or the shell would write into it."""
        with self._writing:
            self._frame = b""
            self._write(b"")
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
            signal.signal(number, self._suspend)

    def _run(self) -> None:
        try:
            next_frame = 0.0
            while not self._closing.is_set():
                if time.monotonic() >= next_frame:
                    self._frame = self._new_frame()
                    self._write(b"")
                    next_frame = time.monotonic() + _SECONDS_BETWEEN_FRAMES
                if select.select([self._output], [], [], 0.1)[0]:
                    self._pass_on(os.read(self._output, 65536))
        finally:
            self._frame = b""
            self._write(b"")
            os.close(self._release)

    def _pass_on(self, output: bytes) -> None:
        self._tail = (self._tail + output)[-200:]
        if text := _ESCAPE_CODE.sub(b"", self._tail):
            self._is_in_a_line = not text.endswith(b"\n")
            if _PROMPT.search(text):
                self._was_prompted = True
                self._frame = b""
        self._write(output)

    def _write(self, output: bytes) -> None:
        """Puts output where the view was, and the view below it, unless the output ends in mid-line."""
        with self._writing:
            if self._is_shown and self._is_in_the_foreground():
                output = _ERASE + output
            self._is_shown = bool(self._frame) and not self._is_in_a_line and self._is_in_the_foreground()
            if self._is_shown:
                output += self._frame
            with suppress(OSError):  # The terminal may be gone, and the jobs go on.
                while output:
                    output = output[os.write(self._terminal, output) :]

    def _is_in_the_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self._terminal) == os.getpgrp()
        except OSError:
            return False

    def _new_frame(self) -> bytes:
        overview = self._overview()
        try:
            height, width = termios.tcgetwinsize(self._terminal)
            termios.tcsetwinsize(self._output, (height, width))
        except termios.error:
            return b""
        if self._may_be_at_a_prompt(overview):
            return b""
        # Some terminals do not tell their size. The last column stays free, since some wrap when it is filled.
        width, height = (width or 80) - 1, height or 24
        self._console.size = (width, height)
        with self._console.capture() as capture:
            self._console.print(frame(overview, width, height))
        lines = capture.get().splitlines()[: height - 1]
        if not lines:
            return b""
        text = "".join(f"\r\n{line}" for line in lines)
        return text.encode(self._console.encoding, "replace") + b"\r" + _CURSOR_UP % len(lines)

    def _may_be_at_a_prompt(self, overview: Overview) -> bool:
        """Nothing tells whose prompt it was, or when the debugger is left. So each job must take a step, or end."""
        steps = {job_id: job.status.steps for job_id, job in overview.jobs.items() if job.is_local}
        if self._was_prompted:
            self._was_prompted = False
            self._steps_at_prompt = steps
        self._steps_at_prompt = {
            job_id: seen for job_id, seen in self._steps_at_prompt.items() if steps.get(job_id, -1) == seen
        }
        return bool(self._steps_at_prompt)


def _flush() -> None:
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
