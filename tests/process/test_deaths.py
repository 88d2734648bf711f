"""Trainers that die, hang or stall."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from helpers import ON_POLICY, TINY, Project, outcome, train
from seedbed.bundle import script_command
from seedbed.cli.main import main
from seedbed.config.experiment import expand
from seedbed.failures import describe_exit, memory_kills
from seedbed.plan.plan import plan_experiment
from seedbed.process.stalls import StallWatch
from seedbed.store.run import StoredRun
from seedbed.store.status import run_status
from seedbed.watchdog import Activity, ping

FRAGILE = '''
import ctypes, os, resource, signal, subprocess, sys, time
from pathlib import Path

import gymnasium as gym
from stable_baselines3.common.callbacks import BaseCallback


def meet_fate(place):
    """Runs the code in the file `fate-PLACE`, in the first process that comes by."""
    try:
        taken = Path(f"fate-{place}").rename("met")
    except FileNotFoundError:
        return
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    exec(taken.read_text())


class Fragile(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        meet_fate("build")

    def step(self, action):
        if any(Path("results/.store").glob("*/result.json")):
            meet_fate("evaluation")
        elif any(Path("results/.store").glob("*/checkpoints/*.ckpt")):
            meet_fate("step")
        return super().step(action)


class FragileCallback(BaseCallback):
    def _on_step(self):
        if self.num_timesteps > 40:
            meet_fate("step")
        return True
'''
SEGFAULT = "ctypes.string_at(0)"
KILL = "os.kill(os.getpid(), signal.SIGKILL)"
# It holds the GIL, and no signal wakes it.
HANG = """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
Path("hung").touch()
while True: ctypes.PyDLL(None).sleep(1000)
"""
WORKERS = {"vec_env": "subprocess", "n_envs": 2}
SCRIPT = script_command("train")
IMPATIENT_SCRIPT = [
    sys.executable,
    "-c",
    "import runpy; from seedbed.process.stalls import PATIENCE_SECONDS, Activity;"
    f"PATIENCE_SECONDS[Activity.STEPPING_ENVS] = 0.5; runpy.run_path({SCRIPT[-1]!r}, run_name='__main__')",
]


class Doomed:
    """An experiment of one run, in the working directory, whose env runs the code `fate` once."""

    def __init__(self, fate, place="step", agent=None):
        Path("fragile.py").write_text(FRAGILE)
        envs = {"CartPole-v1": {"wrappers": ["fragile.Fragile"]}}
        config = TINY | {"envs": envs, "agents": {"ppo": {"params": ON_POLICY} | (agent or {})}}
        self.project = Project(".", config)
        [self.planned] = plan_experiment(expand(config)).trained
        self.run = StoredRun.create(Path("results/.store"), self.planned.spec, self.planned.options)
        self.log = self.run.folder / "train.log"
        Path(f"fate-{place}").write_text(fate)

    def job(self, *flags, **options):
        return self.project.run(*SCRIPT, *flags, "--log", self.log, self.run.folder, **options)

    @contextmanager
    def hung_job(self, script=SCRIPT):
        command = [*script, "--log", self.log, self.run.folder]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as job:
            try:
                wait_until(lambda: Path("hung").exists() or job.poll() is not None)
                yield job
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(job.pid, signal.SIGKILL)


@pytest.fixture
def status(capsys, monkeypatch):
    """Gives what `seedbed status` prints."""

    def printed(*flags):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["seedbed", "status", *flags])
        with pytest.raises(SystemExit):
            main()
        return capsys.readouterr().out

    return printed


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("fate", "agent", "cause", "has_stack"),
    [
        (SEGFAULT, None, "the trainer died of signal 11 (Segmentation fault", True),
        (KILL, None, "the trainer was killed (SIGKILL)", False),
        ("sys.exit(0)", None, "sys.exit(0) was called", True),
        ("os._exit(0)", None, "the trainer exited with code 0 before its work was done", False),
        ("1 / 0", WORKERS, ": ZeroDivisionError: division by zero", True),
        (SEGFAULT, WORKERS, " died of signal 11 (Segmentation fault", True),
    ],
    ids=["segfault", "kill", "sys.exit", "os._exit", "worker's exception", "worker's segfault"],
)
def test_a_death_shows_as_failed_and_the_run_resumes(fate, agent, cause, has_stack, status):
    doomed = Doomed(fate, agent=agent)
    output = doomed.job(ok=False)
    [row] = json.loads(status("--json"))
    assert (row["state"], row["steps"]) == ("failed", 32) and not doomed.run.marker.exists()
    assert row["error"].startswith("subprocess env") == (agent is WORKERS)
    for text in (output, doomed.log.read_text(), status(), f"{row['error']}\n{row['stack']}"):
        assert cause in text
        assert ("in meet_fate" in text) == has_stack
    if agent is None:
        resumed = train(doomed.planned, "results/.store")
        assert resumed.result().segments == 2
        assert outcome(resumed) == outcome(train(doomed.planned, "unbroken"))


def test_a_dead_trainer_leaves_no_process_of_its_env():
    simulator = "Path('pid').write_text(str(subprocess.Popen(['sleep', '1000'], start_new_session=True).pid))"
    Doomed(f"{simulator}; {SEGFAULT}", "build").job(ok=False)
    wait_until(lambda: is_gone(int(Path("pid").read_text())))


def test_a_cluster_job_that_keeps_dying_is_given_up_at_the_third_attempt():
    doomed = Doomed(SEGFAULT, "build")
    for is_last in (False, False, True):
        Path("fate-build").write_text(SEGFAULT)
        assert "Segmentation fault" in doomed.job("--on-cluster", ok=is_last)
        assert doomed.run.marker.exists() == is_last
    assert run_status(doomed.run).state == "failed"


def test_ctrl_c_ends_a_final_evaluation_that_hangs():
    doomed = Doomed(HANG, "evaluation")
    with doomed.hung_job() as job:
        output = press_ctrl_c_until_it_ends(job)
    assert job.returncode == 130 and "Traceback" not in output and run_status(doomed.run).state == "finished"


def test_a_second_ctrl_c_ends_a_trainer_that_hangs_while_it_builds():
    doomed = Doomed(HANG, "build")
    with doomed.hung_job() as job:
        output = press_ctrl_c_until_it_ends(job)
    assert job.returncode == 1 and "ended by a second Ctrl-C" in output and "in meet_fate" in output
    assert run_status(doomed.run).state == "paused"


def press_ctrl_c_until_it_ends(job):
    while True:
        os.killpg(job.pid, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            return job.communicate(timeout=1.5)[1]


def test_a_hung_worker_shows_as_stalled_and_a_second_ctrl_c_ends_it(status):
    doomed = Doomed(HANG, agent=WORKERS)
    with doomed.hung_job(IMPATIENT_SCRIPT) as job:
        wait_until(lambda: run_status(doomed.run).state == "stalled")
        [row] = json.loads(status("--json"))
        assert row["state"] == "stalled" and row["stalled_seconds"] > 0.5
        assert "stalled for " in status() and "1 runs: 1 stalled" in status()
        below = psutil.Process(job.pid).children(recursive=True)
        output = press_ctrl_c_until_it_ends(job)
        assert len(below) >= 3
        wait_until(lambda: all(is_gone(process.pid) for process in below))
    assert "The trainer:" in output and "A subprocess env:" in output and "in meet_fate" in doomed.log.read_text()
    [row] = json.loads(status("--json"))
    assert (row["state"], row["steps"], row["stalled_seconds"]) == ("paused", 32, None)
    assert "in meet_fate" in row["stack"]


def test_one_ctrl_c_that_arrives_twice_checkpoints_and_pauses():
    twice = "os.killpg(0, signal.SIGINT); time.sleep(0.05); os.kill(os.getppid(), signal.SIGINT); time.sleep(2)"
    doomed = Doomed(twice)
    assert "(SIGINT)" in doomed.job(ok=False, start_new_session=True)
    assert (run_status(doomed.run).state, doomed.run.checkpoint_step()) == ("paused", 48)


def test_a_kill_of_the_whole_job_leaves_the_run_paused():
    doomed = Doomed("os.killpg(0, signal.SIGKILL)")
    doomed.job(ok=False, start_new_session=True)
    wait_until(lambda: not doomed.run.is_locked())
    assert run_status(doomed.run).state == "paused"


def test_a_breakpoint_in_an_env_reads_the_jobs_input():
    doomed = Doomed("breakpoint(); pass")
    assert "(Pdb) 42" in doomed.job(input="p 6 * 7\ncontinue\n")
    assert run_status(doomed.run).state == "finished"


@pytest.mark.snakemake
def test_a_member_of_a_game_that_dies_shows_as_failed():
    roles = {
        "left": {"algo": "ppo", "params": ON_POLICY, "callbacks": ["fragile.FragileCallback"]},
        "right": {"initial": ["my_games.rock"], "fixed": True},
    }
    game = {"env": "my_games.BiasedRps", "roles": roles, "rounds": 1, "steps": 64, "episodes": 5}
    config = {key: TINY[key] for key in ("name", "seeds", "evaluation", "checkpoint")}
    project = Project(".", config | {"games": {"game": game}, "precheck": False})
    Path("fragile.py").write_text(FRAGILE)
    Path("fate-step").write_text(SEGFAULT)
    output = project.snakemake(ok=False)
    [row] = [row for row in project.status() if row["state"] == "failed"]
    [log] = Path("results/.store").glob("*/train.log")
    for text in (output, log.read_text(), row["stack"]):
        assert "Segmentation fault" in text and "in meet_fate" in text


def test_only_what_lasts_unusually_long_is_a_stall():
    run = Doomed("").run
    watch = StallWatch(run, "run", now=0)

    def stalled_seconds(now):
        watch.poll(now)
        return run_status(run).stalled_seconds

    with run.locked():
        for activity, start, end, expected in [
            (Activity.RESTORING, 0, 2000, None),
            (Activity.OTHER, 2000, 2500, None),
            (Activity.STEPPING_ENVS, 2500, 2560, 60),
            # The step before has shown that this env is slow.
            (Activity.STEPPING_ENVS, 2560, 2660, None),
            (Activity.OTHER, 2660, 4000, 1340),
        ]:
            ping(activity)
            assert (stalled_seconds(start), stalled_seconds(end)) == (None, expected)
    assert run_status(run).state == "pending", "the note of a job that is gone counts for nothing"


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/7\n", "job/7/memory.events"), ("4:memory:/job/7\n1:cpu:/\n0::/\n", "memory/job/7/memory.oom_control")],
)
def test_the_cgroup_confirms_a_kill_for_memory(membership, file, tmp_path, monkeypatch):
    Path("cgroup").write_text(membership)
    assert memory_kills(Path("cgroup"), tmp_path) is None
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text("oom_kill_disable 0\noom_kill 3\n")
    monkeypatch.setattr("seedbed.failures.memory_kills", lambda: memory_kills(Path("cgroup"), tmp_path))
    assert "was killed for lack of memory" in describe_exit(-signal.SIGKILL, 2)
    assert "counts no such kill" in describe_exit(-signal.SIGKILL, 3)
    assert "most likely for lack of memory" in describe_exit(-signal.SIGKILL, None)
