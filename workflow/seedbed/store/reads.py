"""Works out a run's data from the files that it has opened."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seedbed.config.spec import RunSpec
from seedbed.hashing import FileStatus
from seedbed.store.inputs import hashed_paths, symlinked_paths
from seedbed.usercode.data import data_file, data_hash, may_be_data
from seedbed.usercode.sources import SourceFile
from seedbed.usercode.watch import FileAccesses, FileWatch, Opened

# Stands in for the reader of what `depends_on` lists, which counts under any `code_version`.
DEPENDS_ON = "depends_on"


@dataclass
class DataUse:
    """Its paths start at the project."""

    # Each file and folder, with the file of the user's that read it.
    read: dict[SourceFile, str | None] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)
    # Written by something unseen before the run read them: a process of its own, or the user.
    fresh: list[str] = field(default_factory=list)
    # Changed by others after the run had read them.
    disturbed: dict[str, str | None] = field(default_factory=dict)


class DataReads:
    """Follows one job. Make it before the user's code runs."""

    def __init__(self, watch: FileWatch, spec: RunSpec) -> None:
        self._project = project = watch.working_directory
        self._started_ns = watch.started_ns
        self._hashed = [(project / path).resolve() for path in hashed_paths(spec.to_dict())]
        # A simulator's own library opens a file unseen, such as MuJoCo's `xml_file`.
        texts = _texts([spec.env_kwargs, spec.env_wrappers, spec.wrappers])
        self._named = [self._entry(project / text, None) for text in texts if os.path.isfile(text)]
        self._linked = [
            self._entry(path, DEPENDS_ON)
            for each in spec.depends_on
            for path in symlinked_paths(project / each["path"])
        ]
        self._outputs: set[str] | None = None

    def _entry(self, path: Path, reader: str | None) -> Opened:
        listing = data_hash(path) if path.is_dir() else None
        return Opened(os.path.abspath(path), True, False, FileStatus.of(path), listing, reader)

    def so_far(self, seen: FileAccesses) -> DataUse:
        if self._outputs is None:
            # A named file that changes while the envs are made is one that they write.
            self._outputs = {each.path for each in self._named if _has_changed(each)}
        written = [each.path for each in seen.opened if each.writes and (not each.reads or _has_changed(each))]
        found = DataUse(written=list(map(self._relative, dict.fromkeys([*self._outputs, *written]))))
        not_data = {*self._outputs, *written, *(str(self._project / each.file.path) for each in seen.imports)}
        entries: dict[str, Opened] = {}
        for each in [*self._linked, *self._named, *seen.opened]:
            if each.reads and each.status and each.path not in not_data and self._counts(each):
                entries.setdefault(each.path, each)

        copied = [entries.pop(path) for path, each in list(entries.items()) if each.copy]
        for each in copied:
            with suppress(FileNotFoundError):  # The run may have deleted it since the last call.
                found.read[data_file(Path(each.path), data_hash(Path(each.copy or "")), self._project)] = each.reader
        files = [each for each in entries.values() if each.listing is None and os.path.isfile(each.path)]
        gone = [each for each in entries.values() if not os.path.exists(each.path)]
        configs = [each.file for each in seen.imports if each.file.has_copy and not each.file.is_python]
        sought = [each.path for each in [*files, *copied]] + [str(each.places(self._project)[0]) for each in configs]
        # Only a search that led to data counts, and not one among the run's own files.
        searched = _folders_above(sought) - _folders_above([*written, str(self._project / "x")])
        for each in [*files, *gone, *(each for each in entries.values() if each.path in searched)]:
            assert each.status is not None
            if each.listing is None and each.status.changed_ns > self._started_ns:
                found.fresh.append(self._relative(each.path))
            elif _has_changed(each):
                found.disturbed[self._relative(each.path)] = each.reader
            else:
                found.read[data_file(Path(each.path), data_hash(Path(each.path)), self._project)] = each.reader
        return found

    def _counts(self, entry: Opened) -> bool:
        """False for a file whose content the spec has already, as for the statistics beside a saved model."""
        if entry.reader == DEPENDS_ON:
            return True
        file = Path(entry.path).resolve()
        is_hashed = any(file.is_relative_to(other) or _lies_beside(file, other) for other in self._hashed)
        return not is_hashed and may_be_data(entry.path, self._project)

    def _relative(self, path: str) -> str:
        return os.path.relpath(path, self._project)


def _has_changed(entry: Opened) -> bool:
    if entry.listing is not None and os.path.isdir(entry.path):
        return data_hash(Path(entry.path)) != entry.listing
    return FileStatus.of(entry.path) != entry.status


def _folders_above(paths: list[str]) -> set[str]:
    return {str(above) for folder in set(map(os.path.dirname, paths)) for above in [folder, *Path(folder).parents]}


def _lies_beside(file: Path, model: Path) -> bool:
    return model.suffix == ".zip" and file.parent == model.parent and file.name.startswith(f"{model.stem}.")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
