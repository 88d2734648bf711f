"""Finds the log files of runs. Planning imports this, so it reads no logs itself."""

import os
import re
from enum import StrEnum
from pathlib import Path

from seedbed.files import read_json_or

MERGED_NAME = "events.out.tfevents.merged"
MERGE_REPORT = "merge.json"
# A CSV of one of these names makes its folder a run. The first that is there is the one to read.
_MAIN_CSVS = ("scalars.csv", "progress.csv")
# The folders of an experiment's results that Seedbed derives from runs. They hold no further runs.
_DERIVED_FOLDERS = ("live", "tensorboard", "tables", "replaced")


class LogKind(StrEnum):
    """The kinds of log file."""

    EVENTS = "events"
    TABLES = "tables"
    # SB3's monitor files and `evaluations.npz`.
    MONITORS = "monitors"


def kind_of(path: Path) -> LogKind | None:
    """The kind of log that a file's name shows, or None if it is the name of no log."""
    name = path.name.lower()
    if name.startswith(".") or name.endswith((".profile-empty", ":zone.identifier")):
        return None
    if name.endswith("monitor.csv") or (name.startswith("evaluations") and name.endswith(".npz")):
        return LogKind.MONITORS
    if name.endswith((".csv", ".tsv")):
        return LogKind.TABLES
    if "tfevents" in name:
        return LogKind.EVENTS
    return None


def natural_order(path: Path) -> list[int | str]:
    """A sort key that puts `seed_2` before `seed_10`."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def run_files(path: Path) -> list[Path]:
    """The logs of the one run at `path`: a file, a folder's own, or else those further down."""
    if not path.is_dir():
        return [path]
    if own_files := _folder_files(path, root=path):
        return own_files
    return [file for folder in _folders_under(path) for file in _folder_files(folder, root=path)]


def find_runs(root: Path) -> dict[str, list[Path]]:
    """The logs of every run under `root`, by its relative path. A CSV in no run's folder is a run of its own."""
    if not root.is_dir():
        name = root.stem if kind_of(root) == LogKind.TABLES else "."
        return {name: [root]}
    runs = {}
    for folder in _folders_under(root):
        files = _folder_files(folder, root)
        is_run = any(kind_of(path) != LogKind.TABLES or path.name.lower() in _MAIN_CSVS for path in files)
        if is_run:
            # ML-Agents writes X.csv beside the folder X. The folder comes later in the walk, and replaces it here.
            runs[folder.relative_to(root).as_posix()] = files
        else:
            for path in files:
                runs[path.with_suffix("").relative_to(root).as_posix()] = [path]
    return runs


def _folder_files(folder: Path, root: Path) -> list[Path]:
    """The logs that lie directly in a folder, without our merged file if its sources are under `root` too."""
    files = sorted((path for path in folder.iterdir() if kind_of(path) and path.is_file()), key=natural_order)
    event_files = [path for path in files if kind_of(path) == LogKind.EVENTS]
    if len(event_files) > 1 or _is_merged_from_within(folder, root):
        files = [path for path in files if path.name != MERGED_NAME]
    for name in _MAIN_CSVS:
        for main_csv in files:
            if main_csv.name.lower() == name:
                return [path for path in files if path == main_csv or kind_of(path) != LogKind.TABLES]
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
