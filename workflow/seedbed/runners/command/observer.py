"""Runs in each Python process of a script, as its `sitecustomize`. It needs only the standard library of Python 3.8.

It adds a line to a journal for each file that the process uses. It also keeps the process within the run's mirror:
a link there gives way to a copy before it is written to, and the user's modules are imported from there.
"""

from __future__ import annotations

import _thread
import os
import sys

# Importing `typing` would take longer than all else here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# They lie beside the copy of this file.
MIRROR, JOURNAL, STAMP = "root", "journal", "stamp"
_FOLDERS_OF_A_PREFIX = ("lib/", "lib64/", "bin/", "share/", "etc/", "include/", "conda-meta/", "pyvenv.cfg")
_LIBRARY_PARTS = ("/site-packages/", "/dist-packages/", "/__pycache__")
# The positions of the paths that each event makes or removes, and of the descriptors that they may start from.
_ENTRIES = {"os.remove": [(0, 1)], "os.rmdir": [(0, 1)], "os.rename": [(0, 2), (1, 3)]}
_ENTRIES.update({"os.symlink": [(1, 2)], "os.link": [(1, 3)]})
_IN_FOLDER = ("os.mkdir", "os.chdir", "shutil.rmtree")
_IN_FILE = ("os.truncate", "os.chmod", "os.utime")
_LISTINGS = ("os.listdir", "os.scandir")
_EVENTS = frozenset({"open", "exec", "sqlite3.connect", *_ENTRIES, *_IN_FOLDER, *_IN_FILE, *_LISTINGS})


