"""Builds the env and callbacks of a run from the trainer's first revision, and looks for that revision's faults."""

import io
from collections.abc import Iterator
from contextlib import closing

import cloudpickle
import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecMonitor

from seedbed.config.spec import split_call
from seedbed.files import write_file
from seedbed.migrations import checkpoint_1
from seedbed.migrations.old_run import Audit, missing_stats_message
from seedbed.runners.sb3.checkpoint.pickling import LiveObjects, has_custom_pickling
from seedbed.runners.sb3.checkpoint.stateful_objects import EnvObjects, attributes_of, restore_attributes
from seedbed.runners.sb3.envs.building import evaluation_envs, make_env, stateful_vec_wrappers, wrappers_around
from seedbed.runners.sb3.envs.core import layers
from seedbed.runners.sb3.envs.monitor import EpisodeMonitor
from seedbed.runners.sb3.envs.zero_based import start_of
from seedbed.runners.sb3.files import MODELS, wrapper_stats_file
from seedbed.runners.sb3.randomness import own_generators
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.store.checkpoints import checkpoint_files, read_checkpoint
from seedbed.store.run import StoredRun
from seedbed.usercode.importing import import_object

_STEPS_TO_SEE_LEARNING = 3
_MONITORS = (Monitor, VecMonitor, gym.wrappers.RecordEpisodeStatistics)


def audit_env(spec: Sb3Spec) -> Audit:
    lacked_statistics, faults = [], list(_faults_of_callbacks(spec))
    with own_generators(spec.seed), closing(evaluation_envs(spec, 1, spec.seed, None, {})) as vec_env:
        *vec_wrappers, core = layers(vec_env)
        [env] = core.envs
        objects = EnvObjects(env.env)
        monitor = next(each for each in reversed(objects.wrappers.values()) if isinstance(each, EpisodeMonitor))
        agents_own = wrappers_around(monitor, env.env)
        monitors = [type(each).__name__ for each in [*agents_own, *vec_wrappers] if isinstance(each, _MONITORS)]

        stateful = stateful_vec_wrappers(vec_env)
        vec_env.reset()
        for _ in range(_STEPS_TO_SEE_LEARNING):
            vec_env.step(np.array([vec_env.action_space.sample()]))
        faults += [missing_stats_message(type(stateful.wrappers[name]).__name__) for name in stateful.stats()]
        for wrapper in (objects.wrappers[name] for name in env.seedbed_wrapper_stats()):
            # An agent's own reward wrapper changes neither what the policy sees nor a score.
            if not (wrapper in agents_own and isinstance(wrapper, gym.RewardWrapper | gym.wrappers.NormalizeReward)):
                lacked_statistics.append(type(wrapper).__name__)

        if start_of(env.env.action_space) is not None:
            faults.append("its actions were counted from 0, and not from the start of the action space")
        needed_a_replay = _needed_a_replay(objects)

    wrong_measures = [f"returns were taken from {name}, and not from the task" for name in monitors]
    return Audit(wrong_measures, lacked_statistics, faults, needed_a_replay)


def recover_statistics(run: StoredRun) -> None:
    """Takes the wrappers' statistics from the checkpoint that a run keeps at its end, if it kept one."""
    result, files = run.result(), checkpoint_files(run.checkpoints)
    saved = read_checkpoint(files[0]) if files else None
    if result is None or saved is None or saved.version > 1 or saved.step != result.steps:
        return
    with saved.open_state() as file:
        first_env = checkpoint_1.read_first_env(file)
    spec = Sb3Spec.of(run.spec())
    with own_generators(spec.seed), closing(make_env(spec, spec.seed)) as env:
        objects = EnvObjects(env.env)
        attributes, _ = checkpoint_1.read_env(io.BytesIO(first_env), objects)
        restore_attributes(objects.wrappers | objects.spaces(), attributes)
        stats = env.seedbed_wrapper_stats()
    # The best model's own statistics were never saved, and these are far nearer to them than none.
    for name in reversed(MODELS.values()):
        write_file(wrapper_stats_file(run.folder / name), cloudpickle.dumps(stats), durable=True)


def _faults_of_callbacks(spec: Sb3Spec) -> Iterator[str]:
    for path, _ in map(split_call, spec.callbacks):
        callback = import_object(path)
        if isinstance(callback, type) and issubclass(callback, EvalCallback):
            yield f"{path} wrote into the series eval/*"


def _needed_a_replay(objects: EnvObjects) -> bool:
    examined = LiveObjects(objects.layers() | objects.spaces()).examine(attributes_of(objects.env, without=["spec"]))
    return has_custom_pickling(objects.env) or examined is None or not examined.is_faithful
