"""The step that trains the run which a decision has put into a slot."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from seedbed.console import copying_output, info
from seedbed.errors import UserError
from seedbed.plan.decisions import FilledSlot
from seedbed.plan.jobs import TrainSlot
from seedbed.results.commands import commands_snapshot
from seedbed.results.live import link_logs
from seedbed.runners.interface import Restore
from seedbed.steps.attempts import run_heavy_job
from seedbed.steps.decide import filled_slot
from seedbed.steps.train import train_to_the_end
from seedbed.store.run import LOG, PausedError, StoredRun
from seedbed.store.usage import Registration


def train_slot(
    job: TrainSlot, on_cluster: bool = False, supervised: bool = False, restore: Restore | None = None
) -> None:
    """Trains the slot's run. A slot that its decision left empty trains nothing."""

    def work() -> None:
        filled = filled_slot(job)
        if filled and filled.needs_training():
            store = filled.run.folder.parent
            Registration.of(store, job.layout.folder).add(filled.run.fingerprint)
            run = StoredRun.create(store, filled.spec, filled.options, commands_snapshot(job.layout))
            link_logs(job.layout, run, filled.slot.live)
            train = partial(train_to_the_end, run, on_cluster, supervised, restore, filled.assignment.cut_at)
            _train_as_far_as_asked(filled, run.label(), train)

    def progress() -> int:
        try:
            filled = filled_slot(job)
        except UserError:  # `work` meets it too, and counts as an attempt.
            return 0
        return filled.run.resume_step() if filled else 0

    run_heavy_job(job.output, on_cluster, work, progress)


def _train_as_far_as_asked(filled: FilledSlot, label: str, train: Callable[[], None]) -> None:
    try:
        _train_with_log(filled.run.folder / LOG, train)
    except PausedError:
        if not filled.has_reached_its_end():
            raise
        info(f"{label}: reached the search's cut at step {filled.run.checkpoint_step() or filled.assignment.cut_at:,}")
    except UserError:
        cause = filled.crash()
        if not cause:
            raise
        info(f"{label}: crashed, and so ranks last: {cause}")


def _train_with_log(log: Path, train: Callable[[], None]) -> None:
    try:
        with copying_output(log):
            train()
    except UserError as error:
        # The job prints it later, when its output no longer goes to the run's log.
        with suppress(OSError), log.open("a", encoding="utf-8") as file:
            file.write(f"Error: {error}\n")
        raise
