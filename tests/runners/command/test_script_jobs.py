"""How a job starts, stops, resumes and judges a script."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from helpers import carry_out, points_of
from seedbed.bundle import script_command
from seedbed.cli.main import build_parser
from seedbed.cli.verify import verify
from seedbed.config.experiment import load_experiment
from seedbed.errors import UserError
from seedbed.plan.allocations import DEADLINE_VARIABLE
from seedbed.plan.graph import JobGraph
from seedbed.plan.plan import plan_experiment
from seedbed.process.fork_protocol import THREAD_VARIABLES
from seedbed.runners.command import seedbed_run, stopping
from seedbed.status import Status
from seedbed.steps.start import prepare_training, register_runs
from seedbed.steps.train import train
from seedbed.store.run import LOG, PausedError
from seedbed.store.status import run_status

# It logs ten steps. Each test adds what it does before its loop, and at each step.
SCRIPT = """
import json, os, random, signal, subprocess, sys, time

def hold():
    open(os.environ["HOLDING"], "w").close()
    time.sleep(300)

def start_workers():
    command = [sys.executable, "-c", "import signal, time; signal.signal(2, signal.SIG_IGN); time.sleep(300)"]
    pids = [subprocess.Popen(command, start_new_session=alone).pid for alone in (False, True)]
    with open(os.environ["PIDS"], "a") as file:
        print(os.getpid(), *pids, file=file)

first, loss, until = 0, 1.0, int(os.environ.get("UNTIL", 0))
{before}
is_new = not os.path.exists("progress.csv")
log = open("progress.csv", "a", buffering=1)
if is_new:
    print("env_steps,episode_return,loss,SPS", file=log)
for step in range(first + 100, 1001, 100):
    print(step, step / 10, loss, random.random(), sep=",", file=log)
    {each}
    if step == until:
        hold()
"""
LOADS = "first = json.load(open(sys.argv[-1])) if '--load' in sys.argv else 0"
SAVES = "json.dump(step, open(f'{step}.json.pt', 'w')) if step % 200 == 0 else None"
RESUMES = {"resume": "--load {checkpoint}", "checkpoints": "*.pt"}
WITH_HELPER = """
import os, random, signal, time, seedbed_run
random.seed(0)
state = seedbed_run.load() or {"step": 0}
forgotten = 0
while state["step"] < 1000:
    state["step"] += 100
    forgotten += int(os.environ.get("FORGETS", 0))
    seedbed_run.log(state["step"], episode_return=random.random() + forgotten, SPS=time.time())
    if str(state["step"]) == os.environ.get("UNTIL"):
        open(os.environ["HOLDING"], "w").close()
        while not seedbed_run.checkpoint_is_due():
            time.sleep(0.01)
        seedbed_run.save(state)
"""


@pytest.fixture(autouse=True)
def outside(tmp_path_factory, monkeypatch):
    """Has the files by which a script talks to the test. The time limit comes when the script holds."""
    folder = tmp_path_factory.mktemp("outside")
    monkeypatch.setenv("HOLDING", str(folder / "holding"))
    monkeypatch.setenv("PIDS", str(folder / "pids"))
    reason = stopping.Stopper.reason

    def when_holding(stopper):
        with suppress(FileNotFoundError):
            (folder / "holding").unlink()
            stopper.pause_at = stopper.interrupt_at = 0
        return reason(stopper)

    monkeypatch.setattr(stopping.Stopper, "reason", when_holding)
    monkeypatch.setattr(stopping, "_SECONDS_TO_LEAVE", 1.0)
    return folder


def planned_run(before="", each="", script=SCRIPT, **keys):
    Path("script.py").write_text(script.replace("{before}", before).replace("{each}", each))
    agent = {"command": [sys.executable, "script.py", "{seed}", "{steps}"]} | keys
    config = {"name": "own", "envs": ["Walk"], "steps": 1000, "seeds": 1, "agents": {"mine": agent}}
    Path("config.yaml").write_text(json.dumps(config))
    graph = JobGraph(present_plan())
    register_runs(graph)
    prepare_training(graph)
    [run] = graph.to_train.values()
    return run.stored


def present_plan():
    return plan_experiment(load_experiment([Path("config.yaml")]))


def stopped_at(run, step, error=PausedError, on_cluster=False):
    os.environ["UNTIL"] = str(step)
    with pytest.raises(error):
        train(run, on_cluster)
    del os.environ["UNTIL"]


def failure_of(run):
    with pytest.raises(UserError):
        train(run)
    status = run_status(run)
    assert status.state == Status.FAILED
    return status


def logged_steps(run):
    return points_of(run).series("loss")[0].tolist()


def living(outside):
    found = []
    for pid in (outside / "pids").read_text().split():
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE:
                found.append(int(pid))
    return found


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def started_job(run, outside):
    """The job's own process, once its script holds at step 500."""
    command = [*script_command("train"), f"--log={run.folder / LOG}", run.job_input]
    job = psutil.Popen(command, env=os.environ | {"UNTIL": "500"}, start_new_session=True)
    wait_for((outside / "holding").exists)
    (outside / "holding").unlink()
    return job


