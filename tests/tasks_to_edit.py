"""Small projects whose score tells which version of the code has played."""

import sys
from importlib import import_module
from pathlib import Path
from textwrap import dedent

import gymnasium as gym

import seedbed
from helpers import ON_POLICY, TINY
from loaded_modules import forget_modules_in
from seedbed.cli.main import build_parser
from seedbed.config.experiment import load_experiment
from seedbed.plan.plan import plan_experiment

PPO = {"algo": "ppo", "engine": "fast", "params": ON_POLICY}
SMALL = TINY | {"steps": 64, "agents": {"ppo": PPO}, "envs": {"four": {"entry_point": "task.Four"}}}
# An episode has four steps, so a score is four times `pay()`.
FOUR = """
import gymnasium as gym
import numpy as np

class Four(gym.Env):
    observation_space = gym.spaces.Box(0, 4, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, **arguments):
        self.arguments = arguments

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.full(1, self.time, np.float32), float(pay(self)), self.time == 4, False, {}
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(dedent(text))


def task(pay="return 2", head=""):
    return f"{dedent(head)}\n{FOUR}\ndef pay(env):\n    {pay}\n"


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def plan():
    """The plan of config.yaml, as a new process would make it."""
    forget_modules_in(Path.cwd().parent)
    sys.path[:] = [entry for entry in sys.path if not entry.startswith("..")]
    gym.registry.pop("Four-v0", None)
    return plan_experiment(load_experiment([Path("config.yaml")]))


def scores(name="tiny"):
    return seedbed.load(f"results/{name}").scores["score"].tolist()


def command(*words):
    """Runs a `seedbed` command in this process."""
    arguments = build_parser().parse_args(words)
    module, _, function = arguments.function.partition(".")
    return getattr(import_module(f"seedbed.cli.{module}"), function)(arguments)
