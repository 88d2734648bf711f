"""The merge_events step: a run's record, models and one event file in its folder, and its points for later steps."""

import sys
from pathlib import Path

from msgspec.structs import replace

from seedbed.console import aside, warn
from seedbed.errors import UserError
from seedbed.files import write_json
from seedbed.logs.discovery import MERGED_NAME
from seedbed.logs.events.reader import read_events
from seedbed.logs.events.writer import write_events
from seedbed.logs.options import ReadOptions
from seedbed.logs.points import Points
from seedbed.plan.jobs import MergeEvents
from seedbed.plan.runs import ImportedSource, StoredSource
from seedbed.records import fields_of
from seedbed.results.last_copies import vacate
from seedbed.results.layout import RUN_CSVS, RUN_FILES
from seedbed.results.record import TrainedRecord, published_copy, write_run_record
from seedbed.steps.audit import audit, with_findings
from seedbed.steps.own_code import EndedRunCode
from seedbed.store.code.versions import adoption_warning
from seedbed.store.models import MODELS, copy_model, is_whole_model, saved_steps, step_model, step_model_files
from seedbed.store.reading import DamagedRunError, EpisodeTables, read_run
from seedbed.store.result import Outcome
from seedbed.store.run import StoredRun, UnfinishedError


def merge_events(job: MergeEvents) -> None:
    """Fills the run's folder from its source. Nothing there is touched before the source has been read whole."""
    layout, folder = job.layout, job.layout.run(job.key)
    with job.stamping() as files:
        job.export().output.unlink(missing_ok=True)
        if isinstance(job.source, StoredSource):
            points, episodes = _publish_trained(job, job.source)
        else:
            points, episodes = _publish_imported(job, job.source)
        write_json(layout.episodes(job.key), episodes)
        # Event files hold 32-bit values, and an imported CSV may hold more.
        points.save(layout.points(job.key))
        files += [layout.episodes(job.key), layout.points(job.key)]
        files += [folder / name for name in RUN_FILES if name not in RUN_CSVS and (folder / name).exists()]
        files += list(step_model_files(folder))


def _publish_imported(job: MergeEvents, source: ImportedSource) -> tuple[Points, EpisodeTables]:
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
    return imported.points, imported.episodes


def _publish_trained(job: MergeEvents, source: StoredSource) -> tuple[Points, EpisodeTables]:
    run, folder = source.run, job.layout.run(job.key)
    published = published_copy(folder, run.fingerprint)
    try:
        content = read_run(run)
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
        return _published_points(folder, run), {}

    if published is None or published.weights_sha256 != content.result.weights_sha256:
        vacate(job.layout, job.key, Path(job.store))
    record = TrainedRecord(
        **fields_of(content.result, Outcome),
        env=job.name.env,
        agent=job.name.agent,
        seed=int(job.name.seed),
        fingerprint=run.fingerprint,
        spec=content.spec.to_dict(),
    )
    record = with_findings(record, audit(run, folder, content.spec, content.result), job.name)
    record = _with_code(record, job, source)
    _publish_models(run, folder, record)
    write_events(folder / MERGED_NAME, content.points, content.attachments)
    write_run_record(folder, record)
    return content.points, content.episodes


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


def _published_points(folder: Path, run: StoredRun) -> Points:
    """Reads the points back from a run's folder, which has become the only copy."""
    if (folder / MERGED_NAME).exists():
        log = read_events(folder / MERGED_NAME)
        if len(log.points) and not log.warnings:
            return log.points
    if not (folder / "scalars.csv").exists():
        raise UserError(
            f"{folder}: has lost its logs, and the store has no intact copy of them. "
            f"Restore them, or delete this folder and {run.folder} to train the run again."
        )
    from seedbed.logs.tabular.table_logs import read_table_log

    points = read_table_log(folder / "scalars.csv", ReadOptions()).log_of().points
    write_events(folder / MERGED_NAME, points)
    return points