def test_output_goes_to_the_log_and_no_worker_outlasts_a_normal_end(outside, capfd):
    for name in (*THREAD_VARIABLES, "SEEDBED_USERS_THREADS"):
        os.environ.pop(name, None)
    os.environ["MKL_NUM_THREADS"] = "7"
    shown = "print('sees', repr(sys.stdin.read()), os.environ['OMP_NUM_THREADS'], os.environ['MKL_NUM_THREADS'])"
    run = planned_run(f"start_workers(); {shown}", resources={"threads": 3})
    train(run)
    assert (run.result().status, run.result().steps, run.result().exact) == (Status.FINISHED, 1000, True)
    assert "sees '' 3 7" in (run.folder / LOG).read_text() and "sees" not in capfd.readouterr().out
    assert not living(outside)


def test_a_run_that_asks_for_a_gpu_sees_one(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "11,12")
    for resources, seen in ({}, "11,12"), ({"gpu": 1}, "11"), ({"gpu": 2}, "11,12"), ({"gpu": 2, "pack": 4}, "11"):
        shutil.rmtree("results", ignore_errors=True)
        run = planned_run("print(os.environ['CUDA_VISIBLE_DEVICES'])", resources=resources)
        train(run, on_cluster=True)
        assert (run.folder / LOG).read_text().split() == [seen]


@pytest.mark.parametrize(
    ("before", "each", "cause"),
    [
        ("print('last words'); sys.exit()", "", "no score"),
        ("print('last words')", "if step == 800: sys.exit()", "step 800 of 1,000"),
        ("", "if step == 1000: raise ValueError('last words')", "code 1: ValueError: last words"),
    ],
)
def test_a_failure_says_what_is_missing(before, each, cause):
    run = planned_run(before, each)
    status = failure_of(run)
    assert cause in status.error and "last words" in status.stack and str(run.folder / LOG) in status.stack


def test_once_its_logs_can_be_read_a_failed_run_does_not_train_again(outside):
    script = SCRIPT.replace("episode_return", "gain")
    assert "gain" in failure_of(planned_run("start_workers()", script=script)).error
    run = planned_run("start_workers()", script=script, logs={"tags": {"gain": "episode/return"}})
    train(run)
    assert points_of(run).series("episode/return")[1].tolist() == list(range(10, 101, 10))
    assert len((outside / "pids").read_text().splitlines()) == 1
    assert run.result().files == ["files/progress.csv"] and "python" in run.result().versions and run.result().code


def test_a_resumed_script_that_takes_its_whole_budget_again_fails():
    run = planned_run(LOADS, SAVES, SCRIPT.replace("1001", "first + 1001"), **RESUMES)
    stopped_at(run, 500)
    assert "1,400" in failure_of(run).error
    train(run)
    assert logged_steps(run) == list(range(100, 1001, 100))


@pytest.mark.parametrize(
    ("each", "status"),
    [
        ("loss = 'nan' if step >= 500 else 1", Status.DIVERGED),
        ("loss = 'nan' if step >= 500 else 1; assert step < 600", Status.DIVERGED),
        ("assert step < 600, 'Expected parameter loc, but found invalid values:\\ntensor([[nan, nan]])'", "diverged"),
        ("loss = 'nan' if step in (300, 800, 900) else 1", Status.FINISHED),
    ],
)
def test_a_script_that_ends_on_nan_has_diverged(each, status):
    script = SCRIPT.replace('"progress.csv"', '"log.jsonl"').replace("if is_new:", "if False:")
    row = "print(json.dumps({'env_steps': step, 'episode_return': step, 'loss': float(loss)}), file=log)"
    run = planned_run("", each, script.replace('print(step, step / 10, loss, random.random(), sep=",", file=log)', row))
    train(run)
    assert run.result().status == status


def test_one_that_ignores_signals_is_killed_and_given_up_at_once(outside):
    run = planned_run("start_workers(); [signal.signal(n, lambda n, _: print('got', n)) for n in (2, 15)]")
    os.environ["UNTIL"] = "500"
    train(run, on_cluster=True)
    assert re.findall(r"got (\d+)", (run.folder / LOG).read_text()) == ["2", "15"] and not living(outside)
    assert run.marker.exists() and "cannot resume" in run_status(run).error

    del os.environ["UNTIL"]
    train(run)
    assert logged_steps(run) == list(range(100, 1001, 100)) and run.result().segments == 1


