"""Experiments that share a stored run each keep files that belong together, and get what they asked for."""

from pathlib import Path

import pytest

import seedbed
from helpers import ON_POLICY, QUICK_EVALUATION, TINY, carry_out
from seedbed.cli.experiment import writing_to
from seedbed.config.experiment import expand
from seedbed.plan.graph import JobGraph
from seedbed.plan.plan import plan_experiment
from seedbed.runners.sb3.model.agents import weights_sha256
from seedbed.steps.start import prepare_training, register_runs
from seedbed.steps.train import train
from seedbed.store.run import StoredRun
from seedbed.trackers.sending import complete_tracked_runs

CODE = """
import os
import gymnasium as gym


class Unseeded(gym.RewardWrapper):
    def reward(self, reward):
        return reward + os.urandom(1)[0]


class Steps:
    def write(self, step, values):
        with open("steps.log", "a") as log:
            print(step, file=log)
"""


@pytest.fixture(autouse=True)
def own_code(own_working_directory):
    Path("shared.py").write_text(CODE)


def plan(name, agent=None, **top):
    agents = {"ppo": {"params": ON_POLICY} | (agent or {})}
    return plan_experiment(expand(TINY | {"name": name, "steps": 64, "agents": agents} | top))


def started(planned):
    """The input of the training job, as a command leaves it."""
    with writing_to(planned):
        graph = JobGraph(planned)
        register_runs(graph)
        prepare_training(graph)
    return StoredRun.from_job_input(planned.trained[0].stored.job_input)


def test_a_run_that_another_experiment_trains_again_is_published_anew():
    unseeded = {"wrappers": ["shared.Unseeded"]}
    carry_out(plan("paper", unseeded))
    first = seedbed.load("results/paper").record("CartPole-v1", "ppo")["weights_sha256"]
    plan("other", unseeded).trained[0].stored.delete()
    assert carry_out(plan("paper", unseeded)) == []

    carry_out(plan("other", unseeded))
    more = QUICK_EVALUATION | {"final_episodes": 4}
    assert "train" not in carry_out(plan("paper", unseeded, evaluation=more))
    paper, stored = seedbed.load("results/paper"), plan("paper", unseeded).trained[0].stored.result()
    model, _ = paper.model("CartPole-v1", "ppo")
    weights = {paper.record("CartPole-v1", "ppo")["weights_sha256"], weights_sha256(model.policy.state_dict())}
    assert weights == {stored.digest} != {first}
    assert first in Path("results/paper/replaced/runs/CartPole-v1/ppo/seed-0-1/run.json").read_text()


@pytest.mark.parametrize("trainer", ["first", "second"])
def test_each_experiment_gets_its_writers_data_and_its_policies(trainer):
    first = plan("first", {"save_every": 32, "writers": ["shared.Steps"]})
    second = plan("second", {"save_every": 48})
    jobs = {"first": started(first), "second": started(second)}
    train(jobs[trainer])
    for planned in (first, second):
        assert "train" not in carry_out(planned)
        complete_tracked_runs(planned)

    assert {32, 64} <= set(seedbed.load("results/first").saved_steps("CartPole-v1", "ppo"))
    assert 48 in seedbed.load("results/second").saved_steps("CartPole-v1", "ppo")
    logged = seedbed.load("results/first").run_table("CartPole-v1", "ppo")["step"]
    assert set(map(int, Path("steps.log").read_text().split())) >= {16, 32, 48, 64} <= set(logged)
