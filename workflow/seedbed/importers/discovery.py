"""Finds the log files of runs. Planning imports this, so it reads no logs itself."""

import os
import re
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from seedbed.importers.formats import (
    CSV,
    EVENTS,
    FORMATS,
    MAIN_CSVS,
    MLFLOW,
    LogFormat,
    LogKind,
    format_by_name,
    format_of,
)
from seedbed.importers.mlflow_folders import (
    is_deleted_or_a_model,
    is_mlflow_run,
    metric_files,
    name_files,
)
from seedbed.importers.series_folders import series_folder_of
from seedbed.logs.libraries import LIBRARIES
from seedbed.records import Record, read_record_if_intact

MERGED_NAME = "events.out.tfevents.merged"
MERGE_REPORT = "merge.json"
# The folders of an experiment's results that Seedbed derives from runs. They hold no further runs.
_DERIVED_FOLDERS = ("live", "tensorboard", "tables", "replaced")
_HIDDEN_LOG_FOLDERS = {library.hidden_folder for library in LIBRARIES}


def tables_to_try(files: Sequence[Path]) -> list[list[Path]]:
    """The tables among a run's files, by format. The run is read from the first group that holds a log."""
    groups: dict[LogFormat, list[Path]] = {each: [] for each in FORMATS if each.kind == LogKind.TABLE}
    for path in files:
        groups.get(format_of(path), []).append(path)
    for each, group in groups.items():
        if each.folder_of:
            group[:] = dict.fromkeys(filter(None, map(each.folder_of, group)))
    return [group for group in groups.values() if group]


def sole_table(files: Sequence[Path]) -> Path | None:
    """The file that a run would be read from, if that is a single table. Such a table may hold several runs."""
    groups = tables_to_try(files)
    if not groups or len(groups[0]) > 1 or EVENTS in map(format_of, files):
        return None
    return groups[0][0]


def natural_order(path: Path) -> list[int | str]:
    """A sort key that puts `seed_2` before `seed_10`."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def run_files(path: Path) -> list[Path]:
    """The logs of the one run at `path`: a file, a folder's own, or else those further down."""
    if not path.is_dir():
        return [path]
    own_files = _folder_files(path, root=path)
    if _unambiguous(own_files):
        return own_files + [file for folder in _tag_folders(path) for file in _folder_files(folder, root=path)]
    all_files = [file for folder in _folders_under(path) for file in _folder_files(folder, root=path)]
    return _unambiguous(all_files) or own_files or all_files


def find_runs(root: Path) -> dict[str, list[Path]]:
    """The logs of every run under `root`, by its relative path. A table in no run's folder is a run of its own."""
    if not root.is_dir():
        is_table = format_of(root).kind == LogKind.TABLE and format_of(root) != MLFLOW
        return {_without_suffix(root).name if is_table else ".": [root]}
    runs: dict[str, list[Path]] = {}
    owners: dict[Path, Path] = {}
    for folder in _folders_under(root):
        files = _folder_files(folder, root)
        owners |= dict.fromkeys(_tag_folders(folder), folder)
        for path in list(files):
            if owner := owners.get(folder) or series_folder_of(path):
                runs.setdefault(os.path.relpath(owner, root), []).append(path)
                files.remove(path)
        if not any(map(_marks_a_run, _unambiguous(files))):
            for path in filterfalse(_marks_a_run, files):
                runs.setdefault(_without_suffix(path).relative_to(root).as_posix(), []).append(path)
            files = list(filter(_marks_a_run, files))
        if files:
            # ML-Agents writes X.csv beside the folder X. The folder comes later in the walk, and replaces it here.
            runs[folder.relative_to(root).as_posix()] = files
    return runs


def _tag_folders(folder: Path) -> list[Path]:
    """Those that `add_scalars(TAG, {TAG: value})` makes beside a writer's own event file, as in MAPPO.

    tensorboardX names them TAG/TAG, and PyTorch TAG_TAG.
    """
    if not any(folder.glob("*tfevents*")):
        return []
    names = {below: "_".join(below.relative_to(folder).parts) for below in _folders_under(folder)}
    return [below for below, name in names.items() if re.fullmatch(r"(.+)_\1", name)]


def _without_suffix(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(".gz")).with_suffix("")


def _format_of_found(path: Path) -> LogFormat:
    """Of the files that `_folder_files` finds, only MLflow's have no log's name."""
    return format_by_name(path.name) or MLFLOW


def _marks_a_run(path: Path) -> bool:
    """Whether a log makes its folder a run."""
    found = _format_of_found(path)
    return found.kind != LogKind.TABLE or found == MLFLOW or path.name.lower() in found.names


def _unambiguous(files: list[Path]) -> list[Path]:
    return [path for path in files if not _format_of_found(path).is_ambiguous]


def _folder_files(folder: Path, root: Path) -> list[Path]:
    """The logs that lie directly in a folder, without our merged file if its sources are under `root` too."""
    if is_mlflow_run(folder):
        return [] if is_deleted_or_a_model(folder) else [*metric_files(folder), *name_files(folder).values()]
    files = sorted(
        (path for path in folder.iterdir() if format_by_name(path.name) and path.is_file()), key=natural_order
    )
    event_files = [path for path in files if format_by_name(path.name) == EVENTS]
    if len(event_files) > 1 or _is_merged_from_within(folder, root):
        files = [path for path in files if path.name != MERGED_NAME]
    for name in MAIN_CSVS:
        for main_csv in files:
            if main_csv.name.lower() == name:
                return [path for path in _unambiguous(files) if path == main_csv or format_of(path) != CSV]
    return files


class _MergeSources(Record, frozen=True):
    sources: list[str]


def _is_merged_from_within(folder: Path, root: Path) -> bool:
    report = read_record_if_intact(folder / MERGE_REPORT, _MergeSources) or _MergeSources([])
    sources = [(folder / source).resolve() for source in report.sources]
    return any(source.exists() and source.is_relative_to(root.resolve()) for source in sources)


def _folders_under(root: Path) -> list[Path]:
    """`root` and the folders below it, except derived and most hidden ones. Links are followed, each to one visit."""
    found = []
    seen = {root.resolve()}
    for folder, subfolders, files in os.walk(root, followlinks=True):
        found.append(Path(folder))
        holds_results = "config.resolved.yaml" in files
        # A script's own logs, which the run's merged file already has.
        holds_published_run = "run.json" in files and (MERGED_NAME in files or "scalars.csv" in files)
        to_visit = []
        # W&B's link `latest-run` must not stand in for the run's folder.
        for name in sorted(subfolders, key=lambda name: (Path(folder, name).is_symlink(), name)):
            is_hidden = name.startswith(".") and name not in _HIDDEN_LOG_FOLDERS
            if is_hidden or (holds_results and name in _DERIVED_FOLDERS) or (holds_published_run and name == "files"):
                continue
            target = Path(folder, name).resolve()
            if target not in seen:
                seen.add(target)
                to_visit.append(name)
        subfolders[:] = to_visit
    return found
