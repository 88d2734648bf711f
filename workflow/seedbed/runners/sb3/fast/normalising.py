"""VecNormalize's step on kernels. Its state stays in SB3's object, which is saved and loaded as ever."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy import ascontiguousarray, float32, float64  # Python cannot cache a lookup in NumPy's module.
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from seedbed.runners.sb3.envs.idle_normalize import IdleAwareNormalize
from seedbed.runners.sb3.fast.features import indices_of
from seedbed.runners.sb3.fast.kernels.statistics import normalise_observations, normalise_rewards
from seedbed.runners.sb3.model.idle_steps import RealSteps


def step_function(env: VecEnv, is_watched: bool = True) -> Callable[[np.ndarray], Any]:
    """What does the work of `env.step` for one rollout.

    :param is_watched: whether a callback may keep or change the statistics or the settings between two steps.
    """
    if type(env) is RealSteps and type(env.venv) is IdleAwareNormalize and env.core.may_never_idle:
        return _team_step(env, env.venv, is_watched)
    if type(env) is not VecNormalize:
        return env.step
    if is_watched:
        return lambda actions: _step_normaliser(env)(env.venv.step(actions))
    step_within, normalised = env.venv.step, _step_normaliser(env)
    return lambda actions: normalised(step_within(actions))


def _team_step(env: RealSteps, normalizer: IdleAwareNormalize, is_watched: bool) -> Callable[[np.ndarray], Any]:
    """The kernels take only the steps in which all players move."""
    normalised = None

    def step(actions: np.ndarray) -> Any:
        nonlocal normalised
        result = normalizer.venv.step(actions)
        if env.core.idle is not None or env.core.will_idle is not None:
            normalised = None  # NumPy's step replaces the arrays that it holds.
            return env.counted(*normalizer.normalised(*result))
        if normalised is None or is_watched:
            normalised = _step_normaliser(normalizer)
        return env.counted(*normalised(result))

    return step


def _step_normaliser(env: Any) -> Callable[[Any], Any]:
    """What normalises the result of a step within, with the settings as they are now."""
    normalised = _observation_normaliser(env)
    learns, returns, moments = env.training, env.returns, env.ret_rms
    pair = np.array([moments.mean, moments.var], float64)
    scaling = env.norm_reward, env.epsilon, env.clip_reward
    normalise = partial(normalise_rewards, learns, env.gamma, returns, pair, *scaling)

    def step(result: Any) -> Any:
        observations, rewards, dones, infos = result
        env.old_obs, env.old_reward = observations, rewards
        observations = normalised(observations)
        rewards = rewards.astype(float32)
        normalise(rewards, moments.count)
        if learns:
            moments.mean, moments.var = pair[0], pair[1]
            moments.count += len(rewards)
        for index in indices_of(dones):
            returns[index] = 0
            if "terminal_observation" in infos[index]:
                infos[index]["terminal_observation"] = env.normalize_obs(infos[index]["terminal_observation"])
        return observations, rewards, dones, infos

    return step


def _observation_normaliser(env: Any) -> Callable[[Any], Any]:
    if not env.norm_obs:
        return env.normalize_obs
    if not isinstance(env.obs_rms, dict):
        return _array_normaliser(env, env.obs_rms)
    by_key = {key: _array_normaliser(env, moments) for key, moments in env.obs_rms.items()}
    return lambda observations: {key: by_key.get(key, np.ndarray.copy)(array) for key, array in observations.items()}


def _array_normaliser(env: Any, moments: RunningMeanStd) -> Callable[[np.ndarray], np.ndarray]:
    learns, result = env.training, np.empty((env.num_envs, *moments.mean.shape), float32)
    settings = learns, *as_vectors(moments), env.epsilon, env.clip_obs
    normalise = partial(normalise_observations, *settings, result.reshape(env.num_envs, -1))

    def normalised(observations: np.ndarray) -> np.ndarray:
        rows = ascontiguousarray(observations, float64)
        normalise(rows if rows.ndim == 2 else rows.reshape(len(rows), -1), moments.count)
        if learns:
            moments.count += len(rows)
        return result.copy()

    return normalised


def as_vectors(moments: RunningMeanStd) -> tuple[np.ndarray, np.ndarray]:
    """The means and the variances, for a kernel to change. They are new, since a callback may have kept the old."""
    moments.mean = np.array(moments.mean, float64, order="C")
    moments.var = np.array(moments.var, float64, order="C")
    return moments.mean.ravel(), moments.var.ravel()
