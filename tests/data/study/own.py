"""The user's code of the archived study."""

import os
import signal

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from stable_baselines3.common.callbacks import BaseCallback

import seedbed


class Drift(gym.Env):
    """Draws from the global generator, and counts its episodes."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def __init__(self):
        self.action_space = spaces.Discrete(3)
        self.episodes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += 1
        self.position, self.time = self.np_random.normal() + 0.01 * self.episodes, 0
        return np.float32([self.position, 0]), {}

    def step(self, action):
        self.time += 1
        self.position += action - 1 + 0.1 * np.random.normal()
        seedbed.add_stat("drift/position", self.position)
        observation = np.float32([self.position, self.time / 13])
        return observation, -abs(self.position), self.time == 13, False, {"distance": abs(self.position)}


class Annealer(BaseCallback):
    """Changes training by what it has seen, and holds a part of the model."""

    def _on_training_start(self):
        self.total, self.policy = 0.0, self.model.policy

    def _on_step(self):
        self.total += float(self.locals["rewards"].sum())
        self.model.ent_coef = 1e-3 * abs(self.total)
        self.logger.record("own/weight", next(self.policy.parameters()).flatten()[0])
        return True


class Pennies(ParallelEnv):
    """Seven throws of matching pennies. Each player sees the other's last throw."""

    metadata = {"name": "pennies"}  # noqa: RUF012
    possible_agents = ("matcher", "evader")

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.both(np.zeros(2, np.float32)), self.both({})

    def both(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def step(self, actions):
        self.time += 1
        gain = 1.0 if actions["matcher"] == actions["evader"] else -1.0
        observations = {
            "matcher": np.float32([actions["evader"], self.time / 7]),
            "evader": np.float32([actions["matcher"], self.time / 7]),
        }
        rewards = {"matcher": gain, "evader": -gain}
        return observations, rewards, self.both(self.time == 7), self.both(False), self.both({})


def heads(observation):
    return 0


class Killer:
    """A writer that kills its trainer past step 100, if KILL is set. It spares a game's first member."""

    def start(self, run):
        self.spared = run["agent"] == "matcher" and not os.path.exists("spared")
        if self.spared and "KILL" in os.environ:
            open("spared", "w").close()

    def write(self, step, values):
        if step > 100 and "KILL" in os.environ and not self.spared:
            os.kill(os.getpid(), signal.SIGKILL)
