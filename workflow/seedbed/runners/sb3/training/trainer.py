"""Trains one run from its stored spec, from its newest checkpoint on.

A resume builds everything as a fresh run would, lets `learn` start, and then overwrites the state. So the
algorithm's own `learn` runs unchanged, with the whole budget in its schedules.
"""

import time
from contextlib import closing
from typing import Any, NamedTuple

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from seedbed.errors import UserError
from seedbed.files import write_file
from seedbed.runners.interface import TrainingJob
from seedbed.runners.interrupts import Interrupts
from seedbed.runners.progress import NEVER
from seedbed.runners.sb3.checkpoint.checkpointer import Checkpointer, find_checkpoint, require_disk_space
from seedbed.runners.sb3.checkpoint.stateful_objects import TrainingObjects
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.envs.faults import EnvFaultError
from seedbed.runners.sb3.files import delete_step_models, saved_steps, step_model
from seedbed.runners.sb3.model import agents
from seedbed.runners.sb3.randomness import seed_generators
from seedbed.runners.sb3.recording.episodes import Episode, column_means
from seedbed.runners.sb3.recording.recorder import open_recorder
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.sb3.training.callbacks import build_callbacks
from seedbed.runners.sb3.training.hooks import StepHook, with_rollout_hooks
from seedbed.runners.sb3.training.machine import this_machine
from seedbed.runners.sb3.training.periodic_evaluation import PeriodicEvaluation
from seedbed.runners.sb3.training.progress import Progress, ProgressLines, crossed_multiple
from seedbed.runners.sb3.training.result import build_result
from seedbed.runners.sb3.training.resuming import Resumer
from seedbed.runners.sb3.training.stopping import StopRules
from seedbed.runners.sb3.training.timing import Timer, TrainingPhase
from seedbed.runners.stats import collect_stats
from seedbed.status import StopReason
from seedbed.store import provenance
from seedbed.store.checkpoints import prune_checkpoints
from seedbed.store.inputs import with_absolute_paths
from seedbed.store.repeatability import is_unrepeatable
from seedbed.store.result import REVISION
from seedbed.store.run import PausedError

_STEPS_BETWEEN_NAN_CHECKS = 256
_LINGER_SECONDS = 5.0


class _Pause(NamedTuple):
    """A run has checkpointed at `step`, and leaves by the time `latest`."""

    step: int
    reason: str
    latest: float


