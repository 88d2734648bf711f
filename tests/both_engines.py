"""Builds one agent on SB3 and on the fast engine, and compares their training."""

from copy import deepcopy
from pkgutil import resolve_name

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize

from seedbed.config.engines import ENGINES
from seedbed.runners.sb3.fast import batch, off_policy, replay
from seedbed.runners.sb3.model.agents import plain_class

FAST_CLASSES = {algo: resolve_name(implementation.class_path) for algo, implementation in ENGINES["fast"].items()}
CHOICES = [gym.spaces.Discrete(4), gym.spaces.MultiDiscrete([3, 2, 4])]


class Random(gym.Env):
    """Random observations and rewards, with both ways for an episode to end."""

    def __init__(self, observations, actions, mask=None):
        self.observation_space, self.action_space = observations, actions
        self.fixed_mask, self.parts = mask, []

    def action_masks(self):
        space = self.action_space
        sizes = [2] * space.n if isinstance(space, gym.spaces.MultiBinary) else getattr(space, "nvec", None)
        sizes = [space.n] if sizes is None else sizes
        self.parts = [self.np_random.permutation(size) <= self.np_random.integers(size) for size in sizes]
        if self.fixed_mask is not None:
            self.parts = np.split(self.fixed_mask, np.cumsum(sizes)[:-1])
        return np.concatenate(self.parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action, self.action_space.dtype))
        assert all(part[choice] for part, choice in zip(self.parts, np.ravel(action), strict=False))
        chance = self.np_random.random()
        return self.observation_space.sample(), self.np_random.normal(), chance < 0.1, chance > 0.9, {}


def box(*shape):
    return gym.spaces.Box(-1, 1, shape, np.float32)


@pytest.fixture(autouse=True)
def noise_as_in_sb3(monkeypatch):
    """The engine draws in quicker ways. With SB3's random numbers, whole runs can be compared."""
    monkeypatch.setattr(off_policy, "standard_normal", lambda *shape: torch.randn(shape).double().numpy())
    monkeypatch.setattr(replay, "random_indices", lambda count, size: np.random.randint(0, count, size))
    monkeypatch.setattr(batch, "permutation", np.random.permutation)


def both_models(algo, spaces, params, n_envs=1, normalised=False, seed=0):
    """Yields SB3's and then the fast engine's, each as it has just seeded the global generators."""
    for kind in (plain_class(algo), FAST_CLASSES[algo]):
        env = make_vec_env(lambda: Random(*deepcopy(spaces)), n_envs)
        is_dict = isinstance(spaces[0], gym.spaces.Dict)
        if normalised and is_dict:
            env = VecNormalize(env, norm_obs_keys=["a"], clip_obs=1.2)
        elif normalised:
            env = VecNormalize(env, norm_obs=isinstance(spaces[0], gym.spaces.Box), clip_reward=1.5)
        model = kind("MultiInputPolicy" if is_dict else "MlpPolicy", env, seed=seed, **deepcopy(params))
        model.set_logger(Logger(None, []))
        yield model


def assert_same_training(plain, fast, with_gradients=True):
    """Holds the logs, the weights, the optimisers' steps and the last gradients against each other."""
    assert fast.logger.name_to_value == pytest.approx(dict(plain.logger.name_to_value), rel=1e-3, abs=1e-4, nan_ok=True)
    for (name, theirs), ours in zip(plain.policy.named_parameters(), fast.policy.parameters(), strict=True):
        np.testing.assert_allclose(ours.detach(), theirs.detach(), 1e-4, 2e-5, err_msg=name)
        assert _steps_taken(fast, ours) == _steps_taken(plain, theirs)
        # SB3's actor leaves gradients in the critic, which nothing reads.
        if with_gradients and theirs.requires_grad and theirs.grad is not None and not name.startswith("critic"):
            np.testing.assert_allclose(
                ours.grad, theirs.grad, 1e-3, 2e-5 * max(1, theirs.grad.abs().max()), err_msg=name
            )


def _steps_taken(model, parameter):
    optimizers = [module.optimizer for module in model.policy.modules() if hasattr(module, "optimizer")]
    return sum(optimizer.state.get(parameter, {}).get("step", 0) for optimizer in optimizers)
