"""Resumes each family of envs and each kind of user code from random save points, and times long runs' restores.

A resume happens in a new process, and trains on past an episode's end. Half of the points are replayed from the start,
and half as in a long run. For the cost, PPO makes one update, and its envs then take a million random steps. The time
of training is extrapolated from that update.
"""

import argparse
import contextlib
import io
import multiprocessing
import random
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from common import print_header, print_row, scratch
from resume_cases import BATCHED, BATCHED_USER_CODE, FAMILIES, USER_CODE, Case
from seedbed.config.experiment import expand
from seedbed.plan.plan import plan_experiment
from seedbed.runners.interface import TrainingJob
from seedbed.runners.sb3.checkpoint import journal
from seedbed.runners.sb3.training.trainer import Trainer
from seedbed.store.checkpoints import checkpoint_files, delete_checkpoint
from seedbed.store.run import PausedError, StoredRun


def stored_run(config: dict[str, Any], store: Path, **options: Any) -> StoredRun:
    [run] = plan_experiment(expand(config)).trained
    return StoredRun.create(store, run.spec, replace(run.options, **options))


def as_in_a_long_run() -> Any:
    """Makes journals forget their start, as they do once a replay from there would take seconds."""
    return patch.multiple(journal, CHEAP_REPLAY_SECONDS=0, LEAST_SECONDS_BETWEEN_KEYFRAMES=0, SHARE_FOR_KEYFRAMES=1e9)


def in_a_fork(work: Callable[[], None]) -> None:
    """Each trainer gets a process in which no env has run, without the cost of importing torch again."""

    def quietly() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            work()

    process = multiprocessing.get_context("fork").Process(target=quietly)
    process.start()
    process.join()
    assert process.exitcode == 0


def train_with_checkpoints_at(run: StoredRun, updates: set[int]) -> None:
    class Saving(Trainer):
        def begin(self) -> None:
            super().begin()
            self.checkpointer.is_due = lambda: self.progress.rollouts in updates

    Saving(TrainingJob(run)).train()


def resumes(case: Case, root: Path, count: int, generator: random.Random) -> Iterator[str]:
    """The outcome from each of `count` save points in the first two thirds of a run."""
    whole = stored_run(case.config(), root / "whole", keep=count + 1)
    updates = set(generator.sample(range(1, case.steps // 6), count))
    with patch("seedbed.runners.sb3.training.trainer.prune_checkpoints"):
        in_a_fork(lambda: train_with_checkpoints_at(whole, updates))
    for step in sorted(int(path.stem) for path in checkpoint_files(whole.checkpoints))[:count]:
        run = StoredRun(shutil.copytree(whole.folder, root / str(step) / whole.fingerprint))
        (run.folder / "result.json").unlink()
        for path in checkpoint_files(run.checkpoints):
            if int(path.stem) != step:
                delete_checkpoint(path)
        in_a_fork(Trainer(TrainingJob(run)).train)
        result = run.require_result()
        assert result.segments == 2 and len(result.logs) == 4
        is_same = result.digest == whole.require_result().digest
        yield "flagged" if not result.exact else "exact" if is_same else "silent"


def save_points(count: int, only: str) -> bool:
    print_header("Env", "Save points", "Exact", "Flagged as not exact", "Differ silently")
    generator, is_right = random.Random(0), True
    for name, case in (FAMILIES | USER_CODE | BATCHED | BATCHED_USER_CODE).items():
        if not re.search(only, name):
            continue
        outcomes: Counter[str] = Counter()
        for regime in (contextlib.nullcontext(), as_in_a_long_run()):
            with scratch() as root, regime:
                outcomes.update(resumes(case, root, count // 2, generator))
        print_row(name, outcomes.total(), outcomes["exact"], outcomes["flagged"], outcomes["silent"])
        is_right &= not outcomes["silent"] and (name in USER_CODE or not outcomes["flagged"])
    return is_right


def cost(name: str, env: dict[str, Any], agent: dict[str, Any], steps: int) -> None:
    """Trains for one update, steps the envs `steps` times with random actions, checkpoints, and restores."""
    seconds = {}

    class Simulating(Trainer):
        def between_updates(self) -> bool:
            if self.saved is None and self.progress.rollouts < 1:
                return super().between_updates()
            if self.saved is None:
                self.timer.totals()
                seconds["a step"] = self.progress.train_seconds / self.model.num_timesteps
                envs = self.objects.vec_env
                for _ in range(steps // envs.num_envs):
                    envs.step(np.array([envs.action_space.sample() for _ in range(envs.num_envs)]))
                    envs.take_events()
                self.checkpointer.write({})
                seconds["checkpoint"] = self.progress.checkpoint_seconds
            raise PausedError("measured")

        def begin(self) -> None:
            started = time.perf_counter()
            super().begin()
            seconds["restore"] = time.perf_counter() - started
            assert self.progress.exact, self.progress.warnings

    config = Case(env).config() | {"steps": 2 * steps, "agents": {"ppo": agent}}
    with scratch() as root, contextlib.redirect_stdout(io.StringIO()):
        run = stored_run(config, root)
        for _ in range(2):
            with contextlib.suppress(PausedError):
                Simulating(TrainingJob(run)).train()
        size = checkpoint_files(run.checkpoints)[0].stat().st_size
    both = seconds["checkpoint"] + seconds["restore"]
    print_row(
        f"{name}, {steps:,} steps",
        f"{seconds['checkpoint']:.2f}",
        f"{seconds['restore']:.2f}",
        f"{size / 1e6:.1f}",
        f"{both / (steps * seconds['a step']):.2%}",
        f"{both / 300:.1%}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save-points", type=int, default=20)
    parser.add_argument("--only", default="", help="a regular expression for the names of the cases to resume")
    parser.add_argument("--hopper-steps", type=int, default=1_000_000)
    parser.add_argument("--pong-steps", type=int, default=1_000_000)
    arguments = parser.parse_args()
    passed = not arguments.save_points or save_points(arguments.save_points, arguments.only)
    print_header("PPO on", "Checkpoint, s", "Restore, s", "MB", "Of the training so far", "Of five minutes")
    if arguments.hopper_steps:
        cost("Hopper-v5", {"id": "Hopper-v5"}, {}, arguments.hopper_steps)
    if arguments.pong_steps:
        pong = {"n_envs": 8, "params": {"n_steps": 128, "batch_size": 256, "n_epochs": 4}}
        cost("ALE/Pong-v5", {"id": "ALE/Pong-v5"}, pong, arguments.pong_steps)
    raise SystemExit(not passed)
