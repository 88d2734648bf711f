"""Jobs that have no work are finished by the adapter, and are no runs in the view."""

import json
import logging
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from snakemake.settings.types import OutputSettings
from snakemake_interface_logger_plugins.common import LogEvent

from seedbed.snakemake_adapter.adapter import JOB_SKIPPED
from seedbed.snakemake_adapter.log_handler import ProgressLogHandler
from seedbed.terminal.job_counter import JobCounter
from seedbed.terminal.tasks import Task
from seedbed.terminal.view import progress_line

SLOTS = 40
# Only slot 7 has work, which is known once `decide` has run. It fails if idle jobs have waited for its core.
SNAKEFILE = f"""
from pathlib import Path
from seedbed.snakemake_adapter.adapter import Snakemake

def is_idle(output):
    with open("asked", "a") as asked:
        print(output, file=asked)
    if output == config.get("unreadable"):
        raise OSError("cannot read the decision")
    return output.startswith(("slots/", "after/")) and output != Path("decision").read_text().strip()

adapter = Snakemake(workflow)
if adapter.is_main_process:
    adapter.steer_jobs(is_idle)

rule all:
    input: expand("after/{{n}}", n=range({SLOTS}))

rule decide:
    output: "decision"
    localrule: True
    shell: "echo slots/7 > {{output}}"

rule slot:
    input: "decision"
    output: "slots/{{n}}"
    log: "logs/{{n}}"
    shell: "test -e after/0; echo {{output}} >> ran; echo trained > {{output}}"

rule after:
    input: "slots/{{n}}"
    output: "after/{{n}}"
    shell: "echo {{output}} >> ran; touch {{output}}"
"""


def snakemake(*arguments):
    Path("Snakefile").write_text(SNAKEFILE)
    command = ["snakemake", "--scheduler", "greedy", "--cores", "1", *arguments]
    ran = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300)
    assert ran.returncode == 0, ran.stdout
    return ran.stdout


def lines_of(file):
    return Path(file).read_text().splitlines()


@pytest.mark.snakemake
def test_idle_jobs_are_finished_with_no_process_and_as_snakemake_finishes_any_job():
    output = snakemake()
    assert lines_of("ran") == ["slots/7"]
    assert {path.name: path.read_text() for path in Path("slots").iterdir() if path.read_text()} == {"7": "trained\n"}
    assert len(lines_of("asked")) == len(set(lines_of("asked"))) == 2 * SLOTS + 1
    assert output.count("has no work") == 2 * SLOTS - 1
    assert output.count("(Rule: slot)") == SLOTS
    assert f"{2 * SLOTS + 2} of {2 * SLOTS + 2} steps (100%) done" in output
    records = [json.loads(path.read_text()) for path in Path(".snakemake/metadata").iterdir()]
    assert [record["incomplete"] for record in records] == [False] * (2 * SLOTS + 1)
    assert list(Path(".snakemake/incomplete").iterdir()) == []
    again = snakemake()
    assert "Nothing to be done" in again and "metadata" not in again


@pytest.mark.snakemake
def test_idle_jobs_are_not_submitted_and_do_not_count_against_the_rate():
    Path("submit.sh").write_text('echo "$1" >> submitted; bash "$2" > job.log 2>&1; echo 1')
    cluster = ["--executor", "cluster-generic", "--cluster-generic-submit-cmd", "bash submit.sh {output}"]
    output = snakemake(
        *cluster, "--jobs", "1", "--max-jobs-per-timespan", "3/2s", "--seconds-between-status-checks", "1"
    )
    assert lines_of("submitted") == lines_of("ran") == ["slots/7"]
    assert len(list(Path("after").iterdir())) == SLOTS
    assert "rate limit" not in output


@pytest.mark.snakemake
def test_a_dry_run_skips_nothing_and_a_job_in_doubt_runs():
    snakemake("-n")
    assert not Path("asked").exists() and not Path("slots").exists()
    snakemake("--config", "unreadable=slots/3")
    assert sorted(lines_of("ran")) == ["slots/3", "slots/7"]


def slot(name):
    return Task(name, ("env", "agent"), link=Path(name), is_optional=True)


def test_a_skipped_run_leaves_the_counts_and_the_time_left():
    clock = SimpleNamespace(now=0.0)
    tasks = [slot(f"seed-{seed}") for seed in range(6)]
    tracker = JobCounter(tasks, lambda: clock.now)
    tracker.start(0, tasks[0], is_local=True)
    tracker.look()
    clock.now = 10.0
    tracker.end(0, succeeded=True)
    assert progress_line(tracker.look()) == "1 of up to 6 runs done; 16% after 10 s, up to 50 s left"
    tracker.start(1, tasks[1], is_local=True)
    for task in tasks[2:]:
        tracker.skip(task)
    assert progress_line(tracker.look()) == "1 of 2 runs done, 1 starting; 50% after 10 s, about 10 s left"


def test_the_terminal_says_nothing_of_a_skipped_job(capsys):
    tasks = {name: slot(name) for name in ("a", "b")}
    snakemake = SimpleNamespace(output_settings=OutputSettings(), outputs_to_make=lambda: tasks)
    handler = ProgressLogHandler(snakemake, logging.StreamHandler())
    handler.tasks = SimpleNamespace(of=tasks.get)
    for fields in (
        {"event": LogEvent.RUN_INFO},
        {"event": JOB_SKIPPED, "jobid": 1, "output": "a", "msg": "Job 1 has no work"},
        {"event": LogEvent.JOB_INFO, "jobid": 1, "output": ["a"], "log": ["a.log"], "local": False},
        {"event": LogEvent.JOB_FINISHED, "job_id": 1},
    ):
        handler.emit(logging.makeLogRecord(fields))
    overview = handler._tracker.look()
    handler.close_view()
    assert (overview.total, overview.ended, overview.jobs) == (1, 0, {})
    assert tuple(capsys.readouterr()) == ("Training up to 2 runs.\n", "")
