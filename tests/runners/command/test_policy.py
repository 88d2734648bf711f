"""A script's `policy`: Seedbed plays what the script has trained, on every other agent's episodes."""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

import seedbed
from helpers import ON_POLICY, TINY, Project, carry_out
from loaded_modules import forget_modules_in
from seedbed.config.experiment import expand
from seedbed.config.resolved import resolved_yaml
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.smoke_test.precheck import precheck

SCRIPT = """
import sys
open("action.txt", "w").write(sys.argv[1])
open("progress.csv", "w").write("env_steps,episode/return\\n100,1\\n192,2\\n")
"""
TASKS = """
import os
import gymnasium as gym
import numpy as np

class Pay(gym.Env):
    '''Pays each of five actions its number, times the wage.'''
    observation_space, action_space = gym.spaces.Discrete(6, start=10), gym.spaces.Discrete(7, start=-2)
    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}

    def __init__(self, wage=1, render_mode=None):
        self.wage, self.render_mode = wage, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 10
        return self.time, {}

    def step(self, action):
        self.time += 1
        return self.time, float(action * self.wage), self.time == 15, False, {"is_success": bool(action > 1)}

    def render(self):
        return np.full((32, 32, 3), self.time, np.uint8)

class OnlyThree(Pay):
    def action_masks(self):
        return np.arange(-2, 5) == 3

class Doubles(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

class Tells(gym.Wrapper):
    '''Writes down how each episode began that was then played.'''
    def reset(self, seed=None, options=None):
        observation, info = self.env.reset(seed=seed)
        self.start = f"{self.np_random_seed} {observation.tolist()}"
        return observation, info

    def step(self, action):
        if self.start:
            os.write(int(os.environ["STARTS"]), f"{self.start}\\n".encode())
        self.start = None
        observation, reward, *_ = self.env.step(action)
        return observation, reward, True, False, {}
"""
LOADERS = """
import numpy as np
import torch

def constant(folder, env):
    action = int((folder / "action.txt").read_text())
    return lambda observation: action

def by_the_clock(folder, env):
    return lambda observation, scale=1: scale * (observation - env.observation_space.start)

def counting(folder, env):
    return lambda observation, actions=iter([4, 3, 2, 1, 0]): next(actions)

def sampling(folder, env, deterministic):
    return lambda observation: 0 if deterministic else torch.randint(3, ()) + np.random.randint(3)

def masked(folder, env):
    return lambda observation, mask: env.action_space.start + mask.argmax()

def with_a_state(folder, env):
    return lambda observation: (np.zeros(2), None)

def lacks_env(folder):
    pass
"""
PAY = {"entry_point": "played_tasks.Pay"}


@pytest.fixture(autouse=True)
def project():
    for name, text in {"script": SCRIPT, "played_tasks": TASKS, "loaders": LOADERS}.items():
        Path(f"{name}.py").write_text(text)


def script(loader=None, **keys):
    agent = {"command": [sys.executable, "script.py", "2", "{seed}"], "same_env": True} | keys
    return agent | ({"policy": f"loaders.{loader}"} if loader else {})


def plan_of(agents, env=PAY, **top):
    forget_modules_in(Path.cwd())
    return plan_experiment(expand(TINY | {"envs": {"env": env}, "agents": agents} | top))


def scores(folder=""):
    return pd.read_csv(f"results/tiny/tables/{folder}scores.csv", index_col="agent")["score"].to_dict()


def test_a_policy_plays_the_episodes_that_ppo_plays(monkeypatch):
    env = {"id": "CartPole-v1", "wrappers": ["played_tasks.Tells"]}
    agents = {"ppo": {"params": ON_POLICY}, "mine": script("sampling")}
    starts = {}
    for name, agent in agents.items():
        with open(f"{name}.log", "w+") as file:
            monkeypatch.setenv("STARTS", str(file.fileno()))
            carry_out(plan_of({name: agent}, env, seeds=[3], evaluation={"final_episodes": 12, "n_envs": 4}))
            file.seek(0)
            starts[name] = file.read().splitlines()
    assert len(set(starts["mine"])) == 12 and starts["ppo"][-12:] == starts["mine"]


def test_the_envs_keys_tests_and_info_apply_and_each_episode_has_a_new_policy():
    env = PAY | {
        "kwargs": {"wage": 3},
        "wrappers": ["played_tasks.Doubles"],
        "tests": {"rich": {"kwargs": {"wage": 10}}, "sampled": {"deterministic": False}},
    }
    metrics = {"wins": {"tag": "eval/is_success"}}
    agents = {name: script(name) for name in ("constant", "by_the_clock", "counting", "sampling")}
    found = []
    for _ in range(2):
        shutil.rmtree("results", ignore_errors=True)
        carry_out(plan_of(agents, env, metrics=metrics, evaluation={"final_episodes": 12}))
        found.append({name: scores(f"metrics/{name}/") for name in ("rich", "sampled", "wins")})
        agents = {"sampling": agents["sampling"]}
    assert found[0]["rich"] == {"constant": 200, "by_the_clock": 200, "counting": 200, "sampling": 0}
    assert found[0]["wins"] == {"constant": 1, "by_the_clock": 1, "counting": 0, "sampling": 0}
    assert found[0]["sampled"]["constant"] == 60
    assert 0 < found[0]["sampled"]["sampling"] == found[1]["sampled"]["sampling"]


