"""How far a run has come, and the lines that tell the terminal and `seedbed status`."""

import time
from dataclasses import dataclass, field

from seedbed.store.run import StoredRun
from seedbed.store.status import duration

_SECONDS_BETWEEN_NOTES = 2.0


@dataclass
class Progress:
    """The trainer's own part of a checkpoint."""

    rollouts: int = 0
    next_evaluation: int = 0
    evaluated_at: int | None = None
    best_return: float | None = None
    best_step: int = 0
    latest_return: float | None = None
    stop_reason: str | None = None
    collect_seconds: float = 0.0
    update_seconds: float = 0.0
    eval_seconds: float = 0.0
    checkpoint_seconds: float = 0.0
    exact: bool = True
    warnings: list[str] = field(default_factory=list)

    @property
    def train_seconds(self) -> float:
        return self.collect_seconds + self.update_seconds


class ProgressLines:
    """Whole lines, since several jobs share the terminal and it may be a file."""

    def __init__(self, run: StoredRun, budget: int | None, max_seconds: float | None) -> None:
        self.run, self.label, self.budget, self.max_seconds = run, run.label(), budget, max_seconds
        self.start(0)

    def start(self, step: int) -> None:
        self.first_step, self.started = step, time.monotonic()
        self.next_note, self.next_line = self.started, self.started + 5

    def say(self, text: str) -> None:
        print(f"{self.label}: {text}", flush=True)

    def update(self, step: int, progress: Progress) -> None:
        now = time.monotonic()
        rate = (step - self.first_step) / max(now - self.started, 1e-9)
        limits = [(self.budget - step) / rate] if self.budget and rate else []
        limits += [self.max_seconds - progress.train_seconds] if self.max_seconds else []
        left = max(0.0, min(limits)) if limits else None
        self.run.write_note("progress", {"steps": step, "rate": rate, "left": left, "return": progress.latest_return})
        self.next_note = now + _SECONDS_BETWEEN_NOTES
        if now >= self.next_line:
            # Long runs speak less often, so that a night's output stays readable.
            self.next_line = now + min(120.0, max(10.0, (now - self.started) / 10))
            share = f" of {self.budget:,}" if self.budget else ""
            score = "" if progress.latest_return is None else f", return {progress.latest_return:.4g}"
            self.say(f"{step:,}{share} steps, {rate:,.0f}/s, {duration(left)} left{score}")
