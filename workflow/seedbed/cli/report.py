"""`seedbed report`: the jobs after training, in this process."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

from seedbed.cli.experiment import experiment_of
from seedbed.errors import UserError, some
from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import Evaluate, ExportCsv, ExportGame, MergeEvents, PublishingJob, ResolveConfig
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.plan.publishing import publishing_jobs
from seedbed.results.lock import current_holder, experiment_lock
from seedbed.steps.aggregate import aggregate
from seedbed.steps.evaluate import evaluate
from seedbed.steps.export_csv import export_csv
from seedbed.steps.export_game import export_game
from seedbed.steps.merge_and_export import succeeds
from seedbed.steps.merge_events import merge_events
from seedbed.steps.plot import plot
from seedbed.steps.report import report as write_report
from seedbed.steps.resolve_config import resolve_config
from seedbed.steps.start import register_runs

_STEPS: dict[str, Callable[[Any], object]] = {
    ResolveConfig.rule: resolve_config,
    MergeEvents.rule: merge_events,
    ExportCsv.rule: export_csv,
    Evaluate.rule: evaluate,
    ExportGame.rule: export_game,
}


def report(arguments: Namespace) -> None:
    """Writes tables, plots and the report. With --partial, runs that have not finished count as far as they are."""
    plan = plan_experiment(experiment_of(arguments))
    holder = current_holder(plan.layout)
    if arguments.partial and holder and holder.plan == plan.digest():
        # That command is working on this very plan, and publishes each run as it ends.
        _draw(plan, partial=True)
        return
    with experiment_lock(plan.layout, plan.digest()):
        graph = JobGraph(plan)
        unfinished = _unfinished(graph)
        if unfinished and not arguments.partial:
            raise UserError(
                f"Not finished: {some(unfinished)}. Run snakemake, or add --partial to report on what exists."
            )
        register_runs(graph)
        failed = set()
        for job in _due_jobs(graph):
            if job.key not in failed and not succeeds(_STEPS[job.rule], job):
                failed.add(job.key)
        if failed and not arguments.partial:
            raise UserError(f"{some(sorted(failed))} failed, as said above. Add --partial to report on the rest.")
        _draw(plan, partial=bool(unfinished or failed))


def _unfinished(graph: JobGraph) -> list[str]:
    runs = [run.name.key for run in graph.plan.trained if run.source.folder in graph.to_train]
    return runs + [game.key for game in graph.plan.games if graph.nodes[ExportGame.rule, game.key].needs]


def _due_jobs(graph: JobGraph) -> Iterator[PublishingJob]:
    """The due jobs before the tables, in their order, without those of runs that have yet to train."""
    untrained = {run.name.key for run in graph.plan.trained if run.source.folder in graph.to_train}
    for node in graph.nodes.values():
        if node.due and node.job.rule in _STEPS and node.job.key not in untrained:
            assert isinstance(node.job, PublishingJob)
            yield node.job


def _draw(plan: Plan, partial: bool) -> None:
    jobs = publishing_jobs(plan, partial)
    findings = aggregate(jobs.aggregate)
    plot(jobs.plot)
    write_report(jobs.report)
    print(f"{findings.partial} Open {plan.layout.report}".strip())
