"""Teams whose steps are known in advance. A player observes its number and the time, and step t pays 2**t to all."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class _Scripted:
    metadata = {"name": "scripted"}  # noqa: RUF012
    possible_agents = ("a", "b", "c")
    seen = spaces.Box(-10, 10, (2,), np.float32)

    def __init__(self, truncates=False, continuous=False, as_dict=False):
        self.truncates = truncates
        self.as_dict = as_dict
        self.actions = spaces.Box(-1, 1, (1,), np.float32) if continuous else spaces.Discrete(3)
        self.observations = spaces.Dict({"seen": self.seen}) if as_dict else self.seen

    def observation_space(self, agent):
        return self.observations

    def action_space(self, agent):
        return self.actions

    def observe(self, agent):
        seen = np.array([self.possible_agents.index(agent), self.time], np.float32)
        return {"seen": seen} if self.as_dict else seen


class Turns(_Scripted, AECEnv):
    """c ends at time 5, while it waits. At time 7, a ends while it waits, and b with its move."""

    ORDER = "abcabab"

    def reset(self, seed=None, options=None):
        self.time = 0
        self.taken = getattr(self, "taken", [])
        self.agents = list(self.possible_agents)
        self.agent_selection = "a"
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        self.taken.append(np.asarray(action).item())
        self._cumulative_rewards[mover] = 0.0
        self.rewards = dict.fromkeys(self.agents, 2.0**self.time)
        self._accumulate_rewards()
        self.time += 1
        self.agent_selection = self.ORDER[self.time % 7]
        if self.time == 5:
            self.terminations["c"] = True
        if self.time == 7:
            (self.truncations if self.truncates else self.terminations).update(a=True, b=True)
        self._deads_step_first()


class Shifts(_Scripted, ParallelEnv):
    """a plays steps 0 and 1, b all seven, and c joins for the last two."""

    def reset(self, seed=None, options=None):
        self.time = 0
        self.agents = ["a", "b"]
        return {agent: self.observe(agent) for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions):
        reward = 2.0**self.time
        self.time += 1
        told = self.agents + ["c"] * (self.time == 5)
        left = {agent: (agent, self.time) == ("a", 2) for agent in told}
        ended = {agent: left[agent] or self.time == 7 for agent in told}
        self.agents = [agent for agent in told if not ended[agent]]
        terminations = left if self.truncates else ended
        truncations = {agent: ended[agent] and not terminations[agent] for agent in told}
        observations = {agent: self.observe(agent) for agent in told}
        return observations, dict.fromkeys(told, reward), terminations, truncations, {agent: {} for agent in told}
