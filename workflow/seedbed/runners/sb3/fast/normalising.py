"""VecNormalize's step on kernels. Its state stays in SB3's object, which is saved and loaded as ever."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from seedbed.runners.sb3.fast.features import indices_of
from seedbed.runners.sb3.fast.kernels import statistics as kernels


def step_function(env: VecEnv) -> Callable[[np.ndarray], Any]:
    """What does the work of `env.step`."""
    return partial(_normalised_step, env) if type(env) is VecNormalize else env.step


def _normalised_step(env: Any, actions: np.ndarray) -> Any:
    observations, rewards, dones, infos = env.venv.step(actions)
    env.old_obs, env.old_reward = observations, rewards
    if not env.norm_obs:
        observations = env.normalize_obs(observations)
    elif isinstance(observations, dict):
        observations = {
            key: _normalised(env, array, env.obs_rms[key]) if key in env.obs_rms else array.copy()
            for key, array in observations.items()
        }
    else:
        observations = _normalised(env, observations, env.obs_rms)

    normalised_rewards = rewards.astype(np.float32)
    moments = env.ret_rms
    before = moments.count, float(moments.mean), float(moments.var)
    mean, variance = kernels.normalise_rewards(
        normalised_rewards, env.training, env.gamma, env.returns, *before, env.norm_reward, env.epsilon, env.clip_reward
    )
    if env.training:
        moments.mean, moments.var = np.float64(mean), np.float64(variance)
        moments.count += len(rewards)

    for index in indices_of(dones):
        env.returns[index] = 0
        if "terminal_observation" in infos[index]:
            infos[index]["terminal_observation"] = env.normalize_obs(infos[index]["terminal_observation"])
    return observations, normalised_rewards, dones, infos


def _normalised(env: Any, observations: np.ndarray, moments: RunningMeanStd) -> np.ndarray:
    rows = np.ascontiguousarray(observations.reshape(len(observations), -1), np.float64)
    # New arrays, as in SB3, since a callback may have kept the old ones.
    moments.mean = np.array(moments.mean, np.float64, order="C")
    moments.var = np.array(moments.var, np.float64, order="C")
    means, variances = moments.mean.ravel(), moments.var.ravel()
    normalised = np.empty(rows.shape, np.float32)
    kernels.normalise_observations(
        rows, env.training, moments.count, means, variances, env.epsilon, env.clip_obs, normalised
    )
    if env.training:
        moments.count += len(rows)
    return normalised.reshape(observations.shape)
