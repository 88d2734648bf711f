"""Evaluates a run as it trains, and keeps its best model."""

import math
from typing import Any

from seedbed.config.spec import RunSpec
from seedbed.training.agents import Trained, model_files
from seedbed.training.evaluation import play
from seedbed.training.progress import NEVER, Progress
from seedbed.training.recording.recorder import Recorder


class PeriodicEvaluation:
    """Plays and logs the evaluations during training. `best_files` holds the best model so far, by file name."""

    def __init__(self, spec: RunSpec, model: Any, recorder: Recorder, progress: Progress) -> None:
        self.spec = spec
        self.model = model
        self.recorder = recorder
        self.progress = progress
        self.best_files: dict[str, bytes] = {}

    def is_due(self, step: int) -> bool:
        return step >= self.progress.next_evaluation

    def evaluate(self) -> dict[str, float]:
        """Evaluates the model as it is now, and gives the means by tag."""
        step = self.model.num_timesteps
        trained = Trained(self.model, self.model.get_vec_normalize_env())
        episodes = play(self.spec, trained, self.spec.eval_episodes, "periodic")
        means = self.recorder.add_evaluation(step, episodes)
        mean_return = means["eval/mean_reward"]

        progress = self.progress
        progress.latest_return = mean_return
        progress.evaluated_at = step
        progress.next_evaluation = self._next_after(step)
        if self._is_best(mean_return):
            progress.best_return = mean_return
            progress.best_step = step
            self.best_files = model_files(self.model, "best_model")
        return means

    def _next_after(self, step: int) -> int:
        every = self.spec.eval_every
        if not every:
            return NEVER
        return (step // every + 1) * every

    def _is_best(self, mean_return: float) -> bool:
        best = self.progress.best_return
        return best is None or math.isnan(best) or mean_return > best
