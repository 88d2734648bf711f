"""Code that is handed secrets, and keeps them as users' code does."""

import json
import os
from pathlib import Path
from urllib.parse import urlsplit

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import FlattenExtractor

from my_games import BiasedRps


def note(who, value):
    """Appends to the file that DIARY names, which lies outside all that Seedbed writes."""
    if "DIARY" in os.environ:
        with Path(os.environ["DIARY"]).open("a") as file:
            file.write(f"{who} {value}\n")


class Shop(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, api_key, url="sqlite://", max_tokens=0, fails=False):
        assert isinstance(api_key, str) and "*" not in api_key + url
        self.api_key, self.fails = api_key, fails
        self.headers = {"Authorization": f"Bearer {api_key}", "raw": (api_key.encode(), api_key)}
        self.password = urlsplit(url).password
        self.cache = Path("cache", api_key)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if self.fails:
            print(f"Asking with {self.api_key}")
            raise ValueError(f"the shop does not know {self.api_key}")
        self.time += 1
        if self.time == 1:
            note("env", [self.api_key, self.headers, self.password, self.cache])
        return np.full(1, self.time / 3, np.float32), action + self.np_random.uniform(), self.time == 3, False, {}


class Signed(gym.Wrapper):
    def __init__(self, env, secret, size=1):
        super().__init__(env)
        self.secret = secret


class Pager(BaseCallback):
    def __init__(self, token):
        super().__init__()
        self.token = token

    def _on_step(self):
        self.training_env.set_attr("paged", f"{self.token}/{self.num_timesteps}")
        note("callback", self.token)
        return True


class Remote(FlattenExtractor):
    def __init__(self, observation_space, password):
        super().__init__(observation_space)
        self.password = password


class Courier:
    def __init__(self, token):
        note("writer", token)

    def start(self, run):
        note("run", json.dumps(run))

    def write(self, step, values):
        """Takes no interest in the values."""


def arena(api_key):
    assert isinstance(api_key, str) and "*" not in api_key
    return BiasedRps()
