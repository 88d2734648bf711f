"""A resume sends earlier actions only to an env that repeats itself, and no further than the first difference."""

from pathlib import Path

import pytest

from helpers import ON_POLICY, TINY, train
from seedbed.config.experiment import expand
from seedbed.plan.plan import plan_experiment
from seedbed.smoke_test.precheck import precheck

CODE = """
import os
import gymnasium as gym
import numpy as np

SENT = []


class Robot(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, noisy_from=99):
        self.noisy_from = noisy_from

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        SENT.append(action)
        self.time += 1
        noise = int.from_bytes(os.urandom(3)) / 2**24 if self.time >= self.noisy_from else 0
        return np.float32([self.time + noise]), 1.0, self.time == 10, False, {}
"""


def resent_by_a_resume(with_precheck=False, **env):
    """How many more actions the env gets than the 32 steps that are left, and the run's result."""
    Path("robot.py").write_text(CODE)
    config = TINY | {
        "steps": 128,
        "envs": {"robot": {"entry_point": "robot.Robot"} | env},
        "agents": {"ppo": {"params": ON_POLICY}},
        "evaluation": {"every": 0, "episodes": 1},
    }
    plan = plan_experiment(expand(config))
    if with_precheck:
        precheck(plan)
    train(plan.runs[0], "results/.store", kill_at=[120], finish=False)
    import robot

    robot.SENT.clear()
    result = train(plan.runs[0], "results/.store").result()
    return len(robot.SENT) - 32 - 10, result  # The last evaluation plays one episode.


def test_an_env_that_repeats_is_replayed():
    resent, result = resent_by_a_resume()
    assert resent == 96 and result.exact


def test_replay_false_forbids_it():
    resent, result = resent_by_a_resume(replay=False)
    assert resent == 0 and result.exact


def test_an_env_that_the_precheck_found_not_to_repeat_gets_no_earlier_action():
    resent, result = resent_by_a_resume(with_precheck=True, kwargs={"noisy_from": 4})
    assert resent == 0 and not result.exact


@pytest.mark.parametrize("noisy_from", [1, 4])
def test_a_replay_stops_at_its_first_difference(noisy_from):
    resent, result = resent_by_a_resume(kwargs={"noisy_from": noisy_from})
    # It starts once from the start of training, and once from a snapshot. One difference in 65,536 shows a step later.
    assert noisy_from <= resent <= 2 * noisy_from + 1 and not result.exact
