"""Flags and totals in `info` give the right number by default, and unlike reductions never mix."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from msgspec.structs import replace

import seedbed
from helpers import outcome, planned, points_of, report_on, train
from seedbed.info_keys import Reduction, reduction_of
from seedbed.logs.points import Points
from seedbed.metrics import Measure
from seedbed.migrations.reductions import keep_reductions, may_reduce_otherwise, published_reductions
from seedbed.records import write_record
from seedbed.runners.interface import TrainingJob
from seedbed.runners.sb3.checkpoint.checkpointer import Checkpointer
from seedbed.runners.sb3.evaluation.evaluate import final_evaluation
from seedbed.runners.sb3.evaluation.seed_probe import SameActions, has_episode_order, ignores_seed
from seedbed.runners.sb3.randomness import generator_states
from seedbed.runners.sb3.training.trainer import Trainer
from seedbed.stats.runs.measuring import measure
from seedbed.stats.runs.reductions import EnvReductions, InfoTags, comparable_means
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.series import Scalars
from seedbed.status import Status, StopReason
from seedbed.store.run import FORMAT
from test_recording import Scripted, one_episode

A2C = {"algo": "a2c", "params": {"policy_kwargs": {"net_arch": []}}}
FLAG = Reduction("max", is_flag=True)


class Task(gym.Env):
    """Its episodes take `length` steps. `outcome` gives each step's reward and info."""

    observation_space = action_space = gym.spaces.Discrete(2)
    length = 1

    def __init__(self):
        self.episode = -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode += 1
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        reward, info = self.outcome()
        return 0, float(reward), self.time == self.length, False, info


class Shop(Task):
    length = 10

    def outcome(self):
        return 1, {"total_profit": self.time, "success": self.time > 7}


class Door(Task):
    def outcome(self):
        opens = self.np_random.random() < 0.2
        return opens, {"is_success": True} if opens else {}


class Late(Task):
    """Says that it opened from its ninth episode on, and never with the seed 1."""

    def outcome(self):
        opens = self.episode >= 8 and self.np_random_seed != 1
        return self.np_random.random(), {"opened": True, "is_success": True} if opens else {}


class Shut(Task):
    def outcome(self):
        return 0, {}


class Days(Task):
    def outcome(self):
        return self.episode % 50, {}


class DaysWithoutNoise(Task):
    def outcome(self):
        return self.episode % 50 + self.np_random.normal(0, 0), {}


class NoisyDays(Task):
    def outcome(self):
        return self.episode % 50 + self.np_random.normal(), {}


class Lottery(Task):
    def outcome(self):
        return self.np_random.random() < 1e-6, {}


class GlobalLottery(Task):
    def outcome(self):
        return np.random.random() < 1e-6, {}


def env(name, **keys):
    return {"entry_point": f"{__name__}.{name}"} | keys


def study(envs, **top):
    evaluation = {"every": 10, "episodes": 2, "final_episodes": 50}
    return {"steps": 20, "seeds": 1, "envs": envs, "agents": {"a2c": A2C}, "evaluation": evaluation} | top


@pytest.mark.parametrize(
    "form", [bool, np.bool_, np.array, lambda value: np.array([value]), lambda value: torch.tensor([value])]
)
def test_a_flag_is_whether_it_was_ever_true(form):
    infos = [{"touched": None}, *({"touched": form(value)} for value in (False, True, True, False))]
    monitor = seedbed.EpisodeMonitor(Scripted(infos))
    assert one_episode(monitor)["info"] == {"touched": 1}
    monitor.env.infos = [{}]
    assert one_episode(monitor)["info"] == {"touched": 0}
    assert one_episode(seedbed.EpisodeMonitor(Scripted(infos), {"t*": "sum"}))["info"] == {"touched": 2}


@pytest.mark.parametrize(
    ("rule", "keys"),
    [
        ("max", "success grasp_success isSuccess is_grasped solved"),
        ("last", "is_success total_profit cumulative_cost cum_r cost_total totalReward hits_so_far total_count"),
        ("last", "episode_return stats/Total_cost num_total_success"),
        ("sum", "cost reward_success success_bonus steps_to_success subtotal cucumbers totally island"),
        ("mean", "success_count gold_amount"),
    ],
)
def test_a_number_is_reduced_by_its_name(rule, keys):
    assert {key: reduction_of({}, key).rule for key in keys.split()} == dict.fromkeys(keys.split(), rule)


