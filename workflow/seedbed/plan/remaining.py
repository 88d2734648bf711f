"""What is left of a plan's jobs, for a report that is written without Snakemake or after some runs have failed."""

from msgspec.structs import replace

from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import BatchMember, ExportGame


def unfinished(graph: JobGraph) -> list[str]:
    """The keys of the runs and games that have yet to train, and what has yet to be decided."""
    games = [key for key, needs in graph.rounds.after_game.items() if needs]
    return _untrained_runs(graph) + games + graph.rounds.unsettled


def jobs_before_tables(graph: JobGraph) -> list[BatchMember]:
    """The due jobs that train nothing and wait for no training, in their order. A game is taken as far as it is."""
    untrained = set(_untrained_runs(graph))
    jobs: list[BatchMember] = []
    for job in graph.due_jobs():
        if isinstance(job, ExportGame) and graph.rounds.after_game[job.key]:
            jobs.append(replace(job, partial=True))
        elif isinstance(job, BatchMember) and job.key not in untrained:
            jobs.append(job)
    return jobs


def _untrained_runs(graph: JobGraph) -> list[str]:
    return [run.name.key for run in graph.trained if run.source.folder in graph.to_train]
