"""Works out which of the user's files a script has used.

Python's processes report theirs in the journal. For any other program, and for compiled libraries, the mirror's times
of access tell. Where neither can, all that the script might have used counts.
"""

import os
from collections import defaultdict
from contextlib import suppress
from itertools import islice
from pathlib import Path

from seedbed.errors import UserError
from seedbed.hashing import FileStatus
from seedbed.importers.formats import format_by_name
from seedbed.runners.command.mirror import Placed
from seedbed.runners.command.observer import JOURNAL, MIRROR
from seedbed.runners.command.packages import editable_modules, environment_of, site_packages
from seedbed.usercode.copies import Copies
from seedbed.usercode.data import data_hash, may_be_data
from seedbed.usercode.sources import SourceFile, is_code, users_file
from seedbed.usercode.watch import FileAccesses, Imported, Opened

_MOST_FILES_GUESSED = 1000
_NEVER_GUESSED = ("/config.yaml", "/Snakefile", ".md", ".ipynb")

# For each kind of entry, its paths or texts, with the status that a file had at its first use.
Journal = dict[str, dict[str, FileStatus | None]]


def read_journal(work: Path) -> Journal:
    journal: Journal = defaultdict(dict)
    # A process may be in the middle of the last entry.
    *entries, _ = os.fsdecode((work / JOURNAL).read_bytes()).split("\0")
    for entry in entries:
        with suppress(ValueError, TypeError):  # A kill may have cut it.
            kind, times, text = entry.split(",", 2)
            journal[kind].setdefault(text, FileStatus(*map(int, times.split())) if times else None)
    return journal


