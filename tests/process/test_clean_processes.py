"""A score does not depend on the job that plays it, and the user's code may change its process."""

from pathlib import Path

import pytest

from helpers import ON_POLICY, QUICK_EVALUATION, TINY, Project, files_of

CODE = """
import os, tempfile
import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

DRAWN = float(np.random.randint(1000))
HOME = os.getcwd()


class Pay(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)
    bonus = 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        with open(f"{HOME}/steps.log", "a") as log:
            log.write("step\\n")
        return np.zeros(1, np.float32), DRAWN + Pay.bonus, True, False, {}


class Spoiler(Pay):
    def __init__(self):
        Pay.bonus = 5000


class Wanderer(Pay):
    def __init__(self):
        os.chdir(f"{HOME}/simulator")

    def step(self, action):
        with open("pay.txt") as file:
            return np.zeros(1, np.float32), float(file.read()), True, False, {}


class Curriculum(BaseCallback):
    def _on_step(self):
        Pay.bonus = 1000
        return True
"""
SCORES = "results/tiny/tables/scores.csv"


def project_with(**config):
    project = Project("project", TINY | {"steps": 32} | config)
    (project.folder / "pay.py").write_text(CODE)
    return project


@pytest.mark.snakemake
def test_a_model_has_one_score_in_whichever_job_it_is_played():
    tests = {"spoiler": {"entry_point": "pay.Spoiler"}, "after": {"episodes": 2}}
    envs = {"pay": {"entry_point": "pay.Pay", "tests": tests}, "apart": {"entry_point": "pay.Pay", "own_process": True}}
    evaluation = QUICK_EVALUATION | {"n_envs": 1}
    agents = {"ppo": {"params": ON_POLICY, "callbacks": ["pay.Curriculum"]}}
    project = project_with(envs=envs, agents=agents, evaluation=evaluation)

    project.snakemake("-n")
    assert not (project.folder / "steps.log").exists() and not (project.folder / "results").exists()

    for episodes in (3, 4):
        project.configure(evaluation=evaluation | {"final_episodes": episodes}).snakemake(SCORES)
        # NumPy's first draw under seed 0, as training's import had it, and without the callback's bonus.
        assert project.table("scores")["score"].tolist() == [684, 684]
        assert project.table("tests")["score"].tolist() == [5684, 684]

    before = files_of(project.folder / "results"), (project.folder / "steps.log").read_text()
    project.configure(seeds=2, envs=envs | {"more": {"entry_point": "pay.Spoiler"}}).snakemake("-n")
    assert (files_of(project.folder / "results"), (project.folder / "steps.log").read_text()) == before


@pytest.mark.snakemake
def test_an_env_that_changes_the_working_directory_trains():
    first = {"algo": "ppo", "params": ON_POLICY}
    agents = {"first": first, "second": first | {"init_from": {"agent": "first"}}}
    project = project_with(envs={"wanderer": {"entry_point": "pay.Wanderer"}}, agents=agents)
    Path("project/simulator").mkdir()
    Path("project/simulator/pay.txt").write_text("7")
    project.snakemake(SCORES)
    assert project.table("scores")["score"].tolist() == [7, 7]
    assert [path.name for path in Path("project/simulator").iterdir()] == ["pay.txt"]

    Path("project/simulator/pay.txt").write_text("8")
    assert project.status()[0]["changed_files"] == ["simulator/pay.txt"]
