"""Runs an interim analysis of `decide`, and gathers what those so far have found."""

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
from seedbed.results.designs import record_design
from seedbed.results.layout import Layout
from seedbed.stats.inference.decisions import Decisions, PairDecision, Verdict
from seedbed.stats.inference.sequential import interim_analysis
from seedbed.stats.runs.comparability import mismatch
from seedbed.stats.runs.env_metric import EnvMetric, EnvValues
from seedbed.stats.runs.measuring import score_of_run
from seedbed.status import Status
from seedbed.steps.run_data import env_reductions, load_run


def next_analysis(test: SequentialTest, folder: Path, earlier: list[Round]) -> Any:
    """The pairs after the next interim analysis, as plain data."""
    analysis, pairs = len(earlier), test.pairs_after(earlier)
    count = test.seed_counts[analysis]
    found = _values(test, folder, _runs(test, folder, pairs, analysis))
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
        test.env, pairs, scores, test.seed_counts, analysis, test.alpha, found.scale, test.margin, floor
    )
    return as_plain(judged)


def _runs(test: SequentialTest, folder: Path, pairs: list[PairDecision], analysis: int) -> dict[str, list[RunJobs]]:
    """Each agent's runs so far. Those of settled pairs count for the floor, and for the source of the scores."""
    runs: list[PlannedRun] = list(test.imported_runs)
    for template in test.templates:
        seeds = test.seeds(template, analysis)
        if template.agent not in open_agents(pairs):
            seeds = seeds[: max(pair.n for pair in pairs if template.agent in (pair.agent, pair.other))]
        runs += filter(None, (template.run(folder, seed) for seed in seeds))
    by_agent: dict[str, list[RunJobs]] = {}
    for run in runs:
        by_agent.setdefault(run.name.agent, []).append(RunJobs.of(str(folder), test.store, run))
    return by_agent


def _values(test: SequentialTest, folder: Path, runs: dict[str, list[RunJobs]]) -> EnvValues:
    """The scores, as the tables would have them now."""
    layout = Layout(folder)
    shared = env_reductions([run for own in runs.values() for run in own], layout, [test.metric])
    metric = EnvMetric(test.env, test.metric, is_headline=True, is_played_elsewhere=test.is_played_elsewhere)
    for own in runs.values():
        loaded = [load_run(run, layout, partial=False, shared=shared) for run in own]
        for run, data in zip(own, loaded, strict=True):
            if data.status == Status.FINISHED and (found := score_of_run(data, test.metric.measure)).value is None:
                raise UserError(f"{run.merge.key}: `decide` needs its score. {found.warning}")
        metric.add(loaded)
    for each in test.imported_scores:
        metric.add_score(each)
    return metric.settle()


def record_analyses(test: SequentialTest, layout: Layout, rounds: list[Round]) -> None:
    """Records in the results that these interim analyses were run, and under which settings."""
    for each in rounds:
        each.publish()
    if rounds:
        record_design(layout, test.env, design_of(test))


def decisions_so_far(rounds_of: list[tuple[SequentialTest, list[Round]]]) -> Decisions | None:
    if not rounds_of:
        return None
    return Decisions(
        pairs=[pair for test, rounds in rounds_of for pair in test.pairs_after(rounds)],
        seed_counts={test.env: test.seed_counts for test, _ in rounds_of},
        margins={test.env: test.margin for test, _ in rounds_of},
        pending=[test.env for test, rounds in rounds_of if not is_settled(test, rounds)],
    )
