"""Subclasses of the clusters' executor plugins, which take packs and report to the dispatcher.

The plugins themselves cancel every job when a rule's function fails, retry a refused job at once, and wait for ever on
one that is preempted or forgotten.
"""

import asyncio
import logging
import os
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace as replace_fields
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor

from seedbed.console import notice, warn
from seedbed.plan.allocations import ALLOCATION_VARIABLE, Allocation
from seedbed.records import write_record
from seedbed.snakemake_adapter import slurm

# One of Snakemake's.
Job = Any

# With its threads, these grow with the number of runs in a pack. The runs share its GPUs and its time.
_PER_RUN = ("cpus_per_task", "cpus_per_gpu", "mem_mb", "mem_mib", "disk_mb", "disk_mib")
_MOST_FAILED_POLLS = 10
_MOST_SECONDS_BETWEEN_POLLS = 180


@dataclass(eq=False)
class Submission:
    """One job of the cluster. Its plugin takes it for the first job of the pack, with resources for them all."""

    pack: list[Job]
    record: Allocation
    # Where the record is kept, for the cluster job and for a later command. The user's own rules have none.
    file: Path | None = None
    request: Hashable = None
    # Whether an earlier command has submitted it.
    is_old: bool = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.pack[0], name)

    @property
    def threads(self) -> int:
        return self.pack[0].threads * len(self.pack)

    @property
    def resources(self) -> Any:
        own = self.pack[0].resources
        scaled = {name: value * len(self.pack) for name, value in own.items() if name in _PER_RUN}
        return type(own)(fromdict=dict(own.items()) | scaled)

    def format_wildcards(self, text: str, **variables: Any) -> str:
        return self.pack[0].format_wildcards(text, threads=self.threads, resources=self.resources, **variables)

    def properties(self, **properties: Any) -> str:
        resources = {name: value for name, value in self.resources.items() if not name.startswith("_")}
        return self.pack[0].properties(threads=self.threads, resources=resources, **properties)

    def save(self, **changes: Any) -> None:
        """Changes fields of the record, and writes it."""
        self.record = replace_fields(self.record, **changes)
        if self.file:
            write_record(self.file, self.record)

    def delete(self) -> None:
        if self.file:
            self.file.unlink(missing_ok=True)


@dataclass(frozen=True)
class JobEnd:
    """What the scheduler says of a job that has ended."""

    succeeded: bool
    message: str = ""
    logs: list[str] = field(default_factory=list)
    was_preempted: bool = False


class _ClusterWorkflow:
    """The workflow as a cluster's plugin expects it: with that plugin as its executor."""

    def __init__(self, workflow: Any, plugin: Any, settings: Any) -> None:
        self._workflow = workflow
        self.executor_plugin = plugin
        self.executor_settings = settings

    def __getattr__(self, name: str) -> Any:
        return getattr(self._workflow, name)


