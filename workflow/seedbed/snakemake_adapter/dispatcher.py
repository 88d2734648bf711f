"""Submits the jobs of a cluster: in packs, as the site has room, and not while an earlier command's job still runs."""

import threading
import time
import uuid
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seedbed.console import notice
from seedbed.plan.allocations import FOLDER, Allocation, PackMember
from seedbed.records import read_record_if_intact
from seedbed.snakemake_adapter import slurm
from seedbed.snakemake_adapter.executors import Job, JobEnd, Submission, cluster_executor
from seedbed.snakemake_adapter.refusals import Refusal, kind_of_refusal
from seedbed.steps.attempts import discount_attempt, read_attempts

_MOST_JOBS_WITHOUT_A_START = 5
# The jobs of one pack may become ready one by one.
_SECONDS_TO_FILL_A_PACK = 3.0
_POLLS_BETWEEN_TRIES = 6
# How often in a row a limit may refuse a job while the user has none in the queue. If no other people's jobs count
# towards it, it will never give way. The second try is for a job that has ended just then.
_TRIES_AT_A_USER_LIMIT = 2
_TRIES_AT_A_SHARED_LIMIT = 60


@dataclass(frozen=True)
class Work:
    """One of Seedbed's jobs. Up to `pack` jobs of one rule and `agent` share an allocation."""

    member: PackMember
    agent: str = ""
    pack: int = 1
    # The runs of a pack are neighbours by these, since those of one env take about as long.
    env: str = ""
    seed: int = 0


@dataclass
class _Queue:
    """The waiting jobs that may share allocations."""

    # What each asks of the scheduler.
    request: Hashable
    pack: int
    jobs: list[Job] = field(default_factory=list)
    last_arrival: float = 0.0


