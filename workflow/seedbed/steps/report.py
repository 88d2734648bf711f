"""The report step."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from seedbed.files import write_file
from seedbed.plan.jobs import Report
from seedbed.records import read_record_if_intact
from seedbed.reporting.html.report import render_report
from seedbed.reporting.html.runs import PublishedRun
from seedbed.reporting.html.video import Video
from seedbed.reporting.masking import MaskedFiles
from seedbed.results.findings import load_findings
from seedbed.results.layout import Layout, run_key
from seedbed.results.manifests import remove_written
from seedbed.results.shown_runs import load_runs
from seedbed.stats.findings import Findings
from seedbed.status import ENDED


def report(job: Report) -> None:
    """Writes `report.html`, and leaves in `paper/` only what is up to date."""
    layout = job.layout
    with job.publishing() as staged:
        videos = read_record_if_intact(layout.videos_index, list[Video]) if job.with_videos else None
        findings = load_findings(layout, job.partial)
        files = MaskedFiles(layout.folder)
        missing = [f"Missing from paper/: {files.message(text)}" for text in _clear_paper(job)]
        findings = replace(findings, warnings=[*missing, *findings.warnings])
        load = partial(_published_runs, findings, layout)
        write_file(staged.layout.report, render_report(findings, layout.folder, layout.previews, videos or [], load))


def _clear_paper(job: Report) -> list[str]:
    """Removes the figures and tables that have failed or have left the config. Gives the error of each failed one."""
    current, errors = set(), []
    for part in job.paper:
        if part.is_done():
            current.add(part.manifest)
        elif part.error_file.exists():
            errors.append(part.error_file.read_text("utf-8"))
        else:
            errors.append(f"{part.source}: {part.place}: the job ended before this was made.")
    for manifest in set(job.layout.paper_manifests()) - current:
        remove_written(job.layout, manifest)
    return errors


def _published_runs(findings: Findings, layout: Layout, env: str, agent: str) -> Iterator[PublishedRun]:
    """The folder of a run that has not ended may still hold the run that it replaces."""
    for run in load_runs(findings, layout, env, agent):
        if run.status in ENDED:
            yield PublishedRun(run, layout.run(run_key(env, agent, run.seed)))