def test_a_script_is_stopped_by_its_jobs_clock():
    run = planned_run("time.sleep(300)")
    os.environ[DEADLINE_VARIABLE] = str(time.time() + 0.5)
    assert "time limit" in failure_of(run).error


def test_exit_code_0_after_a_pause_is_no_finish_and_one_that_advances_is_not_given_up():
    run = planned_run(f"{LOADS}; signal.signal(2, lambda *_: sys.exit(0))", SAVES, **RESUMES)
    for step in (100, 300, 500, 700, 1000):
        stopped_at(run, step, on_cluster=True)
        assert (run_status(run).state, run_status(run).steps) == (Status.PAUSED, step)
    train(run, on_cluster=True)
    assert logged_steps(run) == list(range(100, 1001, 100))
    # The first start left no checkpoint, and so does not count.
    assert (run.result().segments, run.result().exact) == (5, None)


def test_one_that_begins_again_in_each_job_is_given_up():
    run = planned_run(resume=True)
    stopped_at(run, 500, on_cluster=True)
    for step in (300, 400):
        stopped_at(run, step, UserError, on_cluster=True)
    os.environ["UNTIL"] = "400"
    train(run, on_cluster=True)
    assert run.marker.exists() and not run.has_ended() and "no farther" in run_status(run).error


@pytest.mark.parametrize(("step", "starts"), [(400, 3), (200, 1)])
def test_a_checkpoint_that_was_cut_short_is_set_aside(step, starts):
    run = planned_run(LOADS, f"{SAVES}; step == until and open(f'{{step}}.json.pt', 'w')", **RESUMES)
    stopped_at(run, step)
    train(run)
    assert logged_steps(run) == list(range(100, 1001, 100)) and run.result().segments == starts


def test_another_fault_at_a_resume_costs_no_checkpoint():
    run = planned_run(f"assert 'BROKEN' not in os.environ; {LOADS}; print('from', first)", SAVES, **RESUMES)
    stopped_at(run, 500)
    os.environ["BROKEN"] = "1"
    failure_of(run)
    del os.environ["BROKEN"]
    train(run)
    assert "from 400" in (run.folder / LOG).read_text()


@pytest.mark.parametrize(("forgets", "exact"), [("0", True), ("1", None)])
def test_verify_shows_whether_a_resume_was_exact(forgets, exact):
    os.environ["FORGETS"] = forgets
    shutil.copy(seedbed_run.__file__, ".")
    run = planned_run(script=WITH_HELPER)
    stopped_at(run, 500)
    carry_out(present_plan())
    record = Path("results/own/runs/Walk/mine/seed-0/run.json")
    assert (run.result().segments, json.loads(record.read_text())["exact"]) == (2, None)
    assert verify(build_parser().parse_args(["verify"])) == (0 if exact else 1)
    assert json.loads(record.read_text())["exact"] is exact
    assert "train" not in carry_out(present_plan())
    assert json.loads(record.read_text())["exact"] is exact and not Path("results/own/replaced").exists()


def test_a_script_whose_logs_stand_still_is_stalled():
    run = planned_run()
    impatient = (
        "import sys; from pathlib import Path; from seedbed.process.stalls import PATIENCE_SECONDS, Activity\n"
        "from seedbed.steps.train import StoredRun, train\n"
        "PATIENCE_SECONDS[Activity.RUNNING_SCRIPT] = 0.1\n"
        "train(StoredRun(Path(sys.argv[1])), supervised=True)"
    )
    with subprocess.Popen([sys.executable, "-c", impatient, run.folder], env=os.environ | {"UNTIL": "500"}) as job:
        try:
            wait_for(lambda: (run_status(run).state, run_status(run).steps) == (Status.STALLED, 500))
        finally:
            job.kill()


@pytest.mark.cold
def test_no_process_outlives_a_job_however_that_ends(outside):
    run = planned_run("start_workers(); signal.signal(2, signal.SIG_IGN)", resume=True)
    job = started_job(run, outside)
    assert len(living(outside)) == 3 and run_status(run).state == Status.RUNNING
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()
    wait_for(lambda: not run.is_locked())
    assert not living(outside)

    # With its keeper gone too, the workers are left to the next job.
    job = started_job(run, outside)
    script, *workers = living(outside)
    own = [each for each in psutil.Process(script).parents() if each == job or job in each.parents()]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in own:
            process.send_signal(number)
    job.wait()
    wait_for(lambda: living(outside) == workers)
    job = started_job(run, outside)
    assert len(living(outside)) == 3 and not set(workers) & set(living(outside))

    # The script would have a minute to save, but for the second Ctrl-C.
    while job.poll() is None:
        os.killpg(job.pid, signal.SIGINT)
        with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            job.wait(1.2)
    wait_for(lambda: not living(outside))
    assert run_status(run).state == Status.PAUSED and "second Ctrl-C" in (run.folder / LOG).read_text()
