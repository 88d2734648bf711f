import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from helpers import ROOT, Project
from seedbed.config.experiment import load_experiment
from seedbed.runners.command import seedbed_run

EXAMPLES = sorted(path.parent.name for path in ROOT.glob("examples/*/config.yaml"))
QUICKEST = ("parallel", "zoo")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TINY_BUDGET = {
    "seeds": 1,
    "steps": 128,
    "evaluation": {"episodes": 2, "final_episodes": 2},
    "analysis": {"formats": ["png"]},
}
SMALLER = {
    "gnn": {"agents": {"ppo": {"n_envs": 2}}},
    "parallel": {"agents": {"ppo": {"sweep": {"n_envs": [1, 4]}}}},
    "own-script": {"steps": 256},
    "tuning": {"agents": {"ppo-tuned": {"tune": {"budget": 2}}, "a2c-tuned": None}},
    "team": {"agents": {name: {"params": {"n_steps": 16, "batch_size": 64}} for name in ("ippo", "mappo")}},
    "selfplay": {"games": {"tag": {"rounds": 1, "steps": 128, "episodes": 4}}},
}


@pytest.mark.snakemake
@pytest.mark.parametrize(
    "name", [name if name in QUICKEST else pytest.param(name, marks=pytest.mark.slow) for name in EXAMPLES]
)
def test_an_example_runs_on_a_tiny_budget(name, tmp_path):
    project = Project(".", {"name": name})
    shutil.copytree(
        ROOT / "examples" / name, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("results", ".snakemake")
    )
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY_BUDGET | SMALLER.get(name, {})))
    output = project.snakemake("--configfile", "config.yaml", "tiny.yaml")
    experiment = load_experiment([tmp_path / "config.yaml", tmp_path / "tiny.yaml"])
    assert project.table("scores")["score"].notna().sum() == len(experiment.pairings)
    assert set(project.table("curves")["agent"]) == {
        each.agent_name for each in [*experiment.pairings, *experiment.roles]
    }
    assert "No video" not in output and experiment.config.video == bool(list(project.results.glob("videos/*/*.mp4")))
    if name == "own-script":
        assert set(project.table("scores")["score_source"]) == {"final_evaluation"}
        assert len(list(project.results.glob("videos/*/*.mp4"))) == 2
    if name == "parallel":
        assert project.table("agents").to_numpy().tolist()[-1] == ["ppo-n_envs=4-vec_env=subprocess", 4, "subprocess"]
        assert len(list(project.results.glob("plots/*/sweep-*"))) == 2


def test_the_examples_helper_is_the_one_that_init_writes():
    assert (ROOT / "examples/own-script/seedbed_run.py").read_text() == Path(seedbed_run.__file__).read_text()


def test_every_config_in_the_docs_is_valid(tmp_path):
    blocks = [block for page in PAGES for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    assert len(blocks) >= 8
    # One config has `code: {git: v0.3}`.
    for command in ("init -q", "commit -q --allow-empty -m first", "tag v0.3"):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *command.split()], cwd=tmp_path, check=True)
    for block in blocks:
        (tmp_path / "block.yaml").write_text(block)
        assert load_experiment([tmp_path / "block.yaml"]).config.name


def test_every_link_in_the_docs_leads_somewhere():
    links = [(page, target) for page in PAGES for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())]
    assert links and [link for link in links if not (link[0].parent / link[1]).exists()] == []
