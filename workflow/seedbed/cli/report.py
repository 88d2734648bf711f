"""`seedbed report`: the jobs after training, in this process."""

from argparse import Namespace

from seedbed.cli.earlier_code import plan_as_trained
from seedbed.cli.experiment import experiment_of, writing_to
from seedbed.console import warn
from seedbed.errors import UserError, truncated_list
from seedbed.plan.graph import JobGraph
from seedbed.plan.plan import Plan
from seedbed.plan.publishing import publishing_jobs
from seedbed.plan.remaining import jobs_before_tables, unfinished
from seedbed.results.lock import current_holder
from seedbed.steps.draw import draw
from seedbed.steps.publish import publish
from seedbed.steps.start import register_runs


def report(arguments: Namespace) -> None:
    """Writes tables, plots and the report. With --partial, runs that have not finished count as far as they are."""
    plan = plan_as_trained(experiment_of(arguments), arguments.partial)
    for warning in plan.study.warnings:
        warn(warning)
    holder = current_holder(plan.layout)
    if arguments.partial and holder and holder.plan == plan.digest():
        # That command is working on this very plan, and publishes each run as it ends.
        _draw(plan, partial=True)
        return
    with writing_to(plan):
        graph = JobGraph(plan)
        waiting = unfinished(graph)
        if waiting and not arguments.partial:
            raise UserError(
                f"Not finished: {truncated_list(waiting)}. Run snakemake, or add --partial to report on what exists."
            )
        register_runs(graph)
        is_partial = bool(waiting)
        try:
            publish(jobs_before_tables(graph))
        except UserError as error:
            if not arguments.partial:
                raise UserError(f"{error} Add --partial to report on the rest.") from None
            is_partial = True
        _draw(plan, is_partial)


def _draw(plan: Plan, partial: bool) -> None:
    findings = draw(publishing_jobs(plan, partial))
    print(f"{findings.partial} Open {plan.layout.report}".strip())
