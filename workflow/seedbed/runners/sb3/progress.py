"""How far a run has come, and the lines that tell the terminal and `seedbed status`."""

import re
import time
from dataclasses import dataclass, field, fields

from seedbed.console import info
from seedbed.info_keys import Reductions, with_flags
from seedbed.runners.sb3.recording.episodes import Episode
from seedbed.status import StopReason
from seedbed.store.run import StoredRun
from seedbed.store.status import duration
from seedbed.variables import hide_variables

# A step that no run reaches.
NEVER = 2**60
_SECONDS_BETWEEN_NOTES = 2.0
_SECONDS_TO_FIRST_LINE = 5.0
_ROUTINE = re.compile(r"started$|[\d,]+( of [\d,]+)? steps, ")


@dataclass(frozen=True)
class StateDigest:
    """What a process saw at a step after one of its checkpoints."""

    step: int
    digest: str
    # The step of that checkpoint.
    checkpoint: int
    is_past_an_episode: bool
    # Whether the digest is of an episode that ended at the step, and not of the weights and all that the envs gave.
    of_episode: bool = False


@dataclass
class Progress:
    """The trainer's counters, times and warnings. A checkpoint's header holds them under these names."""

    rollouts: int = 0
    next_evaluation: int = 0
    evaluated_at: int | None = None
    best_return: float | None = None
    best_step: int = 0
    latest_return: float | None = None
    stop_reason: StopReason | None = None
    collect_seconds: float = 0.0
    update_seconds: float = 0.0
    eval_seconds: float = 0.0
    checkpoint_seconds: float = 0.0
    exact: bool = True
    warnings: list[str] = field(default_factory=list)
    cut_episodes: int = 0
    # Of the trainer that started the run.
    revision: int = 1
    # Of each key of `info` that training or an evaluation has met. An entry never changes.
    reductions: Reductions = field(default_factory=dict)
    # How many copies of the env the evaluations use at most. None until the first.
    evaluation_copies: int | None = None
    # What earlier processes saw at steps still to come, and the resumes that only those digests can show to be exact.
    expected_digests: list[StateDigest] = field(default_factory=list)
    unchecked_resumes: list[int] = field(default_factory=list)

    @property
    def train_seconds(self) -> float:
        return self.collect_seconds + self.update_seconds

    def note_episode(self, episode: Episode, reductions: Reductions) -> Episode:
        """Records the reductions of an episode's new keys, and gives it with 0 for each flag that it lacks."""
        for key, reduction in reductions.items():
            self.reductions.setdefault(key, reduction)
        return with_flags(episode, self.reductions)

    def go_on_from(self, saved: "Progress") -> None:
        """Takes a checkpoint's values, and keeps the warnings that this process has added."""
        added = [text for text in self.warnings if text not in saved.warnings]
        for each in fields(self):
            setattr(self, each.name, getattr(saved, each.name))
        self.warnings = saved.warnings + added


def crossed_multiple(before: int, now: int, interval: int) -> bool:
    """Whether a count reached a multiple of `interval` on its way from `before` to `now`."""
    return now // interval > before // interval


def is_routine(text: str) -> bool:
    """Whether a trainer's line says only that it has started or how far it is, which the live view shows too."""
    return _ROUTINE.match(text) is not None


class ProgressLines:
    """Reports a run's progress. It prints whole lines, since several jobs share the terminal and it may be a file."""

    def __init__(self, run: StoredRun, progress: Progress) -> None:
        spec = run.spec()
        self.run = run
        self.label = run.label()
        self.progress = progress
        self.budget = spec.steps
        self.max_seconds = spec.max_seconds
        self.start(0)

    def start(self, step: int) -> None:
        """Measures the rate from this step and this moment on."""
        self.first_step = step
        self.started = time.monotonic()
        self.next_note = self.started
        self.next_line = self.started + _SECONDS_TO_FIRST_LINE

    def say(self, text: str) -> None:
        info(f"{self.label}: {text}", log_only=is_routine(text))

    def warn(self, text: str) -> None:
        """Prints a warning and keeps it for the run's result, unless the run already has it."""
        text = hide_variables(text)
        if text not in self.progress.warnings:
            self.progress.warnings.append(text)
            self.say(text)

    def update(self, step: int) -> None:
        """Writes the note that `seedbed status` reads, and now and then prints a line."""
        now = time.monotonic()
        elapsed = now - self.started
        rate = None
        # The first note comes after one step and the first evaluation, which say nothing of the speed.
        if elapsed >= _SECONDS_BETWEEN_NOTES:
            rate = (step - self.first_step) / elapsed
        seconds_left = self._seconds_left(step, rate)
        note = {"steps": step, "rate": rate, "left": seconds_left, "return": self.progress.latest_return}
        self.run.write_note("progress", note)
        self.next_note = now + _SECONDS_BETWEEN_NOTES
        if rate is not None and now >= self.next_line:
            # Long runs speak less often, so that a night's output stays readable.
            self.next_line = now + min(120.0, max(10.0, elapsed / 10))
            self.say(self._line(step, rate, seconds_left))

    def _seconds_left(self, step: int, rate: float | None) -> float | None:
        limits = []
        if self.budget and rate:
            limits.append((self.budget - step) / rate)
        if self.max_seconds:
            limits.append(self.max_seconds - self.progress.train_seconds)
        if not limits:
            return None
        return max(0.0, min(limits))

    def _line(self, step: int, rate: float, seconds_left: float | None) -> str:
        line = f"{step:,}"
        if self.budget:
            line += f" of {self.budget:,}"
        line += f" steps, {rate:,.0f}/s, {duration(seconds_left)} left"
        if self.progress.latest_return is not None:
            line += f", return {self.progress.latest_return:.4g}"
        return line
