"""A file that the user's code reads, and the run did not write, counts like a module."""

import os
import shutil
from pathlib import Path

import pytest

import seedbed
from helpers import TINY, carry_out
from loaded_modules import forget_modules_in
from seedbed.cli.main import build_parser
from seedbed.cli.status import status
from seedbed.config.experiment import expand
from seedbed.config.resolved import as_yaml
from seedbed.plan.plan import plan_experiment
from seedbed.usercode.data import may_be_data

ENV = """
import os, sqlite3, subprocess
from pathlib import Path
import gymnasium as gym
import numpy as np
import pandas as pd

AT_IMPORT = {at_import}


class Pay(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, file=None):
        self.file = file

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {{}}

    def step(self, action):
        return np.zeros(1, np.float32), float({pay}), True, False, {{}}
"""
AGENT = {"agents": {"random": {"algo": "fixed", "policy": "random"}}}


def write_env(pay, at_import="None"):
    Path("pay.py").write_text(ENV.format(pay=pay, at_import=at_import))


def put(name, value):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(str(value))


def config(**env):
    return TINY | AGENT | {"envs": {"pay": {"entry_point": "pay.Pay"} | env}}


def run(**env):
    """The number of runs that trained, and the score."""
    forget_modules_in(Path.cwd())
    done = carry_out(plan_experiment(expand(config(**env))))
    return done.count("train"), seedbed.load("results/tiny").scores["score"].item()


@pytest.fixture(autouse=True)
def in_a_subfolder(own_working_directory, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")


@pytest.mark.parametrize(
    ("file", "pay", "at_import"),
    [
        ("pay.txt", "Path('pay.txt').read_text()", "None"),
        ("pay.txt", "AT_IMPORT", "np.loadtxt('pay.txt')"),
        ("../outside/pay.txt", "pd.read_csv('../outside/pay.txt', header=None)[0][0]", "None"),
        (".data/pay.txt", "np.memmap('.data/pay.txt', mode='r+')[0] - 48", "None"),
        ("pay.txt", "subprocess.check_output(['cat', 'pay.txt'])", "None"),
    ],
)
def test_a_change_trains_again_and_undoing_it_does_not(file, pay, at_import):
    write_env(pay, at_import)
    put(file, 1)
    assert run() == (1, 1)
    os.utime(file)
    assert run() == (0, 1)
    before = os.stat(file)
    put(file, 2)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run() == (1, 2)
    put(file, 1)
    assert run() == (0, 1)


@pytest.mark.parametrize("env", [{}, {"depends_on": ["data"]}, {"depends_on": ["data"], "code_version": "v1"}])
def test_data_counts_through_a_link(env):
    write_env("Path('data/set/pay.txt').read_text()")
    put("../first/pay.txt", 1)
    put("../second/pay.txt", 3)
    Path("data").mkdir()
    Path("data/set").symlink_to("../../first")
    assert run(**env) == (1, 1)
    put("../first/pay.txt", 2)
    assert run(**env) == (1, 2)
    Path("data/set").unlink()
    Path("data/set").symlink_to("../../second")
    assert run(**env) == (1, 3)


def test_a_file_that_only_a_test_names_plays_only_that_test_again():
    write_env("Path(self.file or 'pay.txt').read_text()")
    put("pay.txt", 1)
    tests = {"held-out": {"kwargs": {"file": "test.txt"}}}
    for value, trained in ((5, 1), (6, 0)):
        put("test.txt", value)
        assert run(tests=tests) == (trained, 1)
        assert seedbed.load("results/tiny").tests["score"].item() == value


def test_a_file_that_the_kwargs_name_counts_though_python_never_opens_it():
    write_env("os.stat(self.file).st_size")
    for size in (1, 2):
        put("robot.xml", "x" * size)
        assert run(kwargs={"file": "robot.xml"}) == (1, size)


def test_a_new_file_in_a_folder_that_the_env_searches_counts():
    write_env("sum(int(file.read_text()) for file in Path('levels').glob('*.txt'))")
    put("levels/a.txt", 1)
    assert run() == (1, 1)
    put("levels/.a.txt.swp", 1)
    assert run() == (0, 1)
    put("levels/b.txt", 2)
    assert run() == (1, 3)


def test_what_the_run_writes_is_no_data():
    write_env("Path('calls.txt').write_text(Path('calls.txt').read_text() + 'x') and len(os.listdir('.')) > 0")
    put("calls.txt", "")
    assert run() == (1, 1)
    put("calls.txt", "emptied")
    put("unrelated.txt", "")
    assert run() == (0, 1)


def test_a_label_covers_the_data_too():
    write_env("Path('pay.txt').read_text()")
    put("pay.txt", 1)
    assert run(code_version="v1") == (1, 1)
    put("pay.txt", 2)
    assert run(code_version="v1") == (0, 1)


def test_results_without_the_store_notice_a_change_and_status_names_it(capsys):
    write_env("Path('pay.txt').read_text()")
    put("pay.txt", 1)
    run()
    shutil.rmtree("results/.store")
    put("pay.txt", 2)
    Path("config.yaml").write_text(as_yaml(config()))
    status(build_parser().parse_args(["status"]))
    assert "your data changed: pay.txt" in capsys.readouterr().out
    assert run() == (1, 2)


def test_a_change_by_others_in_mid_run_stores_nothing():
    write_env("Path('pay.txt').read_text() and not os.system('echo 2 > pay.txt')")
    put("pay.txt", 1)
    with pytest.raises(seedbed.UserError, match=r"pay\.txt was written to while the run used it"):
        run()
    assert not list(Path("results/.store").glob("*/result.json"))


@pytest.mark.parametrize(
    ("project", "path", "counts"),
    [
        ("/home/lab/study", "/dev/shm/orders.csv", True),
        ("/home/lab/study", "/run/media/lab/disk/orders.csv", True),
        ("/usr/share/study", "/usr/share/study/orders.csv", True),
        ("/usr/share/study", "/usr/share/zoneinfo/UTC", False),
        ("/home/lab/study", "/dev/urandom", False),
        ("/", "/proc/meminfo", False),
        ("/", "/orders.csv", True),
    ],
)
def test_a_drive_or_a_project_within_a_system_folder_holds_data(project, path, counts):
    assert may_be_data(path, Path(project)) == counts


def test_shared_memory_is_no_data():
    # More than the heap has, so that multiprocessing makes a new file in /dev/shm.
    write_env("AT_IMPORT[0] + 2", at_import="__import__('multiprocessing').Array('d', 100_000)")
    assert run() == (1, 2)
    assert run() == (0, 2)
