"""Holds a plan against what is on disk: which jobs are due, and what each waits for. It writes nothing."""

import math
from dataclasses import dataclass

from seedbed.plan.decisions import Round, known_rounds
from seedbed.plan.deferred_jobs import LateJobs
from seedbed.plan.jobs import (
    Decide,
    Evaluate,
    ExportGame,
    Job,
    MergeAndExport,
    MergeEvents,
    PlayPayoffs,
    PublishingJob,
    RunJobs,
    TrainMember,
    TrainSlot,
)
from seedbed.plan.plan import Plan
from seedbed.plan.publishing import publishing_jobs
from seedbed.plan.runs import PlannedRun, TrainedRun
from seedbed.selfplay.plan.rounds import PAYOFF_SHARES, PlannedGame, payoff_share

# Starting a job costs more than merging or exporting a run, so many runs that wait for just that share a job.
_FEWEST_BATCHED_RUNS = 8
_LARGEST_BATCH = 50


@dataclass(frozen=True)
class Node:
    job: Job
    # The outputs of the jobs that must end first.
    needs: list[str]
    due: bool


class JobGraph:
    """The jobs of a plan. `batch_cores` is how many batches may run at once, or None for no batches."""

    def __init__(self, plan: Plan, batch_cores: int | None = None) -> None:
        self.plan = plan
        self._folder = str(plan.layout.folder)
        # By rule and key.
        self.nodes: dict[tuple[str, str], Node] = {}
        # By their folders in the store. Training needs no Job, since a run's spec is its input.
        self.to_train: dict[str, TrainedRun] = {}
        # The outputs to wait for before reading a run's folder, by the run's key.
        self.run_outputs: dict[str, list[str]] = {}
        # The rounds that are known by now, by the game's key.
        self.rounds: dict[str, list[Round]] = {}

        # With those that decisions have added by now.
        self.trained = plan.trained_so_far()
        # The output of each trained run's evaluation, by the run's key.
        self._scored: dict[str, list[str]] = {}
        self._due: set[str] = set()

        jobs = publishing_jobs(plan)
        added = self.trained[len(plan.trained) :]
        run_jobs = jobs.runs + [RunJobs.of(self._folder, jobs.aggregate.store, run) for run in added]
        results = self._add_runs([*plan.runs, *added], run_jobs, batch_cores)
        published = {key: outputs + self._scored.get(key, []) for key, outputs in self.run_outputs.items()}
        self.late = LateJobs(plan, self._add, published)
        results += self.late.outputs
        self._add_publishing(jobs.config, self.late.after_searches)
        results += [self._add_game(export) for export in jobs.games]
        tables = self._add_publishing(jobs.aggregate, results)
        pictures = [self._add_publishing(jobs.plot, [tables])]
        pictures += [self._add_publishing(job, [tables]) for job in (jobs.paper, jobs.videos) if job]
        self._add_publishing(jobs.report, pictures)

    def due_outputs(self) -> list[str]:
        """The outputs that must be made even if a file is there."""
        outputs = [str(node.job.output) for node in self.nodes.values() if node.due]
        return outputs + [str(run.stored.marker) for run in self.to_train.values()]

    def needs_torch(self) -> bool:
        """Whether a job is due that trains, or that plays what the store lacks."""
        for job in (node.job for node in self.nodes.values() if node.due):
            if isinstance(job, TrainSlot):
                return True
            if isinstance(job, Evaluate) and job.source.run.has_ended():
                files = map(job.source.run.evaluation_file, job.requests.all())
                if not all(file.exists() for file in files):
                    return True
        return bool(self.to_train)

    def is_idle(self, output: str) -> bool:
        """Whether a job that is ready to start has no work."""
        key, _, rule = output.rpartition(".")
        job = node.job if (node := self.nodes.get((rule, key))) else None
        if isinstance(job, PlayPayoffs):
            known = known_rounds(job.game, self.plan.layout.folder, job.round)
            return job.share not in _unplayed_shares(job.game, known, job.round)
        if isinstance(job, TrainMember):
            known = known_rounds(job.decider, self.plan.layout.folder, job.round)
            if job.round < len(known):
                filled = known[job.round].filled.get(job.slot)
                return filled is None or filled.run.has_ended()
        return self.late.is_idle(output)

    def _add(self, job: Job, needs: list[str], due: bool = True) -> str:
        self.nodes[job.rule, job.key] = Node(job, needs, due)
        if due:
            self._due.add(str(job.output))
        return str(job.output)

    def _add_publishing(self, job: PublishingJob, needs: list[str]) -> str:
        return self._add(job, needs, due=not self._due.isdisjoint(needs) or not job.is_done())

    def _add_runs(self, runs: list[PlannedRun], all_jobs: list[RunJobs], batch_cores: int | None) -> list[str]:
        """Adds each run's jobs, and gives the outputs that the tables wait for."""
        outputs = []
        waiting = []
        for run, jobs in zip(runs, all_jobs, strict=True):
            markers = self._add_training(run)
            trains = isinstance(run, TrainedRun) and run.source.folder in self.to_train
            merge_is_due = trains or not jobs.merge.is_done()
            merged = self._add(jobs.merge, markers, merge_is_due)
            export = jobs.merge.export()
            self.run_outputs[run.name.key] = [self._add_publishing(export, [merged])]
            if jobs.evaluate:
                outputs.append(self._add(jobs.evaluate, markers, merge_is_due or not jobs.evaluate.is_done()))
                self._scored[run.name.key] = outputs[-1:]
            if merge_is_due and not trains:
                waiting.append(jobs.merge)
        if batch_cores and len(waiting) >= _FEWEST_BATCHED_RUNS:
            self._add_batches(waiting, batch_cores)
        return [*outputs, *dict.fromkeys(output for each in self.run_outputs.values() for output in each)]

    def _add_training(self, run: PlannedRun) -> list[str]:
        """Notes a run that has yet to train, and gives the marker of its train job if it has one."""
        if not isinstance(run, TrainedRun):
            return []
        if self.plan.needs_training(run):
            self.to_train.setdefault(run.source.folder, run)
        elif not (run.stored.has_ended() and run.stored.marker.exists()):
            return []
        # An ended run's marker stays an input, or Snakemake's `--rerun-triggers input` would see a change.
        return [str(run.stored.marker)]

    def _add_batches(self, merges: list[MergeEvents], cores: int) -> None:
        count = min(len(merges) // 2, cores * math.ceil(len(merges) / (cores * _LARGEST_BATCH)))
        for first in range(count):
            batch = MergeAndExport(self._folder, merges[first::count])
            output = self._add(batch, [])
            for merge in batch.merges:
                self.run_outputs[merge.key] = [output]

    def _add_game(self, export: ExportGame) -> str:
        game = export.game
        if game.is_published(self.plan.layout):
            return self._add_publishing(export, [])
        known = self.rounds[game.key] = known_rounds(game, self.plan.layout.folder, game.rounds)
        members: list[str] = []
        payoffs: list[str] = []
        for number in range(game.rounds + 1):
            evidence = members + payoffs if game.decides_by_payoffs else members
            members = members + self._add_round(game, known, number, evidence)
            for share in _unplayed_shares(game, known, number):
                payoffs.append(self._add(PlayPayoffs(self._folder, game, number, share), members))
        return self._add(export, members + payoffs)

    def _add_round(self, decider: PlannedGame, known: list[Round], number: int, evidence: list[str]) -> list[str]:
        """Adds a round's decision and the slots that have yet to train, and gives the slots' outputs."""
        if number < len(known):
            slots = [each.slot for each in known[number].filled.values() if not each.run.has_ended()]
            is_recorded = known[number].file.exists()
        else:
            slots = decider.slots(self.plan.layout.folder, number)
            is_recorded = False
        decided = []
        if slots and not is_recorded:
            decided.append(self._add(Decide(self._folder, decider, number), evidence))
        return [self._add(TrainMember(self._folder, decider, number, slot.name), decided) for slot in slots]


def _unplayed_shares(game: PlannedGame, known: list[Round], number: int) -> list[int]:
    shares = list(range(PAYOFF_SHARES))
    if number >= len(known) or not known[number].has_ended():
        return shares
    history = game.history(known[: number + 1])
    return [share for share in shares if not history.are_played(payoff_share(history, number, share))]
