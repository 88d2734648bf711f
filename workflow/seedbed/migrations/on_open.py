"""What each command does before it touches a store or an experiment's results."""

from collections.abc import Iterator
from contextlib import contextmanager

from seedbed.config.experiment import Experiment
from seedbed.errors import UserError
from seedbed.files import override_json_reads
from seedbed.migrations import results, store
from seedbed.migrations.defaults import changed_defaults
from seedbed.migrations.run_groups import SuspectRunPolicy
from seedbed.migrations.runs import migrate_runs
from seedbed.plan.plan import Plan
from seedbed.results.folder import require_own_folder, write_format
from seedbed.results.layout import Layout
from seedbed.results.lock import experiment_lock


def read_as_migrated(experiment: Experiment) -> None:
    """Lets this process read older folders as if they had been migrated. It writes nothing."""
    layout = Layout(experiment.folder)
    override_json_reads({})
    override_json_reads(store.migrated_records(experiment.store) | results.migrated_records(layout, experiment.store))


def require_compatible(plan: Plan) -> None:
    """Refuses a folder of others' files, and a release whose defaults would replace the experiment's runs."""
    require_own_folder(plan.layout)
    if changes := changed_defaults(plan):
        raise UserError(f"{changes.describe()}\nTo take the new defaults and train again, run `seedbed upgrade --yes`.")


@contextmanager
def migrated_and_locked(plan: Plan, on_suspect: SuspectRunPolicy = SuspectRunPolicy.REFUSE) -> Iterator[None]:
    """Locks and migrates the experiment for a command that writes.

    Call `require_compatible` first, unless the user takes the new defaults.
    """
    with experiment_lock(plan.layout, plan.digest()):
        override_json_reads({})
        store.migrate_store(plan.experiment.store)
        results.migrate_results(plan.layout, plan.experiment.store)
        write_format(plan.layout)
        migrate_runs(plan, on_suspect)
        yield
