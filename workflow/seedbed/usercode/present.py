"""The user's code as it is on disk when a command starts."""

import json
import os
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from seedbed.config.spec import RunSpec
from seedbed.usercode.modules import own_modules
from seedbed.usercode.sources import CODE_SUFFIXES, LIBRARY_FOLDERS, SourceFile, is_code, sha256_of
from seedbed.usercode.syntax import read_syntax

# A project may lie among data sets, or in a home folder. What a search misses is copied when a run first imports it.
_MOST_ENTRIES_SEARCHED = 50_000
_MOST_FILES_FOUND = 5_000
_LARGEST_CONFIG = 2**18
_MOST_FILES_WITH_CONFIGS = 2_000
ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta"}
_SKIPPED_FOLDERS = {"__pycache__", "node_modules", *LIBRARY_FOLDERS}


class Module(NamedTuple):
    file: SourceFile
    syntax_hash: str
    imports: list[str]


def hash_of_modules(syntax_hashes: dict[str, str]) -> str | None:
    """One hash of some modules, or None for none. Fingerprints hold it, so how it is made must never change.

    :param syntax_hashes: by the module's name.
    """
    return sha256_of(json.dumps(syntax_hashes, sort_keys=True).encode()) if syntax_hashes else None


class PresentCode:
    """Reads each file once, so that what is hashed is what is copied, whatever is edited meanwhile."""

    def __init__(self) -> None:
        # By resolved path.
        self.files: dict[Path, SourceFile] = {}
        # By SHA-256.
        self.contents: dict[str, bytes] = {}
        # Whether a run is another program's, whose configs are code too.
        self.has_scripts = False
        self._along: dict[str, dict[str, Module]] = {}
        self._modules: dict[str, Module] = {}
        self._searched: set[Path] = set()

    def is_file(self, path: Path) -> bool:
        return os.path.isfile(path)

    def files_along(self, path: str) -> Iterator[tuple[str, Path]]:
        """The name and file of each of the user's modules along a dotted path."""
        return own_modules(path)

    def read(self, file: Path, module: str | None = None) -> SourceFile:
        file = file.resolve()
        known = self.files.get(file)
        if known is None or (module and not known.module):
            content = self.contents[known.sha256] if known else file.read_bytes()
            known = self.files[file] = SourceFile.of(file, content, module, Path.cwd())
            self.contents[known.sha256] = content
        return known

    def find(self, earlier: SourceFile) -> SourceFile | None:
        """What has become of a file, or None if it is gone."""
        for place in earlier.places(Path.cwd()):
            if self.is_file(place):
                return self.read(place, earlier.module)
        moved = dict(self.files_along(earlier.module or "")).get(earlier.module or "")
        return self.read(moved, earlier.module) if moved and self.is_file(moved) else None

    def import_closure(self, import_paths: Iterable[str]) -> dict[str, Module]:
        """The user's modules that the paths name, and those that their `import` statements lead to."""
        found: dict[str, Module] = {}
        pending = list(import_paths)
        while pending:
            for name, module in self._modules_along(pending.pop()).items():
                if name not in found:
                    found[name] = module
                    pending += module.imports
        return found

    def _modules_along(self, path: str) -> dict[str, Module]:
        if path not in self._along:
            self._along[path] = {name: self._module(name, file) for name, file in self.files_along(path)}
        return self._along[path]

    def _module(self, name: str, path: Path) -> Module:
        if name not in self._modules:
            file = self.read(path, name)
            syntax = read_syntax(self.contents[file.sha256], str(path))
            package = name if path.name == "__init__.py" else name.rpartition(".")[0]
            self._modules[name] = Module(file, syntax.hash, syntax.import_paths(package))
        return self._modules[name]

    def read_all_nearby(self, skipped: Collection[Path]) -> None:
        """Reads every module that a run might yet import: the project's, and those beside the files read so far."""
        if not self.files and not self.has_scripts:
            return
        project = Path.cwd()
        skipped = {folder.resolve() for folder in skipped}
        self.read_project(skipped)
        for folder in {file.parent for file in self.files if not file.is_relative_to(project)}:
            while (folder.parent / "__init__.py").exists() and folder != folder.parent:
                folder = folder.parent
            self._search(folder, skipped, deep=(folder / "__init__.py").exists())

    def read_project(self, skipped: Collection[Path]) -> None:
        self._search(Path.cwd(), {folder.resolve() for folder in skipped}, deep=True)

    def _search(self, top: Path, skipped: Collection[Path], deep: bool) -> None:
        if top in self._searched:
            return
        self._searched.add(top)
        folders = deque([top])
        seen = 0
        while folders and seen < _MOST_ENTRIES_SEARCHED and len(self.files) < _MOST_FILES_FOUND:
            entries = []
            with suppress(OSError):
                entries = sorted(os.scandir(folders.popleft()), key=lambda entry: entry.name)
            seen += len(entries)
            if any(entry.name in ENVIRONMENT_MARKERS for entry in entries):
                continue
            for entry in entries:
                if entry.name.startswith(".") or entry.name in _SKIPPED_FOLDERS:
                    continue
                if entry.name.endswith(".py") or self._is_scripts_config(entry):
                    with suppress(OSError):  # No run may need it.
                        self.read(Path(entry.path))
                elif deep and entry.is_dir(follow_symlinks=False) and Path(entry.path) not in skipped:
                    folders.append(Path(entry.path))

    def _is_scripts_config(self, entry: os.DirEntry[str]) -> bool:
        if not self.has_scripts or len(self.files) >= _MOST_FILES_WITH_CONFIGS:
            return False
        if not entry.name.endswith(CODE_SUFFIXES) or not is_code(os.path.relpath(entry.path)):
            return False
        return entry.is_file() and entry.stat().st_size <= _LARGEST_CONFIG


def is_as_hashed(spec: RunSpec) -> bool:
    """Whether the modules that the spec leads to are those of its `code_hash`, or it leads to none."""
    modules = PresentCode().import_closure(spec.import_paths())
    return not modules or hash_of_modules({name: each.syntax_hash for name, each in modules.items()}) == spec.code_hash
