"""What a `snakemake` command shows and leaves, when all goes well and when it does not."""

import json
import logging
import os
import re
import select
import signal
import subprocess
import termios
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from rich.console import Console
from snakemake.settings.types import OutputSettings
from snakemake_interface_logger_plugins.common import LogEvent

from helpers import ROOT, TINY, Project, planned, stored, trained_in
from seedbed.results.conclusion import Conclusion
from seedbed.runners import progress
from seedbed.store.state import LiveProgress, Stall
from seedbed.store.status import run_status
from seedbed.terminal import job_counter
from seedbed.terminal.ending import conclusion_text
from seedbed.terminal.heartbeat import Heartbeat
from seedbed.terminal.job_counter import JobCounter
from seedbed.terminal.progress import CommandProgress
from seedbed.terminal.tasks import Task
from seedbed.terminal.view import frame, progress_line
from snakemake_logger_plugin_seedbed import LogHandler
from texts import numbers_after, numbers_in

ENVS = """
import os, signal
from pathlib import Path
from gymnasium.envs.classic_control import CartPoleEnv

class Broken(CartPoleEnv):
    def step(self, action):
        config = Path("config.yaml")
        config.write_text(config.read_text() + "\\nan edit: [that is no YAML")
        raise RuntimeError("the simulator broke")

class Interrupting(CartPoleEnv):
    def step(self, action):
        if not Path("interrupted").exists():
            Path("interrupted").touch()
            os.killpg(os.getsid(0), signal.SIGINT)
        return super().step(action)

class Curious(CartPoleEnv):
    def step(self, action):
        if self.np_random_seed == 0 and not Path("asked").exists():
            Path("asked").touch()
            print("a line of [bold]the env")
            secret = 6
            breakpoint()
            print("printed by an orphan")
            os.write(1, b"written by an orphan\\n")
        return super().step(action)
"""

# As `sitecustomize`, it presses Ctrl-C while a job's script imports its libraries.
EARLY_CTRL_C = """
import os, signal, sys, time

def press(event, arguments):
    if event == "socket.connect" or (event == "import" and arguments[0] == "pydantic"):
        os.killpg(os.getsid(0), signal.SIGINT)
        time.sleep(60)

if any(word.endswith("resolve_config.py") for word in sys.orig_argv):
    sys.addaudithook(press)
"""


def project_with(tmp_path, **envs):
    project = Project(tmp_path, TINY | {"precheck": False, "envs": envs})
    (project.folder / "odd_envs.py").write_text(ENVS)
    return project


@pytest.mark.snakemake
def test_failed_runs_leave_a_partial_report_of_the_plan_that_started(tmp_path):
    project = project_with(tmp_path, good={"id": "CartPole-v1"}, bad={"entry_point": "odd_envs.Broken"})
    with (project.folder / "Snakefile").open("a") as file:
        file.write("\nonerror:\n    print('my own handler')\n")

    project.snakemake("results/tiny/tables/scores.csv", ok=False)
    assert not (project.results / "report.html").exists()

    output = project.configure().snakemake(ok=False)
    assert output.count("RuntimeError: the simulator broke") == 1 and "CalledProcessError" not in output
    assert output.endswith("The report is partial. Open results/tiny/report.html\n")
    assert "my own handler" in output
    assert numbers_after("Partial results:", (project.results / "report.html").read_text()) == [1, 2]
    assert json.loads((project.results / "experiment.json").read_text())["partial"]
    assert dict(project.table("scores")[["env", "status"]].values) == {"good": "finished", "bad": "failed"}

    report = (project.results / "report.html").read_bytes()
    output = project.configure(envs={"bad": {"entry_point": "odd_envs.Broken"}}).snakemake(ok=False)
    assert "is left as an earlier command wrote it" in output
    assert (project.results / "report.html").read_bytes() == report


