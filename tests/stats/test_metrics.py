"""`score`, `metrics` and tests, for trained and imported runs alike."""

from pathlib import Path

import pytest

from helpers import ON_POLICY, TINY, carry_out, report_on
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from texts import numbers_in

GOAL = """
import gymnasium as gym
import numpy as np

class Goal(gym.Env):
    observation_space = gym.spaces.Box(0, 4, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, toll=1):
        self.toll, self.episodes = toll, 0

    def reset(self, *, seed=None, options=None):
        self.time, self.episodes = 0, self.episodes + 1
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        info = {"cost": self.toll, "is_success": self.episodes % 4 == 0}
        return np.full(1, self.time, np.float32), 2.0 * self.toll, self.time == 4, False, info
"""
FAST = {"algo": "ppo", "engine": "fast", "params": ON_POLICY}


def write_log(path, steps, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    rows = [["step", *(name.replace("_", "/", 1) for name in columns)], *zip(steps, *columns.values(), strict=True)]
    Path(path).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def value(results, metric):
    return results.metric(metric).scores["score"].tolist()


def test_a_trained_runs_metrics_come_from_its_evaluations_and_logs_and_train_nothing():
    Path("goal.py").write_text(GOAL)
    env = {"entry_point": "goal.Goal", "tests": {"dear": {"kwargs": {"toll": 3}}}}
    evaluation = {"every": 32, "episodes": 2, "final_episodes": 8, "n_envs": 1}
    config = TINY | {"steps": 64, "envs": {"goal": env}, "agents": {"ppo": FAST}, "evaluation": evaluation}
    results, _ = report_on(config)
    assert results.scores["score"].tolist() == [8] and value(results, "dear") == [24]

    metrics = {
        "return": {},
        "best": {"model": "best", "tag": "eval/mean_ep_length"},
        "dear_cost": {"test": "dear", "tag": "eval/cost", "better": "lower"},
        "late": {"tag": "episode/is_success", "last": 8},
        "periodic": {"tag": "eval/is_success", "last": 1},
        "logged": "rollout/ep_len_mean",
        "typo": "eval/cots",
    }
    config |= {"score": {"tag": "eval/is_success"}, "metrics": metrics}
    assert "train" not in carry_out(plan_experiment(expand(config)))
    results, findings = report_on(config)
    assert results.scores[["score", "score_source"]].to_numpy().tolist() == [
        [0.25, "final_evaluation: eval/is_success"]
    ]
    found = {name: value(results, name)[0] for name in metrics if name != "typo"}
    assert found == {"return": 8, "best": 4, "dear_cost": 12, "late": 0.25, "periodic": 0, "logged": 4}
    assert any("The metric typo" in text and "Did you mean eval/cost?" in text for text in findings.warnings)
    assert list(results.metric("late").summary.columns) == list(results.summary.columns)

    report_on(config | {"metrics": {}})
    assert [path.name for path in Path("results/tiny/tables/metrics").iterdir()] == ["dear"]


def test_area_is_the_mean_over_uneven_steps():
    write_log("logs/a/0.csv", [0, 10, 100], eval_mean_reward=[0, 10, 10])
    write_log("logs/a/1.csv", [20, 30, 40, 120], eval_mean_reward=[4, "nan", 8, 0])
    imports = [{"path": "logs/{agent}/{seed}.csv", "env": "e"}]
    results, _ = report_on({"imports": imports, "metrics": {"speed": {"area": True}}})
    assert value(results, "speed") == pytest.approx([9.5, 4.4])
    assert results.scores["score"].tolist() == [10, 0]
    results, _ = report_on({"imports": imports, "score": {"area": True}})
    assert results.scores["score"].tolist() == pytest.approx([9.5, 4.4])


def costs():
    for agent, level in (("cheap", 10), ("dear", 60)):
        for seed in range(5):
            write_log(f"logs/{agent}/{seed}.csv", [0, 10], eval_cost=[90, level + seed], eval_mean_reward=[0, level])
    return {"path": "logs/{agent}/{seed}.csv", "env": "e"}


@pytest.mark.parametrize("level", ["top", "env", "import"])
def test_a_cost_is_judged_the_other_way_round(level):
    score, entry = {"tag": "eval/cost", "better": "lower", "range": [100, 0]}, costs()
    config = {
        "top": {"imports": [entry], "score": score},
        "env": {"imports": [entry], "envs": {"e": {"score": score}}},
        "import": {"imports": [entry | {"score": score}]},
    }[level]
    results, _ = report_on(config)
    pair = results.comparisons.iloc[0]
    assert (pair["agent"], pair["difference"], pair["p_improvement"]) == ("cheap", -50, 1)
    across = results.summary.query("env == 'all' and statistic == 'mean'")
    assert across["value"].tolist() == pytest.approx([0.88, 0.38])


def test_an_envs_bounds_are_those_of_returns_and_wrong_ones_are_ignored():
    config = {"imports": [costs()], "metrics": {"cost": "eval/cost"}}
    _, findings = report_on(config | {"envs": {"e": {"bounds": [0, 60], "score_range": [0, 60]}}})
    assert findings.sets.scales["e"].high == 60
    assert findings.metrics["cost"].sets.scales["e"].floor is None
    _, findings = report_on(config | {"envs": {"e": {"bounds": [0, 50]}}})
    assert findings.sets.scales["e"].high is None
    assert [numbers_in(text) for text in findings.warnings if "`bounds`" in text] == [[10, 60]]


def test_a_diverged_run_counts_at_the_bound_else_the_worst_of_the_range_and_all_scores():
    config = TINY | {"seeds": 2, "agents": {"ppo": {"params": ON_POLICY}}}

    def diverged(**keys):
        envs = {"nan": {"entry_point": "my_code.ExplodingWalk"} | keys}
        results, _ = report_on(config | {"envs": envs, "analysis": {}})
        return results, results.scores.query("status == 'diverged'")["score"].item()

    assert diverged(bounds=[-900, None], score_range=[-50, 0])[1] == -900
    assert diverged(score_range=[-50, 0])[1] == -50
    results, floor = diverged(score_range=[50, 60])
    starts = [
        results.run_table("nan", "ppo", seed, "evaluations").query("step == 0")["return"].mean() for seed in (0, 1)
    ]
    assert floor == pytest.approx(min(*starts, results.scores.query("status == 'finished'")["score"].item()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": {"area": True, "last": 3}}, "score: has both area and last"),
        ({"score": {"model": "best", "tag": "train/loss"}}, "needs a tag under eval/"),
        ({"metrics": {"m": {"range": [9, 0]}}}, "metrics.m: has a range that falls"),
        ({"metrics": {"m": {"bounds": [1, 0]}}}, "metrics.m.bounds: must be two numbers"),
        ({"metrics": {"m": {"beter": "lower"}}}, "Did you mean better"),
        ({"metrics": {"m": {"test": "nosy"}}, "envs": {"CartPole-v1": {"tests": {"noisy": {}}}}}, "Did you mean noisy"),
        ({"metrics": {"t": {}}, "envs": {"CartPole-v1": {"tests": {"t": {}}}}}, "metrics.t: a test of CartPole-v1"),
        ({"score": {"test": "t"}}, "CartPole-v1 has no test t"),
    ],
)
def test_a_wrong_metric_is_refused(change, message):
    with pytest.raises(UserError, match=message):
        plan_experiment(expand(TINY | change))


def test_one_table_cannot_have_two_directions():
    entry = costs() | {"env": "CartPole-v1", "score": {"tag": "eval/cost", "better": "lower"}}
    with pytest.raises(UserError, match=r"imports\.0\.score\.better: is lower, but on CartPole-v1"):
        plan_experiment(expand(TINY | {"imports": [entry]}))
