"""Brings searches and stages into the findings, and writes `tuning/`."""

import shutil
from dataclasses import replace
from pathlib import Path

from seedbed.analysis.findings import Findings
from seedbed.analysis.search_cautions import about_searches
from seedbed.plan.decisions import known_rounds
from seedbed.plan.jobs import Aggregate
from seedbed.reporting.search_files import write_search


def with_searches(findings: Findings, job: Aggregate) -> Findings:
    searches = [search.findings(job.layout.folder) for search in job.searches]
    stages = {}
    for recipe in job.late:
        if upstream := recipe.upstream:
            model = "best" if recipe.upstream_model.startswith("best") else "final"
            stages[recipe.options.env, recipe.agent] = (upstream.options.env, upstream.agent, model)
    warnings = [*findings.warnings, *about_searches(searches, findings.scores)] if searches else findings.warnings
    return replace(findings, searches=searches, stages=stages, warnings=warnings)


def write_searches(job: Aggregate, findings: Findings) -> list[Path]:
    """Gives the files that it leaves."""
    layout = job.layout
    for search in job.searches:
        for each in known_rounds(search, layout.folder):
            each.publish()
    folders = [layout.search(search.env, search.agent) for search in findings.searches]
    for folder in set(layout.tuning.glob("*/*")) - set(folders):
        shutil.rmtree(folder)
    written = [write_search(folder, search) for folder, search in zip(folders, findings.searches, strict=True)]
    return [file for files in written for file in files]
