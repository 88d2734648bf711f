"""An agent with `code` runs its commit's modules beside the present env. Scores tell which code has played."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

import seedbed
from helpers import ON_POLICY, Project, carry_out, files_of, trained_in
from seedbed.errors import UserError
from seedbed.plan.graph import JobGraph
from seedbed.results.findings import load_findings
from seedbed.smoke_test.precheck import precheck
from tasks_to_edit import SMALL, edit, plan, scores, task, write

# A score is four times the agent's action times the env's pay.
TASK = task("return PAY * env.action", "PAY = 1").replace("Discrete(2)", "Discrete(10)")
TASK = TASK.replace("self.time += 1", "self.time += 1\n        self.action = int(action)")
METHOD = """
import importlib
import numpy as np
from stable_baselines3 import PPO
{head}
class Ours(PPO):
    def __init__(self, *args, {parameter}=0, gamma={gamma}, **kwargs):
        super().__init__(*args, gamma=gamma, **kwargs)

    def predict(self, observation, *args, **kwargs):
        return np.full(len(observation), {action}), None
"""
OURS = {"algo": "method.Ours", "params": ON_POLICY}
OLD = OURS | {"code": {"git": "1.10"}}


def method(action, head="", parameter="level", gamma=0.9):
    return METHOD.format(action=action, head=head, parameter=parameter, gamma=gamma)


def git(*words):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(files, tag="1.10"):
    write(files)
    git("add", "--", *files)
    git("commit", "-m", tag)
    git("tag", tag)
    return git("rev-parse", "HEAD")


def configure(agents, **changes):
    Path("config.yaml").write_text(yaml.safe_dump(SMALL | {"agents": agents} | changes, sort_keys=False))


def trained():
    return carry_out(plan()).count("train")


@pytest.fixture(autouse=True)
def project_in_a_repository(own_working_directory, monkeypatch):
    git("init", "-q", "repository")
    Path("repository/project").mkdir()
    monkeypatch.chdir("repository/project")


@pytest.mark.snakemake
def test_old_and_new_code_stand_side_by_side_and_each_gains_a_seed():
    project = Project(".", SMALL | {"agents": {"ours": OURS | {"normalize": True}}})
    old = commit({"task.py": TASK, "method.py": method("tools.ACTION", "import tools"), "tools.py": "ACTION = 3"})
    project.carry_out()
    first = project.record("four/ours/seed-0")["fingerprint"]

    git("rm", "tools.py")
    commit({"method.py": method(5, parameter="bonus", gamma=0.8)}, "next")
    agents = {"ours": OURS | {"params": ON_POLICY | {"bonus": 1}}, "last-week": OLD | {"normalize": True}}
    project.configure(agents=agents)
    assert trained() == 1
    assert project.record("four/last-week/seed-0")["fingerprint"] == first

    before = files_of("../.git")
    envs = {"four": {"entry_point": "task.Four", "tests": {"other": {"kwargs": {"wind": 1}}}}}
    output = project.configure(seeds=2, envs=envs).snakemake()
    assert trained_in(output) == ["four/last-week/seed-1", "four/ours/seed-1"]
    assert files_of("../.git") == before
    table = project.table("scores")
    assert list(zip(table["agent"], table["score"], strict=True)) == [("ours", 20)] * 2 + [("last-week", 12)] * 2
    resolved = yaml.safe_load((project.results / "config.resolved.yaml").read_text())
    assert resolved["agents"]["last-week"]["code"] == {"git": old}
    report = (project.results / "report.html").read_text()
    assert f"commit {old}, named 1.10" in report and f"{old[:10]} (1.10)" in report
    assert f"as of the Git commit {old[:10]}" in report and "params.level" in report
    model, env = seedbed.load(project.results).model("four", "last-week", 1)
    assert model.predict(env.reset())[0] == [3]

    project.run("seedbed", "archive", "-o", "../../paper.zip")
    zipfile.ZipFile("../../paper.zip").extractall("../..")
    edit("method.py", "5)", "6)")
    assert [run.name.agent for run in JobGraph(plan()).to_train.values()] == ["ours", "ours"]

    os.chdir("../../paper")
    assert "5)" in Path("method.py").read_text() and not Path("tools.py").exists()
    assert not JobGraph(plan()).to_train
    verified = subprocess.run(["seedbed", "verify", "--agent", "last-week"], capture_output=True, text=True)
    assert "1 of 1 runs verified" in verified.stdout, verified.stderr


def test_code_that_differs_only_in_a_dynamic_import_is_told_apart_and_the_env_is_the_present_one():
    pay = 'return int(open("rate.txt").read()) * importlib.import_module("pay").PAY'
    env = TASK.replace("PAY = 1", "import importlib").replace("return PAY", pay)
    files = {"task.py": env, "method.py": method('importlib.import_module("tools").ACTION')}
    commit(files | {"tools.py": "ACTION = 3", "pay.py": "PAY = 1", "rate.txt": "1"})
    write({"tools.py": "ACTION = 5"})
    configure({"old": OLD, "ours": OURS})
    assert (trained(), scores()) == (2, [12, 20])
    assert trained() == 0
    write({"pay.py": "PAY = 5", "rate.txt": "2"})
    assert (trained(), scores()) == (2, [120, 200])
    write({"tools.py": "ACTION = 6"})
    assert (trained(), scores()) == (1, [120, 240])


def test_the_same_code_trains_once_whatever_its_line_ends():
    commit({"task.py": TASK, "method.py": method(3)})
    Path("method.py").write_text(method(3), newline="\r\n")
    configure({"ours": OURS, "old": OLD})
    assert len(JobGraph(plan()).to_train) == 1


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ('importlib.import_module("untracked")', "untracked.py is not among the code of"),
        ('open("settings.json").read()', "the agent reads settings.json, which has changed"),
        ('import runpy; runpy.run_path("tools.py")', "tools.py has changed since"),
    ],
)
def test_no_newer_file_comes_from_the_disk(head, message):
    commit({"task.py": TASK, "method.py": method(3, head), "tools.py": "A = 1", "settings.json": "1"})
    write({"untracked.py": "", "settings.json": "2", "tools.py": "A = 2"})
    os.utime("tools.py", (0, 0))
    configure({"old": OLD})
    with pytest.raises(UserError, match=message):
        trained()


def test_the_precheck_tries_each_agent_with_its_own_class():
    commit({"task.py": TASK, "method.py": method(3)})
    write({"method.py": method(3, parameter="bonus")})
    level, bonus = ({"params": ON_POLICY | {name: 1}} for name in ("level", "bonus"))
    configure({"ours": OURS | bonus, "old": OLD | level})
    assert precheck(plan()) == []
    configure({"old": OLD | bonus})
    with pytest.raises(UserError, match=r"(?s)agents\.old.*bonus"):
        precheck(plan())


def test_a_script_gets_its_old_files_and_no_newer_one():
    script = """
    import os, task, tools
    extra = int(open("conf/extra.yaml").read()) + 100 * os.path.exists("conf/newer.yaml")
    print(f"step,eval/mean_reward\\n64,{tools.SCORE + extra + task.BASE}", file=open("log.csv", "w"))
    """
    commit({"train.py": script, "tools.py": "SCORE = 1", "conf/extra.yaml": "10", "task.py": "BASE = 500"})
    write({"conf/extra.yaml": "20", "conf/newer.yaml": "0", "task.py": "BASE = 0"})
    agent = {"command": f"{sys.executable} train.py {{seed}}"}
    keys = {"evaluation": None, "checkpoint": None}
    configure({"ours": agent, "old": agent | {"code": {"git": "HEAD"}}}, **keys)
    assert (trained(), scores()) == (2, [121, 11])
    os.remove("train.py")
    os.remove("tools.py")
    configure({"old": agent | {"code": {"git": "HEAD"}}}, seeds=2, **keys)
    assert precheck(plan()) == []
    assert (trained(), scores()) == (1, [11, 11])


@pytest.mark.parametrize(
    ("files", "agents", "message"),
    [
        ({}, {"old": OURS | {"code": {"git": "v9"}}}, r"agents\.old\.code\.git: .* has no commit 'v9'"),
        ({}, {"old": OURS | {"code": {"git": "--all"}}}, "has no commit '--all'"),
        ({"shared.py": "A = 2"}, {"old": OLD}, r"both the env and the agent use shared\.py"),
        ({"newer.py": method(1)}, {"old": OLD | {"algo": "newer.Ours"}}, r"newer\.py is not among the code of 1\.10"),
        (
            {"method.py": method(4)},
            {"ours": OURS | {"code_version": "a"}, "old": OLD | {"code_version": "a"}},
            "would share their runs",
        ),
    ],
)
def test_what_cannot_be_right_is_refused_by_name(files, agents, message):
    commit({"task.py": f"import shared\n{TASK}", "method.py": method(3, "import shared"), "shared.py": "A = 1"})
    write(files)
    configure(agents)
    with pytest.raises(UserError, match=message):
        plan()


def test_a_missing_repository_or_git_is_named(monkeypatch):
    shutil.rmtree("../.git")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(Path.cwd().parent))
    configure({"old": OLD})
    with pytest.raises(UserError, match="is in no Git repository"):
        plan()
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UserError, match="needs the program git"):
        plan()


def test_runs_of_unlike_code_under_one_label_are_named():
    commit({"task.py": TASK, "method.py": method(3)})
    for seeds, text in enumerate([method(3), f"# A comment.\n{method(3)}", method(5)], start=1):
        write({"method.py": text})
        configure({"ours": OURS | {"code_version": "v1"}}, seeds=seeds)
        assert trained() == 1
    assert scores() == [12, 12, 20]
    [warning] = [text for text in load_findings(plan().layout).warnings if "code_version" in text]
    assert warning.startswith("ours on four, seed 2: Its code differs from that of seed 0 in method.py")

    configure({"ours": OLD | {"code_version": "v1"}}, seeds=4)
    assert (trained(), scores()) == (1, [12, 12, 20, 12])
    [warning] = [text for text in load_findings(plan().layout).warnings if "from the commit" in text]
    assert warning.startswith("ours on four, seed 2: Its code differs from the commit that `code` names in method.py")
