import logging
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from helpers import ON_POLICY, TINY, Project
from seedbed import library_warnings
from seedbed.console import copying_output

OLD_ENV = "Warning from gymnasium: The environment CartPole-v0 is out of date."
# CartPole-v0 warns each time that it is made, as Hopper-v4 does.
OUTDATED = TINY | {"steps": 16, "envs": ["CartPole-v0"]}


@pytest.fixture
def installed(monkeypatch):
    monkeypatch.setattr(logging, "lastResort", logging.lastResort)
    monkeypatch.setattr(library_warnings, "_marked", set())
    with warnings.catch_warnings(action="always"):
        yield library_warnings.install


@pytest.mark.snakemake
def test_each_command_and_each_log_has_a_warning_once(tmp_path):
    dice = {"algo": "fixed", "policy": "random"}
    workers = {"params": ON_POLICY, "n_envs": 2, "vec_env": "subprocess"}
    project = Project(tmp_path, OUTDATED | {"agents": {"ppo": workers, "dice": dice}, "precheck": False})
    output = project.tables()
    assert output.count("out of date") == output.count(OLD_ENV) == 1
    assert "\x1b" not in output and "logger.deprecation" not in output
    logs = list(tmp_path.glob("results/.store/*/train.log"))
    assert [log.read_text().count("out of date") for log in logs] == [1, 1]

    project.configure(agents={"dice": dice}, seeds=2, precheck=True)
    assert project.tables().count(OLD_ENV) == 1
    assert project.run("seedbed", "verify", "--all").count(OLD_ENV) == 1


def test_try_shows_a_warning_once_on_a_line_of_its_own(tmp_path):
    agents = {
        "a": {"algo": "trpo", "params": {"n_steps": 16, "batch_size": 16}},
        "b": {"algo": "fixed", "policy": "random"},
    }
    output = Project(tmp_path, OUTDATED | {"agents": agents}).run("seedbed", "try", "--steps", "16")
    assert output.count("out of date") == output.count(f" steps\n{OLD_ENV}") == 1


def test_repeats_that_differ_in_a_measurement_are_one_warning(installed, capsys):
    installed()
    for log in ("first.log", "second.log"):
        with copying_output(Path(log)):
            for free in (3.25, 3.5):
                warnings.warn_explicit(f"\x1b[33mWARN: Only\n  {free} GB\x1b[0m", UserWarning, "/my/shop.py", 7)
    line = "Warning from shop.py:7: Only 3.25 GB\n"
    assert capsys.readouterr().err == Path("first.log").read_text() == Path("second.log").read_text() == line


def test_a_warning_with_a_counter_does_not_flood_the_terminal(installed, capsys):
    installed()
    for step in range(100):
        warnings.warn(f"step {step}", stacklevel=1)
    assert len(capsys.readouterr().err.splitlines()) == 10


def test_a_logger_without_a_handler_repeats_its_errors_and_not_its_warnings(installed, capsys):
    installed()
    logger = logging.Logger("alone")
    for _ in range(2):
        logger.warning("no font %s", "Futura")
        logger.error("broken")
    lines = capsys.readouterr().err.splitlines()
    assert lines[0].endswith(": no font Futura") and lines[1:] == ["broken", "broken"]


def test_libraries_print_no_banner_or_notice():
    Path("farama_notifications.py").write_text("print('a notice')")
    code = (
        "import seedbed.process.quiet_start, gymnasium, ale_py, pygame; "
        "seedbed.library_warnings.quiet_ale(); gymnasium.make('ALE/Pong-v5')"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert ran.stdout + ran.stderr == ""
