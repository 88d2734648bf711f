"""Submits the jobs of a cluster: in packs, as the site has room, and not while an earlier command's job still runs."""

import math
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from seedbed.console import notice
from seedbed.plan.allocations import ALLOCATION_VARIABLE, FOLDER, Allocation, PackMember
from seedbed.records import read_record_if_intact, write_record
from seedbed.snakemake_adapter.executors import Ending, Executor, Job
from seedbed.snakemake_adapter.refusals import is_for_now
from seedbed.steps.attempts import excuse_attempt, read_attempts

_MOST_JOBS_WITHOUT_A_START = 5
# Snakemake hands over the jobs of one pack in several turns.
_SECONDS_TO_FILL_A_PACK = 3.0
_CHECKS_BETWEEN_REFUSALS = 6


@dataclass(frozen=True)
class Work:
    """One of Seedbed's jobs. Up to `pack` jobs of one rule and `agent` share an allocation."""

    member: PackMember
    agent: str = ""
    pack: int = 1
    # The runs of a pack are neighbours by these, since those of one env take about as long.
    env: str = ""
    seed: int = 0


class _Rank(NamedTuple):
    """The order in which jobs are submitted."""

    minus_priority: float
    # Following an earlier command's job takes no room.
    is_new: bool
    rule: str
    agent: str = ""
    env: str = ""
    seed: int = 0


@dataclass
class _Waiting:
    """The jobs that may share allocations."""

    request: Hashable
    pack: int
    jobs: list[Job] = field(default_factory=list)
    last_arrival: float = 0.0


@dataclass(eq=False)
class _Submitted:
    record: Allocation
    file: Path | None
    request: Hashable = None
    # The plugin watches the first.
    jobs: list[Job] = field(default_factory=list)
    # Whether an earlier command has submitted it.
    is_old: bool = False


