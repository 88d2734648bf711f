"""Runs on a real SLURM that the test starts. It needs root and SEEDBED_TEST_SLURM=1; docs/development.md has more."""

import os
import re
import select
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from helpers import ON_POLICY, ROOT, TINY, Project, carry_out, planned, train, trained_in
from seedbed.config.experiment import expand
from seedbed.plan.plan import plan_experiment
from test_tuning import CONFIG as SEARCH
from test_tuning import HILL, TUNE

pytestmark = [
    pytest.mark.snakemake,
    pytest.mark.skipif(not os.environ.get("SEEDBED_TEST_SLURM"), reason="SEEDBED_TEST_SLURM is not set"),
]

FREEZER = Path("/sys/fs/cgroup/freezer")
WIRED = {"id": "CartPole-v1", "wrappers": ["my_code.Tripwire"]}
PPO = {"algo": "ppo", "params": ON_POLICY}


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def on_cluster(tmp_path):
    """Gives the words that put a command inside the cluster's namespaces."""
    groups_before = set(FREEZER.glob("slurm*/**"))
    proctrack = "cgroup" if os.access(FREEZER / "tasks", os.W_OK) else "linuxproc"
    private = ["unshare", "--mount", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    holder = psutil.Popen(
        [*private, "bash", ROOT / "tests/slurm_cluster.sh", tmp_path, proctrack], stdout=subprocess.PIPE
    )
    try:
        assert select.select([holder.stdout], [], [], 60)[0] and holder.stdout.readline() == b"ready\n"
        yield lambda folder: [
            "nsenter",
            f"--target={holder.children()[0].pid}",
            "--mount",
            "--net",
            "--uts",
            "--pid",
            "env",
            f"--chdir={folder}",
        ]
    finally:
        inside = holder.children(recursive=True)
        holder.kill()
        holder.wait()
        while any(is_alive(process) for process in inside):
            time.sleep(0.1)
        for group in sorted(set(FREEZER.glob("slurm*/**")) - groups_before, reverse=True):
            with suppress(OSError):
                group.rmdir()


def jobs(project, inside):
    output = project.run(*inside, "scontrol", "--oneliner", "show", "jobs")
    return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in output.splitlines() if line.startswith("JobId")]


def test_runs_outlast_a_time_limit_and_a_cancel_and_a_crash_is_not_retried_for_ever(on_cluster):
    agents = {
        "limited": PPO | {"only": ["wired"], "resources": {"runtime": 1}},
        "cancelled": PPO
        | {"only": ["wired"], "seeds": [5], "steps": 96, "resources": {"mem_mb": 1234, "gpu": 1, "threads": 3}},
        "crashing": PPO | {"only": ["crash"], "seeds": [1], "resources": {"mem_mb": 999}},
    }
    project = Project(
        "project", TINY | {"envs": {"wired": WIRED, "crash": {"entry_point": "my_code.CrashingWalk"}}, "agents": agents}
    )
    inside = on_cluster(project.folder)
    quickly = ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"]
    with (project.folder / "output.log").open("w") as log:
        command = [*inside, "TRIPWIRE_PAUSE=0.3", "snakemake", "--profile", "profiles/slurm", *quickly]
        snakemake = subprocess.Popen(command, stdout=log, stderr=log)
    doomed = project.status()[1]["fingerprint"]
    checkpoints, deadline = project.folder / "results/.store" / doomed / "checkpoints", time.monotonic() + 200
    while not list(checkpoints.glob("*.ckpt")):
        assert snakemake.poll() is None and time.monotonic() < deadline, Path(log.name).read_text()
        time.sleep(0.3)
    [job] = [job for job in jobs(project, inside) if job.get("MinMemoryNode") == "1234M"]
    assert job["NumCPUs"] == "3" and "gpu" in job.get("TresPerJob", "") + job.get("TresPerNode", "")
    project.run(*inside, "scancel", job["JobId"])
    # Queued and resubmitted jobs must not read the config again.
    good_config = (project.folder / "config.yaml").read_text()
    (project.folder / "config.yaml").write_text("half: [edited")
    # Nor the code.
    good_code = (project.folder / "my_code.py").read_text()
    (project.folder / "my_code.py").write_text("half = [edited")

    assert snakemake.wait(600) != 0
    (project.folder / "config.yaml").write_text(good_config)
    (project.folder / "my_code.py").write_text(good_code)
    output = Path(log.name).read_text()
    assert "did not finish: RuntimeError: the simulator fell over" in output
    assert output.count('my_code.py", line') >= 1 and "limited/seed-0: resumed at step" in output
    assert trained_in(output) == ["wired/cancelled/seed-5", "wired/limited/seed-0"]
    assert "Partial results: 1 of 3 runs" in (project.results / "report.html").read_text()
    for name, seed, steps in (("limited", 0, 192), ("cancelled", 5, 96)):
        record, local = (
            project.record(f"wired/{name}/seed-{seed}"),
            train(planned(PPO, WIRED, seeds=[seed], steps=steps)),
        )
        assert record["segments"] >= 2 and record["exact"]
        assert record["weights_sha256"] == local.result().weights_sha256
    submitted = jobs(project, inside)
    assert sum(job["MinMemoryNode"] == "999M" for job in submitted) == 3
    limited = [job for job in submitted if job["TimeLimit"] == "00:01:00"]
    assert {job["MinMemoryNode"] for job in limited} == {"2000M"}
    assert "FAILED" in {job["JobState"] for job in limited}, "the trainer must leave by its own clock, before TIMEOUT"
    assert len(submitted) == 3 + 2 + len(limited), "small steps must not become cluster jobs"

    # The generic profile takes over the run that failed, and plays a game: a member and three batches of cells.
    roles = {"left": PPO | {"initial": ["my_games.rock"]}, "right": {"initial": ["my_games.rock"], "fixed": True}}
    project.configure(games={"rps": {"env": "my_games.BiasedRps", "roles": roles, "rounds": 1, "episodes": 5}})
    (project.folder / "mended").touch()
    project.run(*inside, "snakemake", "--profile", "profiles/cluster-generic", "--seconds-between-status-checks", "1")
    assert project.table("scores")["status"].tolist() == ["finished"] * 3
    assert len(jobs(project, inside)) == len(submitted) + 1 + 4
    assert (project.results / "games/rps/seed-0/members/left/round-1.zip").exists()


def test_a_search_finds_what_it_finds_in_one_process(on_cluster):
    Path("hill.py").write_text(HILL)
    config = SEARCH | {"seeds": 1, "precheck": False}
    config["agents"] = {"tuned": config["agents"]["tuned"] | {"tune": TUNE | {"budget": 2}}}
    carry_out(plan_experiment(expand(config)))
    project = Project("project", config)
    shutil.copy("hill.py", project.folder)
    inside = on_cluster(project.folder)
    quickly = ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"]
    project.run(*inside, "snakemake", "results/tiny/tables/scores.csv", "--profile", "profiles/slurm", *quickly)
    for name in ("trials.csv", "best.yaml"):
        file = Path("results/tiny/tuning/hill/tuned", name)
        assert (project.folder / file).read_text() == file.read_text()
    assert {job["JobState"] for job in jobs(project, inside)} <= {"COMPLETED", "COMPLETING"}
