"""The jobs from the tables on, in one process: for `seedbed report` and the archive."""

from seedbed.errors import UserError
from seedbed.plan.publishing import PublishingJobs
from seedbed.stats.findings import Findings
from seedbed.steps.aggregate import aggregate
from seedbed.steps.paper import paper_part
from seedbed.steps.plot import plot
from seedbed.steps.report import report
from seedbed.steps.video import record_videos


def draw(jobs: PublishingJobs, with_videos: bool = True) -> Findings:
    """Writes the tables, figures, videos and report. A part of the paper that fails is raised after the report.

    :param with_videos: False leaves out the videos, even if the config asks for them.
    """
    findings = aggregate(jobs.aggregate)
    plot(jobs.plot)
    if jobs.videos and with_videos:
        record_videos(jobs.videos)
    errors = []
    for part in jobs.report.paper:
        try:
            paper_part(part)
        except UserError as error:
            errors.append(str(error))
    report(jobs.report)
    if errors:
        raise UserError("\n".join(errors))
    return findings