@pytest.mark.snakemake
def test_ctrl_c_leaves_no_partial_report(tmp_path):
    envs = {"bad": {"entry_point": "odd_envs.Broken"}, "stop": {"entry_point": "odd_envs.Interrupting"}}
    project = project_with(tmp_path, **envs)
    output = project.snakemake(ok=False, start_new_session=True)
    assert output.endswith("The same command carries on.\n") and "jobid" not in output
    assert (project.folder / "interrupted").exists()
    assert not (project.results / "report.html").exists()


@pytest.mark.snakemake
@pytest.mark.parametrize("forks", ["0", "1"])
def test_ctrl_c_as_a_job_starts_is_no_failure(tmp_path, monkeypatch, forks):
    monkeypatch.setenv("SEEDBED_FORK", forks)
    project = project_with(tmp_path, good={"id": "CartPole-v1"})
    (tmp_path / "hooks").mkdir()
    (tmp_path / "hooks/sitecustomize.py").write_text(EARLY_CTRL_C)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "hooks"), prepend=os.pathsep)
    output = project.snakemake("results/tiny/config.resolved.yaml", ok=False, start_new_session=True)
    assert output.endswith("Stopped. The same command carries on.\n")
    assert not re.search("Traceback|Exception|failed", output), output


@pytest.mark.snakemake
@pytest.mark.cold
@pytest.mark.slow
def test_the_piped_quick_start_is_short_and_ends_with_its_answer(tmp_path):
    config = yaml.safe_load((ROOT / "config.yaml").read_text())
    config |= {
        "seeds": 5,
        "steps": 256,
        "evaluation": TINY["evaluation"] | {"every": 128},
        "analysis": TINY["analysis"],
    }
    project = Project(tmp_path, config)
    output = project.snakemake()
    assert len(output.splitlines()) <= 40 and "\x1b" not in output, output
    assert len(trained_in(output)) == 10
    ending = output[output.index("\n\n") :]
    assert "mean score on CartPole-v1" in " ".join(ending.split()) and max(map(len, ending.splitlines())) <= 80
    for row in (project.results / "tables/headline.md").read_text().splitlines()[2:4]:
        agent, score = (cell.strip() for cell in row.strip("|").replace("\\", "").split("|"))
        assert re.search(rf"^{agent} +{re.escape(score)}$", ending, re.MULTILINE)
    assert ending.endswith("Done. Open results/quickstart/report.html\n")
    assert project.jobs_of("train") == 10
    assert all(": started" in path.read_text() for path in project.folder.glob("results/.store/*/train.log"))

    again = project.snakemake()
    assert "Nothing to be done" in again and again.endswith(ending)


@pytest.mark.snakemake
def test_users_rules_and_flags_keep_their_output_and_each_warning_comes_once(tmp_path):
    project = Project(tmp_path, {"name": "s", "imports": [{"scores": "s.csv"}], "analysis": {"formats": ["png"]}})
    (project.folder / "s.csv").write_text(
        "env,agent,seed,score,status\ne,[red]a,0,3,\ne,[red]a,1,4,\ne,[red]a,mean,3.5,\n"
    )
    with (project.folder / "Snakefile").open("a") as file:
        file.write('\nrule mine:\n    output: "mine"\n    shell: "echo my $((6 * 7)); exit 3"\n')
    output = project.snakemake("all", "mine", ok=False)
    assert "my 42" in output and "Error in rule mine" in output and "exit status 3" in output
    assert output.count("left out line") == 1 and "[red]a has a mean score of " in output
    assert output.endswith("The report is whole. Open results/s/report.html\n")

    assert "Job stats" in project.snakemake("-n", "mine")
    assert "Job stats" in project.snakemake("-p", "mine", ok=False)
    quiet = project.snakemake("--quiet", "all")
    assert quiet.splitlines()[-1] == "Done. Open results/s/report.html" and "mean score" not in quiet


@pytest.mark.snakemake
def test_what_sbatch_says_is_shown(tmp_path):
    project = project_with(tmp_path, good={"id": "CartPole-v1"})
    refusal = "echo no such partition >&2; false"
    arguments = ["--profile", "profiles/cluster-generic", "--cluster-generic-submit-cmd", refusal, "--retries", "0"]
    output = project.snakemake(*arguments, "--", "results/tiny/tables/scores.csv", ok=False)
    assert "no such partition" in output and "good/ppo/seed-0 did not finish" in output


