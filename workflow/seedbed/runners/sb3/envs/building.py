"""Builds a run's envs, in the order: env, its wrappers, monitor, the agent's wrappers, vector wrappers.

An env of several players is unfolded before the vector wrappers, so those see a copy for each player.

`normalize` comes before `frame_stack`, except where a replay buffer needs it last.
"""

import multiprocessing
import os
from collections.abc import Callable
from copy import deepcopy
from enum import Enum, auto
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.spaces import MultiDiscrete
from gymnasium.vector import AsyncVectorEnv
from stable_baselines3.common.vec_env import (
    SubprocVecEnv,
    VecEnv,
    VecEnvWrapper,
    VecNormalize,
    is_vecenv_wrapped,
)

from seedbed.config.arguments import variables_in
from seedbed.config.atari.games import atari_game
from seedbed.config.normalising import OBSERVATION_ARGUMENTS
from seedbed.runners.interrupts import ignore_interrupts
from seedbed.runners.sb3.checkpoint.batch_objects import BatchObjects
from seedbed.runners.sb3.checkpoint.outside import is_self_contained
from seedbed.runners.sb3.checkpoint.stateful_objects import EnvObjects, numbered, speed_up_attributes
from seedbed.runners.sb3.envs.base import base_env
from seedbed.runners.sb3.envs.batched.atari import AtariVecEnv
from seedbed.runners.sb3.envs.batched.making import make_batch
from seedbed.runners.sb3.envs.batched.single import BatchOfOne
from seedbed.runners.sb3.envs.batched.vec_env import BatchedVecEnv
from seedbed.runners.sb3.envs.core import CoreVecEnv, layers
from seedbed.runners.sb3.envs.discrete import QuickMultiDiscrete
from seedbed.runners.sb3.envs.monitor import EpisodeMonitor
from seedbed.runners.sb3.envs.normalising import (
    as_stored,
    copy_statistics,
    declare_floats,
    needs_raw_frames,
    normalised_and_stacked,
    normalises_last,
    normalize_arguments,
)
from seedbed.runners.sb3.envs.resumable import Resumable, call_env, call_envs
from seedbed.runners.sb3.envs.teams.vec_env import TeamVecEnv
from seedbed.runners.sb3.envs.vector import InProcessVecEnv, OwnProcessVecEnv, env_seed
from seedbed.runners.sb3.envs.wrapper_stats import StatefulWrappers, WrapperStats, inherit_statistics
from seedbed.runners.sb3.files import starting_model
from seedbed.runners.sb3.randomness import seed_generators
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.usercode.importer import Importer, install_in_worker, installed_importer
from seedbed.usercode.importing import import_object, instantiate
from seedbed.variables import read_variable
from seedbed.watchdog import Activity, ping

RAW_TERMINAL_OBSERVATION = "raw_terminal_observation"


class KeepTerminalObservations(VecEnvWrapper):
    """Copies an episode's last observation within `info` before VecNormalize replaces it, for the replay buffer."""

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        for info in infos:
            if "terminal_observation" in info:
                info[RAW_TERMINAL_OBSERVATION] = info["terminal_observation"]
        return observations, rewards, dones, infos


class EnvPurpose(Enum):
    """What an env is made for."""

    TRAINING = auto()
    EVALUATION = auto()
    VIDEO = auto()
    # To learn about the env. As in a video, each copy of a batched env is then a batch of its own.
    PROBE = auto()


def training_envs(spec: Sb3Spec) -> VecEnv:
    """The vector env that a run trains on."""
    own_process = spec.own_process or spec.vec_env == "subprocess"
    core = _core(spec, EnvPurpose.TRAINING, spec.n_envs, spec.seed, own_process)
    if own_process:
        call_envs(core, Resumable.seedbed_collect_stats)
    vec_env = _with_vec_wrappers(spec, core, spec.seed)
    arguments = normalize_arguments(spec, vec_env)
    if arguments is not None and needs_raw_frames(spec, vec_env, arguments):
        vec_env = VecNormalize(KeepTerminalObservations(as_stored(spec, vec_env, arguments)), **arguments)
    else:
        vec_env = normalised_and_stacked(spec, vec_env, arguments)
    if model := starting_model(spec):
        wrappers = stateful_vec_wrappers(vec_env).wrappers
        inherit_statistics(model, "vec_wrapper", wrappers, listed=wrappers)
    return vec_env


