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
