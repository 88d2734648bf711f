"""The adapter's part for clusters: Snakemake's executor plugins, as the dispatcher needs them."""

import asyncio
import functools
import re
import shlex
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo

from seedbed.console import notice, warn
from seedbed.snakemake_adapter.slurm_states import SlurmStates

# One of Snakemake's.
Job = Any

# What grows with the number of runs in a pack. They share its GPUs and its time.
_PER_RUN = ("_cores", "cpus_per_task", "cpus_per_gpu", "mem_mb", "mem_mib", "disk_mb", "disk_mib")
_SLURM = "snakemake_executor_plugin_slurm"
_SBATCH_SAID = re.compile(r"The error message was '(.*)'\.\n +sbatch call:|failed with exception: (.*)", re.DOTALL)
_MOST_FAILED_CHECKS = 10


@dataclass(frozen=True)
class Ending:
    """What the scheduler says of a job that has ended."""

    succeeded: bool
    message: str = ""
    logs: list[str] = field(default_factory=list)
    was_preempted: bool = False


class Listener(Protocol):
    def is_ours(self, job: Job) -> bool: ...

    def take(self, jobs: list[Job]) -> None:
        """These jobs are to be submitted."""

    def on_accepted(self, job: Job, job_id: str | None, logs: list[str]) -> None: ...

    def on_end(self, job: Job, ending: Ending) -> None: ...

    def close(self, is_cancelled: bool) -> None:
        """Nothing more may be submitted."""


