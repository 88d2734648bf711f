"""Looks for the faults that the trainer's revisions 1 and 2 both had. `audit.py` has those of the first alone."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from stable_baselines3.common.vec_env import VecNormalize

from seedbed.config.requests import EvaluationRequest
from seedbed.errors import UserError
from seedbed.migrations.old_run import Audit
from seedbed.runners.fixed.spec import RANDOM_POLICY
from seedbed.runners.sb3.envs.base import base_env
from seedbed.runners.sb3.envs.building import KeepTerminalObservations, make_env, training_envs
from seedbed.runners.sb3.envs.core import layers
from seedbed.runners.sb3.envs.integer_actions import is_integer_box
from seedbed.runners.sb3.envs.normalising import normalised_integers
from seedbed.runners.sb3.envs.random_play import random_action
from seedbed.runners.sb3.envs.teams.converters import converters_in
from seedbed.runners.sb3.evaluation.seed_probe import has_episode_order
from seedbed.runners.sb3.smoke_test.env_check import BadObservationError, try_env
from seedbed.runners.sb3.smoke_test.shared_world import may_share_a_world, shares_world
from seedbed.runners.sb3.spec import Sb3Spec

_FRACTIONS = "its env got fractions for integer actions"
_MOST_GAME_STEPS = 1000


def faults_of_run(spec: Sb3Spec) -> Iterator[str]:
    """What only training again can fix. It builds and steps the env."""
    try:
        try_env(spec)
    except BadObservationError as error:
        yield f"its env has a fault: {str(error).rstrip('.')}"
        return
    with closing(make_env(spec, spec.seed)) as env:
        if is_integer_box(env.env.action_space) and spec.policy != RANDOM_POLICY:
            yield _FRACTIONS
    if may_share_a_world(spec) and shares_world(spec):
        yield "copies of its env shared one world, which `own_process: true` on the env prevents"
    if "HerReplayBuffer" in str(spec.params.get("replay_buffer_class")):
        if spec.params.get("n_steps", 1) != 1:
            yield "HER ignored its `n_steps`"
        if spec.frame_stack > 1:
            yield "HER computed its rewards from stacked goals"
            return
    yield from _faults_of_normalising(spec)


def _faults_of_normalising(spec: Sb3Spec) -> Iterator[str]:
    if (spec.normalize is None and not spec.vec_wrappers) or not spec.capabilities.trains:
        return
    with closing(training_envs(spec)) as envs:
        if any(isinstance(layer, KeepTerminalObservations) for layer in layers(envs)):
            yield "its replay buffer held wrong observations under `normalize`"
        elif any(isinstance(layer, VecNormalize) and normalised_integers(layer) for layer in layers(envs)):
            yield "it learned from normalised observations that were cut to integers"


def audit_evaluations(spec: Sb3Spec, tests: list[EvaluationRequest]) -> Audit:
    """What playing the evaluations again puts right."""
    if spec.eval_n_envs == 1:
        return Audit()
    if has_episode_order(spec):
        return Audit(wrong_measures=["several copies of its env each played the same first episodes"])
    return Audit(has_wrong_tests=any(has_episode_order(test.applied_to(spec)) for test in tests))


def faults_of_member(spec: Sb3Spec) -> list[str]:
    """The same for a role of a game, which plays an episode at random."""
    with closing(base_env(spec)) as env:
        view: Any = env
        if is_integer_box(env.action_space):
            return [_FRACTIONS]
        try:
            env.reset(seed=spec.seed)
            for _ in range(_MOST_GAME_STEPS):
                _, _, terminated, truncated, _ = env.step(random_action(env, env.action_space))
                if terminated or truncated:
                    break
        except UserError as error:
            return [f"its game has a fault: {str(error).rstrip('.')}"]
        turn_based = [converter.aec_env for converter in converters_in(view.match.env)]
        if view.match.takes_turns:
            turn_based.append(view.match)
        if any(any(each.returns.values()) and not each.fills_rewards for each in turn_based):
            return ["it missed the rewards that its game gives only through `last()`"]
    return ["copies of its game shared one world"] if shares_world(spec) else list(_faults_of_normalising(spec))
