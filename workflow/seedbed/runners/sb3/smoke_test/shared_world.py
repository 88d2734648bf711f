"""Finds envs whose copies in one process disturb each other, as those of a simulator with one world do.

One copy plays the same seed and actions again and again, alone and while another copy plays too. The world is shared
if some number is the same in every play alone, and differs from that in every play together. Noise from an unseeded
generator or a clock does not keep to that pattern.
"""

import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from seedbed.errors import UserError
from seedbed.failures import FailedError
from seedbed.process.calls import in_fork
from seedbed.runners.sb3.envs.base import is_stock
from seedbed.runners.sb3.envs.batched.single import BatchOfOne
from seedbed.runners.sb3.envs.building import single_env
from seedbed.runners.sb3.envs.random_play import arrays_in, random_action
from seedbed.runners.sb3.envs.teams.view import View
from seedbed.runners.sb3.randomness import own_generators
from seedbed.runners.sb3.smoke_test.diagnosis import describe_failure
from seedbed.runners.sb3.smoke_test.env_check import MOST_SECONDS, MOST_STEPS, SEED
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.store.inputs import with_absolute_paths
from seedbed.store.repeatability import has_own_world, record_own_world
from seedbed.store.run import StoredRun

# The plays after the first. Where plays alone differ, some of their many numbers keep to a short pattern by chance.
_PLAYS = 11
_PLAYS_WITH_NOISE = 23
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_NOTHING = np.zeros(0)

# The arrays that an env returned, by step and position.
_Play = dict[tuple[int, int], np.ndarray]


def copies_share_a_process(spec: Sb3Spec) -> bool:
    """Whether a run, with its evaluations, ever has two copies of its env in one process."""
    if spec.own_process:
        return False
    return spec.vec_env != "subprocess" or spec.eval_n_envs > 1


def may_share_a_world(spec: Sb3Spec) -> bool:
    """Whether copies of a run's env play in one process at once, and are not known to leave each other alone."""
    is_role = (spec.entry_point or "").startswith("seedbed.")
    plays_alone = not spec.capabilities.trains and spec.eval_n_envs == 1
    return copies_share_a_process(spec) and not (is_stock(spec) or is_role or plays_alone)


def shared_world_error(spec: Sb3Spec, env_name: str) -> UserError:
    if spec.batched:
        return UserError(
            f"two batches of {spec.env_source} in one process share a world: stepping one changes what "
            "the other returns. Evaluation has a batch of its own beside that of training, so episodes and scores "
            "would be wrong. Give each call its own simulator."
        )
    return UserError(
        f"copies of {spec.env_source} in one process share a world: stepping one changes what another "
        "returns. Training and evaluation use several copies, so episodes and scores would be wrong. "
        f"Set `own_process: true` in envs.{env_name}."
    )


def shares_world(spec: Sb3Spec) -> bool:
    """Whether a second copy of the env changes what the first returns. Raises UserError if a second cannot start."""
    with ExitStack() as closing:
        with _as_a_further_copy(spec):  # The check of the env has had one in this process.
            env = single_env(spec)
        closing.callback(_close, env)
        first = _play(env, None, MOST_STEPS, time.monotonic() + MOST_SECONDS)
        if not first:
            return False  # It works only under its wrappers.
        with _as_a_further_copy(spec):
            other = single_env(spec)
            closing.callback(_close, other)
            other.reset(seed=SEED + 1)
        return _is_disturbed(env, other, first)


@contextmanager
def _as_a_further_copy(spec: Sb3Spec) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        fix = "If the env has one simulator a process, set `own_process: true`."
        if spec.batched:
            fix = "Evaluation needs a batch of its own beside that of training."
        raise UserError(
            f"a second copy cannot start in the same process. {fix} The second copy: {describe_failure(error)}"
        ) from None


