"""Evaluates a run as it trains, and keeps its best model."""

import math
from dataclasses import replace
from typing import Any

from seedbed.info_keys import with_flags
from seedbed.runners.progress import NEVER
from seedbed.runners.sb3.envs.building import stateful_vec_wrappers
from seedbed.runners.sb3.envs.core import core_of
from seedbed.runners.sb3.evaluation.evaluate import evaluate_policy
from seedbed.runners.sb3.evaluation.seed_probe import evaluation_copies
from seedbed.runners.sb3.model.agents import TrainedModel, model_files
from seedbed.runners.sb3.model.saving import require_saveable
from seedbed.runners.sb3.recording.episodes import Episode
from seedbed.runners.sb3.recording.recorder import Recorder
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.sb3.training.progress import Progress


class PeriodicEvaluation:
    """Plays and logs the evaluations during training. `best_files` holds the best model so far, by file name."""

    def __init__(self, spec: Sb3Spec, model: Any, recorder: Recorder, progress: Progress, may_probe: bool) -> None:
        """:param may_probe: whether the env may take steps that serve only to learn about it."""
        self.spec = spec
        self.model = model
        self.recorder = recorder
        self.progress = progress
        self.may_probe = may_probe
        self.vec_wrappers = stateful_vec_wrappers(model.env)
        self.core = core_of(model.env)
        self.best_files: dict[str, bytes] = {}
        self.latest_episodes: list[Episode] = []

    def trained(self) -> TrainedModel:
        """The model as it is now."""
        if not self.spec.capabilities.trains:
            return self.model.with_statistics()
        stats = self.core.wrapper_stats() | self.vec_wrappers.stats()
        return TrainedModel(self.model, self.model.get_vec_normalize_env(), stats)

    def is_due(self, step: int) -> bool:
        return step >= self.progress.next_evaluation

    def evaluate(self) -> dict[str, float]:
        """Evaluates the model as it is now, and returns the means by tag."""
        step = self.model.num_timesteps
        trained = self.trained()
        played = evaluate_policy(self._spec_to_play(), trained, self.spec.eval_episodes, "periodic")
        progress = self.progress
        progress.reductions = played.reductions | progress.reductions
        self.latest_episodes = [with_flags(episode, progress.reductions) for episode in played.episodes]
        means = self.recorder.add_evaluation(step, self.latest_episodes)
        mean_return = means["eval/mean_reward"]

        progress.latest_return = mean_return
        progress.evaluated_at = step
        progress.cut_episodes += played.cut
        progress.next_evaluation = self._next_after(step)
        if self._is_best(mean_return):
            progress.best_return = mean_return
            progress.best_step = step
            self.best_files = model_files(trained, "best_model")
        else:
            require_saveable(self.model)
        return means

    def _spec_to_play(self) -> Sb3Spec:
        """All of a run's evaluations have the same copies, and reduce a key as the run first did."""
        progress = self.progress
        if progress.evaluation_copies is None:
            progress.evaluation_copies = evaluation_copies(self.spec, self.spec.eval_episodes, self.may_probe)
        rules = {key: reduction.rule for key, reduction in progress.reductions.items()}
        return replace(self.spec, eval_n_envs=progress.evaluation_copies, info=self.spec.info | rules)

    def _next_after(self, step: int) -> int:
        every = self.spec.eval_every
        if not every:
            return NEVER
        return (step // every + 1) * every

    def _is_best(self, mean_return: float) -> bool:
        best = self.progress.best_return
        return best is None or math.isnan(best) or mean_return > best
