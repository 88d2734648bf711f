"""Compares a plan with what is on disk: which jobs are due, and what each waits for. It writes nothing."""

import math

from seedbed.plan.jobs import BatchMember, Evaluate, Job, PublishBatch, RunJobs, TrainSlot
from seedbed.plan.plan import Plan
from seedbed.plan.publishing import publishing_jobs
from seedbed.plan.round_jobs import Node, RoundJobs
from seedbed.plan.runs import PlannedRun, TrainedRun

# Starting a job costs more than merging or exporting a run, so many runs that wait for just that share a job.
_FEWEST_BATCHED_RUNS = 8
_LARGEST_BATCH = 50
# From this many runs on, Snakemake would take long over the graph of every run's own jobs.
_LARGE_STUDY = 200


class JobGraph:
    """The jobs of a plan.

    :param batch_cores: how many batches of runs may be published at once. With None, each run keeps its own jobs
    :param needs_every_run: whether a run may wait in a batch for others to train
    """

    def __init__(self, plan: Plan, batch_cores: int | None = None, needs_every_run: bool = True) -> None:
        self.plan = plan
        # By rule and key. Each comes after all that it waits for.
        self.nodes: dict[tuple[str, str], Node] = {}
        # With those that decisions have added by now.
        self.trained = plan.trained_so_far()
        # By their folders in the store. Training needs no Job, since a run's spec is its input.
        self.to_train: dict[str, TrainedRun] = {}
        # The output of each run's train job, by the run's key.
        self.markers: dict[str, str] = {}
        # By the run's key, the jobs after which a run is published and scored.
        self.publishers: dict[str, list[Node]] = {}
        # The runs whose own jobs have nothing to do, since a batch, a slot or an earlier command publishes them.
        self.delegated: set[str] = set()

        jobs = publishing_jobs(plan)
        added = self.trained[len(plan.trained) :]
        run_jobs = jobs.runs + [RunJobs.of(jobs.aggregate.folder, jobs.aggregate.store, run) for run in added]
        for run, own in zip([*plan.runs, *added], run_jobs, strict=True):
            self._add_run(run, own)
        if batch_cores:
            self._batch_runs(batch_cores, needs_every_run)

        self.rounds = RoundJobs(plan, self._add, self.publishers)
        self.delegated.update(self.rounds.deferred_runs)
        config = self._add(jobs.config, self.rounds.after_searches)
        games = [self._add(export, self.rounds.after_game[export.key]) for export in jobs.games]
        runs = [node for nodes in self.publishers.values() for node in nodes]
        tables = self._add(jobs.aggregate, [*runs, *self.rounds.after_added_seeds, *games])
        pictures = [self._add(job, [tables]) for job in jobs.pictures]
        self._add(jobs.report, [config, *pictures])

    def needs_torch(self) -> bool:
        """Whether a job is due that trains, or that plays what the store lacks."""
        for job in self.due_jobs():
            if isinstance(job, TrainSlot):
                return True
            if isinstance(job, Evaluate) and job.source.run.has_ended():
                files = map(job.source.run.evaluation_file, job.requests.all())
                if not all(file.exists() for file in files):
                    return True
        return bool(self.to_train)

    def due_jobs(self) -> list[Job]:
        return [node.job for node in self.nodes.values() if node.due]

    def _add(self, job: Job, needs: list[Node], is_forced: bool = False) -> Node:
        due = is_forced or any(node.due for node in needs) or not job.is_done()
        node = self.nodes[job.rule, job.key] = Node(job, list(dict.fromkeys(needs)), due)
        return node

    def _add_run(self, run: PlannedRun, jobs: RunJobs) -> None:
        key, trains = run.name.key, False
        if isinstance(run, TrainedRun):
            if self.plan.needs_training(run):
                self.to_train.setdefault(run.source.folder, run)
            trains = run.source.folder in self.to_train
            # An ended run's marker stays an input, or Snakemake's `--rerun-triggers input` would see a change.
            if trains or (run.stored.has_ended() and run.stored.marker.exists()):
                self.markers[key] = str(run.stored.marker)
        merge = self._add(jobs.merge, [], is_forced=trains)
        self.publishers[key] = [merge, self._add(jobs.merge.export(), [merge])]
        if jobs.evaluate:
            self.publishers[key].append(self._add(jobs.evaluate, [], is_forced=merge.due))

    def _batch_runs(self, cores: int, needs_every_run: bool) -> None:
        is_large = len(self.publishers) >= _LARGE_STUDY
        trains = {run.name.key for run in self.trained if run.source.folder in self.to_train}
        unmerged = [key for key, (merge, *_) in self.publishers.items() if merge.due]
        self._add_batches([key for key in unmerged if key not in trains], cores)
        if is_large and needs_every_run:
            self._add_batches([key for key in unmerged if key in trains], cores)
        if is_large:
            for key, nodes in self.publishers.items():
                if not any(node.due for node in nodes):
                    self._delegate(key, [])

    def _add_batches(self, keys: list[str], cores: int) -> None:
        """Splits the runs evenly. Neighbours stay together, since they end their training at about the same time."""
        if len(keys) < _FEWEST_BATCHED_RUNS:
            return
        count = min(len(keys) // 2, cores * math.ceil(len(keys) / (cores * _LARGEST_BATCH)))
        for number in range(count):
            members = keys[number * len(keys) // count : (number + 1) * len(keys) // count]
            jobs = [node.job for key in members for node in self.publishers[key] if isinstance(node.job, BatchMember)]
            batch = self._add(PublishBatch(str(self.plan.layout.folder), jobs), [])
            for key in members:
                self._delegate(key, [batch])

    def _delegate(self, key: str, publishers: list[Node]) -> None:
        self.publishers[key] = publishers
        self.delegated.add(key)
