"""Takes the place of Snakemake's handler for the terminal. The log file and other loggers still get every record."""

import logging
import re
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from seedbed import library_warnings
from seedbed.bundle import bundled
from seedbed.console import info, notice
from seedbed.snakemake_adapter.adapter import JOB_SKIPPED, Snakemake
from seedbed.status import Status
from seedbed.terminal.cluster_logs import end_of, news_in
from seedbed.terminal.heartbeat import Heartbeat
from seedbed.terminal.job_counter import ActiveJob, JobCounter
from seedbed.terminal.screen import Screen, can_show_a_view
from seedbed.terminal.tasks import Task, Tasks

# Only what is known to be bookkeeping is held back, so that a message of a newer Snakemake or a plugin is seen.
_BOOKKEEPING_EVENTS = (LogEvent.WORKFLOW_STARTED, LogEvent.RESOURCES_INFO, LogEvent.JOB_STARTED, LogEvent.PROGRESS)
_BOOKKEEPING = re.compile(
    r"Building DAG of jobs|Using shell: |Conda environments: ignored|Select jobs to execute|Processed \d+ potential"
    r"|Complete log\(s\): |Elapsed time: |Job rate limit reached|Activating conda environment|Trying to restart job"
    r"|SLURM run ID: |Cleaning up SLURM log files|Job \d+ has been submitted with SLURM|Submitted job \d+ with external"
)
# The rules of published.smk, which a `module` may give a prefix. They run nothing: an earlier job makes their files.
_LEADING_RULES = ("run_file", "game_file", "resolved_config_file", "paper_part_file")
_MADE_EARLIER = re.compile(rf"output files of rule \w*({'|'.join(_LEADING_RULES)}) were not present when the DAG")
# The command's own last lines say this.
_LAST_WORDS = "WorkflowError:\nAt least one job did not complete successfully."
# A script of Seedbed's ends with these codes after it has said why. Ctrl-C during its imports ends it by the signal.
_EXPLAINED_EXIT = re.compile(r"returned non-zero exit status (1|130)\.|died with <Signals\.SIGINT")
_SCRIPTS = str(bundled("workflow/scripts"))
_ADVICE = "For further error details see the cluster/cloud log and the log files of the involved rule(s)."


