"""Finds envs on which the seed changes nothing. Copies of such an env would all play the same episodes."""

import random
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from stable_baselines3.common.vec_env import VecEnv

from seedbed.runners.sb3.envs.building import EnvPurpose, evaluation_envs
from seedbed.runners.sb3.envs.random_play import arrays_in, random_action
from seedbed.runners.sb3.envs.teams.vec_env import TeamVecEnv
from seedbed.runners.sb3.randomness import derived_seed, own_generators
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.stats import ignoring_stats

_SEED = derived_seed("seed probe")
# No clock limits the probe, since its answer must be the same on every machine.
_MOST_STEPS = 1000
_MOST_EPISODES = 30


class _Probe(NamedTuple):
    ignores_seed: bool = False
    # Whether it ignores its seed, and yet its episodes differ from each other.
    has_episode_order: bool = False


def evaluation_copies(spec: Sb3Spec, episodes: int, may_step: bool) -> int:
    """How many copies of the env play an evaluation of so many episodes."""
    copies = min(episodes, spec.eval_n_envs)
    if copies > 1 and ignores_seed(spec, may_step):
        return 1
    return copies


def ignores_seed(spec: Sb3Spec, may_step: bool = True) -> bool:
    """Whether two new copies of the env, with unlike seeds, give the same for the same actions.

    Most envs differ at their first reset, and take no step. The global generators are left as they were.

    :param may_step: False judges by the first reset alone.
    """
    return _probe(spec, _MOST_STEPS if may_step else 0).ignores_seed


def has_episode_order(spec: Sb3Spec) -> bool:
    """Whether the seed changes nothing, and the env was seen to go through unlike episodes."""
    return _probe(spec, _MOST_STEPS).has_episode_order


def _probe(spec: Sb3Spec, most_steps: int) -> _Probe:
    wrappers = [*spec.wrappers, f"{__name__}.{SameActions.__name__}"]
    probed = replace(spec, wrappers=wrappers, vec_wrappers=[], normalize=None, frame_stack=1)
    with own_generators(_SEED), ignoring_stats():
        try:
            with closing(evaluation_envs(probed, 2, _SEED, None, {}, EnvPurpose.PROBE)) as envs:
                return _compare_copies(envs.views if isinstance(envs, TeamVecEnv) else envs, most_steps)
        except Exception:  # It may take only a policy's actions. Any other fault shows in the evaluation itself.
            return _Probe()


def _compare_copies(envs: VecEnv, most_steps: int) -> _Probe:
    generators = _global_generators()
    first, second = _by_copy(envs.reset())
    unused_actions = np.array([envs.action_space.sample()] * 2)
    episode = [first]
    episodes: list[tuple[int | bytes, ...]] = []
    for _ in range(most_steps):
        if first != second or len(episodes) == _MOST_EPISODES:
            break
        observations, rewards, dones, _ = envs.step(unused_actions)
        first, second = _by_copy((observations, rewards, dones))
        if dones[0]:
            episodes.append((*episode, rewards.tobytes()))
            episode = _by_copy(observations)[:1]
        else:
            episode.append(first)
    if first != second:
        return _Probe()
    # The first observation of an episode that has only begun counts too.
    starts = {each[0] for each in [*episodes, episode]}
    if len(set(episodes)) > 1 or len(starts) > 1:
        return _Probe(ignores_seed=True, has_episode_order=True)
    has_drawn = _global_generators() != generators or any(envs.env_method("seedbed_has_drawn"))
    # An env that draws may have a chance event that is too rare to have shown.
    return _Probe(ignores_seed=not has_drawn)


def _by_copy(batch: Any) -> list[int]:
    """A hash of each copy's part of what a vector env of two returned."""
    arrays = arrays_in(batch)
    return [hash(tuple(array[index].tobytes() for array in arrays)) for index in range(2)]


def _global_generators() -> tuple[Any, ...]:
    _, key, position, *_ = np.random.get_state()
    return random.getstate(), np.asarray(key).tobytes(), position


class SameActions(gym.Wrapper[Any, Any, Any, Any]):
    """Takes random legal actions in place of those that it is given: the same in each copy and each episode."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._actions = deepcopy(env.action_space)

    def reset(self, **arguments: Any) -> Any:
        self._actions.seed(_SEED)
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        return self.env.step(random_action(self.env, self._actions))

    def seedbed_has_drawn(self) -> bool:
        """Whether the env has used its `np_random`."""
        generator, seed = self.np_random, self.np_random_seed
        if seed is None or seed < 0 or not isinstance(generator, np.random.Generator):
            return True  # The env has put a generator of its own there.
        unused, _ = seeding.np_random(seed)
        return generator.bit_generator.state != unused.bit_generator.state
