"""Plays a script's `policy` with the evaluation of SB3's agents, and so on their episodes."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from msgspec import structs

from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import RunSpec
from seedbed.process.calls import in_fork
from seedbed.runners.command.loaded_policy import LoadedPolicy, import_loader
from seedbed.runners.command.spec import CommandSpec
from seedbed.runners.fixed.spec import RANDOM_POLICY, FixedSpec
from seedbed.runners.sb3.envs.building import make_env
from seedbed.runners.sb3.envs.teams.players import TeamLayout
from seedbed.runners.sb3.evaluation.evaluate import env_for, evaluate_trained, import_as_in_training
from seedbed.runners.sb3.evaluation.typical_episode import record_typical_episode
from seedbed.runners.sb3.model.agents import TrainedModel
from seedbed.runners.sb3.randomness import derived_seed, own_generators
from seedbed.runners.sb3.smoke_test.checks import check_all
from seedbed.runners.sb3.smoke_test.diagnosis import failing_at
from seedbed.runners.smoke_test import AgentCheck
from seedbed.runners.stats import ignoring_stats
from seedbed.runners.video import EpisodeVideo
from seedbed.store.result import EvaluationResult


def evaluate(spec: CommandSpec, folder: Path, request: EvaluationRequest, may_probe: bool) -> EvaluationResult:
    trained = _loaded(spec, folder)
    with closing(trained.model.own_env):
        return evaluate_trained(_as_fixed(spec), trained, replace(request, player=None), may_probe)


def record_video(spec: CommandSpec, folder: Path) -> EpisodeVideo:
    trained = _loaded(spec, folder)
    with closing(trained.model.own_env):
        return record_typical_episode(_as_fixed(spec), trained)


def load(spec: CommandSpec, folder: Path, keep_code: Callable[..., None]) -> tuple[Any, Any]:
    trained = _loaded(spec, folder)
    keep_code(trained.model, "predict")
    return trained.model, env_for(_as_fixed(spec), trained, keep_code)


def check_policy(check: AgentCheck, store: Path) -> None:
    """All that can be tried before there is anything to load: the env, its tests, and the loader's import."""
    assert check.player
    spec = _as_fixed(check.player.applied_to(check.spec))
    tests = {name: replace(test, player=None) for name, test in check.tests.items()}
    check_all([structs.replace(check, spec=spec, tests=tests)], store)
    with failing_at(check.agent_place):
        import_loader(check.player.loader)


def _as_fixed(spec: RunSpec) -> FixedSpec:
    """The spec of an agent that plays on the same env, and has no code of its own."""
    shared = {each.name: getattr(spec, each.name) for each in fields(RunSpec)}
    return replace(FixedSpec(**shared), algo="fixed", policy=RANDOM_POLICY, steps=0)


def _loaded(spec: CommandSpec, folder: Path) -> TrainedModel:
    assert spec.policy
    fixed = _as_fixed(spec)
    import_as_in_training(fixed)
    with own_generators(spec.seed), ignoring_stats():
        # A simulator with `own_process` must not start in this one.
        env, has_masks = in_fork(partial(_spaces_only, fixed)) if spec.own_process else _spare_env(fixed)
        return TrainedModel(LoadedPolicy(spec.policy, folder, env, has_masks), None, {})


def _spare_env(spec: FixedSpec) -> tuple[gym.Env[Any, Any], bool]:
    """A copy for the loader, which so cannot disturb the episodes that count, and whether it has action masks."""
    made = make_env(spec, derived_seed("loader", spec.seed))
    has_masks = made.env.has_wrapper_attr("action_masks")
    if layout := made.seedbed_layout():  # The policy is one player's.
        made.close()
        return _empty_env(layout), has_masks
    return made.env, has_masks


def _spaces_only(spec: FixedSpec) -> tuple[gym.Env[Any, Any], bool]:
    env, has_masks = _spare_env(spec)
    with closing(env):
        return _empty_env(env), has_masks


def _empty_env(like: gym.Env[Any, Any] | TeamLayout) -> gym.Env[Any, Any]:
    empty: gym.Env[Any, Any] = gym.Env()
    empty.observation_space, empty.action_space = like.observation_space, like.action_space
    return empty
