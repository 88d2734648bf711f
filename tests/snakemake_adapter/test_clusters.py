"""What Seedbed submits, and what it does when a scheduler refuses, forgets or preempts. SLURM's commands are mocks."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from helpers import ON_POLICY, ROOT, TINY, Project
from mock_slurm import MockSlurm
from seedbed.snakemake_adapter.refusals import Refusal, kind_of_refusal

PPO = {"algo": "ppo", "params": ON_POLICY}
POLICY = (
    "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit, size limits)"
)
LIMIT = f"sbatch: error: QOSMaxSubmitJobPerUserLimit\n{POLICY}"
FAILED = "sbatch: error: Batch job submission failed:"
TRANSIENT = [
    "Zero Bytes were transmitted or received",
    "Rate limit exceeded, please retry momentarily",
    "MaxJobCount limit reached",
    "Unexpected message received",
    "Slurm backup controller in standby mode",
    "Controller is in standby mode, try a different controller",
    "Socket timed out on send/recv operation",
]
QUICKLY = {
    "slurm": ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"],
    "cluster-generic": ["--seconds-between-status-checks", "1"],
}


@pytest.fixture
def slurm(tmp_path):
    return MockSlurm(tmp_path / "scheduler")


def project_of(agents, **keys):
    return Project("project", TINY | {"precheck": False, "agents": agents} | keys)


@contextmanager
def submitting(project, slurm, *flags, profile="slurm"):
    """Runs Snakemake. Gives its process, and a function that waits for a condition."""
    log = project.folder / "output.log"
    command = ["snakemake", "--profile", f"profiles/{profile}", *QUICKLY[profile], *flags]
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=project.folder, env=slurm.environment(), stdout=output, stderr=output)

    def until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)

    try:
        yield process, until
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in log.read_text(), log.read_text()


def said(project):
    return (project.folder / "output.log").read_text()


def allocation_of(project, job):
    return json.loads((project.folder / re.search(r"SEEDBED_ALLOCATION=(\S+)", " ".join(job.words))[1]).read_text())


def agents_in(project, job):
    requests = [project.folder / member["input"] for member in allocation_of(project, job)["members"]]
    return [json.loads(request.read_text())["options"]["agent"] for request in requests]


@pytest.mark.parametrize(
    ("message", "was_accepted", "expected"),
    [
        (LIMIT, False, Refusal.USER_LIMIT),
        (POLICY, False, Refusal.USER_LIMIT),
        ("qsub: would exceed queue generic's per-user limit", False, Refusal.USER_LIMIT),
        (f"sbatch: error: AssocGrpSubmitJobsLimit\n{POLICY}", False, Refusal.SHARED_LIMIT),
        (f"sbatch: error: MaxSubmitJobsPerAccount\n{POLICY}", False, Refusal.SHARED_LIMIT),
        ("our site's own words", True, Refusal.SHARED_LIMIT),
        (f"sbatch: error: QOSMaxWallDurationPerJobLimit\n{POLICY}", True, Refusal.LASTING),
        (f"sbatch: error: MaxGRESPerAccount\n{POLICY}", True, Refusal.LASTING),
        (f"sbatch: error: MaxCpuPerAccount\n{POLICY}", False, Refusal.LASTING),
        ("sbatch: error: invalid partition specified: gpus", False, Refusal.LASTING),
        *((f"{FAILED} {words}", False, Refusal.TRANSIENT) for words in TRANSIENT),
    ],
)
def test_a_full_queue_is_told_from_a_wrong_request(message, was_accepted, expected):
    assert kind_of_refusal(message, was_accepted) == expected


@pytest.mark.snakemake
def test_a_busy_scheduler_is_waited_for_and_a_limit_that_no_job_fills_is_not(slurm):
    project = project_of({"ppo": PPO}, seeds=2)
    slurm.refuse(f"{FAILED} {TRANSIENT[0]}")
    with submitting(project, slurm) as (process, until):
        until(lambda: TRANSIENT[0] in said(project))
        slurm.accept()
        until(lambda: len(slurm.jobs()) == 2)
        # So a site answers a job without an account.
        slurm.refuse(f"sbatch: error: AssocMaxSubmitJobLimit\n{POLICY}")
        for job in slurm.jobs():
            job.end("FAILED")
        assert process.wait(120) == 1
    assert len(slurm.jobs()) == 2 and said(project).count("`slurm_account`") == 1


@pytest.mark.snakemake
@pytest.mark.parametrize("profile", QUICKLY)
def test_jobs_on_another_cluster_are_watched_and_cancelled_there(slurm, profile):
    project = project_of({"ppo": PPO | {"resources": {"clusters": "far"}}}, seeds=2)
    generic = project.folder / "profiles/cluster-generic/config.yaml"
    generic.write_text(generic.read_text().replace("--parsable", "--parsable --clusters={resources.clusters}"))
    # Ctrl-C comes while this runs on the login node, and is waited for.
    with (project.folder / "Snakefile").open("a") as file:
        file.write('\nrule mine:\n    localrule: True\n    shell: "until [ -e go ]; do sleep 0.2; done; sleep 2"\n')
    with submitting(project, slurm, "all", "mine", profile=profile) as (process, until):
        until(lambda: len(slurm.jobs()) == 2)
        slurm.jobs()[0].end("FAILED")
        until(lambda: len(slurm.jobs()) >= 3)
        time.sleep(3)
        assert [job.state for job in slurm.jobs()] == ["FAILED", "RUNNING", "RUNNING"]
        (project.folder / "go").touch()
        process.send_signal(signal.SIGINT)
        process.wait(60)
    assert [job.state for job in slurm.jobs()] == ["FAILED", "CANCELLED", "CANCELLED"]


@pytest.mark.snakemake
def test_profiles_that_name_no_plugin_of_ours_still_get_packs_and_stop_on_sigterm(slurm):
    project = project_of({"ppo": PPO | {"resources": {"pack": 2}}}, seeds=6)
    shutil.copytree(ROOT / "workflow/seedbed/migrations/released/format-2", project.folder, dirs_exist_ok=True)
    with submitting(project, slurm, "--jobs", "2") as (process, until):
        until(lambda: len(slurm.jobs()) == 2)
        assert [agents_in(project, job) for job in slurm.jobs()] == [["ppo", "ppo"]] * 2
        process.terminate()
        for job in slurm.jobs():
            job.end("FAILED")
        assert process.wait(120) == 1
    assert len(slurm.jobs()) == 2 and said(project).endswith("Stopped. The same command carries on.\n")


@pytest.mark.snakemake
@pytest.mark.parametrize("profile", QUICKLY)
def test_at_a_submit_limit_jobs_go_on_and_the_rest_follow_also_after_a_restart(slurm, profile):
    project = project_of({"ppo": PPO}, seeds=4)
    slurm.refuse(LIMIT, from_jobs=2)
    with submitting(project, slurm, profile=profile) as (_, until):
        until(lambda: "QOSMaxSubmitJobPerUserLimit" in said(project))
        time.sleep(2)
        assert [job.state for job in slurm.jobs()] == ["RUNNING"] * 2
        assert [name for _, name in slurm.calls()].count("sbatch") <= 4

    # The login node has gone away. Started again, the command gives the room to the runs that have no job.
    slurm.refuse(LIMIT, from_jobs=3)
    with submitting(project, slurm, profile=profile) as (process, until):
        until(lambda: "QOSMaxSubmitJobPerUserLimit" in said(project))
        slurm.refuse(LIMIT, from_jobs=10)
        until(lambda: len(slurm.jobs()) == 4)
        runs = [allocation_of(project, job)["members"][0]["input"] for job in slurm.jobs()]
        assert len(set(runs)) == 4 and said(project).count("QOSMax") == 1

        slurm.jobs()[0].end("PREEMPTED")
        slurm.jobs()[1].state_file.write_text("")  # SLURM has forgotten it.
        until(lambda: len(slurm.jobs()) == 6)
        assert {allocation_of(project, job)["members"][0]["input"] for job in slurm.jobs()[4:]} == set(runs[:2])
        process.send_signal(signal.SIGINT)
        process.wait(60)
    assert [job.state for job in slurm.jobs()[2:]] == ["CANCELLED"] * 4


@pytest.mark.snakemake
def test_each_agent_gets_what_it_asks_for_and_a_refused_one_stops_no_other(slurm):
    asked = {
        "per_cpu": {"mem_mb_per_cpu": 500, "threads": 2},
        "whole": {"mem_mb": 16000, "runtime": "2h"},
        "in_words": {"mem": "3GB"},
        "plain": {},
        "packed": {"pack": 3, "gpu": 1, "threads": 2},
        "wrong": {"slurm_account": "chemistry"},
    }
    agents = {
        name: PPO | {"resources": own, "seeds": 4 if name in ("packed", "wrong") else 1, "steps": 64 + number}
        for number, (name, own) in enumerate(asked.items())
    }
    project = project_of(agents)
    with submitting(project, slurm, "--slurm-array-jobs", "train", "--slurm-qos", "long") as (process, until):
        until(lambda: len(slurm.jobs()) == 6 and "chemistry" in said(project))
        options = ("--mem", "--mem-per-cpu", "-t", "--cpus-per-task", "--gpus")
        assert {(*agents_in(project, job), *map(job.option, options)) for job in slurm.jobs()} == {
            ("per_cpu", None, "500", "240", "2", None),
            ("whole", "16000", None, "120", "1", None),
            ("in_words", "3000", None, "240", "1", None),
            ("plain", "2000", None, "240", "1", None),
            ("packed", "packed", "packed", "6000", None, "240", "6", "1"),
            ("packed", "2000", None, "240", "2", "1"),
        }
        assert {allocation_of(project, job)["runtime_minutes"] for job in slurm.jobs()} == {120, 240}
        assert {job.option("--qos") for job in slurm.jobs()} == {"long"}
        assert said(project).count("The given account chemistry appears to be invalid") == 1

        # Jobs that die before Seedbed starts are not submitted for ever.
        def fail_all():
            for job in slurm.jobs():
                job.end("FAILED")
            return process.poll() is not None

        until(fail_all)
    assert process.returncode == 1 and said(project).count("keep failing before Seedbed") == 8
    assert [job.option("--mem") for job in slurm.jobs()].count("16000") == 5


@pytest.mark.snakemake
def test_a_job_of_another_scheduler_checkpoints_before_the_profiles_time_limit(slurm):
    envs = {"wired": {"id": "CartPole-v1", "wrappers": ["my_code.Tripwire"]}}
    project = project_of({"ppo": PPO}, envs=envs, steps=10_000)
    profile = project.folder / "profiles/cluster-generic/config.yaml"
    settings = yaml.safe_load(profile.read_text())
    profile.write_text(yaml.safe_dump(settings | {"default-resources": {"mem_mb": 500, "runtime": 7, "gpu": 0}}))
    with submitting(project, slurm, profile="cluster-generic") as (_, until):
        until(slurm.jobs)
    [job] = slurm.jobs()
    allocation = allocation_of(project, job)
    assert allocation["runtime_minutes"] == 7
    # The same job, with so little time that it is up after the first update.
    [file] = project.folder.glob(".snakemake/seedbed-allocations/*.json")
    file.write_text(json.dumps(allocation | {"runtime_minutes": 0.1}))
    ran = subprocess.run(["sh", "-c", job.words[-1]], capture_output=True, text=True, env=os.environ, timeout=200)
    assert ran.returncode == 1 and "(time limit)" in ran.stdout + ran.stderr
    assert list(Path(project.folder, allocation["members"][0]["output"]).parent.glob("checkpoints/*.ckpt"))


# Its environments are the tests' own Python. They lack Box2D, unless their file lists it.
CONDA = """#!/bin/bash
set -eu
case "$*" in
  --version) echo conda 25.1.0 ;;
  info*) echo "{\\"conda_prefix\\": \\"$(dirname "$(dirname "$0")")\\", \\"platform\\": \\"linux-64\\"}" ;;
  config*) echo '{"get": {"channel_priority": "strict"}}' ;;
  *create*)
    file=${@: -3:1} prefix=${@: -1}
    mkdir "$prefix"
    grep -q box2d "$file" || echo 'raise ImportError("no Box2D")' > "$prefix/Box2D.py" ;;
esac
"""


@pytest.mark.snakemake
@pytest.mark.slow
def test_with_conda_the_precheck_runs_in_the_environment_of_the_folders_own_file(monkeypatch):
    for name, text in (("conda", CONDA), ("activate", 'export PYTHONPATH="$1:$PYTHONPATH"')):
        Path("conda/bin").mkdir(parents=True, exist_ok=True)
        Path("conda/bin", name).write_text(text)
        Path("conda/bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('conda/bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    project = Project("project", TINY | {"envs": ["LunarLander-v3"]})
    output = project.snakemake("--sdm", "conda", ok=False)
    assert "envs.LunarLander-v3" in output and "conda environment of envs/seedbed.yaml" in output
    assert not list(project.folder.glob("results/.store/*/spec.json"))

    with (project.folder / "envs/seedbed.yaml").open("a") as file:
        file.write("      - box2d\n")
    project.snakemake("results/tiny/runs/LunarLander-v3/ppo/seed-0/run.json", "--sdm", "conda")
    assert project.record("LunarLander-v3/ppo/seed-0")["status"] == "finished"
    assert len(list(project.folder.glob(".snakemake/conda/*/"))) == 2
