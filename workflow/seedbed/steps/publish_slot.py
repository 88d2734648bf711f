"""The publish_slot step: what merge_events, export_csv and evaluate do, for a run that a decision has asked for."""

from seedbed.errors import UserError
from seedbed.files import write_file
from seedbed.plan.jobs import PublishSlot, RunJobs
from seedbed.steps.decide import filled_slot
from seedbed.steps.evaluate import evaluate
from seedbed.steps.export_csv import export_csv
from seedbed.steps.merge_and_export import succeeds
from seedbed.steps.merge_events import merge_events


def publish_slot(job: PublishSlot) -> None:
    """Leaves the stamps and logs that the run's own jobs would, so the next command takes it for any other."""
    filled = filled_slot(job)
    if run := filled and filled.as_trained_run():
        jobs = RunJobs.of(job.folder, job.decider.store, run)
        assert jobs.evaluate is not None
        is_done = jobs.merge.is_done() and jobs.merge.export().is_done() and jobs.evaluate.is_done()
        if not is_done and not (
            succeeds(merge_events, jobs.merge)
            and succeeds(export_csv, jobs.merge.export())
            and succeeds(evaluate, jobs.evaluate)
        ):
            raise UserError(f"{run.name.key} failed, as said above.")
    write_file(job.output, b"")
