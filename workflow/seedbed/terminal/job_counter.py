"""How far a command has come. Only jobs that have started are polled, so a large experiment costs no more."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import fmean

from seedbed.errors import UserError
from seedbed.status import ENDED, Status
from seedbed.store.status import RunStatus, run_status
from seedbed.terminal.tasks import Task

# A cluster may hold thousands of jobs, and its file system is slow. The others get their turn next time.
_MOST_RUNS_A_POLL = 50
# Small jobs take a core now and then, so the number of runs at a time is the highest of this many polls.
_POLLS_REMEMBERED = 30


@dataclass
class ActiveJob:
    """A job that Snakemake has started or submitted."""

    task: Task
    is_local: bool
    started: float
    polled_at: float = float("-inf")
    status: RunStatus = field(default_factory=lambda: RunStatus(Status.PENDING))
    budget: int | None = None
    has_trained: bool = False

    @property
    def is_training(self) -> bool:
        """Whether a trainer holds the run, be it stalled or not."""
        return self.status.state in (Status.RUNNING, Status.STALLED)

    @property
    def share(self) -> float:
        """How much of the run is done, from 0 to 1."""
        if self.has_trained and self.status.state in ENDED:
            return 1.0
        if not self.is_training or not self.budget:
            return 0.0
        return min(1.0, (self.status.steps or 0) / self.budget)


@dataclass(frozen=True)
class Overview:
    """A command at one moment. The counts are of the runs that it trains."""

    total: int
    ended: int
    failed: int
    # From 0 to 1.
    share: float
    seconds: float
    seconds_left: float | None
    # By Snakemake's ids.
    jobs: dict[int, ActiveJob]
    # Whether a decision may yet leave out some of the runs that `total` and `seconds_left` count.
    may_skip_runs: bool = False


@dataclass
class _Mean:
    total: float = 0.0
    count: int = 0

    def add(self, value: float) -> None:
        self.total += value
        self.count += 1


class JobCounter:
    """Counts the jobs that Snakemake tells of, from any thread, and asks the store about those under way."""

    def __init__(self, tasks: Iterable[Task], clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._started = clock()
        self._lock = threading.Lock()
        tasks = list(tasks)
        self._waiting = Counter(task.group for task in tasks if task.group)
        self._waiting_slots = sum(task.is_optional for task in tasks)
        self.total = self._waiting.total()
        self._ended = 0
        self._failed: set[int] = set()
        self._active: dict[int, ActiveJob] = {}
        self._run_seconds: dict[tuple[str, str], _Mean] = {}
        self._runs_at_a_time: deque[int] = deque(maxlen=_POLLS_REMEMBERED)

    @property
    def may_skip_runs(self) -> bool:
        """Whether some runs still to come are slots, which a decision may leave empty."""
        return self._waiting_slots > 0

    def skip(self, task: Task) -> None:
        """Records that a job had no work. It counts as if it had never been planned."""
        with self._lock:
            if task.group:
                self._stop_waiting_for(task)
                self.total -= 1

    def start(self, job_id: int, task: Task, is_local: bool) -> None:
        """Records a job's start, or its submission. A job that has failed may start again."""
        with self._lock:
            if job_id in self._failed:
                self._failed.remove(job_id)
            elif task.group and job_id not in self._active:
                self._stop_waiting_for(task)
            self._active[job_id] = ActiveJob(task, is_local, self._clock())

    def _stop_waiting_for(self, task: Task) -> None:
        assert task.group is not None
        self._waiting[task.group] -= 1
        if task.is_optional:
            self._waiting_slots -= 1

    def end(self, job_id: int, succeeded: bool) -> ActiveJob | None:
        """Records a job's end, and returns the job with its run's last state."""
        with self._lock:
            job = self._active.pop(job_id, None)
            if job is None or job.task.group is None:
                return job
            self._poll(job)
            # A cluster job that gives its run up ends well.
            gave_up = job.status.state in (Status.FAILED, Status.PAUSED) and not job.task.is_trial
            if not succeeded or gave_up:
                self._failed.add(job_id)
                return job
            self._ended += 1
            if seconds := self._seconds_so_far(job):
                self._run_seconds.setdefault(job.task.group, _Mean()).add(seconds)
            return job

    def overview(self) -> Overview:
        """Reads the progress of the runs under way."""
        with self._lock:
            runs = [job for job in self._active.values() if job.task.group]
        for job in sorted(runs, key=lambda job: job.polled_at)[:_MOST_RUNS_A_POLL]:
            self._poll(job)
        with self._lock:
            runs = [job for job in self._active.values() if job.task.group]
            self._runs_at_a_time.append(sum(job.is_local or job.is_training for job in runs))
            done = self._ended + len(self._failed) + sum(job.share for job in runs)
            return Overview(
                total=self.total,
                ended=self._ended,
                failed=len(self._failed),
                share=done / self.total if self.total else 1.0,
                seconds=self._clock() - self._started,
                seconds_left=self._seconds_left(runs),
                jobs={job_id: replace(job) for job_id, job in self._active.items()},
                may_skip_runs=self.may_skip_runs,
            )

    def _poll(self, job: ActiveJob) -> None:
        job.polled_at = self._clock()
        with suppress(OSError, UserError):  # The job meets that too, and says so.
            if run := job.task.run():
                job.status = run_status(run)
                if job.is_training and not job.has_trained:
                    job.budget = run.spec().steps
                    job.has_trained = True

    def _seconds_so_far(self, job: ActiveJob) -> float:
        """The time that a job has taken, without that in a cluster's queue."""
        if job.is_local:
            return self._clock() - job.started
        if job.status.rate:
            return (job.status.steps or 0) / job.status.rate
        return 0.0

    def _seconds_left(self, runs: list[ActiveJob]) -> float | None:
        """Each run still to come counts as long as those of its group, or else as long as the other groups' runs."""
        means = {group: replace(mean) for group, mean in self._run_seconds.items()}
        waiting = +self._waiting
        lefts = []
        for job in runs:
            assert job.task.group is not None
            if job.is_training and job.status.seconds_left is not None:
                lefts.append(job.status.seconds_left)
                means.setdefault(job.task.group, _Mean()).add(self._seconds_so_far(job) + job.status.seconds_left)
            elif job.share < 1:
                waiting[job.task.group] += 1
        at_a_time = max(self._runs_at_a_time)
        if not means or not at_a_time or not (lefts or waiting):
            return None
        seconds = {group: mean.total / mean.count for group, mean in means.items()}
        usual = fmean(seconds.values())
        work = sum(lefts) + sum(count * seconds.get(group, usual) for group, count in waiting.items())
        longest = max([*lefts, *(seconds.get(group, usual) for group in waiting)])
        return max(work / at_a_time, longest)
