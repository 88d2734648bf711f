"""A runner that another package brings: `climbing.py`, which is registered as an entry point."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import seedbed
from helpers import ON_POLICY, TINY, Project, planned, trained_in
from seedbed.config.experiment import expand
from seedbed.config.resolved import resolved_config
from seedbed.errors import UserError
from seedbed.reporting.text.settings import SettingRow, settings_tables
from seedbed.results.findings import load_findings
from seedbed.results.layout import Layout
from seedbed.runners import registry


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """What `pip install` would leave of its package."""
    site = tmp_path / "site-packages"
    package = site / "climbing-1.0.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: climbing\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[seedbed.runners]\nclimb = climbing:ClimbRunner\n")
    shutil.copy(Path(__file__).with_name("climbing.py"), site)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    registry.named_runners.cache_clear()
    yield
    registry.named_runners.cache_clear()
    registry.runner_for.cache_clear()


@pytest.mark.snakemake
@pytest.mark.cold
def test_it_goes_from_a_config_to_the_report():
    from climbing import climb

    agents = {"hill": {"climb": 0.5}, "ppo": {"params": ON_POLICY}}
    project = Project("project", TINY | {"agents": agents, "analysis": {"formats": ["png"]}})
    assert trained_in(project.snakemake()) == ["CartPole-v1/hill/seed-0", "CartPole-v1/ppo/seed-0"]

    steps, returns, gains = zip(*climb("CartPole-v1", 0, TINY["steps"], 0.5), strict=True)
    results = seedbed.load(project.results)
    scores = results.scores.set_index("agent")
    assert (scores.loc["hill", "score"], scores.loc["hill", "steps"]) == (pytest.approx(np.mean(returns)), steps[-1])
    # It plays no evaluation, so both are scored by their training.
    assert scores.loc["ppo", "score"] == pytest.approx(
        results.run_table("CartPole-v1", "ppo", 0, "episodes")["return"].mean()
    )
    assert results.record("CartPole-v1", "hill")["files"] == ["gains.json"]
    published = project.results / "runs/CartPole-v1/hill/seed-0/gains.json"
    assert json.loads(published.read_text()) == gains[-1]
    findings = load_findings(Layout(project.results))
    [table] = settings_tables(findings)
    assert SettingRow("climb", ("0.5", ""), differs=False) in table.rows
    assert "hill (climb)" in (project.results / "report.html").read_text()
    with pytest.raises(UserError, match="no model"):
        results.model("CartPole-v1", "hill")

    shutil.rmtree(project.results.parent / ".store")
    shutil.rmtree(project.results / ".work")
    assert "train" not in project.carry_out()
    assert json.loads(published.read_text()) == gains[-1]


def test_its_keys_are_swept_and_written_back_like_any_other():
    agents = {"climb": {"sweep": {"climb": [0.1, 2]}}, "hill": {"climb": 3, "per_env": {"Acrobot-v1": {"climb": 4}}}}
    experiment = expand(TINY | {"envs": ["CartPole-v1", "Acrobot-v1"], "agents": agents})
    specs = [pairing.spec for pairing in experiment.pairings]
    assert [spec.climb for spec in specs] == [0.1, 0.1, 2, 2, 3, 4]
    assert [pairing.spec for pairing in expand(resolved_config(experiment)).pairings] == specs


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ({"climb": -1}, "agents.agent.climb: must be"),
        ({"climb": 1, "n_envs": 2}, "agents.agent.n_envs: means nothing for `algo: climb`"),
        ({"algo": "ppo", "climb": 1}, "agents.agent.climb: means nothing for `algo: ppo`"),
        ({"algo": "clim"}, "Did you mean climb"),
    ],
)
def test_a_key_is_checked_by_its_own_runner(agent, message):
    with pytest.raises(UserError, match=message):
        planned(agent)
