"""How a runner tells the terminal and `seedbed status` how far a run has come."""

import re
import time

from seedbed.console import info
from seedbed.info_keys import Reductions
from seedbed.store.run import StoredRun
from seedbed.store.state import LiveProgress
from seedbed.store.status import format_duration

# A step that no run reaches.
NEVER = 2**60
_SECONDS_BETWEEN_UPDATES = 2.0
_SECONDS_TO_FIRST_LINE = 5.0
_ROUTINE = re.compile(r"started$|[\d,]+( of [\d,]+)? steps, ")


def is_routine(text: str) -> bool:
    """Whether a run's line says only that it has started or how far it is, which the live view shows too."""
    return _ROUTINE.match(text) is not None


class ProgressReporter:
    """Call `update` whenever the monotonic clock has passed `next_update`."""

    def __init__(self, run: StoredRun) -> None:
        spec = run.spec()
        self.run = run
        self.label = run.label()
        self.budget = spec.steps
        self.max_seconds = spec.max_seconds
        self.start(0)

    def start(self, step: int) -> None:
        """Measures the rate from this step and this moment on."""
        self.first_step = step
        self.started = time.monotonic()
        self.next_update = self.started
        self.next_line = self.started + _SECONDS_TO_FIRST_LINE

    def say(self, text: str) -> None:
        info(f"{self.label}: {text}", log_only=is_routine(text))

    def update(
        self, step: int, latest_return: float | None, train_seconds: float, reductions: Reductions | None = None
    ) -> None:
        """Writes the record that `seedbed status` reads, and now and then a line.

        :param train_seconds: how much of `max_seconds` the run has used
        """
        now = time.monotonic()
        elapsed = now - self.started
        rate = None
        # The first update comes after one step and the first evaluation, which say nothing of the speed.
        if elapsed >= _SECONDS_BETWEEN_UPDATES:
            rate = (step - self.first_step) / elapsed
        progress = LiveProgress(
            step, rate, self._seconds_left(step, rate, train_seconds), latest_return, reductions or {}
        )
        self.run.write(progress)
        self.next_update = now + _SECONDS_BETWEEN_UPDATES
        if rate is not None and now >= self.next_line:
            # Long runs speak less often, so that a night's output stays readable.
            self.next_line = now + min(120.0, max(10.0, elapsed / 10))
            self.say(self._line(progress))

    def _seconds_left(self, step: int, rate: float | None, train_seconds: float) -> float | None:
        limits = []
        if self.budget and rate:
            limits.append((self.budget - step) / rate)
        if self.max_seconds:
            limits.append(self.max_seconds - train_seconds)
        if not limits:
            return None
        return max(0.0, min(limits))

    def _line(self, progress: LiveProgress) -> str:
        line = f"{progress.steps:,}"
        if self.budget:
            line += f" of {self.budget:,}"
        line += f" steps, {progress.rate:,.0f}/s, {format_duration(progress.seconds_left)} left"
        if progress.latest_return is not None:
            line += f", return {progress.latest_return:.4g}"
        return line
