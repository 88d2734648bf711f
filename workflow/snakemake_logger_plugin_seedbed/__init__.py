"""`--logger seedbed`: prints what Snakemake would, until a command of Seedbed's shows its jobs in its own way.

Every `snakemake` command imports this package, so it does not import Seedbed.
"""

from __future__ import annotations

import logging
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import snakemake
from snakemake.logging import ColorizingTextHandler, logger
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

if TYPE_CHECKING:
    from seedbed.terminal.progress import CommandProgress

# The progress view tells all this.
_BOOKKEEPING = (
    LogEvent.WORKFLOW_STARTED,
    LogEvent.RESOURCES_INFO,
    LogEvent.RUN_INFO,
    LogEvent.JOB_STARTED,
    LogEvent.PROGRESS,
)
# The paths of Snakemake's plugins start with this too.
_SNAKEMAKE = str(Path(snakemake.__file__).parent)
# These functions of Snakemake's warn of what is usual with `update` outputs: that they exist, or are put back.
_HANDLING_OUTPUTS = ("prepare", "postprocess", "restore_output")
_MOST_SECONDS_TO_CATCH_UP = 30


class LogHandler(LogHandlerBase):
    """Snakemake gives it the usual filter and formatter, and calls it from a thread of its own."""

    writes_to_stream = True
    writes_to_file = False
    has_filter = False
    has_formatter = False
    needs_rulegraph = False

    def __post_init__(self) -> None:
        settings = self.common_settings
        self._terminal = ColorizingTextHandler(settings.nocolor, sys.stdout if settings.stdout else sys.stderr)
        # Once it is set, it gets the events of Seedbed's jobs.
        self.progress: CommandProgress | None = None
        self._users_jobs: set[int] = set()
        # By thread: an exception that waits for the event that names its job.
        self._exceptions: dict[int, logging.LogRecord] = {}
        self._has_caught_up = threading.Event()

    def catch_up(self) -> None:
        """Waits until all that has been logged is printed."""
        self._has_caught_up.clear()
        logger.info("No job is left.", extra={"is_seedbeds_marker": True})
        self._has_caught_up.wait(_MOST_SECONDS_TO_CATCH_UP)

    def handle(self, record: logging.LogRecord) -> bool:
        try:
            with self.lock:  # type: ignore[union-attr]
                self._route(record)
        except BrokenPipeError:
            pass
        except Exception:  # It would end Snakemake's logging, or cancel every job.
            self.handleError(record)
        return True

    def emit(self, record: logging.LogRecord) -> None:
        self._terminal.setFormatter(self.formatter)
        self._terminal.emit(record)

    def _print(self, record: logging.LogRecord | None) -> None:
        if record is not None and self.filter(record):
            self.emit(record)

    def _route(self, record: Any) -> None:
        if hasattr(record, "is_seedbeds_marker"):
            while self._exceptions:
                self._print(self._exceptions.popitem()[1])
            self._has_caught_up.set()
            return
        progress, event = self.progress, getattr(record, "event", None)
        if progress is None:
            self._print(record)
        elif event == LogEvent.JOB_INFO:
            self._on_start(record, progress)
        elif event == LogEvent.JOB_FINISHED:
            progress.succeed(record.job_id)
            if record.job_id in self._users_jobs and not progress.is_interrupted():
                self._print(record)
        elif event == LogEvent.ERROR and record.thread != threading.main_thread().ident:
            self._print(self._exceptions.get(record.thread))
            self._exceptions[record.thread] = record
        elif event == LogEvent.JOB_ERROR:
            self._on_failure(record, progress)
        elif event == LogEvent.GROUP_ERROR:
            self.emit(record)
        elif event not in _BOOKKEEPING and not _is_routine(record, progress.is_interrupted()):
            self._print(record)

    def _on_start(self, record: Any, progress: CommandProgress) -> None:
        progress.start(record.jobid, record.rule_name, record.output, record.log, record.local)
        if not progress.is_ours(record.rule_name, record.output) and (
            record.output or record.shellcmd or record.rule_msg
        ):
            self._users_jobs.add(record.jobid)
            self._print(record)

    def _on_failure(self, record: Any, progress: CommandProgress) -> None:
        exception = self._exceptions.pop(record.thread, None)
        if progress.is_ours(record.rule_name, record.output) and not self.common_settings.show_failed_logs:
            if not progress.explain_failure(record.jobid, record.rule_msg or "", record.log):
                self._print(exception)
            return
        progress.fail(record.jobid)
        self._print(exception)
        self.emit(record)  # Unfiltered, since the profiles' `quiet: rules` would hide it.


def _is_routine(record: logging.LogRecord, is_interrupted: bool) -> bool:
    """Whether it is Snakemake's commentary on its own work, which has no events. The log file still gets it."""
    if not record.pathname.startswith(_SNAKEMAKE):
        return False
    if record.levelno > logging.INFO:
        return record.levelno == logging.WARNING and record.funcName in _HANDLING_OUTPUTS
    # Building an environment takes long, and so does stopping.
    is_awaited = record.module in ("conda", "singularity") or (is_interrupted and record.module == "job_scheduler")
    return not is_awaited
