"""`decide` adds seeds until each pair is settled."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import seedbed
from helpers import TINY, Project, carry_out, trained_in
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.results.findings import load_findings
from tasks_to_edit import command
from texts import numbers_in

# A run's score is its agent's `level`, give or take 1 by its seed.
LEVELS = """
import gymnasium as gym
import numpy as np

class Level(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, level=0):
        self.level = level

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.level + self.np_random.uniform(-1, 1), True, False, {}
"""


def agent(level):
    params = {"n_steps": 4, "policy_kwargs": {"net_arch": [2]}}
    return {"algo": "a2c", "engine": "fast", "params": params, "env_kwargs": {"level": level}}


CONFIG = TINY | {
    "steps": 4,
    "seeds": 2,
    "evaluation": {"every": 0, "episodes": 1, "final_episodes": 1},
    "envs": {"level": {"entry_point": "levels.Level"}},
    "agents": {"low": agent(0), "high": agent(1000), "near": agent(0.01)},
    "decide": {"max_seeds": 5},
}


@pytest.fixture(autouse=True)
def levels(own_working_directory):
    Path("levels.py").write_text(LEVELS)


def plan(**changes):
    return plan_experiment(expand(CONFIG | changes))


def outcome(folder="results/tiny"):
    results = seedbed.load(folder)
    verdicts = {(row.agent, row.other): (row.verdict, row.n) for row in results.decisions.itertuples()}
    return results.scores.groupby("agent")["seed"].apply(list).to_dict(), verdicts


def test_only_agents_with_an_open_pair_get_more_seeds():
    design = {"seeds": 5, "decide": {"max_seeds": 6}}
    done = carry_out(plan(**design))
    seeds, verdicts = outcome()
    assert verdicts == {
        ("low", "high"): ("worse", 5),
        ("low", "near"): ("undecided", 6),
        ("high", "near"): ("better", 5),
    }
    assert seeds == {"high": list(range(5)), "low": list(range(6)), "near": list(range(6))}
    assert (done.count("train"), done.count("train_slot"), done.count("decide")) == (15, 2, 2)
    results = seedbed.load("results/tiny")
    assert list(results.decisions.columns) == ["env", "agent", "other", "verdict", "n", "difference", "low", "high"]
    assert results.decisions["difference"].tolist()[1] == pytest.approx(results.comparisons["difference"][1])
    assert carry_out(plan(**design)) == []
    assert len(plan(**design).trained_so_far()) == 17

    shutil.rmtree("results/.store")
    assert carry_out(plan(**design)) == []


def test_a_floor_from_the_config_keeps_the_names_of_stored_decisions():
    def name(**keys):
        [test] = plan(envs={"CartPole-v1": keys}, agents=["ppo", "a2c"]).sequential_tests
        return test.settings_digest()

    # The names that stores already hold.
    assert name(bounds=[0, 500]) == "794022b73811d7a3ebe9"
    assert name(score_range=[0, 500]) == "7f22abaf82aaf5814cb1"
    assert name() != "3f8e40aebad2cfcea995"


def test_a_margin_settles_a_pair_and_a_raised_cap_is_warned_of():
    agents = {"low": agent(0), "near": agent(0.01)}
    carry_out(plan(agents=agents, seeds=[3, 7], decide={"max_seeds": 4}))
    assert outcome() == ({"low": [3, 7, 8, 9], "near": [3, 7, 8, 9]}, {("low", "near"): ("undecided", 4)})

    envs = {"level": {"entry_point": "levels.Level", "margin": 1000}}
    raised = {"agents": agents, "seeds": [3, 7], "decide": {"max_seeds": 40, "margin": 0.001}, "envs": envs}
    assert "train_slot" not in carry_out(plan(**raised))
    assert outcome() == ({"low": [3, 7], "near": [3, 7]}, {("low", "near"): ("equivalent", 2)})
    [warning] = [text for text in load_findings(plan().layout).warnings if "max_seeds" in text]
    assert numbers_in(warning)[:3] == [4, 40, 1000]
    assert carry_out(plan(**raised)) == []


def test_an_imported_baseline_is_compared_and_gets_no_seeds():
    Path("paper.csv").write_text(
        "env,agent,seed,score\n" + "".join(f"level,paper,{n},{20 + n / 9}\n" for n in range(3))
    )
    carry_out(plan(agents={"low": agent(0)}, imports=[{"scores": "paper.csv"}], decide={"max_seeds": 8}))
    seeds, verdicts = outcome()
    verdict, n = verdicts["low", "paper"]
    assert verdict == "worse" and seeds == {"low": list(range(n)), "paper": [0, 1, 2]}


def test_a_report_before_the_last_analysis_is_partial():
    Project(".", CONFIG)
    carry_out(plan(decide=None))
    with pytest.raises(UserError, match="Not finished: decide on level"):
        command("report")
    assert not Path("results/tiny/tables/decisions.csv").exists()
    command("report", "--partial")
    assert set(outcome()[1].values()) == {("undecided", 0)}
    findings = load_findings(plan().layout, partial=True)
    assert findings.decisions.pending == ["level"] and findings.partial
    assert findings.partial in Path("results/tiny/report.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": 1}, "has one seed"),
        ({"seeds": 6}, "decide.max_seeds: is 5, and level starts with 6"),
        ({"agents": {"a": agent(0)}}, "has nothing to compare"),
        ({"agents": {"a": agent(0), "b": agent(1) | {"seeds": 3}}}, r"unlike numbers of seeds \(a: 2, b: 3\)"),
        ({"decide": None, "envs": {"CartPole-v1": {"margin": 1}}}, "margin: has no effect"),
    ],
)
def test_a_design_that_cannot_work_is_refused(change, message):
    with pytest.raises(UserError, match=message):
        plan(**change)


def test_a_score_that_no_run_has_stops_before_more_seeds_train():
    with pytest.raises(UserError, match=r"`decide` needs its score.*Did you mean eval/mean_reward"):
        carry_out(plan(score="eval/mean_rewad", agents={"a": agent(0), "b": agent(1)}))


@pytest.mark.snakemake
@pytest.mark.slow
def test_killed_twice_it_ends_with_the_seeds_and_verdicts_of_an_unbroken_one():
    config = CONFIG | {"agents": {"low": agent(0), "high": agent(6)}, "decide": {"max_seeds": 12}, "precheck": False}
    carry_out(plan_experiment(expand(config)))
    assert outcome()[1] == {("low", "high"): ("worse", 6)}
    project = Project("project", config)
    shutil.copy("levels.py", project.folder)
    target = "results/tiny/tables/decisions.csv"
    # In the first seeds, and in the added ones.
    for ended in (2, 5):
        with subprocess.Popen(["snakemake", target], cwd=project.folder, start_new_session=True) as running:
            while len(list(project.folder.glob("results/.store/*/result.json"))) < ended:
                assert running.poll() is None
                time.sleep(0.05)
            os.killpg(running.pid, signal.SIGKILL)
    [line] = [line for line in project.run("seedbed", "status").splitlines() if "at most" in line]
    assert numbers_in(line)[-2:] == [4, 12]
    assert len(trained_in(project.snakemake(target, "-c1"))) <= 7
    assert (project.folder / target).read_text() == Path(target).read_text()
    assert outcome(project.results) == outcome()
    assert len(list(project.folder.glob("results/.store/*/spec.json"))) == 12
    assert "Nothing to be done" in project.snakemake(target)
