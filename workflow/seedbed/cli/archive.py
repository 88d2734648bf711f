"""`seedbed archive`."""

from argparse import Namespace
from pathlib import Path

from seedbed.archive.draft import ArchiveDraft
from seedbed.archive.packing import pack
from seedbed.archive.paths import ArchivePaths
from seedbed.archive.review import review
from seedbed.archive.secrets import SecretRemover
from seedbed.cli.earlier_code import plan_as_trained
from seedbed.cli.experiment import experiment_of, overrides_of, writing_to
from seedbed.config.experiment import read_configs
from seedbed.config.fingerprint import recording_digests
from seedbed.console import warn
from seedbed.errors import UserError, truncated_list
from seedbed.plan.graph import JobGraph
from seedbed.plan.jobs import ResolveConfig
from seedbed.plan.plan import Plan
from seedbed.plan.remaining import jobs_before_tables, unfinished
from seedbed.smoke_test.scratch import scratch_store


def archive(arguments: Namespace) -> None:
    """Packs a finished experiment into a zip that works wherever it is unpacked."""
    target: Path = arguments.output
    if target.suffix.lower() != ".zip" or target.is_dir():
        raise UserError(f"-o {target}: must name a .zip file, such as supplement.zip.")
    experiment = experiment_of(arguments)
    raw_config = read_configs(arguments.configfile, overrides_of(arguments))
    with recording_digests() as digests:
        plan = plan_as_trained(experiment, partial=False)
        secrets = SecretRemover(plan, raw_config, digests)
        # Models and logs may not fit into the system's temporary folder.
        with writing_to(plan), scratch_store(plan.layout.work) as folder:
            _require_finished(plan)
            draft = ArchiveDraft(folder.resolve(), ArchivePaths(experiment))
            pack(plan, raw_config, draft, secrets, arguments.models, arguments.include)
            warnings = [*dict.fromkeys(draft.notes), *secrets.require_none_left(draft), *review(draft, experiment)]
            draft.write_zip(target)
    if plan.code.as_of:
        warn(
            "Your code has been edited since the runs. The archive has theirs; `seedbed status --diff` shows the edit."
        )
    for warning in warnings:
        warn(warning)
    models = "with" if arguments.models else "without"
    print(f"Wrote {target}: {len(draft.files):,} files, {target.stat().st_size / 1e6:,.1f} MB, {models} the models.")


def _require_finished(plan: Plan) -> None:
    graph = JobGraph(plan)
    if waiting := unfinished(graph):
        raise UserError(
            f"Only a finished experiment can be archived. Not finished: {truncated_list(waiting)}. "
            "`seedbed status` says why, and snakemake trains them."
        )
    if stale := [job.key for job in jobs_before_tables(graph) if not isinstance(job, ResolveConfig)]:
        raise UserError(
            f"{plan.layout.folder}: is out of date for {truncated_list(dict.fromkeys(stale))}. Run snakemake first."
        )
