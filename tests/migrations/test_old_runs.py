"""Runs that a release got wrong are scored again, or stop the command. They train again only when asked."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import seedbed
from helpers import ROOT, carry_out
from seedbed.cli.main import build_parser
from seedbed.cli.retrain import retrain
from seedbed.cli.upgrade import upgrade
from seedbed.config.experiment import load_experiment
from seedbed.config.requests import ScoreSource
from seedbed.metrics import Measure
from seedbed.plan.plan import plan_experiment
from seedbed.process.calls import exit_failure
from seedbed.results.findings import load_findings
from seedbed.results.record import read_run_record
from seedbed.steps.stored_score import stored_score


@pytest.fixture
def first_release(own_working_directory, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/data/format-1-faults.tar.xz", filter="data")
    monkeypatch.delitem(sys.modules, "tasks", raising=False)


@pytest.fixture
def second_release(own_working_directory, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/data/format-2-defaults.tar.xz", filter="data")
    monkeypatch.delitem(sys.modules, "shops", raising=False)


def plan(config="config.yaml"):
    return plan_experiment(load_experiment([Path(config)]))


def upgrade_with(*arguments):
    upgrade(build_parser().parse_args(["upgrade", *arguments]))


def scores(name="faults"):
    return seedbed.load(f"results/{name}").scores.set_index(["env", "agent"])["score"]


def warnings(env, agent):
    return " ".join(seedbed.load("results/faults").record(env, agent)["warnings"])


def test_wrong_scores_are_played_again_and_wrong_runs_are_named(first_release):
    before = scores()
    assert before["ten", "monitored"] == 60 and before["gauge", "normalised"] < 4
    with pytest.raises(seedbed.UserError, match="lane/plain: its actions were counted from 0"):
        carry_out(plan())
    upgrade_with("--keep-runs")
    assert "train" not in carry_out(plan())
    fixed = {("ten", "monitored"): 10, ("gauge", "normalised"): 4}
    assert scores().to_dict() == before.to_dict() | fixed

    assert warnings("ten", "plain") == ""
    assert "returns were taken from Monitor" in warnings("ten", "monitored")
    assert "statistics that NormalizeObservation had learned" in warnings("gauge", "normalised")
    assert "actions were counted from 0" in warnings("lane", "plain")
    assert "own_process: true" in warnings("junction", "plain")
    assert "resume was not checked" in warnings("locked", "plain")
    results = seedbed.load("results/faults")
    assert [results.record(env, "plain")["exact"] for env in ("ten", "locked")] == [True, False]
    assert abs(results.model("gauge", "normalised")[1].reset().item()) == pytest.approx(1, abs=0.2)
    assert sum("seedbed retrain" in text for text in load_findings(plan().layout).warnings) == 4
    assert carry_out(plan()) == []


def test_a_fault_that_the_release_before_had_found_still_counts(first_release):
    [run] = [run for run in plan().trained if run.name.key == "ten/plain/seed-0"]
    found = {"rescored_because": [], "faults": ["it trained frozen layers"], "has_unchecked_resume": False}
    (run.stored.folder / "audit.json").write_text(json.dumps(found))
    with pytest.raises(seedbed.UserError, match="ten/plain: it trained frozen layers"):
        carry_out(plan())


def test_without_the_store_what_can_be_played_again_is(first_release):
    before = scores()
    shutil.rmtree("results/.store")
    upgrade_with("--keep-runs")
    assert "train" not in carry_out(plan())
    assert scores().to_dict() == before.to_dict() | {("ten", "monitored"): 10}
    assert "got this run wrong: evaluations lacked the statistics" in warnings("gauge", "normalised")
    [folder] = Path("results").glob("*/runs/ten/monitored/seed-0")
    assert read_run_record(folder).files == ["model.zip", "best_model.zip"]
    assert (folder / "model.zip").exists() and not list(Path("results").glob("*/replaced"))


def test_retrain_replaces_a_faulty_run_and_no_other(first_release):
    upgrade_with("--keep-runs")
    retrain(build_parser().parse_args(["retrain", "--env=ten", "--agent=monitored"]))
    assert carry_out(plan()).count("train") == 1
    assert warnings("ten", "monitored") == ""
    assert set(seedbed.load("results/faults").run_table("ten", "monitored", name="episodes")["return"]) == {10}
    assert Path("results/faults/replaced/runs/ten/monitored/seed-0-1/model.zip").exists()


def test_scores_of_wrong_defaults_are_played_again_without_training(second_release):
    before = scores("scores")
    assert [before[env, "a2c"] for env in ("shop", "open", "days")] == [55, 10, 0]
    with open("config.yaml", "a") as config:
        config.write("env_seeds: sb3\n")
    assert "train" not in carry_out(plan())
    fixed = {("shop", "a2c"): 10, ("open", "a2c"): 1, ("days", "a2c"): 4.5}
    assert scores("scores").to_dict() == before.to_dict() | fixed
    results = seedbed.load("results/scores")
    assert results.record("shop", "a2c")["reductions"]["total_profit"]["rule"] == "sum"
    assert results.record("shop", "a2c")["warnings"] == []
    assert "the same first episodes" in results.record("days", "a2c")["warnings"][0]


def test_with_yes_new_defaults_train_and_the_earlier_runs_still_open(second_release):
    earlier = seedbed.load("results/scores").record("CartPole-v1", "eight")
    upgrade_with("--yes")
    assert carry_out(plan()).count("train") == 1
    assert seedbed.load("results/scores").record("CartPole-v1", "eight")["spec"]["env_seeds"] == "independent"
    with open("config.yaml", "a") as config:
        config.write("env_seeds: sb3\n")
    assert "train" not in carry_out(plan())
    assert seedbed.load("results/scores").record("CartPole-v1", "eight")["weights_sha256"] == earlier["weights_sha256"]


def test_runs_that_trained_wrongly_stop_the_command_and_train_again_with_yes(second_release):
    with pytest.raises(seedbed.UserError) as refusal:
        carry_out(plan("wrong.yaml"))
    named = [line.split(":")[0].strip() for line in str(refusal.value).splitlines() if line.startswith("  ")]
    assert sorted(named) == ["CartPole-v1/second/seed-0", "crates/a2c", "turns/a"]
    before = scores("wrong")
    upgrade_with("--yes", "--configfile", "wrong.yaml")
    done = carry_out(plan("wrong.yaml"))
    assert (done.count("train"), done.count("train_slot")) == (2, 2)
    after = scores("wrong")
    assert (before["crates", "a2c"], after["crates", "a2c"]) == (10, 0)
    assert after["CartPole-v1", "first"] == before["CartPole-v1", "first"]
    assert set(seedbed.load("results/wrong").game("turns").payoff["payoff"]) == {3}


def test_curves_and_best_models_that_a_release_measured_wrongly_do_not_count(second_release):
    config = Path("config.yaml")
    text = config.read_text() + "env_seeds: sb3\n"
    config.write_text(text)
    carry_out(plan())
    results = seedbed.load("results/scores")
    assert set(results.curves["env"]) == {"shop", "open", "CartPole-v1"}
    assert "eval/mean_reward" in set(results.run_table("days", "a2c")["tag"])

    [old] = [run for run in plan().trained if run.name.env == "days"]
    request = old.options.evaluations[0]
    assert stored_score(old.stored, ScoreSource(Measure(), request)) == 4.5
    assert stored_score(old.stored, ScoreSource(Measure(tag="eval/mean_reward", last=1), request)) is None

    config.write_text(text + "metrics: {peak: {model: best}}\n")
    with pytest.raises(seedbed.UserError, match="days/a2c/seed-0: `model: best` cannot count"):
        carry_out(plan())


def test_no_run_is_used_unchecked_when_the_upgrade_is_killed(second_release, monkeypatch):
    def killed(work):
        raise exit_failure("its process", -9, None)

    monkeypatch.setattr("seedbed.migrations.runs.in_new_process", killed)
    with pytest.raises(seedbed.UserError, match=r"could not be upgraded.*SIGKILL"):
        carry_out(plan("wrong.yaml"))


def test_a_run_that_stopped_at_a_wrong_score_stops_the_command(second_release):
    with open("config.yaml", "a") as config:
        config.write("env_seeds: sb3\n")
    [file] = [run.stored.result_file for run in plan().trained if run.name.env == "days"]
    file.write_text(json.dumps(json.loads(file.read_text()) | {"stop_reason": "threshold"}))
    with pytest.raises(seedbed.UserError, match="days/a2c: it stopped at a score that was wrong"):
        carry_out(plan())
