"""Notes which of the user's files a job imports, reads and writes, by whatever route, in all its processes."""

import importlib
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, wraps
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from seedbed.records import Record, as_json, from_plain
from seedbed.store.code.copies import Copies
from seedbed.store.code.importer import Importer, installed_importer
from seedbed.store.code.sources import SourceFile, is_library_file, users_file

_GYM_MAKE = os.path.join("gymnasium", "envs", "registration.py")
_WRITING = os.O_WRONLY | os.O_RDWR
_EVENTS = frozenset({"open", "exec", "import", "subprocess.Popen"})
# Tells the watch's own work on files from the job's.
_thread = threading.local()


class Imported(Record, frozen=True, tag=True):
    file: SourceFile
    # The nearest file of the user's among the callers.
    importer: str | None
    by_gym_make: bool


class Opened(Record, frozen=True, tag=True):
    # From the working directory.
    path: str
    for_writing: bool


@dataclass
class Seen:
    """What a job's processes have done so far."""

    imports: list[Imported] = field(default_factory=list)
    # In the order in which they were first opened.
    read: list[str] = field(default_factory=list)
    written: set[str] = field(default_factory=set)


class Watch(Importer):
    """Serves a snapshot, and adds a line to a journal for each file that it meets. Workers get a pickled copy."""

    def __init__(self, copies: Copies, files: list[SourceFile], journal: Path) -> None:
        super().__init__(copies, files, Path.cwd())
        self._journal = journal
        self._started = time.time()
        self._noted: set[Imported | Opened] = set()
        self._imported: dict[Path, SourceFile] = {}
        self._written: set[Path] = set()

    def installed(self) -> AbstractContextManager[None]:  # type: ignore[override]
        _add_hooks()
        return super().installed()

    def note_loaded_modules(self) -> None:
        """Python does not import again what earlier work in this process has imported."""
        for name, file in self.loaded_modules().items():
            self.content(file, name)

    def seen(self) -> Seen:
        seen = Seen()
        # A worker may be in the middle of the last line.
        *lines, _ = self._journal.read_text().split("\n")
        for line in lines:
            entry: Any = from_plain(json.loads(line), Imported | Opened)  # type: ignore[arg-type]
            if isinstance(entry, Imported):
                seen.imports.append(entry)
            elif entry.for_writing:
                seen.written.add(entry.path)
            else:
                seen.read.append(entry.path)
        return seen

    def content(self, file: Path, name: str) -> bytes:
        if file in self._written:  # The run generates it, so an earlier copy would be wrong.
            return file.read_bytes()
        with _unwatched():
            content = super().content(file, name)
            if self.copy_of(file, name) or not self._is_generated(file):
                self._note_import(file, content, name)
        return content

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Hears from Python's audit hook."""
        if getattr(_thread, "is_busy", False):
            return
        with _unwatched(), suppress(OSError, ValueError):
            if event == "open" and not isinstance(arguments[0], int):
                self._note_opened(os.fsdecode(arguments[0]), bool(arguments[2] & _WRITING))
            elif event == "exec":  # As by runpy.
                self._note_run_from_disk(getattr(arguments[0], "co_filename", "<"), None)
            elif event == "import" and arguments[1]:  # Of an extension module.
                self._note_run_from_disk(arguments[1], arguments[0])
            elif event == "subprocess.Popen" and isinstance(arguments[1], list | tuple):
                for word in arguments[1]:
                    self._note_opened(os.fsdecode(word), for_writing=False)

    def _note_run_from_disk(self, path: str, module: str | None) -> None:
        file = users_file(path, self.working_directory)
        if file and file not in self._imported and file.is_file() and not self._is_generated(file):
            self._note_import(file, file.read_bytes(), module)

    def _is_generated(self, file: Path) -> bool:
        """Some libraries write a module, and then import it."""
        return file in self._written or file.stat().st_mtime > self._started

    def _note_import(self, file: Path, content: bytes, module: str | None) -> None:
        # A file that is loaded by its path has a name that leads nowhere.
        is_named = module is not None and module.rpartition(".")[2] in (file.name.partition(".")[0], file.parent.name)
        source = SourceFile.of(file, content, module if is_named else None, self.working_directory)
        self.copies.add(source, content)
        self._append(Imported(source, *self._caller()))
        self._imported[file] = source

    def note_imported_again(self, module: ModuleType) -> None:
        """A module that the agent has loaded is the env's too, if the env asks for it."""
        path = vars(module).get("__file__")
        if path and not is_library_file(path) and (source := self._imported.get(Path(path).resolve())):
            self._append(Imported(source, *self._caller()))

    def _note_opened(self, path: str, for_writing: bool) -> None:
        if is_library_file(path) or path.endswith(".pyc"):
            return
        file = users_file(path, self.working_directory)
        if file is None:
            return
        entry = Opened(os.path.relpath(file, self.working_directory), for_writing)
        if entry in self._noted:
            return
        if for_writing:
            self._written.add(file)
        if not file.is_relative_to(self.working_directory):
            return
        if for_writing or (file.is_file() and file not in self._imported and self._caller() != (None, False)):
            self._append(entry)

    def _caller(self) -> tuple[str | None, bool]:
        """The nearest file of the user's on the stack, and whether `gymnasium.make` is nearer."""
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            path = frame.f_code.co_filename
            if path.endswith(_GYM_MAKE):
                return None, True
            if not is_library_file(path) and (file := Path(path).resolve()) in self._imported:
                return os.path.relpath(file, self.working_directory), False
            frame = frame.f_back
        return None, False

    def _append(self, entry: Imported | Opened) -> None:
        if entry not in self._noted:
            self._noted.add(entry)
            with _unwatched(), self._journal.open("a") as file:
                file.write(as_json(entry) + "\n")


@contextmanager
def watching(copies: Copies, files: list[SourceFile]) -> Iterator[Watch]:
    """Runs a block on these copies of the user's files."""
    with tempfile.TemporaryDirectory(prefix="seedbed-") as folder:
        journal = Path(folder, "journal")
        journal.touch()
        watch = Watch(copies, files, journal)
        watch.forget_other_versions()
        watch.note_loaded_modules()
        if not watch.is_as_on_disk():
            # Numba's cache goes by the time of the file on disk, so it would mix the old code with the new.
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
        if isinstance(watch := installed_importer(), Watch) and isinstance(module, ModuleType):
            watch.note_imported_again(module)
        return module

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and isinstance(watch := installed_importer(), Watch):
            watch.on_event(event, arguments)

    sys.addaudithook(hook)
    importlib.import_module = import_module
