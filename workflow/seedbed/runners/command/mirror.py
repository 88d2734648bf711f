"""A mirror of the file system around a project: copies of its code and its small files, and links to the rest."""

import os
import shutil
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from seedbed.importers.formats import MAIN_CSVS, LogKind, format_by_name
from seedbed.records import Record
from seedbed.usercode.present import ENVIRONMENT_MARKERS
from seedbed.usercode.sources import LIBRARY_FOLDERS

_LARGEST_COPY = 8 * 2**20
_MOST_BYTES_COPIED = 64 * 2**20
# Making and deleting one may take half a millisecond.
_MOST_ENTRIES = 1500
_MOST_ENTRIES_IN_A_FOLDER = 1000
# A folder above the project that has more, such as /tmp or /scratch, shows only those that the config names.
_MOST_NEIGHBOURS = 200
_LEFT_OUT = {"__pycache__", ".snakemake", ".store"}
_ALWAYS_LINKED = {"node_modules", *LIBRARY_FOLDERS}
# Beside a project or a script. They start empty, since only Python can be kept from writing through a link.
_OUTPUT_FOLDERS = {"results", "logs", "runs", "outputs", "wandb"}


class Placed(Record, frozen=True):
    """What a mirror began with, by the originals' paths."""

    project: str
    # The time of each copy and link, in nanoseconds. A write changes it, and a read the time of access.
    stamp: int
    copies: list[str]
    links: list[str]
    # Whether the file system records reads.
    shows_reads: bool


@dataclass(frozen=True)
class MirrorContent:
    """All paths are absolute."""

    # They are mirrored with their subfolders. Of the folders above them, each entry is a link.
    tops: list[Path]
    # The content that files had when the command began, by their resolved paths.
    code: dict[str, bytes]
    # They appear even among results or an earlier run's logs.
    named: Collection[Path]
    # They appear whatever they are, with all that is in them.
    required: Collection[Path]
    left_out: Collection[Path]
    # Whether the file at a resolved path is code that only `code` may supply, as for an agent with a commit.
    is_withheld: Callable[[str], bool] = lambda _: False


