import gc
import os
import re

# These modules and a large study are millions of objects that stay, and the collector would keep walking them.
gc.set_threshold(100_000)

from seedbed.plan.jobs import (
    Aggregate,
    Decide,
    Evaluate,
    ExportCsv,
    ExportGame,
    MergeEvents,
    PaperFigureJob,
    PaperPartJob,
    PaperTableJob,
    PlayPayoffs,
    Plot,
    PublishBatch,
    PublishSlot,
    RecordVideos,
    Report,
    ResolveConfig,
    TrainSlot,
)
from seedbed.runners.registry import runners_file_names
from seedbed.snakemake_adapter.rules import Rules

# A user's Snakefile shares these files' names, so they are few.
# This reads the config and plans the experiment. `SEEDBED.graph` has each job, and says whether it is due.
# A cluster job parses these files again. It has no graph, and so its rule has no inputs there.
SEEDBED = Rules(workflow)


wildcard_constraints:
    run="[^/]+/[^/]+/seed-[^/]+",  # ENV/AGENT/seed-N
    stored=".*[0-9a-f]{20}",  # A run's folder in the store, named by its fingerprint.


def one_of(names):
    """A wildcard's constraint."""
    return "|".join(map(re.escape, names)) or "(?!)"


def key_of(wildcards):
    """Tells a job from the others of its rule."""
    return wildcards[0] if len(wildcards) else ""


def node_of(kind, wildcards):
    return SEEDBED.graph.nodes.get((kind.rule, key_of(wildcards)))


def plan_file(is_due):
    """Tells Snakemake whether a job is due, which Seedbed knows from the content of its settings and its files.

    The file is newer than every output, so a job runs unless it takes the file as `ancient`.
    """
    if is_due:
        return SEEDBED.newest_plan
    return ancient(SEEDBED.last_plan) if SEEDBED.last_plan else []


def plan_for(kind):
    def plan(wildcards):
        if SEEDBED.graph is None:
            return []
        if node := node_of(kind, wildcards):
            return plan_file(node.due)
        if key_of(wildcards) in SEEDBED.graph.rounds.deferred_runs:
            return plan_file(is_due=True)
        # No such file exists, so Snakemake looks for another way to the output, or says why it has none.
        return f"{key_of(wildcards) or kind.rule}, which is not in the config"

    return plan


def plan_for_training(wildcards):
    if SEEDBED.graph is None:
        return []
    return plan_file(wildcards.stored in SEEDBED.graph.to_train)


def trained_run(wildcards):
    """The output of the run's `train` job. An imported run has none."""
    return SEEDBED.graph.markers.get(wildcards.run, [])


def trained_runs_of_batch(wildcards):
    batch = node_of(PublishBatch, wildcards)
    keys = {job.key for job in batch.job.jobs} if batch else set()
    return sorted(SEEDBED.graph.markers[key] for key in keys & SEEDBED.graph.markers.keys())


def publisher_of_run(wildcards):
    """The output of the `publish_batch` or `publish_slot` job that does the work of this run's own jobs, if any."""
    if wildcards.run not in SEEDBED.graph.delegated:
        return []
    return [str(node.job.output) for node in SEEDBED.graph.publishers[wildcards.run]]


def outputs_of(*kinds, before):
    """The first output of each job of these kinds that must end `before` a job starts.

    Snakemake asks again after each `decide` job, and so drops the slots that the decision has left empty.
    """

    def outputs(wildcards):
        node = SEEDBED.graph and node_of(before, wildcards)
        needs = SEEDBED.graph.rounds.with_work(node.needs) if node else []
        return [str(each.job.output) for each in needs if isinstance(each.job, kinds)]

    return outputs


def published_runs(before):
    """The outputs after which the runs that a job reads have their CSVs and scores."""
    return outputs_of(ExportCsv, Evaluate, PublishBatch, PublishSlot, before=before)


def command_for(kind):
    """The command that runs a job's script. A run's own jobs only lead to the batch or slot that publishes it."""
    command = SEEDBED.command(kind.rule)

    def unless_delegated(wildcards):
        is_delegated = SEEDBED.graph and wildcards.get("run") in SEEDBED.graph.delegated
        return "true" if is_delegated else command(wildcards)

    return unless_delegated


def settings_for(kind):
    """The file that holds all that a job needs to know."""

    def file(wildcards):
        node = node_of(kind, wildcards)
        return str(node.job.input_file) if node else ""

    return file


def training_settings(wildcards, output):
    """Only a run that has yet to train has this file. Snakemake ignores changes of a param that takes `output`."""
    return SEEDBED.train_input(wildcards)
