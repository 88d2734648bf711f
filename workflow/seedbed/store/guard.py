"""Keeps a job from storing work that other code or data made than its name stands for."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from seedbed.config.spec import RunSpec
from seedbed.errors import PassingError, some
from seedbed.store.code.sides import counted_files
from seedbed.store.code.sources import SourceFile
from seedbed.store.code.versions import CodeUse, Versions
from seedbed.store.code.watch import Seen, Watch
from seedbed.store.inputs import files_at, hashed_paths, require_unchanged_inputs

# Libraries read these as the user's code imports them.
_SETTINGS_OF_LIBRARIES = ("matplotlibrc", ".egg-info", ".dist-info")
_MOST_FILES_NAMED = 3


class InputGuard:
    """Follows one job on a run.

    `earlier` are the user's files that the run has imported before this job. Only the others are added to the version
    that `use` names, since a test's version holds only what the test adds.
    """

    def __init__(
        self, watch: Watch, store: Path, spec: RunSpec, use: CodeUse | None, earlier: Collection[SourceFile] = ()
    ) -> None:
        self._watch = watch
        self._store = store
        self._spec = spec
        self._use = use
        self._files = {file.path: file for file in earlier}
        self._earlier = set(earlier)
        self._imports_seen: int | None = None
        self._data = self._data_now()
        require_unchanged_inputs(spec)
        # Of all the user's files that the run has imported, as of the last call of `confirm`.
        self.snapshot: str | None = None

    def confirm(self) -> list[str]:
        """Records the imports so far, and gives warnings. Raises UserError if the work must not be stored."""
        seen = self._watch.seen()
        self._require_untouched_data(seen.written)
        imported = {each.file for each in seen.imports}
        if len(seen.imports) != self._imports_seen:
            self._imports_seen = len(seen.imports)
            if self._use is not None:
                counted = counted_files(seen.imports, self._use, self._watch.copies)
                new = [file for file in counted if file not in self._earlier]
                Versions(self._store).add_imports(self._use, new)
            self._files |= {file.path: file for file in imported}
            self.snapshot = self._watch.copies.add_snapshot(self._files.values())
        return [
            f"The run reads {path}, which depends_on does not list, so a change to it would go unnoticed. "
            "Add the file or its folder to the env's `depends_on`."
            for path in self._unlisted_files(seen)[:_MOST_FILES_NAMED]
        ]

    def _data_now(self) -> dict[str, tuple[int, int]]:
        """The time and size of each file of `depends_on`. Its content could be changed and changed back."""
        found = {}
        for entry in self._spec.depends_on:
            for file in files_at(Path(entry["path"])):
                with suppress(FileNotFoundError):
                    status = file.stat()
                    found[os.path.relpath(file.resolve())] = (status.st_mtime_ns, status.st_size)
        return found

    def _require_untouched_data(self, own_writes: set[str]) -> None:
        now = self._data_now()
        touched = sorted({path for path, _ in now.items() ^ self._data.items()} - own_writes)
        if touched:
            raise PassingError(
                f"{some(touched)} of depends_on was written to while the run used it, so nothing since the last "
                "checkpoint is stored. Run snakemake again: it goes on if the content is as it was."
            )

    def _unlisted_files(self, seen: Seen) -> list[str]:
        spec = self._spec
        # A simulator's own library opens a file unseen, such as MuJoCo's `xml_file`.
        named = [os.path.relpath(os.path.realpath(text)) for text in _texts(spec.env_kwargs) if os.path.isfile(text)]
        hashed = [Path(path).resolve() for path in hashed_paths(spec.to_dict())]
        unlisted = []
        for path in dict.fromkeys([*named, *seen.read]):
            if path in seen.written or path in self._files:
                continue
            file = Path(os.path.abspath(path))
            is_covered = any(file.is_relative_to(other) or _lies_beside(file, other) for other in hashed)
            is_ours = file.is_relative_to(self._store.resolve()) or any(part in path for part in _SETTINGS_OF_LIBRARIES)
            if file.is_relative_to(Path.cwd()) and not is_covered and not is_ours:
                unlisted.append(path)
        return unlisted


def unlisted_file(warning: str) -> str | None:
    """The path in a warning that `InputGuard.confirm` gave, and None for any other."""
    found = re.match(r"The run reads (.+), which depends_on does not list", warning)
    return found[1] if found else None


def _lies_beside(file: Path, model: Path) -> bool:
    """Whether a file holds the statistics of a saved model."""
    return model.suffix == ".zip" and file.parent == model.parent and file.name.startswith(f"{model.stem}.")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