class MirrorBuilder:
    """Places each file at `root` followed by its absolute path, so that `..` leads to a place in the mirror."""

    def __init__(self, root: Path, content: MirrorContent, stamp: int) -> None:
        self.copies: list[str] = []
        self.links: list[str] = []
        self._root = str(root)
        self._content = content
        self._stamp = stamp
        self._bytes = 0
        self._filled: set[str] = set()
        # Where the links among them lead, since one may lead back.
        self._followed: set[str] = set()
        self._real = _with_parents(content.tops)
        # A link to one of them would show what is left out.
        self._unlinked = _with_parents([path.parent for path in content.left_out])
        self._named = _with_parents([*content.named, *content.required])
        self._required = tuple(f"{path}/" for path in content.required)
        self._left_out = set(map(str, content.left_out))
        self._beside_code = set(map(os.path.dirname, content.code))
        self._with_code = _with_parents(list(map(Path, self._beside_code)))
        self._unplaced = dict(content.code)

    def build(self) -> None:
        pending = deque(map(str, self._content.tops))
        while pending:
            pending += self._fill(pending.popleft())
        for path in list(self._unplaced):  # Deleted since, or outside of the tops.
            folder = os.path.dirname(self._root + path)
            if os.path.realpath(folder) == folder and not os.path.lexists(self._root + path):
                os.makedirs(folder, exist_ok=True)
                self._copy(path, path)
        for folder in sorted({*self._real, *self._with_code} - {"/"}):
            if os.path.realpath(self._root + folder) == self._root + folder and folder not in self._filled:
                self._link_neighbours(folder)

    def _fill(self, folder: str) -> list[str]:
        """Mirrors a folder's files, and returns its subfolders."""
        if folder in self._filled:
            return []
        is_real, resolved = folder in self._real, os.path.realpath(folder)
        entries = _entries(folder, None if is_real or folder in self._unlinked else _MOST_ENTRIES_IN_A_FOLDER + 1)
        names = {entry.name for entry in entries}
        if not is_real:
            if self._is_hidden_folder(folder, names):
                return []
            is_full = len(self.copies) + len(self.links) + len(self._filled) + len(names) > _MOST_ENTRIES
            is_large = len(names) > _MOST_ENTRIES_IN_A_FOLDER or (is_full and resolved not in self._with_code)
            is_large = is_large and folder not in self._unlinked
            is_foreign = os.path.basename(folder) in _ALWAYS_LINKED or not names.isdisjoint(ENVIRONMENT_MARKERS)
            if is_foreign or is_large or (os.path.islink(folder) and resolved in self._followed):
                self._link(folder, is_data=not is_foreign and is_large)
                return []
        self._filled.add(folder)
        if os.path.islink(folder):
            self._followed.add(resolved)
        os.makedirs(self._root + folder, exist_ok=True)
        folders = []
        for entry in entries:
            if entry.name == ".git":  # Tools find the project's top by it. Git itself looks further up.
                os.makedirs(self._root + entry.path, exist_ok=True)
            elif self._is_left_out(entry):
                continue
            elif entry.is_dir():
                folders.append(entry.path)
            elif entry.is_file():
                self._place(entry, resolved, may_copy=len(names) <= _MOST_ENTRIES)
        return folders

    def _is_hidden_folder(self, folder: str, names: set[str]) -> bool:
        """Seedbed's results and stores, and the folder of a run by hand, from which a script might resume."""
        if folder in self._named or folder.startswith(self._required):
            return False
        if "format.json" in names and not names.isdisjoint({".work", "experiment.json", "experiments"}):
            return True
        has_code = os.path.realpath(folder) in self._with_code or any(name.endswith(".py") for name in names)
        return any(map(_is_surely_a_log, names)) and not has_code

    def _is_left_out(self, entry: os.DirEntry[str]) -> bool:
        if f"{entry.path}/".startswith(self._required):
            return entry.name in _LEFT_OUT
        if entry.path in self._left_out:
            return True
        return (entry.name in _LEFT_OUT or _is_surely_a_log(entry.name)) and entry.path not in self._named

    def _place(self, entry: os.DirEntry[str], resolved_folder: str, may_copy: bool) -> None:
        resolved = os.path.realpath(entry.path) if entry.is_symlink() else f"{resolved_folder}/{entry.name}"
        if resolved in self._content.code:
            self._copy(entry.path, resolved)
            return
        if self._content.is_withheld(resolved):
            return
        # A program finds its libraries from where its link leads.
        is_program = entry.is_symlink() and os.access(entry.path, os.X_OK)
        with suppress(FileNotFoundError, PermissionError):
            size = entry.stat().st_size if may_copy else _LARGEST_COPY
            if size < _LARGEST_COPY and self._bytes + size <= _MOST_BYTES_COPIED and not is_program:
                self._bytes += size
                self._copy(entry.path, resolved)
            else:
                self._link(entry.path, is_data=True)

    def _copy(self, path: str, resolved: str) -> None:
        target = self._root + path
        if resolved in self._content.code:
            Path(target).write_bytes(self._content.code[resolved])
            self._unplaced.pop(resolved, None)
        else:
            shutil.copyfile(path, target)
        if os.access(path, os.X_OK) or not os.path.exists(path):
            os.chmod(target, 0o755)
        os.utime(target, ns=(self._stamp, self._stamp))
        self.copies.append(path)

    def _link(self, path: str, is_data: bool = False) -> None:
        os.symlink(path, self._root + path)
        if is_data:
            os.utime(self._root + path, ns=(self._stamp, self._stamp), follow_symlinks=False)
            self.links.append(path)

    def _link_neighbours(self, folder: str) -> None:
        os.makedirs(self._root + folder, exist_ok=True)
        most = _MOST_ENTRIES_IN_A_FOLDER if folder in self._beside_code else _MOST_NEIGHBOURS
        paths = [entry.path for entry in _entries(folder, most + 1)]
        if len(paths) > most:
            paths = []
        for path in {*paths, *(path for path in self._named if os.path.dirname(path) == folder)} - self._left_out:
            if os.path.lexists(self._root + path) or not os.path.exists(path) or self._content.is_withheld(path):
                continue
            is_output = os.path.basename(path) in _OUTPUT_FOLDERS and os.path.isdir(path) and path not in self._named
            if is_output or os.path.basename(path) == ".git":
                os.mkdir(self._root + path)
            else:
                self._link(path)


def own_entries(folder: str, skips_links: bool) -> Iterator[os.DirEntry[str]]:
    """All that lies in a folder of a mirror at any depth, but for caches and virtual envs. It follows no link."""
    entries = _entries(folder, None)
    if any(entry.name in ENVIRONMENT_MARKERS and not entry.is_symlink() for entry in entries):
        return
    for entry in entries:
        if entry.name != "__pycache__" and not (skips_links and entry.is_symlink()):
            yield entry
            if entry.is_dir(follow_symlinks=False):
                yield from own_entries(entry.path, skips_links)


def _entries(folder: str, most: int | None) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(islice(entries, most), key=lambda entry: entry.name)
    return []


def _is_surely_a_log(name: str) -> bool:
    """Any other table may be data."""
    if "tfevents" not in name and not name.endswith((".csv", ".npz")):
        return False
    found = format_by_name(name)
    return name in MAIN_CSVS or (found is not None and found.kind != LogKind.TABLE)


def _with_parents(paths: Collection[Path]) -> set[str]:
    return {str(each) for path in paths for each in (path, *path.parents)}
