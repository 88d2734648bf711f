"""Groups the runs that wait only to be merged and exported, since starting a job costs more than either step."""

import math
from pathlib import Path
from typing import Any

from seedbed.bundle import bundled
from seedbed.pipeline.plan import Plan
from seedbed.store.fingerprint import digest

_FEWEST_RUNS = 8
_LARGEST_BATCH = 50


def plan_batches(plan: Plan, workflow: Any) -> dict[str, list[str]]:
    """The paths of each batch's runs, by the batch's name."""
    waiting = [
        run.path
        for run in plan.runs
        if not (plan.layout.run_work(run.path) / "points.npz").exists()
        and (run.spec is None or run.stored.marker.exists())
    ]
    if len(waiting) < _FEWEST_RUNS or _may_want_single_jobs(workflow):
        return {}
    settings = workflow.resource_settings
    cores = (settings.local_cores if settings.nodes else settings.cores) or 1
    count = min(len(waiting) // 2, cores * math.ceil(len(waiting) / (cores * _LARGEST_BATCH)))
    batches = {digest(waiting[first::count]): waiting[first::count] for first in range(count)}
    for name in batches:
        plan.layout.batch_marker(name).unlink(missing_ok=True)  # A command that failed leaves its markers.
    return batches


def _may_want_single_jobs(workflow: Any) -> bool:
    """Snakemake does not know that a batch writes a run's files, so nothing else may ask for those."""
    settings, ours = workflow.dag_settings, bundled("workflow/rules")
    asked = [file for rule in workflow.rules if Path(rule.snakefile).parent != ours for file in rule.input]
    asked += [*settings.targets, *settings.forcerun]
    return bool(settings.until or settings.omit_from or settings.allowed_rules or settings.batch) or any(
        callable(file) or "{" in str(file) or "/seed-" in str(file) for file in asked
    )
