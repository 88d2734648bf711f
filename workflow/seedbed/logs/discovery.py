"""Finds the log files of runs. Planning imports this, so it reads no logs itself."""

import os
import re
from pathlib import Path

from seedbed.files import read_json_or

MERGED_NAME = "events.out.tfevents.merged"
MERGE_REPORT = "merge.json"
_FOLDER_CSVS = ("scalars.csv", "progress.csv")


def kind_of(path: Path) -> str | None:
    name = path.name.lower()
    if name.startswith(".") or name.endswith((".profile-empty", ":zone.identifier")):
        return None
    if name.endswith("monitor.csv") or (name.endswith(".npz") and name.startswith("evaluations")):
        return "monitors"
    if name.endswith((".csv", ".tsv")):
        return "tables"
    return "events" if "tfevents" in name else None


def natural_order(path: Path) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(path)))]


def _is_merged_from_within(folder: Path, root: Path) -> bool:
    sources = [(folder / source).resolve() for source in read_json_or(folder / MERGE_REPORT, {}).get("sources", [])]
    return any(source.exists() and source.is_relative_to(root.resolve()) for source in sources)


def folder_files(folder: Path, root: Path) -> list[Path]:
    """The logs that lie directly in a folder, without our merged file if its sources are under `root` too."""
    files = sorted((path for path in folder.iterdir() if kind_of(path) and path.is_file()), key=natural_order)
    if sum(kind_of(path) == "events" for path in files) > 1 or _is_merged_from_within(folder, root):
        files = [path for path in files if path.name != MERGED_NAME]
    main = next((path for name in _FOLDER_CSVS for path in files if path.name.lower() == name), None)
    return [path for path in files if main in (None, path) or kind_of(path) != "tables"]


def folders_under(root: Path) -> list[Path]:
    """Follows links, each to one visit. Hidden folders, and the views that Seedbed derives from runs, are left out."""
    found, seen = [], {root.resolve()}
    for folder, names, files in os.walk(root, followlinks=True):
        found.append(Path(folder))
        derived = {"live", "tensorboard", "tables"} if "config.resolved.yaml" in files else set()
        kept = []
        for name in sorted(names):
            if (
                not name.startswith(".")
                and name not in derived
                and (target := Path(folder, name).resolve()) not in seen
            ):
                seen.add(target)
                kept.append(name)
        names[:] = kept
    return found


def run_files(path: Path) -> list[Path]:
    """The logs of the one run at `path`: a file, a folder's own, or else those further down."""
    if not path.is_dir():
        return [path]
    return folder_files(path, path) or [file for folder in folders_under(path) for file in folder_files(folder, path)]


def find_runs(root: Path) -> dict[str, list[Path]]:
    """Every run under `root`, by its relative path. A CSV that is in no run's folder is a run of its own."""
    if not root.is_dir():
        return {root.stem if kind_of(root) == "tables" else ".": [root]}
    runs = {}
    for folder in folders_under(root):
        files = folder_files(folder, root)
        if any(kind_of(path) != "tables" or path.name.lower() in _FOLDER_CSVS for path in files):
            runs[folder.relative_to(root).as_posix()] = files
            continue
        for path in files:
            runs[path.with_suffix("").relative_to(root).as_posix()] = [path]
    # ML-Agents writes X.csv beside the folder X, which came later in the walk and so has won.
    return runs
