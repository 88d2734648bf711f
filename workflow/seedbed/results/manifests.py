"""Which files of the results are Seedbed's own. It deletes and overwrites only those.

Each job has a manifest with the hashes of the files that it wrote. Any other file that is in its way, and one that
someone has changed, moves to `replaced/`.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path

from seedbed import locks
from seedbed.console import warn
from seedbed.files import write_file
from seedbed.hashing import FileStatus, HashedFile, file_hash
from seedbed.records import as_json, read_record_if_intact
from seedbed.results.layout import GAME_RECORD, RUN_RECORD, Layout

# The hashes that each file may have, by its path from the results. A job that was killed leaves the old and the new.
Manifest = dict[str, list[str]]
_NOT_OURS = "is not as Seedbed wrote it"


class Staging:
    """A job writes its files into `layout`, a scratch copy of the results. `install` then moves them into place."""

    def __init__(self, results: Layout, manifest: Path, folder: Path) -> None:
        self.layout = Layout(folder)
        self._results = results
        self._manifest = manifest
        self._kept: list[Path] = []
        # Files outside the results that the job's files follow from, by path. None for one that is not there.
        self.sources: dict[str, HashedFile | None] = {}

    def keep(self, files: Iterable[Path]) -> None:
        """Leaves those of these published files that exist, unless the job writes them anew."""
        self._kept += [file for file in files if file.is_file()]

    def follow(self, source: Path) -> None:
        """Makes the job due again when this file appears or changes. Call it before reading the file."""
        self.sources[str(source)] = HashedFile.of(source) if source.exists() else None

    def install(self) -> dict[str, HashedFile]:
        """Replaces the job's earlier files, and returns all that it has now."""
        results, staged = self._results, self.layout.folder
        new = {_name(self.layout, file): file_hash(file) for file in staged.rglob("*") if file.is_file()}
        kept = {_name(results, file): HashedFile.of(file) for file in self._kept}
        published = {name: [sha256] for name, sha256 in new.items() if not _is_work_file(results, name)}
        with _one_at_a_time(results):
            old = read_manifest(self._manifest)
            final = {name: old[name] for name in old.keys() & kept.keys()} | published
            both = old | {name: sorted({*old.get(name, []), *hashes}) for name, hashes in final.items()}
            write_manifest(self._manifest, both)
            for name in _records_first(old.keys() - final.keys()):
                _discard(results, name, old[name])
            for name in reversed(_records_first(new)):
                target = results.folder / name
                if name in published and _is_foreign(target, both[name]):
                    move_to_replaced(results, target, _NOT_OURS)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(staged / name, target)  # A folder of the results may be a link to another disk.
            if final != both:
                write_manifest(self._manifest, final)
        return kept | {name: HashedFile(sha256, FileStatus.of(results.folder / name)) for name, sha256 in new.items()}


@contextmanager
def staging(results: Layout, manifest: Path) -> Iterator[Staging]:
    """Yields a temporary results folder, in which a job writes its files before it installs them.

    :param manifest: the file that lists what the job has written.
    """
    results.staging.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=results.staging) as folder:
        yield Staging(results, manifest, Path(folder))


def read_manifest(path: Path) -> Manifest:
    return read_record_if_intact(path, Manifest) or {}


def write_manifest(path: Path, manifest: Manifest) -> None:
    if manifest:
        write_file(path, as_json(manifest))
    else:
        path.unlink(missing_ok=True)


def add_to_manifest(results: Layout, manifest: Path, files: Iterable[Path]) -> None:
    """Records files that Seedbed wrote by other means as a job's own."""
    found = {_name(results, file): [file_hash(file)] for file in files if file.is_file()}
    write_manifest(manifest, found | read_manifest(manifest))


def rewrite(results: Layout, manifest: Path, file: Path, write: Callable[[Path], None]) -> None:
    """Writes one of a job's files anew, and keeps its others.

    :param manifest: the file that lists what the job has written.
    :param write: writes the new content to the path that it is given.
    """
    with staging(results, manifest) as staged:
        staged.keep(results.folder / name for name in read_manifest(manifest))
        write(staged.layout.folder / _name(results, file))
        staged.install()


def remove_written(results: Layout, manifest: Path) -> None:
    """Removes a job's files from the results."""
    with _one_at_a_time(results):
        written = read_manifest(manifest)
        for name in _records_first(written):
            _discard(results, name, written[name])
        manifest.unlink(missing_ok=True)
        remove_empty_folders(results, manifest.parent)


def move_to_replaced(results: Layout, path: Path, reason: str) -> None:
    """Moves a file or a folder to `replaced/`, with a warning.

    :param reason: follows the path in that warning, as "holds a run that is to train again" does.
    """
    target = next(place for number in count(1) if not (place := results.replaced(path, number)).exists())
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, target)
    warn(f"{path} {reason}. It is now {target}.")


def remove_empty_folders(results: Layout, folder: Path) -> None:
    """Removes a folder of the results and those above it, as far as they are empty."""
    with suppress(OSError):
        while folder != results.folder:
            folder.rmdir()
            folder = folder.parent


def _discard(results: Layout, name: str, hashes: list[str]) -> None:
    path = results.folder / name
    if _is_foreign(path, hashes):
        move_to_replaced(results, path, _NOT_OURS)
    path.unlink(missing_ok=True)
    remove_empty_folders(results, path.parent)


def _is_foreign(path: Path, hashes: list[str]) -> bool:
    return path.is_dir() or (path.exists() and file_hash(path) not in hashes)


def _records_first(names: Iterable[str]) -> list[str]:
    """A record says that its folder is whole, so it is the first file to go and the last to come."""
    return sorted(names, key=lambda name: (Path(name).name not in (RUN_RECORD, GAME_RECORD), name))


def _name(layout: Layout, file: Path) -> str:
    return file.relative_to(layout.folder).as_posix()


def _is_work_file(results: Layout, name: str) -> bool:
    return name.startswith(f"{results.work.name}/")


def _one_at_a_time(results: Layout) -> AbstractContextManager[None]:
    """A partial report may be written while a command runs."""
    results.work.mkdir(parents=True, exist_ok=True)
    return locks.locked_if_possible(results.work / "manifests.lock")
