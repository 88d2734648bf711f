"""Looking at an experiment changes nothing, and two commands never mix their plans."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from event_files import series, write
from helpers import ON_POLICY, TINY, Project, files_of
from texts import numbers_after

pytestmark = pytest.mark.snakemake

FAST = {"algo": "ppo", "engine": "fast", "params": ON_POLICY}
TABLES = "results/tiny/tables/scores.csv"


def test_no_command_that_only_reads_changes_a_file():
    roles = {"left": FAST, "right": {"initial": ["random"], "fixed": True}}
    game = {"env": "my_games.BiasedRps", "roles": roles, "rounds": 1, "episodes": 2}
    project = Project(".", TINY | {"steps": 32, "agents": {"ppo": FAST}, "games": {"rps": game}, "precheck": False})
    project.carry_out(draw=True)
    before = files_of("results")
    for command in (["snakemake", flag] for flag in ("-n", "--dag", "--lint", "--summary")):
        project.run(*command, "--config", "steps=999")
    assert "steps: 32 -> 999" in project.run("seedbed", "status", "--config", "steps=999")
    assert files_of("results") == before
    assert "Nothing to delete" in project.run("seedbed", "clean", "--config", "steps=999")
    assert "Nothing to be done" in project.snakemake()


@contextmanager
def held_command(project):
    """A `snakemake` whose trainers wait at their first step until the block ends."""
    Path("hold").touch()
    with Path("Snakefile").open("a") as file:
        file.write('\nimport os\nwith open("pids", "a") as pids:\n    print(os.getpid(), file=pids)\n')
    with subprocess.Popen(
        ["snakemake", TABLES], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as command:
        try:
            while not Path("holding").exists():
                assert command.poll() is None, command.stdout.read()
                time.sleep(0.1)
            # That of Snakemake itself, where `pid` is its stand-in's.
            command.own_pid = int(Path("pids").read_text().split()[0])
            yield command
        finally:
            Path("hold").unlink()
            command.output = command.stdout.read()


@pytest.fixture
def project():
    return Project(
        ".", TINY | {"steps": 32, "precheck": False, "agents": {"ppo": FAST | {"writers": "my_code.Holder"}}}
    )


def test_other_commands_leave_a_running_one_its_plan(project):
    with held_command(project.configure(seeds=3)) as first:
        project.snakemake("-n", "--config", "seeds=1")
        for command in (["snakemake"], ["seedbed", "report", "--partial"]):
            refusal = project.run(*command, "--config", "seeds=1", ok=False)
            assert f"is in use by `snakemake {TABLES}` (process {first.own_pid} on" in refusal
            assert "Traceback" not in refusal
        assert numbers_after("Partial results:", project.run("seedbed", "report", "--partial")) == [3, 3]
        same = subprocess.Popen(["snakemake", TABLES], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        next(line for line in same.stdout if "waiting for it" in line)
    assert first.returncode == 0, first.output
    assert "Nothing to be done" in same.communicate()[0]
    assert project.table("scores")[["seed", "status"]].to_numpy().tolist() == [[n, "finished"] for n in range(3)]


def test_a_killed_command_leaves_no_lock(project):
    write("logs/1", series([7], ["eval/mean_reward"]))
    with held_command(project) as first:
        os.kill(first.own_pid, signal.SIGKILL)
        first.wait()
        # Its trainer lives on, and must not hold the experiment.
        project.configure(agents={}, imports=[{"path": "logs", "env": "e", "agent": "a"}]).snakemake(TABLES)
    assert project.table("scores")["score"].tolist() == [7]
