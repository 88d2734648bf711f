"""Takes a look of `decide`, and gathers what the looks so far have found."""

from pathlib import Path
from typing import Any

import numpy as np

from seedbed.errors import UserError
from seedbed.plan.decide import design_of
from seedbed.plan.decisions import Round, is_settled
from seedbed.plan.interim_analyses import SequentialTest, open_agents
from seedbed.plan.jobs import RunJobs
from seedbed.plan.runs import PlannedRun
from seedbed.records import as_plain
from seedbed.results.designs import note_design
from seedbed.results.layout import Layout
from seedbed.stats.inference.decisions import Decisions, PairDecision, Verdict
from seedbed.stats.inference.sequential import interim_analysis
from seedbed.stats.runs.comparability import mismatch
from seedbed.stats.runs.env_metric import EnvMetric, EnvValues
from seedbed.stats.runs.measuring import measure
from seedbed.status import Status
from seedbed.steps.run_data import env_reductions, load_run


def take_look(looks: SequentialTest, folder: Path, earlier: list[Round]) -> Any:
    """The pairs after the next look, as plain data."""
    look, pairs = len(earlier), looks.pairs_after(earlier)
    count = looks.looks[look]
    found = _values(looks, folder, _runs(looks, folder, pairs, look))
    for index, pair in enumerate(pairs):
        if pair.verdict == Verdict.UNDECIDED and mismatch(found.training[pair.agent], found.training[pair.other]):
            pairs[index] = PairDecision(
                pair.env, pair.agent, pair.other, Verdict.NOT_COMPARABLE, count, None, None, None
            )
    scores = {}
    for agent in open_agents(pairs):
        scores[agent] = np.array([each.value for each in found.values[agent][:count] if each.value is not None], float)
    floor = found.floor if found.knows_failure else None
    judged = interim_analysis(
        looks.env, pairs, scores, looks.looks, look, looks.alpha, found.scale, looks.margin, floor
    )
    return as_plain(judged)


def _runs(looks: SequentialTest, folder: Path, pairs: list[PairDecision], look: int) -> dict[str, list[RunJobs]]:
    """Each agent's runs so far. Those of settled pairs count for the floor, and for the source of the scores."""
    runs: list[PlannedRun] = list(looks.imported_runs)
    for recipe in looks.recipes:
        seeds = looks.seeds(recipe, look)
        if recipe.agent not in open_agents(pairs):
            seeds = seeds[: max(pair.n for pair in pairs if recipe.agent in (pair.agent, pair.other))]
        runs += filter(None, (recipe.run(folder, seed) for seed in seeds))
    by_agent: dict[str, list[RunJobs]] = {}
    for run in runs:
        by_agent.setdefault(run.name.agent, []).append(RunJobs.of(str(folder), looks.store, run))
    return by_agent


def _values(looks: SequentialTest, folder: Path, runs: dict[str, list[RunJobs]]) -> EnvValues:
    """The scores, as the tables would have them now."""
    layout = Layout(folder)
    shared = env_reductions([run for own in runs.values() for run in own], layout, [looks.metric])
    metric = EnvMetric(looks.env, looks.metric, is_headline=True, is_played_elsewhere=looks.is_played_elsewhere)
    for own in runs.values():
        loaded = [load_run(run, layout, partial=False, shared=shared) for run in own]
        for run, data in zip(own, loaded, strict=True):
            if data.status == Status.FINISHED and (found := measure(data, looks.metric.measure)).value is None:
                raise UserError(f"{run.merge.key}: `decide` needs its score. {found.warning}")
        metric.add(loaded)
    for each in looks.imported_scores:
        metric.add_score(each)
    return metric.settle()


def keep_looks(looks: SequentialTest, layout: Layout, rounds: list[Round]) -> None:
    """Notes in the results that these looks were taken, and under which settings."""
    for each in rounds:
        each.publish()
    if rounds:
        note_design(layout, looks.env, design_of(looks))


def decisions_so_far(rounds_of: list[tuple[SequentialTest, list[Round]]]) -> Decisions | None:
    if not rounds_of:
        return None
    return Decisions(
        pairs=[pair for looks, rounds in rounds_of for pair in looks.pairs_after(rounds)],
        seed_counts={looks.env: looks.looks for looks, _ in rounds_of},
        margins={looks.env: looks.margin for looks, _ in rounds_of},
        pending=[looks.env for looks, rounds in rounds_of if not is_settled(looks, rounds)],
    )
