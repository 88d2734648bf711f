"""The trainer's counters and warnings."""

from dataclasses import dataclass, field, fields

from seedbed.info_keys import Reductions, with_flags
from seedbed.runners.progress import ProgressReporter
from seedbed.runners.sb3.recording.episodes import Episode
from seedbed.status import StopReason
from seedbed.store.run import StoredRun
from seedbed.variables import hide_variables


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

    def record_episode(self, episode: Episode, reductions: Reductions) -> Episode:
        """Records the reductions of an episode's new keys, and returns it with 0 for each flag that it lacks."""
        for key, reduction in reductions.items():
            self.reductions.setdefault(key, reduction)
        return with_flags(episode, self.reductions)

    def resume_from(self, saved: "Progress") -> None:
        """Takes a checkpoint's values, and keeps the warnings that this process has added."""
        added = [text for text in self.warnings if text not in saved.warnings]
        for each in fields(self):
            setattr(self, each.name, getattr(saved, each.name))
        self.warnings = saved.warnings + added


def crossed_multiple(before: int, now: int, interval: int) -> bool:
    """Whether a count reached a multiple of `interval` on its way from `before` to `now`."""
    return now // interval > before // interval


class ProgressLines(ProgressReporter):
    def __init__(self, run: StoredRun, progress: Progress) -> None:
        super().__init__(run)
        self.progress = progress

    def warn(self, text: str) -> None:
        """Prints a warning and keeps it for the run's result, unless the run already has it."""
        text = hide_variables(text)
        if text not in self.progress.warnings:
            self.progress.warnings.append(text)
            self.say(text)
