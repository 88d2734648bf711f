"""Envs whose pictures tell which episode they show."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from my_games import BiasedRps

RETURNS = [0, 200, 120, 10, 160, 220, 140, 20, 180, 100, 240]


class Reel(gym.Env):
    """Goes through RETURNS, and shows the episode's return as its brightness. Seed 1 crashes while `broken` exists."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space = spaces.Box(0, 1, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, render_mode=None, length=4, failures=()):
        self.render_mode, self.length, self.failures, self.episodes = render_mode, length, failures, 0

    def next_return(self):
        return RETURNS[self.episodes % len(RETURNS)]

    def reset(self, *, seed=None, options=None):
        if seed == 1 and Path("broken").exists():
            raise RuntimeError("the simulator fell over")
        self.value, self.time = self.next_return(), 0
        self.episodes += 1
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        info = {"is_success": self.value not in self.failures}
        return np.zeros(1, np.float32), self.value / self.length, self.time == self.length, False, info

    def render(self):
        return np.full((16, 16, 3), self.value, np.uint8)


class ShuffledReel(Reel):
    """Starts anywhere in RETURNS, whatever its seed."""

    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        self.episodes = os.urandom(1)[0]


class PicturedRps(BiasedRps):
    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)
