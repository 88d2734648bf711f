"""Builds a run's envs, in the order: env, its wrappers, monitor, the agent's wrappers, vector wrappers."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

from seedbed.config.arguments import variables_in
from seedbed.config.spec import RunSpec
from seedbed.store.code.importer import Importer, install_for_life, installed_importer
from seedbed.training.checkpoint.owners import numbered
from seedbed.training.envs.base import base_env
from seedbed.training.envs.learned import Learned, Learners
from seedbed.training.envs.monitor import EpisodeMonitor
from seedbed.training.envs.resumable import Resumable
from seedbed.training.envs.vector import CoreVecEnv, InProcessVecEnv, OwnProcessVecEnv, env_seed
from seedbed.training.importing import import_object, instantiate
from seedbed.training.randomness import seed_generators
from seedbed.variables import read_variable


class Use(Enum):
    """What an env is made for."""

    TRAINING = auto()
    PLAYING = auto()
    VIDEO = auto()


def training_envs(spec: RunSpec) -> VecEnv:
    """The vector env that a run trains on."""
    own_process = spec.own_process or spec.vec_env == "subprocess"
    core = _core(spec, Use.TRAINING, spec.n_envs, spec.seed, own_process)
    if own_process:
        core.env_method("seedbed_collect_stats")
    return _with_vec_wrappers(spec, core, spec.seed)


def playing_envs(
    spec: RunSpec, count: int, seed: int, statistics: VecNormalize | None, learned: Learned, use: Use = Use.PLAYING
) -> VecEnv:
    """Envs that see as in training, through a VecNormalize's `statistics` and what wrappers `learned`, all frozen."""
    if spec.is_fixed and statistics is not None:
        # A saved policy brings its normalisation along.
        arguments = ("norm_obs", "clip_obs", "epsilon", "norm_obs_keys")
        spec = replace(spec, normalize={name: vars(statistics)[name] for name in arguments if name in vars(statistics)})
    # A video has one env, in a process that the video step starts for it.
    core = _core(spec, use, count, seed, own_process=spec.own_process and use != Use.VIDEO)
    vec_env = _with_vec_wrappers(spec, core, seed)
    if statistics is not None:
        normalizer = next(layer for layer in layers(vec_env) if isinstance(layer, VecNormalize))
        copy_statistics(statistics, normalizer)
        normalizer.training = False
        normalizer.norm_reward = False
    if learned:
        core.env_method("seedbed_freeze", learned)
        learners = vector_learners(vec_env)
        learners.freeze(learned)
        core.before_step = learners.undo_step
    return vec_env


def make_env(
    spec: RunSpec, seed: int, use: Use = Use.PLAYING, index: int = 0, own_process: bool = False
) -> gym.Env[Any, Any]:
    """One env with its wrappers. `index` is its place in the vector env."""
    if own_process:
        if use != Use.TRAINING:
            # A module that draws as it is imported must draw what it did in training.
            seed_generators(env_seed(spec.seed, index % spec.n_envs, spec.env_seeds == "independent"))
            for path in spec.env_import_paths():
                import_object(path)
        seed_generators(seed)
        # Ctrl-C reaches the whole process group, and the trainer needs its envs for a last checkpoint.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
    env = base_env(spec, for_video=use == Use.VIDEO)
    env.observation_space.seed(seed)
    env.action_space.seed(seed)
    for wrapper in spec.env_wrappers:
        env = instantiate(wrapper, env)
    env = monitor = EpisodeMonitor(env, spec.info)
    if use != Use.TRAINING:
        monitor.max_steps = spec.eval_max_episode_steps
    for wrapper in spec.wrappers:
        env = instantiate(wrapper, env)
    if any(map(_insists_on_writing_episodes, wrappers_around(monitor, env))):
        monitor.writes_info = False
    return Resumable(env, monitor, index, own_process)


def wrappers_around(inner: gym.Env[Any, Any], outermost: Any) -> list[Any]:
    """The wrappers from the outermost down to the one that holds `inner`."""
    found = []
    while outermost is not inner and isinstance(outermost, gym.Wrapper):
        found.append(outermost)
        outermost = outermost.env
    return found


def layers(vec_env: VecEnv) -> list[Any]:
    """The layers of a vector env, from the outermost wrapper to the vector env itself."""
    found = [vec_env]
    while "venv" in vars(vec_env):
        vec_env = vars(vec_env)["venv"]
        found.append(vec_env)
    return found


def vector_learners(vec_env: VecEnv) -> Learners:
    """The vector wrappers, without the outermost VecNormalize, whose statistics have a file of their own."""
    *wrappers, _ = layers(vec_env)
    normalizer = next((layer for layer in wrappers if isinstance(layer, VecNormalize)), None)
    named = numbered("vec_wrapper", reversed(wrappers))
    others = {name: wrapper for name, wrapper in named.items() if wrapper is not normalizer}
    return Learners(others, agents_own=others)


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


def _core(spec: RunSpec, use: Use, count: int, seed: int, own_process: bool) -> CoreVecEnv:
    # The seeds for playing are far apart as they are.
    independent = use == Use.TRAINING and spec.env_seeds == "independent"
    makers = [
        partial(make_env, spec, env_seed(seed, index, independent), use, index, own_process) for index in range(count)
    ]
    if not own_process:
        return InProcessVecEnv(makers, independent)
    # Workers then share one import of torch, where each would take seconds over its own.
    multiprocessing.set_forkserver_preload([__name__])
    # A value may pass between an env and a callback, so each process must know all of them to store none.
    variables = {name: read_variable(name) for name in variables_in(spec.to_dict()) if name in os.environ}
    importer = installed_importer()
    return OwnProcessVecEnv([partial(_in_worker, importer, variables, make) for make in makers], independent)


def _in_worker(
    importer: Importer | None, variables: dict[str, str], make: Callable[[], gym.Env[Any, Any]]
) -> gym.Env[Any, Any]:
    for name, value in variables.items():
        os.environ[name] = value
        read_variable(name)
    install_for_life(importer)
    return make()


def _insists_on_writing_episodes(wrapper: Any) -> bool:
    """Gymnasium's own monitor fails if `info` already has its key."""
    return isinstance(wrapper, gym.wrappers.RecordEpisodeStatistics) and wrapper._stats_key == "episode"


def _with_vec_wrappers(spec: RunSpec, vec_env: VecEnv, seed: int) -> VecEnv:
    vec_env.seed(seed)
    for wrapper in spec.vec_wrappers:
        vec_env = instantiate(wrapper, vec_env)
    if spec.normalize is not None:
        vec_env = VecNormalize(vec_env, **spec.normalize)
    if spec.frame_stack > 1:
        vec_env = VecFrameStack(vec_env, spec.frame_stack)
    return vec_env
