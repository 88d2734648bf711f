"""`tune`: trials as stored runs, and the winner on fresh seeds."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import yaml

import seedbed
from helpers import TINY, Killed, carry_out, train
from seedbed.config.experiment import expand, load_experiment
from seedbed.errors import UserError
from seedbed.plan.decisions import known_rounds
from seedbed.plan.graph import JobGraph
from seedbed.plan.plan import plan_experiment
from seedbed.runners.sb3.training.trainer import Trainer
from seedbed.smoke_test.candidates import all_candidates
from tasks_to_edit import command

# The score is best at a `level` of 3, and one of 7 cannot be built.
HILL = """
import gymnasium as gym
import numpy as np

class Hill(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, level=0, top=3):
        assert level != 7, "too steep"
        self.height = -abs(level - top)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward = self.height + 0.01 * action + 0.01 * self.np_random.random()
        return np.zeros(1, np.float32), reward, True, False, {"cost": -self.height}
"""
A2C = {
    "algo": "a2c",
    "engine": "fast",
    "params": {"n_steps": 2, "learning_rate": "lin_0.1", "policy_kwargs": {"net_arch": [2]}},
}
TUNE = {"budget": 6, "space": {"env_kwargs.level": [1, 3, 5, 7], "params.gamma": {"uniform": [0.5, 1]}}}
CONFIG = TINY | {
    "steps": 20,
    "seeds": 2,
    "checkpoint": {"every_steps": 4},
    "evaluation": {"every": 0, "episodes": 1, "final_episodes": 1},
    "envs": {"hill": {"entry_point": "hill.Hill"}},
    "agents": {"tuned": A2C | {"tune": TUNE}},
}
TRIALS = Path("results/tiny/tuning/hill/tuned/trials.csv")


@pytest.fixture(autouse=True)
def hill(own_working_directory):
    Path("hill.py").write_text(HILL)


def plan(**changes):
    return plan_experiment(expand(CONFIG | changes))


def tuned(**changes):
    return {"tuned": A2C | {"tune": TUNE | changes}}


def test_the_winner_trains_on_the_experiments_seeds_and_all_is_kept(capsys):
    graph = JobGraph(plan())
    counted = sum(rule == "train_slot" for rule, _ in graph.nodes)
    assert [each.shares_left for each in all_candidates(plan())] == [[1] * (2 + 6)]
    assert 12 < carry_out(plan()).count("train_slot") <= counted
    trials, results = pd.read_csv(TRIALS), seedbed.load("results/tiny")
    assert ",".join(trials.columns) == "trial,wave,seed,steps,score,status,env_kwargs.level,params.gamma"
    assert trials["steps"].sum() <= 6 * 20 and trials["seed"].min() >= 1_000_000
    assert set(trials.loc[trials["env_kwargs.level"] == 7, "status"]) == {"crashed"}
    assert set(trials.query("status == 'cut'")["steps"]) == {6}
    best = yaml.safe_load(TRIALS.with_name("best.yaml").read_text())
    assert best["env_kwargs"] == {"level": 3}
    assert results.scores["seed"].tolist() == [0, 1] and results.scores["score"].min() > 0
    assert carry_out(plan()) == []

    # The winner written out, in either file, is the same agent.
    by_hand = A2C | {"env_kwargs": best["env_kwargs"], "params": A2C["params"] | best["params"]}
    for written in (plan(agents={"tuned": by_hand}), plan_experiment(load_experiment([plan().layout.resolved_config]))):
        assert [run.stored.fingerprint for run in written.trained] == results.scores["fingerprint"].tolist()

    Path("config.yaml").write_text(yaml.safe_dump(CONFIG, sort_keys=False))
    capsys.readouterr()
    command("status")
    command("clean")
    shown = capsys.readouterr().out
    assert "has won, with 0.0" in shown and "env_kwargs.level=3" in shown and "Nothing to delete" in shown
    Path("hill.py").write_text(HILL + "UNUSED = 1")
    assert JobGraph(plan()).rounds.unsettled
    command("accept")
    assert not JobGraph(plan()).rounds.unsettled
    assert carry_out(plan(seeds=3, agents={"renamed": CONFIG["agents"]["tuned"]})).count("train") == 1
    shutil.rmtree("results/.store")
    assert carry_out(plan(seeds=3, agents={"renamed": CONFIG["agents"]["tuned"]})) == []


def test_kills_change_nothing_and_a_promoted_trial_is_one_that_never_paused(monkeypatch):
    carry_out(plan(results_dir="unbroken"))
    [search] = plan(results_dir="unbroken").searches
    slots = [each for round in known_rounds(search, Path("unbroken/tiny")) for each in round.filled.values()]
    promoted = next(each for each in slots if each.assignment.cut_at and each.run.has_ended())
    assert promoted.run.result().segments == 2 and promoted.run.result().exact
    whole = train(replace(plan().deferred[0].own_run(0), spec=promoted.spec))
    assert whole.result().digest == promoted.run.result().digest

    steps, after_step = iter(range(1, 10**6)), Trainer.after_step

    def doomed(self, infos, dones):
        if next(steps) % 23 == 0:
            raise Killed
        return after_step(self, infos, dones)

    monkeypatch.setattr(Trainer, "after_step", doomed)
    kills = 0
    while not TRIALS.exists():
        try:
            carry_out(plan())
        except Killed:
            kills += 1
    assert kills >= 4
    for name in ("trials.csv", "best.yaml"):
        assert TRIALS.with_name(name).read_text() == Path("unbroken/tiny/tuning/hill/tuned", name).read_text()


def test_one_search_across_envs_goes_by_a_cost_and_works_with_decide_and_stages():
    envs = {
        name: {"entry_point": "hill.Hill", "kwargs": {"top": top}, "score_range": [0, 9]}
        for name, top in (("low", 4), ("high", 6))
    }
    agents = tuned(budget=4, cut=None, across_envs=True, space={"env_kwargs.level": [1, 5, 9]}) | {"plain": A2C}
    score = {"tag": "eval/cost", "better": "lower"}
    carry_out(plan(envs=envs, agents=agents, score=score, decide={"max_seeds": 3}))
    assert yaml.safe_load(Path("results/tiny/tuning/all/tuned/best.yaml").read_text()) == {"env_kwargs": {"level": 5}}
    results = seedbed.load("results/tiny")
    assert results.scores.query("agent == 'tuned'")["score"].tolist() == [1] * 6
    assert results.decisions["n"].tolist() == [3, 3]

    agents |= {"later": A2C | {"only": ["low"], "init_from": {"agent": "tuned", "env": "high"}}}
    assert carry_out(plan(envs=envs, agents=agents, score=score)).count("train") == 2
    start = seedbed.load("results/tiny").record("low", "later", 1)["spec"]["init_from"]["member"]["path"]
    assert Path(start).parent.name == results.record("high", "tuned", 1)["fingerprint"]


def test_a_report_in_mid_search_is_partial():
    Path("config.yaml").write_text(yaml.safe_dump(CONFIG | {"agents": tuned() | {"plain": A2C}}, sort_keys=False))
    carry_out(plan(agents={"plain": A2C}))
    command("report", "--partial")
    assert seedbed.load("results/tiny").scores["status"].tolist() == ["pending"] * 2 + ["finished"] * 2
    assert "tune" in yaml.safe_load(plan().layout.resolved_config.read_text())["agents"]["tuned"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"space": {"params.gama": [0.9, 0.99]}}, r"tune\.space\.params\.gama: .*Did you mean gamma"),
        ({"space": {"params.n_steps": {"uniform": [1, 9]}}}, r"tune\.space\.params\.n_steps: .*whole number"),
        ({"space": {"params.gamma": {"log": [0, 1]}}}, r"tune\.space\.params\.gamma: log needs numbers above 0"),
        ({"space": {"n_env": [1, 2]}}, r"tune\.space\.n_env: .*Did you mean n_envs"),
        ({"space": {"steps": [10, 20]}}, r"tune\.space\.steps: must be the same in all trials"),
        ({"space": {"resources.mem_mb": [10, 20]}}, "changes no run"),
        ({"cut": 0.25}, r"tune\.cut: must be one of 0\.1"),
    ],
)
def test_a_wrong_search_is_refused_with_its_key(change, message):
    with pytest.raises(UserError, match=message):
        plan(agents=tuned(**change))


def test_a_clock_cannot_end_trials():
    with pytest.raises(UserError, match=r"stop\.max_seconds cannot be used"):
        plan(stop={"max_seconds": 9})


@pytest.mark.parametrize("algo", ["ppo", "a2c", "dqn", "sac", "td3"])
def test_each_default_space_fits_its_algorithm_beside_the_zoos_settings(algo):
    env = "Pendulum-v1" if algo in ("sac", "td3") else "CartPole-v1"
    agent = {"zoo": True, "steps": 20_000, "tune": {"budget": 32, "space": "default"}}
    [search] = plan(envs=[env], agents={algo: agent}).searches
    assert search.design.space["params.learning_rate"].kind == "log"
    assert search.design.own_values["params.gamma"] > 0.8
