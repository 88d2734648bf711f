"""The floor, assumed bounds, `at`, and pairs whose scores do not compare."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import report_on
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.metrics import LAST_EPISODES
from seedbed.plan.plan import plan_experiment
from seedbed.stats.runs.comparability import (
    DefaultScoreSource,
    Mismatch,
    MismatchCause,
    TrainingFacts,
    mismatch,
    mismatch_text,
)
from texts import numbers_in

ENV = "CartPole-v1"
REWARD = "eval/mean_reward"
CLEANRL = "charts/episodic_return"
SMALL_PPO = {"algo": "ppo", "params": {"n_steps": 64, "n_epochs": 1}}
RANDOM = {"algo": "fixed", "policy": "random"}
SHORT = {"seeds": 2, "steps": 256, "evaluation": {"every": 64, "episodes": 2, "final_episodes": 3}, "envs": [ENV]}
UNSTABLE = """
from stable_baselines3 import PPO

class Unstable(PPO):
    def train(self):
        super().train()
        if self.seed == 0 and self.num_timesteps == 128:
            next(self.policy.parameters()).data.fill_(float("nan"))
"""
FLAGGED = """
import gymnasium as gym

class Flagged(gym.Wrapper):
    def step(self, action):
        *rest, info = self.env.step(action)
        return *rest, {"upright": True, "pushes": 1}
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def log(agent, seed, series):
    """Writes a run's log. `series` has the values of each tag by step."""
    path = Path("logs", agent, f"{seed}.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [f"{step},{tag},{value}" for tag, points in series.items() for step, value in points.items()]
    path.write_text("\n".join(["step,tag,value", *rows]))


def imported(env="task", **top):
    return {"imports": [{"path": "logs/{agent}/{seed}.csv", "env": env}]} | top


def logged(env, agent, seed, tag):
    scalars = pd.read_csv(f"results/imported/runs/{env}/{agent}/seed-{seed}/scalars.csv")
    return scalars.loc[scalars["tag"] == tag, "value"].to_numpy()


def scores_of(findings, agent):
    return findings.scores.loc[findings.scores["agent"] == agent, "score"].tolist()


def verdicts(findings):
    return {(row.agent, row.other): row.verdict for row in findings.tables.comparisons.itertuples()}


def test_a_diverged_run_counts_below_every_healthy_one_in_tables_and_curves():
    Path("unstable_ppo.py").write_text(UNSTABLE)
    config = SHORT | {
        "envs": {"pole": {"id": ENV, "kwargs": {"max_episode_steps": 400}}},
        "agents": {"unstable": SMALL_PPO | {"algo": "unstable_ppo.Unstable"}, "random": RANDOM},
        "metrics": {"long": {"tag": "eval/mean_ep_length", "better": "lower"}},
    }
    _, findings = report_on(config)
    evaluations = findings.curves_by_step["pole"][REWARD]["unstable"]
    untrained = [logged("pole", agent, seed, REWARD)[0] for agent in ("unstable", "random") for seed in (0, 1)]
    diverged, healthy = scores_of(findings, "unstable")
    assert (
        diverged
        == findings.sets.floors["pole"]
        == pytest.approx(min(healthy, *scores_of(findings, "random"), *untrained))
    )
    assert scores_of(findings.for_metric("long"), "unstable")[0] == findings.for_metric("long").scores["score"].max()
    assert findings.sets.fixed_episodes == {("pole", "random"): 3}

    survivor = logged("pole", "unstable", 1, REWARD)
    assert evaluations.x.tolist() == [0, 64, 128, 192, 256]
    assert evaluations.statistics["mean"][0] == pytest.approx(np.mean(untrained[:2]))
    assert evaluations.statistics["mean"][2:] == pytest.approx((survivor[2:] + diverged) / 2)
    assert numbers_in(evaluations.count_text()) == [2, 1] and "diverged" in evaluations.count_text()


def test_an_import_without_evaluations_puts_all_agents_on_training_episodes():
    for seed in (0, 1):
        log("cleanrl", seed, {CLEANRL: {step: step // 2 + seed for step in range(2, 258, 2)}})
    config = imported(ENV, **SHORT, agents={"ppo": SMALL_PPO}, metrics={"half": {"at": "50%"}})
    _, findings = report_on(config)
    assert scores_of(findings, "cleanrl") == [78.5, 79.5]
    assert scores_of(findings, "ppo") == pytest.approx(
        [logged(ENV, "ppo", seed, "episode/return").mean() for seed in (0, 1)]
    )
    assert findings.envs[ENV].score.measure == LAST_EPISODES
    assert {source.tag for source in findings.for_metric("half").scores["score_source"]} == {"episode/return", CLEANRL}
    assert "not comparable" not in verdicts(findings).values()
    assert not [text for text in findings.warnings if "unlike" in text]
    first_tag, bands = next(iter(findings.curves[ENV].items()))
    assert (first_tag, set(bands)) == ("episode/return", {"ppo", "cleanrl"})
    assert REWARD not in findings.curves[ENV]


def test_agents_without_a_common_source_are_not_comparable():
    for seed in (0, 1):
        log("both", seed, {REWARD: {0: 0, 100: 9 + seed}, CLEANRL: {50: 1, 100: 2}})
        log("evaluated", seed, {REWARD: {0: 0, 100: 5 + seed}})
        log("trained", seed, {CLEANRL: {50: 1, 100: 3 + seed}})
    Path("table.csv").write_text("env,agent,seed,score\ntask,table,0,1\ntask,table,1,2\n")
    config = imported()
    _, findings = report_on(config | {"imports": [*config["imports"], {"scores": "table.csv"}]})
    unlike = {pair for pair, verdict in verdicts(findings).items() if verdict == "not comparable"}
    assert unlike == {("both", "trained"), ("evaluated", "trained")}
    assert scores_of(findings, "both") == [9, 10]


@pytest.mark.parametrize("short_seeds", [[1], [0, 1]])
def test_an_import_that_broke_off_compares_only_at_a_step_that_it_reached(short_seeds):
    for seed in (0, 1):
        log("whole", seed, {REWARD: {0: 0, 1000: 50 + seed}})
        log("cut", seed, {REWARD: {0: 0, 200: 20} if seed in short_seeds else {0: 0, 1000: 100}})
    _, findings = report_on(imported())
    assert list(verdicts(findings).values()) == ["not comparable"]
    found = findings.sets.mismatch("task", "whole", "cut")
    assert found == Mismatch(MismatchCause.BROKE_OFF, "cut", steps=200, expected_steps=1000, seed=short_seeds[0])
    assert numbers_in(mismatch_text(found)) == [short_seeds[0], 200, 1000, 200]

    _, findings = report_on(imported(score={"at": 200}))
    assert (scores_of(findings, "cut"), scores_of(findings, "whole")) == ([20, 20], pytest.approx([10, 10.2]))
    assert "not comparable" not in verdicts(findings).values()


def test_a_short_run_of_another_experiment_did_not_break_off():
    report_on(SHORT | {"name": "short", "steps": 64, "agents": {"short": SMALL_PPO}})
    _, findings = report_on(SHORT | {"agents": {"ppo": SMALL_PPO}, "imports": [{"results": "results/short"}]})
    assert verdicts(findings) == {("ppo", "short"): "undecided"}


def test_decide_adds_no_seeds_for_a_budget_that_was_not_kept_or_an_agent_that_never_updated():
    agents = {
        "kept": {"algo": "dqn", "params": {"learning_starts": 50}},
        "over": SMALL_PPO,
        "idle": {"algo": "dqn", "params": {"learning_starts": 1000}},
    }
    _, findings = report_on(SHORT | {"steps": 80, "agents": agents, "decide": {"max_seeds": 4}})
    assert len(findings.scores) == 6
    assert {pair.verdict for pair in findings.decisions.pairs} == set(verdicts(findings).values()) == {"not comparable"}
    over, idle = (findings.sets.mismatch(ENV, "kept", other) for other in ("over", "idle"))
    assert (over.cause, over.agent, over.steps, over.expected_steps) == (MismatchCause.BUDGET_NOT_KEPT, "over", 128, 80)
    assert (idle.cause, idle.agent) == (MismatchCause.NEVER_UPDATED, "idle")


@pytest.mark.parametrize(
    "other",
    [
        TrainingFacts(),
        TrainingFacts("within a tenth", DefaultScoreSource.EVALUATION, steps=1100, budget=1000),
        TrainingFacts("with a larger budget", DefaultScoreSource.EVALUATION, steps=9000, budget=9000),
        TrainingFacts("ended by a stop rule", DefaultScoreSource.EVALUATION, steps=100),
        TrainingFacts("imported", DefaultScoreSource.EVALUATION, steps=990, shortest_import=(0, 900)),
    ],
)
def test_pairs_that_are_comparable(other):
    assert mismatch(TrainingFacts("a", DefaultScoreSource.EVALUATION, steps=1000, budget=1000), other) is None


@pytest.mark.parametrize(
    ("env", "agent", "bounds"),
    [
        ({}, {}, (0, 500)),
        ({"id": "Pendulum-v1"}, {}, (None, 0)),
        ({"bounds": [8, 500]}, {}, (8, 500)),
        ({"bounds": [None, None]}, {}, (None, None)),
        ({"kwargs": {"sutton_barto_reward": True}}, {}, (None, None)),
        ({"wrappers": ["gymnasium.wrappers.NormalizeReward"]}, {}, (None, None)),
        ({}, {"env_kwargs": {"max_episode_steps": 900}}, (None, None)),
        ({"score": "eval/mean_ep_length"}, {}, (None, None)),
        ({"tests": {"more": {"episodes": 3}}, "score": {"test": "more"}}, {}, (0, 500)),
        ({"tests": {"long": {"kwargs": {"max_episode_steps": 900}}}, "score": {"test": "long"}}, {}, (None, None)),
    ],
)
def test_a_stock_env_has_its_bounds_unless_the_config_changes_the_task(env, agent, bounds):
    config = {"name": "x", "steps": 100, "envs": {"e": {"id": ENV} | env}, "agents": {"ppo": agent}}
    scale = plan_experiment(expand(config)).study.envs["e"].score.scale
    assert (scale.low, scale.high) == bounds


@pytest.mark.parametrize(("peak", "high"), [(500, 500), (900, None)])
def test_imported_values_that_pass_the_stock_bounds_drop_them_silently(peak, high):
    for seed in (0, 1):
        log("a", seed, {REWARD: {0: 20, 50: peak, 100: 300 + seed}})
    _, findings = report_on(imported(ENV))
    assert findings.sets.scales[ENV].high == high
    assert not [text for text in findings.warnings if "bounds" in text]


def test_a_score_from_a_true_or_false_key_lies_between_0_and_1():
    Path("flagged_env.py").write_text(FLAGGED)
    envs = {"pole": {"id": ENV, "wrappers": ["flagged_env.Flagged"]}}
    metrics = {"score": "eval/upright", "metrics": {"pushes": "eval/pushes"}}
    _, findings = report_on(SHORT | metrics | {"envs": envs, "agents": {"random": RANDOM}})
    scale, other = findings.sets.scales["pole"], findings.for_metric("pushes").sets.scales["pole"]
    assert (scale.low, scale.high, scale.range) == (0, 1, (0, 1))
    assert (other.high, other.range) == (None, None)


def test_at_is_linear_between_points_and_neither_smoothed_nor_extrapolated():
    log("a", 0, {REWARD: {100: 10, 200: 50, 400: 10}})
    points = {"half": "50%", "between": "3e2", "end": "100%", "early": 50, "late": 401}
    metrics = {name: {"at": at} for name, at in points.items()}
    _, findings = report_on(imported(metrics=metrics, analysis={"smooth": 3}))
    values = [scores_of(findings.for_metric(name), "a")[0] for name in points]
    assert values == pytest.approx([50, 30, 10, np.nan, np.nan], nan_ok=True)
    assert [numbers_in(text) for text in findings.warnings if "metric late" in text] == [[0, 401, 100, 400]]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ({"at": 0.5}, "must be a share of training such as 50%, or steps such as 5e5, not 0.5"),
        ({"at": -1}, "must be a share"),
        ({"at": True}, "must be a share"),
        ({"at": "150%"}, "past the end of training"),
        ({"at": 0, "area": True}, "has both area and at"),
        ({"at": 5e5}, "is 500,000, but no run has more than 256 steps"),
    ],
)
def test_a_wrong_at_is_refused(metric, message):
    with pytest.raises(UserError, match=f"metrics.half.*{message}"):
        plan_experiment(expand(SHORT | {"name": "x", "agents": ["ppo"], "metrics": {"half": metric}}))
