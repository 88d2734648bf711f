"""A run on a batched env resumes to the unbroken run, or says why it does not."""

import os
import random
import signal
import threading
from contextlib import nullcontext

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import VectorWrapper
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import SubprocVecEnv

from helpers import outcome, stored, train
from resume_cases import BATCHED, BATCHED_USER_CODE, Uneven, batch, stock, vector_env
from resumes import as_in_a_long_run
from seedbed.config.experiment import expand
from seedbed.plan.plan import plan_experiment
from seedbed.runners.interface import TrainingJob
from seedbed.runners.sb3.checkpoint import batch_journal, journal
from seedbed.runners.sb3.training.trainer import Trainer
from seedbed.store.checkpoints import checkpoint_files, digests_file
from seedbed.store.repeatability import record_unrepeatable
from seedbed.store.run import PausedError

# Three copies take four steps each.
ROLLOUT = 12
ASYNC = BATCHED["batched: AsyncVectorEnv"]
CARTPOLE = BATCHED["batched: CartPole-v1"]


def planned(case, **changes):
    return plan_experiment(expand(case.config() | changes)).runs[0]


def here(name):
    return f"{__name__}.{name}"


def assert_resumes_exactly(run, **options):
    broken = train(run, "broken", **options)
    assert (broken.result().exact, broken.result().warnings) == (True, [])
    assert outcome(broken) == outcome(train(run, "whole"))
    return broken


