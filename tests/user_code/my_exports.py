"""Envs with awkward spaces, and agents that no ONNX file can hold."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import FlattenExtractor

SEEN = {
    # float32 cannot tell these values apart.
    "far": spaces.Box(1e9, 1e9 + 1, (3,), np.float64),
    "counts": spaces.Dict(level=spaces.Discrete(3, start=5), dials=spaces.MultiDiscrete([2, 3], start=[-1, 4])),
    "camera": spaces.Dict(screen=spaces.Box(0, 255, (36, 40, 1), np.uint8), speed=spaces.Box(3, 5, (2,))),
}
ACTIONS = {
    "gear": spaces.Discrete(3, start=-1),
    "amounts": spaces.Box(-20, 30, (2,), np.int32),
    "narrow": spaces.Box(np.float32([0, -0.001]), np.float32([0.001, 2])),
    "dials": spaces.MultiDiscrete([3, 2], start=[1, -4]),
    "switches": spaces.MultiBinary(3),
}


class Noise(gym.Env):
    """Shows random values for nine steps, and fails on an action outside its space."""

    def __init__(self, seen, actions):
        self.observation_space, self.action_space = deepcopy((SEEN[seen], ACTIONS[actions]))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action, self.action_space.dtype))
        self.time += 1
        return self.observation_space.sample(), self.np_random.random(), self.time == 9, False, {}

    def action_masks(self):
        return np.concatenate([np.arange(size) != self.time % size for size in self.action_space.nvec])


class Careful(PPO):
    def predict(self, *arguments, **keywords):
        return super().predict(*arguments, **keywords)


class Branching(FlattenExtractor):
    def forward(self, observations):
        return observations if observations.sum() > 0 else -observations


class Drifting(FlattenExtractor):
    """An export would keep the count of its own call for ever."""

    calls = 0

    def forward(self, observations):
        Drifting.calls += 1
        return observations + torch.tensor(Drifting.calls % 7.0)
