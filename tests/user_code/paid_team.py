"""A team whose returns are known, whatever it does."""

from gymnasium.spaces import Box, Discrete
from numpy import float32, zeros
from pettingzoo import ParallelEnv


class Paid(ParallelEnv):
    """Player number i gets i in each of 4 steps, and has `load: 10 i` in its info."""

    metadata = {"name": "paid"}  # noqa: RUF012

    def __init__(self, names=("a", "b", "c")):
        self.possible_agents = list(names)

    def observation_space(self, agent):
        return Box(0, 1, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return {name: zeros(1, float32) for name in self.agents}, {name: {} for name in self.agents}

    def step(self, actions):
        self.time += 1
        names, is_over = self.agents, self.time == 4
        if is_over:
            self.agents = []
        return (
            {name: zeros(1, float32) for name in names},
            {name: float(index) for index, name in enumerate(names)},
            dict.fromkeys(names, is_over),
            dict.fromkeys(names, False),
            {name: {"load": 10.0 * index} for index, name in enumerate(names)},
        )
