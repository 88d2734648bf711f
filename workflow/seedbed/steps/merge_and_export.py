"""The merge_and_export step: both steps for several runs, with the stamps and logs that their own jobs would leave."""

from collections.abc import Callable
from typing import TypeVar

from seedbed.console import copying_output, print_error
from seedbed.errors import UserError, truncated_list
from seedbed.files import write_file
from seedbed.plan.jobs import MergeAndExport, PublishingJob
from seedbed.steps.export_csv import export_csv
from seedbed.steps.merge_events import merge_events

J = TypeVar("J", bound=PublishingJob)


def merge_and_export(job: MergeAndExport) -> None:
    """Publishes each of the batch's runs. One that fails stops no other."""
    failed = []
    for merge in job.merges:
        if not (succeeds(merge_events, merge) and succeeds(export_csv, merge.export())):
            failed.append(merge.key)
    if failed:
        raise UserError(f"{truncated_list(failed)} failed, as said above. The batch's other runs are done.")
    write_file(job.output, b"")


def succeeds(step: Callable[[J], object], job: J) -> bool:
    """Does a job in this process, with its own log. An error is printed, not raised."""
    log = job.layout.log(job.rule, job.key)
    log.unlink(missing_ok=True)
    with copying_output(log):
        try:
            step(job)
        except Exception as error:
            print_error(error)
            return False
    return True