def evaluation_envs(
    spec: Sb3Spec,
    count: int,
    seed: int,
    statistics: VecNormalize | None,
    wrapper_stats: WrapperStats,
    use: EnvPurpose = EnvPurpose.EVALUATION,
) -> VecEnv:
    """Makes a vector env whose observations are those of training, with all statistics frozen.

    :param count: how many copies of the env it has.
    :param statistics: the VecNormalize of training, if there was one.
    :param wrapper_stats: those of the other wrappers.
    """
    # A video has one env, in a process that the video step starts for it.
    core = _core(spec, use, count, seed, own_process=spec.own_process and use != EnvPurpose.VIDEO)
    vec_env = _with_vec_wrappers(spec, core, seed)
    arguments = normalize_arguments(spec, vec_env)
    if not spec.capabilities.trains and statistics is not None and not is_vecenv_wrapped(vec_env, VecNormalize):
        # A saved policy brings its normalisation along.
        arguments = {name: vars(statistics)[name] for name in OBSERVATION_ARGUMENTS if name in vars(statistics)}
    if arguments is not None and statistics is not None and normalises_last(statistics, vec_env.observation_space):
        vec_env = VecNormalize(as_stored(spec, vec_env, arguments), **arguments)
    else:
        vec_env = normalised_and_stacked(spec, vec_env, arguments)
    if statistics is not None:
        normalizer = next(layer for layer in layers(vec_env) if isinstance(layer, VecNormalize))
        copy_statistics(statistics, normalizer)
        normalizer.training = False
        normalizer.norm_reward = False
    if wrapper_stats:
        core.freeze_wrappers(wrapper_stats)
        vec_wrappers = stateful_vec_wrappers(vec_env)
        vec_wrappers.freeze(wrapper_stats)
        core.before_step = vec_wrappers.undo_step
    return vec_env


def make_env(
    spec: Sb3Spec, seed: int, use: EnvPurpose = EnvPurpose.EVALUATION, index: int = 0, own_process: bool = False
) -> Resumable:
    """Makes one env with its wrappers.

    :param index: its place in the vector env.
    :param own_process: whether this process is the env's alone. It then seeds the global generators, and ignores
        Ctrl-C.
    """
    if own_process:
        if use != EnvPurpose.TRAINING:
            # A module that draws as it is imported must draw what it did in training.
            seed_generators(env_seed(spec.seed, index % spec.n_envs, spec.env_seeds == "independent"))
            for path in spec.env_import_paths():
                import_object(path)
        seed_generators(seed)
        ignore_interrupts()
    env = single_env(spec, for_video=use == EnvPurpose.VIDEO)
    built_in = EnvObjects(env).wrappers
    env.observation_space.seed(seed)
    env.action_space.seed(seed)
    for wrapper in spec.env_wrappers:
        env = instantiate(wrapper, env)
    env = monitor = EpisodeMonitor(env, spec.info)
    if use != EnvPurpose.TRAINING:
        monitor.max_steps = spec.eval_max_episode_steps
    for wrapper in spec.wrappers:
        env = instantiate(wrapper, env)
    if use == EnvPurpose.TRAINING and (model := starting_model(spec)):
        wrappers = EnvObjects(env).wrappers
        inherit_statistics(model, "env_wrapper", wrappers, listed=wrappers.keys() - built_in)
    if any(map(_insists_on_writing_episodes, wrappers_around(monitor, env))):
        monitor.writes_info = False
    return Resumable(env, monitor, index, own_process)


def single_env(spec: Sb3Spec, for_video: bool = False) -> gym.Env[Any, Any]:
    """One copy of the env without the config's wrappers, whether or not it is batched."""
    if spec.batched and not atari_game(spec.env_id):
        return BatchOfOne(partial(make_batch, spec, 1, for_video=for_video))
    return base_env(spec, for_video)


def wrappers_around(inner: gym.Env[Any, Any], outermost: Any) -> list[Any]:
    """The wrappers from the outermost down to the one that holds `inner`."""
    found = []
    while outermost is not inner and isinstance(outermost, gym.Wrapper):
        found.append(outermost)
        outermost = outermost.env
    return found


