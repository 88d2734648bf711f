"""A command in the precheck, in `seedbed try` and in the report."""

import platform
import re
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

import seedbed
from helpers import ON_POLICY, TINY, Project
from seedbed.cli.archive import archive
from seedbed.cli.main import build_parser
from seedbed.config.experiment import expand, load_experiment
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.plan.precheck import checks_of
from seedbed.reporting.text.methods import methods
from seedbed.reporting.text.settings import settings_tables
from seedbed.results.findings import load_findings
from seedbed.runners.command.smoke_test import CommandTester

SCRIPT = """
import argparse, time
parser = argparse.ArgumentParser()
for name, default in {"seed": 0, "steps": 10**9, "bonus": 0, "seed-weight": 1, "pause": 0.0, "api-key": ""}.items():
    parser.add_argument("--" + name, type=type(default), default=default)
given = parser.parse_args()
with open("log.csv", "w", buffering=1) as log:
    log.write("step,eval/mean_reward\\n")
    for step in range(0, given.steps + 1, 16):
        log.write(f"{step},{step / 16 + given.bonus + given.seed * given.seed_weight}\\n")
        time.sleep(given.pause)
"""
COMMAND = "python train.py --seed {seed} --steps {steps}"


def project_with(agents, **top):
    project = Project("project", TINY | {"seeds": 2, "agents": agents} | top)
    (project.folder / "train.py").write_text(SCRIPT)
    return project


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("python -u train.py", None),
        ("PYTHONPATH=src python -m own_package.main", None),
        ("bash -c 'python elsewhere.py'", None),
        (f"{sys.executable} -u trian.py", "Did you mean train.py"),
        ("python -m own_package.main", "finds no own_package"),
        ("venv/bin/python train.py", "venv/bin/python, which is no file"),
        ("./train.py", "not executable"),
        ("train.py", "interpreter"),
    ],
)
def test_the_precheck_finds_a_missing_program_or_script(command, named):
    Path("train.py").touch()
    Path("src/own_package").mkdir(parents=True)
    [check] = checks_of(plan_experiment(expand(TINY | {"agents": {"mine": {"command": command}}})))
    if named is None:
        assert CommandTester().check([check], Path("store")) is None
        return
    with pytest.raises(UserError, match=f"agents.mine.*{named}"):
        CommandTester().check([check], Path("store"))


def test_try_shows_the_line_the_logs_the_score_and_what_the_seed_does():
    agents = {
        "good": {"command": COMMAND, "params": {"bonus": 5, "api-key": "secret-4f9a21"}},
        "endless": {"command": "python train.py --seed {seed}", "params": {"pause": 0.01, "seed-weight": 0}},
        "wrong": {"command": COMMAND, "params": {"bonsu": 1}},
    }
    project = project_with(agents, envs=["a:name"], steps=1e6, evaluation=None)
    before = set(project.folder.rglob("*"))
    output = project.run("seedbed", "try", "--steps", "160", ok=False)
    assert set(project.folder.rglob("*")) == before
    parts = dict(re.findall(r"(?ms)^a:name/(\w+): (?:ok|FAILED)(.*?)(?=^a:name/\w+: (?:ok|FAILED)|\Z)", output))
    assert "python train.py --seed 0 --steps 1000000 --api-key '***' --bonus 5" in parts["good"]
    assert "logs: log.csv" in parts["good"] and "score: 15, from eval/mean_reward" in parts["good"]
    assert ["changed nothing" in parts[name] for name in ("good", "endless")] == [False, True]
    assert "unrecognized arguments: --bonsu" in parts["wrong"]


def test_the_report_tells_a_script_from_sb3_and_nothing_that_is_sent_has_its_secret(monkeypatch):
    secret = "secret-4f9a21"
    mine = {"command": f"{COMMAND} --api-key {secret}", "params": {"pause": 0.0}, "sweep": {"params.bonus": [0, 10]}}
    paper = {"figures": {"bonus": {"kind": "sweep", "key": "params.bonus"}}, "tables": {"main": {}}}
    project = project_with({"ppo": {"params": ON_POLICY}, "mine": mine}, paper=paper)
    project.carry_out(draw=True)
    monkeypatch.chdir(project.folder)
    scores = seedbed.load(project.results).scores.set_index(["agent", "seed"])["score"]
    assert (scores["mine-bonus=0", 0], scores["mine-bonus=10", 1]) == (12, 23)
    assert (project.results / "paper/bonus.pdf").exists() and "22.5" in (project.results / "paper/main.tex").read_text()

    findings = load_findings(plan_experiment(load_experiment([Path("config.yaml")])).layout)
    [table] = settings_tables(findings)
    rows = {row.key: dict(zip(table.agents, row.texts, strict=True)) for row in table.rows}
    assert rows["params.bonus"] == {"ppo": "", "mine-bonus=0": "0", "mine-bonus=10": "10"}
    assert rows["engine"]["mine-bonus=0"] == "" and rows["command"]["mine-bonus=0"].startswith(COMMAND)
    text = methods(findings)
    assert re.search(r"Stable-Baselines3 \S+ \(for ppo\)", text) and COMMAND in text and "policy of ppo was" in text
    assert f"mine ran with Python {platform.python_version()}" in text

    archive(build_parser().parse_args(["archive", "-o", "sent.zip"]))
    with zipfile.ZipFile("sent.zip") as packed:
        sent = {name: packed.read(name) for name in packed.namelist()}
    sent["report"] = (project.results / "report.html").read_bytes()
    assert [name for name, content in sent.items() if secret.encode() in content] == []
    config = yaml.safe_load(sent["sent/config.yaml"])
    assert config["agents"]["mine"]["command"][-2:] == ["--api-key", {"from_env": "SEEDBED_API_KEY"}]
