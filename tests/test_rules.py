"""The rules tell Snakemake the truth: what each job reads and writes, and which jobs are due."""

import os
import re
import shutil
import time
from pathlib import Path

import pytest

from event_files import series, write
from helpers import TINY, Project

pytestmark = pytest.mark.snakemake

REWARD = "eval/mean_reward"
RANDOM = TINY | {"agents": {"random": {"algo": "fixed", "policy": "random"}}, "precheck": False}
RUN = "results/tiny/runs/CartPole-v1/random/seed-0"
IMPORT = {"path": "logs/{seed}", "env": "e", "agent": "a"}


def summary(project):
    """The rule of each file, and whether Snakemake means to make it."""
    rows = [line.split("\t") for line in project.snakemake("--summary").splitlines() if line.startswith("results/")]
    return {row[0]: (row[2], row[-1] == "update pending") for row in rows}


def test_the_rule_graph_is_the_pipeline():
    dot = Project(".", RANDOM).snakemake("--rulegraph")
    names = dict(re.findall(r'(\d+)\[label = "(\w+)"', dot))
    edges = {f"{names[first]} {names[second]}" for first, second in re.findall(r"(\d+) -> (\d+)", dot)}
    assert edges == {
        *("train merge_events", "merge_events export_csv", "export_csv aggregate", "aggregate plot", "plot report"),
        *("train evaluate", "evaluate aggregate", "resolve_config report", "aggregate all", "report all"),
    }


def test_the_summary_names_each_file_with_its_rule_and_says_which_are_stale():
    project = Project(".", RANDOM)
    project.carry_out(draw=True)
    Path(RUN, "progress.csv").write_text("edited")
    files = summary(project)
    assert all(Path(file).exists() for file in files)
    assert {*map(str, project.results.glob("tables/*")), *map(str, Path(RUN).absolute().iterdir())} >= {
        os.path.abspath(file) for file in files if "/tables/" in file or file.startswith(RUN)
    }
    assert files[f"{RUN}/events.out.tfevents.merged"] == files[f"{RUN}/run.json"] == ("merge_events", False)
    for name in ("scalars", "progress", "episodes", "evaluations"):
        assert files[f"{RUN}/{name}.csv"] == ("export_csv", True)
    assert files["results/tiny/tables/scores.csv"] == ("aggregate", True)
    assert files["results/tiny/config.resolved.yaml"] == ("resolve_config", False)
    assert files["results/tiny/report.html"] == ("report", True)


def test_a_copy_with_future_dates_and_no_metadata_follows_its_config():
    write("first/logs/0/1", series([10, 20], [REWARD]))
    Project("first", {"name": "tiny", "imports": [IMPORT]}).tables()
    shutil.copytree("first/results", "copy/results")
    shutil.copytree("first/logs", "copy/logs")
    tomorrow = time.time() + 86_400
    for path in Path("copy/results").rglob("*"):
        os.utime(path, (tomorrow, tomorrow))
    copy = Project("copy", {"name": "tiny", "imports": [IMPORT | {"score": {"tag": REWARD, "last": 2}}]})
    copy.tables()
    assert copy.table("scores")["score"].tolist() == [15]


def test_a_last_copy_outlasts_a_lost_csv_a_forced_job_and_the_deletion_of_all_output():
    project = Project(".", RANDOM)
    project.carry_out()
    shutil.rmtree("results/.store")
    Path(RUN, "episodes.csv").unlink()
    before = {path: path.read_bytes() for path in Path(RUN).iterdir()}
    project.snakemake(f"{RUN}/scalars.csv", "--forcerun", "merge_events")
    assert (project.jobs_of("merge_events"), project.jobs_of("export_csv")) == (1, 1)
    assert RUN in project.snakemake("--delete-all-output", ok=False)
    assert {path: path.read_bytes() for path in before} == before


def test_slots_that_a_decision_leaves_empty_cost_no_job():
    """The agents are told apart at the first interim analysis or the second, of several."""
    Path("levels.py").write_text(
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Level(CartPoleEnv):\n"
        "    def __init__(self, level):\n"
        "        super().__init__()\n"
        "        self.level = level\n"
        "    def step(self, action):\n"
        "        return super().step(action)[0], self.level + self.np_random.random(), True, False, {}\n"
    )
    agents = {
        name: RANDOM["agents"]["random"] | {"env_kwargs": {"level": level}} for name, level in [("a", 0), ("b", 9)]
    }
    keys = {"seeds": 2, "agents": agents, "envs": {"e": {"entry_point": "levels.Level"}}, "decide": {"max_seeds": 12}}
    project = Project(".", RANDOM | keys)
    assert re.search(r"^train_slot +20$", project.tables("-n"), re.MULTILINE)
    project.tables()
    [pair] = project.table("decisions").itertuples()
    assert pair.verdict == "worse" and 2 < pair.n < 12
    assert project.jobs_of("train_slot") == project.jobs_of("publish_slot") == 2 * (pair.n - 2)
    assert len(project.table("scores")) == 2 * pair.n