class ScriptAccesses:
    """Follows one start of a script. Its paths are those of the originals.

    :param named: the files that the command's words name.
    :param required: those of `depends_on`.
    """

    def __init__(self, work: Path, placed: Placed, copies: Copies, named: list[Path], required: list[Path]) -> None:
        self.has_ended = False
        self._work = work
        self._root = str(work / MIRROR)
        self._placed = placed
        self._copies = copies
        files = [path for path in named if path.is_file() and not path.name.startswith("python")]
        self._named = [str(path) for path in files if not environment_of(path)]
        self._site_packages = site_packages([*named, Path(placed.project, ".venv/bin/python")])
        self._required = required
        # Earlier starts have written the others.
        self._originals = [path for path in placed.copies if self._status(path)]
        self._imports: dict[str, Imported] = {}
        self._opened: dict[str, Opened] = {}

    def so_far(self) -> FileAccesses:
        """Raises UserError if the script has gone on from a file that the project had."""
        journal = read_journal(self._work)
        self._require_no_earlier_output(journal)
        for path in self._used_unreported(journal):
            self._add(self._root + path, None)
        for path in self._originals:
            if not self._status(path) and self._root + path not in journal["replace"]:
                self._add(path, None)  # The script may have read it before it wrote to it.
        if self.has_ended and not journal["python"]:
            for module in editable_modules(self._site_packages):
                self._add(str(module), None, is_module=True)
        for kind in ("import", "read"):
            for path, status in journal[kind].items():
                if kind == "read" or path not in journal["write"]:
                    self._add(path, status, is_module=kind == "import")
        for path in self._named if self.has_ended else ():  # Until then, an output would pass as data.
            if not os.path.lexists(self._root + path) or self._is_linked(self._root + path):
                self._add(path, None)
        for path in journal["list"]:
            self._add(path, None)
        opened, project = list(self._opened.values()), Path(self._placed.project)
        for kind in ("write", "update"):
            outside = [path for path in journal[kind] if not self._is_in_store(path) and may_be_data(path, project)]
            # A database is opened for both, and is an output only if it changes.
            statuses = {path: journal["read"].get(path) for path in outside}
            opened += [Opened(path, kind == "update", True, statuses[path], None, None) for path in outside]
        return FileAccesses(list(self._imports.values()), opened)

    def require_unchanged_originals(self) -> None:
        """Raises UserError if the script may have written through a link, to a place that all runs share."""
        placed = self._placed
        for path in placed.links:
            status = self._status(path)
            # Where reads do not show, only a file is suspect: the user may be at work in a folder.
            is_followed = status and (
                status.st_atime_ns != placed.stamp if placed.shows_reads else os.path.isfile(path)
            )
            if is_followed and _has_changed_since(Path(path), placed.stamp):
                raise UserError(
                    f"{os.path.relpath(path, placed.project)} changed while its script used it. It is too large to "
                    "copy, so all runs share it. If the script writes there, move it out of the project, or have the "
                    "script write elsewhere."
                )

    def _is_in_store(self, path: str) -> bool:
        return path.startswith(f"{self._work.parents[1]}/")

    def _is_linked(self, path: str) -> bool:
        return not os.path.realpath(path).startswith(self._root)

    def _status(self, path: str) -> os.stat_result | None:
        """Of a copy or a link that the script has not changed."""
        with suppress(OSError):
            status = os.lstat(self._root + path)
            return status if status.st_mtime_ns == self._placed.stamp else None
        return None

    def _used_unreported(self, journal: Journal) -> list[str]:
        placed, is_observed = self._placed, bool(journal["python"])
        unchanged = {path: status for path in [*placed.copies, *placed.links] if (status := self._status(path))}
        used = [path for path in self._named if path in unchanged and is_code(path)]
        if placed.shows_reads:
            used += [path for path, status in unchanged.items() if status.st_atime_ns != placed.stamp]
        elif self.has_ended and is_observed:
            used += [path for path in unchanged if path in self._named or path.endswith(".sh")]
        elif self.has_ended:
            visible = [path for path in unchanged if "/." not in path.removeprefix(placed.project)]
            used += [path for path in visible if not path.endswith(_NEVER_GUESSED)]
        folders = [path for path in used if os.path.isdir(path)]
        used = [path for path in used if path not in folders]
        for folder in folders if self.has_ended else ():
            # Python reports its own reads, and a large data set is too dear to hash on the chance of others.
            files = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
            found = list(islice(files, _MOST_FILES_GUESSED + 1 if is_observed else None))
            is_reported = any(path.startswith(f"{self._root}{folder}/") for path in journal["read"])
            if not is_observed or (len(found) <= _MOST_FILES_GUESSED and not is_reported):
                used += [folder, *found]
        if self.has_ended and not is_observed and any(path.endswith(".py") for path in used):
            # As under `python -I`, where an editable install leads past the mirror.
            used += [path for path in placed.copies if path.endswith(".py")]
        return used

    def _add(self, seen_as: str, status: FileStatus | None, is_module: bool = False) -> None:
        path = seen_as.removeprefix(self._root)
        if path in self._imports or path in self._opened or self._is_in_store(path) or ".egg-info" in path:
            return
        project = Path(self._placed.project)
        is_copy = path != seen_as and os.path.isfile(seen_as) and not self._is_linked(seen_as) and self._status(path)
        source = Path(seen_as if is_copy else path)
        if is_copy and not os.path.exists(path) and path not in self._placed.copies:
            return  # The script has moved it there.
        file = users_file(path, project)
        is_as_at_start = is_copy or (source.is_file() and source.stat().st_mtime_ns < self._placed.stamp)
        if file and is_as_at_start and (is_module or is_code(os.path.relpath(path, project))):
            content = source.read_bytes()
            module = SourceFile.of(file, content, None, project)
            self._copies.add(module, content)
            self._imports[path] = Imported(module, None, False)
        elif is_copy:
            self._opened[path] = Opened(path, True, False, FileStatus.of(source), None, None, copy=seen_as)
        elif source.exists():
            listing = data_hash(source) if source.is_dir() else None
            if status is None or status.modified_ns == self._placed.stamp:
                status = FileStatus.of(source)
            self._opened[path] = Opened(path, True, False, status, listing, None)

    def _require_no_earlier_output(self, journal: Journal) -> None:
        read = [path.removeprefix(self._root) for path in journal["read"] if path.startswith(self._root)]
        logs = [path for path in self._originals if format_by_name(os.path.basename(path))]
        for path in dict.fromkeys([*read, *logs]):
            own = self._root + path
            if not os.path.isfile(path) or not os.path.isfile(own) or self._status(path) or self._is_linked(own):
                continue
            if any(Path(path).is_relative_to(each) for each in self._required):
                continue
            if path in read or (own not in journal["replace"] and _was_appended_to(Path(path), Path(own))):
                raise UserError(
                    f"its script went on from {os.path.relpath(path, self._placed.project)}, and wrote to it. If an "
                    "earlier run left that file, move or delete it. If each run is to start from it, list it in "
                    "`depends_on`."
                )


def _has_changed_since(path: Path, time_ns: int) -> bool:
    entries = [path, *islice(path.rglob("*"), _MOST_FILES_GUESSED)]
    return any(status.modified_ns > time_ns for status in map(FileStatus.of, entries) if status)


def _was_appended_to(original: Path, copy: Path) -> bool:
    content = original.read_bytes()
    with copy.open("rb") as file:
        return content.count(b"\n") > 1 and file.read(len(content)) == content and file.read(1) != b""
