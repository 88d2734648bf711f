"""What a process saw after its checkpoint. A process that resumes from the checkpoint must see the same."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from seedbed.records import as_json, from_plain
from seedbed.runners.sb3.progress import NEVER, Progress, StateDigest
from seedbed.runners.sb3.recording.episodes import Episode
from seedbed.store.checkpoints import SavedCheckpoint, witness_file


class WitnessWriter:
    """Writes marks beside the newest checkpoint, ever more rarely: after 1, 2, 4 … steps, and as many episodes."""

    def __init__(self, digest_of_state: Callable[[], str]) -> None:
        self.digest_of_state = digest_of_state
        self.file: Path | None = None
        self.next_step = NEVER
        self.episodes = 0
        self.next_episodes = NEVER

    def start(self, checkpoint: Path, step: int) -> None:
        self.file = witness_file(checkpoint)
        self.first_step = step
        self.next_step = step + 1
        self.episodes = 0
        self.next_episodes = 1

    @property
    def is_past_an_episode(self) -> bool:
        return self.episodes > 0

    def after_step(self, step: int, ended_episodes: int) -> None:
        self.episodes += ended_episodes
        if step >= self.next_step:
            self.next_step = step + (step - self.first_step)
        elif self.episodes < self.next_episodes:
            return
        if self.episodes >= self.next_episodes:
            self.next_episodes = 2 * self.episodes
        assert self.file is not None
        mark = StateDigest(step, self.digest_of_state(), self.first_step, self.is_past_an_episode)
        with self.file.open("a", encoding="utf-8") as file:
            file.write(as_json(mark) + "\n")


class WitnessCheck:
    """Holds a resumed run against the marks in its progress, as it reaches their steps."""

    def __init__(
        self, progress: Progress, digest_of_state: Callable[[], str], fail: Callable[[int, str], None]
    ) -> None:
        """`fail` takes the step of a resume, and why it is not exact."""
        self.progress = progress
        self.digest_of_state = digest_of_state
        self.fail = fail
        # What the restore of the envs could not show, which may explain a difference.
        self.doubts: list[str] = []

    def expect(self, step: int, marks: list[StateDigest], why_unchecked: list[str]) -> None:
        """Takes on the marks for the resume at `step`. It is exact only by them if there is any `why_unchecked`."""
        progress = self.progress
        self.doubts = why_unchecked[:1]
        if why_unchecked and not any(mark.is_past_an_episode for mark in marks):
            self.fail(step, f"it could not be checked, as {why_unchecked[0]}")
            return
        if why_unchecked:
            progress.unchecked_resumes.append(step)
        progress.marks = sorted([*progress.marks, *marks], key=lambda mark: mark.step)

    def after_step(self, step: int, episodes: list[Episode]) -> None:
        progress = self.progress
        while progress.marks and progress.marks[0].step <= step:
            mark = progress.marks.pop(0)
            seen = list(map(digest_of_episode, episodes)) if mark.of_episode else [self.digest_of_state()]
            if mark.step != step or mark.digest not in seen:
                reason = (
                    f"by step {mark.step} it had left the course of the process before, so some state is not in the "
                    "checkpoint, or is not seeded"
                )
                self.fail(mark.checkpoint, "; ".join([reason, *self.doubts]))
                progress.marks.clear()
                progress.unchecked_resumes.clear()
            elif mark.is_past_an_episode and mark.checkpoint in progress.unchecked_resumes:
                progress.unchecked_resumes.remove(mark.checkpoint)

    def finish(self) -> None:
        for step in self.progress.unchecked_resumes:
            self.fail(step, "the run ended before it could be checked")
        self.progress.marks.clear()
        self.progress.unchecked_resumes.clear()


def read_marks(saved: SavedCheckpoint) -> list[StateDigest]:
    """The marks of the process that wrote a checkpoint."""
    marks = []
    # A kill may have cut the last line.
    with suppress(FileNotFoundError, ValueError), witness_file(saved.path).open("rb") as file:
        for line in file:
            marks.append(from_plain(json.loads(line), StateDigest))
    return marks


def digest_of_episode(episode: Episode) -> str:
    return f"{episode['return']} in {episode['length']}"
