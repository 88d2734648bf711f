"""Gymnasium's families of envs, and ordinary user code whose state is easily lost in a resume."""

import collections
import random
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from stable_baselines3.common.callbacks import BaseCallback


class Walk(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.goal = 0.0
        self.bonuses = [0.0]

    def noise(self):
        return self.np_random.normal()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.noise(), 0
        return np.float32([self.x, 0]), {}

    def step(self, action):
        self.t += 1
        self.x += action - 0.5 + 0.1 * self.noise()
        return np.float32([self.x, self.t / 20]), self.bonuses[-1] - abs(self.x - self.goal), False, self.t >= 20, {}


class SetOrder(Walk):
    def noise(self):
        return ord(list({"ant", "bee", "cat", "dog", "emu"})[self.np_random.integers(5)][0]) - 99.0


class WornSet(Walk):
    """A set that has had other members lists its present ones in another order than a copy of it does."""

    def __init__(self):
        super().__init__()
        self.pool = set()

    def noise(self):
        self.pool ^= {int(self.np_random.integers(12)) * 8}
        return next(iter(self.pool), 0) / 50


class GlobalDraws(Walk):
    def noise(self):
        return np.random.normal() + random.random()


class Viewing(Walk):
    def __init__(self):
        super().__init__()
        self.state = np.zeros(4)
        self.drift = self.state[2:]

    def noise(self):
        self.state += self.np_random.normal(size=4)
        return self.drift.sum()


class Curriculum(BaseCallback):
    def _on_training_start(self):
        self.envs = [env.unwrapped for env in self.training_env.envs]

    def _on_step(self):
        for env in self.envs:
            env.goal = self.num_timesteps / 100
        return True


class SharedList(BaseCallback):
    """Gives all envs one list, and changes it in place."""

    def _on_training_start(self):
        self.bonuses = [0.0]
        for env in self.training_env.envs:
            env.unwrapped.bonuses = self.bonuses

    def _on_step(self):
        self.bonuses.append(self.n_calls % 7)
        return True


class HeightBonus(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.data = env.unwrapped.data
        self.torso = self.data.body("torso").xpos

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + float(self.data.qpos[1] + self.torso[0]), *rest


class DriftingPhysics(gym.Wrapper):
    def reset(self, **arguments):
        result = self.env.reset(**arguments)
        model = self.unwrapped.model
        model.body_mass[1:] *= self.np_random.uniform(0.9, 1.1)
        model.opt.gravity[2] *= 1.02
        model.opt.viscosity += 0.01
        return result


class Remembering(HopperEnv):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.lengths, self.length = collections.deque(maxlen=10), 0

    def step(self, action):
        observation, reward, terminated, *rest = super().step(action)
        self.length += 1
        if terminated:
            self.lengths.append(self.length)
            self.length = 0
        return observation, reward - (np.mean(self.lengths) / 100 if self.lengths else 0), terminated, *rest


class Case(NamedTuple):
    """The entries of `envs` and `agents`. Each env is stepped `steps` times, and no episode is over a third of that."""

    env: dict[str, Any]
    agent: dict[str, Any] | None = None
    steps: int = 192

    def config(self) -> dict[str, Any]:
        agent = self.agent or {}
        n_envs = agent.get("n_envs", 1)
        params = {"n_steps": 4, "policy_kwargs": {"net_arch": [8]}}
        return {
            "name": "resumes",
            "seeds": 1,
            "steps": self.steps * n_envs,
            "evaluation": {"every": 0, "episodes": 1, "n_envs": 1, "max_episode_steps": 2},
            "envs": {"env": self.env},
            "agents": {"a2c": {"engine": "fast", "params": params} | agent},
        }


def stock(env_id: str, length: int = 62, **kwargs: Any) -> dict[str, Any]:
    return {"id": env_id, "kwargs": {"max_episode_steps": length} | kwargs}


def own(name: str) -> str:
    return f"resume_cases.{name}"


ATARI_WRAPPER = {"stable_baselines3.common.atari_wrappers.AtariWrapper": {"frame_skip": 1, "screen_size": 8}}
FAMILIES = {
    "classic control: Acrobot-v1": Case(stock("Acrobot-v1")),
    "toy text: FrozenLake-v1": Case(stock("FrozenLake-v1")),
    "Box2D: LunarLander-v3": Case(stock("LunarLander-v3", 150, enable_wind=True), steps=512),
    "Box2D: BipedalWalker-v3": Case(stock("BipedalWalker-v3", 120), {"n_envs": 2}, steps=512),
    "MuJoCo: Hopper-v5": Case(stock("Hopper-v5")),
    "MuJoCo: Ant-v5": Case(stock("Ant-v5")),
    "ALE: ALE/Pong-v5": Case(stock("ALE/Pong-v5", obs_type="ram")),
    "ALE: Breakout-v4, with AtariWrapper": Case(
        stock("Breakout-v4", 200), {"engine": "sb3", "wrappers": [ATARI_WRAPPER]}, steps=600
    ),
    "MiniGrid: DoorKey-5x5": Case(
        {"id": "minigrid:MiniGrid-DoorKey-5x5-v0", "kwargs": {"max_steps": 62}},
        {"wrappers": ["minigrid.wrappers.FlatObsWrapper"]},
    ),
}
USER_CODE = {
    "a callback holds the envs": Case({"entry_point": own("Walk")}, {"callbacks": [own("Curriculum")]}),
    "a callback and the envs share a list": Case(
        {"entry_point": own("Walk")}, {"callbacks": [own("SharedList")], "n_envs": 2}
    ),
    "a wrapper holds MuJoCo's data": Case(stock("Hopper-v5") | {"wrappers": [own("HeightBonus")]}),
    "a wrapper changes MuJoCo's model": Case(stock("Hopper-v5") | {"wrappers": [own("DriftingPhysics")]}),
    "a MuJoCo env with a deque": Case({"entry_point": own("Remembering")}),
    "a set of strings": Case({"entry_point": own("SetOrder")}),
    "a set that outlives episodes": Case({"entry_point": own("WornSet")}),
    "the global generators": Case({"entry_point": own("GlobalDraws")}, {"n_envs": 2}),
    "a view of an array": Case({"entry_point": own("Viewing")}),
}
