"""Takes a look of `decide`, and gathers what the looks so far have found."""

from pathlib import Path
from typing import Any

import numpy as np

from seedbed.analysis.decisions import Decisions
from seedbed.analysis.metric_collector import imported_value, value_of
from seedbed.analysis.reductions import EnvReductions
from seedbed.analysis.sequential import judge_look
from seedbed.errors import UserError
from seedbed.plan.decide import design_of
from seedbed.plan.decisions import Round, is_settled
from seedbed.plan.jobs import RunJobs
from seedbed.plan.looks import SeedLooks, open_agents
from seedbed.plan.runs import PlannedRun
from seedbed.records import as_plain
from seedbed.results.designs import note_design
from seedbed.results.layout import Layout
from seedbed.status import Status
from seedbed.steps.run_data import env_reductions, load_run


def take_look(looks: SeedLooks, folder: Path, earlier: list[Round]) -> Any:
    """The pairs after the next look, as plain data."""
    look, pairs = len(earlier), looks.pairs_after(earlier)
    runs = {agent: _runs(looks, folder, agent, look) for agent in sorted(open_agents(pairs))}
    shared = env_reductions([run for own in runs.values() for run in own], Layout(folder), [looks.metric])
    scores = {agent: _scores(looks, folder, agent, look, own, shared) for agent, own in runs.items()}
    scale = looks.metric.scale
    return as_plain(judge_look(looks.env, pairs, scores, looks.looks, look, looks.alpha, scale, looks.margin))


def _runs(looks: SeedLooks, folder: Path, agent: str, look: int) -> list[RunJobs]:
    """The agent's first seeds."""
    runs: list[PlannedRun] = [run for run in looks.imported_runs if run.name.agent == agent]
    for recipe in looks.recipes:
        if recipe.agent == agent:
            runs += filter(None, (recipe.run(folder, seed) for seed in looks.seeds(recipe, look)))
    return [RunJobs.of(str(folder), looks.store, run) for run in runs[: looks.looks[look]]]


def _scores(
    looks: SeedLooks, folder: Path, agent: str, look: int, runs: list[RunJobs], shared: EnvReductions
) -> np.ndarray:
    """Of the agent's runs, as the tables will have them."""
    count = looks.looks[look]
    values = []
    for run in runs:
        data = load_run(run, Layout(folder), partial=False, shared=shared)
        found = value_of(data, looks.metric, is_headline=True)
        if found.value is None and data.status == Status.FINISHED:
            raise UserError(f"{run.merge.key}: `decide` needs its score. {found.warning}")
        values.append(found.value)
    given = [each for each in looks.imported_scores if each.agent == agent]
    values += [imported_value(each, looks.metric).value for each in given]
    return np.array([value for value in values[:count] if value is not None], float)


def keep_looks(looks: SeedLooks, layout: Layout, rounds: list[Round]) -> None:
    """Notes in the results that these looks were taken, and under which settings."""
    for each in rounds:
        each.publish()
    if rounds:
        note_design(layout, looks.env, design_of(looks))


def decisions_so_far(rounds_of: list[tuple[SeedLooks, list[Round]]]) -> Decisions | None:
    if not rounds_of:
        return None
    return Decisions(
        pairs=[pair for looks, rounds in rounds_of for pair in looks.pairs_after(rounds)],
        looks={looks.env: looks.looks for looks, _ in rounds_of},
        margins={looks.env: looks.margin for looks, _ in rounds_of},
        guarded=[looks.env for looks, _ in rounds_of if looks.metric.scale.floor is not None],
        pending=[looks.env for looks, rounds in rounds_of if not is_settled(looks, rounds)],
    )
