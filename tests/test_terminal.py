"""What a `snakemake` command shows and leaves, when all goes well and when it does not."""

import json

import pytest

from helpers import TINY, Project

pytestmark = pytest.mark.snakemake

ENVS = """
import os, signal, time
from pathlib import Path
from gymnasium.envs.classic_control import CartPoleEnv

class Broken(CartPoleEnv):
    def step(self, action):
        config = Path("config.yaml")
        config.write_text(config.read_text() + "\\nan edit: [that is no YAML")
        raise RuntimeError("the simulator broke")

class Interrupting(CartPoleEnv):
    def step(self, action):
        if not Path("interrupted").exists():
            Path("interrupted").touch()
            os.killpg(os.getsid(0), signal.SIGINT)
        return super().step(action)
"""


def project_with(tmp_path, **envs):
    project = Project(tmp_path, TINY | {"precheck": False, "envs": envs})
    (project.folder / "odd_envs.py").write_text(ENVS)
    return project


def test_failed_runs_leave_a_partial_report_of_the_plan_that_started(tmp_path):
    project = project_with(tmp_path, good={"id": "CartPole-v1"}, bad={"entry_point": "odd_envs.Broken"})
    with (project.folder / "Snakefile").open("a") as file:
        file.write("\nonerror:\n    print('my own handler')\n")

    project.snakemake("results/tiny/tables/scores.csv", ok=False)
    assert not (project.results / "report.html").exists()

    output = project.configure().snakemake(ok=False)
    assert output.count("RuntimeError: the simulator broke") >= 1
    assert "my own handler" in output
    assert "Partial results: 1 of 2 runs" in (project.results / "report.html").read_text()
    assert json.loads((project.results / "experiment.json").read_text())["partial"]
    assert dict(project.table("scores")[["env", "status"]].values) == {"good": "finished", "bad": "failed"}

    report = (project.results / "report.html").read_bytes()
    output = project.configure(envs={"bad": {"entry_point": "odd_envs.Broken"}}).snakemake(ok=False)
    assert "is left as an earlier command wrote it" in output
    assert (project.results / "report.html").read_bytes() == report


def test_ctrl_c_leaves_no_partial_report(tmp_path):
    envs = {"bad": {"entry_point": "odd_envs.Broken"}, "stop": {"entry_point": "odd_envs.Interrupting"}}
    project = project_with(tmp_path, **envs)
    project.snakemake(ok=False, start_new_session=True)
    assert (project.folder / "interrupted").exists()
    assert not (project.results / "report.html").exists()
