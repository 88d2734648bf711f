"""Copies of the user's files, each kept once under the hash of its content, and snapshots that list them."""

from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from seedbed.config.fingerprint import digest
from seedbed.errors import TransientError
from seedbed.files import write_file
from seedbed.records import Record, as_plain, read_record_if_intact, write_record
from seedbed.usercode.sources import SourceFile, sha256_of
from seedbed.usercode.syntax import read_any_syntax

# Of the files in `code/`.
FORMAT = 2


class _Snapshot(Record, frozen=True):
    files: list[SourceFile]


def snapshot_name(files: Iterable[SourceFile]) -> str | None:
    """An empty snapshot has none."""
    entries = [[file.path, file.sha256, file.module, file.absolute] for file in sorted(files, key=attrgetter("path"))]
    return digest(entries) if entries else None


class Copies:
    """The `code/` folders of a store, of an experiment's results, or of both. It writes to the first."""

    def __init__(self, *parents: Path) -> None:
        # The user's code may change the working directory.
        self.folders = [parent.absolute() / "code" for parent in parents]
        self._project = Path.cwd()

    def content(self, file: SourceFile) -> bytes | None:
        """None if no folder has an intact copy, and the file itself has changed."""
        copies = [folder / "files" / f"{file.sha256}.py" for folder in self.folders]
        for path in [*copies, *file.places(self._project)]:
            with suppress(OSError):
                content = path.read_bytes()
                if sha256_of(content) == file.sha256:
                    return content
        return None

    def require_content(self, file: SourceFile) -> bytes:
        content = self.content(file)
        if content is None:
            raise TransientError(
                f"{self.folders[0]}: has lost its copy of {file.path}, which has been edited since. "
                "Restore that folder, or undo the edit."
            )
        return content

    def add(self, file: SourceFile, content: bytes) -> None:
        path = self.folders[0] / "files" / f"{file.sha256}.py"
        # A power cut may leave a file empty.
        if file.has_copy and not (path.exists() and path.stat().st_size == len(content)):
            write_file(path, content)

    def are_alike(self, earlier: SourceFile, later: SourceFile, later_content: bytes) -> bool:
        """Whether two files differ in no more than comments, docstrings and layout."""
        if earlier.sha256 == later.sha256:
            return True
        content = self.content(earlier)
        if content is None:
            return False
        return read_any_syntax(content, earlier.path).hash == read_any_syntax(later_content, later.path).hash

    def add_snapshot(self, files: Iterable[SourceFile]) -> str | None:
        """Lists files that have been added, and returns the list's name. An empty one has none."""
        snapshot = _Snapshot(sorted(files, key=lambda file: file.path))
        name = snapshot_name(snapshot.files)
        if name is None:
            return None
        path = self.folders[0] / "snapshots" / f"{name}.json"
        if read_record_if_intact(path, _Snapshot, FORMAT) is None:
            write_record(path, as_plain(snapshot), FORMAT, durable=True)
        return name

    def has_snapshot(self, name: str) -> bool:
        return any((folder / "snapshots" / f"{name}.json").exists() for folder in self.folders)

    def snapshot(self, name: str | None) -> list[SourceFile]:
        """The files that a snapshot lists."""
        if name is None:
            return []
        for folder in self.folders:
            if found := read_record_if_intact(folder / "snapshots" / f"{name}.json", _Snapshot, FORMAT):
                return found.files
        raise TransientError(
            f"{self.folders[0]}: has lost the snapshot {name}, which lists the code of a run. "
            "Restore that folder, or train the run again with `seedbed retrain`."
        )

    def take_files(self, source: "Copies", files: Iterable[SourceFile]) -> None:
        """Copies what `source` has of these files."""
        for file in files:
            is_here = (self.folders[0] / "files" / f"{file.sha256}.py").exists()
            if not is_here and (content := source.content(file)) is not None:
                self.add(file, content)

    def take_snapshot(self, source: "Copies", name: str | None) -> None:
        """Copies a snapshot with its files, if `source` has it."""
        if name and source.has_snapshot(name):
            self.take_files(source, source.snapshot(name))
            self.add_snapshot(source.snapshot(name))
