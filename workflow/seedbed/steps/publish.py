"""Does several small jobs in one process, with the stamps and logs that each would leave alone."""

from collections.abc import Callable, Iterable
from typing import Any

from seedbed.console import copying_output, print_error
from seedbed.errors import UserError, truncated_list
from seedbed.files import write_file
from seedbed.plan.jobs import (
    BatchMember,
    Evaluate,
    ExportCsv,
    ExportGame,
    MergeEvents,
    PublishBatch,
    PublishSlot,
    ResolveConfig,
    RunJobs,
)
from seedbed.selfplay.steps.export_game import export_game
from seedbed.steps.decide import filled_slot
from seedbed.steps.evaluate import evaluate
from seedbed.steps.export_csv import export_csv
from seedbed.steps.merge_events import merge_events
from seedbed.steps.resolve_config import resolve_config
from seedbed.store.run import RestartError

_STEPS: dict[str, Callable[[Any], object]] = {
    ResolveConfig.rule: resolve_config,
    MergeEvents.rule: merge_events,
    ExportCsv.rule: export_csv,
    Evaluate.rule: evaluate,
    ExportGame.rule: export_game,
}


def publish(jobs: Iterable[BatchMember]) -> None:
    """Does the jobs in turn. A run or a game that fails stops no other, and is named in an error at the end."""
    failed: list[str] = []
    for job in jobs:
        if job.key in failed:
            continue
        job.log.unlink(missing_ok=True)
        with copying_output(job.log):
            try:
                _STEPS[job.rule](job)
            except RestartError:
                raise
            except Exception as error:
                print_error(error)
                failed.append(job.key)
    if failed:
        raise UserError(f"{truncated_list(failed)} failed, as said above.")


def publish_batch(job: PublishBatch) -> None:
    publish(job.jobs)
    write_file(job.output, b"")


def publish_slot(job: PublishSlot) -> None:
    """Publishes the run that a decision has put into the slot. The next command takes it for any other run."""
    filled = filled_slot(job)
    if run := filled and filled.as_trained_run():
        jobs = RunJobs.of(job.folder, job.decider.store, run).in_order()
        if not all(each.is_done() for each in jobs):
            publish(jobs)
    write_file(job.output, b"")
