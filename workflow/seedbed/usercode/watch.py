"""Records which of the user's files a job imports, reads and writes, by whatever route, in all its processes."""

import importlib
import importlib.metadata
import json
import linecache
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, wraps
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import seedbed
from seedbed.config.engines import KERNEL_CACHE_VARIABLE
from seedbed.hashing import FileStatus
from seedbed.records import Record, as_json, from_plain
from seedbed.usercode.copies import Copies
from seedbed.usercode.data import data_hash, may_be_data
from seedbed.usercode.importer import Importer, installed_importer
from seedbed.usercode.sources import SourceFile, is_library_file, users_file

_GYM_MAKE = os.path.join("gymnasium", "envs", "registration.py")
_SEEDBED = os.path.join(os.path.dirname(seedbed.__file__), "")
# What these read is code, or about code.
_IMPORT_SYSTEM = ("<frozen importlib", os.path.dirname(importlib.metadata.__file__), linecache.__file__)
_EVENTS = frozenset(
    {
        "open",
        "exec",
        "import",
        "subprocess.Popen",
        "sqlite3.connect",
        "os.listdir",
        "os.scandir",
        "os.rename",
        "os.remove",
    }
)

# Tells the watch's own work on files from the job's.
_thread = threading.local()


class Imported(Record, frozen=True, tag=True):
    file: SourceFile
    # The nearest file of the user's among the callers.
    importer: str | None
    by_gym_make: bool


class Opened(Record, frozen=True, tag=True):
    """A file or folder, as it was when a process first used it in this way."""

    # Absolute, with its links unresolved.
    path: str
    reads: bool
    writes: bool
    status: FileStatus | None
    # The hash of a folder's names.
    listing: str | None
    # The nearest file of the user's among the callers. None stands for an env of a library.
    reader: str | None
    # The copy that was read in its place, which no later edit reaches.
    copy: str | None = None


@dataclass
class FileAccesses:
    """What a job's processes have done so far, in its order."""

    imports: list[Imported] = field(default_factory=list)
    opened: list[Opened] = field(default_factory=list)