class ClusterExecutor(RemoteExecutor):
    """What Seedbed changes in any cluster's plugin, whose class comes behind this one in `cluster_executor`."""

    # Whether it can watch a job that it has not submitted.
    can_follow = False

    def __init__(self, workflow: Any, logger: Any, on_end: Callable[[Submission, JobEnd], None]) -> None:
        self._on_end = on_end
        # The plugin's own list is empty while it asks the scheduler.
        self._watched: dict[Submission, SubmittedJobInfo] = {}
        self._submitting: Submission | None = None
        self._refusal: str | None = None
        self._failed_polls = 0
        super().__init__(workflow, logger)

    def is_array_asked_for(self, job: Job) -> bool:
        return False

    def submit(self, submission: Submission) -> str | None:
        """Returns the scheduler's words if it refuses."""
        self._submitting, self._refusal = submission, None
        try:
            self.run_job(submission)  # type: ignore[arg-type]
        except Exception as error:  # Snakemake would cancel every other job.
            self._refusal = str(error)
        finally:
            self._submitting = None
        return self._refusal

    def follow(self, submission: Submission) -> None:
        """Watches a job that an earlier command has submitted."""
        record = submission.record
        files = {"slurm_logfile": Path(record.logs[0])} if record.logs else {}
        self.report_job_submission(SubmittedJobInfo(submission, record.job_id, files))  # type: ignore[arg-type]

    def format_job_exec(self, job: Job) -> str:
        export = f"export {ALLOCATION_VARIABLE}={shlex.quote(str(job.file))} && " if job.file else ""
        return export + super().format_job_exec(job.pack[0])

    def report_job_submission(self, job_info: Any, register_job: bool = True) -> None:
        submission: Submission = job_info.job
        self._watched[submission] = job_info
        if submission is self._submitting:
            log = (job_info.aux or {}).get("slurm_logfile")
            submission.save(job_id=job_info.external_jobid, logs=[str(log)] if log else [])
            for job in submission.pack:
                job.log_info()
        super().report_job_submission(job_info, register_job)

    def report_job_success(self, job_info: Any) -> None:
        self._end(job_info.job, JobEnd(succeeded=True))

    def report_job_error(self, job_info: Any, msg: str | None = None, **details: Any) -> None:
        if job_info.job is self._submitting and job_info.job not in self._watched:
            # The plugins report from within `except`. That error lacks the whole command that their message adds.
            error = sys.exception()
            words = error.output if isinstance(error, subprocess.CalledProcessError) else error or msg
            self._refusal = words.decode(errors="replace") if isinstance(words, bytes) else str(words).strip()
            return
        logs = [log for log in details.get("aux_logs", []) if log]
        self._end(job_info.job, JobEnd(False, (msg or "").strip(), logs))

    def _end(self, submission: Submission, end: JobEnd) -> None:
        self._watched.pop(submission, None)
        self._on_end(submission, end)

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:  # type: ignore[override]
        """When the scheduler does not answer, the plugins forget their jobs or end the command."""
        try:
            await self.poll(active_jobs)
            self._failed_polls = 0
        except Exception as error:
            self._failed_polls += 1
            if self._failed_polls > _MOST_FAILED_POLLS:
                raise
            warn(f"Could not get the state of the cluster jobs, and will ask again: {error}")
        for job_info in active_jobs:
            if job_info.job in self._watched:
                yield job_info

    async def poll(self, active_jobs: list[Any]) -> None:
        """Reports the jobs that have ended."""
        plugin: Any = super()
        async for _ in plugin.check_active_jobs(active_jobs):
            pass

    async def sleep(self) -> None:
        """Ends with the command. The plugin's own would keep it waiting for up to three minutes."""
        for _ in range(round(5 * self.next_seconds_between_status_checks) or 1):
            if self.wait:
                await asyncio.sleep(0.2)

    def cancel(self) -> None:
        self.cancel_jobs(list(self._watched.values()))
        self.shutdown()


class SlurmExecutor(ClusterExecutor):
    """SLURM's plugin would wait for ever on a job that is preempted, forgotten or on another cluster."""

    can_follow = True
    # The plugin's: the name of all its jobs, and the rules of `--slurm-array-jobs`.
    run_uuid: str
    array_jobs: set[str]
    next_seconds_between_status_checks: Any

    def __init__(self, *arguments: Any) -> None:
        self._account_options: dict[str, str] = {}
        # The jobs that were found elsewhere than their resources say.
        self._strays: set[Submission] = set()
        # The jobs that the last poll saw ended, with their states. One that SLURM requeues passes through such a state.
        self._seen_ended: dict[Submission, str] = {}
        super().__init__(*arguments)

    def is_array_asked_for(self, job: Job) -> bool:
        return "all" in self.array_jobs or job.name in self.array_jobs

    def submit(self, submission: Submission) -> str | None:
        submission.record = replace_fields(submission.record, job_name=self.run_uuid)
        return super().submit(submission)

    def get_account_arg(self, job: Job) -> Iterator[str]:
        """The plugin would ask `sacctmgr` about the account for each job."""
        plugin: Any = super()
        account = str(job.resources.get("slurm_account"))
        if account not in self._account_options:
            self._account_options[account] = next(plugin.get_account_arg(job))
        yield self._account_options[account]

    def _cluster_of(self, submission: Submission) -> str:
        return slurm.ALL_CLUSTERS if submission in self._strays else slurm.cluster_of(submission.resources)

    def _name_of(self, submission: Submission) -> str:
        return submission.record.job_name or self.run_uuid

    async def poll(self, active_jobs: list[Any]) -> None:
        if not active_jobs:
            await super().poll([])
            return
        ended = {job: state for job, state in self._states(active_jobs).items() if state in slurm.ENDED}
        # The plugin knows more of an ordinary end: it asks the accounting, and avoids failed nodes from then on.
        if ordinary := [self._watched[job] for job, state in ended.items() if state != slurm.PREEMPTED]:
            await super().poll(ordinary)
        for job in ended.keys() & self._seen_ended.keys() & self._watched.keys():
            self._end(job, _slurm_end(self._watched[job], self._seen_ended[job]))
        self._seen_ended = ended
        usual = self.workflow.remote_execution_settings.seconds_between_status_checks
        longer = min(self.next_seconds_between_status_checks + usual, _MOST_SECONDS_BETWEEN_POLLS)
        self.next_seconds_between_status_checks = None if ended else longer

    def _states(self, active_jobs: list[Any]) -> dict[Submission, str]:
        """Leaves out the jobs whose cluster does not answer."""
        job_states = cache(slurm.job_states)
        states = {}
        for job_info in active_jobs:
            job, job_id = job_info.job, job_info.external_jobid
            listed = job_states(self._name_of(job), self._cluster_of(job))
            if listed is None:
                continue
            if job_id not in listed:
                # A site may send a job to another cluster by itself. Without several clusters this fails.
                listed = job_states(self._name_of(job), slurm.ALL_CLUSTERS) or {}
                if job_id in listed:
                    self._strays.add(job)
            states[job] = listed.get(job_id, slurm.FORGOTTEN)
        return states

    def cancel_jobs(self, active_jobs: list[Any]) -> None:
        # This finds the strays too. `scancel` would fail on a job that SLURM has forgotten.
        states = self._states(active_jobs)
        jobs_by_name = defaultdict(list)
        for job_info in active_jobs:
            job = job_info.job
            if states.get(job) != slurm.FORGOTTEN:
                jobs_by_name[self._name_of(job)].append((job_info.external_jobid, self._cluster_of(job)))
        # Another cluster may have a job with the same id, but not with the same name.
        for name, jobs in jobs_by_name.items():
            slurm.cancel(jobs, f"--name={name}")