@pytest.mark.parametrize("name", BATCHED)
def test_each_kind_resumes_at_ten_random_points(name):
    run = planned(BATCHED[name])
    generator = random.Random(name)
    rollouts = sorted(generator.sample(range(1, run.spec.steps // ROLLOUT), 10))
    kills = [ROLLOUT * rollout + generator.randint(1, ROLLOUT) for rollout in rollouts]
    with as_in_a_long_run():
        broken = assert_resumes_exactly(run, kill_at=kills, every_steps=ROLLOUT)
    assert broken.result().segments == 11 and len(outcome(broken)["episodes"]["episodes"]) > 5


@pytest.mark.parametrize("name", BATCHED_USER_CODE)
def test_user_code_resumes_exactly_twice(name):
    with as_in_a_long_run():
        assert_resumes_exactly(planned(BATCHED_USER_CODE[name]), kill_at=[130, 250], every_steps=60)


class InterruptsAll(BaseCallback):
    """Does what Ctrl-C does to the trainer and its envs' processes."""

    def _on_step(self):
        if self.num_timesteps == 90:
            for process in self.training_env.batch.env.processes:
                os.kill(process.pid, signal.SIGTERM)
                os.kill(process.pid, signal.SIGINT)
            os.kill(os.getpid(), signal.SIGINT)
        return True


def test_envs_in_other_processes_outlive_a_ctrl_c():
    run = planned(batch({"entry_point": here("interruptible")}, callbacks=[here("InterruptsAll")]))
    with pytest.raises(PausedError, match="paused at step 96"):
        Trainer(TrainingJob(stored(run))).train()
    assert train(run).result().exact


def interruptible(num_envs):
    def make():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # As in a worker that is no fork of the trainer.
        return Uneven()

    return SubprocVecEnv([make] * num_envs, "fork")


class Wrapped(VectorWrapper):
    """Counts its steps, and pays for them."""

    def __init__(self, num_envs):
        super().__init__(vector_env(num_envs))
        self.count = 0

    def step(self, actions):
        observations, rewards, terminated, truncated, infos = super().step(actions)
        self.count += 1
        return observations + np.float32(self.count / 100), rewards, terminated, truncated, infos


@pytest.mark.parametrize(
    ("env", "regime"), [(stock("CartPole-v1", 18), as_in_a_long_run), ({"entry_point": here("Wrapped")}, nullcontext)]
)
def test_a_checkpoint_between_an_episodes_end_and_its_idle_step(env, regime):
    waiting = []
    write = Trainer._checkpoint

    def noting(trainer):
        waiting.append(trainer.objects.vec_env.resetting is not None)
        write(trainer)

    with regime(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "_checkpoint", noting)
        assert_resumes_exactly(planned(batch(env)), kill_at=range(16, 100, ROLLOUT), every_steps=ROLLOUT)
    assert any(waiting[:7])


def test_an_env_that_pickles_needs_no_replay():
    assert_resumes_exactly(planned(CARTPOLE), kill_at=[190], every_steps=96, replay=False)


@pytest.mark.parametrize("case", [CARTPOLE, ASYNC])
def test_a_larger_budget_equals_a_run_made_at_it(case):
    with as_in_a_long_run():
        train(planned(case, steps=144))
        continued = train(planned(case))
    assert continued.result().exact and "Continued from step" in continued.result().warnings[0]
    assert outcome(continued) == outcome(train(planned(case), "whole"))


def test_a_larger_budget_without_a_replay_starts_afresh():
    train(planned(ASYNC, steps=144), replay=False)
    longer = train(planned(ASYNC), replay=False)
    assert longer.result().exact and "Started afresh" in longer.result().warnings[0]
    assert outcome(longer) == outcome(train(planned(ASYNC), "whole"))


class Counting(Uneven):
    """Each whole episode lasts seven steps, and pays 28."""

    def step(self, action):
        observation, *_ = super().step(action)
        return observation, self.t, self.t == 7, False, {}


class Unseeded(Counting):
    def noise(self):
        return random.SystemRandom().random()


def in_processes(num_envs, seeded=True):
    return gym.vector.AsyncVectorEnv([Counting if seeded else Unseeded] * num_envs)


class PassesALock(BaseCallback):
    def _on_step(self):
        self.training_env.set_attr("lock", threading.Lock())
        return True


def assert_reset_cleanly(folder, cause):
    result = folder.result()
    assert not result.exact and any("were reset" in text and cause in text for text in result.warnings)
    episodes = [(row["return"], row["length"]) for row in outcome(folder)["episodes"]["episodes"]]
    assert len(episodes) > 30 and set(episodes) == {(28, 7)}


@pytest.mark.parametrize("name", [name for name in BATCHED if "Atari" in name or "EnvPool" in name])
def test_a_compiled_env_without_a_replay_is_not_exact(name):
    result = train(planned(BATCHED[name]), kill_at=[150], every_steps=96, replay=False).result()
    assert not result.exact and "were reset" in result.warnings[0] and "replay: false" in result.warnings[0]


def test_without_a_replay_the_envs_are_reset():
    run = planned(batch({"entry_point": here("in_processes")}))
    assert_reset_cleanly(train(run, kill_at=[150], every_steps=144, replay=False), "replay: false")


@pytest.mark.parametrize("is_known", [False, True])
def test_an_env_that_does_not_follow_its_seed_is_reset(is_known):
    run = planned(batch({"entry_point": here("in_processes"), "kwargs": {"seeded": False}}))
    if is_known:
        record_unrepeatable(stored(run).folder.parent, run.spec)
    assert_reset_cleanly(train(run, kill_at=[150], every_steps=144), "does not follow its seed")


def test_a_job_with_no_time_for_the_replay_resets_the_envs(monkeypatch):
    monkeypatch.setattr("seedbed.runners.sb3.training.resuming._ALWAYS_TIME_TO_REPLAY_SECONDS", 0)
    run = planned(batch({"entry_point": here("in_processes")}))
    folder = train(run, kill_at=[150], finish=False, every_steps=144)
    with pytest.raises(PausedError):
        Trainer(TrainingJob(folder, deadline=0.0)).train()
    assert_reset_cleanly(train(run), "too little time")


def test_a_journal_that_grew_too_large_is_dropped(monkeypatch):
    monkeypatch.setattr(journal, "_MOST_BYTES", 300)
    monkeypatch.setattr(batch_journal, "LONGEST_SPAN_BYTES", 100)
    run = planned(batch({"entry_point": here("in_processes")}))
    assert_reset_cleanly(train(run, kill_at=[150], every_steps=144), "no longer reaches back")


class Holding(CartPoleVectorEnv):
    def __init__(self, num_envs):
        super().__init__(num_envs, max_episode_steps=20)
        self.wind = np.zeros(1)

    def step(self, action):
        self.state[1] += self.wind
        return super().step(action)


class ChangesInPlace(BaseCallback):
    def _on_training_start(self):
        self.wind = self.training_env.get_attr("wind")[0]

    def _on_step(self):
        self.wind += 0.001
        return True


def test_a_change_that_no_replay_sees_is_exact_only_by_the_second_check():
    run = planned(batch({"entry_point": here("Holding")}, callbacks=[here("ChangesInPlace")]))
    assert_resumes_exactly(run, kill_at=[190], every_steps=96)
    folder = train(run, "hasty", kill_at=[190], finish=False, every_steps=96)
    digests_file(checkpoint_files(folder.checkpoints)[0]).unlink()
    hasty = train(run, "hasty").result()
    assert not hasty.exact and "could not be checked" in hasty.warnings[0]


def test_a_long_runs_checkpoint_does_not_grow_with_its_steps():
    sizes = []
    for steps in (1200, 6000):
        with as_in_a_long_run():
            sizes.append(
                checkpoint_files(train(planned(CARTPOLE, steps=steps), str(steps)).checkpoints)[0].stat().st_size
            )
    assert sizes[1] < 1.1 * sizes[0]
