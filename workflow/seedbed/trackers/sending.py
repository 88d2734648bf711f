"""Sends ended runs to their writers: for `seedbed push`, and at the end of `snakemake`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from seedbed.config.schema.trackers import own_writers, trackers_among
from seedbed.config.spec import Call, split_call
from seedbed.console import notice, warn
from seedbed.errors import truncated_list
from seedbed.failures import FailedError
from seedbed.plan.plan import Plan
from seedbed.process.calls import in_new_process
from seedbed.runners.own_writer import OwnWriter
from seedbed.store.tracking import Receipt, StepRange
from seedbed.trackers.delivery import Delivery, DeliveryReport, deliver, final_digest
from seedbed.trackers.ended_runs import EndedRun, ended_runs
from seedbed.trackers.rows import with_spreads_folded
from seedbed.trackers.tracker import cause_of

# A tracker that is down must not be waited for with each run. A run that it refuses does not count.
_MOST_FAILURES_IN_A_ROW = 2
_MOST_RUNS_NAMED = 50


def complete_tracked_runs(plan: Plan) -> None:
    """Gives each tracker the final metrics of the runs that trained with it, and any points that it has missed.

    A writer of the user's gets the steps that another experiment trained in this one's place.
    """
    ended = ended_runs(plan)
    for call, runs in by_writer(ended, _own_writers_left_behind):
        report = send_to_own_writer(call, runs, again=False)
        if report.missing(runs):
            warn(missing_runs_message(split_call(call)[0], runs, report, "`seedbed push` sends what is missing."))
    for tracker, runs in by_writer(ended, _trackers_to_complete):
        name, _ = split_call(tracker)
        notice(f"Handing {run_count_text(len(runs))} to {name}.")
        report = send_to_tracker(tracker, runs, again=False)
        if report.offline:
            notice(f"{name} {offline_message(report)}")
        if report.missing(runs):
            warn(missing_runs_message(name, runs, report, "`seedbed push` sends what is missing."))


def _own_writers_left_behind(run: EndedRun) -> list[Call]:
    asked_for = [call for call in own_writers(run.writers) if call in run.live_writers]
    return [call for call in asked_for if not run.receipt(call).exists() or run.receipt(call).read().is_left_behind]


def _trackers_to_complete(run: EndedRun) -> list[Call]:
    live = {split_call(call)[0] for call in run.live_writers}
    trackers = [call for call in trackers_among(run.writers) if split_call(call)[0] in live]
    final = final_digest(run)
    return [call for call in trackers if all(run.receipt(call, each).read().final != final for each in (False, True))]


def by_writer(runs: list[EndedRun], writers_of: Callable[[EndedRun], list[Call]]) -> list[tuple[Call, list[EndedRun]]]:
    """Groups runs by writer.

    :param writers_of: returns the writers that a run is to be sent to.
    """
    groups: dict[str, tuple[Call, list[EndedRun]]] = {}
    for run in runs:
        for call in writers_of(run):
            groups.setdefault(repr(call), (call, []))[1].append(run)
    return list(groups.values())


def run_count_text(runs: int) -> str:
    return "1 run" if runs == 1 else f"{runs} runs"


def offline_message(report: DeliveryReport) -> str:
    return (
        f"is offline, and only wrote {run_count_text(len(report.offline))} to its folder. To upload, run "
        "`wandb sync`, or `seedbed push` once it is online."
    )


def missing_runs_message(writer: str, runs: list[EndedRun], report: DeliveryReport, hint: str = "") -> str:
    """Says how many runs a writer has not got, and then which of them for what cause.

    :param hint: a sentence on what to do, which ends the first line.
    """
    missing = report.missing(runs)
    by_cause: dict[str, list[str]] = {}
    for name in missing:
        by_cause.setdefault(report.failed.get(name, "not tried"), []).append(name)
    cause = report.stopped_by or report.failed[missing[0]]
    lines = [f"  {truncated_list(names, _MOST_RUNS_NAMED)}: {cause}" for cause, names in by_cause.items()]
    return "\n".join([f"{writer} did not take {run_count_text(len(missing))} ({cause}). {hint}".rstrip(), *lines])


def send_to_tracker(tracker: Call, runs: list[EndedRun], again: bool) -> DeliveryReport:
    """Sends runs to W&B or MLflow. After a run that hangs or breaks the client, a new client goes on.

    :param again: also sends the runs that it is known to have.
    """
    total = DeliveryReport()
    failures_in_a_row = 0
    while runs:
        report = _deliver(tracker, runs, again)
        total = DeliveryReport(
            total.sent + report.sent,
            total.had + report.had,
            total.offline + report.offline,
            total.failed | report.failed,
        )
        failures_in_a_row = 1 if report.sent else failures_in_a_row + 1
        if report.stopped_by and (not report.failed or failures_in_a_row == _MOST_FAILURES_IN_A_ROW):
            return replace(total, stopped_by=report.stopped_by)
        untried = set(report.missing(runs)) - set(report.failed)
        runs = [run for run in runs if run.run.name in untried]
    return total


def _deliver(tracker: Call, runs: list[EndedRun], again: bool) -> DeliveryReport:
    try:
        return in_new_process(partial(deliver, Delivery(tracker, runs, again)))
    except FailedError as error:
        return DeliveryReport(stopped_by=error.cause)


def send_to_own_writer(call: Call, runs: list[EndedRun], again: bool) -> DeliveryReport:
    """Replays runs to a writer of the user's.

    :param again: also sends the steps that it has seen.
    """
    report = DeliveryReport()
    for run in runs:
        try:
            was_sent = _replay(call, run, again)
        except Exception as error:
            report.failed[run.run.name] = cause_of(error, call)
        else:
            (report.sent if was_sent else report.had).append(run.run.name)
    return report


def _replay(call: Call, run: EndedRun, again: bool) -> bool:
    """Gives a writer of the user's the steps that it has not seen, and says whether there were any."""
    writer = OwnWriter(call, run.run, Path(run.store))
    whole = Receipt([StepRange(0)])
    receipt = Receipt() if again else writer.receipt.read()
    if receipt == whole:
        return False
    rows = [row for row in run.rows() if not receipt.has(row.step)]
    if not rows:
        return False
    writer.build()
    writer.start(max(rows[0].step - 1, 0), run.final)
    for row in rows:
        try:
            writer.write(row.step, with_spreads_folded(row))
        except BaseException:
            writer.receipt.write(Receipt([*receipt.seen, StepRange(0, row.step - 1)]))
            with suppress(Exception):
                writer.close()
            raise
    writer.close()
    writer.receipt.write(whole)
    return True
