"""Trials that an outage crashed can be run again, and the search then ends as it would have without it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import seedbed
from helpers import ON_POLICY, TINY, carry_out
from seedbed.cli.main import build_parser
from seedbed.cli.retrain import retrain
from seedbed.config.experiment import expand
from seedbed.config.resolved import as_yaml
from seedbed.plan.plan import plan_experiment

CODE = """
import os
from stable_baselines3.common.callbacks import BaseCallback


class NeedsAService(BaseCallback):
    def _on_step(self):
        if "OUTAGE" in os.environ and self.model.learning_rate > 3e-4:
            raise RuntimeError("503 from the licence server")
        return True
"""
TUNE = {"budget": 3, "space": {"params.learning_rate": {"log": [1e-4, 1e-1]}}}
AGENT = {"params": ON_POLICY, "engine": "fast", "callbacks": ["service.NeedsAService"], "tune": TUNE}
CONFIG = TINY | {"steps": 80, "agents": {"ppo": AGENT}, "evaluation": {"episodes": 1, "final_episodes": 1, "every": 0}}


def trials(**changes):
    plan = plan_experiment(expand(CONFIG | changes))
    carry_out(plan)
    return pd.read_csv(plan.layout.search("CartPole-v1", "ppo") / "trials.csv")


def test_retrain_runs_crashed_trials_again_and_the_search_follows(monkeypatch):
    Path("service.py").write_text(CODE)
    Path("config.yaml").write_text(as_yaml(CONFIG))
    undisturbed = trials(results_dir="elsewhere")
    monkeypatch.setenv("OUTAGE", "1")
    assert "crashed" in set(trials()["status"])
    monkeypatch.delenv("OUTAGE")
    # As `seedbed clean` may.
    shutil.rmtree(next(Path("results/.store").glob("*/failure.json")).parent)

    retrain(build_parser().parse_args(["retrain", "--agent", "ppo"]))
    pd.testing.assert_frame_equal(trials(), undisturbed)
    fingerprints = [seedbed.load(f"{each}/tiny").scores["fingerprint"].item() for each in ("results", "elsewhere")]
    assert fingerprints[0] == fingerprints[1]
    with pytest.raises(seedbed.UserError, match="No trial that crashed"):
        retrain(build_parser().parse_args(["retrain", "--crashed"]))
