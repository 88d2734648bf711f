"""The whole workflow, through the commands that users type."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import seedbed
from helpers import ON_POLICY, ROOT, TINY, Project, planned, stored, timeless, trained_in
from texts import numbers_after, numbers_in

pytestmark = pytest.mark.snakemake

RUN = "CartPole-v1/ppo/seed-0"
WIRED = TINY | {"envs": {"CartPole-v1": {"wrappers": ["my_code.Tripwire"], "threshold": 15}}}
TRAIN_SCRIPT = [sys.executable, ROOT / "workflow/scripts/train.py"]


def test_a_killed_trainer_ends_where_an_unbroken_one_does():
    whole, broken = Project("whole", WIRED), Project("a folder's name; $x", WIRED)
    whole.carry_out()
    for wire in ("trip-50-SIGKILL", "trip-100-SIGTERM", "trip-150-SIGKILL"):
        (broken.folder / wire).touch()
    broken.snakemake(ok=False)
    [status] = broken.status()
    assert (status["state"], status["steps"], status["would_train"]) == ("failed", 32, True)
    assert "paused at step 112 (SIGTERM)" in broken.tables(ok=False)
    assert "resumed at step 112" in broken.tables(ok=False)
    assert "resumed at step 128" in broken.snakemake()

    record = broken.record(RUN)
    assert (record["status"], record["segments"], record["exact"], record["steps"]) == ("finished", 4, True, 192)
    assert record["weights_sha256"] == whole.record(RUN)["weights_sha256"]
    csvs = [
        path.relative_to(whole.results) for part in ("runs", "tables") for path in (whole.results / part).rglob("*.csv")
    ]
    assert len(csvs) == 11
    for path in csvs:
        assert timeless(broken.results / path) == timeless(whole.results / path), path

    scalars = pd.read_csv(broken.results / "runs" / RUN / "scalars.csv")
    assert not scalars.duplicated(["tag", "step"]).any()
    for view in ("runs", "live"):
        events = EventAccumulator(str(broken.results / view / RUN), {"scalars": 0}).Reload()
        read = {tag: [[event.step, event.value] for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
        assert read == {tag: rows[["step", "value"]].to_numpy().tolist() for tag, rows in scalars.groupby("tag")}


def test_ctrl_c_checkpoints_a_run_with_subprocess_envs():
    agent = {"params": ON_POLICY, "vec_env": "subprocess", "n_envs": 2}
    project = Project("project", TINY | {"steps": 1e8, "checkpoint": {}, "agents": {"ppo": agent}, "precheck": False})
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    with subprocess.Popen(["snakemake"], cwd=project.folder, **options) as snakemake:
        while not any("00,000 steps" in log.read_text() for log in project.folder.glob("results/.store/*/train.log")):
            assert snakemake.poll() is None, snakemake.stdout.read()
            time.sleep(0.1)
        os.killpg(snakemake.pid, signal.SIGINT)
        output = snakemake.stdout.read()
    [status] = project.status()
    assert status["steps"] > 0 and f"paused at step {status['steps']:,} (SIGINT)" in output


def test_only_what_changed_is_done_again():
    project = Project("project", TINY | {"seeds": 2})
    assert len(trained_in(project.snakemake())) == 2
    first = project.table("scores")
    assert project.table("summary").set_index("statistic").at["mean", "value"] == pytest.approx(first["score"].mean())
    assert "Nothing to be done" in project.snakemake()

    assert trained_in(project.configure(seeds=3).tables()) == ["CartPole-v1/ppo/seed-2"]
    unsmoothed = project.table("curves")["mean"]
    assert trained_in(project.configure(analysis=TINY["analysis"] | {"smooth": 2}).tables()) == []
    assert project.table("curves")["mean"].tolist() == pytest.approx(
        unsmoothed.rolling(2, min_periods=1).mean().tolist()
    )

    project.configure(seeds=1, agents={"ppo": {"params": ON_POLICY | {"gamma": 0.5}}})
    assert [row["reason"] for row in project.status()] == ["params.gamma: default -> 0.5"]
    assert project.carry_out().count("train") == 1

    # Back to the first setting, under a new name, in a copy that has lost Snakemake's records and all times.
    copy = Project("copy", TINY | {"seeds": 2, "agents": {"renamed": {"algo": "ppo", "params": ON_POLICY}}})
    shutil.copytree(project.folder / "results", copy.folder / "results", copy_function=shutil.copy)
    assert trained_in(copy.snakemake()) == []
    assert copy.table("scores")[["score", "fingerprint"]].equals(first[["score", "fingerprint"]])
    assert [path.name for path in (copy.results / "runs/CartPole-v1").iterdir()] == ["renamed"]

    other = {key: TINY[key] for key in ("seeds", "steps", "envs", "evaluation")} | {
        "name": "other",
        "agents": TINY["agents"],
    }
    (copy.folder / "other.yaml").write_text(json.dumps(other))
    flags = ["--configfile", "other.yaml", "--config", "seeds=[2]", "analysis={formats: [pdf]}"]
    assert trained_in(copy.snakemake("results/other/tables/scores.csv", *flags)) == []
    assert seedbed.load(copy.folder / "results/other").scores[["agent", "seed"]].to_numpy().tolist() == [["ppo", 2]]

    def stored_count():
        return len(list(copy.folder.glob("results/.store/*/result.json")))

    shutil.rmtree(project.folder)
    assert "Nothing was deleted" in copy.run("seedbed", "clean", input="n\n")
    assert stored_count() == 4
    copy.run("seedbed", "clean", "--checkpoints", input="y\n")
    assert stored_count() == 3
    assert not list(copy.folder.glob("results/.store/*/checkpoints"))
    assert "Nothing to be done" in copy.snakemake()


def test_a_crash_stops_no_other_run_and_a_diverged_run_is_counted():
    envs = {"crash": {"entry_point": "my_code.CrashingWalk"}, "nan": {"entry_point": "my_code.ExplodingWalk"}}
    project = Project("project", TINY | {"seeds": 2, "envs": envs})
    output = project.snakemake(ok=False)
    assert output.count("RuntimeError: the simulator fell over") == 1 and 'my_code.py", line' in output
    assert [row["state"] for row in project.status()] == ["finished", "failed", "finished", "diverged"]

    assert "add --partial" in project.run("seedbed", "report", ok=False)
    project.run("seedbed", "report", "--partial")
    assert project.table("scores")["status"].tolist() == ["finished", "failed", "finished", "diverged"]
    assert numbers_after("partial;", project.table("summary")["note"][0])[:3] == [1, 2, 1]
    assert numbers_after("Partial results:", (project.results / "report.html").read_text()) == [1, 4]

    (project.folder / "fixed").touch()
    assert trained_in(project.snakemake()) == ["crash/ppo/seed-1"]
    means = project.table("summary").query("statistic == 'mean'")
    assert means["n"].tolist() == [2, 2] and "1 diverged" in means["note"].iloc[1]
    assert "Partial results" not in (project.results / "report.html").read_text()


def test_verify_names_the_first_step_that_differs():
    project = Project("project")
    for command in (
        ["init"],
        ["add", "config.yaml"],
        ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "x"],
    ):
        project.run("git", *command)
    project.configure(steps=128).tables()
    record = project.record(RUN)
    assert record["git"] == {"commit": project.run("git", "rev-parse", "HEAD").strip(), "dirty": True}
    assert record["versions"]["torch"] and record["hardware"]["cpu"]
    shutil.rmtree(project.folder / "results/.store")
    assert numbers_in(re.search(r".* verified", project.run("seedbed", "verify"))[0]) == [1, 1]

    scalars = project.results / "runs" / RUN / "scalars.csv"
    scalars.write_text(re.sub(r"(?m)^(64,.*,eval/mean_reward),.*$", r"\1,500.0", scalars.read_text()))
    assert numbers_after("first difference", project.run("seedbed", "verify", "--seed", "0", ok=False))[0] == 64


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"envs": ["CartPol-v1"]}, ["config.yaml: envs.CartPol-v1:", "Did you mean: `CartPole`"]),
        (
            {"envs": ["Pendulum-v1"], "agents": ["dqn"]},
            ["config.yaml: agents.dqn: on Pendulum-v1: DQN cannot act", "sac"],
        ),
        ({"agnets": {}}, ["config.yaml: agnets: unknown key. Did you mean agents?"]),
    ],
)
def test_a_bad_config_fails_in_a_few_lines_before_any_training(changes, expected):
    project = Project("project", TINY | changes)
    output = project.snakemake(ok=False)
    assert all(text in output for text in expected), output
    assert len(output.splitlines()) <= 4
    assert not (project.folder / "results").exists()


@pytest.mark.cold
def test_planning_imports_no_heavy_library():
    project = Project("project", TINY | {"precheck": False})
    with (project.folder / "Snakefile").open("a") as file:
        file.write(
            "\nimport sys\nprint('heavy:', sorted({'torch', 'stable_baselines3', 'matplotlib'} & set(sys.modules)))\n"
        )
    assert "heavy: []" in project.snakemake("--dry-run")
    assert not list(project.folder.glob("results/.store/*/spec.json"))


def test_two_trainers_on_one_run_do_the_work_once():
    project = Project(".", WIRED)
    run = stored(planned({"algo": "ppo", "params": ON_POLICY}))
    both = [
        subprocess.Popen([*TRAIN_SCRIPT, run.folder], stdout=subprocess.PIPE, text=True, cwd=project.folder)
        for _ in range(2)
    ]
    output = "".join(process.communicate()[0] for process in both)
    assert [process.returncode for process in both] == [0, 0]
    assert (output.count("started"), output.count("waiting for it"), run.result().segments) == (1, 1, 1)


def test_a_full_disk_gets_a_clear_error():
    run = stored(planned({"algo": "ppo", "params": ON_POLICY}))

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    output = Project(".").run(*TRAIN_SCRIPT, run.folder, ok=False, preexec_fn=small_files)
    assert "The disk is full" in output and "Traceback" not in output
    assert not list(run.checkpoints.iterdir())
