"""A vector env whose episodes no action changes, and classes that cannot leave out its resets."""

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.vec_env import VecNormalize


class Ramps(VectorEnv):
    """Copy i shows [i, t, 0] and pays t, for t up to `shortest` + i. Odd copies then meet a time limit.

    The last observation has `poison` as its third number at a true end, and `at_limit` at a time limit. An idle step
    starts from that observation.
    """

    def __init__(self, num_envs, same_step=False, continuous=False, as_dict=False, poison=9, at_limit=1, shortest=2):
        self.num_envs, self.same_step, self.as_dict = num_envs, same_step, as_dict
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP if same_step else AutoresetMode.NEXT_STEP}
        box = spaces.Box(-np.inf, np.inf, (3,), np.float32)
        self.single_observation_space = spaces.Dict({"ramp": box}) if as_dict else box
        self.single_action_space = spaces.Box(-1, 1, (1,), np.float32) if continuous else spaces.Discrete(2)
        self.copies = np.arange(num_envs)
        self.lengths = shortest + self.copies
        self.has_limit = self.copies % 2 == 1
        self.last_values = np.where(self.has_limit, at_limit, poison)

    def observations(self):
        third = np.where(self.time == self.lengths, self.last_values, 0)
        rows = np.stack([self.copies, self.time, third], axis=1).astype(np.float32)
        return {"ramp": rows} if self.as_dict else rows

    def action_masks(self):
        return np.ones((self.num_envs, 2), bool)

    def reset(self, *, seed=None, options=None):
        self.time = np.zeros(self.num_envs, int)
        return self.observations(), {}

    def step(self, actions):
        self.time = np.where(self.time == self.lengths, 0, self.time + 1)
        rewards, ended, infos = self.time.astype(float), self.time == self.lengths, {}
        if self.same_step and ended.any():
            infos = {"final_obs": self.observations(), "_final_obs": ended}
            self.time[ended] = 0
        return self.observations(), rewards, ended & ~self.has_limit, ended & self.has_limit, infos


class OwnBuffer(RolloutBuffer):
    pass


class OwnNormalize(VecNormalize):
    pass


class OwnLoop(PPO):
    def collect_rollouts(self, env, *args, **kwargs):
        return super().collect_rollouts(self.env, *args, **kwargs)
