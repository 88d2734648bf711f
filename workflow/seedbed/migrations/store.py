"""Brings a store to the present format, as far as that needs no code of the user's.

Projects share a store, and each has only its own code. So each run is marked, and `runs.py` takes it on when a command
first plans it.
"""

import os
from pathlib import Path
from typing import Any

from seedbed import locks
from seedbed.config.engines import FAST, REVISION_NAME
from seedbed.config.spec import RunSpec
from seedbed.files import require_format, write_file, write_json
from seedbed.migrations import work_files_1
from seedbed.migrations.old_json import read_json_or
from seedbed.results.layout import Layout
from seedbed.runners.registry import load_spec
from seedbed.runners.sb3.files import list_files
from seedbed.store.run import FORMAT, StoredRun
from seedbed.store.usage import Registration, registrations, stored_runs
from seedbed.usercode.versions import lineage_of

# The name of the request that stands for a run's `options.json`.
EARLIER_REQUEST = "earlier"


def is_current(store: Path) -> bool:
    found = read_json_or(store / "format.json", {}).get("format", 1)
    require_format(store / "format.json", found, FORMAT)
    return found == FORMAT


def migrated_records(store: Path) -> dict[Path, Any]:
    """The new content of each record that changes."""
    changed = {}
    for run in [] if is_current(store) else stored_runs(store):
        result = read_json_or(run.result_file, None)
        if result:
            changed[run.result_file] = migrated_outcome(result, _plain_spec(run), run.folder)
    return changed


def migrated_outcome(outcome: dict[str, Any], spec: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A run's `result.json` or `run.json`. It did not list its files, which were always SB3's."""
    return with_engine_revision(outcome, spec) | {"files": list_files(folder)}


def with_engine_revision(outcome: dict[str, Any], spec: dict[str, Any]) -> dict[str, Any]:
    """The fast engine's first revision did not record itself."""
    if spec.get("engine") != FAST:
        return outcome
    return outcome | {"versions": {REVISION_NAME: "revision 1"} | outcome.get("versions", {})}


def migrate_store(store: Path) -> None:
    if is_current(store):
        return
    store.mkdir(parents=True, exist_ok=True)
    with locks.locked_if_possible(store / "format.lock"):
        if is_current(store):
            return
        for file, content in migrated_records(store).items():
            write_json(file, content, durable=True)
        for run in stored_runs(store):
            _migrate_options(run)
            if run.segments.exists() and (spec := _plain_spec(run)):
                add_marker(store, load_spec(spec), run.fingerprint)
        _list_planned_runs(store)
        write_json(store / "format.json", {"format": FORMAT}, durable=True)


def add_marker(store: Path, spec: RunSpec, fingerprint: str) -> None:
    """Records that a run awaits `runs.py`."""
    write_file(store / "unmigrated" / f"{fingerprint}.{lineage_of(spec)}", b"")


def read_markers(store: Path) -> dict[str, Path]:
    """By fingerprint. A marker's suffix is its run's lineage."""
    return {file.stem: file for file in store.glob("unmigrated/[!.]*")}


def _plain_spec(run: StoredRun) -> dict[str, Any]:
    return read_json_or(run.folder / "spec.json", {}).get("spec", {})


def _migrate_options(run: StoredRun) -> None:
    """A run had one set of options, whichever experiments asked for it."""
    files = [run.folder / "options.json", run.folder / "snapshot.json"]
    options, snapshot = (read_json_or(file, {}) for file in files)
    if options:
        request = {"options": options, "snapshot": snapshot.get("name")}
        write_json(StoredRun(run.folder, EARLIER_REQUEST).job_input, request)
    for file in files:
        file.unlink(missing_ok=True)


def _list_planned_runs(store: Path) -> None:
    """Format 1 did not list an experiment's runs in the store, where `seedbed clean` looks for them."""
    folders = {place for each in registrations(store) for place in each.places()}
    for folder in folders | set(store.resolve().parent.iterdir()):
        registration = Registration.of(store, folder)
        is_unlisted = os.path.isdir(Layout(folder).work) and registration.fingerprints() is None
        if is_unlisted and (planned := work_files_1.planned_fingerprints(Layout(folder))):
            registration.register(folder, planned)
