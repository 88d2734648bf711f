"""RL Zoo's `train` as an agent, unchanged."""

import subprocess
import time
from contextlib import suppress
from importlib.util import find_spec

import numpy as np
import pandas as pd
import psutil
import pytest

from helpers import Project, files_of, trained_in

CONFIG = {
    "name": "zoo",
    "envs": ["CartPole-v1"],
    "seeds": 3,
    "steps": 2048,
    "agents": {
        "zoo": {
            "command": "python -m rl_zoo3.train --algo ppo --env {env} --seed {seed} -n {steps}",
            "params": {"conf-file": "ppo.yml", "eval-freq": 512, "eval-episodes": 3},
        }
    },
    "metrics": {"late": {"tag": "episode/return", "last": 1000}},
    "analysis": {"tags": ["eval/mean_reward"], "formats": ["png"]},
}
HYPERPARAMETERS = "CartPole-v1: {policy: MlpPolicy, n_timesteps: 100000, n_envs: 2, n_steps: 64, n_epochs: 2}\n"


def kill_after_an_evaluation(project):
    """Kills Snakemake and all that it has started, as a power cut would."""
    snakemake = psutil.Popen(["snakemake", "--cores=1"], cwd=project.folder, stdout=subprocess.DEVNULL)
    while not any("Eval num_timesteps" in log.read_text() for log in project.folder.glob("results/.store/*/train.log")):
        assert snakemake.poll() is None
        time.sleep(0.02)
    family = [snakemake, *snakemake.children(recursive=True)]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    snakemake.wait()


def own_files(project):
    made = (project.folder / "results", project.folder / ".snakemake")
    return {path: state for path, state in files_of(project.folder).items() if not any(map(path.is_relative_to, made))}


@pytest.mark.slow
@pytest.mark.snakemake
@pytest.mark.cold
@pytest.mark.skipif(not find_spec("rl_zoo3"), reason="needs the zoo extra")
def test_after_a_kill_its_scores_are_those_of_its_own_logs():
    project = Project("project", CONFIG)
    (project.folder / "ppo.yml").write_text(HYPERPARAMETERS)
    before = own_files(project)

    kill_after_an_evaluation(project)
    assert len(trained_in(project.snakemake())) == 3

    scores = project.table("scores").set_index("seed")
    late = project.table("metrics/late/scores").set_index("seed")
    for seed in range(3):
        # The killed start's folder is set aside, or the Zoo would have made CartPole-v1_2.
        [logs] = (project.results / f"runs/CartPole-v1/zoo/seed-{seed}/files/logs/ppo").iterdir()
        assert logs.name == "CartPole-v1_1" and (logs / "CartPole-v1.zip").is_file()
        evaluations = np.load(logs / "evaluations.npz")
        episodes = pd.concat(pd.read_csv(logs / f"{copy}.monitor.csv", skiprows=1) for copy in range(2))
        assert evaluations["timesteps"].tolist() == [512, 1024, 1536, 2048]
        assert scores.loc[seed, "score"] == pytest.approx(evaluations["results"][-1].mean())
        assert late.loc[seed, "score"] == pytest.approx(episodes["r"].mean())
    assert late["score"].nunique() == 3
    assert own_files(project) == before

    (project.folder / "other.yml").write_text(HYPERPARAMETERS)
    assert [run["state"] for run in project.status()] == ["finished"] * 3
    (project.folder / "ppo.yml").write_text(HYPERPARAMETERS.replace("n_epochs: 2", "n_epochs: 3"))
    assert [run["state"] for run in project.status()] == ["pending"] * 3
