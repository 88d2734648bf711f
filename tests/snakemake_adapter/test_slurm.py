"""Runs on a real SLURM that the test starts. It needs root and SEEDBED_TEST_SLURM=1; docs/development.md has more."""

import os
import re
import select
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from helpers import ON_POLICY, ROOT, TINY, Project, carry_out, planned, train, trained_in
from seedbed.config.experiment import expand
from seedbed.plan.plan import plan_experiment
from seedbed.runners.command import seedbed_run
from seedbed.store.run import StoredRun
from test_tuning import CONFIG as SEARCH
from test_tuning import HILL, TUNE
from texts import numbers_after

pytestmark = [
    pytest.mark.snakemake,
    pytest.mark.cold,
    pytest.mark.skipif(not os.environ.get("SEEDBED_TEST_SLURM"), reason="SEEDBED_TEST_SLURM is not set"),
]

FREEZER = Path("/sys/fs/cgroup/freezer")
SLOW = {"id": "CartPole-v1", "wrappers": ["my_code.Dawdling"]}
QUICKLY = ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"]
PPO = {"algo": "ppo", "params": ON_POLICY}
# On the cluster, each of its first two starts waits for the time limit.
SCRIPT = """
import os, random, sys, time
import seedbed_run

random.seed(int(sys.argv[1]))
state = seedbed_run.load() or {"step": 0, "total": 0.0}
while state["step"] < 1000:
    state["step"] += 10
    state["total"] += random.random()
    seedbed_run.log(state["step"], episode_return=state["total"], SPS=time.time())
    while "SLURM_JOB_ID" in os.environ and state["step"] in (300, 600) and not seedbed_run.checkpoint_is_due():
        time.sleep(0.1)
    if seedbed_run.checkpoint_is_due():
        seedbed_run.save(state)
"""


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


@contextmanager
def started(project, inside, *words):
    """Runs Snakemake with the SLURM profile. Gives its process, and a function that waits for a condition."""
    log = project.folder / "output.log"
    with log.open("w") as output:
        snakemake = subprocess.Popen(
            [*inside, *words, "--profile", "profiles/slurm", *QUICKLY], stdout=output, stderr=output
        )

    def until(condition):
        deadline = time.monotonic() + 400
        while not condition():
            assert snakemake.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)

    yield snakemake, until
    snakemake.wait(600)


@pytest.mark.slow
def test_packs_of_runs_and_of_scripts_outlast_their_time_limits(on_cluster):
    agent = PPO | {"resources": {"pack": 3, "runtime": 1, "mem_mb": 500, "gpu": 1}}
    script = {"command": [sys.executable, "script.py", "{seed}"], "steps": 1000, "seeds": 2, "same_env": True}
    script["resources"] = {"pack": 2, "runtime": 1, "mem_mb": 100}
    config = TINY | {"envs": {"slow": SLOW}, "agents": {"ppo": agent, "own": script}, "seeds": 6, "precheck": False}
    project = Project("project", config)
    (project.folder / "script.py").write_text(SCRIPT)
    shutil.copy(seedbed_run.__file__, project.folder)
    inside = on_cluster(project.folder)
    # One pack at a time, or a small machine would spend each job's minute on importing torch.
    project.run(*inside, "scontrol", "update", "NodeName=node2", "State=DRAIN", "Reason=test")
    runs = project.status()
    folders = [project.folder / "results/.store" / run["fingerprint"] for run in runs if run["agent"] == "ppo"]
    targets = [folder.relative_to(project.folder) / "done" for folder in folders]
    targets.append("results/tiny/runs/slow/own/seed-0/scalars.csv")
    targets.append("results/tiny/runs/slow/own/seed-1/scalars.csv")

    def packs_of_ppo():
        return [job for job in jobs(project, inside) if job["NumCPUs"] != "2" or job["MinMemoryNode"] != "200M"]

    with started(project, inside, "DAWDLING_SEEDS=0,1", "snakemake", *targets) as (snakemake, until):
        until(lambda: len(packs_of_ppo()) >= 2)
        packs = packs_of_ppo()
        assert [(job["NumCPUs"], job["MinMemoryNode"]) for job in packs] == [("3", "1500M")] * 2
        assert all(re.search(r"gpu(:1)?$", job.get("TresPerJob", "") + job.get("TresPerNode", "")) for job in packs)
        until(lambda: len(packs_of_ppo()) > 2)
        (project.folder / "hurry").touch()
    output = (project.folder / "output.log").read_text()
    assert snakemake.returncode == 0 and "slow/ppo/seed-0: resumed at step" in output, output
    assert "(time limit)" in output, "a trainer must leave by its own clock"
    for seed, folder in enumerate(folders):
        local = train(planned(PPO, SLOW, seeds=[seed])).result()
        assert StoredRun(folder).result().digest == local.digest
    assert StoredRun(folders[0]).result().segments >= 2 and StoredRun(folders[0]).result().exact

    record = project.record("slow/own/seed-0")
    assert (record["steps"], record["exact"]) == (1000, None) and record["segments"] >= 3, output
    project.run("seedbed", "verify", "--agent=own", "--all")
    assert project.record("slow/own/seed-0")["exact"] and project.record("slow/own/seed-1")["exact"]


