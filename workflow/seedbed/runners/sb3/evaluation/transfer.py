"""Holds the env of a test against the one that the policy was trained on."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from seedbed.config.requests import EvaluationRequest
from seedbed.errors import UserError
from seedbed.runners.sb3.checkpoint.stateful_objects import EnvObjects
from seedbed.runners.sb3.envs.building import EnvPurpose, evaluation_envs
from seedbed.runners.sb3.envs.core import layers
from seedbed.runners.sb3.envs.teams.critic_state import OWN_KEY, STATE_KEY
from seedbed.runners.sb3.envs.wrapper_stats import WrapperStats
from seedbed.runners.sb3.randomness import derived_seed
from seedbed.runners.sb3.spec import Sb3Spec

_PROBE = f"{__name__}.record_wrappers"
_ATTRIBUTE = "seedbed_wrapper_names"


@dataclass(frozen=True)
class EnvOutline:
    """An env as the policy meets it, and the names of its wrappers."""

    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    # Those that the id or entry point brings, the env's, a test's and the agent's. In each, the innermost first.
    wrapper_groups: list[list[str]]
    is_team: bool
    # How many players its one-hot ids tell apart. 0 if it has none.
    ids: int


def record_wrappers(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """Stands in a list of wrappers, and records those so far. It wraps nothing, so the next meets the env as ever."""
    vars(env.unwrapped).setdefault(_ATTRIBUTE, []).append(list(EnvObjects(env).wrappers))
    return env


def outline(spec: Sb3Spec, request: EvaluationRequest | None = None) -> EnvOutline:
    """Builds the run's env, or that of one of its tests."""
    of_test = (request.wrappers if request else None) or []
    probing = replace(
        without_critic_state(request.applied_to(spec) if request else spec),
        env_wrappers=[_PROBE, *spec.env_wrappers, _PROBE, *of_test, _PROBE],
        wrappers=[*spec.wrappers, _PROBE],
    )
    with closing(evaluation_envs(probing, 1, derived_seed("outline"), None, {}, EnvPurpose.PROBE)) as env:
        [lists] = layers(env)[-1].get_attr(_ATTRIBUTE, indices=0)
        # An entry point may give the same object each time, with the lists of earlier calls.
        so_far: list[list[str]] = [[], *lists[-4:]]
        groups = [outer[len(inner) :] for inner, outer in pairwise(so_far)]
        return EnvOutline(
            env.observation_space, env.action_space, groups, bool(spec.team), env.num_envs if spec.team_ids else 0
        )


def without_critic_state(spec: Sb3Spec) -> Sb3Spec:
    """The spec with the observations of the actor alone, which can so play where the state has another size."""
    if spec.team_critic != "state":
        return spec
    normalize = spec.normalize
    if normalize and normalize.get("norm_obs_keys"):
        keys = [key for key in normalize["norm_obs_keys"] if key != STATE_KEY]
        normalize = normalize | {"norm_obs_keys": None if keys in ([], [OWN_KEY]) else keys}
        if not keys:
            normalize["norm_obs"] = False
    return replace(spec, team_critic="own", normalize=normalize)


def require_playable(trained: EnvOutline, tested: EnvOutline, request: EvaluationRequest) -> None:
    """Refuses a test whose spaces do not fit the policy. A Box may have other limits."""
    if trained.ids != tested.ids:
        raise UserError(
            f"the policy cannot play this test. With `team.ids` it tells {trained.ids} players apart, and the test has "
            f"{tested.ids}. Remove `team.ids`, or the test."
        )
    pairs = {
        "observations": (trained.observation_space, tested.observation_space),
        "actions": (trained.action_space, tested.action_space),
    }
    for what, (own, other) in pairs.items():
        # Other arguments may give the same task fewer states, such as a smaller map.
        if _form(own, request.is_other_task) != _form(other, request.is_other_task):
            keys = " and ".join(f"`{key}`" for key in request.env_keys())
            fix = f"Correct {keys}, or give the test a wrapper that converts them."
            if trained.is_team:
                fix = "Test on an env that gives each player the spaces of training."
            raise UserError(
                f"the policy cannot play this test. Its {what} are {_described(own)} in training, but "
                f"{_described(other)} here. {fix}"
            )


def _form(space: spaces.Space[Any], with_counts: bool) -> object:
    if isinstance(space, spaces.Dict):
        return {key: _form(part, with_counts) for key, part in space.items()}
    if isinstance(space, spaces.Discrete):
        return "Discrete", int(space.n) if with_counts else None
    if isinstance(space, spaces.MultiDiscrete) and with_counts:
        return "MultiDiscrete", space.nvec.tolist()
    return isinstance(space, spaces.Box), space.shape


def _described(space: spaces.Space[Any]) -> str:
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {_described(part)}" for key, part in space.items()) + "}"
    if isinstance(space, spaces.Box):
        return f"a Box of shape {space.shape}"
    return str(space)


def stats_for_test(stats: WrapperStats, trained: EnvOutline, tested: EnvOutline) -> WrapperStats:
    """The wrappers' statistics, under the names that the wrappers have in the test.

    A name counts the wrappers of its class from the inside, so it shifts if the test has one more of them.
    """
    in_training = {name for group in trained.wrapper_groups for name in group}
    moved = {name: values for name, values in stats.items() if name not in in_training}
    for own, other in zip(trained.wrapper_groups, tested.wrapper_groups, strict=True):
        twins = _by_class(other)
        for kind, names in _by_class(own).items():
            for name, twin in zip(names, twins[kind], strict=False):
                if name in stats:
                    moved[twin] = stats[name]
    return moved


def _by_class(names: list[str]) -> defaultdict[str, list[str]]:
    found = defaultdict(list)
    for name in names:
        found[name.rpartition("/")[0]].append(name)
    return found
