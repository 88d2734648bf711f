"""How the final evaluation and an env's `tests` enter the plan."""

from dataclasses import replace

from seedbed.config.experiment import Pairing
from seedbed.config.models import Config
from seedbed.config.requests import EvaluationRequest
from seedbed.plan.code import CodePlanner, PlannedCode
from seedbed.plan.metrics import headline_keys
from seedbed.plan.runs import Requests


def plan_requests(config: Config, pairing: Pairing, planner: CodePlanner, code: PlannedCode) -> Requests:
    evaluation = pairing.settings.evaluation
    final = EvaluationRequest({}, evaluation.final_episodes, "final", evaluation.deterministic)
    tests = {name: replace(final, **test.model_dump(exclude_none=True)) for name, test in pairing.env.tests.items()}
    tests = {name: planner.for_test(code, request) for name, request in tests.items()}
    metrics = [headline_keys(config, pairing.env_name), *config.metrics.values()]
    wants_best = any(metric.model == "best" for metric in metrics if metric)
    return Requests(final, tests, replace(final, model="best") if wants_best else None)
