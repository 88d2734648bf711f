"""The report step."""

from seedbed.files import write_file
from seedbed.plan.jobs import Report
from seedbed.records import read_record_if_intact
from seedbed.reporting.html import render_report
from seedbed.reporting.video import Video
from seedbed.results.findings import load_findings


def report(job: Report) -> None:
    """Writes `report.html`."""
    layout = job.layout
    with job.stamping() as files:
        videos = read_record_if_intact(layout.videos_index, list[Video]) if job.with_videos else None
        findings = load_findings(layout, job.partial)
        write_file(layout.report, render_report(findings, layout.folder, layout.previews, videos or []))
        files.append(layout.report)
