"""The config may come from the user's own Snakefile."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from helpers import ROOT, Project
from seedbed.snakemake_adapter.private_names import require_private_names

pytestmark = pytest.mark.snakemake

INCLUDE = "include: seedbed.workflow_file()"
MODULE = "module study:\n    snakefile: seedbed.workflow_file()\n    config: {}\nuse rule * from study as study_*"
OTHER = "name: other\nsteps: 1e3\nenvs: [Acrobot-v1]\nagents: {a2c: {params: {learning_rate: 3e-4}}}\nprecheck: false\n"


@pytest.fixture
def project():
    Path("other.yaml").write_text(OTHER)
    Path("mine.yaml").write_text("colour: red\n")
    return Project(".", {"name": "usual", "steps": 10, "envs": ["CartPole-v1"], "agents": ["ppo"], "precheck": False})


def resolved(project, lines, name, *arguments):
    Path("Snakefile").write_text("\n".join(["import seedbed", *lines, ""]))
    project.snakemake(f"results/{name}/config.resolved.yaml", *arguments)
    return yaml.safe_load(Path(f"results/{name}/config.resolved.yaml").read_text())


@pytest.mark.parametrize(
    ("lines", "seeds"),
    [
        (['configfile: "other.yaml"', 'configfile: "mine.yaml"', INCLUDE], [0, 1]),
        (['configfile: "other.yaml"', 'config["seeds"] = [7]', INCLUDE], [7]),
        (['configfile: "other.yaml"', MODULE.format("config")], [0, 1]),
        (["import yaml", MODULE.format('yaml.safe_load(open("other.yaml")) | {"seeds": 1}')], [0]),
    ],
)
def test_the_snakefiles_config_is_the_one_that_runs(project, lines, seeds):
    config = resolved(project, lines, "other", "--config", "seeds=2")
    agent = config["agents"].pop("a2c")
    assert (config["agents"], list(config["envs"])) == ({}, ["Acrobot-v1"])
    assert (agent["seeds"], agent["steps"], agent["params"]["learning_rate"]) == (seeds, 1000, 3e-4)


def test_a_config_file_for_the_users_own_rules_leaves_config_yaml_in_charge_also_with_no_profile(project):
    shutil.rmtree("profiles")
    assert list(resolved(project, ['configfile: "mine.yaml"', INCLUDE], "usual", "--cores", "1")["agents"]) == ["ppo"]


def test_a_config_file_that_comes_too_late_is_refused(project):
    Path("Snakefile").write_text(Path("Snakefile").read_text() + '\nconfigfile: "other.yaml"\n')
    assert "Move that line above the `include:`" in project.snakemake("-n", ok=False)


def test_a_module_with_hooks_of_the_users_own_runs_to_the_end_under_profiles_that_name_no_plugin(project):
    shutil.copytree(ROOT / "workflow/seedbed/migrations/released/format-2/profiles", "profiles", dirs_exist_ok=True)
    Path("scores.csv").write_text("env,agent,seed,score\ne,a,0,3\ne,a,1,5\n")
    config = {"name": "scores", "imports": [{"scores": "scores.csv"}], "analysis": {"formats": ["png"]}}
    lines = ["import seedbed", MODULE.format(config), "onstart:\n    print('my own')"]
    Path("Snakefile").write_text("\n".join([*lines, ""]))
    output = project.snakemake("study_seedbed")
    assert "my own" in output and "jobid" not in output and output.endswith("results/scores/report.html\n")
    assert "a has a mean score of 4" in Path("results/scores/report.html").read_text()


def test_a_snakemake_without_a_private_name_is_refused():
    with pytest.raises(SystemExit, match="lacks _nodes and _prepare_dag"):
        require_private_names(SimpleNamespace(global_resources={"_cores": 1}))
