"""The rules that end a run before its budget."""

from collections.abc import Callable

from seedbed.config.spec import RunSpec
from seedbed.status import StopReason
from seedbed.threshold import Threshold
from seedbed.training.progress import Progress


class StopRules:
    """Sets the progress's `stop_reason` when the run's time is up or its threshold is met."""

    def __init__(
        self, spec: RunSpec, stop_at_step: int | None, progress: Progress, warn: Callable[[str], None]
    ) -> None:
        """`stop_at_step` stands in for the clock, to repeat a run that `max_seconds` ended."""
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
        if not self.max_seconds:
            return
        if self.stop_at_step is None:
            time_is_up = self.progress.train_seconds >= self.max_seconds
        else:
            time_is_up = step >= self.stop_at_step
        if time_is_up:
            self.stop(StopReason.MAX_SECONDS)

    def check_threshold(self, means: dict[str, float]) -> None:
        """Holds an evaluation's means, by tag, against the threshold."""
        if self.threshold is None:
            return
        tag = self.threshold.tag
        if tag not in means:
            self.warn(f"An evaluation had no {tag} to hold against the threshold, only {', '.join(means)}.")
        elif self.threshold.is_met_by(means[tag]):
            self.stop(StopReason.THRESHOLD)
