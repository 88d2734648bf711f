"""Trains one run from its stored spec, from its newest checkpoint on.

A resume builds everything as a fresh run would, lets `learn` start, and then overwrites the state. So the
algorithm's own `learn` runs unchanged, with the whole budget in its schedules.
"""

import time
from contextlib import closing
from dataclasses import asdict
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFrequencyUnit

from seedbed.errors import UserError
from seedbed.files import write_file
from seedbed.logs.segments import SegmentWriter
from seedbed.records import from_plain
from seedbed.store import provenance
from seedbed.store.checkpoints import SavedCheckpoint, prune_checkpoints, writing_checkpoint
from seedbed.store.result import RunResult
from seedbed.store.run import PausedError, StoredRun
from seedbed.training import agents
from seedbed.training.checkpoint.state import TrainingState
from seedbed.training.envs.building import ended_episodes, training_envs
from seedbed.training.envs.resumable import STATS
from seedbed.training.evaluation import play
from seedbed.training.importing import instantiate
from seedbed.training.interrupts import Interrupts
from seedbed.training.progress import Progress, ProgressLines
from seedbed.training.randomness import own_generators, seed_generators
from seedbed.training.recording.live_csv import LiveCsv
from seedbed.training.recording.recorder import Recorder
from seedbed.training.recording.stats import collect_stats

_NO_BUDGET = 2**60
_STEPS_BETWEEN_NAN_CHECKS = 256


def _with_hooks(algorithm: Any, trainer: "Trainer") -> Any:
    """A subclass, not attributes on the model, because `model.save` pickles those."""

    class Hooked(algorithm):
        def collect_rollouts(self, *args: Any, **kwargs: Any) -> Any:
            # A callback's on_rollout_start would be too late: gSDE has drawn its noise by then.
            if not trainer.between_updates():
                return RolloutReturn(0, 0, False) if isinstance(self, OffPolicyAlgorithm) else False
            result = super().collect_rollouts(*args, **kwargs)
            trainer.after_rollout(getattr(result, "continue_training", result))
            return result

    Hooked.__name__ = algorithm.__name__
    return Hooked


class _Watcher(BaseCallback):
    """Comes last among the callbacks, so that a restore overwrites what their start set up."""

    # Spares the fast engine from filling `locals` with more than infos and dones.
    reads_only_outcomes = True

    def __init__(self, trainer: "Trainer") -> None:
        super().__init__()
        self.trainer = trainer

    def _on_training_start(self) -> None:
        self.trainer.begin()

    def _on_step(self) -> bool:
        return self.trainer.after_step(self.locals["infos"], self.locals["dones"])


