"""What a real command does before its first job, while it holds the experiment's lock."""

import shutil

from seedbed.hashing import save_hashes
from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import MergeEvents
from seedbed.results.commands import commands_snapshot
from seedbed.results.live import link_logs
from seedbed.steps.attempts import attempts_file
from seedbed.steps.keep_code import keep_code
from seedbed.store.run import StoredRun
from seedbed.store.usage import Registration


def register_runs(graph: JobGraph) -> None:
    """Tells the store which runs the experiment uses, and gives it their code."""
    keep_code(graph)
    plan = graph.plan
    layout, store = plan.layout, plan.experiment.store
    fingerprints = {run.stored.fingerprint for run in graph.trained}
    for rounds in graph.rounds.values():
        fingerprints.update(slot.run.fingerprint for each in rounds for slot in each.filled.values())
    fingerprints.update(slot.run.fingerprint for each in graph.late.trial_rounds for slot in each.filled.values())
    for game in plan.games:
        if record := game.published_record(layout):
            fingerprints.update(run.fingerprint for run in record.runs)
    Registration.of(store, layout.folder).register(layout.folder, fingerprints)
    save_hashes(store)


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
    wanted = {f"{node.job.digest}.json": node.job for node in graph.nodes.values()}
    present = {path.name for path in folder.iterdir()}
    for name in present - set(wanted):
        (folder / name).unlink(missing_ok=True)
    for name in set(wanted) - present:
        wanted[name].write_input()
