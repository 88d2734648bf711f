"""Makes Python import the user's modules from a snapshot, under their own paths."""

import importlib.util
import linecache
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from seedbed.usercode.copies import Copies
from seedbed.usercode.sources import SourceFile, is_library_file, sha256_of, users_file

# The SHA-256 of the source that each file was last compiled from in this process.
_compiled: dict[Path, str] = {}
_installed: list["Importer"] = []
_for_life = ExitStack()


class Importer:
    """Serves the files of a snapshot. Any other module comes from the disk."""

    def __init__(self, copies: Copies, files: list[SourceFile], working_directory: Path) -> None:
        self.copies = copies
        self.working_directory = working_directory
        python = [file for file in files if file.is_python]
        self.by_place = {place: file for file in python for place in file.places(working_directory)}
        # A library of the user's may have been installed elsewhere since.
        self._by_module = {file.module: file for file in python if file.absolute and file.module}
        self._folders = {folder for place in self.by_place for folder in place.parents}
        self._names = {place.stem for place in self.by_place} | {folder.name for folder in self._folders}

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Within the block, modules come from the snapshot."""
        plain = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            return self._code(loader.path, name) or plain(loader, name)

        # A finder alone would miss `spec_from_file_location`, and the finders of editable installs.
        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        _installed.append(self)
        try:
            yield
        finally:
            _installed.remove(self)
            sys.meta_path.remove(self)
            SourceFileLoader.get_code = plain  # type: ignore[method-assign]

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        """Finds a module of the snapshot where it lay, even if it has been moved or deleted since."""
        tail = name.rpartition(".")[2]
        if tail not in self._names:
            return None
        portions = []
        for entry in sys.path if path is None else path:
            folder = Path(entry, tail).absolute()
            for file in (folder / "__init__.py", folder.with_suffix(".py")):
                if file.resolve() in self.by_place and not _is_compiled(PathFinder.find_spec(name, [entry])):
                    return importlib.util.spec_from_file_location(name, file)
            on_disk = PathFinder.find_spec(name, [entry])
            if on_disk and on_disk.loader:
                return None
            if folder.resolve() in self._folders:
                portions.append(folder)
        if all(folder.is_dir() for folder in portions):
            return None
        namespace = ModuleSpec(name, None, is_package=True)
        namespace.submodule_search_locations = [str(folder) for folder in portions]
        return namespace

    def _code(self, path: str, name: str) -> CodeType | None:
        """Compiles a file of the user's. Python's cache of bytecode misses an edit that keeps size and second."""
        if is_library_file(path):
            return None
        file = Path(path).resolve()
        if file not in self.by_place and users_file(path, self.working_directory) is None:
            return None
        content = self.content(file, name)
        _compiled[file] = sha256_of(content)
        # Without a time, the entry is never compared with the disk. Tracebacks and debuggers read it.
        lines = importlib.util.decode_source(content).splitlines(keepends=True)
        linecache.cache[path] = (len(content), None, lines, path)
        return compile(content, path, "exec", dont_inherit=True)

    def copy_of(self, file: Path, name: str) -> SourceFile | None:
        """The snapshot's entry for a file that is imported under this name."""
        return self.by_place.get(file) or self._by_module.get(name)

    def content(self, file: Path, name: str) -> bytes:
        copy = self.copy_of(file, name)
        return self.copies.require_content(copy) if copy else file.read_bytes()

    def loaded_modules(self) -> dict[str, Path]:
        """The modules in this process that come from files of the snapshot, in whatever state."""
        found = {}
        for name, module in list(sys.modules.items()):
            path = vars(module).get("__file__") if isinstance(module, ModuleType) else None
            if isinstance(path, str) and not is_library_file(path) and Path(path).resolve() in self.by_place:
                found[name] = Path(path).resolve()
        return found

    def forget_other_versions(self) -> None:
        """Has the snapshot's modules imported anew if any was compiled from other text, for an earlier run."""
        loaded = self.loaded_modules()
        if any(file in _compiled and _compiled[file] != self.by_place[file].sha256 for file in loaded.values()):
            for name in loaded:
                del sys.modules[name]

    def is_as_on_disk(self) -> bool:
        """Whether no file of the snapshot has been edited, moved or deleted."""
        for file in set(self.by_place.values()):
            places = [place for place in file.places(self.working_directory) if place.is_file()]
            if not places or any(sha256_of(place.read_bytes()) != file.sha256 for place in places):
                return False
        return True


def installed_importer() -> Importer | None:
    return _installed[-1] if _installed else None


def project_folder() -> Path:
    """The working directory from before the user's code ran, which may have changed it."""
    return _installed[-1].working_directory if _installed else Path.cwd()


def install_in_worker(importer: Importer | None) -> None:
    """Gives a worker process the importer of the process that started it."""
    if importer is not None and not _installed:
        _for_life.enter_context(importer.installed())


def _is_compiled(spec: ModuleSpec | None) -> bool:
    """Python takes an extension module before the source that it was built from."""
    return spec is not None and spec.origin is not None and not spec.origin.endswith(".py")
