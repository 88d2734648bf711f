"""Envs, wrappers, callbacks and algorithms for the tests of `init_from`, replay buffers and settings."""

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper
from torch.nn.utils import prune

LINE = gym.spaces.Box(-200, 200, (1,), np.float32)
PICTURE = gym.spaces.Box(0, 255, (36, 36, 3), np.uint8)
LONG_HORIZON = 1 - 1 / 200


class Counter(gym.Env):
    """Shows the number of its step, but 200 at the fifth and last. Each step is worth 1."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, kind="vector"):
        self.kind = kind
        self.observation_space = {
            "vector": LINE,
            "integers": gym.spaces.Box(0, 200, (2,), np.int64),
            "picture": PICTURE,
            "both": gym.spaces.Dict(picture=PICTURE, vector=LINE),
        }[kind]

    def seen(self, space):
        if isinstance(space, gym.spaces.Dict):
            return {key: self.seen(part) for key, part in space.items()}
        return np.full(space.shape, 200 if self.t == 5 else self.t + 1, space.dtype)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.seen(self.observation_space), {}

    def step(self, action):
        self.t += 1
        return self.seen(self.observation_space), 1.0, False, self.t == 5, {}


class Walk(gym.Env):
    """Walks along a line to a goal, for `length` steps. `observation` counts them."""

    observation_space = gym.spaces.Dict(observation=LINE, achieved_goal=LINE, desired_goal=LINE)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, length=150):
        self.length = length

    def seen(self):
        return {"observation": np.float32([self.t]), "achieved_goal": self.x.copy(), "desired_goal": self.goal.copy()}

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.x, self.goal = 0, np.zeros(1, np.float32), self.np_random.uniform(-3, 3, 1).astype(np.float32)
        return self.seen(), {}

    def step(self, action):
        self.t += 1
        self.x = self.x + 1
        return self.seen(), float(self.compute_reward(self.x, self.goal, {})), False, self.t == self.length, {}


class Centre(gym.ObservationWrapper):
    """Learns a mean from its first 20 observations, and then no more."""

    def __init__(self, env):
        super().__init__(env)
        self.mean, self.count = np.zeros(env.observation_space.shape, np.float32), 0

    def observation(self, observation):
        if self.count < 20:
            self.count += 1
            self.mean = self.mean + (observation - self.mean) / self.count
        return observation - self.mean


class VecCentre(VecEnvWrapper):
    def __init__(self, venv):
        super().__init__(venv)
        self.mean, self.count = np.zeros(venv.observation_space.shape, np.float32), 0

    def reset(self):
        return self.venv.reset() - self.mean

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        centred = observations - self.mean
        self.count += 1
        self.mean = self.mean + (observations.mean(0) - self.mean) / self.count
        return centred, *rest


def halve(module, inputs, output):
    return output / 2


class Change(BaseCallback):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def _on_training_start(self):
        policy = self.model.policy
        layers = policy.actor.latent_pi if hasattr(policy, "actor") else policy.mlp_extractor.policy_net
        if self.how == "activation":
            layers[1] = torch.nn.ELU()
        elif self.how == "prune":
            prune.l1_unstructured(layers[0], "weight", 0.5)
        elif self.how == "hook":
            layers[0].register_forward_hook(halve)
        elif self.how == "append":
            layers.append(torch.nn.Tanh())

    def _on_step(self):
        return True


class Curious(PPO):
    def __init__(self, *args, beta=0.25, **kwargs):
        super().__init__(*args, **kwargs)
        self.beta = beta


class Patient(Curious):
    def __init__(self, policy, env, gamma=LONG_HORIZON, **kwargs):
        kwargs.setdefault("gae_lambda", 0.8)
        self.bonus = kwargs.pop("bonus", 3)
        super().__init__(policy, env, gamma=gamma, ent_coef=0.02, **kwargs)


class Renaming(PPO):
    def __init__(self, policy, env, horizon=10, rate=None, **kwargs):
        if rate is None:
            rate = 0.01
        PPO.__init__(self, policy, env, rate, gamma=1 - 1 / horizon, vf_coef=float(np.sqrt(0.16)), **kwargs)