class FileWatch(Importer):
    """Serves a snapshot, and adds a line to a journal for each file that it meets. Workers get a pickled copy."""

    def __init__(self, copies: Copies, files: list[SourceFile], journal: Path) -> None:
        super().__init__(copies, files, Path.cwd())
        self._journal = journal
        self.started_ns = time.time_ns()
        self._recorded: set[Imported | Opened] = set()
        self._opened: set[tuple[str, bool, bool]] = set()
        self._own_folders = tuple(os.path.join(folder.parent, "") for folder in copies.folders)
        self._imported: dict[Path, SourceFile] = {}
        self._written: set[Path] = set()

    def installed(self) -> AbstractContextManager[None]:  # type: ignore[override]
        _add_hooks()
        return super().installed()

    def require_right_code(self, imports: list[Imported], readers: dict[str, list[str]]) -> None:
        """Raises UserError for a file that the job must not have used.

        :param readers: for each data file, the files that have read it. "" is the env.
        """

    def record_loaded_modules(self) -> None:
        """Python does not import again what earlier work in this process has imported."""
        for name, file in self.loaded_modules().items():
            self.content(file, name)

    def seen(self) -> FileAccesses:
        seen = FileAccesses()
        # A worker may be in the middle of the last line.
        *lines, _ = self._journal.read_text().split("\n")
        for line in lines:
            entry: Any = from_plain(json.loads(line), Imported | Opened)  # type: ignore[arg-type]
            if isinstance(entry, Imported):
                seen.imports.append(entry)
            else:
                seen.opened.append(entry)
        return seen

    def content(self, file: Path, name: str) -> bytes:
        if file in self._written:  # The run generates it, so an earlier copy would be wrong.
            return file.read_bytes()
        with _unwatched():
            content = super().content(file, name)
            if self.copy_of(file, name) or not self._is_generated(file):
                self._record_import(file, content, name)
        return content

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Hears from Python's audit hook."""
        if getattr(_thread, "is_busy", False):
            return
        with _unwatched(), suppress(OSError, ValueError, TypeError):
            if event == "open":
                access = arguments[2] & os.O_ACCMODE
                self._record_opened(arguments[0], reads=access != os.O_WRONLY, writes=access != os.O_RDONLY)
            elif event in ("os.listdir", "os.scandir"):
                self._record_opened(arguments[0], reads=True, writes=False)
            elif event in ("os.rename", "os.remove"):
                for path in arguments[: 2 if event == "os.rename" else 1]:
                    self._record_opened(path, reads=False, writes=True)
            elif event == "sqlite3.connect":
                self._record_opened(arguments[0], reads=True, writes=True)
            elif event == "subprocess.Popen" and isinstance(arguments[1], list | tuple):
                for word in filter(os.path.isfile, arguments[1]):
                    self._record_opened(word, reads=True, writes=True)
            elif event == "exec":  # As by runpy.
                self._record_run_from_disk(getattr(arguments[0], "co_filename", "<"), None)
            elif event == "import" and arguments[1]:  # Of an extension module.
                self._record_run_from_disk(arguments[1], arguments[0])

    def _record_run_from_disk(self, path: str, module: str | None) -> None:
        file = users_file(path, self.working_directory)
        if file and file not in self._imported and file.is_file() and not self._is_generated(file):
            self._record_import(file, file.read_bytes(), module)

    def _is_generated(self, file: Path) -> bool:
        """Some libraries write a module, and then import it."""
        return file in self._written or file.stat().st_mtime_ns > self.started_ns

    def _record_import(self, file: Path, content: bytes, module: str | None) -> None:
        # A file that is loaded by its path has a name that leads nowhere.
        is_named = module is not None and module.rpartition(".")[2] in (file.name.partition(".")[0], file.parent.name)
        source = SourceFile.of(file, content, module if is_named else None, self.working_directory)
        self.copies.add(source, content)
        self._append(Imported(source, *self._caller()))
        self._imported[file] = source

    def record_imported_again(self, module: ModuleType) -> None:
        """A module that the agent has loaded is the env's too, if the env asks for it."""
        path = vars(module).get("__file__")
        if path and not is_library_file(path) and (source := self._imported.get(Path(path).resolve())):
            self._append(Imported(source, *self._caller()))

    def _record_opened(self, name: Any, reads: bool, writes: bool) -> None:
        """Raises TypeError for a file descriptor."""
        path = os.path.abspath(os.fsdecode(name))
        if (path, reads, writes) in self._opened or path.startswith(self._own_folders) or is_library_file(path):
            return
        if writes and not reads:
            self._written.add(Path(path).resolve())
        is_custom, reader = self._reader()
        if not (is_custom or writes):
            return
        self._opened.add((path, reads, writes))
        if may_be_data(path, self.working_directory):
            listing = data_hash(Path(path)) if os.path.isdir(path) else None
            self._append(Opened(path, reads and is_custom, writes, FileStatus.of(path), listing, reader))

    def _reader(self) -> tuple[bool, str | None]:
        """Whether the user's code or an env is opening a file, and the nearest file of the user's on the stack."""
        env_class = getattr(sys.modules.get("gymnasium"), "Env", ())
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            path, function = frame.f_code.co_filename, frame.f_code.co_name
            if not is_library_file(path) and (file := self._imported_file(path)):
                return True, file
            if path != __file__ and (path.startswith((_SEEDBED, *_IMPORT_SYSTEM)) or function == "<module>"):
                break
            if function in ("__init__", "reset", "step") and isinstance(frame.f_locals.get("self"), env_class):
                return True, None
            frame = frame.f_back
        return False, None

    def _imported_file(self, path: str) -> str | None:
        source = self._imported.get((self.working_directory / path).resolve())
        return source.path if source else None

    def _caller(self) -> tuple[str | None, bool]:
        """The nearest file of the user's on the stack, and whether `gymnasium.make` is nearer."""
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            path = frame.f_code.co_filename
            if path.endswith(_GYM_MAKE):
                return None, True
            if not is_library_file(path) and (file := self._imported_file(path)):
                return file, False
            frame = frame.f_back
        return None, False

    def _append(self, entry: Imported | Opened) -> None:
        if entry not in self._recorded:
            self._recorded.add(entry)
            with _unwatched(), self._journal.open("a") as file:
                file.write(as_json(entry) + "\n")


@contextmanager
def watching(
    copies: Copies, files: list[SourceFile], kind: Callable[..., FileWatch] = FileWatch
) -> Iterator[FileWatch]:
    """Runs a block on these copies of the user's files."""
    with tempfile.TemporaryDirectory(prefix="seedbed-") as folder:
        journal = Path(folder, "journal")
        journal.touch()
        watch = kind(copies, files, journal)
        watch.forget_other_versions()
        watch.record_loaded_modules()
        if not watch.is_as_on_disk():
            # Numba's cache goes by the time of the file on disk, so it would mix the old code with the new.
            os.environ.setdefault(KERNEL_CACHE_VARIABLE, os.environ.get("NUMBA_CACHE_DIR", ""))
            os.environ["NUMBA_CACHE_DIR"] = folder
        with watch.installed():
            yield watch


@contextmanager
def _unwatched() -> Iterator[None]:
    was_busy, _thread.is_busy = getattr(_thread, "is_busy", False), True
    try:
        yield
    finally:
        _thread.is_busy = was_busy


@cache
def _add_hooks() -> None:
    """Once, since an audit hook cannot be removed, and modules keep the function that they have imported."""
    plain_import_module = importlib.import_module

    @wraps(plain_import_module)
    def import_module(name: str, package: str | None = None) -> ModuleType:
        module = plain_import_module(name, package)
        if isinstance(watch := installed_importer(), FileWatch) and isinstance(module, ModuleType):
            watch.record_imported_again(module)
        return module

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and isinstance(watch := installed_importer(), FileWatch):
            watch.on_event(event, arguments)

    sys.addaudithook(hook)
    importlib.import_module = import_module
