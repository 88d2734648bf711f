"""Finds envs on which the seed changes nothing. Copies of such an env would all play the same episodes."""

import random
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from stable_baselines3.common.vec_env import VecEnv

from seedbed.config.spec import RunSpec
from seedbed.training.env_trial import arrays_in, random_action
from seedbed.training.envs.building import playing_envs
from seedbed.training.randomness import derived_seed, own_generators
from seedbed.training.recording.stats import ignoring_stats

_SEED = derived_seed("seed probe")
# No clock limits the probe, since its answer must be the same on every machine.
_MOST_STEPS = 1000
_MOST_EPISODES = 30


def evaluation_copies(spec: RunSpec, episodes: int, may_step: bool) -> int:
    """How many copies of the env play an evaluation of so many episodes."""
    copies = min(episodes, spec.eval_n_envs)
    if copies > 1 and ignores_seed(spec, may_step):
        return 1
    return copies


def ignores_seed(spec: RunSpec, may_step: bool = True) -> bool:
    """Whether two new copies of the env, with unlike seeds, give the same for the same actions.

    Most envs differ at their first reset, and take no step. The global generators are left as they were.

    :param may_step: False judges by the first reset alone.
    """
    wrappers = [*spec.wrappers, f"{__name__}.{SameActions.__name__}"]
    probed = replace(spec, wrappers=wrappers, vec_wrappers=[], normalize=None, frame_stack=1)
    with own_generators(_SEED), ignoring_stats():
        try:
            with closing(playing_envs(probed, 2, _SEED, None, {})) as envs:
                return _play_alike(envs, _MOST_STEPS if may_step else 0)
        except Exception:  # It may take only a policy's actions. Any other fault shows in the evaluation itself.
            return False


def _play_alike(envs: VecEnv, most_steps: int) -> bool:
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
        return False
    has_drawn = _global_generators() != generators or any(envs.env_method("seedbed_has_drawn"))
    has_an_order = len(set(episodes)) > 1
    # An env that draws may have a chance event that is too rare to have shown.
    return has_an_order or not has_drawn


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