@pytest.mark.parametrize(("log", "is_shown"), [("Error: no such env\n", False), ("", True)])
def test_snakemakes_exception_is_shown_only_if_the_job_has_said_nothing(log, is_shown, capsys):
    Path("job.log").write_text(log)
    handler = LogHandler(OutputSettings(), None)
    handler.progress = CommandProgress(is_interrupted=lambda: False)
    handler.progress.tasks = SimpleNamespace(of={"done": Task("plot")}.get, newly_idle=list)
    job = {"jobid": 1, "rule_name": "plot", "rule_msg": None, "output": ["done"], "log": ["job.log"], "local": True}
    for event in (LogEvent.JOB_INFO, LogEvent.ERROR, LogEvent.JOB_ERROR):
        handler.handle(logging.makeLogRecord(job | {"event": event, "msg": "died with SIGKILL", "thread": 1}))
    shown = capsys.readouterr().err
    assert "job.log" in shown and ("SIGKILL" in shown) == is_shown


class Terminal:
    """Runs a command on a pseudo-terminal of 80 columns."""

    def __init__(self, command, folder):
        self.keyboard, screen = os.openpty()
        termios.tcsetwinsize(screen, (24, 80))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
        environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
        self.process = subprocess.Popen(["setsid", "--ctty", *command], cwd=folder, env=environment, **streams)
        os.close(screen)

    def read_until(self, text):
        output = b""
        while text.encode() not in output:
            assert select.select([self.keyboard], [], [], 300)[0], output
            output += os.read(self.keyboard, 4096)
        return output.decode(errors="replace")

    def type(self, line):
        os.write(self.keyboard, f"{line}\n".encode())

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.keyboard)


@pytest.mark.snakemake
def test_the_live_view_makes_way_for_a_breakpoint_and_trainers_outlive_it(tmp_path):
    project = project_with(tmp_path, curious={"entry_point": "odd_envs.Curious"})
    # The shell stays, as a user's would, when Snakemake is killed.
    script = "sh -c 'echo $$ > pid; exec snakemake'; sleep 600"
    terminal = Terminal(["sh", "-c", script], project.folder)
    try:
        shown = terminal.read_until("(Pdb) ")
        assert "0 of 1 runs done" in shown and "curious/ppo/seed-0" in shown
        assert "\x1b[Ja line of [bold]the env" in shown, "the view is erased before a job's line"
        terminal.type("p __import__('time').sleep(2) or secret * 7")
        assert "runs done" not in terminal.read_until("42")
        os.kill(int((project.folder / "pid").read_text()), signal.SIGKILL)
        terminal.type("continue")
        shown = terminal.read_until("finished with score")
        assert "printed by an orphan" in shown and "written by an orphan" in shown
    finally:
        terminal.close()


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@contextmanager
def training(run, steps, seconds_left):
    with run.locked():
        run.write(LiveProgress(steps, 1234.5, seconds_left, -12.5))
        yield


def drawn(overview, width, height):
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        console.print(frame(overview, width, height))
    return capture.get().splitlines()


def test_a_run_has_no_speed_until_it_has_trained_a_while(monkeypatch):
    clock, run = Clock(), stored(planned({"algo": "ppo"}))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=clock))
    lines = progress.ProgressReporter(run)
    found = []
    with run.locked():
        for clock.now, step in [(0.05, 1), (4, 96)]:
            lines.update(step, None, 0)
            status = run_status(run)
            found.append((status.steps, status.rate, status.seconds_left))
    assert found == [(1, None, None), (96, 24, 4)]