class Trainer:
    """The caller holds the run's lock."""

    def __init__(self, run: StoredRun, deadline: float | None = None) -> None:
        self.run, self.spec, self.options = run, run.spec(), run.options()
        self.progress = Progress()
        self.best_files: dict[str, bytes] = {}
        self.interrupts = Interrupts(deadline)
        self.lines = ProgressLines(run, self.spec.steps, self.spec.max_seconds)
        self.machine = {"versions": provenance.versions(), "hardware": provenance.hardware()}
        self.git = provenance.git_state()
        self.stopped_in_rollout = False

    def train(self) -> None:
        spec = self.spec
        agents.prepare_torch(spec)
        agents.require_device(spec.device)
        if spec.device.startswith("cuda"):
            self.machine["hardware"]["gpu"] = torch.cuda.get_device_name(spec.device)
        self.saved = self._newest_checkpoint()
        seed_generators(spec.seed)
        with self.interrupts.catching_signals():
            env = training_envs(spec)
            callbacks = [instantiate(call) for call in spec.callbacks]
            self.model = agents.build_model(spec, env, _with_hooks(agents.algorithm_class(spec), self))
            with closing(self._open_recorder()) as self.recorder:
                self.model.set_logger(self.recorder)
                self.state = TrainingState(self.model, self.recorder, callbacks)
                self.state.require_disk_space(self.run.folder, spec.steps, self.options.keep)
                try:
                    self._learn(callbacks)
                    self._finish()
                finally:
                    collect_stats(None)
                    _close(env)

    def _newest_checkpoint(self) -> SavedCheckpoint | None:
        saved = next(self.run.usable_checkpoints(self._warn), None)
        if saved is None and (note := self.run.adopt_shorter_run()):
            self._warn(note)
            saved = next(self.run.usable_checkpoints(self._warn), None)
        return saved

    def _open_recorder(self) -> Recorder:
        header: dict[str, Any] = self.saved.header if self.saved else {"logs": {}, "step": -1}
        segment = SegmentWriter(self.run.segments, header["logs"], header["step"] + 1)
        live_csv = LiveCsv(self.run.segments / "progress.csv", self.options.required_fields)
        about = {"env": self.options.env, "agent": self.options.agent, "seed": self.spec.seed}
        with own_generators(self.spec.seed):
            writers = [instantiate(call) for call in self.options.writers]
            for writer in writers:
                if hasattr(writer, "start"):
                    writer.start(about | {"fingerprint": self.run.fingerprint, "step": max(header["step"], 0)})
        return Recorder(str(self.run.segments), segment, live_csv, writers, self._timers)

    def _learn(self, callbacks: list[BaseCallback]) -> None:
        self.off_policy = isinstance(self.model, OffPolicyAlgorithm)
        self.log_interval = self.spec.log_interval or agents.default_log_interval(self.model)
        collect_stats(self.recorder.pending)
        try:
            # On-policy algorithms count rollouts in a local variable, which a resume would lose; see after_rollout.
            self.model.learn(
                self.spec.steps or _NO_BUDGET,
                callback=[*callbacks, _Watcher(self)] if callbacks else _Watcher(self),
                log_interval=self.log_interval if self.off_policy else None,
            )
        except Exception:
            if agents.weights_are_finite(self.model):
                raise

    def begin(self) -> None:
        if self.saved is not None:
            self._restore(self.saved)
        self.clock = self.checkpoint_time = time.monotonic()
        self.phase = "update_seconds"
        self.first_step = self.checkpoint_step = self.rollout_start = self.model.num_timesteps
        self.lines.start(self.first_step)
        self.lines.say(f"resumed at step {self.first_step:,}" if self.saved else "started")

    def _restore(self, saved: SavedCheckpoint) -> None:
        with saved.open_state() as file:
            try:
                self.best_files, reasons = self.state.read(file)
            except (ImportError, AttributeError, IndexError, ValueError) as error:
                raise UserError(
                    f"{saved.path}: does not fit the present code or libraries ({error!r}). Restore them, or "
                    "delete the run's checkpoints folder to start it afresh."
                ) from None
        warnings, self.progress = self.progress.warnings, Progress(**saved.header["progress"])
        self.progress.warnings += [text for text in warnings if text not in self.progress.warnings]
        for part, now in self.machine.items():
            reasons += provenance.changes(saved.header[part], now)
        for reason in dict.fromkeys(reasons):
            self.progress.exact = False
            self._warn(f"The resume at step {saved.header['step']} is not exact: {reason}.")

    def _warn(self, text: str) -> None:
        if text not in self.progress.warnings:
            self.progress.warnings.append(text)
            self.lines.say(text)

    def _enter(self, phase: str) -> str:
        """Books the time since the last call on the phase that was running, and gives that phase."""
        now, before = time.monotonic(), self.phase
        setattr(self.progress, before, getattr(self.progress, before) + now - self.clock)
        self.clock, self.phase = now, phase
        return before

    def _timers(self) -> dict[str, float]:
        self._enter(self.phase)
        names = ("collect_seconds", "update_seconds", "eval_seconds", "train_seconds")
        return {f"time/{name}": getattr(self.progress, name) for name in names}

    def between_updates(self) -> bool:
        """Whether to go on. It runs again after a resume, so a second call at one step must change nothing."""
        step, progress, options = self.model.num_timesteps, self.progress, self.options
        self._enter("collect_seconds")
        if _crossed(self.rollout_start, step, _STEPS_BETWEEN_NAN_CHECKS) and not agents.weights_are_finite(self.model):
            return False
        self.rollout_start = step
        if step >= progress.next_evaluation:
            self._evaluate()
        if self.spec.max_seconds and not progress.stop_reason:
            repeated = options.stop_at_step
            if progress.train_seconds >= self.spec.max_seconds if repeated is None else step >= repeated:
                progress.stop_reason = "max_seconds"
        if progress.stop_reason:
            return False
        reason = self.interrupts.reason()
        if step > self.checkpoint_step and (
            reason
            or self.clock - self.checkpoint_time >= 60 * options.every_minutes
            or (options.every_steps and _crossed(self.checkpoint_step, step, options.every_steps))
        ):
            self._checkpoint()
        # A job whose limit is near from the start still makes one update, or it would be submitted for ever.
        if reason and (step > self.first_step or self.interrupts.signal):
            raise PausedError(f"paused at step {step:,} ({reason}); the same command carries on.")
        return True

    def after_step(self, infos: Any, dones: Any) -> bool:
        step, recorder = self.model.num_timesteps, self.recorder
        for info in infos:
            if STATS in info:
                recorder.pending += info.pop(STATS)
        if recorder.pending:
            recorder.pool_pending()
        for _, episode in ended_episodes(self.state.core, infos, dones):
            recorder.add_episode(step, episode)
        if time.monotonic() >= self.lines.next_note:
            recorder.segment.flush()
            self.lines.update(step, self.progress)
        # At a rollout's last step the evaluation waits for the update, so that each step has one policy.
        if step >= self.progress.next_evaluation and not self._ends_rollout(step, dones):
            self._evaluate()
        return self.progress.stop_reason is None

    def _ends_rollout(self, step: int, dones: Any) -> bool:
        if self.off_policy and self.model.train_freq.unit == TrainFrequencyUnit.EPISODE:
            return bool(dones[0])
        length = self.model.train_freq.frequency if self.off_policy else self.model.n_steps
        return step - self.rollout_start >= length * self.model.n_envs

    def after_rollout(self, complete: bool) -> None:
        self._enter("update_seconds")
        self.stopped_in_rollout = not complete
        self.progress.rollouts += 1
        if complete and not self.off_policy and self.progress.rollouts % self.log_interval == 0:
            self.model.dump_logs(self.progress.rollouts)

    def _evaluate(self) -> None:
        step, progress, spec = self.model.num_timesteps, self.progress, self.spec
        if not agents.weights_are_finite(self.model):
            progress.stop_reason = "diverged"
            return
        phase = self._enter("eval_seconds")
        trained = agents.Trained(self.model, self.model.get_vec_normalize_env())
        means = self.recorder.add_evaluation(step, play(spec, trained, spec.eval_episodes, "periodic"))
        progress.latest_return, progress.evaluated_at = means["eval/mean_reward"], step
        progress.next_evaluation = (step // spec.eval_every + 1) * spec.eval_every if spec.eval_every else _NO_BUDGET
        best = progress.best_return
        if best is None or best != best or progress.latest_return > best:
            progress.best_return, progress.best_step = progress.latest_return, step
            self.best_files = agents.model_files(self.model, "best_model")
        if (goal := spec.stop_threshold) and goal["tag"] in means:
            found = means[goal["tag"]]
            if found <= goal["value"] if goal["below"] else found >= goal["value"]:
                progress.stop_reason = progress.stop_reason or "threshold"
        elif goal:
            self._warn(f"An evaluation had no {goal['tag']} to hold against the threshold, only {', '.join(means)}.")
        self._enter(phase)

    def _checkpoint(self) -> None:
        phase = self._enter("checkpoint_seconds")
        step = self.model.num_timesteps
        header = {"step": step, "logs": self.recorder.segment.sync(), "progress": asdict(self.progress)}
        with writing_checkpoint(self.run.checkpoints, header | self.machine) as file:
            self.state.write(file, self.best_files)
        prune_checkpoints(self.run.checkpoints, self.options.keep)
        self._enter(phase)
        self.checkpoint_step, self.checkpoint_time = step, self.clock

    def _finish(self) -> None:
        step, progress = self.model.num_timesteps, self.progress
        diverged = not agents.weights_are_finite(self.model)
        extendable = not diverged and self.spec.steps is not None and self.spec.why_budget_matters() is None
        if not diverged:
            if step >= progress.next_evaluation:
                self._evaluate()
            # What follows this checkpoint is what a longer run would not have logged.
            if extendable and not self.stopped_in_rollout and step > self.checkpoint_step:
                self._checkpoint()
            progress.stop_reason = progress.stop_reason or ("callback" if self.stopped_in_rollout else "steps")
            if progress.evaluated_at != step:
                self._evaluate()
        if step == self.recorder.step and "time/fps" in self.recorder.tags_at_step:
            self.recorder.drop_repeats(step)
            self.recorder.dump(step)
        else:
            self.model.dump_logs()
        self.recorder.live_csv.flush()
        for name, content in (self.best_files | agents.model_files(self.model, "model")).items():
            write_file(self.run.folder / name, content, durable=True)
        if diverged:
            self._warn(f"The weights were no longer finite at step {step}.")
        result = {
            "status": "diverged" if diverged else "finished",
            "stop_reason": "diverged" if diverged else progress.stop_reason,
            "steps": step,
            "seconds": round(progress.train_seconds, 3),
            "checkpoint_seconds": round(progress.checkpoint_seconds, 3),
            "segments": self.recorder.segment.number,
            "exact": progress.exact,
            "weights_sha256": agents.weights_sha256(self.model.policy.state_dict()),
            "best_step": progress.best_step,
            "latest_return": None if progress.latest_return != progress.latest_return else progress.latest_return,
            "warnings": progress.warnings,
            "git": self.git,
            "logs": self.recorder.segment.sync(),
        }
        self.run.finish(from_plain(result | self.machine, RunResult))
        prune_checkpoints(self.run.checkpoints, keep=int(extendable))
        outcome = "diverged" if diverged else f"finished with return {progress.latest_return:.4g}"
        self.lines.say(f"{outcome} after {step:,} steps, in {progress.train_seconds:.1f} s")


def _crossed(before: int, now: int, interval: int) -> bool:
    return now // interval > before // interval


def _close(env: Any) -> None:
    try:
        env.close()
    except (EOFError, OSError):  # A worker that crashed has shown its own traceback; end the others.
        for process in env.unwrapped.processes:
            process.kill()
