"""What earlier releases stored must open whole."""

import json
import shutil
from pathlib import Path

import pytest
from stable_baselines3.common.evaluation import evaluate_policy

import seedbed
from helpers import ROOT, outcome, train
from seedbed.config.experiment import load_experiment
from seedbed.pipeline.plan import plan_experiment


@pytest.fixture(params=sorted(ROOT.glob("tests/data/format-*.tar.xz")), ids=lambda path: path.name)
def runs(request):
    """A finished PPO run, and a DQN run that was killed after its checkpoint at step 96."""
    shutil.unpack_archive(request.param, filter="data")
    return plan_experiment(load_experiment([Path("config.yaml")])).runs


def test_stored_results_and_models_open(runs):
    results = seedbed.load("results/old")
    assert results.scores["fingerprint"].tolist() == [run.stored.fingerprint for run in runs]
    assert results.record("CartPole-v1", "ppo")["weights_sha256"] == outcome(runs[0].stored)["weights"]
    assert 8 <= evaluate_policy(*results.model("CartPole-v1", "ppo"), 2, warn=False)[0] <= 500


def test_a_stored_checkpoint_resumes(runs, capsys):
    resumed = train(runs[1], "results/.store")
    assert "resumed at step 96" in capsys.readouterr().out
    assert (resumed.result()["steps"], resumed.result()["segments"]) == (192, 2)
    assert [row["step"] for row in outcome(resumed)["episodes"]["evaluations"]] == [0, 0, 64, 64, 128, 128, 192, 192]


def test_a_newer_format_is_refused_in_words(runs):
    path = runs[0].stored.folder / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(seedbed.UserError, match=r"has format 99.*Upgrade Seedbed"):
        runs[0].stored.result()