def test_a_run_that_a_decision_drops_leaves_the_counts_and_the_time_left():
    clock = Clock()
    tasks = [Task(f"seed-{seed}", ("env", "agent"), is_optional=True) for seed in range(6)]
    tracker = JobCounter(tasks, clock)
    tracker.start(0, tasks[0], is_local=True)
    tracker.overview()
    clock.now = 10
    tracker.end(0, succeeded=True)
    before = tracker.overview()
    tracker.start(1, tasks[1], is_local=True)
    for task in tasks[2:]:
        tracker.skip(task)
    found = [(each.total, each.seconds_left, each.may_skip_runs) for each in (before, tracker.overview())]
    assert found == [(6, 50, True), (2, 10, False)]


def test_time_left_goes_by_each_agents_own_speed(capsys):
    clock, run = Clock(), stored(planned({"algo": "ppo"}))
    quick, slow = Task("quick", ("env", "quick")), Task("slow", ("env", "slow"), stored=run)
    tracker = JobCounter([quick] * 3 + [slow] * 2, clock)
    tracker.start(1, quick, is_local=True)
    assert tracker.overview().seconds_left is None
    clock.now = 10
    tracker.end(1, succeeded=True)
    tracker.start(2, slow, is_local=True)
    heartbeat = Heartbeat(tracker.overview)
    heartbeat.close()
    with training(run, steps=96, seconds_left=100):
        clock.now = 110
        assert tracker.overview().seconds_left == 100 + 200 + 2 * 10
        assert progress_line(tracker.overview()) == (
            "1 of 5 runs done, 1 running; 30% after 110 s, about 5 min left; slow is at 96 of 192 steps"
        )
        for clock.now in range(110, 36_000, 60):
            heartbeat.print_if_due()
        run.write(Stall(600))
        assert "1 stalled" in progress_line(tracker.overview())
        assert "stalled for 10 min" in drawn(tracker.overview(), 79, 24)[1]
    assert 20 <= capsys.readouterr().out.count("Progress:") <= 30, "in ten hours"

    assert tracker.end(2, succeeded=False) and tracker.overview().failed == 1
    tracker.start(2, slow, is_local=False)
    overview = tracker.overview()
    assert (overview.ended, overview.total, overview.share) == (1, 5, pytest.approx(0.2))
    assert "1 queued" in progress_line(overview)


@pytest.mark.parametrize(("width", "height"), [(79, 24), (79, 6), (39, 24), (79, 2), (200, 60)])
def test_the_view_of_10000_runs_fits_and_reads_few_of_them(width, height, monkeypatch):
    run, polls = stored(planned({"algo": "ppo"})), []
    idle = stored(planned({"algo": "a2c"}))
    monkeypatch.setattr(job_counter, "run_status", lambda run: polls.append(run) or run_status(run))
    link = Path("member")
    link.symlink_to(run.segments)
    tasks = [Task(f"[b]game/{'x' * 90}/round-1", ("game", "left"), link=link)]
    tasks += [Task(f"env/a2c/seed-{seed}", ("env", "a2c"), stored=idle) for seed in range(9999)]
    tracker = JobCounter(tasks)
    for number, task in enumerate(tasks[:2000]):
        tracker.start(number, task, is_local=False)
    with training(run, steps=48, seconds_left=30):
        lines = drawn(tracker.overview(), width, height)
    assert len(polls) == 50
    assert len(lines) <= max(1, height // 2) and max(map(len, lines)) <= width
    assert numbers_in(lines[0])[:2] == [0, 10_000]
    if height >= 6:
        assert re.match(r"\[b\]\S+/round-1 +25% .*30 s left", lines[1])
        assert lines[-1].startswith(f"and {2000 - (len(lines) - 2):,} queued")


def test_a_wide_table_is_split_on_a_terminal_and_keeps_its_numbers_whole(monkeypatch):
    cells = [f"-1,23{number} [-2,000, -1,000] (n = 10)" for number in range(5)]
    conclusion = Conclusion([], ["", *"abcde"], [["Hopper-v5", *cells]], "Means.", ["early", "late", "late"])
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    text = re.sub(r"\x1b\[[\d;]*m", "", conclusion_text(conclusion, already_said=["early"]))
    assert max(map(len, text.splitlines())) <= 80 and all(cell in text for cell in cells)
    assert re.findall("Warning: .*", text) == ["Warning: late"]
