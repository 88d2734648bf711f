"""`seedbed retrain`."""

import shutil
from argparse import Namespace

from seedbed.cli.experiment import chosen_runs, experiment_of
from seedbed.errors import UserError
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.plan.runs import TrainedRun
from seedbed.results.last_copies import set_aside
from seedbed.results.lock import experiment_lock
from seedbed.results.record import published_copy
from seedbed.store.result import REVISION


def retrain(arguments: Namespace) -> None:
    """Takes ended runs out of the store, so that the next `snakemake` trains them. Their results are set aside."""
    if not (arguments.env or arguments.agent or arguments.seed or arguments.old):
        raise UserError("Say which runs to train again, with --env, --agent, --seed or --old.")
    plan = plan_experiment(experiment_of(arguments))
    with experiment_lock(plan.layout, plan.digest()):
        chosen = {run.source.folder for run in chosen_runs(plan, arguments) if _is_wanted(plan, run, arguments.old)}
        if not chosen:
            raise UserError("No run that has ended fits that choice. `seedbed status` lists the runs.")
        # Agents with the same settings share a stored run.
        runs = [run for run in plan.trained_so_far() if run.source.folder in chosen]
        for run in runs:
            folder = plan.layout.run(run.name.key)
            if published_copy(folder, run.stored.fingerprint):
                set_aside(plan.layout, folder, "the run is to train again")
            shutil.rmtree(plan.layout.run_work(run.name.key), ignore_errors=True)
            if run.stored.folder.exists():
                with run.stored.locked():
                    run.stored.delete()
    print(f"The next snakemake trains {len(chosen)} runs again.")


def _is_wanted(plan: Plan, run: TrainedRun, only_old: bool) -> bool:
    outcome = run.stored.result() or published_copy(plan.layout.run(run.name.key), run.stored.fingerprint)
    return outcome is not None and (outcome.revision < REVISION or not only_old)
