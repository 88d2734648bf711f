"""Removes ended runs from the store, so that they train again."""

import shutil
from collections.abc import Iterable

from seedbed.plan.plan import Plan
from seedbed.plan.runs import TrainedRun
from seedbed.results.manifests import move_to_replaced
from seedbed.results.record import published_copy


def remove_runs(plan: Plan, runs: Iterable[TrainedRun]) -> int:
    """Their folders in the results move to `replaced/`. Gives the number of stored runs, which agents may share."""
    chosen = {run.source.folder for run in runs}
    for run in [run for run in plan.trained_so_far() if run.source.folder in chosen]:
        folder = plan.layout.run(run.name.key)
        if published_copy(folder, run.stored.fingerprint):
            move_to_replaced(plan.layout, folder, "holds a run that is to train again")
        shutil.rmtree(plan.layout.run_work(run.name.key), ignore_errors=True)
        if run.stored.folder.exists():
            with run.stored.locked():
                run.stored.delete()
    return len(chosen)
