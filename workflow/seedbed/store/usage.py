"""The store's register of the experiments that use it, and of the runs that each has planned."""

import json
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from seedbed.config.fingerprint import digest
from seedbed.files import write_file, write_if_changed
from seedbed.records import read_record_if_intact
from seedbed.store.run import StoredRun

_FINGERPRINT = re.compile(r"[0-9a-f]{20}")


class Registration:
    """What the store knows of one experiment. It outlives the experiment's folder, which may be moved or renamed."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._store = file.parents[1]
        # Files that list fingerprints: one for the plan, and one from each slot, since jobs write them side by side.
        self._runs = file.with_suffix(".runs")

    @classmethod
    def of(cls, store: Path, folder: Path) -> "Registration":
        """The registration of the experiment whose results are in `folder`, whether or not it exists yet."""
        return cls(store / "experiments" / f"{digest(_relative(folder, store))}.json")

    def register(self, folder: Path, fingerprints: Iterable[str]) -> None:
        """Records the experiment's folder, and replaces the list of its runs."""
        # Both paths, so that the experiment is found again whether the store moves with it or alone.
        write_if_changed(self._file, json.dumps([_relative(folder, self._store), str(folder.resolve())]))
        write_if_changed(self._runs / "planned", "\n".join(sorted(fingerprints)))
        for file in self._runs.iterdir():
            if _FINGERPRINT.fullmatch(file.name):
                file.unlink()

    def add(self, fingerprint: str) -> None:
        """Records a run that became known while the experiment ran."""
        write_file(self._runs / fingerprint, fingerprint)

    def fingerprints(self) -> set[str] | None:
        """The experiment's runs. None if they are not known."""
        if not self._runs.is_dir():
            return None
        return {fingerprint for file in self._runs.iterdir() for fingerprint in file.read_text().split()}

    def places(self) -> list[Path]:
        """Where the experiment's results may be: seen from the store as it lies now, and then as they were recorded."""
        return [(self._store / path).resolve() for path in read_record_if_intact(self._file, list[str]) or []]

    def forget(self) -> None:
        """Removes the registration."""
        shutil.rmtree(self._runs, ignore_errors=True)
        self._file.unlink(missing_ok=True)


def _relative(folder: Path, store: Path) -> str:
    return os.path.relpath(folder.resolve(), store.resolve())


def registrations(store: Path) -> list[Registration]:
    """One for each experiment that has used the store."""
    return [Registration(file) for file in sorted(store.glob("experiments/*.json"))]


def stored_runs(store: Path) -> list[StoredRun]:
    """Every run in the store."""
    return [StoredRun(folder) for folder in sorted(store.glob("*")) if _FINGERPRINT.fullmatch(folder.name)]
