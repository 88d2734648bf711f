"""What a real command does before its first job, while it holds the experiment's lock."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from seedbed.files import write_file
from seedbed.hashing import save_hashes
from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import MergeEvents, PublishingJob, RunJob
from seedbed.results.commands import commands_snapshot
from seedbed.results.live import link_logs
from seedbed.results.manifests import read_manifest
from seedbed.steps.attempts import attempts_file
from seedbed.steps.keep_code import keep_code
from seedbed.store.run import StoredRun
from seedbed.store.usage import Registration


def register_runs(graph: JobGraph) -> None:
    """Tells the store which runs the experiment uses, and gives it their code. Outdated stamps are withdrawn."""
    plan = graph.plan
    layout, store = plan.layout, plan.experiment.store
    fingerprints = {run.stored.fingerprint for run in graph.trained}
    fingerprints.update(slot.run.fingerprint for each in graph.rounds.known for slot in each.filled.values())
    for game in plan.games:
        if record := game.published_record(layout):
            fingerprints.update(run.fingerprint for run in record.runs)
    Registration.of(store, layout.folder).register(layout.folder, fingerprints)
    keep_code(graph)  # Only now, so that `seedbed clean` knows of the experiment.
    save_hashes(store)
    # A job that is due only for the sake of an earlier one must stay so, should this command end between them.
    for job in graph.due_jobs():
        if isinstance(job, PublishingJob) and not isinstance(job, RunJob):
            job.stamp.unlink(missing_ok=True)


def prepare_training(graph: JobGraph) -> None:
    """Writes the specs of the runs that have yet to train, and the links by which TensorBoard finds new runs."""
    plan = graph.plan
    snapshot = commands_snapshot(plan.layout)
    for run in graph.trained:
        if run.source.folder in graph.to_train:  # Agents with the same settings each have their own request.
            StoredRun.create(plan.experiment.store, run.spec, run.options, snapshot)
    for run in graph.to_train.values():
        attempts_file(run.stored.marker).unlink(missing_ok=True)
        run.stored.marker.unlink(missing_ok=True)  # A job that gave the run up has left one.
    for run in graph.trained:
        if graph.nodes[MergeEvents.rule, run.name.key].due:
            link_logs(plan.layout, run.stored, plan.layout.live / run.name.key)


def write_job_inputs(graph: JobGraph) -> None:
    """Leaves each job's input in `.work/jobs/`, and nothing of earlier commands."""
    shutil.rmtree(graph.plan.layout.staging, ignore_errors=True)
    folder = graph.plan.layout.jobs
    folder.mkdir(parents=True, exist_ok=True)
    jobs = [node.job for node in graph.nodes.values()]
    jobs = [job for job in jobs if not (isinstance(job, RunJob) and job.key in graph.delegated)]
    wanted = {f"{job.digest}.json": job for job in jobs}
    present = {path.name for path in folder.iterdir()}
    for name in present - set(wanted):
        (folder / name).unlink(missing_ok=True)
    for name in set(wanted) - present:
        wanted[name].write_input()


def write_plan_file(graph: JobGraph) -> None:
    """Writes the file that is an input of every due job, and sees to it that it is newer than their outputs."""
    layout = graph.plan.layout
    # Snakemake takes a small file with unchanged content for an unchanged one.
    write_file(layout.plan, f"{time.time_ns()}\n")
    now = layout.plan.stat().st_mtime
    for file in _published_outputs(graph):
        # Files from an archive or from another machine may be dated in the future.
        if file.exists() and file.stat().st_mtime >= now:
            os.utime(file, (now - 1, now - 1))


def _published_outputs(graph: JobGraph) -> Iterator[Path]:
    """The files that earlier commands may have written for the jobs that Snakemake will look at."""
    layout = graph.plan.layout
    runs = {key for key in layout.published_runs() if graph.publishers.get(key)}
    for job in (node.job for node in graph.nodes.values()):
        if isinstance(job, PublishingJob) and (job.key in runs or not isinstance(job, RunJob)):
            yield job.output
            yield from (layout.folder / name for name in read_manifest(job.manifest))
    yield from layout.previews.glob("*")