class Observer:
    """An audit hook, and a finder of modules."""

    def __init__(self, work: str) -> None:
        self.work = work
        self.root = os.path.join(work, MIRROR)
        # The time of each copy that nothing has written to.
        self.stamp = os.stat(os.path.join(work, STAMP)).st_mtime_ns
        prefixes = {sys.prefix, sys.base_prefix, "/usr", "/"}
        self.libraries = tuple(os.path.join(prefix, name) for prefix in prefixes for name in _FOLDERS_OF_A_PREFIX)
        self.libraries += ("/proc/", "/sys/", os.path.dirname(os.__file__) + "/", __file__)
        if sys.pycache_prefix:
            self.libraries += (os.path.join(sys.pycache_prefix, ""),)
        self.recorded: set[tuple[str, str]] = set()
        self.opened: set[tuple[str, int]] = set()
        self.busy: set[object] = set()
        self.has_met_torch = False

    def install(self) -> None:
        self.record("python", ".".join(map(str, sys.version_info[:3])))
        script = os.path.abspath(sys.argv[0]) if sys.argv else ""
        if script.endswith(".py") and not self.is_library(script) and os.path.isfile(script):
            copy = self.copy_of_module(script)
            if copy != script:
                options = getattr(sys, "orig_argv", sys.argv)[1 : -len(sys.argv)]
                os.execv(sys.executable, [sys.executable, *options, copy, *sys.argv[1:]])

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _EVENTS:
                self.on_event(event, arguments)

        sys.addaudithook(hook)
        sys.meta_path.insert(0, self)

    # The journal.

    def is_library(self, path: str) -> bool:
        return path.startswith(self.libraries) or any(part in path for part in _LIBRARY_PARTS)

    def record(self, kind: str, text: str, status: os.stat_result | None = None) -> None:
        if (kind, text) in self.recorded:
            return
        self.recorded.add((kind, text))
        times = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if status else ""
        journal = os.open(os.path.join(self.work, JOURNAL), os.O_WRONLY | os.O_APPEND)
        try:
            os.write(journal, os.fsencode(f"{kind},{times},{text}\0"))
        finally:
            os.close(journal)

    def record_use(self, kind: str, path: str) -> None:
        """Leaves out what the script has written into the mirror."""
        if (kind, path) in self.recorded or not os.path.exists(path) or os.path.isdir(path) != (kind == "list"):
            return
        status = os.stat(path)
        if kind == "list" or status.st_mtime_ns == self.stamp or not self.is_inside(os.path.realpath(path)):
            self.record(kind, path, status)

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        thread = _thread.get_ident()
        if thread in self.busy:
            return
        self.busy.add(thread)
        try:
            self.follow(event, arguments)
        except (TypeError, ValueError, FileNotFoundError):  # A descriptor, or a path that the call will refuse too.
            pass
        finally:
            self.busy.discard(thread)

    def follow(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _ENTRIES:
            for position, descriptor in _ENTRIES[event]:
                if arguments[descriptor] in (None, -1):
                    stays_readable = event == "os.rename" and position == 0
                    flags = os.O_WRONLY | os.O_NOFOLLOW | (0 if stays_readable else os.O_TRUNC)
                    self.before_writing(_absolute(arguments[position]), flags)
            return
        path = _absolute(getattr(arguments[0], "co_filename", arguments[0]) or ".")
        if self.is_library(path):
            return
        if event == "exec":
            self.record_use("import", path)
        elif event in _IN_FOLDER:
            self.unlink_folders(path)
        elif event in _IN_FILE:
            self.before_writing(path, os.O_WRONLY)
        elif event in _LISTINGS:
            if self.is_for_the_script():
                self.record_use("list", path)
        else:
            self.on_open(path, arguments[2] if event == "open" else os.O_RDWR)

    def on_open(self, path: str, flags: int) -> None:
        if (path, flags) in self.opened:  # A script may open its log at each step.
            return
        writes = flags & os.O_ACCMODE != os.O_RDONLY
        if not writes and not self.is_for_the_script():
            return
        if flags & os.O_ACCMODE != os.O_WRONLY and not flags & (os.O_TRUNC | os.O_APPEND):
            self.record_use("read", path)
        if writes:
            self.before_writing(path, flags)
        self.opened.add((path, flags))

    def is_for_the_script(self) -> bool:
        """False for the work of the import system, and of a library that is being imported."""
        frame: Any = sys._getframe()
        while frame is not None:
            file = frame.f_code.co_filename
            if file.startswith("<frozen importlib"):
                return False
            if not file.startswith("<") and not self.is_library(file):
                break
            frame = frame.f_back
        return True

    # The mirror.

    def is_inside(self, path: str) -> bool:
        return path.startswith(self.root + "/")

    def is_link_to_original(self, path: str) -> bool:
        return os.path.islink(path) and os.readlink(path) == path[len(self.root) :]

    def before_writing(self, path: str, flags: int) -> None:
        if self.is_library(path):
            return
        if not self.is_inside(path):
            self.record("write" if flags & os.O_ACCMODE != os.O_RDWR or flags & os.O_TRUNC else "update", path)
            return
        self.unlink_folders(os.path.dirname(path))
        is_link = self.is_link_to_original(path)
        if not os.path.isfile(path) or not (is_link or os.stat(path).st_mtime_ns == self.stamp):
            return
        is_adding_rows = flags & os.O_APPEND and path.endswith((".csv", ".tsv", ".jsonl", ".ndjson"))
        if is_adding_rows or flags & os.O_TRUNC:
            self.record("replace", path)
        if is_adding_rows:
            # The rows of an earlier run would pass as this one's. A script may count on the header.
            with open(path, "rb") as file:
                first = file.readline()
            is_header = path.endswith("sv") and not first[:1].isdigit()
            self.replace_by_copy(path, first if is_header else b"")
        elif is_link and not flags & os.O_NOFOLLOW:
            self.replace_by_copy(path, b"" if flags & os.O_TRUNC else None)

    def replace_by_copy(self, path: str, content: bytes | None = None) -> None:
        temporary = os.path.join(self.work, f"{os.getpid()}-{_thread.get_ident()}")
        with open(path, "rb") as reader, open(temporary, "wb") as writer:
            writer.writelines(iter(lambda: reader.read(1 << 20), b"") if content is None else [content])
        os.chmod(temporary, os.stat(path).st_mode | 0o200)
        if content is None:
            os.utime(temporary, ns=(self.stamp, self.stamp))
        os.replace(temporary, path)

    def unlink_folders(self, folder: str, adds_missing: bool = False) -> None:
        """Replaces each link on the way to a folder of the mirror by a folder of links."""
        if not self.is_inside(folder):
            return
        self.unlink_folders(os.path.dirname(folder), adds_missing)

        def is_due() -> bool:
            if os.path.lexists(folder):
                return self.is_link_to_original(folder) and os.path.isdir(folder)
            return adds_missing

        if not is_due():
            return
        import fcntl

        with open(os.path.join(self.work, JOURNAL), "ab") as lock:
            try:  # noqa: SIM105
                fcntl.flock(lock, fcntl.LOCK_EX)  # Workers may write at the same moment.
            except OSError:  # The file system has no locks.
                pass
            if is_due():
                original, temporary = folder[len(self.root) :], os.path.join(self.work, f"{os.getpid()}-folder")
                os.mkdir(temporary)
                for name in os.listdir(original):
                    os.symlink(os.path.join(original, name), os.path.join(temporary, name))
                if os.path.islink(folder):
                    os.unlink(folder)
                os.rename(temporary, folder)

    def copy_of_module(self, path: str) -> str:
        """The place of a module in the mirror, so that what it writes beside itself stays there."""
        copy = path if self.is_inside(path) else self.root + path
        # Compilers keep the modules that they generate in hidden folders, or make them anew.
        if not os.path.exists(copy) and ("/." in path or os.stat(path).st_mtime_ns > self.stamp):
            return path
        self.unlink_folders(os.path.dirname(copy), adds_missing=True)
        if self.is_link_to_original(copy):
            self.replace_by_copy(copy)
        return copy if os.path.exists(copy) else path

    # Imports.

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Finds what the other finders would, but an editable install or an absolute path leads into the mirror."""
        self.watch_torch()
        thread = _thread.get_ident()
        if (thread, name) in self.busy:  # Another finder asks all the others too.
            return None
        self.busy.add((thread, name))
        try:
            finders = [each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec")]
            spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        finally:
            self.busy.discard((thread, name))
        if spec is None or not spec.has_location or thread in self.busy:
            return spec
        self.busy.add(thread)
        try:
            return self.relocated(spec)
        finally:
            self.busy.discard(thread)

    def relocated(self, spec: Any) -> Any:
        file = os.path.abspath(spec.origin)
        if self.is_library(file):
            for part in _LIBRARY_PARTS[:2]:
                folder, found, rest = file.partition(part)
                if found:
                    self.record("package", folder + part + rest.partition("/")[0])
            return spec
        if file.endswith(".py") and os.path.isfile(file) and (copy := self.copy_of_module(file)) != file:
            from importlib.util import spec_from_file_location

            spec, file = spec_from_file_location(spec.name, copy), copy
        self.record_use("import", file)
        return spec

    def watch_torch(self) -> None:
        """`torch.save` opens its file in C++, which no audit hook hears of, and would write through a link."""
        torch: Any = sys.modules.get("torch")
        if self.has_met_torch or "save" not in getattr(torch, "__dict__", ()):
            return
        self.has_met_torch, plain = True, torch.save
        from functools import wraps

        @wraps(plain)
        def save(obj: Any, f: Any, *args: Any, **kwargs: Any) -> Any:
            self.on_event("open", (f, "w", os.O_WRONLY | os.O_TRUNC))
            return plain(obj, f, *args, **kwargs)

        torch.save = save


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))


def _run_interpreters_own(work: str) -> None:
    """This file hides any other `sitecustomize`."""
    from importlib.machinery import PathFinder

    spec: Any = PathFinder.find_spec(__name__, [entry for entry in sys.path if entry != work])
    if spec is not None:
        from importlib.util import module_from_spec

        sys.modules[__name__] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    try:
        _run_interpreters_own(os.path.dirname(__file__))
    finally:
        Observer(os.path.dirname(__file__)).install()
