"""The jobs after training, in one process: for `seedbed report`, and for a command in which some runs failed."""

from collections.abc import Callable, Iterable
from typing import Any

from seedbed.errors import UserError
from seedbed.plan.jobs import (
    Aggregate,
    Evaluate,
    ExportCsv,
    ExportGame,
    MergeEvents,
    PaperParts,
    Plot,
    PublishingJob,
    RecordVideos,
    Report,
    ResolveConfig,
)
from seedbed.selfplay.steps.export_game import export_game
from seedbed.stats.findings import Findings
from seedbed.steps.aggregate import aggregate
from seedbed.steps.evaluate import evaluate
from seedbed.steps.export_csv import export_csv
from seedbed.steps.leftovers import PartialReport
from seedbed.steps.merge_and_export import succeeds
from seedbed.steps.merge_events import merge_events
from seedbed.steps.paper import paper_parts
from seedbed.steps.plot import plot
from seedbed.steps.report import report
from seedbed.steps.resolve_config import resolve_config
from seedbed.steps.video import record_videos

_STEPS: dict[str, Callable[[Any], object]] = {
    ResolveConfig.rule: resolve_config,
    MergeEvents.rule: merge_events,
    ExportCsv.rule: export_csv,
    Evaluate.rule: evaluate,
    ExportGame.rule: export_game,
}


def publish(jobs: Iterable[PublishingJob]) -> set[str]:
    """Does the jobs in turn, and gives the keys of the runs and games that failed. One that fails stops no other."""
    failed = set()
    for job in jobs:
        if job.key not in failed and not succeeds(_STEPS[job.rule], job):
            failed.add(job.key)
    return failed


def draw(
    tables: Aggregate, figures: Plot, paper: PaperParts | None, page: Report, videos: RecordVideos | None = None
) -> Findings:
    """Writes the tables, figures, videos and report. A part of the paper that fails is raised after the report."""
    findings = aggregate(tables)
    plot(figures)
    if videos:
        record_videos(videos)
    try:
        if paper:
            paper_parts(paper)
    except UserError:
        report(page)
        raise
    report(page)
    return findings


def partial_report(job: PartialReport) -> None:
    """Publishes what is left to publish, and reports on the runs as far as they have come."""
    publish([*job.configs, *job.merges, *job.exports, *job.evaluations, *job.games])
    draw(job.aggregate, job.plot, job.paper, job.report, job.videos)
