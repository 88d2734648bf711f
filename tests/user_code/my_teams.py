"""Small PettingZoo envs whose best return is known."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Signals(ParallelEnv):
    """Each player sees a cue, 0 or 1, and gains 1 for repeating it. The best return is `length`.

    With `masks`, there is a third action, which is never legal.
    """

    metadata = {"name": "signals", "render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, players=2, length=4, truncates=False, masks=False, render_mode=None):
        self.possible_agents = [f"player_{index}" for index in range(players)]
        self.length, self.truncates, self.masks, self.render_mode = length, truncates, masks, render_mode

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def action_space(self, agent):
        return spaces.Discrete(3 if self.masks else 2)

    def present(self):
        """Who is in the game at this time, were there no limit."""
        return list(self.possible_agents)

    def see(self, agent):
        return np.float32([1 - self.cues[agent], self.cues[agent]])

    def pay(self, agent, action):
        return float(action == self.cues[agent])

    def draw_cues(self):
        cues = self.generator.integers(2, size=len(self.possible_agents)).tolist()
        self.cues = dict(zip(self.possible_agents, cues, strict=True))

    def info(self):
        return {"action_mask": np.int8([1, 1, 0])} if self.masks else {}

    def reset(self, seed=None, options=None):
        self.generator, self.time = np.random.default_rng(seed), 0
        self.agents = self.present()
        self.draw_cues()
        return {agent: self.see(agent) for agent in self.agents}, {agent: self.info() for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents), "an action for each player who is there, and no other"
        assert not (self.masks and 2 in actions.values()), "an illegal move"
        paid = {agent: self.pay(agent, action) for agent, action in actions.items()}
        self.time += 1
        self.draw_cues()
        is_over, present = self.time == self.length, self.present()
        self.agents = [] if is_over else present
        told = list(dict.fromkeys([*actions, *self.agents]))
        return (
            {agent: self.see(agent) for agent in told},
            {agent: paid.get(agent, 0.0) for agent in told},
            {agent: agent not in present or (is_over and not self.truncates) for agent in told},
            {agent: agent in present and is_over and self.truncates for agent in told},
            {agent: self.info() | {"hits": paid.get(agent, 0.0)} for agent in told},
        )

    def render(self):
        return np.full((16, 16, 3), 10 * self.time, np.uint8)


class Relay(Signals):
    """`early` plays steps 0 to 2, `late` joins for step 2 and stays, and `never` stays away. The best mean is 3.5."""

    def __init__(self, length=6, truncates=False, render_mode=None):
        super().__init__(length=length, truncates=truncates, render_mode=render_mode)
        self.possible_agents = ["early", "late", "never"]

    def present(self):
        return ["early"] * (self.time < 3) + ["late"] * (self.time >= 2)


class Endless(Signals):
    """All steps look alike and pay 1, so a value is 1 / (1 - gamma) if and only if the end is bootstrapped."""

    def __init__(self, players=2, length=4, truncates=True):
        super().__init__(players, length, truncates)

    def see(self, agent):
        return np.float32([1, 1])

    def pay(self, agent, action):
        return 1.0


class Unlike(Signals):
    """player_1 sees one more value."""

    def observation_space(self, agent):
        return spaces.Box(0, 1, (3 if agent == "player_1" else 2,))

    def see(self, agent):
        return np.append(super().see(agent), np.ones(int(agent == "player_1"), np.float32))


class TurnSignals(AECEnv):
    """Signals in turns. A move is paid one move later, and the last at once. The best return is `rounds`."""

    metadata = {"name": "turn_signals"}  # noqa: RUF012
    render_mode = None

    def __init__(self, players=3, rounds=2, truncates=False):
        self.possible_agents = [f"player_{index}" for index in range(players)]
        self.rounds, self.truncates = rounds, truncates

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.float32([1 - self.cue, self.cue])

    def reset(self, seed=None, options=None):
        self.generator, self.moves, self.owed = np.random.default_rng(seed), 0, {}
        self.cue = int(self.generator.integers(2))
        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[0]
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        hit = float(action == self.cue)
        self._cumulative_rewards[mover] = 0.0
        self.rewards = dict.fromkeys(self.agents, 0.0) | self.owed
        self.owed, self.infos[mover] = {mover: hit}, {"hits": hit}
        self.moves += 1
        if self.moves == self.rounds * len(self.possible_agents):
            self.rewards[mover] += hit
            (self.truncations if self.truncates else self.terminations).update(dict.fromkeys(self.agents, True))
        self._accumulate_rewards()
        self.cue = int(self.generator.integers(2))
        self.agent_selection = self.possible_agents[self.moves % len(self.possible_agents)]
