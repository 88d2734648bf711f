"""What a process saw after its checkpoint. A process that resumes from the checkpoint must see the same."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from seedbed.records import as_json, from_plain
from seedbed.runners.progress import NEVER
from seedbed.runners.sb3.recording.episodes import Episode
from seedbed.runners.sb3.training.progress import Progress, StateDigest
from seedbed.store.checkpoints import SavedCheckpoint, digests_file


class DigestWriter:
    """Writes digests beside the newest checkpoint, ever more rarely: after 1, 2, 4 … steps, and as many episodes."""

    def __init__(self, digest_of_state: Callable[[], str]) -> None:
        self.digest_of_state = digest_of_state
        self.file: Path | None = None
        self.next_step = NEVER
        self.episodes = 0
        self.next_episodes = NEVER

    def start(self, checkpoint: Path, step: int) -> None:
        self.file = digests_file(checkpoint)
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
        seen = StateDigest(step, self.digest_of_state(), self.first_step, self.is_past_an_episode)
        with self.file.open("a", encoding="utf-8") as file:
            file.write(as_json(seen) + "\n")


class ResumeCheck:
    """Compares a resumed run with the digests in its progress, as it reaches their steps."""

    def __init__(
        self, progress: Progress, digest_of_state: Callable[[], str], fail: Callable[[int, str], None]
    ) -> None:
        """`fail` takes the step of a resume, and why it is not exact."""
        self.progress = progress
        self.digest_of_state = digest_of_state
        self.fail = fail
        # What the restore of the envs could not show, which may explain a difference.
        self.caveats: list[str] = []

    def expect(self, step: int, digests: list[StateDigest], why_unchecked: list[str]) -> None:
        """Takes on the digests for the resume at `step`. It is exact only by them if there is any `why_unchecked`."""
        progress = self.progress
        self.caveats = why_unchecked[:1]
        if why_unchecked and not any(expected.is_past_an_episode for expected in digests):
            self.fail(step, f"it could not be checked, as {why_unchecked[0]}")
            return
        if why_unchecked:
            progress.unchecked_resumes.append(step)
        progress.expected_digests = sorted([*progress.expected_digests, *digests], key=lambda expected: expected.step)

    def after_step(self, step: int, episodes: list[Episode]) -> None:
        progress = self.progress
        while progress.expected_digests and progress.expected_digests[0].step <= step:
            expected = progress.expected_digests.pop(0)
            seen = list(map(digest_of_episode, episodes)) if expected.of_episode else [self.digest_of_state()]
            if expected.step != step or expected.digest not in seen:
                reason = (
                    f"by step {expected.step} it differs from the interrupted run, so some state is not in the "
                    "checkpoint, or is not seeded"
                )
                self.fail(expected.checkpoint, "; ".join([reason, *self.caveats]))
                progress.expected_digests.clear()
                progress.unchecked_resumes.clear()
            elif expected.is_past_an_episode and expected.checkpoint in progress.unchecked_resumes:
                progress.unchecked_resumes.remove(expected.checkpoint)

    def finish(self) -> None:
        for step in self.progress.unchecked_resumes:
            self.fail(step, "the run ended before it could be checked")
        self.progress.expected_digests.clear()
        self.progress.unchecked_resumes.clear()


def read_digests(saved: SavedCheckpoint) -> list[StateDigest]:
    """The digests of the process that wrote a checkpoint."""
    digests = []
    # A kill may have cut the last line.
    with suppress(FileNotFoundError, ValueError), digests_file(saved.path).open("rb") as file:
        for line in file:
            digests.append(from_plain(json.loads(line), StateDigest))
    return digests


def digest_of_episode(episode: Episode) -> str:
    return f"{episode['return']} in {episode['length']}"
