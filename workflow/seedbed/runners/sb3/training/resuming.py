"""Takes a run on from a checkpoint, and judges whether that is exact."""

from collections.abc import Callable

from seedbed.runners.interrupts import Interrupts
from seedbed.runners.sb3.checkpoint.checkpointer import Checkpointer
from seedbed.runners.sb3.checkpoint.resume_check import ResumeCheck
from seedbed.runners.sb3.checkpoint.state import RestoredTraining
from seedbed.runners.sb3.training.extending import give_up_extending, is_of_shorter_run
from seedbed.runners.sb3.training.progress import ProgressLines
from seedbed.store.checkpoints import SavedCheckpoint
from seedbed.store.repeatability import inexact_resume_warning, is_unrepeatable, unseeded_env_phrase
from seedbed.store.run import RestartError, StoredRun
from seedbed.watchdog import Activity, ping

_ALWAYS_TIME_TO_REPLAY_SECONDS = 5.0

# Has the arguments of `Checkpointer.restore`.
Restore = Callable[[Checkpointer, SavedCheckpoint, float | None, Callable[[str], None]], RestoredTraining]


class Resumer:
    """Restores a checkpoint. The trainer then feeds each step to `check`, while the progress expects digests."""

    def __init__(self, run: StoredRun, checkpointer: Checkpointer, lines: ProgressLines) -> None:
        self.run = run
        self.checkpointer = checkpointer
        self.progress = checkpointer.progress
        self.lines = lines
        self.check = ResumeCheck(self.progress, checkpointer.digest_of_state, self._not_exact)

    def restore(
        self, saved: SavedCheckpoint, restore: Restore, interrupts: Interrupts, may_replay: bool
    ) -> dict[str, bytes]:
        """Returns the best model's files. Raises RestartError if a smaller budget's run cannot go on exactly."""
        # A job that spent all its time on replaying the envs would be submitted for ever.
        most_seconds = max(interrupts.seconds_left() / 2, _ALWAYS_TIME_TO_REPLAY_SECONDS)
        ping(Activity.RESTORING)
        with interrupts.leaving_on_signals():
            restored = restore(self.checkpointer, saved, most_seconds if may_replay else None, self.lines.say)
        if is_of_shorter_run(self.run, saved):
            self._require_exact_continuation(restored)
        if is_unrepeatable(self.run.folder.parent, self.run.spec()):
            cause = unseeded_env_phrase(self.run.options().env)
            self.lines.warn(f"The {cause}, so the run resumed without a replay, and no other training will equal it.")
        for reason in restored.why_not_exact:
            self._not_exact(saved.step, reason)
        if not restored.why_not_exact:
            self.check.expect(saved.step, restored.digests, restored.why_unchecked)
        return restored.best_files

    def _require_exact_continuation(self, restored: RestoredTraining) -> None:
        reasons = restored.why_not_exact + restored.why_unchecked
        if not self.progress.exact:
            reasons.append("one of its resumes was not exact")
        if reasons:
            give_up_extending(self.run, f"it could not be continued exactly, as {reasons[0]}")
            raise RestartError

    def _not_exact(self, step: int, reason: str) -> None:
        self.progress.exact = False
        self.lines.warn(inexact_resume_warning(step, reason))