def _is_disturbed(env: gym.Env[Any, Any], other: gym.Env[Any, Any], first: _Play) -> bool:
    steps = max(step for step, _ in first)
    suspects = {key: np.ones(array.shape, bool) for key, array in first.items()}
    plays = _PLAYS
    index = 0
    while index < plays:
        index += 1
        # The Thue-Morse order has no period, so an env that cycles through its levels cannot follow it.
        together = index.bit_count() % 2 == 1
        play = _play(env, other if together else None, steps)
        for key, array in first.items():
            same = _equal_elements(array, play.get(key, _NOTHING))
            if together:
                suspects[key] &= ~same
            elif not same.all():
                suspects[key] &= same
                plays = _PLAYS_WITH_NOISE
        if not any(mask.any() for mask in suspects.values()):
            return False
    return True


def _play(env: gym.Env[Any, Any], other: gym.Env[Any, Any] | None, steps: int, deadline: float = float("inf")) -> _Play:
    """What the env returns up to its episode's end. An exception ends the play, which so differs from one without."""
    actions = deepcopy(env.action_space)
    actions.seed(SEED)
    play: _Play = {}
    with own_generators(SEED), suppress(Exception):
        observation, _ = env.reset(seed=SEED)
        play |= _numbered(0, observation)
        for step in range(1, steps + 1):
            if other is not None:
                with own_generators(SEED + step), _keeping_generators(env):
                    _disturb(other, starts=step == 1)
            observation, reward, terminated, truncated, _ = env.step(random_action(env, actions))
            play |= _numbered(step, (observation, reward, terminated, truncated))
            if terminated or truncated or time.monotonic() > deadline:
                break
    return play


def _equal_elements(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Which elements of `first` are the same in `second`. NaN equals NaN."""
    if first.shape != second.shape:
        return np.zeros(first.shape, bool)
    return np.asarray((first == second) | (np.isnan(first) & np.isnan(second)))


def _numbered(step: int, result: Any) -> _Play:
    return {(step, position): array for position, array in enumerate(arrays_in(result))}


def _disturb(other: gym.Env[Any, Any], starts: bool) -> None:
    with suppress(Exception):
        if starts:
            other.reset(seed=SEED + 1)
        _, _, terminated, truncated, _ = other.step(random_action(other, other.action_space))
        if terminated or truncated:
            other.reset()


@contextmanager
def _keeping_generators(env: gym.Env[Any, Any]) -> Iterator[None]:
    """Undoes what a block does to the generators of the env, its classes and their modules.

    Copies that only draw from one generator still have a world each.
    """
    inner = env.batch.layers()[-1] if isinstance(env, BatchOfOne) else env.unwrapped
    if isinstance(inner, View):
        inner = getattr(inner.match.env, "unwrapped", inner.match.env)
    classes = type(inner).__mro__
    modules = [sys.modules[each.__module__] for each in classes if each.__module__ in sys.modules]
    with ExitStack() as undoing:
        for owner in (inner, *classes, *modules):
            for name, value in list(vars(owner).items()):
                if isinstance(value, gym.Space):
                    undoing.callback(_rewinder(value.np_random))
                elif type(value) in _GENERATORS:
                    undoing.callback(_rewinder(value))
                    undoing.callback(setattr, owner, name, value)
        yield


def _rewinder(generator: Any) -> Callable[[], None]:
    """A function that puts the generator back in its present state."""
    if isinstance(generator, random.Random):
        return partial(generator.setstate, generator.getstate())
    if isinstance(generator, np.random.RandomState):
        return partial(generator.set_state, generator.get_state(legacy=False))
    return partial(setattr, generator.bit_generator, "state", generator.bit_generator.state)


def _close(env: gym.Env[Any, Any]) -> None:
    with suppress(Exception):  # Closing one copy may have ended the other's simulator.
        env.close()


def require_own_world(run: StoredRun) -> None:
    """Refuses an env whose copies disturb each other, unless the precheck or another run has cleared it."""
    spec, store = Sb3Spec.of(run.spec()), run.folder.parent
    if not may_share_a_world(spec) or has_own_world(store, spec):
        return
    try:
        is_shared = in_fork(partial(shares_world, with_absolute_paths(spec)))
    except FailedError:  # The run meets the same fault, and reports it.
        return
    if is_shared:
        raise shared_world_error(spec, run.options().env)
    record_own_world(store, spec)
