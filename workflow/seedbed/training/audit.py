"""Builds the env and callbacks of a run from the trainer's first revision, and looks for that revision's faults."""

import inspect
import io
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecMonitor

from seedbed.config.spec import RunSpec, split_call
from seedbed.engines import registry
from seedbed.store.audit import Audit
from seedbed.store.checkpoints import SavedCheckpoint
from seedbed.store.result import Outcome
from seedbed.training.checkpoint import format_1
from seedbed.training.checkpoint.owners import EnvOwners, attributes_of, restore_attributes
from seedbed.training.checkpoint.pickling import LiveObjects, chooses_its_state
from seedbed.training.envs.building import layers, make_env, playing_envs, vector_learners, wrappers_around
from seedbed.training.envs.learned import Learned
from seedbed.training.envs.monitor import EpisodeMonitor
from seedbed.training.envs.zero_based import start_of
from seedbed.training.importing import import_object
from seedbed.training.precheck import copies_share_a_process
from seedbed.training.randomness import own_generators
from seedbed.training.shared_world import shares_world

_STEPS_TO_SEE_LEARNING = 3
_MONITORS = (Monitor, VecMonitor, gym.wrappers.RecordEpisodeStatistics)


def audit_run(spec: RunSpec, outcome: Outcome, has_statistics: bool) -> Audit:
    """`has_statistics` says whether what the run's wrappers learned lies beside its model."""
    rescored_because, faults = [], list(_faults_of_callbacks(spec))
    with own_generators(spec.seed), closing(playing_envs(spec, 1, spec.seed, None, {})) as vec_env:
        *vec_wrappers, core = layers(vec_env)
        [env] = core.envs
        owners = EnvOwners(env.env)
        monitor = next(each for each in reversed(owners.wrappers.values()) if isinstance(each, EpisodeMonitor))
        agents_own = wrappers_around(monitor, env.env)
        for wrapper in [*agents_own, *vec_wrappers]:
            name, source = type(wrapper).__name__, _source(type(wrapper))
            if isinstance(wrapper, _MONITORS) or '["episode"] =' in source.replace("'", '"'):
                rescored_because.append(f"returns were taken from {name}, and not from the task")
            elif "max_episode_steps" in source and not isinstance(wrapper, gym.wrappers.TimeLimit):
                rescored_because.append(f"evaluations gave {name} another time limit than training did")

        learners = vector_learners(vec_env)
        vec_env.reset()
        for _ in range(_STEPS_TO_SEE_LEARNING):
            vec_env.step(np.array([vec_env.action_space.sample()]))
        learning = [owners.wrappers[name] for name in env.seedbed_learned()]
        learning += [learners.wrappers[name] for name in learners.learned()]
        for wrapper in learning:
            if wrapper in agents_own and isinstance(wrapper, gym.RewardWrapper | gym.wrappers.NormalizeReward):
                continue  # It changes neither what the policy sees nor a score.
            cause = f"evaluations lacked the statistics that {type(wrapper).__name__} had learned"
            is_mended = has_statistics and wrapper not in vec_wrappers
            (rescored_because if is_mended else faults).append(cause)

        if start_of(env.env.action_space) is not None:
            faults.append("its actions were counted from 0, and not from the start of the action space")
        has_unchecked_resume = outcome.segments > 1 and outcome.exact and _needed_a_replay(owners)
    is_users_env = spec.entry_point or ":" in (spec.env_id or "")
    if is_users_env and copies_share_a_process(spec) and shares_world(spec):
        faults.append("copies of its env shared one world, which `own_process: true` on the env prevents")
    return Audit(rescored_because, faults, has_unchecked_resume)


def learned_in(spec: RunSpec, saved: SavedCheckpoint) -> Learned:
    """What the first env's wrappers had learned at a checkpoint of format 1."""
    with saved.open_state() as file:
        first_env = format_1.read_first_env(file)
    with own_generators(spec.seed), closing(make_env(spec, spec.seed)) as env:
        resumable: Any = env
        owners = EnvOwners(resumable.env)
        attributes, _ = format_1.read_env(io.BytesIO(first_env), owners)
        restore_attributes(owners.wrappers | owners.spaces(), attributes)
        return resumable.seedbed_learned()


def _faults_of_callbacks(spec: RunSpec) -> Iterator[str]:
    for path, _ in map(split_call, spec.callbacks):
        callback = import_object(path)
        source = _source(callback)
        evaluates = isinstance(callback, type) and issubclass(callback, EvalCallback)
        if evaluates or "EvalCallback(" in source or "eval/mean_reward" in source:
            yield f"{path} wrote into the series eval/*"
        if spec.engine != registry.SB3 and "requires_grad" in source:
            yield f"the fast engine trained the layers that {path} froze"


def _needed_a_replay(owners: EnvOwners) -> bool:
    examined = LiveObjects(owners.layers() | owners.spaces()).examine(attributes_of(owners.env, without=["spec"]))
    return chooses_its_state(owners.env) or examined is None or not examined.is_faithful


def _source(code: Any) -> str:
    """The source of a function, or of a class with its bases outside Gymnasium's and SB3's cores."""
    texts = []
    for each in getattr(code, "__mro__", [code]):
        if not each.__module__.endswith(("gymnasium.core", "common.callbacks", "base_vec_env")):
            with suppress(OSError, TypeError):  # Compiled code has none.
                texts.append(inspect.getsource(each))
    return "\n".join(texts)
