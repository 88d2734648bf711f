"""Finds the runs that an edit to the user's code has put out of the plan."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from seedbed.config.experiment import Experiment
from seedbed.config.fingerprint import fingerprint
from seedbed.errors import truncated_list
from seedbed.plan.graph import JobGraph
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.plan.remaining import unfinished
from seedbed.plan.runs import StoredSource, TrainedRun
from seedbed.results.commands import CommandCode
from seedbed.results.finished import is_finished


def plan_as_trained(experiment: Experiment, partial: bool) -> Plan:
    """The plan of the present code if all its runs have ended, and else that of an earlier command's code.

    That is the latest command whose runs have all ended, or for a `partial` report just the latest. The code is taken
    as a whole, since an agent that was left on an older env could seem to win.
    """
    present = plan_experiment(experiment)
    if not present.code.present.files or _is_finished(present):
        return present
    latest = None
    for command in present.code.commands:
        plan = _as_of(present, command)
        if partial or _is_finished(plan):
            return plan
        latest = latest or plan
    return latest or present


def _is_finished(plan: Plan) -> bool:
    return not unfinished(JobGraph(plan))


def _as_of(present: Plan, command: CommandCode) -> Plan:
    planner = present.code
    moved = {}
    for planned in planner.planned:
        earlier = command.code_hashes.get(planned.use.key, planned.use.code_hash)
        if earlier != planned.use.code_hash:
            moved[planned.use.key] = planner.edits_since(planned, earlier)
    if not moved:
        return present
    plan = plan_experiment(present.experiment, command)
    files = truncated_list(sorted({edit.path for edits in moved.values() for edit in edits})) or "your code"
    warning = (
        f"The code has moved on: these results are from before an edit to {files}. `seedbed status --diff` shows it, "
        "`seedbed accept` keeps the runs, and snakemake trains them again."
    )
    return replace(plan, study=replace(plan.study, warnings=[warning, *plan.study.warnings]))


def runs_of_earlier_code(plan: Plan, run: TrainedRun) -> Iterator[TrainedRun]:
    """The runs that differ from this one only in the user's code and have begun, the experiment's latest first."""
    planned = plan.code.of(run.options.code)
    if not planned.may_import and all(version.is_empty for version in planned.known):
        return
    for name in plan.code.earlier_names(planned):
        spec = replace(run.spec, code_hash=name)
        source = StoredSource(str(Path(run.source.folder).with_name(fingerprint(spec))))
        earlier = replace(run, spec=spec, source=source)
        if earlier.stored.segments.exists() or is_finished(earlier.stored, plan.layout.run(run.name.key)):
            yield earlier
