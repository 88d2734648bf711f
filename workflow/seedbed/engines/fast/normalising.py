"""VecNormalize's step on kernels. Its state stays in SB3's object, which is saved and loaded as ever."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from seedbed.engines.fast.features import indices_of
from seedbed.engines.fast.kernels import statistics as kernels

_NO_MEAN = np.zeros(1)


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

    if env.training:
        env.returns = env.returns * env.gamma + rewards
        _add(env.ret_rms, env.returns[:, None])
    normalised_rewards = rewards.astype(np.float32)
    if env.norm_reward:
        rows, variance = rewards.astype(np.float64)[:, None], np.array(env.ret_rms.var, ndmin=1)
        kernels.normalise(rows, _NO_MEAN, variance, env.epsilon, env.clip_reward, normalised_rewards[:, None])

    for index in indices_of(dones):
        env.returns[index] = 0
        if "terminal_observation" in infos[index]:
            infos[index]["terminal_observation"] = env.normalize_obs(infos[index]["terminal_observation"])
    return observations, normalised_rewards, dones, infos


def _normalised(env: Any, observations: np.ndarray, moments: RunningMeanStd) -> np.ndarray:
    rows = np.ascontiguousarray(observations.reshape(len(observations), -1), np.float64)
    if env.training:
        _add(moments, rows)
    normalised = np.empty(rows.shape, np.float32)
    kernels.normalise(rows, moments.mean.ravel(), moments.var.ravel(), env.epsilon, env.clip_obs, normalised)
    return normalised.reshape(observations.shape)


def _add(moments: RunningMeanStd, rows: np.ndarray) -> None:
    # New arrays, as in SB3, since a callback may have kept the old ones.
    moments.mean, moments.var = np.array(moments.mean, np.float64), np.array(moments.var, np.float64)
    kernels.add_to_moments(rows, moments.count, moments.mean.ravel(), moments.var.ravel())
    moments.count += len(rows)
