"""How the final evaluation and an env's `tests` enter the plan."""

from dataclasses import replace
from typing import Any

from seedbed.config.atari.games import atari_game
from seedbed.config.batched import check_batched
from seedbed.config.experiment import Pairing
from seedbed.config.layers import env_fields
from seedbed.config.requests import EvaluationRequest, Player
from seedbed.config.schema.envs import EnvTest
from seedbed.config.schema.experiment import Config
from seedbed.config.validation import ConfigError
from seedbed.plan.code import CodePlanner, PlannedCode
from seedbed.plan.metrics import headline_keys
from seedbed.plan.runs import Requests


def plan_requests(config: Config, pairing: Pairing, planner: CodePlanner, code: PlannedCode) -> Requests:
    evaluation = pairing.settings.evaluation
    final = EvaluationRequest({}, evaluation.final_episodes, "final", evaluation.deterministic, player=_player(pairing))
    tests = {name: _request(test, final, pairing) for name, test in pairing.env.tests.items()}
    check_batched(final.applied_to(pairing.spec), pairing.place)
    for name, request in tests.items():
        check_batched(request.applied_to(pairing.spec), f"envs.{pairing.env_name}.tests.{name}")
    tests = {name: planner.for_test(code, request) for name, request in tests.items()}
    metrics = [headline_keys(config, pairing.env_name), *config.metrics.values()]
    wants_best = any(metric.model == "best" for metric in metrics if metric)
    if final.player and (wants_best or any(test.model == "best" for test in tests.values())):
        raise ConfigError(
            f"{pairing.place}.policy: loads one policy of a run, so it cannot play `model: best`. Remove that from the "
            f"score, the metrics and the tests of {pairing.env_name}, or remove `policy`."
        )
    return Requests(planner.for_test(code, final), tests, replace(final, model="best") if wants_best else None)


def _player(pairing: Pairing) -> Player | None:
    """The `policy` of an agent whose runs save none by themselves."""
    loader = pairing.settings.policy
    if loader is None or pairing.spec.capabilities.plays:
        return None
    return Player(loader, env_fields(pairing.settings, pairing.env))


def _request(test: EnvTest, final: EvaluationRequest, pairing: Pairing) -> EvaluationRequest:
    given = test.model_dump(exclude_none=True, exclude={"team", "entry_point"})
    request = replace(final, **given, entry_point=test.entry_point or test.team)
    if test.is_on_another_env:
        request = replace(request, kwargs=_agents_arguments(test, pairing) | test.kwargs)
    return replace(request, wrappers=test.wrappers or None)


def _agents_arguments(test: EnvTest, pairing: Pairing) -> dict[str, Any]:
    """The arguments that belong to the agent, and so go with it to another env."""
    arguments = dict(pairing.settings.env_kwargs)
    game = atari_game(pairing.env.id)
    if pairing.env.preset != "none" and game and atari_game(test.id):
        # The versions of an id skip different numbers of frames.
        arguments["frameskip"] = pairing.spec.env_kwargs.get("frameskip", game.frameskip)
    return arguments
