"""A team whose returns only the state can tell."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Secret(ParallelEnv):
    """Each step pays `plus` the episode's secret, which is 1 or -1, and `minus` its negative. They see only noise."""

    render_mode = None
    state_space = spaces.Box(-1, 1, (1,))

    def __init__(self, length=1, truncates=True):
        self.metadata, self.possible_agents = {"name": "secret"}, ["plus", "minus"]
        self.length, self.truncates = length, truncates
        self.generator = np.random.default_rng(0)

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def state(self):
        return np.array([self.secret], np.float32)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.generator = np.random.default_rng(seed)
        self.agents, self.steps = list(self.possible_agents), 0
        self.secret = float(self.generator.choice([-1, 1]))
        return self._observations(), {player: {} for player in self.agents}

    def step(self, actions):
        self.steps += 1
        is_over = self.steps == self.length
        terminated = dict.fromkeys(self.agents, is_over and not self.truncates)
        truncated = dict.fromkeys(self.agents, is_over and self.truncates)
        infos = {player: {} for player in self.agents}
        if is_over:
            self.agents = []
        return self._observations(), {"plus": self.secret, "minus": -self.secret}, terminated, truncated, infos

    def _observations(self):
        return {player: self.generator.uniform(-1, 1, 1).astype(np.float32) for player in self.possible_agents}