def test_a_policy_gets_the_masks_and_the_spaces_of_an_env_in_its_own_process():
    env = {"entry_point": "played_tasks.OnlyThree", "own_process": True}
    carry_out(plan_of({"mine": script("masked")}, env, evaluation={"final_episodes": 1}))
    assert scores() == {"mine": 15}


def test_adding_breaking_and_editing_a_loader_train_nothing():
    assert "train" in carry_out(plan_of({"mine": script()}))
    assert scores() == {"mine": 1.5}

    assert "train" not in carry_out(plan_of({"mine": script("constant")}))
    assert scores() == {"mine": 10}
    assert carry_out(plan_of({"mine": script("constant")})) == []

    Path("loaders.py").write_text(LOADERS.replace("action.txt", "other.txt"))
    with pytest.raises(UserError, match=r"(?s)policy: loaders.constant.*loaders.py.*other.txt"):
        carry_out(plan_of({"mine": script("constant")}))

    # The results are now the last copy of the run.
    shutil.rmtree("results/.store")
    Path("loaders.py").write_text(LOADERS.replace("observation: action", "observation: action + 1"))
    assert "train" not in carry_out(plan_of({"mine": script("constant")}))
    assert scores() == {"mine": 15}

    Path("loaders.py").unlink()
    forget_modules_in(Path.cwd())
    model, env = seedbed.load("results/tiny").model("env", "mine")
    assert env.step(model.predict(env.reset())[0])[1].tolist() == [3]


def test_a_loader_that_fails_after_training_costs_no_training():
    with pytest.raises(UserError, match="Return one action of Discrete"):
        carry_out(plan_of({"mine": script("with_a_state")}))
    assert "train" not in carry_out(plan_of({"mine": script("constant")}))


def test_try_plays_the_policy_of_its_short_run():
    project = Project(".", TINY | {"envs": {"env": PAY}, "agents": {"mine": script("constant")}})
    assert "policy: a mean return of 10 over" in project.run("seedbed", "try")


def test_accept_holds_an_edit_to_what_the_policy_scores():
    project = Project(".", TINY | {"envs": {"env": PAY}, "agents": {"mine": script("constant")}})
    project.carry_out()
    Path("script.py").write_text(SCRIPT.replace("sys.argv[1]", "'3'"))
    assert "had the return 10.0, and with the new code it has 15.0" in project.run("seedbed", "accept", ok=False)
    Path("script.py").write_text(SCRIPT + "unused = 1")
    project.run("seedbed", "accept")
    assert "train" not in project.carry_out() and scores() == {"mine": 10}


@pytest.mark.parametrize(
    ("agent", "env", "message"),
    [
        (script("konstant"), PAY, "Did you mean constant"),
        (script("lacks_env"), PAY, r"parameters \(folder, env\)"),
        (script(policy="script.load"), PAY, "script.py.*line"),
        (script("constant"), {"id": "Nowhere-v0"}, "envs.env"),
    ],
)
def test_the_precheck_tries_the_loader_and_the_env(agent, env, message):
    Path("script.py").write_text("1 / 0")
    with pytest.raises(UserError, match=message):
        precheck(plan_of({"mine": agent}, env))


@pytest.mark.parametrize(
    ("agents", "top", "message"),
    [
        ({"mine": script("constant")}, {"score": {"model": "best"}}, "mine.policy: .*model: best"),
        ({"mine": script(policy="MlpPolicy")}, {}, "mine.policy: .*load_policy"),
        ({"mine": script(evaluation={"final_episodes": 7})}, {}, "mine.evaluation: .*policy"),
        ({"mine": script("constant", evaluation={"every": 7})}, {}, "mine.evaluation.every"),
        ({"mine": script("constant", init_from="a.zip")}, {}, "mine.init_from"),
        ({"mine": script("constant"), "ppo": {"init_from": {"agent": "mine"}}}, {}, "ppo.init_from.agent: mine"),
    ],
)
def test_what_a_policy_cannot_do_is_refused_by_name(agents, top, message):
    with pytest.raises(UserError, match=message):
        plan_of(agents, **top)


def test_the_resolved_config_asks_for_the_same_evaluations():
    plan = plan_of({"mine": script("constant", evaluation={"final_episodes": 7}), "other": script(params={"a": 1})})
    again = plan_experiment(expand(yaml.safe_load(resolved_yaml(plan.experiment))))
    assert [(run.spec, run.requests.final.player) for run in again.runs] == [
        (run.spec, run.requests.final.player) for run in plan.runs
    ]
    assert again.runs[0].requests.final.episodes == 7
