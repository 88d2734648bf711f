"""`seedbed push`."""

from argparse import Namespace

from seedbed.cli.experiment import experiment_of, is_chosen, writing_to
from seedbed.config.schema.trackers import TRACKERS
from seedbed.config.spec import split_call
from seedbed.console import warn
from seedbed.errors import UserError, truncated_list
from seedbed.plan.plan import plan_experiment
from seedbed.plan.variables import require_variables_of
from seedbed.trackers.ended_runs import ended_runs
from seedbed.trackers.sending import (
    by_writer,
    missing_runs_message,
    offline_message,
    run_count_text,
    send_to_own_writer,
    send_to_tracker,
)


def push(arguments: Namespace) -> None:
    """Sends each run that has ended to those of its writers that do not have it whole."""
    plan = plan_experiment(experiment_of(arguments))
    if not plan.writers:
        raise UserError(f"{plan.experiment.source}: no agent has `writers`. Give one some, as in `writers: [mlflow]`.")
    require_variables_of({"writers": plan.writers}, plan.experiment)
    failures = []
    with writing_to(plan):
        chosen = [ended for ended in ended_runs(plan) if is_chosen(ended.run, arguments)]
        if not chosen:
            raise UserError(
                "No run that has ended and has `writers` fits that choice. `seedbed status` lists the runs."
            )
        for call, runs in by_writer(chosen, lambda run: run.writers):
            name, _ = split_call(call)
            send = send_to_tracker if name in TRACKERS else send_to_own_writer
            report = send(call, runs, arguments.again)
            if report.offline:
                print(f"{name}: {offline_message(report)}", flush=True)
            elif report.sent or report.had:
                print(f"{name}: sent {run_count_text(len(report.sent))}; it had {len(report.had)} already.", flush=True)
            if report.missing(runs):
                failures.append(missing_runs_message(name, runs, report))
    if unscored := [ended.run.name for ended in chosen if ended.awaits_score]:
        warn(
            f"The tables have no score for {truncated_list(unscored)} yet. Run snakemake, and then push again to "
            "send it."
        )
    if failures:
        hint = "Fix that and run the same command, or leave those runs out with --env, --agent or --seed."
        raise UserError("\n".join([*failures, hint]))
