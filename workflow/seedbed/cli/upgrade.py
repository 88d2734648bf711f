"""`seedbed upgrade`."""

from argparse import Namespace
from pathlib import Path

import seedbed
from seedbed.cli.experiment import experiment_of
from seedbed.errors import UserError, truncated_list
from seedbed.files import write_file
from seedbed.migrations.defaults import changed_defaults
from seedbed.migrations.init_files import renewed_files
from seedbed.migrations.on_open import migrated_and_locked
from seedbed.migrations.run_groups import SuspectRunPolicy
from seedbed.plan.plan import plan_experiment
from seedbed.results.folder import require_own_folder


def upgrade(arguments: Namespace) -> None:
    """Brings the folder, the results and the store to this release. With changed defaults, it needs --yes."""
    plan = plan_experiment(experiment_of(arguments))
    require_own_folder(plan.layout)
    changes = changed_defaults(plan)
    if changes and not arguments.yes:
        raise UserError(f"{changes.describe()}\nTo take the new defaults and train again, add --yes.")
    for file, content in renewed_files(Path()).items():
        mode = file.stat().st_mode
        write_file(file.resolve(), content)
        file.chmod(mode)
        print(f"Renewed {file}")
    if plan.layout.folder.exists() or plan.experiment.store.exists():
        with migrated_and_locked(plan, _suspect_run_policy(arguments)):
            pass
    if changes:
        print(f"Took the new defaults, so the next snakemake trains {truncated_list(changes.replaced, 3)} again.")
        print("The earlier runs stay in the store until `seedbed clean`.")
    print(f"This experiment is ready for Seedbed {seedbed.__version__}.")


def _suspect_run_policy(arguments: Namespace) -> SuspectRunPolicy:
    if arguments.keep_runs:
        return SuspectRunPolicy.KEEP_RUNS
    return SuspectRunPolicy.TRAIN_AGAIN if arguments.yes else SuspectRunPolicy.REFUSE