@pytest.mark.slow
def test_a_preempted_run_moves_to_the_other_node_and_failures_stop_no_other(on_cluster):
    agents = {
        "ppo": PPO | {"seeds": [1], "steps": 800, "resources": {"pack": 2, "mem_mb": 617, "threads": 3}},
        "lost": PPO | {"only": ["slow"], "resources": {"slurm_partition": "nowhere"}},
    }
    envs = {"slow": SLOW, "crash": {"entry_point": "my_code.CrashingWalk"}}
    project = Project("project", TINY | {"envs": envs, "agents": agents})
    inside = on_cluster(project.folder)
    with started(project, inside, "DAWDLING_SEEDS=1", "snakemake") as (snakemake, until):
        until(lambda: list(project.folder.glob("results/.store/*/checkpoints/*.ckpt")))
        [first] = jobs(project, inside)
        assert (first["NumCPUs"], first["MinMemoryNode"]) == ("6", "1234M")
        # Queued and resubmitted jobs must read neither the config again, nor the code.
        good = {path: path.read_text() for path in (project.folder / "config.yaml", project.folder / "my_code.py")}
        for path in good:
            path.write_text("half: [edited")
        urgent = ["--partition=urgent", f"--nodelist={first['NodeList']}", "--cpus-per-task=6", "--wrap=sleep 600"]
        project.run(*inside, "sbatch", *urgent)
        until(lambda: len(jobs(project, inside)) > 2)
        (project.folder / "hurry").touch()
    for path, text in good.items():
        path.write_text(text)
    output = (project.folder / "output.log").read_text()
    assert snakemake.returncode != 0 and "was preempted" in output
    assert output.count("invalid partition specified: nowhere") == 1
    assert "did not finish: RuntimeError: the simulator fell over" in output and 'my_code.py", line' in output
    assert trained_in(output) == ["slow/ppo/seed-1"]
    assert numbers_after("Partial results:", (project.results / "report.html").read_text()) == [2, 3]
    record = project.record("slow/ppo/seed-1")
    assert record["segments"] == 2 and record["exact"]
    assert record["weights_sha256"] == train(planned(PPO, SLOW, seeds=[1], steps=800)).result().digest
    submitted = jobs(project, inside)
    assert submitted[0]["JobState"] == "PREEMPTED" and submitted[2]["NodeList"] != first["NodeList"]
    # The crash gets three tries beside the preempted one, and small steps are no cluster jobs.
    assert len(submitted) == 2 + 3

    # The generic profile takes over the run that failed, and plays a game: a member, and a job for each of two cells.
    roles = {"left": PPO | {"initial": ["my_games.rock"]}, "right": {"initial": ["my_games.rock"], "fixed": True}}
    agents = {"ppo": agents["ppo"]}
    game = {"env": "my_games.BiasedRps", "roles": roles, "rounds": 1, "episodes": 5}
    project.configure(agents=agents, games={"rps": game})
    (project.folder / "fixed").touch()
    generic = ["--profile", "profiles/cluster-generic", "--seconds-between-status-checks", "1"]
    project.run(*inside, "snakemake", "results/tiny/tables/scores.csv", *generic)
    assert project.table("scores")["status"].tolist() == ["finished"] * 2
    assert len(jobs(project, inside)) == len(submitted) + 1 + 3
    assert (project.results / "games/rps/seed-0/members/left/round-1.zip").exists()


@pytest.mark.slow
def test_a_search_finds_what_it_finds_in_one_process(on_cluster):
    Path("hill.py").write_text(HILL)
    config = SEARCH | {"seeds": 1, "precheck": False}
    config["agents"] = {"tuned": config["agents"]["tuned"] | {"tune": TUNE | {"budget": 2}, "resources": {"pack": 4}}}
    carry_out(plan_experiment(expand(config)))
    project = Project("project", config)
    shutil.copy("hill.py", project.folder)
    inside = on_cluster(project.folder)
    # Snakemake is itself a job.
    command = shlex.join(["snakemake", "results/tiny/tables/scores.csv", "--profile", "profiles/slurm", *QUICKLY])
    project.run(*inside, "sbatch", "--wait", "--cpus-per-task=2", "--mem=4G", f"--wrap={command}")
    for name in ("trials.csv", "best.yaml"):
        file = Path("results/tiny/tuning/hill/tuned", name)
        assert (project.folder / file).read_text() == file.read_text()
    assert {job["JobState"] for job in jobs(project, inside)} <= {"COMPLETED", "COMPLETING"}
