"""Games as users write them."""

import os
import signal
from pathlib import Path

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.classic.tictactoe import tictactoe
from pettingzoo.utils import BaseWrapper
from stable_baselines3.common.callbacks import BaseCallback

# Rock against scissors pays double, so the equilibrium is 1/4 rock, 1/2 paper and 1/4 scissors.
BIASED = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]], float)


class BiasedRps(ParallelEnv):
    metadata = {"name": "biased_rps"}  # noqa: RUF012

    def __init__(self, players=("left", "right"), gift=0.0):
        self.possible_agents, self.gift = list(players), gift

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents.copy()
        return self.both(0), self.both({})

    def both(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def step(self, actions):
        self.agents = []
        payoff = BIASED[actions["left"], actions["right"]]
        rewards = {"left": payoff, "right": -payoff + self.gift * actions["right"]}
        return self.both(0), rewards, self.both(True), self.both(False), self.both({"won": payoff > 0})


class _Referee(BaseWrapper):
    def step(self, action):
        assert action is None or self.observe(self.agent_selection)["action_mask"][action], "an illegal move"
        super().step(action)


def refereed_tictactoe():
    return _Referee(tictactoe.env())


def rock(observation):
    return 0


def any_free_square(observation, mask):
    return np.random.choice(np.flatnonzero(mask))


def left_won(outcome):
    return outcome["returns"]["left"] > 0


class Assassin(BaseCallback):
    """Kills the second member that reaches step 100, while the file `armed` exists."""

    def _on_step(self):
        if self.num_timesteps == 100 and Path("armed").exists():
            Path("armed").write_text(seen := Path("armed").read_text() + "x")
            if len(seen) == 2:
                os.kill(os.getpid(), signal.SIGKILL)
        return True


class Tug(ParallelEnv):
    """Four steps. Puller N gains N + 1 for each pull, halved while the anchor holds. The anchor loses their mean.

    Puller N sees N + 1 numbers. With `rests`, puller_0 ends after one step, and is back for the last two.
    """

    metadata = {"name": "tug"}  # noqa: RUF012
    possible_agents = ("puller_0", "anchor", "puller_1", "puller_2")

    def __init__(self, rests=False):
        self.rests = rests

    def observation_space(self, agent):
        return spaces.Box(-9, 9, (1 if agent == "anchor" else int(agent[-1]) + 1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time, self.generator = list(self.possible_agents), 0, np.random.default_rng(seed)
        return self.observations(), {}

    def observations(self):
        shapes = {agent: self.observation_space(agent).shape for agent in self.possible_agents}
        return {agent: self.generator.uniform(0, 5, shape).astype(np.float32) for agent, shape in shapes.items()}

    def step(self, actions):
        self.time += 1
        share = 0.5 if actions["anchor"] else 1.0
        rewards = {agent: share * (int(agent[-1]) + 1) * pull for agent, pull in actions.items() if agent != "anchor"}
        rewards["anchor"] = -sum(rewards.values()) / 3
        resting = ["puller_0"] if self.rests and self.time == 1 else []
        self.agents = [agent for agent in self.possible_agents if agent not in resting and self.time < 4]
        infos = {agent: {"strongest": agent == "puller_2"} for agent in actions}
        return self.observations(), rewards, dict.fromkeys(resting, True), dict.fromkeys(actions, self.time == 4), infos


class PullsOnce:
    def __init__(self):
        self.moves = 0

    def __call__(self, observation):
        self.moves += 1
        return int(self.moves == 1)


def always(observation):
    return 1


def strongest_gained_three(outcome):
    return outcome["returns"]["puller_2"] == 3 and outcome["returns"]["puller_*"] == 2
