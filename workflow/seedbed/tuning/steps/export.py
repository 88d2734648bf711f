"""Brings searches and stages into the findings, and writes `tuning/`."""

from dataclasses import replace

from seedbed.plan.decisions import known_rounds
from seedbed.plan.jobs import Aggregate
from seedbed.results.layout import Layout
from seedbed.stats.findings import Findings
from seedbed.tuning.reporting.files import write_search
from seedbed.tuning.warnings import about_searches


def with_searches(findings: Findings, job: Aggregate) -> Findings:
    searches = [search.findings(job.layout.folder) for search in job.searches]
    stages = {}
    for template in job.deferred:
        if upstream := template.upstream:
            model = "best" if template.upstream_model.startswith("best") else "final"
            stages[template.options.env, template.agent] = (upstream.options.env, upstream.agent, model)
    warnings = [*findings.warnings, *about_searches(searches, findings.scores)] if searches else findings.warnings
    return replace(findings, searches=searches, stages=stages, warnings=warnings)


def write_searches(job: Aggregate, findings: Findings, out: Layout) -> None:
    """Publishes the searches' decisions, and writes their folders into `out`."""
    for search in job.searches:
        for each in known_rounds(search, job.layout.folder):
            each.publish()
    for found in findings.searches:
        write_search(out.search(found.env, found.agent), found)
