"""Tells of a command's jobs while they run: in the live view or in lines, and with a line for each failure."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from seedbed import library_warnings
from seedbed.console import info, notice
from seedbed.status import Status
from seedbed.terminal.heartbeat import Heartbeat
from seedbed.terminal.job_counter import ActiveJob, JobCounter
from seedbed.terminal.job_logs import messages_in, tail_of
from seedbed.terminal.screen import Screen, can_show_a_view
from seedbed.terminal.tasks import Task, Tasks

# It runs nothing, and leads to a file that an earlier job makes. A `module` may give it a prefix.
_RULE_WITHOUT_A_TASK = "model_file"


class CommandProgress:
    """Gets the starts and ends of all jobs, by Snakemake's ids."""

    def __init__(self, is_interrupted: Callable[[], bool]) -> None:
        self.is_interrupted = is_interrupted
        # Set once the graph of jobs is built.
        self.tasks: Tasks | None = None
        self.was_opened = False
        # The causes of the failures that have been shown.
        self.causes: set[str] = set()
        self._outputs: frozenset[str] = frozenset()
        self._counter = JobCounter([])
        self._view: Screen | Heartbeat | None = None
        self._logs: dict[int, Path] = {}
        self._cluster_errors: set[str] = set()

    def open(self, outputs: frozenset[str]) -> None:
        """Shows the progress towards these outputs. No job may have started: it would write past the view."""
        self.was_opened = True
        self._outputs = outputs
        self._counter = counter = JobCounter(task for output in outputs if (task := self._task([output])))
        if can_show_a_view():
            with suppress(OSError):  # Some containers have no pseudo-terminals.
                self._view = Screen(counter.overview)
                return
        if counter.total:
            up_to = "up to " if counter.may_skip_runs else ""
            runs = "run" if counter.total == 1 else "runs"
            info(f"Training {up_to}{counter.total:,} {runs}.")
        self._view = Heartbeat(counter.overview)

    def close(self) -> None:
        view, self._view = self._view, None
        if view is not None:
            view.close()

    def is_ours(self, rule: str, outputs: list[str]) -> bool:
        """Whether the job is Seedbed's, and not one of the user's own rules."""
        return self._task(outputs) is not None or rule.endswith(_RULE_WITHOUT_A_TASK)

    def _task(self, outputs: list[str]) -> Task | None:
        return self.tasks.of(outputs[0]) if self.tasks and outputs else None

    def start(self, job_id: int, rule: str, outputs: list[str], logs: list[str], is_local: bool) -> None:
        for output in self._outputs.intersection(self.tasks.newly_idle() if self.tasks else ()):
            if idle := self._task([output]):
                self._counter.skip(idle)
        task = self._task(outputs)
        if task and logs:
            self._logs[job_id] = Path(logs[0])
        self._counter.start(job_id, task or Task(rule), is_local)

    def succeed(self, job_id: int) -> None:
        job, output = self._end(job_id, succeeded=True)
        if job and not job.is_local:
            self._relay(job, output)

    def fail(self, job_id: int) -> None:
        """Records a failure that Snakemake tells of."""
        self._end(job_id, succeeded=False)

    def explain_failure(self, job_id: int, message: str, logs: list[str]) -> bool:
        """Notes and tells of the failure of one of Seedbed's jobs.

        :param message: the scheduler's words, for a cluster job.
        :param logs: the job's log, and then the scheduler's.
        :return: False if the job has ended with no word of its own, as when it is killed.
        """
        job, output = self._end(job_id, succeeded=False)
        if job is None:
            return True  # Older versions of Snakemake repeat all failures at the end.
        label, is_paused = job.task.label, job.status.state == Status.PAUSED
        if job.is_local:
            if is_paused or self.is_interrupted():
                return True
            notice(f"{label}: failed. Its log is {logs[0]}" if logs else f"{label}: failed.")
            _, error = messages_in(output, label)
            return bool(error)
        # A paused trainer has left ahead of its time limit, and has said so.
        if not (self._relay(job, output) and is_paused):
            notice(f"{label}: its cluster job failed. {message}".strip())
            if existing := [file for file in logs if Path(file).exists()]:
                notice(f"  Logs: {', '.join(existing)}")
        return True

    def _end(self, job_id: int, succeeded: bool) -> tuple[ActiveJob | None, str]:
        """The job, and the end of its log if that may have something to show."""
        job, log = self._counter.end(job_id, succeeded), self._logs.pop(job_id, None)
        if job and job.status.error:
            self.causes.add(job.status.error)
        if job is None or log is None or (succeeded and job.is_local):
            return job, ""
        return job, tail_of(log)

    def _relay(self, job: ActiveJob, output: str) -> bool:
        """Prints what a cluster job has told its log, and says whether that was an error not yet shown."""
        for line in library_warnings.lines_in(output):
            library_warnings.show_once(line)
        messages, error = messages_in(output, job.task.label)
        if messages:
            info("\n".join(messages))
        if not error or error in self._cluster_errors:
            return False
        self._cluster_errors.add(error)
        notice(error)
        return True