class Dispatcher:
    """Its own thread submits. Snakemake's thread brings the jobs, and the plugin's tells how they ended."""

    def __init__(self, executor: Executor, work_of: Callable[[str], Work | None]) -> None:
        self._executor = executor
        self._work_of_output = work_of
        self._changed = threading.Condition()
        self._waiting: dict[Hashable, _Waiting] = {}
        self._submitted: dict[Job, _Submitted] = {}
        # When to try a request again, and the requests that the scheduler will never take.
        self._next_try: dict[Hashable, float] = {}
        self._refused: set[Hashable] = set()
        self._said: set[str] = set()
        self._submissions: Counter[str] = Counter()
        self._is_closed = False
        self._old = self._old_allocations()
        self._ranks: dict[Job, _Rank] = {}
        executor.connect(self)
        self._thread = threading.Thread(target=self._submit_for_ever, daemon=True)
        self._thread.start()

    def _work_of(self, job: Job) -> Work | None:
        return None if job.is_group() or len(job.output) != 1 else self._work_of_output(str(job.output[0]))

    def is_ours(self, job: Job) -> bool:
        return self._work_of(job) is not None

    def _old_allocations(self) -> dict[str, _Submitted]:
        """By output: the allocations of a command that was killed, which may still run."""
        executor = self._executor
        found: dict[str, _Submitted] = {}
        for file in FOLDER.glob("*.json") if executor.can_follow_old_jobs else ():
            record = read_record_if_intact(file, Allocation)
            if record is None or record.job_id is None or record.executor != executor.name:
                continue
            outputs = [member.output for member in record.members if self._work_of_output(member.output)]
            if outputs and (not found or record.job_name == executor.job_name):
                found |= dict.fromkeys(outputs, _Submitted(record, file, is_old=True))
                if record.job_name:
                    executor.job_name = record.job_name
        return found

    # Snakemake's thread.

    def worth_offering(self, ready: Iterable[Job]) -> set[Job]:
        """As many of the ready jobs as can start soon. Snakemake weighs all that it is offered, each second."""
        local = sorted((job for job in ready if job.is_local), key=lambda job: -job.priority)
        offered = set(local[: self._executor.room_for_local_jobs])
        with self._changed:
            queued = len(self._submitted) + sum(len(each.jobs) / each.pack for each in self._waiting.values())
        room = math.inf if self._executor.has_limits_on_resources else 2 * self._executor.most_allocations - queued
        remote = [job for job in ready if not job.is_local] if room > 0 else []
        for job in sorted(remote, key=self._rank):
            work = self._work_of(job)
            if room > 0 or self._executor.is_for_an_array(job) or (work and work.member.output in self._old):
                offered.add(job)
                room -= 1 / (work.pack if work else 1)
        return offered

    def _rank(self, job: Job) -> _Rank:
        if job not in self._ranks:
            self._ranks[job] = _Rank(-job.priority, True, job.name)
            if work := self._work_of(job):
                is_new = work.member.output not in self._old
                self._ranks[job] = _Rank(-job.priority, is_new, job.name, work.agent, work.env, work.seed)
        return self._ranks[job]

    def take(self, jobs: list[Job]) -> None:
        with self._changed:
            for job in sorted(jobs, key=self._rank):
                work = self._work_of(job)
                if work and (old := self._old.pop(work.member.output, None)):
                    self._follow(job, old)
                    continue
                request = self._executor.request_of(job)
                pack = work.pack if work else 1
                key = (job.name, work.agent if work and pack > 1 else None, request)
                waiting = self._waiting.setdefault(key, _Waiting(request, pack))
                waiting.jobs.append(job)
                waiting.last_arrival = time.monotonic()
            self._changed.notify()

    def _follow(self, job: Job, old: _Submitted) -> None:
        self._say_once("Following the cluster jobs of an earlier command.")
        self._executor.announce(job)
        old.jobs.append(job)
        if len(old.jobs) == 1:
            self._submitted[job] = old
            self._executor.follow(job, old.record.job_id or "", old.record.logs)

    def close(self, is_cancelled: bool) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()
        if is_cancelled:
            for submitted in self._submitted.values():
                if submitted.file:
                    submitted.file.unlink(missing_ok=True)

    # The dispatcher's thread.

    def _submit_for_ever(self) -> None:
        while True:
            with self._changed:
                while not self._is_closed and (waiting := self._next()) is None:
                    self._changed.wait(0.5)
                if self._is_closed:
                    return
                assert waiting is not None
                jobs, waiting.jobs = waiting.jobs[: waiting.pack], waiting.jobs[waiting.pack :]
            try:
                self._submit(jobs, waiting)
            except Exception as error:  # Snakemake would wait for these jobs for ever.
                self._submitted.pop(jobs[0], None)
                self._give_up(jobs, waiting.request, str(error))

    def _next(self) -> _Waiting | None:
        """The jobs whose turn it is: a full pack if there is one, and else a pack that has stopped growing."""
        now = time.monotonic()
        self._waiting = {key: each for key, each in self._waiting.items() if each.jobs}
        for each in self._waiting.values():
            if each.request in self._refused or self._executor.is_told_to_stop:
                return each
        if len(self._submitted) >= self._executor.most_allocations:
            return None
        allowed = [each for each in self._waiting.values() if now >= self._next_try.get(each.request, 0)]
        full = (each for each in allowed if len(each.jobs) >= each.pack)
        settled = (each for each in allowed if now - each.last_arrival > _SECONDS_TO_FILL_A_PACK)
        return next(full, None) or next(settled, None)

    def _submit(self, jobs: list[Job], waiting: _Waiting) -> None:
        if waiting.request in self._refused or self._executor.is_told_to_stop:
            for job in jobs:
                self._executor.fail(job, None, [], for_good=True)
            return
        members = [work.member for job in jobs if (work := self._work_of(job))]
        record = Allocation(members, jobs[0].resources.get("runtime"))
        file = FOLDER / f"{uuid.uuid4().hex}.json" if members else None
        if file:
            write_record(file, record)
        with self._changed:
            self._submitted[jobs[0]] = _Submitted(record, file, waiting.request, jobs)
        refusal = self._executor.submit(jobs[0], len(jobs), {ALLOCATION_VARIABLE: str(file)} if file else {})
        if refusal is None:
            return
        if file:
            file.unlink()
        with self._changed:
            del self._submitted[jobs[0]]
            if not is_for_now(refusal, any(each.request == waiting.request for each in self._submitted.values())):
                self._give_up(jobs, waiting.request, refusal)
                return
            self._say_once(f"The scheduler takes no more jobs for now, so the rest follow as room comes:\n{refusal}")
            pause = _CHECKS_BETWEEN_REFUSALS * self._executor.seconds_between_checks
            self._next_try[waiting.request] = time.monotonic() + pause
            waiting.jobs[:0] = jobs

    def _give_up(self, jobs: list[Job], request: Hashable, refusal: str) -> None:
        self._refused.add(request)
        first, *others = jobs
        self._executor.announce(first)
        advice = "Check its `resources` and the profile's. No job that asks for the same is submitted."
        self._executor.fail(first, f"The scheduler refused it:\n{refusal}\n{advice}", [], for_good=True)
        for job in others:
            self._executor.fail(job, None, [], for_good=True)

    def on_accepted(self, job: Job, job_id: str | None, logs: list[str]) -> None:
        executor, submitted = self._executor, self._submitted[job]
        submitted.record = replace(
            submitted.record, executor=executor.name, job_id=job_id, job_name=executor.job_name, logs=logs
        )
        if submitted.file:
            write_record(submitted.file, submitted.record)
        self._submissions.update(member.output for member in submitted.record.members)
        for each in submitted.jobs:
            executor.announce(each)
        if executor.is_array_asked_for(job):
            self._say_once("An array would give all runs the same resources, so each is a job of its own. See `pack`.")

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            notice(text)

    # The plugin's thread.

    def on_end(self, job: Job, ending: Ending) -> None:
        with self._changed:
            submitted = self._submitted.pop(job, None) or _Submitted(Allocation([], None), None, jobs=[job])
            for member in submitted.record.members:
                self._old.pop(member.output, None)
            self._next_try.clear()
            self._changed.notify()
        if submitted.file:
            with suppress(OSError):
                submitted.file.unlink()
        for each in submitted.jobs:
            # The exit code is the first job's alone, and a scheduler may call a job that it has forgotten a success.
            is_vouched_for = ending.succeeded and each is job and not submitted.is_old
            if work := self._work_of(each):
                self._judge(each, Path(work.member.output), is_vouched_for, ending, submitted.record.logs)
            elif is_vouched_for:
                self._executor.succeed(each)
            else:
                self._executor.fail(each, ending.message, ending.logs)

    def _judge(self, job: Job, output: Path, is_vouched_for: bool, ending: Ending, logs: list[str]) -> None:
        if ending.was_preempted:
            with suppress(OSError):  # Here an error would keep Snakemake waiting for the job.
                excuse_attempt(output)
            self._submissions[str(output)] -= 1
        never_starts = self._submissions[str(output)] >= read_attempts(output).started + _MOST_JOBS_WITHOUT_A_START
        # Listing the folder gets past the cache of a network file system.
        if (is_vouched_for and not never_starts) or output in output.parent.glob(f"*{output.name}"):
            self._executor.succeed(job)
            return
        message = ending.message or "The job ended before this run did."
        if never_starts:
            message += " Its jobs keep failing before Seedbed starts, so it is given up."
        self._executor.fail(job, message, ending.logs or logs, for_good=never_starts)