def _slurm_end(job_info: SubmittedJobInfo, state: str) -> JobEnd:
    job_id, log = job_info.external_jobid, (job_info.aux or {}).get("slurm_logfile")
    messages = {
        slurm.PREEMPTED: f"SLURM job {job_id} was preempted.",
        slurm.FORGOTTEN: f"SLURM no longer knows job {job_id}.",
    }
    message = messages.get(state, f"SLURM job {job_id} ended as {state}.")
    return JobEnd(state == slurm.COMPLETED, message, [str(log)] if log else [], state == slurm.PREEMPTED)


class GenericExecutor(ClusterExecutor):
    """The generic plugin lets its submit command's errors go past it, to the terminal. So they go to a file."""

    def __init__(self, workflow: Any, *arguments: Any) -> None:
        super().__init__(workflow, *arguments)
        self._settings = settings = workflow.executor_settings
        self._errors = Path(os.path.relpath(self.tmpdir), "submit.err")
        workflow.executor_settings = replace(settings, submit_cmd=f"exec 2> {self._errors}; {settings.submit_cmd}")
        self.can_follow = bool(settings.status_cmd)

    def submit(self, submission: Submission) -> str | None:
        self._errors.write_text("")
        refusal = super().submit(submission)
        errors = self._errors.read_text(errors="replace").strip()
        if refusal is not None:
            return errors or refusal or "Its submit command failed."
        if errors:
            notice(errors)
        return None

    def cancel_jobs(self, active_jobs: list[Any]) -> None:
        if self._settings.cancel_cmd != "scancel":
            plugin: Any = super()
            plugin.cancel_jobs(active_jobs)
            return
        # For a job on another cluster `sbatch --parsable` gives ID;CLUSTER, which `scancel` does not take.
        parts = (job_info.external_jobid.partition(";") for job_info in active_jobs if job_info.external_jobid)
        slurm.cancel((job_id, cluster) for job_id, _, cluster in parts)


def cluster_executor(
    workflow: Any, logger: logging.Logger, on_end: Callable[[Submission, JobEnd], None]
) -> ClusterExecutor:
    """Starts the plugin that `--seedbed-cluster` names, as a `ClusterExecutor`. Its thread calls `on_end`."""
    plugin, settings = workflow.executor_settings.cluster_plugin, workflow.executor_settings.cluster_settings
    overrides = {"slurm": SlurmExecutor, "cluster-generic": GenericExecutor}.get(plugin.name, ClusterExecutor)
    subclass = type(overrides.__name__, (overrides, plugin.executor), {})
    # The dispatcher says why a job was refused, without a traceback.
    plugins_logger = logger.getChild("cluster")
    plugins_logger.addFilter(lambda record: not record.exc_info)
    return subclass(_ClusterWorkflow(workflow, plugin, settings), plugins_logger, on_end)
