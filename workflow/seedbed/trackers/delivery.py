"""The process that sends ended runs to one tracker. It is a process so that a client that hangs can be ended."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import field

from seedbed.config.spec import Call
from seedbed.config.trackers import tracker_settings
from seedbed.records import Record, write_record
from seedbed.steps.processes import die_with_parent
from seedbed.store.fingerprint import digest
from seedbed.store.tracking import Receipt
from seedbed.trackers.ended_runs import EndedRun
from seedbed.trackers.tracker import Tracker, cause_of, connect

# One bad run must not hold back the others, and a tracker that is down must not be tried for each.
_MOST_FAILURES_IN_A_ROW = 2
# Loading a client and making MLflow's database take time that is not spent waiting.
_SECONDS_TO_CONNECT = 60.0
_SLOWEST_POINTS_A_SECOND = 500


class Delivery(Record, frozen=True):
    tracker: Call
    runs: list[EndedRun]
    # Whether to ask the tracker what it has, whatever the receipts say.
    again: bool
    # Gets the Tally.
    tally_file: str


class Tally(Record, frozen=True):
    """How far one writer has come with its runs. Those in neither list have not been sent."""

    sent: list[str] = field(default_factory=list)
    had: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def final_digest(run: EndedRun) -> str:
    return digest(run.final)


def deliver(job: Delivery) -> None:
    """Sends each run that the tracker lacks, wholly or in part. A failure goes into the tally."""
    die_with_parent()
    courier = _Courier(job)
    try:
        with courier.within(_SECONDS_TO_CONNECT):
            tracker = connect(job.tracker)
    except Exception as error:
        courier.tally.failures.append(cause_of(error))
    else:
        courier.send_all(tracker)
    courier.leave()


class _Courier:
    def __init__(self, job: Delivery) -> None:
        self.job = job
        self.tally = Tally()
        self._timeout = tracker_settings(job.tracker).timeout

    def send_all(self, tracker: Tracker) -> None:
        failures_in_a_row = 0
        for run in self.job.runs:
            try:
                self._send(tracker, run)
                failures_in_a_row = 0
            except Exception as error:
                self.tally.failures.append(f"{run.run.name}: {cause_of(error)}")
                failures_in_a_row += 1
            if failures_in_a_row == _MOST_FAILURES_IN_A_ROW:
                return

    def _send(self, tracker: Tracker, run: EndedRun) -> None:
        file = run.receipt(self.job.tracker)
        # As a digest, since an address may hold a password.
        receipt = Receipt(destination=digest(tracker.destination), final=final_digest(run))
        if file.read() == receipt and not self.job.again:
            self.tally.had.append(run.run.name)
            return
        rows = run.rows()
        with self.within(self._timeout):
            tracker.open(run.run)
        with self.within(self._timeout + sum(len(row.values) for row in rows) / _SLOWEST_POINTS_A_SECOND):
            tracker.add(rows)
            tracker.close(run.status, run.steps, run.final)
        file.write(receipt)
        self.tally.sent.append(run.run.name)

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Ends the process if the block takes longer. An exception would be caught by the clients' retries."""

        def give_up() -> None:
            self.tally.failures.append(f"no answer within {seconds:.0f} s")
            self.leave()

        timer = threading.Timer(seconds, give_up)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def leave(self) -> None:
        """Skips the exit handlers, in which W&B would wait for a run that has failed."""
        write_record(Path(self.job.tally_file), self.tally)
        sys.stderr.flush()
        os._exit(0)
