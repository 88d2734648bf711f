"""Small tasks whose right scores are known."""

import os
import signal
import threading

import gymnasium as gym
import numpy as np

WORLD = {"t": 0}


class Ten(gym.Env):
    """Pays 1 for each of its ten steps."""

    observation_space = gym.spaces.Box(0, 200, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        return np.zeros(1, np.float32), 1.0, self.t == 10, False, {"is_success": True}


class Locked(Ten):
    def __init__(self):
        self.lock = threading.Lock()


class Gauge(Ten):
    """A reading of 90 or 110 stays for four steps. Saying which pays 1 a step."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.high = int(self.np_random.integers(2))
        return np.float32([90 + 20 * self.high]), {}

    def step(self, action):
        self.t += 1
        return np.float32([90 + 20 * self.high]), float(action == self.high), self.t == 4, False, {}


class Lane(Ten):
    """Steer -1, 0 or 1. Going left pays 1 a step."""

    action_space = gym.spaces.Discrete(3, start=-1)

    def step(self, action):
        observation, _, terminated, truncated, _ = super().step(action)
        return observation, float(-action), terminated, truncated, {"illegal": int(not -1 <= action <= 1)}


class Junction(Ten):
    """Has one world a process, in which an episode lasts 20 steps."""

    def reset(self, *, seed=None, options=None):
        WORLD["t"] = 0
        return super().reset(seed=seed)

    def step(self, action):
        WORLD["t"] += 1
        return np.float32([min(WORLD["t"], 200)]), 1.0, WORLD["t"] >= 20, False, {}


class Bonus(gym.RewardWrapper):
    def reward(self, reward):
        return reward + 5


class Killer:
    def start(self, run):
        self.is_armed = run["env"] == "locked" and "KILL" in os.environ

    def write(self, step, values):
        if self.is_armed and step >= 64:
            os.kill(os.getpid(), signal.SIGKILL)
