"""Builds a run's envs, in the order: env, its wrappers, monitor, the agent's wrappers, vector wrappers."""

import multiprocessing
import os
import signal
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecFrameStack, VecNormalize

from seedbed.config.spec import RunSpec
from seedbed.training.envs.base import base_env
from seedbed.training.envs.in_process import InProcessVecEnv
from seedbed.training.envs.monitor import EpisodeMonitor
from seedbed.training.envs.resumable import Resumable
from seedbed.training.importing import instantiate
from seedbed.training.randomness import seed_generators


def training_envs(spec: RunSpec) -> VecEnv:
    """The vector env that a run trains on."""
    # Workers then share one import of torch, where each would take seconds over its own.
    multiprocessing.set_forkserver_preload([__name__])
    makers: list[Any] = [partial(make_env, spec, spec.seed + rank, os.getpid()) for rank in range(spec.n_envs)]
    vec_env_class = SubprocVecEnv if spec.vec_env == "subprocess" else InProcessVecEnv
    return _with_vec_wrappers(spec, vec_env_class(makers), spec.seed)


def playing_envs(
    spec: RunSpec, count: int, seed: int, statistics: VecNormalize | None, for_video: bool = False
) -> VecEnv:
    """Envs that see as in training, through the frozen `statistics` of a VecNormalize, and give raw rewards."""
    makers: list[Any] = [partial(make_env, spec, seed + rank, for_video=for_video) for rank in range(count)]
    vec_env = _with_vec_wrappers(spec, InProcessVecEnv(makers), seed)
    if statistics is not None:
        normalizer = next(layer for layer in layers(vec_env) if isinstance(layer, VecNormalize))
        copy_statistics(statistics, normalizer)
        normalizer.training = False
        normalizer.norm_reward = False
    return vec_env


def make_env(spec: RunSpec, seed: int, trainer_pid: int | None = None, for_video: bool = False) -> gym.Env[Any, Any]:
    """One env, for training if `trainer_pid` is given and else for playing."""
    own_process = trainer_pid not in (None, os.getpid())
    if own_process:
        seed_generators(seed)
        # Ctrl-C reaches the whole process group, and the trainer needs its envs for a last checkpoint.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
    env = base_env(spec, for_video)
    env.observation_space.seed(seed)
    env.action_space.seed(seed)
    for wrapper in spec.env_wrappers:
        env = instantiate(wrapper, env)
    if trainer_pid is None:
        env = gym.wrappers.TimeLimit(env, spec.eval_max_episode_steps)
    env = monitor = EpisodeMonitor(env, spec.info)
    for wrapper in spec.wrappers:
        env = instantiate(wrapper, env)
    return Resumable(env, monitor, own_process)


def layers(vec_env: VecEnv) -> list[Any]:
    """The layers of a vector env, from the outermost wrapper to the vector env itself."""
    found = [vec_env]
    while "venv" in vars(vec_env):
        vec_env = vars(vec_env)["venv"]
        found.append(vec_env)
    return found


def copy_statistics(source: VecNormalize, target: VecNormalize) -> None:
    """Copies the running means and variances of one VecNormalize to another."""
    for name in ("obs_rms", "ret_rms"):
        if name in vars(source):
            setattr(target, name, deepcopy(getattr(source, name)))


def close_envs(vec_env: Any) -> None:
    """Closes a vector env, even if one of its processes has crashed."""
    try:
        vec_env.close()
    except (EOFError, OSError):  # The worker that crashed has shown its own traceback; end the others.
        for process in vec_env.unwrapped.processes:
            process.kill()


def _with_vec_wrappers(spec: RunSpec, vec_env: VecEnv, seed: int) -> VecEnv:
    vec_env.seed(seed)
    for wrapper in spec.vec_wrappers:
        vec_env = instantiate(wrapper, vec_env)
    if spec.normalize is not None:
        vec_env = VecNormalize(vec_env, **spec.normalize)
    if spec.frame_stack > 1:
        vec_env = VecFrameStack(vec_env, spec.frame_stack)
    return vec_env