class Executor:
    """Stands between Snakemake's scheduler and a cluster's plugin, whose news go to a listener first."""

    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._plugin = plugin = scheduler._executor
        self._settings = plugin.workflow.executor_settings
        self.name = type(plugin).__module__
        # Snakemake would count each run of a pack against `--jobs`, so the dispatcher keeps to that limit itself.
        self.most_allocations: int = scheduler.global_resources["_nodes"]
        scheduler.resources["_nodes"] = scheduler.global_resources["_nodes"] = sys.maxsize
        self._active: dict[Job, SubmittedJobInfo] = {}
        self._submitting: Job | None = None
        self._refusal: str | None = None
        self._failed_checks = 0
        self._slurm = SlurmStates()
        self._timer: threading.Timer | None = None
        self._report_submission = plugin.report_job_submission

    def connect(self, listener: Listener) -> None:
        plugin, self._listener = self._plugin, listener
        run_jobs, check, shutdown = plugin.run_jobs, plugin.check_active_jobs, plugin.shutdown

        def take(jobs: list[Job]) -> None:
            listener.take([job for job in jobs if not self.is_for_an_array(job)])
            run_jobs([job for job in jobs if self.is_for_an_array(job)])

        def close_and_shut_down() -> None:
            listener.close(is_cancelled=False)
            shutdown()

        def cancel() -> None:
            listener.close(is_cancelled=True)
            # The plugin's own list is empty while it asks the scheduler.
            plugin.cancel_jobs(list(self._active.values()))
            shutdown()

        plugin.run_jobs, plugin.shutdown, plugin.cancel, plugin.sleep = take, close_and_shut_down, cancel, self._sleep
        plugin.check_active_jobs = functools.partial(self._check, check)
        plugin.report_job_submission = self._on_submission
        plugin.report_job_success = lambda info: self._on_end(info, Ending(succeeded=True))
        plugin.report_job_error = self._on_error
        self._scheduler._schedule_reevalutation = self._wake_scheduler_in
        if self.name == _SLURM:
            self._mend_slurm(sys.modules[_SLURM])

    # What the dispatcher asks.

    def is_array_asked_for(self, job: Job) -> bool:
        """Whether `--slurm-array-jobs` names the job's rule."""
        return not {"all", job.name}.isdisjoint(getattr(self._plugin, "array_jobs", ()))

    def is_for_an_array(self, job: Job) -> bool:
        """An array gets its first job's resources, so only the user's own rules are left to one."""
        return not self._listener.is_ours(job) and self.is_array_asked_for(job)

    @property
    def is_told_to_stop(self) -> bool:
        """By SIGTERM, or by a failure without `--keep-going`."""
        scheduler = self._scheduler
        return bool(scheduler._user_kill or (scheduler._errors and not scheduler.keepgoing))

    @property
    def has_limits_on_resources(self) -> bool:
        """Whether `--resources` may keep a ready job from starting."""
        return any(not name.startswith("_") for name in self._scheduler.global_resources)

    @property
    def room_for_local_jobs(self) -> int:
        cores = self._plugin.workflow.resource_settings.local_cores or 1
        return max(0, cores - sum(job.is_local for job in self._scheduler.running))

    @property
    def seconds_between_checks(self) -> float:
        return self._plugin.workflow.remote_execution_settings.seconds_between_status_checks

    @property
    def job_name(self) -> str | None:
        """The name by which SLURM's plugin asks for its jobs."""
        return getattr(self._plugin, "run_uuid", None)

    @job_name.setter
    def job_name(self, name: str) -> None:
        self._plugin.run_uuid = name

    @property
    def can_follow_old_jobs(self) -> bool:
        return self.name == _SLURM or bool(getattr(self._settings, "status_cmd", None))

    def request_of(self, job: Job) -> tuple[tuple[str, str], ...]:
        """What a job asks of the scheduler."""
        return tuple(sorted((name, str(value)) for name, value in job.resources.items()))

    def submit(self, job: Job, runs: int, variables: dict[str, str]) -> str | None:
        """Submits a job with room for so many runs. Gives the scheduler's words if it refuses."""
        self._submitting, self._refusal = job, None
        try:
            with self._scaled(job, runs), self._exporting(variables), self._noting_errors() as errors:
                self._plugin.run_job(job)
                if self._refusal is not None:
                    self._refusal = errors() or self._refusal
        except Exception as error:  # Snakemake would cancel every other job.
            self._refusal = str(error)
        finally:
            self._submitting = None
        return self._refusal

    def follow(self, job: Job, job_id: str, logs: list[str]) -> None:
        """Has the plugin watch a job that an earlier command has submitted."""
        aux = {"slurm_logfile": Path(logs[0])} if logs else {}
        self._active[job] = SubmittedJobInfo(job, external_jobid=job_id, aux=aux)
        self._report_submission(self._active[job])

    def announce(self, job: Job) -> None:
        self._plugin.run_job_pre(job)

    def succeed(self, job: Job) -> None:
        self._scheduler.finish_callback(job)

    def fail(self, job: Job, message: str | None, logs: list[str], for_good: bool = False) -> None:
        """Snakemake runs it again, unless it has failed `for_good`. Without a message, nothing is printed."""
        if message is not None:
            self._plugin.print_job_error(SubmittedJobInfo(job), f"{message} ", aux_logs=logs)
        if for_good:
            job.attempt = job.restart_times + 1
        self._scheduler.error_callback(job)

    # Submitting.

    @contextmanager
    def _scaled(self, job: Job, runs: int) -> Iterator[None]:
        own = job.resources
        if runs > 1:
            scaled = {name: value * runs if name in _PER_RUN else value for name, value in own.items()}
            job._resources = type(own)(fromdict=scaled)
        try:
            yield
        finally:
            if runs > 1:
                job._resources = own

    @contextmanager
    def _exporting(self, variables: dict[str, str]) -> Iterator[None]:
        command_of = self._plugin.format_job_exec
        exports = "".join(f"export {name}={shlex.quote(value)} && " for name, value in variables.items())
        self._plugin.format_job_exec = lambda job: (exports if job is self._submitting else "") + command_of(job)
        try:
            yield
        finally:
            del self._plugin.format_job_exec

    @contextmanager
    def _noting_errors(self) -> Iterator[Callable[[], str]]:
        """The generic plugin lets its command's errors go past it, to the terminal."""
        command = getattr(self._settings, "submit_cmd", None)
        if command is None:
            yield str
            return
        file = Path(".snakemake", f"seedbed-{Path(self._plugin.tmpdir).name}.err")
        self._settings.submit_cmd = f"exec 2> {file}; {command}"
        try:
            yield lambda: file.read_text(errors="replace").strip()
            if self._refusal is None and (said := file.read_text(errors="replace").rstrip()):
                notice(said)
        finally:
            self._settings.submit_cmd = command
            file.unlink(missing_ok=True)

    def _on_submission(self, info: SubmittedJobInfo, **keywords: Any) -> None:
        self._active[info.job] = info
        if info.job is self._submitting:
            log = (info.aux or {}).get("slurm_logfile")
            self._listener.on_accepted(info.job, info.external_jobid, [str(log)] if log else [])
        self._report_submission(info, **keywords)

    def _on_error(self, info: SubmittedJobInfo, msg: str | None = None, **keywords: Any) -> None:
        message = (msg or "").strip()
        if info.job is self._submitting and info.job not in self._active:
            said = _SBATCH_SAID.search(message)
            self._refusal = (said[1] or said[2] or "") if said else message
            return
        job_id = info.external_jobid or ""
        if was_preempted := self._slurm.was_preempted(job_id):
            message = f"SLURM job {job_id} was preempted."
        elif self._slurm.was_forgotten(job_id):
            message = f"SLURM no longer knows job {job_id}."
        self._on_end(info, Ending(False, message, list(filter(None, keywords.get("aux_logs", []))), was_preempted))

    def _on_end(self, info: SubmittedJobInfo, ending: Ending) -> None:
        self._active.pop(info.job, None)
        self._listener.on_end(info.job, ending)

    # Watching.

    def _wake_scheduler_in(self, seconds: float) -> None:
        """Snakemake starts a timer in each turn, so each job's end would add one more turn a second for good."""

        def wake() -> None:
            self._timer = None
            self._scheduler._open_jobs.release()

        if self._timer is None:
            self._timer = timer = threading.Timer(seconds, wake)
            timer.start()

    async def _sleep(self) -> None:
        """Ends with the command. The plugin's own would keep it waiting for up to three minutes."""
        for _ in range(round(5 * self._plugin.next_seconds_between_status_checks) or 1):
            if self._plugin.wait:
                await asyncio.sleep(0.2)

    async def _check(self, check: Any, infos: list[SubmittedJobInfo]) -> AsyncIterator[SubmittedJobInfo]:
        """When the scheduler does not answer, the plugins forget their jobs or end the command."""
        try:
            async for _ in check(infos):
                pass
            self._failed_checks = 0
        except Exception as error:
            self._failed_checks += 1
            if self._failed_checks > _MOST_FAILED_CHECKS:
                raise
            warn(f"Could not get the state of the cluster jobs, and will ask again: {error}")
        still_active = [info for info in infos if self._active.get(info.job) is info]
        if len(still_active) < len(infos) or self._slurm.has_doubts:
            self._plugin.next_seconds_between_status_checks = None  # SLURM's plugin asks ever more rarely.
        for info in still_active:
            yield info

    def _mend_slurm(self, module: Any) -> None:
        """Corrects the states that the plugin gets, and keeps it from asking for the same settings each time."""
        query = module.query_job_status
        self._plugin._preemption_warning = True  # It would say that SLURM resumes the job.
        module.validate_account = functools.cache(module.validate_account)
        module.get_min_job_age = functools.cache(module.get_min_job_age)

        async def query_and_correct(*arguments: Any) -> Any:
            job_ids = [info.external_jobid for info in list(self._active.values()) if info.external_jobid]
            states, seconds = await query(*arguments)
            if states is not None:
                self._slurm.correct(states, job_ids)
            return states, seconds

        module.query_job_status = query_and_correct
