"""Seedbed's jobs, under the names that people know them by."""

from dataclasses import dataclass
from pathlib import Path

from seedbed.plan.graph import JobGraph
from seedbed.plan.interim_analyses import SequentialTest
from seedbed.plan.jobs import Decide, Job, PaperPartJob, PlayPayoffs, PublishingJob, PublishSlot, TrainSlot
from seedbed.plan.round_jobs import Node
from seedbed.store.run import StoredRun
from seedbed.tuning.plan.rounds import Search


@dataclass(frozen=True)
class Task:
    """One job. It trains a run if it has a `group`."""

    label: str
    # Runs of one group take about as long as each other: an agent on an env, or a role in a game.
    group: tuple[str, str] | None = None
    stored: StoredRun | None = None
    # A member's run is known only once its job has started, and has made this link to its logs.
    link: Path | None = None
    # Whether a decision may leave the job without a run.
    is_optional: bool = False
    # A trial has done its job when it pauses at the cut, and when it crashes.
    is_trial: bool = False

    def run(self) -> StoredRun | None:
        """The run that the job trains, if it is known by now."""
        if self.link is not None and self.link.is_symlink():
            return StoredRun(self.link.resolve().parent)
        return self.stored


class Tasks:
    """Finds a graph's job by its first output, which is the same under any name that a `module` gives the rule."""

    def __init__(self, graph: JobGraph) -> None:
        self._graph = graph
        self._jobs = {str(node.job.output): node.job for node in graph.nodes.values()}
        self._seen_idle: set[Node] = set()
        self._runs = {str(run.stored.marker): run for run in graph.to_train.values()}

    def of(self, output: str) -> Task | None:
        """None for the output of any other rule."""
        output = output.removesuffix(" (update)")  # As Snakemake logs it.
        if run := self._runs.get(output):
            name = run.name
            return Task(f"{name.env}/{name.agent}/seed-{name.seed}", (name.env, name.agent), stored=run.stored)
        if job := self._jobs.get(output):
            return _task(job)
        return None

    def newly_idle(self) -> list[str]:
        """The outputs of the jobs that decisions have left without work since the last call."""
        new = self._graph.rounds.idle - self._seen_idle
        self._seen_idle |= new
        return [str(node.job.output) for node in new]


def _task(job: Job) -> Task:
    if isinstance(job, TrainSlot):
        slot = job.planned_slot()
        is_trial = isinstance(job.decider, Search)
        return Task(
            label=slot.options.label or slot.name,
            group=(slot.options.env, f"{slot.options.agent}/trials" if is_trial else slot.options.agent),
            link=slot.live,
            is_optional=is_trial or isinstance(job.decider, SequentialTest),
            is_trial=is_trial,
        )
    if isinstance(job, PublishSlot):
        return Task(f"publishing {job.slot}")
    if isinstance(job, Decide):
        return Task(f"{job.decider.title}, round {job.round}")
    if isinstance(job, PlayPayoffs):
        return Task(f"{job.rule} {job.game.key}/round-{job.round}")
    if isinstance(job, PaperPartJob):
        return Task(job.place)
    if isinstance(job, PublishingJob):
        return Task(f"{job.rule} {job.key}".strip())
    return Task(job.rule)