def test_a_total_and_a_flag_are_right_by_default_and_tables_name_the_reduction():
    metrics = {"rate": {"tag": "eval/success"}}
    results, findings = report_on(study({"shop": env("Shop")}, score="eval/total_profit", metrics=metrics))
    assert results.scores["score"].tolist() == [10]
    assert results.metric("rate").scores["score"].tolist() == [1]
    assert findings.warnings == []
    folder = Path("results/imported")
    assert "profit (last per episode)" in (folder / "tables/headline.md").read_text()
    assert "(max per episode)" in (folder / "tables/metrics/rate/headline.tex").read_text()
    recorded = json.loads((folder / "runs/shop/a2c/seed-0/run.json").read_text())["reductions"]
    assert {key: each["rule"] for key, each in recorded.items()} == {"total_profit": "last", "success": "max"}


def test_success_that_is_told_only_when_it_happens_is_a_rate():
    run = planned(A2C | {"log_interval": 20}, env("Door"), steps=200, evaluation={"final_episodes": 100})
    stored = train(run, kill_at=[120])
    means = final_evaluation(run.spec, stored.folder, run.requests.final)
    assert 0.1 < means["info/is_success"] == means["return"] < 0.3
    points = points_of(stored)
    assert points.series("rollout/success_rate")[1].tolist() == points.series("rollout/ep_rew_mean")[1].tolist()


def test_a_flag_is_0_before_it_is_first_seen_and_in_runs_that_never_see_it():
    metrics = {"training": {"tag": "episode/opened", "last": 100}, "area": {"tag": "eval/opened", "area": True}}
    results, findings = report_on(study({"late": env("Late")}, seeds=2, score="eval/opened", metrics=metrics))
    # No copy of an evaluation gets as far as its ninth episode.
    assert results.scores["score"].tolist() == results.metric("area").scores["score"].tolist() == [0, 0]
    assert results.metric("training").scores["score"].tolist() == [12 / 20, 0]
    band = findings.curves_by_step["late"]["episode/opened"]["a2c"]
    assert band.statistics["mean"].tolist() == [0] * 8 + [0.5] * 12
    assert results.run_table("late", "a2c", 0, "episodes")["info/opened"].tolist() == [0] * 8 + [1] * 12


def test_is_success_is_0_on_an_env_that_never_succeeds_but_not_on_one_that_has_another_name_for_it():
    results, findings = report_on(study({"shut": env("Shut"), "shop": env("Shop")}, score="eval/is_success"))
    assert results.scores["score"].fillna(-1).tolist() == [0, -1]
    assert any("all count as failures" in text for text in findings.warnings)


def test_a_run_with_another_reduction_shares_no_curve_but_its_new_final_score_counts():
    keys = {"score": "eval/success", "metrics": {"late": {"tag": "episode/success", "last": 2}}, "seeds": 2}
    config = study({"shop": env("Shop", threshold={"tag": "eval/success", "value": 1})}, **keys)
    old = planned(A2C, env("Shop"), **{key: config[key] for key in ("steps", "evaluation")})
    stored = train(old, "results/.store")
    earlier = replace(stored.result(), revision=2, reductions={"success": Reduction("sum")})
    write_record(stored.result_file, earlier, FORMAT)
    results, findings = report_on(config)
    assert results.scores["score"].tolist() == [1, 1]
    assert results.scores["reached"].isna().tolist() == [True, False]
    assert results.metric("late").scores["score"].isna().tolist() == [True, False]
    curves = findings.curves_by_step["shop"]
    assert [curves[tag]["a2c"].runs for tag in ("episode/success", "episode/success (sum per episode)")] == [1, 1]
    assert any("success by sum, not max" in text for text in findings.warnings)


def test_an_earlier_releases_run_keeps_its_reductions_when_it_is_resumed(monkeypatch):
    run = planned(A2C, env("Shop"), steps=60, evaluation={"every": 20, "episodes": 2}, checkpoint={"every_steps": 25})
    write = Checkpointer.write

    def write_without_the_record(checkpointer, best_files):
        checkpointer.progress.revision = 2
        checkpointer.progress.reductions, checkpointer.progress.evaluation_copies = {}, None
        write(checkpointer, best_files)

    def restore(checkpointer, saved, most_seconds, say):
        restored = checkpointer.restore(saved, most_seconds, say)
        keep_reductions(checkpointer, saved)
        return restored

    with monkeypatch.context() as earlier:
        earlier.setattr(Checkpointer, "write", write_without_the_record)
        earlier.setattr("seedbed.runners.sb3.envs.monitor.reduction_of", lambda *_: Reduction("sum"))
        stored = train(run, kill_at=[33], finish=False)
    Trainer(TrainingJob(stored, restore=restore)).train()
    rows = [row for table in outcome(stored)["episodes"].values() for row in table]
    assert {(row["info/success"], row["info/total_profit"]) for row in rows} == {(3, 55)}
    assert stored.result().exact
    assert stored.result().reductions == dict.fromkeys(["success", "total_profit"], Reduction("sum"))
    assert final_evaluation(run.spec, stored.folder, run.requests.final)["info/total_profit"] == 10


