"""Shows that a long command is alive, where its output is a file or a pipe."""

import threading
from collections.abc import Callable

from seedbed.console import info
from seedbed.terminal.job_counter import Overview
from seedbed.terminal.view import progress_line

_SECONDS_BETWEEN_POLLS = 10.0
_FEWEST_SECONDS_BETWEEN_LINES = 120.0
_MOST_SECONDS_BETWEEN_LINES = 1800.0


class Heartbeat:
    """Prints a line of overall progress until it is closed: after two minutes, and in the end twice an hour."""

    def __init__(self, overview: Callable[[], Overview]) -> None:
        self._overview = overview
        self._next_line = _FEWEST_SECONDS_BETWEEN_LINES
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def print_if_due(self) -> None:
        overview = self._overview()
        if overview.total and overview.seconds >= self._next_line:
            info(f"Progress: {progress_line(overview)}")
            pause = max(_FEWEST_SECONDS_BETWEEN_LINES, overview.seconds / 2)
            self._next_line = overview.seconds + min(_MOST_SECONDS_BETWEEN_LINES, pause)

    def _run(self) -> None:
        while not self._closing.wait(_SECONDS_BETWEEN_POLLS):
            self.print_if_due()