def stateful_vec_wrappers(vec_env: VecEnv) -> StatefulWrappers:
    """The vector wrappers, without the outermost VecNormalize, whose statistics have a file of their own."""
    *wrappers, _ = layers(vec_env)
    normalizer = next((layer for layer in wrappers if isinstance(layer, VecNormalize)), None)
    named = numbered("vec_wrapper", reversed(wrappers))
    others = {name: wrapper for name, wrapper in named.items() if wrapper is not normalizer}
    return StatefulWrappers(others, agents_own=others)


def _core(spec: Sb3Spec, use: EnvPurpose, count: int, seed: int, own_process: bool) -> CoreVecEnv:
    if spec.batched and use in (EnvPurpose.TRAINING, EnvPurpose.EVALUATION):
        return _batched_core(spec, count, seed, is_training=use == EnvPurpose.TRAINING)
    core = _separate_core(spec, use, count, seed, own_process)
    if layout := call_env(core, 0, Resumable.seedbed_layout):
        return TeamVecEnv(core, layout)
    return core


def _separate_core(spec: Sb3Spec, use: EnvPurpose, count: int, seed: int, own_process: bool) -> CoreVecEnv:
    # The seeds for playing are far apart as they are.
    independent = use == EnvPurpose.TRAINING and spec.env_seeds == "independent"
    makers = [
        partial(make_env, spec, env_seed(seed, index, independent), use, index, own_process) for index in range(count)
    ]
    if not own_process:
        core = InProcessVecEnv(makers, independent)
        if not spec.has_outside_code:
            core.speed_up_actions()
        return core
    # Workers then share one import of torch, where each would take seconds over its own.
    multiprocessing.set_forkserver_preload(["seedbed.process.quiet_start", __name__])
    # A value may pass between an env and a callback, so each process must know all of them to store none.
    variables = {name: read_variable(name) for name in variables_in(spec.to_dict()) if name in os.environ}
    importer = installed_importer()
    return OwnProcessVecEnv([partial(_in_worker, importer, variables, make) for make in makers], independent)


def _batched_core(spec: Sb3Spec, count: int, seed: int, is_training: bool) -> CoreVecEnv:
    if is_training and (model := starting_model(spec)):
        inherit_statistics(model, "env_wrapper", {}, listed=())
    max_steps = None if is_training else spec.eval_max_episode_steps
    ping(Activity.BUILDING_ENVS)
    core: CoreVecEnv
    if atari_game(spec.env_id):
        core = AtariVecEnv(spec, count, is_training, max_steps)
    else:
        batch = make_batch(spec, count, env_seed(seed, 0, independent=is_training))
        core = BatchedVecEnv(batch, spec.info, is_training, max_steps)
        within = BatchObjects(batch.env)
        speed_up_attributes([batch, core.monitor, *within.layers().values()])
        if not spec.has_outside_code and is_self_contained(within) and type(within.env.action_space) is MultiDiscrete:
            within.env.action_space = QuickMultiDiscrete(within.env.action_space)
        if isinstance(batch.layers()[-1], AsyncVectorEnv | SubprocVecEnv):
            # A Ctrl-C before this ends the workers, and the run then pauses without a new checkpoint.
            core.set_attr("seedbed_ignore_interrupts", ignore_interrupts)
            core.env_method("seedbed_ignore_interrupts")
    ping(Activity.OTHER)
    return core


def _in_worker(
    importer: Importer | None, variables: dict[str, str], make: Callable[[], gym.Env[Any, Any]]
) -> gym.Env[Any, Any]:
    for name, value in variables.items():
        os.environ[name] = value
        read_variable(name)
    install_in_worker(importer)
    return make()


def _insists_on_writing_episodes(wrapper: Any) -> bool:
    """Gymnasium's own monitor fails if `info` already has its key."""
    return isinstance(wrapper, gym.wrappers.RecordEpisodeStatistics) and wrapper._stats_key == "episode"


def _with_vec_wrappers(spec: Sb3Spec, core: CoreVecEnv, seed: int) -> VecEnv:
    speed_up_attributes([core])
    core.seed(seed)
    core.has_vec_wrappers = bool(spec.vec_wrappers)
    vec_env: VecEnv = core
    for wrapper in spec.vec_wrappers:
        vec_env = instantiate(wrapper, vec_env)
        if isinstance(vec_env, VecNormalize):
            declare_floats(vec_env)
    if spec.normalize is not None:
        # VecNormalize changes a dict space in place, and the env's class may share it with all later copies.
        vec_env.observation_space = deepcopy(vec_env.observation_space)
    return vec_env