def test_an_imported_experiment_with_another_rule_shares_no_curve_and_no_score():
    report_on(study({"shop": env("Shop", info={"success": "sum"})}, name="first", score="eval/success"))
    imports = [{"results": "results/first", "agent": "counted"}]
    results, findings = report_on(study({"shop": env("Shop")}, score="eval/success", imports=imports))
    assert results.scores.set_index("agent")["score"].fillna(-1).to_dict() == {"a2c": 1, "counted": -1}
    curves = findings.curves_by_step["shop"]
    assert list(curves["eval/success"]) == ["a2c"]
    assert set(curves["episode/success (sum per episode)"]["counted"].statistics["mean"]) == {3}


def test_the_newest_reduction_counts_and_a_final_evaluation_has_its_own():
    shared = EnvReductions.of([(2, {"won": Reduction("sum")})], [{"won": FLAG}])
    assert (shared.curves, shared.evaluations) == ({"won": Reduction("sum")}, {"won": FLAG})
    assert comparable_means({"return": 1, "info/won": 3}, shared.curves, shared.evaluations) == {"return": 1}
    assert comparable_means({"return": 1}, {}, shared.evaluations) == {"return": 1, "info/won": 0}
    # A callback's tag is not the flag's.
    points = Points.from_rows([*((step, 0, "eval/mean_ep_length", 5) for step in (0, 5)), (5, 0, "eval/won", 7)])
    series = Scalars.of(points).series
    assert InfoTags.of(series, {}, {"won": FLAG}).applied_to(series)["eval/won"].whole().values.tolist() == [7]


def test_an_earlier_releases_reductions_are_worked_out_from_its_episodes():
    Path("episodes.csv").write_text("step,info/success,info/is_success,info/total_x,info/cost\n1,3,,55,\n2,0,1,55,1\n")
    names = {key: each.name for key, each in published_reductions(Path(), {}).items()}
    assert names == {"success": "sum", "is_success": "last where given", "total_x": "sum", "cost": "sum"}
    assert may_reduce_otherwise({}, {"length": 9.0, "info/touched": 2.35}, 20)
    assert not may_reduce_otherwise({}, {"length": 9.0, "info/speed": 2.3571, "info/cost": -1.0}, 20)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *(("Days", True), ("DaysWithoutNoise", True), ("Shut", True)),
        *(("Door", False), ("NoisyDays", False), ("Lottery", False), ("GlobalLottery", False)),
    ],
)
def test_the_probe_tells_whether_the_seed_matters_and_leaves_no_trace(name, expected):
    before = repr(generator_states())
    assert ignores_seed(planned(A2C, env(name)).spec) == expected
    assert has_episode_order(planned(A2C, env(name)).spec) == name.startswith("Days")
    assert repr(generator_states()) == before


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "Taxi-v4"])
def test_the_seed_matters_on_stock_envs(name):
    assert not ignores_seed(planned(A2C, name).spec)


def test_an_env_that_ignores_its_seed_goes_through_its_episodes_in_order():
    days = env("Days", tests={"other": {"entry_point": f"{__name__}.DaysWithoutNoise"}})
    results, _ = report_on(study({"days": days}, precheck=False))
    assert results.scores["score"].tolist() == results.metric("other").scores["score"].tolist() == [24.5]
    assert results.run_table("days", "a2c", 0, "evaluations")["return"].tolist() == [0, 1] * 3


def test_an_env_without_replays_takes_no_step_for_the_probe(monkeypatch):
    monkeypatch.setattr(SameActions, "step", lambda *_: Path("stepped").touch())
    results, _ = report_on(study({"days": env("Days", replay=False)}))
    assert results.scores["score"].tolist() == [24.5]
    assert not Path("stepped").exists()


def test_the_area_of_a_run_that_stopped_at_its_threshold_spans_its_budget():
    points = Points.from_rows([(0, 0, "eval/mean_reward", 0), (10, 0, "eval/mean_reward", 100)])
    run = RunData("env", "fast", 0, Status.FINISHED, Scalars.of(points), budget=100, stop_reason=StopReason.THRESHOLD)
    assert measure(run, Measure(area=True)).value == 95