class ProgressLogHandler(LogHandlerBase):
    """Follows Seedbed's jobs in a view, and hands all that is not bookkeeping to Snakemake's `usual` handler."""

    writes_to_stream = True
    writes_to_file = False
    has_filter = True
    has_formatter = True
    needs_rulegraph = False

    def __init__(self, snakemake: Snakemake, usual: logging.Handler) -> None:
        super().__init__(snakemake.output_settings, None)
        self._usual = usual
        self._snakemake = snakemake
        # Set once the graph of jobs is built.
        self.tasks: Tasks | None = None
        # The causes of the failures that have been shown.
        self.causes: set[str] = set()
        self._tracker = JobCounter([])
        self._view: Screen | Heartbeat | None = None
        # Of Seedbed's jobs, by their ids.
        self._logs: dict[int, Path] = {}
        # Snakemake's messages on these are passed on.
        self._users_jobs: set[int] = set()
        self._skipped_jobs: set[int] = set()
        self._cluster_errors: set[str] = set()

    def close_view(self) -> None:
        view, self._view = self._view, None
        if view is not None:
            view.close()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._dispatch(record)
        except Exception:  # Snakemake would cancel every job.
            self.handleError(record)

    def _dispatch(self, record: logging.LogRecord) -> None:
        event = getattr(record, "event", None)
        if event == LogEvent.RUN_INFO:
            self._open_view()
        elif event == JOB_SKIPPED:
            self._on_skip(record)
        elif event == LogEvent.JOB_INFO:
            self._on_start(record)
        elif event == LogEvent.JOB_FINISHED:
            self._on_success(record)
        elif event == LogEvent.JOB_ERROR:
            self._on_failure(record)
        elif event == LogEvent.GROUP_ERROR:
            self._usual.emit(record)
        elif event not in _BOOKKEEPING_EVENTS and not _says_nothing_new(record):
            self._usual.handle(record)

    def _task(self, output: str) -> Task | None:
        return self.tasks.of(output) if self.tasks else None

    def _open_view(self) -> None:
        if self._view is not None:
            return
        outputs = self._snakemake.outputs_to_make()
        self._tracker = JobCounter(task for output in outputs if (task := self._task(output)))
        if can_show_a_view():
            try:
                self._view = Screen(self._tracker.look)
                return
            except OSError:
                pass  # Some containers have no pseudo-terminals.
        if total := self._tracker.total:
            up_to = "up to " if self._tracker.may_skip_runs else ""
            info(f"Training {up_to}{total:,} runs." if total > 1 else f"Training {up_to}1 run.")
        self._view = Heartbeat(self._tracker.look)

    def _on_skip(self, record: Any) -> None:
        self._skipped_jobs.add(record.jobid)
        if task := self._task(record.output):
            self._tracker.skip(task)

    def _on_start(self, record: Any) -> None:
        if record.jobid in self._skipped_jobs:
            return
        task = self._task(record.output[0]) if record.output else None
        if task is not None:
            self._logs[record.jobid] = Path(record.log[0])
        elif _is_worth_showing(record):
            self._users_jobs.add(record.jobid)
            self._usual.handle(record)
        self._tracker.start(record.jobid, task or Task(record.rule_name), record.local)

    def _end(self, job_id: int, succeeded: bool) -> tuple[ActiveJob | None, Path | None]:
        """The job, and its log if it is one of Seedbed's."""
        job = self._tracker.end(job_id, succeeded)
        if job and job.status.error:
            self.causes.add(job.status.error)
        return job, self._logs.pop(job_id, None)

    def _on_success(self, record: Any) -> None:
        job, log = self._end(record.job_id, succeeded=True)
        if record.job_id in self._users_jobs:
            self._usual.handle(record)
        elif job and log and not job.is_local:
            self._relay(job, log)

    def _on_failure(self, record: Any) -> None:
        job, log = self._end(record.jobid, succeeded=False)
        if job is None or log is None or self.common_settings.show_failed_logs:
            # The profiles' `quiet: rules` would hide this, and with it what sbatch has said.
            self._usual.emit(record)
            return
        if job.is_local:
            if job.status.state != Status.PAUSED and not self._snakemake.got_ctrl_c:
                notice(f"{job.task.label}: failed. Its log is {log}")
            return
        if self._relay(job, log) and job.status.state == Status.PAUSED:
            return  # The trainer has left ahead of its time limit, and has said so.
        message = (record.rule_msg or "").replace(_ADVICE, "").strip()
        notice(f"{job.task.label}: its cluster job failed. {message}".strip())
        if logs := [file for file in record.log if Path(file).exists()]:
            notice(f"  Logs: {', '.join(logs)}")

    def _relay(self, job: ActiveJob, log: Path) -> bool:
        """Prints what a cluster job has told its log, and says whether that was an error not yet shown."""
        output = end_of(log)
        for line in library_warnings.lines_in(output):
            library_warnings.show_once(line)
        news, error = news_in(output, job.task.label)
        if news:
            info("\n".join(news))
        if not error or error in self._cluster_errors:
            return False
        self._cluster_errors.add(error)
        notice(error)
        return True


def _is_worth_showing(job_info: Any) -> bool:
    if job_info.shellcmd or job_info.rule_msg:
        return True
    return bool(job_info.output) and not job_info.rule_name.endswith(_LEADING_RULES)


def _says_nothing_new(record: logging.LogRecord) -> bool:
    message = str(record.msg)
    if record.levelno <= logging.INFO:
        return _BOOKKEEPING.match(message) is not None
    # The dispatcher says why a job was refused, without a traceback.
    if message.startswith("Exception in run_job"):
        return True
    if message.strip() == _LAST_WORDS or _MADE_EARLIER.search(message):
        return True
    return _SCRIPTS in message and _EXPLAINED_EXIT.search(message) is not None
