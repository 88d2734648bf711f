"""The step that trains the run which a decision has put into a slot."""

from contextlib import suppress

from seedbed.console import copying_output
from seedbed.errors import UserError
from seedbed.plan.jobs import TrainSlot
from seedbed.results.commands import commands_snapshot
from seedbed.steps.attempts import run_heavy_job
from seedbed.steps.decide import filled_slot
from seedbed.steps.train import train_to_the_end
from seedbed.store.run import LOG, StoredRun
from seedbed.store.usage import Registration


def train_slot(job: TrainSlot, on_cluster: bool = False, supervised: bool = False) -> None:
    """Trains the slot's run. A slot that its decision left empty trains nothing."""

    def work() -> None:
        filled = filled_slot(job)
        if filled and not filled.has_ended():
            store = filled.run.folder.parent
            Registration.of(store, job.layout.folder).add(filled.run.fingerprint)
            run = StoredRun.create(store, filled.spec, filled.slot.options, commands_snapshot(job.layout))
            run.link_logs(filled.slot.live)
            _train_with_log(run, on_cluster, supervised)

    def progress() -> int:
        try:
            filled = filled_slot(job)
        except UserError:  # `work` meets it too, and counts as an attempt.
            return 0
        return filled.run.checkpoint_step() if filled else 0

    run_heavy_job(job.output, on_cluster, work, progress)


def _train_with_log(run: StoredRun, on_cluster: bool, supervised: bool) -> None:
    log = run.folder / LOG
    try:
        with copying_output(log):
            train_to_the_end(run, on_cluster, supervised)
    except UserError as error:
        # The job prints it later, when its output no longer goes to the run's log.
        with suppress(OSError), log.open("a", encoding="utf-8") as file:
            print(f"Error: {error}", file=file)
        raise
