"""Bounds how often a cluster job is submitted again.

Snakemake retries every failure alike. So a job that gives up must end well, and let the next local job fail.
"""

from collections.abc import Callable
from pathlib import Path

from seedbed.console import print_error
from seedbed.failures import GiveUpError
from seedbed.files import write_file
from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.store.run import PausedError, RestartError, UnfinishedError

_MOST_ATTEMPTS_WITHOUT_PROGRESS = 3


class Attempts(Record, frozen=True):
    """The submissions of one job within one command."""

    started: int = 0
    # The farthest that the work was when one started, and how many in a row started no farther.
    progress: int | None = None
    stalled: int = 0


def attempts_file(marker: Path) -> Path:
    """Where the attempts of the job with this output are counted."""
    return marker.with_suffix(".attempts")


def read_attempts(marker: Path) -> Attempts:
    """How often a job has started within this command.

    :param marker: the job's output file, beside which its attempts are counted.
    """
    return read_record_if_intact(attempts_file(marker), Attempts) or Attempts()


def discount_attempt(marker: Path) -> None:
    """Keeps the last attempt, which was preempted, from counting as one that made no progress."""
    before = read_attempts(marker)
    write_record(attempts_file(marker), Attempts(before.started, before.progress, max(0, before.stalled - 1)))


def run_heavy_job(marker: Path, on_cluster: bool, work: Callable[[], None], progress: Callable[[], int]) -> None:
    """Does a job's work, and writes its marker.

    :param marker: the job's output file, beside which its attempts are counted.
    :param on_cluster: gives up after several attempts without progress, and writes the marker then too.
    :param progress: returns a number that grows as the work goes on, such as the step of the last checkpoint.
    """
    try:
        if on_cluster:
            _attempt(marker, work, progress())
        else:
            work()
    except UnfinishedError:
        if not on_cluster:
            raise
        # A job before this one has given up, and has said why.
    write_file(marker, b"")


def _attempt(marker: Path, work: Callable[[], None], progress: int) -> None:
    before = read_attempts(marker)
    stalled = 1
    # A script that begins again in each job gets a little more or less far each time.
    if before.progress is not None and progress <= before.progress:
        progress, stalled = before.progress, before.stalled + 1
    write_record(attempts_file(marker), Attempts(before.started + 1, progress, stalled))
    if stalled > _MOST_ATTEMPTS_WITHOUT_PROGRESS:
        return
    try:
        work()
    except GiveUpError as error:
        print_error(error)
    except Exception as error:
        if isinstance(error, PausedError | RestartError) or stalled < _MOST_ATTEMPTS_WITHOUT_PROGRESS:
            raise
        print_error(error)
