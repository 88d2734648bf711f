"""The rules that end a run before SB3's own loop would."""

import math
from collections.abc import Callable

from seedbed.info_keys import is_tag_of_a_flag
from seedbed.runners.progress import NEVER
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
        self.spec = spec
        self.max_seconds = spec.max_seconds
        self.threshold = Threshold(**spec.stop_threshold) if spec.stop_threshold else None
        self.stop_at_step = stop_at_step
        self.progress = progress
        self.warn = warn
        # Where the run stops although its rollout is not complete.
        self.step_limit = NEVER

    def allow_for_idle_steps(self, rollout_length: int | None) -> None:
        """Sets `step_limit` to where the run would end without idle steps. It has had at least as many updates by then.

        Idle steps make rollouts smaller, so the run could otherwise pass its budget by almost a whole one.

        :param rollout_length: in steps of the vector env, or None if a rollout goes by episodes.
        """
        if self.spec.steps:
            rollout = (rollout_length or 1) * self.spec.n_envs
            self.step_limit = math.ceil(self.spec.steps / rollout) * rollout

    def needs_checkpoint(self, step: int, rollout_length: int | None) -> bool:
        """Whether a rollout from this step may reach `step_limit`. A larger budget can then go on only from here."""
        if self.step_limit == NEVER or self.spec.why_budget_matters():
            return False
        return step + ((rollout_length or 1) - 1) * self.spec.n_envs >= self.step_limit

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
