"""Finds the log files of runs. Planning imports this, so it reads no logs itself."""

import os
import re
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from seedbed.files import read_json_or
from seedbed.importers.mlflow_folders import is_mlflow_run, is_set_aside, metric_files, mlflow_run_of, name_files

MERGED_NAME = "events.out.tfevents.merged"
MERGE_REPORT = "merge.json"
# A CSV of one of these names makes its folder a run. The first that is there is the one to read.
_MAIN_CSVS = ("scalars.csv", "progress.csv")
# Files of these names may also be notes or settings, so they are read only where no other log is. Each makes its folder
# a run.
_FURTHER_TABLES = (
    "progress.txt",  # Spinning Up
    "metrics.jsonl",  # Dreamer
    "result.json",  # RLlib
    "metrics.json",  # Sacred
    "info.json",
    "progress.json",  # SB3, OpenAI Baselines
    "wandb-history.jsonl",
)
# The folders of an experiment's results that Seedbed derives from runs. They hold no further runs.
_DERIVED_FOLDERS = ("live", "tensorboard", "tables", "replaced")


class LogKind(StrEnum):
    """The kinds of log file."""

    EVENTS = "events"
    TABLES = "tables"
    # JSON Lines, and the tables that some libraries give a name of their own.
    FURTHER_TABLES = "further tables"
    MLFLOW = "mlflow"
    # SB3's monitor files and `evaluations.npz`.
    MONITORS = "monitors"


def kind_of(path: Path) -> LogKind | None:
    """The kind of log that a file's name shows, or None if it is the name of no log."""
    name = path.name.lower()
    if name.startswith(".") or name.endswith((".profile-empty", ":zone.identifier")):
        return None
    if name.endswith("monitor.csv") or (name.startswith("evaluations") and name.endswith(".npz")):
        return LogKind.MONITORS
    if name.removesuffix(".gz").endswith((".csv", ".tsv")):
        return LogKind.TABLES
    if name in _FURTHER_TABLES or name.removesuffix(".gz").endswith((".jsonl", ".ndjson")):
        return LogKind.FURTHER_TABLES
    if "tfevents" in name:
        return LogKind.EVENTS
    return None


def kind_to_read_as(path: Path) -> LogKind:
    """A file that the user names is read even if its name is not a log's."""
    if kind := kind_of(path):
        return kind
    if mlflow_run_of(path):
        return LogKind.MLFLOW
    from seedbed.logs.events.framing import begins_with_a_record

    return LogKind.EVENTS if begins_with_a_record(path) else LogKind.TABLES


def tables_to_try(files: Sequence[Path]) -> list[list[Path]]:
    """The tables among a run's files, in groups. The run is read from the first group that holds a log."""
    kinds = {path: kind_to_read_as(path) for path in files}
    mlflow_runs = [mlflow_run_of(path) for path in files if kinds[path] == LogKind.MLFLOW]
    further = [path for path in files if kinds[path] == LogKind.FURTHER_TABLES]
    groups = [
        list(dict.fromkeys(filter(None, mlflow_runs))),
        [path for path in files if kinds[path] == LogKind.TABLES],
        *([path for path in further if path.name.lower() == name] for name in _FURTHER_TABLES),
        [path for path in further if path.name.lower() not in _FURTHER_TABLES],
    ]
    return [group for group in groups if group]


def sole_table(files: Sequence[Path]) -> Path | None:
    """The table that a run's files come to, if it is one. Such a table may hold several runs."""
    groups = tables_to_try(files)
    if not groups or len(groups[0]) > 1 or any(kind_to_read_as(path) == LogKind.EVENTS for path in files):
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
    if _sure_logs(own_files):
        return own_files
    all_files = [file for folder in _folders_under(path) for file in _folder_files(folder, root=path)]
    return _sure_logs(all_files) or own_files or all_files


def find_runs(root: Path) -> dict[str, list[Path]]:
    """The logs of every run under `root`, by its relative path. A table in no run's folder is a run of its own."""
    if not root.is_dir():
        is_table = kind_to_read_as(root) in (LogKind.TABLES, LogKind.FURTHER_TABLES)
        return {_without_suffix(root).name if is_table else ".": [root]}
    runs: dict[str, list[Path]] = {}
    for folder in _folders_under(root):
        files = _folder_files(folder, root)
        if not any(kind_of(path) != LogKind.TABLES or path.name.lower() in _MAIN_CSVS for path in _sure_logs(files)):
            for path in files:
                if path.name.lower() not in _FURTHER_TABLES:
                    runs.setdefault(_without_suffix(path).relative_to(root).as_posix(), []).append(path)
            files = [path for path in files if path.name.lower() in _FURTHER_TABLES]
        if files:
            # ML-Agents writes X.csv beside the folder X. The folder comes later in the walk, and replaces it here.
            runs[folder.relative_to(root).as_posix()] = files
    return runs


def _without_suffix(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(".gz")).with_suffix("")


def _sure_logs(files: list[Path]) -> list[Path]:
    return [path for path in files if kind_of(path) != LogKind.FURTHER_TABLES]


def _folder_files(folder: Path, root: Path) -> list[Path]:
    """The logs that lie directly in a folder, without our merged file if its sources are under `root` too."""
    if is_mlflow_run(folder):
        return [] if is_set_aside(folder) else [*metric_files(folder), *name_files(folder).values()]
    files = sorted((path for path in folder.iterdir() if kind_of(path) and path.is_file()), key=natural_order)
    event_files = [path for path in files if kind_of(path) == LogKind.EVENTS]
    if len(event_files) > 1 or _is_merged_from_within(folder, root):
        files = [path for path in files if path.name != MERGED_NAME]
    for name in _MAIN_CSVS:
        for main_csv in files:
            if main_csv.name.lower() == name:
                return [path for path in _sure_logs(files) if path == main_csv or kind_of(path) != LogKind.TABLES]
    return files


def _is_merged_from_within(folder: Path, root: Path) -> bool:
    report = read_json_or(folder / MERGE_REPORT, {})
    sources = [(folder / source).resolve() for source in report.get("sources", [])]
    return any(source.exists() and source.is_relative_to(root.resolve()) for source in sources)


def _folders_under(root: Path) -> list[Path]:
    """`root` and the folders below it, except hidden and derived ones. Links are followed, each to one visit."""
    found = []
    seen = {root.resolve()}
    for folder, subfolders, files in os.walk(root, followlinks=True):
        found.append(Path(folder))
        holds_results = "config.resolved.yaml" in files
        to_visit = []
        for name in sorted(subfolders):
            if name.startswith(".") or (holds_results and name in _DERIVED_FOLDERS):
                continue
            target = Path(folder, name).resolve()
            if target not in seen:
                seen.add(target)
                to_visit.append(name)
        subfolders[:] = to_visit
    return found
