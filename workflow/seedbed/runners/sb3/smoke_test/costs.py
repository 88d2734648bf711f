"""What the parts of a short run cost, and what follows for a whole one."""

import math
from dataclasses import dataclass

from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.store.run import RunOptions


@dataclass(frozen=True, kw_only=True)
class Costs:
    """The measurements of a short run."""

    steps: int
    start_seconds: float
    # The seconds a step, before `learning_starts` and from then on. None if the run ended before its first update.
    warm_up_step_seconds: float
    learning_step_seconds: float | None
    # The agent's own, where the short run had a lower one. 0 for on-policy algorithms.
    learning_starts: int
    rollout_steps: int
    # One episode on each of the envs that an evaluation during training has.
    episodes_seconds: float
    checkpoint_seconds: float
    # What a step adds to the replay buffer, and how many steps that holds.
    buffer_step_bytes: float
    buffer_steps: int

    def whole_steps(self, spec: Sb3Spec) -> float:
        """The steps after which the budget or the clock ends a whole run."""
        if not spec.capabilities.trains:
            return 0
        limits: list[float] = []
        if spec.steps:
            limits.append(math.ceil(spec.steps / self.rollout_steps) * self.rollout_steps)
        if spec.max_seconds:
            warm_up_seconds = self.learning_starts * self.warm_up_step_seconds
            if spec.max_seconds <= warm_up_seconds:
                limits.append(spec.max_seconds / self.warm_up_step_seconds)
            else:
                limits.append(self.learning_starts + (spec.max_seconds - warm_up_seconds) / self.step_seconds)
        return min(limits)

    def whole_seconds(self, spec: Sb3Spec, options: RunOptions) -> float:
        """How long a whole run takes, if neither a threshold nor a callback ends it early."""
        steps = self.whole_steps(spec)
        warm_up_steps = min(steps, self.learning_starts)
        seconds = self.start_seconds
        seconds += warm_up_steps * self.warm_up_step_seconds + (steps - warm_up_steps) * self.step_seconds

        # Every run is evaluated at its first and its last step.
        evaluations = 1 + math.ceil(steps / spec.eval_every) if spec.eval_every else 2
        if not spec.capabilities.trains:
            evaluations = 1
        seconds += evaluations * self._evaluation_seconds(spec, spec.eval_episodes)
        seconds += sum(self._evaluation_seconds(spec, request.episodes) for request in options.evaluations)

        checkpoints = 1 + seconds / (60 * options.every_minutes)
        if options.every_steps:
            checkpoints = max(checkpoints, steps / max(options.every_steps, self.rollout_steps))
        return seconds + checkpoints * self.checkpoint_seconds

    def buffer_growth_bytes(self, spec: Sb3Spec) -> float:
        """What the replay buffer of a whole run holds beyond that of the short one."""
        return max(0, min(self.whole_steps(spec), self.buffer_steps) - self.steps) * self.buffer_step_bytes

    @property
    def step_seconds(self) -> float:
        """Of a step once learning has started."""
        return self.learning_step_seconds or self.warm_up_step_seconds

    def _evaluation_seconds(self, spec: Sb3Spec, episodes: int) -> float:
        # The envs of an evaluation share each call of the policy, so the cost goes by the episodes of one env.
        return self.episodes_seconds * math.ceil(episodes / spec.eval_n_envs)