class Trainer:
    """Trains a stored run to its end, or until a signal or the deadline pauses it. The caller holds the run's lock."""

    def __init__(self, job: TrainingJob) -> None:
        self.job = job
        self.run = run = job.run
        self.spec = Sb3Spec.of(with_absolute_paths(run.spec()))
        self.options = run.options()
        self.save_intervals = run.save_intervals()
        self.may_replay = self.options.replay and not is_unrepeatable(run.folder.parent, run.spec())
        self.progress = Progress(revision=REVISION)
        self.lines = ProgressLines(run, self.progress)
        self.timer = Timer(self.progress)
        self.stop_rules = StopRules(self.spec, self.options.stop_at_step, self.progress, self.lines.warn)
        self.interrupts = Interrupts(job.deadline)
        self.git = provenance.git_state()
        self.stopped_in_rollout = False
        self.is_evaluating = False
        self.pause: _Pause | None = None

    def train(self) -> None:
        """Trains, and stores the models and the result. Raises PausedError if it checkpointed and left early."""
        spec = self.spec
        agents.prepare_torch(spec)
        agents.require_device(spec.device)
        self.saved = find_checkpoint(self.run, self.lines.warn)
        seed_generators(spec.seed)
        with self.interrupts.catching_signals():
            env = training_envs(spec)
            self.machine = this_machine(spec, env)
            callbacks = build_callbacks(spec, self.options)
            self.model = agents.build_model(spec, env, with_rollout_hooks(agents.algorithm_class(spec), self))
            self.recorder = open_recorder(self.run, self.saved, self.timer.totals)
            with closing(self.recorder):
                self.evaluation = PeriodicEvaluation(
                    spec, self.model, self.recorder, self.progress, self.options.replay
                )
                self.objects = TrainingObjects(self.model, self.recorder, self.model.env, callbacks)
                require_disk_space(self.run.folder, self.objects, spec.steps, self.options.keep)
                try:
                    if spec.capabilities.trains:
                        self._learn(callbacks)
                        self._finish()
                    else:
                        self._play_fixed_policy()
                except EnvFaultError as fault:
                    raise UserError(f"the env {self.options.env} has a fault, {self._moment()}: {fault}") from None
                finally:
                    collect_stats(None)
                    env.close()

    def _moment(self) -> str:
        if self.is_evaluating:
            return f"in the evaluation at step {self.model.num_timesteps:,}"
        return f"after {self.model.num_timesteps:,} steps of training"

    def _play_fixed_policy(self) -> None:
        """Ends the run with one evaluation at step 0."""
        self.timer.start()
        self._evaluate()
        self.stop_rules.stop(StopReason.STEPS)
        # These stand for episodes of training too, so that a metric or a curve of those has a value for this agent.
        episodes = self.evaluation.latest_episodes
        for episode in episodes:
            self.recorder.add_episode(0, episode)
        if episodes:
            means = column_means(episodes)
            self.recorder.record("rollout/ep_rew_mean", means["return"])
            self.recorder.record("rollout/ep_len_mean", means["length"])
        self.recorder.dump(0)
        self.recorder.live_csv.flush()
        self._store_result(keeps_checkpoint=False)

    def _learn(self, callbacks: list[BaseCallback]) -> None:
        self.model.set_logger(self.recorder)
        self.off_policy = isinstance(self.model, OffPolicyAlgorithm)
        self.log_interval = self.spec.log_interval or agents.default_log_interval(self.model)
        collect_stats(self.recorder.pending)
        # Of SB3's own code, only another replay buffer may read the info of a step that ends no episode.
        has_own_buffer = self.spec.params.get("replay_buffer_class") is not None
        self.objects.vec_env.builds_infos = self.spec.has_outside_code or has_own_buffer
        hook = self.hook = StepHook(self)
        hook.reads_only_outcomes = not self.spec.vec_wrappers  # With those, after_step may need the observations.
        try:
            self.model.learn(
                self.spec.steps or NEVER,
                # SB3 puts a list in a CallbackList, which costs time at each step.
                callback=[*callbacks, hook] if callbacks else hook,
                # On-policy algorithms count rollouts in a local variable, which a resume would lose; see after_rollout.
                log_interval=self.log_interval if self.off_policy else None,
            )
        except Exception:
            # Weights that are not finite make torch raise. Such a run has diverged, not crashed.
            if agents.weights_are_finite(self.model):
                raise

    def begin(self) -> None:
        """Restores the checkpoint, if there is one, once `learn` and the callbacks have started."""
        self.objects.vec_env.check_seen(self.model._last_obs)
        self.checkpointer = Checkpointer(self.run, self.objects, self.progress, self.timer, self.machine)
        self.resuming = Resumer(self.run, self.checkpointer, self.lines)
        if self.saved is not None:
            self.evaluation.best_files = self.resuming.restore(
                self.saved, self.job.restore or Checkpointer.restore, self.interrupts, self.may_replay
            )
        # Like its logs, the policies that a killed process kept past its checkpoint do not count.
        delete_step_models(self.run.folder, after=self.model.num_timesteps)
        self.kept_at = max(saved_steps(self.run.folder), default=0)
        if self.objects.vec_env.may_idle:
            self.stop_rules.allow_for_idle_steps(self._rollout_length())
        # Finding the policy's tensors costs more than checking them, and only the user's code would replace one.
        self.fixed_weights = [] if self.spec.has_outside_code else list(self.model.policy.parameters())
        self.job.confirm_inputs()
        self.interrupts.start_timing()
        self.first_step = self.rollout_start = self.model.num_timesteps
        self.timer.start()
        self.lines.start(self.first_step)
        self.lines.say(f"resumed at step {self.first_step:,}" if self.saved else "started")

    def between_updates(self) -> bool:
        """Evaluates, checkpoints or pauses where that is due, and says whether to go on.

        It runs again after a resume, so a second call at one step must change nothing.
        """
        step = self.model.num_timesteps
        self.timer.enter(TrainingPhase.COLLECT)
        check_is_due = crossed_multiple(self.rollout_start, step, _STEPS_BETWEEN_NAN_CHECKS)
        if check_is_due and not agents.are_finite(self.fixed_weights or self.model.policy.parameters()):
            return False
        self.rollout_start, self.rollout_position = step, 0
        if self.pause is not None:
            self._leave_once_checkable(self.pause, step)
            return True
        if self.evaluation.is_due(step):
            self._evaluate()
        if self._policy_is_due(step):
            self._keep_policy(step)
        self.stop_rules.check_time(step)
        if self.progress.stop_reason is not None:
            return False

        interrupt = self.interrupts.reason()
        if interrupt is None and self.job.cut_at is not None and step >= self.job.cut_at:
            interrupt = "the search's cut"
        may_stop = self.stop_rules.needs_checkpoint(step, self._rollout_length())
        if self.checkpointer.has_unsaved_steps() and (interrupt or may_stop or self.checkpointer.is_due()):
            self._checkpoint()
        # A job whose limit is near from the start still makes one update, or it would be submitted for ever.
        if interrupt and (step > self.first_step or self.interrupts.signal):
            # Where a replay cannot check the resume, the run first records how it would have gone on.
            needs_digests = self.spec.has_outside_code or not self.may_replay
            lingers = step > self.first_step and needs_digests and self.options.replay
            self.pause = _Pause(step, interrupt, time.monotonic() + (_LINGER_SECONDS if lingers else 0))
            self._leave_once_checkable(self.pause, step)
        return True

    def _policy_is_due(self, step: int) -> bool:
        if not self.save_intervals:
            return False
        before = max(step - self.spec.n_envs, self.kept_at)
        return any(crossed_multiple(before, step, every) for every in self.save_intervals)

    def _keep_policy(self, step: int) -> None:
        """Saves the model as it is now, unless it is there already or has diverged."""
        self.kept_at = step
        path = step_model(self.run.folder, step)
        if path.exists() or not agents.weights_are_finite(self.model):
            return
        with self.timer.during(TrainingPhase.CHECKPOINT):
            files = agents.model_files(self.evaluation.trained(), path.stem)
            # The zip comes last, so that it is never there without its statistics.
            for name in sorted(files, key=lambda name: name == path.name):
                write_file(path.with_name(name), files[name], durable=True)

    def _checkpoint(self) -> None:
        self.job.confirm_inputs()
        self.checkpointer.write(self.evaluation.best_files)

    def _leave_once_checkable(self, pause: _Pause, step: int) -> None:
        is_checkable = self.checkpointer.digest_writer.is_past_an_episode
        if is_checkable or time.monotonic() >= pause.latest or self.evaluation.is_due(step):
            raise PausedError(f"paused at step {pause.step:,} ({pause.reason}); the same command carries on.")

    def after_step(self, infos: Any, dones: Any) -> bool:
        """Records what a step of the envs gave, evaluates if that is due, and says whether to go on."""
        step = self.model.num_timesteps
        self.rollout_position += 1
        recorder, progress = self.recorder, self.progress
        episodes = self._take_events(infos) if self.objects.vec_env.pending_events else []
        if recorder.pending:
            recorder.pool_pending()
        if episodes or step >= self.checkpointer.digest_writer.next_step:
            self.checkpointer.digest_writer.after_step(step, len(episodes))
        if progress.expected_digests:
            self.resuming.check.after_step(step, episodes)
        for episode in episodes:
            recorder.add_episode(step, episode)
        if self.pause is not None:
            self._leave_once_checkable(self.pause, step)
        if time.monotonic() >= self.lines.next_update:
            recorder.segment.flush()
            self.lines.update(step, progress.latest_return, progress.train_seconds, progress.reductions)
        # At a rollout's last step the evaluation waits for the update, so that each step has one policy.
        if self.evaluation.is_due(step) and not self._ends_rollout(dones):
            self._evaluate()
        if self.save_intervals and self._policy_is_due(step) and not self._ends_rollout(dones):
            self._keep_policy(step)
        if step >= self.stop_rules.step_limit and not self._ends_rollout(dones):
            self.stop_rules.stop(StopReason.STEPS)
        return progress.stop_reason is None

    def _take_events(self, infos: Any) -> list[Episode]:
        """Passes on what the envs have told, and returns the episodes that ended."""
        self.objects.vec_env.check_seen(self.hook.locals.get("new_obs"), infos)
        episodes = []
        for events in self.objects.vec_env.take_events():
            self.recorder.pending += events.stats
            episodes += [self.progress.record_episode(ended.row, ended.reductions) for ended in events.episodes]
        return episodes

    def _rollout_length(self) -> int | None:
        """In steps of the vector env. None if a rollout goes by episodes."""
        if not self.off_policy:
            return self.model.n_steps
        train_freq = self.model.train_freq
        return train_freq.frequency if train_freq.unit == TrainFrequencyUnit.STEP else None

    def _ends_rollout(self, dones: Any) -> bool:
        length = self._rollout_length()
        if length is None:
            return bool(dones[0])  # Rollouts by episode have one env.
        return self.rollout_position >= length

    def after_rollout(self, complete: bool) -> None:
        """Counts the rollout, and writes an on-policy algorithm's logs at its interval."""
        self.timer.enter(TrainingPhase.UPDATE)
        self.stopped_in_rollout = not complete
        self.progress.rollouts += 1
        if complete and not self.off_policy and self.progress.rollouts % self.log_interval == 0:
            self.model.dump_logs(self.progress.rollouts)

    def _evaluate(self) -> None:
        if not agents.weights_are_finite(self.model):
            self.progress.stop_reason = StopReason.DIVERGED
            return
        self.is_evaluating = True
        with self.timer.during(TrainingPhase.EVALUATE):
            self.stop_rules.check_threshold(self.evaluation.evaluate())
        self.is_evaluating = False

    def _finish(self) -> None:
        step = self.model.num_timesteps
        self.resuming.check.finish()
        diverged = not agents.weights_are_finite(self.model)
        can_be_continued = not diverged and self.spec.steps is not None and self.spec.why_budget_matters() is None
        if diverged:
            self.progress.stop_reason = StopReason.DIVERGED
            self.lines.warn(f"The weights were no longer finite at step {step}.")
        else:
            self._end_training(step, can_be_continued)
        self._write_last_logs(step)
        self._store_result(keeps_checkpoint=can_be_continued)

    def _store_result(self, keeps_checkpoint: bool) -> None:
        self.job.confirm_inputs()
        final_files = agents.model_files(self.evaluation.trained(), "model")
        for name, content in (self.evaluation.best_files | final_files).items():
            write_file(self.run.folder / name, content, durable=True)
        self.run.finish(
            build_result(self.run, self.model, self.progress, self.recorder.segment, self.machine, self.git)
        )
        prune_checkpoints(self.run.checkpoints, keep=1 if keeps_checkpoint else 0)

    def _end_training(self, step: int, can_be_continued: bool) -> None:
        if self.evaluation.is_due(step):
            self._evaluate()
        if self._policy_is_due(step):
            self._keep_policy(step)
        # What follows this checkpoint is what a longer run would not have logged.
        if can_be_continued and not self.stopped_in_rollout and self.checkpointer.has_unsaved_steps():
            self._checkpoint()
        self.stop_rules.stop(StopReason.CALLBACK if self.stopped_in_rollout else StopReason.STEPS)
        if self.progress.evaluated_at != step:
            self._evaluate()

    def _write_last_logs(self, step: int) -> None:
        if self.recorder.has_logged("time/fps", step):
            self.recorder.dump_without_repeats(step)
        else:
            self.model.dump_logs()
        self.recorder.live_csv.flush()
