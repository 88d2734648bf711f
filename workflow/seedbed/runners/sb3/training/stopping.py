"""The rules that end a run before its budget."""

from collections.abc import Callable

from seedbed.info_keys import is_tag_of_a_flag
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.sb3.training.progress import Progress
from seedbed.status import StopReason
from seedbed.threshold import Threshold


class StopRules:
    """Sets the progress's `stop_reason` when the run's time is up or its threshold is met."""

    def __init__(
        self, spec: Sb3Spec, stop_at_step: int | None, progress: Progress, warn: Callable[[str], None]
    ) -> None:
        """`stop_at_step` ends the run before its first rollout from that step on, and no clock ends it then.

        It repeats a run that `max_seconds` ended, or trains only a run's start, with the whole budget in its schedules.
        """
        self.max_seconds = spec.max_seconds
        self.threshold = Threshold(**spec.stop_threshold) if spec.stop_threshold else None
        self.stop_at_step = stop_at_step
        self.progress = progress
        self.warn = warn

    def stop(self, reason: StopReason) -> None:
        """Ends the run for this reason, unless it already has one."""
        if self.progress.stop_reason is None:
            self.progress.stop_reason = reason

    def check_time(self, step: int) -> None:
        """Holds the step or the clock against the run's limit. Call it between updates."""
        if self.stop_at_step is not None:
            if step >= self.stop_at_step:
                self.stop(StopReason.MAX_SECONDS if self.max_seconds else StopReason.STEPS)
        elif self.max_seconds and self.progress.train_seconds >= self.max_seconds:
            self.stop(StopReason.MAX_SECONDS)

    def check_threshold(self, means: dict[str, float]) -> None:
        """Holds an evaluation's means, by tag, against the threshold."""
        if self.threshold is None:
            return
        tag = self.threshold.tag
        if tag not in means and not is_tag_of_a_flag(tag):
            self.warn(f"An evaluation had no {tag} to compare with the threshold, only {', '.join(means)}.")
        elif tag in means and self.threshold.is_met_by(means[tag]):
            self.stop(StopReason.THRESHOLD)
