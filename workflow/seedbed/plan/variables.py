"""Refuses to start work that needs an environment variable which is not set."""

import os
from collections.abc import Iterator
from typing import Any

from seedbed.config.arguments import variables_in
from seedbed.config.experiment import Experiment
from seedbed.errors import UserError
from seedbed.plan.decisions import is_settled, known_rounds
from seedbed.plan.plan import Plan
from seedbed.plan.runs import TrainedRun
from seedbed.records import as_plain, read_record_if_intact
from seedbed.results.scores import Scores


def require_variables(plan: Plan) -> None:
    """Only for what is still to train or to play, so that finished results can be drawn without them."""
    if any(name not in os.environ for name in variables_in(plan.experiment.config.model_dump())):
        require_variables_of(list(_settings_still_needed(plan)), plan.experiment)


def require_variables_of(settings: Any, experiment: Experiment) -> None:
    """:param settings: specs, options and other records, or lists of them"""
    needed = variables_in(as_plain(settings))
    places = needed | variables_in(experiment.config.model_dump())
    lines = [
        f"{experiment.source}: {places[name]}: the environment variable {name} is not set. "
        f"Run `export {name}=...`, and then the same command."
        for name in needed
        if name not in os.environ
    ]
    if lines:
        raise UserError("\n".join(lines))


def _settings_still_needed(plan: Plan) -> Iterator[Any]:
    folder = plan.layout.folder
    for run in plan.runs_to_try():
        if plan.needs_training(run):
            yield [run.spec, run.options, run.requests]
        else:
            yield from _pending_evaluations(plan, run)
    for test in plan.sequential_tests:
        if not is_settled(test, known_rounds(test, folder)):
            yield test.templates
    for search in plan.searches:
        if search.last_choice(folder) is None:
            yield {key: dimension.values for key, dimension in search.design.space.items()}
    yield [game.game for game in plan.games if not game.is_published(plan.layout)]


def _pending_evaluations(plan: Plan, run: TrainedRun) -> Iterator[Any]:
    """The spec of each evaluation that an ended run still lacks."""
    scores = read_record_if_intact(plan.layout.scores(run.name.key), Scores)
    for request in run.requests.all():
        is_published = scores is not None and scores.means(request) is not None
        if not is_published and not run.stored.evaluation_file(request).exists():
            yield request.applied_to(run.spec).for_evaluation()
