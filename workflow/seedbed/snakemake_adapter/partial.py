"""Reports on what exists when some of a command's runs, or some parts of its paper, have failed."""

import subprocess

from seedbed.bundle import script_command
from seedbed.console import notice
from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import Aggregate, Job, PaperParts, Plot, RecordVideos, Report
from seedbed.snakemake_adapter.adapter import CommandOutcome
from seedbed.steps.leftovers import partial_report_job, unfinished


def report_on_the_rest(started_with: JobGraph, outcome: CommandOutcome) -> bool:
    """Writes a partial report if failures kept the command from the whole one, and says whether it did.

    It goes by the plan that the command started with, since the config and the code may have been edited since.
    """
    plan, layout = started_with.plan, started_with.plan.layout
    tables, report = str(layout.stamp(Aggregate.rule)), str(layout.stamp(Report.rule))
    if outcome.interrupted or not outcome.failed or tables in outcome.failed:
        return False
    if tables not in outcome.unmade or report not in outcome.unmade:
        return False
    graph = JobGraph(plan)
    if layout.report.exists() and not _has_any_result(graph):
        # A typo in an env must not cost the last figures.
        notice(f"No run has finished, so {layout.report} is left as an earlier command wrote it.")
        return False
    failed = [node.job for node in started_with.nodes.values() if str(node.job.output) in outcome.failed]
    notice("Writing a report on the other runs.")
    return _succeeds(partial_report_job(graph, failed))


def report_without_paper(graph: JobGraph, outcome: CommandOutcome) -> bool:
    """Writes the report if a failed part of the paper kept the command from it, and says whether it did."""
    layout = graph.plan.layout
    if str(layout.stamp(PaperParts.rule)) not in outcome.failed or str(layout.stamp(Report.rule)) not in outcome.unmade:
        return False
    # Without `keep-going`, the failure has kept these from starting too.
    jobs = [node.job for node in graph.nodes.values() if isinstance(node.job, Plot | RecordVideos | Report)]
    left = [job for job in jobs if str(job.output) in outcome.unmade]
    return all(str(job.output) not in outcome.failed and _succeeds(job) for job in left)


def _succeeds(job: Job) -> bool:
    job.write_input()
    log = job.layout.log(job.rule)
    log.unlink(missing_ok=True)
    return subprocess.run([*script_command(job.rule), f"--log={log}", "--", str(job.input_file)]).returncode == 0


def _has_any_result(graph: JobGraph) -> bool:
    plan = graph.plan
    total = len(graph.trained) + len(plan.imported) + len(plan.games) + len(graph.late.unsettled)
    return len(unfinished(graph)) < total
