"""Many runs that need no training are merged and exported in a few jobs."""

import re
from pathlib import Path

import pandas as pd
import pytest

from event_files import series, write
from helpers import ON_POLICY, TINY, Project, carry_out, stored
from seedbed.config.experiment import expand, load_experiment
from seedbed.plan.graph import JobGraph
from seedbed.plan.plan import plan_experiment
from seedbed.steps.train import train

REWARD = "eval/mean_reward"
ENTRY = {"path": "logs/{seed}", "env": "e", "agent": "a"}


@pytest.fixture
def project():
    for seed in range(10):
        write(f"logs/{seed}/1", series([10, 20, 30 + seed], [REWARD]))
    return Project(".", {"name": "many", "imports": [ENTRY]})


def run_files(project):
    return {path: path.read_bytes() for path in project.results.glob("runs/*/*/*/*")}


@pytest.mark.snakemake
def test_batches_write_what_single_jobs_write(project):
    project.tables("--cores=2")
    assert (project.jobs_of("publish_batch"), project.jobs_of("merge_events")) == (2, 0)
    assert project.table("scores")["score"].tolist() == list(range(30, 40))
    batched = run_files(project)
    assert len(batched) == 60
    assert "Nothing to be done" in project.tables()
    project.tables("--forcerun", "merge_events")
    assert project.jobs_of("export_csv") == 10
    assert run_files(project) == batched


@pytest.mark.snakemake
def test_a_run_that_fails_leaves_the_rest_of_its_batch_done(project):
    write("logs/0/2", series([10, 20], [REWARD]), started=5000)
    output = project.tables(ok=False)
    assert "a on e, seed 0: the step counter starts again" in output and "Traceback" not in output
    assert "the step counter starts again" in (project.results / "logs/e/a/seed-0/merge_events.log").read_text()
    assert len(list(project.results.glob("runs/e/a/*/scalars.csv"))) == 9
    assert not (project.results / "tables").exists() or not list((project.results / "tables").iterdir())

    # The batch that ended well left its marker, which must not vouch for the new setting.
    project.configure(imports=[ENTRY | {"on_restart": "latest", "score": {"tag": REWARD, "last": 2}}])
    project.tables()
    assert project.table("scores")["score"].tolist() == [15, *(25 + seed / 2 for seed in range(1, 10))]


@pytest.mark.snakemake
def test_a_users_rule_on_one_runs_file_waits_for_its_batch(project):
    assert "merge_events" in project.snakemake("-n", "--until", "merge_events")
    with Path("Snakefile").open("a") as file:
        file.write(
            '\nrule mine:\n    input: lambda wildcards: "results/many/runs/e/a/seed-3/scalars.csv"\n'
            '    output: "mine.csv"\n    shell: "cp {input} {output}"\n'
        )
    project.tables("mine", "--cores=2")
    assert project.jobs_of("publish_batch") == 2
    assert pd.read_csv("mine.csv")["value"].tolist() == [10, 20, 33]
    assert "Nothing to be done" in project.tables("mine")


@pytest.mark.snakemake
def test_stored_runs_are_batched_beside_one_that_trains():
    agent = {"engine": "fast", "params": ON_POLICY}
    project = Project(".", TINY | {"seeds": 9, "steps": 32, "agents": {"ppo": agent}, "precheck": False})
    runs = plan_experiment(load_experiment([Path("config.yaml")])).runs
    for run in runs[:8]:
        train(stored(run, "results/.store"))
    project.tables("--cores=2")
    assert (project.jobs_of("publish_batch"), project.jobs_of("merge_events")) == (2, 1)
    assert project.table("scores")["status"].tolist() == ["finished"] * 9
    for run in runs:
        assert project.record(run.name.key)["weights_sha256"] == run.stored.result().digest


def test_the_tables_of_a_large_study_wait_for_batches_and_not_for_runs_that_are_up_to_date(project, monkeypatch):
    monkeypatch.setattr("seedbed.plan.graph._LARGE_STUDY", 10)
    carry_out(plan_experiment(expand(project.config)))
    trained = {"seeds": 120, "steps": 10, "envs": ["CartPole-v1"], "agents": ["ppo"]}
    graph = JobGraph(plan_experiment(expand(project.config | trained)), batch_cores=2)
    batches = [node.job for node in graph.nodes["aggregate", ""].needs]
    seeds = [[job.name.seed for job in batch.jobs if job.rule == "evaluate"] for batch in batches]
    assert seeds == [list(range(first, first + 30)) for first in (0, 30, 60, 90)]


@pytest.mark.snakemake
def test_one_run_of_a_large_study_trains_alone():
    project = Project(".", TINY | {"seeds": 200})
    output = project.snakemake("-n", "results/tiny/runs/CartPole-v1/ppo/seed-7/scalars.csv")
    assert re.findall(r"^(train|publish_batch) +(\d+)$", output, re.MULTILINE)[:1] == [("train", "1")]
    assert "publish_batch" not in output
