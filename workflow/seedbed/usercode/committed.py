"""What planning reads for an agent with `code`: its own files from the commit, and its env's as they are now."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from seedbed.usercode.commits import Commit, read_commit
from seedbed.usercode.modules import own_modules, use_working_directory
from seedbed.usercode.present import Module, PresentCode
from seedbed.usercode.sources import SourceFile, sha256_of
from seedbed.usercode.versions import Version


class CommittedCode(PresentCode):
    """What the repository does not cover is the present code's, as a library is.

    :param env_paths: the import paths that the env's keys name.
    :param env_files: the paths of the files that those lead to.
    """

    def __init__(
        self, commit: Commit, present: PresentCode, env_paths: Collection[str] = (), env_files: Collection[str] = ()
    ) -> None:
        super().__init__()
        self.commit = commit
        self.contents = present.contents
        self.env_paths = env_paths
        self.env_files = env_files
        self._present = present

    def takes_from_commit(self, file: Path) -> bool:
        return self.commit.tree.covers(file) and os.path.relpath(file.resolve()) not in self.env_files

    def is_file(self, path: Path) -> bool:
        return path.resolve() in self.commit.contents if self.takes_from_commit(path) else os.path.isfile(path)

    def read(self, file: Path, module: str | None = None) -> SourceFile:
        if not self.takes_from_commit(file):
            return self._present.read(file, module)
        content = self.commit.contents[file.resolve()]
        source = SourceFile.of(file.resolve(), content, module, Path.cwd())
        self.contents[source.sha256] = content
        return source

    def has_changed(self, data: SourceFile) -> bool:
        """Whether the commit has a data file with other content."""
        place = data.places(Path.cwd())[0]
        return place in self.commit.contents and not is_as_committed(place, sha256_of(self.commit.contents[place]))

    def sources_of(self, version: Version, file: SourceFile) -> list[PresentCode]:
        """Whether a version's file is the commit's, the present one or must be both, by who has imported it."""
        if file.path in self.env_files:
            return [self]
        of_env = self.files_of_env(version)
        if not any(file in hashes.imported for hashes in version.source_hashes):
            return [self, self._present] if file.path in of_env else [self]
        if file.path not in version.importers:  # Either may have imported it.
            return [self, self._present] if self.env_files else [self]
        if file.path not in of_env:
            return [self]
        return [self._present] if of_env.issuperset(version.importers[file.path]) else [self._present, self]

    def files_of_env(self, version: Version) -> set[str]:
        """The paths of the modules and the data that the env is known to use."""
        names = {file.path: file.module or "" for file in version.files}
        found = {"", *self.env_files}
        while added := [path for path, by in version.importers.items() if path not in found and found.intersection(by)]:
            modules = self._present.import_closure(names[path] for path in added if path in names)
            found.update(added, (module.file.path for module in modules.values()))
        return found

    def import_closure(self, import_paths: Iterable[str]) -> dict[str, Module]:
        paths = set(import_paths)
        own = super().import_closure(paths.difference(self.env_paths))
        return own | self._present.import_closure(paths.intersection(self.env_paths))

    def files_along(self, path: str) -> Iterator[tuple[str, Path]]:
        use_working_directory()
        if path.partition(".")[0] in ("seedbed", ""):
            return
        on_disk = dict(own_modules(path))
        for spec in self.commit.tree.specs_along(path, sys.path):
            if spec.origin and (spec.name in on_disk or Path(spec.origin).resolve() in self.commit.contents):
                yield spec.name, Path(spec.origin)


@cache
def committed_files(commit_id: str, project: Path) -> dict[SourceFile, bytes]:
    """All that a run might take from a commit, and the other files that it must find as they were."""
    return {
        SourceFile.of(file, content, None, project): content
        for file, content in read_commit(commit_id).contents.items()
    }


def is_as_committed(file: Path, sha256: str) -> bool:
    """A checkout may have changed how its lines end."""
    content = file.read_bytes() if file.is_file() else b""
    return sha256 in (sha256_of(content), sha256_of(content.replace(b"\r\n", b"\n")))
