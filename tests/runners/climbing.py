"""A whole runner in one file: hill climbing on a linear policy, with no torch, checkpoint or model."""

import json
import time
from contextlib import closing
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from seedbed.config.fingerprint import digest
from seedbed.config.schema.common import Positive, Section
from seedbed.config.spec import RunSpec
from seedbed.logs.segments import SegmentWriter
from seedbed.runners.interface import Runner
from seedbed.runners.progress import ProgressReporter
from seedbed.status import Status, StopReason
from seedbed.store.result import RunResult


class ClimbKeys(Section):
    climb: Positive = 1.0
    """The standard deviation of each step up the hill."""


@dataclass(frozen=True)
class ClimbSpec(RunSpec):
    climb: float = 1.0


def climb(env_id, seed, steps, scale):
    """The last step, return and best gains of each episode."""
    env, generator = gym.make(env_id), np.random.default_rng(seed)
    best, best_return, step = np.zeros(env.observation_space.shape), -np.inf, 0
    while step < steps:
        gains = best + generator.normal(0, scale, best.shape)
        observation, total, done = env.reset(seed=seed + step)[0], 0.0, False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(int(gains @ observation > 0))
            step, total, done = step + 1, total + reward, terminated or truncated
        if total > best_return:
            best, best_return = gains, total
        yield step, total, best.tolist()


class ClimbRunner(Runner[ClimbSpec]):
    spec_class = ClimbSpec
    own_keys = ClimbKeys

    def train(self, job):
        spec, progress, started = job.run.spec(), ProgressReporter(job.run), time.monotonic()
        with closing(SegmentWriter(job.run.segments, {}, first_step=0)) as segment:
            for step, total, best in climb(spec.env_id, spec.seed, spec.steps, spec.climb):
                gains = best
                segment.scalar(step, "episode/return", total)
                if time.monotonic() >= progress.next_update:
                    progress.update(step, total, time.monotonic() - started)
            logs = segment.sync()
        job.confirm_inputs()
        (job.run.folder / "gains.json").write_text(json.dumps(gains))
        result = RunResult(
            status=Status.FINISHED,
            stop_reason=StopReason.STEPS,
            steps=step,
            seconds=time.monotonic() - started,
            segments=segment.number,
            exact=True,
            digest=digest(gains),
            files=["gains.json"],
            latest_return=total,
            logs=logs,
        )
        job.run.finish(result)
