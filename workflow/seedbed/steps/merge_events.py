"""The merge_events step: a run's record, models and one event file in its folder, and its points for later steps."""

import math
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from seedbed.console import notice, warn
from seedbed.errors import UserError
from seedbed.files import copy_file
from seedbed.importers.discovery import MERGED_NAME
from seedbed.importers.options import ReadOptions
from seedbed.logs.blocks import BlockFile, PointFile
from seedbed.logs.events.reader import Attachment, EventFile
from seedbed.logs.events.writer import write_events
from seedbed.logs.segments import EpisodeTables, no_episodes
from seedbed.masking import mask_known
from seedbed.plan.jobs import MergeEvents
from seedbed.plan.runs import ImportedSource, StoredSource
from seedbed.records import fields_of
from seedbed.results.last_copies import clear_run_folder
from seedbed.results.layout import Layout
from seedbed.results.manifests import Staging, read_manifest
from seedbed.results.record import TrainedRecord, published_copy, write_run_record
from seedbed.runners.registry import runner_for
from seedbed.steps.own_code import EndedRunCode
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
                window.points.wall_time[window.points.wall_time == 0] = math.nan  # A script's log had none.
                add_points(window.points)
                add_attachments(window.attachments)
            add_episodes(no_episodes())  # A table without rows still gets its CSV.
            for block in logs.episodes():
                add_episodes(block)


def merge_events(job: MergeEvents) -> None:
    """Fills the run's folder from its source. Nothing there is touched before the source has been read whole."""
    with job.publishing() as staged:
        job.export().stamp.unlink(missing_ok=True)
        work = _WorkFiles(staged.layout, job.key)
        if isinstance(job.source, StoredSource):
            _publish_trained(job, job.source, work, staged)
        else:
            _publish_imported(job, job.source, work, staged)


def _publish_imported(job: MergeEvents, source: ImportedSource, work: _WorkFiles, staged: Staging) -> None:
    from seedbed.importers.steps.import_run import read_imported
    from seedbed.importers.steps.originals import with_original

    imported, target = read_imported(job.name, source), staged.layout.run(job.key)
    record, models = with_original(imported.record, source, job.layout, job.key, staged)
    if record.steps_from:
        notice(f"{job.key}: steps are from {record.steps_from}.", log_only=True)
    for warning in record.warnings:
        notice(f"{job.key}: {mask_known(warning, record.secrets)}")
    write_events(target / MERGED_NAME, imported.points, imported.attachments)
    write_run_record(target, record)
    work.points.write(imported.points)
    work.episodes.write_blocks([imported.episodes])
    clear_run_folder(job.layout, job.key, Path(job.store), [*(Path(file.path) for file in source.files), *models])


def _publish_trained(job: MergeEvents, source: StoredSource, work: _WorkFiles, staged: Staging) -> None:
    run, folder, target = source.run, job.layout.run(job.key), staged.layout.run(job.key)
    published = published_copy(folder, run.fingerprint)
    staged.follow(run.result_file)  # Another experiment may train the run again.
    try:
        logs = open_run(run)
        work.fill_from(logs)
    except (UnfinishedError, DamagedRunError) as error:
        if published is None:
            raise
        if isinstance(error, DamagedRunError):
            warn(f"{run.folder}: this stored run is damaged: {error.cause}. Its copy in {folder} is kept, and used.")
        _keep_last_copy(job, published, work, staged)
        write_run_record(target, _with_code(published, job, source))
        return

    files = logs.result.files
    if published and published.digest == logs.result.digest:
        staged.keep(_published_files(job))
        files = list(dict.fromkeys([*files, *published.files]))  # An earlier, equal training may have saved more.
    else:
        clear_run_folder(job.layout, job.key, Path(job.store))
    record = TrainedRecord(
        **fields_of(replace(logs.result, files=files), Outcome),
        env=job.name.env,
        agent=job.name.agent,
        seed=int(job.name.seed),
        fingerprint=run.fingerprint,
        spec=logs.spec.to_dict(),
    )
    _publish_files(run, record, folder, staged, target)
    write_events(target / MERGED_NAME, work.points, chain.from_iterable(work.attachments))
    work.attachments.path.unlink()
    write_run_record(target, _with_code(record, job, source))


def _published_files(job: MergeEvents) -> list[Path]:
    """All that an earlier merge has published. It stays while the folder holds the same training."""
    return [job.layout.folder / name for name in read_manifest(job.manifest)]


def _with_code(record: TrainedRecord, job: MergeEvents, source: StoredSource) -> TrainedRecord:
    """Copies the run's code to the results, and returns the record with the edits that were accepted for it."""
    code = EndedRunCode(Path(job.store), job.layout.folder, source.code, record, None)
    code.publish()
    version = code.version()
    return replace(record, accepted_edits=version.edits if version else [])


def _publish_files(run: StoredRun, record: TrainedRecord, folder: Path, staged: Staging, target: Path) -> None:
    """Copies the store's files to `target`. One that is damaged there replaces no good one in `folder`."""
    spec = record.run_spec()
    runner = runner_for(spec.algo)
    for name in record.files:
        if runner.is_intact(spec, run.folder / name):
            copy_file(run.folder / name, target / name)
            continue
        staged.keep([folder / name])
        if runner.is_intact(spec, folder / name):
            warn(f"{run.folder / name}: is missing or damaged. Its copy in {folder} is kept, and used.")
        else:
            warn(f"{folder / name}: is missing or damaged, and the store has no intact copy of it.")


def _keep_last_copy(job: MergeEvents, record: TrainedRecord, work: _WorkFiles, staged: Staging) -> None:
    """Reads the points back from a run's folder, which has become the only copy."""
    folder = job.layout.run(job.key)
    staged.keep([*_published_files(job), *(folder / name for name in [MERGED_NAME, *record.files])])
    spec = record.run_spec()
    for name in () if job.layout.without_models.exists() else record.files:
        if not runner_for(spec.algo).is_intact(spec, folder / name):
            warn(f"{folder / name}: is missing or damaged, and the store has no intact copy of it.")
    work.episodes.write_blocks([])  # Without tables, the published CSVs of episodes stay as they are.
    if (folder / MERGED_NAME).exists():
        warnings: list[str] = []
        work.points.write(EventFile(folder / MERGED_NAME, warnings.append))
        if not work.points.is_empty() and not warnings:
            return
    if not (folder / "scalars.csv").exists():
        raise UserError(
            f"{folder}: has lost its logs, and the store has no intact copy of them. "
            f"Restore them, or delete this folder and {Path(job.store, record.fingerprint)} to train the run again."
        )
    from seedbed.importers.tabular.table_logs import read_table_log

    points = read_table_log(folder / "scalars.csv", ReadOptions()).log_of().points
    write_events(staged.layout.run(job.key) / MERGED_NAME, points)
    work.points.write(points)
