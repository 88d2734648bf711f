"""The step that trains the run which a decision has put into a slot."""

from contextlib import suppress

from seedbed.console import copying_output
from seedbed.errors import UserError
from seedbed.plan.decisions import FilledSlot
from seedbed.plan.jobs import TrainSlot
from seedbed.results.commands import commands_snapshot
from seedbed.steps.attempts import run_heavy_job
from seedbed.steps.decide import filled_slot
from seedbed.steps.train import train_to_the_end
from seedbed.store.run import LOG, PausedError, StoredRun
from seedbed.store.usage import Registration


def train_slot(job: TrainSlot, on_cluster: bool = False, supervised: bool = False) -> None:
    """Trains the slot's run. A slot that its decision left empty trains nothing."""

    def work() -> None:
        filled = filled_slot(job)
        if filled and filled.needs_training():
            store = filled.run.folder.parent
            Registration.of(store, job.layout.folder).add(filled.run.fingerprint)
            run = StoredRun.create(store, filled.spec, filled.options, commands_snapshot(job.layout))
            run.link_logs(filled.slot.live)
            _train_as_far_as_asked(filled, on_cluster, supervised)

    def progress() -> int:
        try:
            filled = filled_slot(job)
        except UserError:  # `work` meets it too, and counts as an attempt.
            return 0
        return filled.run.checkpoint_step() if filled else 0

    run_heavy_job(job.output, on_cluster, work, progress)


def _train_as_far_as_asked(filled: FilledSlot, on_cluster: bool, supervised: bool) -> None:
    label = filled.run.label()
    try:
        _train_with_log(filled.run, on_cluster, supervised, filled.filling.cut_at)
    except PausedError:
        if not filled.has_reached_its_end():
            raise
        print(f"{label}: reached the search's cut at step {filled.run.checkpoint_step():,}", flush=True)
    except UserError:
        cause = filled.crash()
        if not cause:
            raise
        print(f"{label}: crashed, and so ranks last: {cause}", flush=True)


def _train_with_log(run: StoredRun, on_cluster: bool, supervised: bool, cut_at: int | None) -> None:
    log = run.folder / LOG
    try:
        with copying_output(log):
            train_to_the_end(run, on_cluster, supervised, cut_at)
    except UserError as error:
        # The job prints it later, when its output no longer goes to the run's log.
        with suppress(OSError), log.open("a", encoding="utf-8") as file:
            print(f"Error: {error}", file=file)
        raise
