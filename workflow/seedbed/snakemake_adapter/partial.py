"""Reports on what exists when some of a command's runs, or some parts of its paper, have failed."""

import subprocess

from seedbed.bundle import script_command
from seedbed.console import notice
from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import Aggregate, Job, PaperPartJob, PublishBatch, Report
from seedbed.plan.publishing import publishing_jobs
from seedbed.plan.remaining import jobs_before_tables, unfinished
from seedbed.results.manifests import remove_written
from seedbed.snakemake_adapter.adapter import CommandOutcome


def write_partial_report(started_with: JobGraph, outcome: CommandOutcome) -> bool:
    """Writes a partial report if failures kept the command from the whole one, and says whether it did.

    It goes by the plan that the command started with, since the config and the code may have been edited since.
    """
    plan, layout = started_with.plan, started_with.plan.layout
    tables = str(started_with.nodes[Aggregate.rule, ""].job.output)
    if outcome.interrupted or not outcome.failed or tables in outcome.failed:
        return False
    if tables not in outcome.unmade or str(layout.report) not in outcome.unmade:
        return False
    graph = JobGraph(plan)
    if layout.report.exists() and not _has_any_result(graph):
        # A typo in an env must not cost the last figures.
        notice(f"No run has finished, so {layout.report} is left as an earlier command wrote it.")
        return False
    notice("Writing a report on the other runs.")

    # What has just failed is not tried again, and so says its error once.
    failed = _failed_jobs(started_with, outcome)
    failed += [member for job in failed if isinstance(job, PublishBatch) for member in job.jobs]
    left = jobs_before_tables(graph)
    failed_digests = {job.digest for job in failed}
    given_up = {job.key for job in left if job.digest in failed_digests}
    if left := [job for job in left if job.key not in given_up]:
        _succeeds(PublishBatch(str(layout.folder), left))
    last = publishing_jobs(plan, partial=True)
    return _all_succeed([last.aggregate, *last.pictures, last.report])


def report_without_paper(graph: JobGraph, outcome: CommandOutcome) -> bool:
    """Writes the report if a failed part of the paper kept the command from it, and says whether it did."""
    failed = _failed_jobs(graph, outcome)
    parts = [job for job in failed if isinstance(job, PaperPartJob)]
    for part in parts:  # Snakemake has put their earlier files back.
        remove_written(part.layout, part.manifest)
    report = graph.nodes[Report.rule, ""]
    if not parts or str(report.job.output) not in outcome.unmade:
        return False
    # Without `keep-going`, the failure has kept others from starting too.
    left = [node.job for node in (*report.needs, report) if str(node.job.output) in outcome.unmade]
    left = [job for job in left if job not in parts]
    return not any(job in failed for job in left) and _all_succeed(left)


def _failed_jobs(graph: JobGraph, outcome: CommandOutcome) -> list[Job]:
    return [node.job for node in graph.nodes.values() if str(node.job.output) in outcome.failed]


def _all_succeed(jobs: list[Job]) -> bool:
    """Does the jobs until one fails. The report does without a part of the paper."""
    return all(_succeeds(job) or isinstance(job, PaperPartJob) for job in jobs)


def _succeeds(job: Job) -> bool:
    job.write_input()
    job.log.unlink(missing_ok=True)
    return subprocess.run([*script_command(job.rule), f"--log={job.log}", "--", str(job.input_file)]).returncode == 0


def _has_any_result(graph: JobGraph) -> bool:
    plan = graph.plan
    total = len(graph.trained) + len(plan.imported) + len(plan.games) + len(graph.rounds.unsettled)
    return len(unfinished(graph)) < total
