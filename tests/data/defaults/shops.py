import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv

NOTHING = np.zeros(1, np.float32)


class Shop(gym.Env):
    """Is open for ten steps, earns 1 in each, and reports the total so far."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.total = 0
        return int(self.np_random.integers(2)), {}

    def step(self, action):
        self.total += 1
        return 0, 1.0, self.total == 10, False, {"total_profit": self.total, "is_open": True}


class Days(gym.Env):
    """Each reset moves on to the next of 50 recorded days. Day d pays d, so the mean over all days is 24.5."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.day = -1

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.day = (self.day + 1) % 50
        return NOTHING.copy(), {}

    def step(self, action):
        return NOTHING.copy(), float(self.day), True, False, {}


class Crates(gym.Env):
    """Takes a whole number of crates. An episode's return counts the actions that are not in the space."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Box(-10, 10, (1,), np.int64)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return NOTHING.copy(), {}

    def step(self, action):
        self.t += 1
        return NOTHING + 1, float(action[0] != round(float(action[0]))), self.t == 10, False, {}


class Turns(AECEnv):
    """Three cycles. After each, a gains 1 and b loses 1, written only where `last()` reads it. So a's return is 3."""

    metadata = {"name": "turns"}
    possible_agents = ["a", "b"]
    space = gym.spaces.Discrete(2)

    def observation_space(self, agent):
        return self.space

    def action_space(self, agent):
        return self.space

    def observe(self, agent):
        return 0

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.cycles = ["a", "b"], "a", 0
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = {"a": False, "b": False}, {"a": False, "b": False}
        self.infos = {"a": {}, "b": {}}

    def step(self, action):
        me = self.agent_selection
        if self.terminations[me]:
            return self._was_dead_step(action)
        self._cumulative_rewards[me] = 0
        if me == "b":
            self.cycles += 1
            self._cumulative_rewards = {"a": 1, "b": -1}
            self.terminations = dict.fromkeys(self.agents, self.cycles == 3)
        self.agent_selection = "b" if me == "a" else "a"
