"""How the final evaluation and an env's `tests` enter the plan."""

from dataclasses import replace
from typing import Any

from seedbed.config.atari.games import atari_game
from seedbed.config.experiment import Pairing
from seedbed.config.requests import EvaluationRequest
from seedbed.config.schema.envs import EnvTest
from seedbed.config.schema.experiment import Config
from seedbed.plan.code import CodePlanner, PlannedCode
from seedbed.plan.metrics import headline_keys
from seedbed.plan.runs import Requests


def plan_requests(config: Config, pairing: Pairing, planner: CodePlanner, code: PlannedCode) -> Requests:
    evaluation = pairing.settings.evaluation
    final = EvaluationRequest({}, evaluation.final_episodes, "final", evaluation.deterministic)
    tests = {name: _request(test, final, pairing) for name, test in pairing.env.tests.items()}
    tests = {name: planner.for_test(code, request) for name, request in tests.items()}
    metrics = [headline_keys(config, pairing.env_name), *config.metrics.values()]
    wants_best = any(metric.model == "best" for metric in metrics if metric)
    return Requests(final, tests, replace(final, model="best") if wants_best else None)


def _request(test: EnvTest, final: EvaluationRequest, pairing: Pairing) -> EvaluationRequest:
    request = replace(final, **test.model_dump(exclude_none=True))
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
