"""seedbed_run.py, in a script of its own, with the variables that a job sets."""

import math
import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest

from seedbed.cli.init import init
from seedbed.importers.options import ReadOptions
from seedbed.importers.sources import read_logs
from seedbed.logs.merge import merge_logs
from seedbed.runners.command.seedbed_run import CHECKPOINT_FILE, LOG_FILE, PAUSED

# Its arguments are the step at which something happens, and what.
SCRIPT = """
import os, random, signal, sys
import seedbed_run

class Dies:
    def __reduce__(self):
        os._exit(9)

random.seed(0)
seedbed_run.log(0, eval_return=0)
state = seedbed_run.load() or {"step": 0, "total": 0}
while state["step"] < 10:
    state["step"] += 1
    state["total"] += random.random()
    seedbed_run.log(state["step"], episode_return=state["total"], **{'a/b, "é"': float("nan")})
    if str(state["step"]) in sys.argv:
        exec(sys.argv[2])
    if state["step"] % 4 == 0 or seedbed_run.checkpoint_is_due():
        seedbed_run.save(state)
"""
WITH_LIBRARIES = """
import numpy as np, torch, seedbed_run
np.random.seed(0)
torch.manual_seed(0)
if not seedbed_run.load():
    np.random.randn(), torch.rand(1)
    seedbed_run.save(True)
seedbed_run.log(np.int64(5), a=np.float32(np.random.randn()), b=torch.rand(1, requires_grad=True), c=np.bool_(True))
"""


@pytest.fixture(params=["present", "oldest"])
def python(request):
    if request.param == "present":
        return sys.executable
    oldest = os.environ.get("SEEDBED_TEST_OLDEST_PYTHON") or pytest.skip("SEEDBED_TEST_OLDEST_PYTHON is not set")
    assert subprocess.check_output([oldest, "--version"], text=True).startswith("Python 3.8.")
    return oldest


@pytest.fixture(autouse=True)
def project():
    Path("Snakefile").touch()
    init(Namespace(folder=Path(), helper=True))
    Path("script.py").write_text(SCRIPT)


def start(python, folder, *words, **variables):
    """Gives the exit code."""
    Path(folder).mkdir(exist_ok=True)
    variables = {"SEEDBED_RUN_DIR": folder, "SEEDBED_CHECKPOINT_SECONDS": "600"} | variables
    return subprocess.run([python, "-B", "script.py", *words], env=os.environ | variables).returncode


def logged(folder):
    points = merge_logs(read_logs([Path(folder, LOG_FILE)], ReadOptions())[0]).points
    return {
        tag: list(zip(*(each.tolist() for each in points.series(tag)), strict=True)) for tag in points.rows_by_tag()
    }


def test_a_script_that_is_killed_interrupted_and_paused_logs_what_an_unbroken_one_does(python):
    assert start(python, "whole") == 0
    assert start(python, "broken", "2", "os._exit(9)") == 9
    assert start(python, "broken", "6", "seedbed_run.save(Dies())") == 9
    assert start(python, "broken", "7", "os.kill(os.getpid(), signal.SIGINT)") == PAUSED
    assert logged("broken")["episode/return"][-1][0] == 7
    assert start(python, "broken", SEEDBED_PAUSE_AT="1") == PAUSED
    assert logged("broken")["episode/return"][-1][0] == 8
    assert start(python, "broken") == 0

    whole = logged("whole")
    assert repr(logged("broken")) == repr(whole)
    assert whole["eval/mean_reward"] == [(0, 0)]
    assert [step for step, _ in whole["episode/return"]] == list(range(1, 11))
    assert [math.isnan(value) for _, value in whole['a/b, "é"']] == [True] * 10


def test_a_checkpoint_is_due_by_the_clock(python):
    assert start(python, "seldom", "3", "os._exit(9)") == 9
    assert start(python, "often", "3", "os._exit(9)", SEEDBED_CHECKPOINT_SECONDS="0") == 9
    assert [Path(folder, CHECKPOINT_FILE).exists() for folder in ("seldom", "often")] == [False, True]


def test_by_hand_it_does_nothing(python):
    assert start(python, "", SEEDBED_PAUSE_AT="1") == 0
    assert sorted(os.listdir()) == ["Snakefile", "script.py", "seedbed_run.py"]


def test_a_script_that_saves_and_never_loads_is_refused():
    Path("script.py").write_text("import seedbed_run; seedbed_run.save(1)")
    assert start(sys.executable, "run") == 1
    assert os.listdir("run") == []


def test_the_generators_and_scalars_of_numpy_and_torch():
    Path("script.py").write_text(WITH_LIBRARIES)
    assert start(sys.executable, "run") == 0
    first = logged("run")
    assert start(sys.executable, "run") == 0
    assert logged("run") == first
    assert sorted(first) == ["a", "b", "c"] and first["c"] == [(5, 1)]


def test_init_keeps_an_edited_helper_and_sets_up_a_new_folder():
    Path("seedbed_run.py").write_text("mine")
    init(Namespace(folder=Path(), helper=True))
    assert Path("seedbed_run.py").read_text() == "mine"
    init(Namespace(folder=Path("new"), helper=True))
    assert {"Snakefile", "config.yaml", "seedbed_run.py"} <= set(os.listdir("new"))
