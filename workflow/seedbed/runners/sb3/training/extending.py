"""Extends a finished run to a larger budget, by copying its last checkpoint."""

import shutil

from seedbed.files import copy_file
from seedbed.runners.sb3.files import copy_model, missing_steps, saved_steps, step_model
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.store.checkpoints import SavedCheckpoint, prune_checkpoints
from seedbed.store.run import StoredRun
from seedbed.store.state import StateRecord

_AFRESH = "Started afresh, not from the same run with a smaller budget"


class Extension(StateRecord, frozen=True):
    file_name = "adopted.json"

    # Of the checkpoint that the run took from a smaller budget.
    step: int | None = None
    # Why it must not take that again.
    given_up: str | None = None


def extend_shorter_run(run: StoredRun) -> str | None:
    """Takes the last checkpoint of this run at a smaller budget, if it can. Says what it did."""
    spec, extension = Sb3Spec.of(run.spec()), run.read(Extension)
    if extension and extension.given_up:
        return f"{_AFRESH}: {extension.given_up}."
    shorter = [other for other in run.with_other_budgets() if _budget(other) < _budget(run)]
    shorter = [other for other in shorter if not other.require_result().wrong_tags]
    if not shorter:
        return None
    if reason := spec.why_budget_matters():
        return f"{_AFRESH}: {reason}."
    reason = "that has no checkpoint"
    intervals = run.save_intervals()
    for other in sorted(shorter, key=_budget, reverse=True):
        with other.locked():
            for saved in other.usable_checkpoints(lambda message: None):
                if not any(missing_steps(other.folder, every, spec.n_envs, saved.step) for every in intervals):
                    _copy(other, saved, run)
                    return f"Continued from step {saved.step} of the same run with a smaller budget."
                reason = "that lacks the policies that save_every asks for"
    return f"{_AFRESH}: {reason}."


def is_of_shorter_run(run: StoredRun, saved: SavedCheckpoint) -> bool:
    return run.read(Extension) == Extension(step=saved.step)


def give_up_extending(run: StoredRun, reason: str) -> None:
    """Deletes what the run took from a smaller budget, and keeps it from taking that again."""
    prune_checkpoints(run.checkpoints, keep=0)
    shutil.rmtree(run.segments)
    run.write(Extension(given_up=reason))


def _budget(run: StoredRun) -> int:
    return run.spec().steps or 0


def _copy(shorter: StoredRun, saved: SavedCheckpoint, run: StoredRun) -> None:
    """The checkpoint comes last, so that it is never there without its logs."""
    run.write(Extension(step=saved.step))
    run.record_imported(shorter.imported_so_far())
    for path in shorter.segments.iterdir():
        copy_file(path, run.segments / path.name, durable=True)
    for step in saved_steps(shorter.folder):
        copy_model(step_model(shorter.folder, step), step_model(run.folder, step), durable=True)
    copy_file(saved.path, run.checkpoints / saved.path.name, durable=True)
