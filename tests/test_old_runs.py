"""Runs that the first release got wrong are scored again or warned of, and train again only when asked."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import seedbed
from helpers import ROOT, carry_out
from seedbed.cli.main import build_parser
from seedbed.cli.retrain import retrain
from seedbed.config.experiment import load_experiment
from seedbed.plan.plan import plan_experiment
from seedbed.results.findings import load_findings


@pytest.fixture(autouse=True)
def archive(own_working_directory, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/data/format-1-faults.tar.xz", filter="data")
    monkeypatch.delitem(sys.modules, "tasks", raising=False)


def plan():
    return plan_experiment(load_experiment([Path("config.yaml")]))


def scores():
    return seedbed.load("results/faults").scores.set_index(["env", "agent"])["score"]


def warnings(env, agent):
    return " ".join(seedbed.load("results/faults").record(env, agent)["warnings"])


def test_wrong_scores_are_played_again_and_wrong_runs_are_named():
    before = scores()
    assert before["ten", "monitored"] == 60 and before["gauge", "normalised"] < 4
    assert "train" not in carry_out(plan())
    mended = {("ten", "monitored"): 10, ("gauge", "normalised"): 4}
    assert scores().to_dict() == before.to_dict() | mended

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


def test_a_fault_that_the_release_before_had_found_keeps_its_warning():
    [run] = [run for run in plan().trained if run.name.key == "ten/plain/seed-0"]
    found = {"rescored_because": [], "faults": ["it trained frozen layers"], "has_unchecked_resume": False}
    (run.stored.folder / "audit.json").write_text(json.dumps(found))
    carry_out(plan())
    assert "got this run wrong: it trained frozen layers" in warnings("ten", "plain")


def test_without_the_store_what_can_be_played_again_is():
    before = scores()
    shutil.rmtree("results/.store")
    assert "train" not in carry_out(plan())
    assert scores().to_dict() == before.to_dict() | {("ten", "monitored"): 10}
    assert "got this run wrong: evaluations lacked the statistics" in warnings("gauge", "normalised")


def test_retrain_replaces_a_faulty_run_and_no_other():
    retrain(build_parser().parse_args(["retrain", "--env=ten", "--agent=monitored"]))
    assert carry_out(plan()).count("train") == 1
    assert warnings("ten", "monitored") == ""
    assert set(seedbed.load("results/faults").run_table("ten", "monitored", name="episodes")["return"]) == {10}
    assert Path("results/faults/replaced/runs/ten/monitored/seed-0-1/model.zip").exists()
