"""Takes a run through updates, a checkpoint and an evaluation in a few seconds, and measures each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from seedbed.config.engines import FAST, why_not_covered
from seedbed.errors import UserError
from seedbed.runners.interface import TrainingJob
from seedbed.runners.meters import PeakMemory, seconds_without_cpu_wait
from seedbed.runners.progress import NEVER
from seedbed.runners.sb3.evaluation.evaluate import final_evaluation
from seedbed.runners.sb3.fast.coverage import uncovered_setting
from seedbed.runners.sb3.smoke_test.costs import Costs
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.sb3.training.trainer import Trainer
from seedbed.runners.smoke_test import CostEstimate
from seedbed.status import Status
from seedbed.store.guard import InputGuard
from seedbed.store.run import RunOptions, StoredRun

_LEARNING_SECONDS = 3.0
_WARM_UP_STEPS = 500
# The evaluation's episodes are cut where they would take about this long, but within these bounds.
_EVALUATION_SECONDS = 10.0
_FEWEST_EPISODE_STEPS, _MOST_EPISODE_STEPS = 20, 2000


@dataclass
class _RolloutTimes:
    """Rollouts of one kind, each with what follows it up to the next."""

    rollouts: int = 0
    steps: int = 0
    seconds: float = 0.0

    def step_seconds(self) -> float | None:
        return self.seconds / self.steps if self.steps else None


class ShortTrainer(Trainer):
    """Trains through at least one update: up to the options' `stop_at_step`, or without one for a few seconds."""

    def __init__(self, run: StoredRun, guard: InputGuard) -> None:
        super().__init__(TrainingJob(run, guard=guard))
        self.memory = PeakMemory()
        self.spec_with_budget = self.spec
        # Without a budget, the trainer asks for no room on the disk for a replay buffer that this run never fills.
        self.spec = replace(self.spec, steps=None)
        self.stop_rules.stop_at_step = NEVER
        # The one evaluation comes last, when the speed tells how long its episodes may be.
        self.progress.next_evaluation = NEVER
        self.warm_up, self.learning = _RolloutTimes(), _RolloutTimes()
        self.rollout_began: tuple[int, float] | None = None
        self.checkpoint_seconds: float | None = None
        self.learning_starts = 0

    def _play_fixed_policy(self) -> None:
        self.began = seconds_without_cpu_wait()
        episodes = min(self.spec.eval_episodes, self.spec.eval_n_envs)
        most_steps = min(self.spec.eval_max_episode_steps, _MOST_EPISODE_STEPS)
        self.evaluation.spec = replace(self.spec, eval_episodes=episodes, eval_max_episode_steps=most_steps)
        super()._play_fixed_policy()
        self.memory.sample()
        # Its speed is that of its evaluation.
        steps = sum(episode["length"] for episode in self.evaluation.latest_episodes)
        self.warm_up = _RolloutTimes(steps=int(steps), seconds=self.episodes_seconds)

    def _learn(self, callbacks: list[BaseCallback]) -> None:
        self.spec = self.spec_with_budget
        super()._learn(callbacks)
        self._count_rollout()
        self.memory.sample()
        if self.checkpoint_seconds is None:  # The budget or a callback has ended the run.
            self._time_a_checkpoint()
        episodes = min(self.spec.eval_episodes, self.spec.eval_n_envs)
        most_steps = self._affordable_episode_steps(episodes)
        self.evaluation.spec = replace(self.spec, eval_episodes=episodes, eval_max_episode_steps=most_steps)

    def begin(self) -> None:
        super().begin()
        self.learning_starts = self.model.learning_starts if self.off_policy else 0
        self.began = seconds_without_cpu_wait()

    def between_updates(self) -> bool:
        self._count_rollout()
        if self.off_policy and self._can_sample():
            self.model.learning_starts = min(self.learning_starts, self._warm_up_steps())
        if self._has_seen_enough():
            self._time_a_checkpoint()
            self.stop_rules.stop_at_step = self.model.num_timesteps
        goes_on = super().between_updates()
        if goes_on:
            self.rollout_began = self.model.num_timesteps, seconds_without_cpu_wait()
        return goes_on

    def after_step(self, infos: Any, dones: Any) -> bool:
        waits_for_an_episode = self.off_policy and self.model.train_freq.unit == TrainFrequencyUnit.EPISODE
        if waits_for_an_episode and self.model.num_timesteps - self.rollout_start > self.spec.eval_max_episode_steps:
            raise UserError(
                f"train_freq counts episodes, and one has not ended after {self.spec.eval_max_episode_steps:,} steps. "
                "Give the env a time limit, or count steps."
            )
        return super().after_step(infos, dones)

    def _count_rollout(self) -> None:
        if self.rollout_began is None:
            return
        first_step, began = self.rollout_began
        self.rollout_began = None
        step = self.model.num_timesteps
        has_updated = not self.stopped_in_rollout and (not self.off_policy or step > self.model.learning_starts)
        tally = self.learning if has_updated else self.warm_up
        tally.rollouts += 1
        tally.steps += step - first_step
        tally.seconds += seconds_without_cpu_wait() - began

    def _can_sample(self) -> bool:
        buffer = self.model.replay_buffer
        if isinstance(buffer, HerReplayBuffer) and self.model.learning_starts == self.learning_starts:
            return bool(buffer.ep_length.any())  # It samples only from episodes that have ended.
        return True

    def _warm_up_steps(self) -> int:
        half = (self.options.stop_at_step or self.spec.steps or NEVER) // 2
        return min(max(_WARM_UP_STEPS, self.model.batch_size), half)

    def _has_seen_enough(self) -> bool:
        if not self.learning.rollouts:
            return False
        if self.options.stop_at_step is None:
            return self.learning.seconds >= _LEARNING_SECONDS
        return self.model.num_timesteps >= self.options.stop_at_step

    def _collect_step_seconds(self) -> float:
        return self.progress.collect_seconds / max(self.model.num_timesteps, 1)

    def _affordable_episode_steps(self, episodes: int) -> int:
        affordable = int(_EVALUATION_SECONDS / (episodes * self._collect_step_seconds()))
        steps = min(max(affordable, _FEWEST_EPISODE_STEPS), _MOST_EPISODE_STEPS)
        return min(steps, self.spec.eval_max_episode_steps)

    def _time_a_checkpoint(self) -> None:
        began = seconds_without_cpu_wait()
        self.checkpointer.write(self.evaluation.best_files)
        self.checkpoint_seconds = seconds_without_cpu_wait() - began

    def _evaluate(self) -> None:
        began = seconds_without_cpu_wait()
        super()._evaluate()
        self.episodes_seconds = seconds_without_cpu_wait() - began

    def measure(self, process_began: float, spec: Sb3Spec, options: RunOptions) -> CostEstimate:
        """Trains, plays the final evaluation and the tests, and estimates a whole run of `spec` and `options`.

        :param process_began: a time of `seconds_without_cpu_wait`.
        """
        with self.memory:
            self.train()
            result = self.run.require_result()
            if result.status == Status.DIVERGED:
                raise UserError(f"The weights were no longer finite at step {result.steps}. Lower the learning rate.")
            for request in self.options.evaluations:
                final_evaluation(self.evaluation.spec, self.run.folder, request)
        costs = self._costs(process_began)
        is_covered = not why_not_covered(FAST, spec.algo)
        uncovered = uncovered_setting(self.model) if is_covered else None
        warnings = [*result.warnings, *self._warnings(spec, costs)]
        if spec.engine == FAST and uncovered:
            warnings.append(f"engine: fast does not cover {uncovered}, so it trains at about SB3's speed.")
        could_move = is_covered and not uncovered and spec.engine != FAST
        return CostEstimate(
            steps=costs.steps,
            step_seconds=costs.step_seconds,
            start_seconds=costs.start_seconds,
            run_seconds=costs.whole_seconds(spec, options) - costs.start_seconds,
            peak_bytes=self.memory.peak_bytes(),
            buffer_bytes=costs.buffer_growth_bytes(spec) if costs.buffer_steps else None,
            warnings=warnings,
            fast_spec=replace(spec, engine=FAST) if could_move else None,
        )

    def _episode_lengths(self) -> tuple[int, int] | None:
        """Where the evaluation's episodes were cut to be short, and how long they may have been. None if none was."""
        cut_at = self.evaluation.spec.eval_max_episode_steps
        if not self.progress.cut_episodes or cut_at >= self.spec.eval_max_episode_steps:
            return None
        return cut_at, max(cut_at, round(np.mean([episode["l"] for episode in self.model.ep_info_buffer] or 0)))

    def _warnings(self, spec: Sb3Spec, costs: Costs) -> Iterator[str]:
        if lengths := self._episode_lengths():
            cut_at, length = lengths
            yield (
                f"Evaluation episodes were cut after {cut_at:,} steps. The estimate takes {length:,} steps for each, "
                f"but evaluation.max_episode_steps lets them run to {spec.eval_max_episode_steps:,}."
            )
        if not spec.capabilities.trains:
            return
        if not self.learning.rollouts:
            yield "The run ended before its first update, so no update was tried or timed."
        if self.spec.params.get("n_steps") != spec.params.get("n_steps"):
            yield f"It was tried with n_steps: {self.spec.params['n_steps']}. Its own rollouts need more memory."
        if costs.whole_steps(spec) <= self.learning_starts:
            yield f"Its budget ends before learning_starts, {self.learning_starts:,}, so it would never learn."

    def _costs(self, process_began: float) -> Costs:
        cut_at, length = self._episode_lengths() or (1, 1)
        buffer = self.objects.replay_buffer
        # A team's buffer has a column for each player.
        buffer_steps = 0 if buffer is None else buffer.buffer_size * self.spec.n_envs
        buffer_bytes = sum(array.nbytes for array in self.objects.buffer_arrays.values())
        return Costs(
            steps=self.model.num_timesteps,
            start_seconds=self.began - process_began,
            warm_up_step_seconds=self.warm_up.step_seconds() or self._collect_step_seconds(),
            learning_step_seconds=self.learning.step_seconds(),
            learning_starts=self.learning_starts,
            rollout_steps=max(1, self.learning.steps // max(self.learning.rollouts, 1)),
            episodes_seconds=self.episodes_seconds * length / cut_at,
            checkpoint_seconds=self.checkpoint_seconds or 0.0,
            buffer_step_bytes=buffer_bytes / max(buffer_steps, 1),
            buffer_steps=buffer_steps,
        )