class Dispatcher:
    """Its own thread submits. Snakemake's thread brings the jobs, and the cluster plugin's tells how they ended."""

    def __init__(self, workflow: Any, logger: Any) -> None:
        self._workflow = workflow
        self._settings = workflow.executor_settings
        self._plugin_name = self._settings.cluster_plugin.executor.__module__
        self._changed = threading.Condition()
        self._queues: dict[Hashable, _Queue] = {}
        self._submitted: set[Submission] = set()
        # By request: when to try it again, and how often it was refused with the queue empty.
        self._next_try: dict[Hashable, float] = {}
        self._vain_tries: Counter[Hashable] = Counter()
        # The requests that the scheduler will never take.
        self._refused: set[Hashable] = set()
        self._submissions_by_output: Counter[str] = Counter()
        self._said: set[str] = set()
        self._is_closed = False
        self.cluster = cluster_executor(workflow, logger, self._on_end)
        self._old = self._old_submissions()
        self._thread = threading.Thread(target=self._submit_until_closed, daemon=True)
        self._thread.start()

    def _work_of(self, job: Job) -> Work | None:
        if job.is_group() or len(job.output) != 1:
            return None
        return next(filter(None, (find(str(job.output[0])) for find in self._settings.work_finders)), None)

    def _old_submissions(self) -> dict[str, Submission]:
        """By output: those of a command that was killed, which may still run."""
        found: dict[str, Submission] = {}
        for file in FOLDER.glob("*.json") if self.cluster.can_follow else ():
            record = read_record_if_intact(file, Allocation)
            if record and record.job_id and record.executor == self._plugin_name:
                submission = Submission([], record, file, is_old=True)
                found |= {member.output: submission for member in record.members}
        return found

    # Snakemake's thread.

    def add(self, jobs: list[Job]) -> None:
        """Queues jobs that are ready."""
        works = {job: self._work_of(job) for job in jobs}
        # An array gets its first job's resources, so only the user's own rules are left to one.
        for_arrays = {job for job in jobs if works[job] is None and self.cluster.is_array_asked_for(job)}
        self.cluster.run_jobs([Submission([job], Allocation([], None)) for job in for_arrays])  # type: ignore[misc]
        with self._changed:
            for job in sorted(works.keys() - for_arrays, key=lambda job: _order(job, works[job])):
                work = works[job]
                if work and (old := self._old.pop(work.member.output, None)):
                    self._follow(job, old)
                else:
                    self._enqueue(job, work)
            self._changed.notify()

    def _enqueue(self, job: Job, work: Work | None) -> None:
        request = tuple(sorted((name, str(value)) for name, value in job.resources.items()))
        agent, pack = (work.agent, work.pack) if work else ("", 1)
        queue = self._queues.setdefault((job.priority, job.name, agent, request), _Queue(request, pack))
        queue.jobs.append(job)
        queue.last_arrival = time.monotonic()

    def _follow(self, job: Job, old: Submission) -> None:
        self._say_once("Following the cluster jobs of an earlier command.")
        job.log_info()
        old.pack.append(job)
        if old not in self._submitted:
            self._submitted.add(old)
            self.cluster.follow(old)

    def shutdown(self) -> None:
        self._close()
        self.cluster.shutdown()

    def cancel(self) -> None:
        self._close()
        self.cluster.cancel()
        for submission in self._submitted:
            submission.delete()
        # Snakemake would not wait for the jobs on this machine, and then fail to close their threads.
        scheduler = self._workflow.scheduler
        if local_job := next((job for job in scheduler.running if job.is_local), None):
            scheduler.get_executor(local_job).cancel()

    def _close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()

    # The dispatcher's thread.

    def _submit_until_closed(self) -> None:
        while True:
            with self._changed:
                while not self._is_closed and (queue := self._next_queue()) is None:
                    self._changed.wait(0.5)
                if self._is_closed:
                    return
                assert queue is not None
                jobs = queue.jobs[: queue.pack]
                del queue.jobs[: queue.pack]
            if self._is_abandoned(queue):
                for job in jobs:
                    self._fail(job, for_good=True)
                continue
            try:
                self._submit(jobs, queue)
            except Exception as error:  # Snakemake would wait for these jobs for ever.
                self._give_up(jobs, queue.request, str(error))

    def _is_abandoned(self, queue: _Queue) -> bool:
        """Whether its request is refused, or a signal or a failure without `--keep-going` stops the command."""
        scheduler = self._workflow.scheduler
        has_failed = scheduler.failed and not scheduler.keepgoing
        return queue.request in self._refused or self._settings.is_interrupted or bool(has_failed)

    def _next_queue(self) -> _Queue | None:
        """The queue whose turn it is. A pack must be full, or have stopped growing."""
        now = time.monotonic()
        queues = [queue for queue in self._queues.values() if queue.jobs]
        if abandoned := next(filter(self._is_abandoned, queues), None):
            return abandoned
        if len(self._submitted) >= self._workflow.resource_settings.nodes:
            return None
        ready = [
            queue
            for queue in queues
            if now >= self._next_try.get(queue.request, 0)
            and (len(queue.jobs) >= queue.pack or now - queue.last_arrival > _SECONDS_TO_FILL_A_PACK)
        ]
        return max(ready, key=lambda queue: queue.jobs[0].priority, default=None)

    def _submit(self, jobs: list[Job], queue: _Queue) -> None:
        members = [work.member for job in jobs if (work := self._work_of(job))]
        record = Allocation(members, jobs[0].resources.get("runtime"), self._plugin_name)
        file = FOLDER / f"{uuid.uuid4().hex}.json" if members else None
        submission = Submission(jobs, record, file, queue.request)
        submission.save()
        outputs = Counter(member.output for member in members)
        # Ahead of the submission, since the job may end at once.
        with self._changed:
            self._submitted.add(submission)
            self._submissions_by_output.update(outputs)
        refusal = self.cluster.submit(submission)
        if refusal is None:
            del self._vain_tries[queue.request]
            if self.cluster.is_array_asked_for(jobs[0]):
                self._say_once(
                    "An array would give all runs the same resources, so each is a job of its own. See `pack`."
                )
            return
        with self._changed:
            self._submitted.remove(submission)
            self._submissions_by_output.subtract(outputs)
        submission.delete()
        if not self._is_worth_waiting(submission, refusal):
            self._give_up(jobs, queue.request, refusal)
            return
        self._say_once(f"The scheduler takes no more jobs for now, so the rest follow as room comes:\n{refusal}")
        pause = _POLLS_BETWEEN_TRIES * self._workflow.remote_execution_settings.seconds_between_status_checks
        with self._changed:
            self._next_try[queue.request] = time.monotonic() + pause
            queue.jobs[:0] = jobs

    def _is_worth_waiting(self, refused: Submission, message: str) -> bool:
        with self._changed:
            requests = [submission.request for submission in self._submitted]
        refusal = kind_of_refusal(message, was_accepted_before=refused.request in requests)
        if refusal in (Refusal.TRANSIENT, Refusal.LASTING):
            return refusal == Refusal.TRANSIENT
        has_jobs = bool(requests) or slurm.user_has_jobs(slurm.cluster_of(refused.resources))
        if has_jobs:
            del self._vain_tries[refused.request]
            return True
        self._vain_tries[refused.request] += 1
        is_certain = refusal == Refusal.USER_LIMIT and has_jobs is not None
        return self._vain_tries[refused.request] < (_TRIES_AT_A_USER_LIMIT if is_certain else _TRIES_AT_A_SHARED_LIMIT)

    def _give_up(self, jobs: list[Job], request: Hashable, refusal: str) -> None:
        self._refused.add(request)
        hint = "Check its `resources` and the profile's. No job that asks for the same is submitted."
        if self._vain_tries[request]:
            hint = f"No job of yours is in the queue, so the account (`slurm_account`) may be missing or spent. {hint}"
        jobs[0].log_info()
        jobs[0].log_error(f"The scheduler refused it:\n{refusal}\n{hint}")
        for job in jobs:
            self._fail(job, for_good=True)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            notice(text)

    def _fail(self, job: Job, for_good: bool = False) -> None:
        """Snakemake runs it again, unless it has failed `for_good`."""
        if for_good:
            job.attempt = job.restart_times + 1
        self._workflow.scheduler.error_callback(job)

    # The cluster plugin's thread.

    def _on_end(self, submission: Submission, end: JobEnd) -> None:
        with self._changed:
            self._submitted.discard(submission)
            for member in submission.record.members:
                self._old.pop(member.output, None)
            self._next_try.clear()
            self._changed.notify()
        with suppress(OSError):
            submission.delete()
        for job in submission.pack:
            # The exit code is the first job's alone, and a scheduler may call a job that it has forgotten a success.
            exited_well = end.succeeded and job is submission.pack[0] and not submission.is_old
            if work := self._work_of(job):
                self._end_own_job(job, Path(work.member.output), exited_well, end, submission.record.logs)
            elif exited_well:
                self._workflow.scheduler.finish_callback(job)
            else:
                job.log_error(end.message, aux_logs=end.logs)
                self._fail(job)

    def _end_own_job(self, job: Job, output: Path, exited_well: bool, end: JobEnd, logs: list[str]) -> None:
        if end.was_preempted:
            with suppress(OSError):  # Here an error would keep Snakemake waiting for the job.
                discount_attempt(output)
            self._submissions_by_output[str(output)] -= 1
        unstarted = self._submissions_by_output[str(output)] - read_attempts(output).started
        never_starts = unstarted >= _MOST_JOBS_WITHOUT_A_START
        # Listing the folder gets past the cache of a network file system.
        if (exited_well and not never_starts) or output in output.parent.glob(f"*{output.name}"):
            self._workflow.scheduler.finish_callback(job)
            return
        message = "The job ended before this run did."
        if end.message and not end.succeeded:
            message = end.message
        if never_starts:
            message += " Its jobs keep failing before Seedbed starts, so it is given up."
        job.log_error(message, aux_logs=end.logs or logs)
        self._fail(job, for_good=never_starts)


def _order(job: Job, work: Work | None) -> tuple[str, str, str, int]:
    if work is None:
        return job.name, "", "", 0
    return job.name, work.agent, work.env, work.seed
