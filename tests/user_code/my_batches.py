"""One small task, as a single env and as each kind of vector env."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize


class Walk(gym.Env):
    """Walks left (-1) or right (0) to either end, or for `limit` steps. It writes each observation to one array."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def __init__(self, limit=7, render_mode=None):
        self.observation_space = spaces.Dict(at=spaces.Discrete(9, start=-4), time=spaces.Box(0, np.inf, (1,)))
        self.action_space = spaces.Discrete(2, start=-1)
        self.limit, self.render_mode = limit, render_mode
        self.time = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = int(self.np_random.integers(-2, 3))
        self.time = np.zeros(1, np.float32)
        return {"at": self.at, "time": self.time}, {"cost": 100.0}

    def step(self, action):
        assert self.action_space.contains(int(action))
        self.at += 2 * int(action) + 1
        self.time += 1
        info = {"cost": 0.5, "total_time": float(self.time[0]), "at_count": self.at, "name": "walk"}
        if self.at == 1:
            info |= {"was_near": np.True_, "gap": float("nan")}
        if abs(self.at) == 3:
            info["is_success"] = self.at > 0
        return {"at": self.at, "time": self.time}, self.at + 0.25, abs(self.at) == 3, self.time[0] == self.limit, info

    def action_masks(self):
        return np.array([self.at > -1, True])

    def render(self):
        return np.full((16, 16, 3), 100 + 20 * self.at, np.uint8)


def walks(num_envs, kind="NextStep", limit=7, render_mode=None):
    makers = [lambda: Walk(limit, render_mode)] * num_envs
    if kind == "sb3":
        return DummyVecEnv(makers)
    if kind == "wrapped":  # Only a bare SyncVectorEnv is known to follow a reset mask.
        return VectorWrapper(SyncVectorEnv(makers, copy=False))
    return SyncVectorEnv(makers, copy=False, autoreset_mode=kind)


class Counters(VectorEnv):
    """Each copy adds up its actions, and ends after 3 + its index steps. It may declare another mode than it has."""

    def __init__(self, num_envs, mode="NextStep", declared=None, pay=1.0, nan_at=None, own_seed=None, torch=False):
        self.num_envs, self.mode, self.pay, self.nan_at = num_envs, AutoresetMode(mode), pay, nan_at
        self.metadata = {} if declared == "none" else {"autoreset_mode": AutoresetMode(declared or mode)}
        self.single_observation_space = spaces.Box(-np.inf, np.inf, (1,))
        self.single_action_space = spaces.Box(0, 3, (1,), np.int32)
        self.own_seed, self.torch = own_seed, torch

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.own_seed is None else self.own_seed)
        self.sums = self.np_random.random((self.num_envs, 1), np.float32)
        self.steps, self.ended = np.zeros(self.num_envs, int), np.zeros(self.num_envs, bool)
        if self.torch:
            import torch

            return torch.as_tensor(self.sums), {}
        return self.sums, {}

    def step(self, actions):
        assert actions.dtype == np.int32
        self.sums += actions
        self.steps += 1
        rewards = np.full(self.num_envs, self.pay)
        if self.mode == AutoresetMode.NEXT_STEP:
            self.sums[self.ended] = self.steps[self.ended] = rewards[self.ended] = 0
        self.ended = self.steps >= 3 + np.arange(self.num_envs)
        if self.mode == AutoresetMode.SAME_STEP:
            self.sums[self.ended] = self.steps[self.ended] = 0
        if self.steps[-1] == self.nan_at:
            self.sums[-1] = np.nan
        return self.sums, rewards, self.ended, np.zeros(self.num_envs, bool), {"level": 2, "steps_count": self.steps}


def seeded_when_made(num_envs, seed):
    return Counters(num_envs, own_seed=seed)


def sb3_normalised(num_envs):
    return VecNormalize(make_vec_env("CartPole-v1", num_envs))


def normalised(num_envs, inside):
    def single():
        return gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))

    if inside:
        return SyncVectorEnv([single] * num_envs)
    return gym.wrappers.vector.NormalizeReward(gym.make_vec("CartPole-v1", num_envs))


def unseeded_pool(num_envs):
    import envpool

    return envpool.make_gymnasium("CartPole-v1", num_envs=num_envs)


def rightwards(observation):
    return 1


def load_rightwards(folder, env):
    assert env.action_space == Walk().action_space
    return lambda observation: 0
