"""The merge_events step: a run's record, models and one event file in its folder, and its points for later steps."""

import sys
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from seedbed.console import aside, warn
from seedbed.errors import UserError
from seedbed.logs.blocks import BlockFile, PointFile
from seedbed.logs.discovery import MERGED_NAME
from seedbed.logs.events.reader import Attachment, EventFile
from seedbed.logs.events.writer import write_events
from seedbed.logs.options import ReadOptions
from seedbed.logs.segments import EpisodeTables, no_episodes
from seedbed.plan.jobs import MergeEvents
from seedbed.plan.runs import ImportedSource, StoredSource
from seedbed.records import fields_of
from seedbed.results.last_copies import vacate
from seedbed.results.layout import RUN_CSVS, RUN_FILES, Layout
from seedbed.results.record import TrainedRecord, published_copy, write_run_record
from seedbed.steps.audit import audit, with_findings
from seedbed.steps.own_code import EndedRunCode
from seedbed.store.code.versions import adoption_warning
from seedbed.store.models import MODELS, copy_model, is_whole_model, saved_steps, step_model, step_model_files
from seedbed.store.reading import DamagedRunError, RunLogs, open_run
from seedbed.store.result import Outcome
from seedbed.store.run import StoredRun, UnfinishedError


class _WorkFiles:
    """What has been read of a run. It waits on disk, since a long run does not fit into a login node's memory."""

    def __init__(self, layout: Layout, run: str) -> None:
        # Event files hold 32-bit values, and an imported CSV may hold more.
        self.points = PointFile(layout.points(run))
        self.episodes = BlockFile[EpisodeTables](layout.episodes(run))
        self.attachments = BlockFile[list[Attachment]](layout.attachments(run))

    def fill_from(self, logs: RunLogs) -> None:
        """Reads all the logs. A damaged run changes no file."""
        with (
            self.points.writing() as add_points,
            self.attachments.writing() as add_attachments,
            self.episodes.writing() as add_episodes,
        ):
            for window in logs.windows():
                add_points(window.points)
                add_attachments(window.attachments)
            add_episodes(no_episodes())  # A table without rows still gets its CSV.
            for block in logs.episodes():
                add_episodes(block)


def merge_events(job: MergeEvents) -> None:
    """Fills the run's folder from its source. Nothing there is touched before the source has been read whole."""
    layout, folder = job.layout, job.layout.run(job.key)
    with job.stamping() as files:
        job.export().output.unlink(missing_ok=True)
        work = _WorkFiles(layout, job.key)
        if isinstance(job.source, StoredSource):
            _publish_trained(job, job.source, work)
        else:
            _publish_imported(job, job.source, work)
        files += [work.episodes.path, work.points.path]
        files += [folder / name for name in RUN_FILES if name not in RUN_CSVS and (folder / name).exists()]
        files += list(step_model_files(folder))


def _publish_imported(job: MergeEvents, source: ImportedSource, work: _WorkFiles) -> None:
    from seedbed.steps.import_run import read_imported

    imported = read_imported(job.name, source)
    if imported.record.steps_from:
        aside(f"{job.key}: steps are from {imported.record.steps_from}.", sys.stderr)
    for warning in imported.record.warnings:
        print(f"{job.key}: {warning}", file=sys.stderr)
    folder = job.layout.run(job.key)
    vacate(job.layout, job.key, Path(job.store), [Path(file.path) for file in source.files])
    write_events(folder / MERGED_NAME, imported.points, imported.attachments)
    write_run_record(folder, imported.record)
    work.points.write(imported.points)
    work.episodes.write_blocks([imported.episodes])


def _publish_trained(job: MergeEvents, source: StoredSource, work: _WorkFiles) -> None:
    run, folder = source.run, job.layout.run(job.key)
    published = published_copy(folder, run.fingerprint)
    try:
        logs = open_run(run)
        work.fill_from(logs)
    except (UnfinishedError, DamagedRunError) as error:
        if published is None:
            raise
        if isinstance(error, DamagedRunError):
            warn(f"{run.folder}: this stored run is damaged: {error.cause}. Its copy in {folder} is kept, and used.")
        found = audit(run, folder, published.run_spec(), published)
        noted = _with_code(with_findings(published, found, job.name), job, source)
        if noted != published:
            write_run_record(folder, noted)
        if run.has_ended() or not job.layout.without_models.exists():
            _publish_models(run, folder, published)
        _read_back(folder, run, work.points)
        work.episodes.write_blocks([])  # Without tables, the published CSVs of episodes stay as they are.
        return

    if published is None or published.weights_sha256 != logs.result.weights_sha256:
        vacate(job.layout, job.key, Path(job.store))
    record = TrainedRecord(
        **fields_of(logs.result, Outcome),
        env=job.name.env,
        agent=job.name.agent,
        seed=int(job.name.seed),
        fingerprint=run.fingerprint,
        spec=logs.spec.to_dict(),
    )
    record = with_findings(record, audit(run, folder, logs.spec, logs.result), job.name)
    record = _with_code(record, job, source)
    _publish_models(run, folder, record)
    write_events(folder / MERGED_NAME, work.points, chain.from_iterable(work.attachments))
    work.attachments.path.unlink()
    write_run_record(folder, record)


def _with_code(record: TrainedRecord, job: MergeEvents, source: StoredSource) -> TrainedRecord:
    """Copies the run's code to the results, and gives the record with what the store knows of that code."""
    code = EndedRunCode(Path(job.store), job.layout.folder, source.code, record, None)
    warnings, version = record.warnings, code.version()
    if version and version.adopted and record.code is None:
        warnings = [*warnings, adoption_warning(version)]
    return replace(record, code=code.publish(), accepted_edits=version.edits if version else [], warnings=warnings)


def _publish_models(run: StoredRun, folder: Path, record: TrainedRecord) -> None:
    """Copies each model that the run's folder lacks, so that a damaged one in the store replaces no good one."""
    spec = record.run_spec()
    kept = [step_model(Path(), step) for step in saved_steps(run.folder)]
    for name in [*map(Path, MODELS), *kept]:
        in_store, in_results = is_whole_model(run.folder / name, spec), is_whole_model(folder / name, spec)
        if in_store and not in_results:
            copy_model(run.folder / name, folder / name)
        elif in_results and not in_store and run.has_ended():
            warn(f"{run.folder / name}: is missing or damaged. Its copy in {folder} is kept, and used.")
        elif not in_results:
            warn(f"{folder / name}: is missing or damaged, and the store has no intact copy of it.")


def _read_back(folder: Path, run: StoredRun, target: PointFile) -> None:
    """Reads the points back from a run's folder, which has become the only copy."""
    if (folder / MERGED_NAME).exists():
        warnings: list[str] = []
        target.write(EventFile(folder / MERGED_NAME, warnings.append))
        if not target.is_empty() and not warnings:
            return
    if not (folder / "scalars.csv").exists():
        raise UserError(
            f"{folder}: has lost its logs, and the store has no intact copy of them. "
            f"Restore them, or delete this folder and {run.folder} to train the run again."
        )
    from seedbed.logs.tabular.table_logs import read_table_log

    points = read_table_log(folder / "scalars.csv", ReadOptions()).log_of().points
    write_events(folder / MERGED_NAME, points)
    target.write(points)
