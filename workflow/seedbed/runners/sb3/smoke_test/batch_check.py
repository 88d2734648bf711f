"""Plays a batched env, to find what its steps alone do not show: a seed that it ignores, or a wrong autoreset mode."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
from sb3_contrib.common.maskable.utils import get_action_masks

from seedbed.errors import UserError
from seedbed.runners.sb3.envs.batched.adapters import ACTION_MASKS, NextStepBatch
from seedbed.runners.sb3.envs.batched.arrays import rows
from seedbed.runners.sb3.envs.batched.making import make_batch
from seedbed.runners.sb3.envs.batched.vec_env import BatchedVecEnv
from seedbed.runners.sb3.envs.random_play import arrays_in
from seedbed.runners.sb3.evaluation.players import RandomPlayer
from seedbed.runners.sb3.randomness import derived_seed, own_generators
from seedbed.runners.sb3.smoke_test.env_check import MOST_SECONDS, MOST_STEPS, SEED
from seedbed.runners.sb3.spec import Sb3Spec

_OTHER_SEED = derived_seed("precheck", "other")
_MOST_STEPS_TO_AN_END = 2000
# How often two random actions may turn out to be the same.
_TRIES = 8

# What each copy returned in one step.
_Outcome = list[bytes]


def try_batch(spec: Sb3Spec, may_probe: bool) -> None:
    """Raises UserError for what a batch of two must not do.

    :param may_probe: whether the env may take more than a few steps.
    """
    with closing(_two_copies(spec, SEED)) as env:
        first = _first_outcomes(env)
    batch = env.batch
    if batch.made_with_seed is None and any(one != other for one, other in first):
        with closing(_two_copies(spec, _OTHER_SEED)) as env:
            second = _first_outcomes(env)
        if all(one == other for one, other in zip(first, second, strict=False)):
            raise UserError(
                f"{batch.name} plays the same episodes for every seed, though its copies differ, so all runs and "
                "evaluations would share them. Seed it in `reset`, or give an `entry_point` a parameter `seed`."
            )
    if may_probe and isinstance(batch, NextStepBatch) and _reset_step_takes_actions(spec):
        raise batch.wrong_mode("the action changes what the step after an episode's end returns")


def _two_copies(spec: Sb3Spec, seed: int) -> BatchedVecEnv:
    env = BatchedVecEnv(make_batch(spec, 2, seed), spec.info, is_training=False, max_steps=None)
    env.has_vec_wrappers = bool(spec.vec_wrappers)
    env.seed(seed)
    return env


def _first_outcomes(env: BatchedVecEnv) -> list[_Outcome]:
    first = _outcome(env.reset())
    return [first, *islice(_random_steps(env, same_for_both=True), MOST_STEPS)]


def _outcome(*results: Any) -> _Outcome:
    return [b"".join(part.tobytes() for each in results for part in arrays_in(rows(each, index))) for index in range(2)]


def _random_steps(env: BatchedVecEnv, same_for_both: bool) -> Iterator[_Outcome]:
    """The same steps in each call, for as long as the precheck has."""
    players = [RandomPlayer(env.action_space, SEED if same_for_both else SEED + index) for index in range(2)]
    deadline = time.monotonic() + MOST_SECONDS
    while time.monotonic() < deadline:
        masks = get_action_masks(env) if env.has_attr(ACTION_MASKS) else [None, None]
        actions = [player.act(None, mask) for player, mask in zip(players, masks, strict=True)]
        yield _outcome(*env.step(np.array(actions))[:3])


def _reset_step_takes_actions(spec: Sb3Spec) -> bool:
    """Whether two plays that are alike up to an episode's end differ after it, though they draw the same numbers."""
    first, second = (_play_past_an_end(spec, takes_other_action) for takes_other_action in (False, True))
    return first is not None and second is not None and first[0] == second[0] and first[1] != second[1]


def _play_past_an_end(spec: Sb3Spec, takes_other_action: bool) -> tuple[Any, _Outcome] | None:
    """The steps up to the first idle one with the generators' states after it, and what that step returned."""
    with own_generators(SEED), closing(_two_copies(spec, SEED)) as env:
        if env.has_attr(ACTION_MASKS):
            return None  # No other action is known to be legal.
        env.reset()
        before = []
        for outcome in islice(_random_steps(env, same_for_both=False), _MOST_STEPS_TO_AN_END):
            before.append(outcome)
            if env.will_idle is not None:
                break
        else:
            return None
        actions = env.actions.copy()
        player = RandomPlayer(env.action_space, _OTHER_SEED)
        for _ in range(_TRIES if takes_other_action else 0):
            if np.array_equal(actions, env.actions):
                actions[env.will_idle] = player.act(None, None)
        after = _outcome(env.step(actions)[0])
        # An action that changes how many numbers the env draws also changes how the next episode starts.
        held = vars(env.batch.layers()[-1]).values()
        generators = [each for each in held if isinstance(each, np.random.Generator | np.random.RandomState)]
        return (before, [each.random() for each in [*generators, np.random]]), after
