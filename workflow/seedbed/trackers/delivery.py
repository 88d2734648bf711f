"""The process that sends ended runs to one tracker. It is a process so that a client that hangs can be ended."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from msgspec import field
from msgspec.structs import replace

from seedbed.config.fingerprint import digest
from seedbed.config.schema.trackers import present_settings
from seedbed.config.spec import Call
from seedbed.masking import mask
from seedbed.process.calls import exit_with
from seedbed.process.descendants import die_with_parent
from seedbed.records import Record
from seedbed.store.tracking import Receipt
from seedbed.trackers.ended_runs import EndedRun
from seedbed.trackers.errors import RefusedError
from seedbed.trackers.tracker import Tracker, cause_of, connect

# Loading a client and making MLflow's database take time that is not spent waiting.
_SECONDS_TO_CONNECT = 60.0
_SLOWEST_POINTS_A_SECOND = 500


class Delivery(Record, frozen=True):
    tracker: Call
    runs: list[EndedRun]
    # Whether to ask the tracker what it has, whatever the receipts say.
    again: bool


class DeliveryReport(Record, frozen=True):
    """How far one writer has come with its runs, by their names. A run that is not named has not been tried."""

    sent: list[str] = field(default_factory=list)
    had: list[str] = field(default_factory=list)
    # In a folder of an offline client, from this command or an earlier one.
    offline: list[str] = field(default_factory=list)
    # The cause for each run that failed.
    failed: dict[str, str] = field(default_factory=dict)
    # The failure after which the others were not tried.
    stopped_by: str | None = None

    def missing(self, runs: list[EndedRun]) -> list[str]:
        """The runs that the writer has not got."""
        got = {*self.sent, *self.had, *self.offline}
        return [run.run.name for run in runs if run.run.name not in got]


def final_digest(run: EndedRun) -> str:
    return digest(run.final)


def deliver(job: Delivery) -> DeliveryReport:
    """Sends each run that the tracker lacks, wholly or in part, up to the first that fails without being refused."""
    die_with_parent()
    sender = _Sender(job)
    try:
        with sender.within(_SECONDS_TO_CONNECT):
            tracker = connect(job.tracker)
        sender.send_all(tracker)
    except Exception as error:
        sender.leave(cause_of(error, job.tracker))
    sender.leave(None)


class _Sender:
    def __init__(self, job: Delivery) -> None:
        self.job = job
        self.report = DeliveryReport()
        self._current_run: EndedRun | None = None

    def send_all(self, tracker: Tracker) -> None:
        timeout = present_settings(self.job.tracker).timeout
        for run in self.job.runs:
            self._current_run = run
            try:
                self._send(tracker, run, timeout)
            except RefusedError as error:
                self.report.failed[run.run.name] = cause_of(error, self.job.tracker)

    def _send(self, tracker: Tracker, run: EndedRun, timeout: float) -> None:
        file = run.receipt(self.job.tracker, offline=not tracker.is_online)
        receipt = Receipt(destination=digest(mask(tracker.destination)), final=final_digest(run))
        if file.read() == receipt and tracker.may_have(run.run) and not self.job.again:
            (self.report.had if tracker.is_online else self.report.offline).append(run.run.name)
            return
        file.delete()  # If this fails, the tracker may no longer have what the receipt says.
        rows = run.rows()
        with self.within(timeout):
            tracker.open(run.run)
        with self.within(timeout + sum(len(row.values) for row in rows) / _SLOWEST_POINTS_A_SECOND):
            tracker.add(rows)
            tracker.close(run.status, run.steps, run.final)
        file.write(receipt)
        (self.report.sent if tracker.is_online else self.report.offline).append(run.run.name)

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Ends the process if the block takes longer. An exception would be caught by the clients' retries."""
        timer = threading.Timer(seconds, self.leave, [f"no answer within {seconds:.0f} s"])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def leave(self, failure: str | None) -> NoReturn:
        """Skips the exit handlers, in which W&B would wait for a run that has failed."""
        if failure and self._current_run:
            self.report.failed[self._current_run.run.name] = failure
        exit_with(replace(self.report, stopped_by=failure))
