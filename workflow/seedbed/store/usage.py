"""Which experiments use which stored runs."""

import json
import os
import re
from pathlib import Path

from seedbed.files import read_json_or, write_if_changed
from seedbed.store.fingerprint import digest
from seedbed.store.run import StoredRun

_FINGERPRINT = re.compile(r"[0-9a-f]{20}")


def register_experiment(store: Path, folder: Path) -> None:
    """Notes both paths, so that the experiment is found again whether the store moves with it or alone."""
    relative = os.path.relpath(folder.resolve(), store.resolve())
    write_if_changed(store / "experiments" / f"{digest(relative)}.json", json.dumps([relative, str(folder.resolve())]))


def stored_runs(store: Path) -> list[StoredRun]:
    return [StoredRun(folder) for folder in sorted(store.glob("*")) if _FINGERPRINT.fullmatch(folder.name)]


def experiment_folders(store: Path) -> list[Path]:
    noted = [store / path for note in store.glob("experiments/*.json") for path in read_json_or(note, [])]
    return sorted(
        {folder.resolve() for folder in [*noted, *store.resolve().parent.glob("*")] if folder.is_dir()}
        - {store.resolve()}
    )


def fingerprints_in_use(store: Path) -> set[str]:
    """Those that any experiment's results hold, or its latest plan asks for."""
    used = set()
    for folder in experiment_folders(store):
        used |= {read_json_or(path, {}).get("fingerprint") for path in folder.glob("runs/*/*/*/run.json")}
        for pattern in (".work/runs/*/*/*/source.json", ".work/games/*/*/round-*/member-*.json"):
            used |= {Path(read_json_or(path, {}).get("stored", "")).name for path in folder.glob(pattern)}
        # A member in training has no file yet, only its link.
        used |= {link.resolve().parent.name for link in folder.glob("live/games/*/*/*/*")}
    return used
