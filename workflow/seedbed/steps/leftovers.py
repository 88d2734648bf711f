"""What is left of a plan's jobs after training. The Snakemake process imports this, so it stays light."""

from collections.abc import Collection

from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import (
    Aggregate,
    Evaluate,
    ExportCsv,
    ExportGame,
    Job,
    MergeAndExport,
    MergeEvents,
    PaperParts,
    Plot,
    PublishingJob,
    RecordVideos,
    Report,
    ResolveConfig,
    RunJob,
)
from seedbed.plan.publishing import publishing_jobs


class PartialReport(Job, frozen=True):
    """The input of the script that reports on a command in which some runs failed. It has no rule of its own."""

    rule = "partial_report"
    configs: list[ResolveConfig]
    merges: list[MergeEvents]
    exports: list[ExportCsv]
    evaluations: list[Evaluate]
    games: list[ExportGame]
    aggregate: Aggregate
    plot: Plot
    paper: PaperParts | None
    videos: RecordVideos | None
    report: Report


def unfinished(graph: JobGraph) -> list[str]:
    """The keys of the runs and games that have yet to train, and what has yet to be decided."""
    games = [game.key for game in graph.plan.games if graph.nodes[ExportGame.rule, game.key].needs]
    return _untrained_runs(graph) + games + graph.late.unsettled


def due_jobs(graph: JobGraph) -> list[PublishingJob]:
    """The due jobs before the tables, in their order, without those of runs that have yet to train."""
    untrained = set(_untrained_runs(graph))
    jobs: list[PublishingJob] = []
    for node in graph.nodes.values():
        job = node.job
        if node.due and isinstance(job, ResolveConfig | RunJob | ExportGame) and job.key not in untrained:
            jobs.append(job)
    return jobs


def partial_report_job(graph: JobGraph, failed: Collection[Job]) -> PartialReport:
    """The work for a partial report. What has just `failed` is not tried again, and so says its error once."""
    given_up = {job.key for job in failed}
    for batch in failed:
        if isinstance(batch, MergeAndExport):
            given_up.update(merge.key for merge in batch.merges if not merge.export().is_done())
    jobs = [job for job in due_jobs(graph) if job.key not in given_up]
    last = publishing_jobs(graph.plan, partial=True)
    return PartialReport(
        folder=str(graph.plan.layout.folder),
        configs=[job for job in jobs if isinstance(job, ResolveConfig)],
        merges=[job for job in jobs if isinstance(job, MergeEvents)],
        exports=[job for job in jobs if isinstance(job, ExportCsv)],
        evaluations=[job for job in jobs if isinstance(job, Evaluate)],
        games=[job for job in jobs if isinstance(job, ExportGame)],
        aggregate=last.aggregate,
        plot=last.plot,
        paper=last.paper,
        videos=last.videos,
        report=last.report,
    )


def _untrained_runs(graph: JobGraph) -> list[str]:
    return [run.name.key for run in graph.trained if run.source.folder in graph.to_train]
