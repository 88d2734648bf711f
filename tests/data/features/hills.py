"""The user's code of the archived study. With KILL set, each trainer is killed past step 100."""

import os
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor


def kill_if_asked():
    if "KILL" in os.environ:
        os.kill(os.getpid(), signal.SIGKILL)


class Slope(gym.Env):
    """Stay at 0 on a slope whose pull is read from a file."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, start=1, profile=None):
        self.action_space = spaces.Discrete(3)
        self.start, self.steps = start, 0
        self.pulls = [float(line) for line in Path(profile or "gentle.csv").read_text().split()]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.time = self.start + self.np_random.normal(), 0
        return np.float32([self.position]), {}

    def step(self, action):
        self.time, self.steps = self.time + 1, self.steps + 1
        if self.steps > (50 if self.start == 1 else 100):  # The agent on the first start has two envs.
            kill_if_asked()
        self.position += action - 1 + self.pulls[self.time % 2]
        return np.float32([self.position]), -abs(self.position), self.time == 11, False, {}


class Brightness(BaseFeaturesExtractor):
    """Keeps the networks small."""

    def __init__(self, observation_space):
        super().__init__(observation_space, features_dim=3)

    def forward(self, screens):
        return screens.mean(dim=(2, 3))


class Pennies(ParallelEnv):
    """Five throws of matching pennies."""

    metadata = {"name": "pennies"}  # noqa: RUF012
    possible_agents = ("matcher", "evader")

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def both(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.both(np.zeros(1, np.float32)), self.both({})

    def step(self, actions):
        self.time += 1
        gain = 1.0 if actions["matcher"] == actions["evader"] else -1.0
        rewards = {"matcher": gain, "evader": -gain}
        return (
            self.both(np.float32([self.time / 5])),
            rewards,
            self.both(self.time == 5),
            self.both(False),
            self.both({}),
        )


class Killer:
    def write(self, step, values):
        if step > 100:
            kill_if_asked()
