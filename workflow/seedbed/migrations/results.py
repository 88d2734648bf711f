"""Brings an experiment's results from format 1 to the present one."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seedbed.config.fingerprint import digest
from seedbed.files import write_json
from seedbed.importers.discovery import MERGED_NAME
from seedbed.migrations import work_files_1
from seedbed.migrations.old_json import read_json_or
from seedbed.migrations.store import add_marker, migrated_outcome, with_engine_revision
from seedbed.records import as_plain, from_plain, write_record
from seedbed.results.commands import CommandCode, Commands
from seedbed.results.folder import copied_files, read_format
from seedbed.results.layout import DECISIONS, GAME_RECORD, RUN_RECORD, TABLES, Layout
from seedbed.results.manifests import add_to_manifest
from seedbed.results.record import TrainedRecord, read_run_record
from seedbed.results.scores import Scores
from seedbed.selfplay.game import Game
from seedbed.store.run import StoredRun
from seedbed.usercode.versions import lineage_of

_FIGURES = (
    *("curve-*", "grid-*", "sweep-*", "tuning-*", "scores*", "improvement*", "aggregates*", "profiles*", "iqm*"),
    *("threshold.*", "diagnostics.*", "transfer.*", "value.*", "cross-play-seed-*", "mixtures-seed-*"),
)
_SLACK_SECONDS = 2


def migrated_records(layout: Layout, store: Path) -> dict[Path, Any]:
    """The new content of each record that changes."""
    if read_format(layout):
        return {}
    changed: dict[Path, Any] = {}
    runs = _trained_runs(layout)
    for key, record in runs.items():
        file = layout.run(key) / RUN_RECORD
        changed[file] = migrated_outcome(read_json_or(file, {}), record.spec, file.parent)
    for key in layout.published_games():
        file = layout.game(key) / GAME_RECORD
        plain, exported = read_json_or(file, {}), work_files_1.exported_game(layout, key)
        if plain and exported and not plain.get("settings"):
            game = from_plain(exported, Game)
            specs = {role.name: role.spec.to_dict() for role in game.roles}
            members = [with_engine_revision(run, specs[run["role"]]) for run in plain["runs"]]
            changed[file] = plain | {"settings": game.settings_digest(), "runs": members}
    specs_of_runs = [record.run_spec() for record in runs.values()]
    if not layout.commands.exists() and any(spec.code_hash for spec in specs_of_runs):
        # Its published runs are all that tells which code the last command had.
        command = CommandCode(None, {lineage_of(spec): spec.code_hash for spec in specs_of_runs})
        changed[layout.commands] = {"format": 1} | as_plain(Commands([command]))
    return changed


def migrate_results(layout: Layout, store: Path) -> None:
    """The store must have been migrated. The caller writes `format.json`."""
    if read_format(layout):
        return
    for file, content in migrated_records(layout, store).items():
        write_json(file, content, durable=True)
    for key, record in _trained_runs(layout).items():
        if StoredRun(store / record.fingerprint).has_ended():
            layout.scores(key).unlink(missing_ok=True)  # The store has them too, and may have corrected them.
            continue
        add_marker(store, record.run_spec(), record.fingerprint)
        if evaluations := work_files_1.evaluations(layout, key, record.fingerprint):
            write_record(layout.scores(key), Scores(record.fingerprint, record.digest, evaluations))
    _rename_video_subjects(layout)
    _write_manifests(layout)


def _rename_video_subjects(layout: Layout) -> None:
    """A video was known by its run's fingerprint alone. In an archive without models it cannot be recorded again."""
    runs = _trained_runs(layout).values()
    renamed = {digest(run.fingerprint): digest([run.fingerprint, run.digest]) for run in runs}
    if subjects := read_json_or(layout.video_subjects, {}):
        write_json(layout.video_subjects, {file: renamed.get(subject, subject) for file, subject in subjects.items()})


def _trained_runs(layout: Layout) -> dict[str, TrainedRecord]:
    records = {key: read_run_record(layout.run(key)) for key in layout.published_runs()}
    return {key: record for key, record in records.items() if isinstance(record, TrainedRecord)}


def _write_manifests(layout: Layout) -> None:
    """Format 1 had none. A file is taken for Seedbed's if it has such a name, and is no younger than the last job."""
    traces = [layout.experiment_record, *layout.folder.glob("logs/**/*.log"), *layout.work.glob("stamps/**/*.json")]
    last_job = max((os.path.getmtime(file) for file in traces if file.exists()), default=0) + _SLACK_SECONDS
    for manifest, files in _files_by_manifest(layout):
        own = [file for file in files if file.is_file()]
        records = [file for file in own if file.name in (RUN_RECORD, GAME_RECORD)]
        add_to_manifest(layout, manifest, [*records, *(file for file in own if os.path.getmtime(file) <= last_job)])


def _files_by_manifest(layout: Layout) -> Iterator[tuple[Path, list[Path]]]:
    def matching(folder: Path, *globs: str) -> list[Path]:
        return [file for glob in globs for file in folder.glob(glob)]

    def stamped(stamp: Path) -> list[Path]:
        names = read_json_or(stamp, {}).get("files", [])
        return [layout.folder / name for name in names if not name.startswith(".work/")]

    tables = [*(f"{name}.csv" for name in (*TABLES, DECISIONS, "curves_by_seconds")), "headline.md", "headline.tex"]
    aggregated = [
        layout.experiment_record,
        *matching(layout.tables, *tables, *(f"metrics/*/{name}" for name in tables)),
        *matching(layout.tensorboard, f"*/*/*/{MERGED_NAME}"),
        *matching(layout.tuning, "*/*/trials.csv", "*/*/best.yaml", "*/*/optuna.db"),
    ]
    named_like_figures = matching(layout.plots, *(f"*/{name}" for name in _FIGURES))
    figures = [file for file in named_like_figures if file.suffix in (".png", ".pdf", ".svg")]
    yield layout.manifest("resolve_config"), [layout.resolved_config]
    yield layout.manifest("aggregate"), aggregated
    yield layout.manifest("plot"), stamped(layout.stamp("plot")) or figures
    yield layout.manifest("report"), [layout.report]
    for stamp in layout.work.glob("stamps/paper.*/*.json"):
        yield layout.manifest(stamp.stem, stamp.parent.name), stamped(stamp)
    yield from copied_files(layout)
