"""The folder in which an archive is put together."""

import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path

from seedbed.archive.paths import ArchivePaths, absolute
from seedbed.errors import UserError
from seedbed.files import replacing, write_file
from seedbed.results.layout import Layout

# A zip has no time zone. A time in the reader's future would look like clock skew to Snakemake.
_TIME_OF_ALL_FILES = (2000, 1, 1, 0, 0, 0)


class ArchiveDraft:
    """`files` has the place of each file that has been added. `notes` are for the author and the reader alike."""

    def __init__(self, folder: Path, places: ArchivePaths) -> None:
        self.folder = folder
        self.places = places
        self.layout = Layout(folder / places.results)
        self.files: set[Path] = set()
        # Those that scripts wrote, which may have any name and any form.
        self.of_scripts: set[Path] = set()
        self.notes: list[str] = []
        self._sources: dict[Path, Path] = {}

    def copy(self, source: Path) -> None:
        """Adds a file of the author's, unless the archive has its own form of it."""
        place, source = self.places.of(source), absolute(source)
        self._claim(place, source)
        if place not in self.files:
            (self.folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, self.folder / place)
            self.files.add(place)

    def write(self, place: Path, content: str | bytes, source: Path | None = None) -> None:
        if source is not None:
            self._claim(place, absolute(source))
        write_file(self.folder / place, content)
        self.files.add(place)

    def add(self, paths: Iterable[Path]) -> None:
        """Adds files that other code has written into the draft."""
        self.files.update(path.relative_to(self.folder) for path in paths if path.is_file())

    def move(self, place: Path, to: Path) -> None:
        if to != place:
            (self.folder / to).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / place).rename(self.folder / to)
            self.files.remove(place)
            self.files.add(to)

    def _claim(self, place: Path, source: Path) -> None:
        other = self._sources.setdefault(place, source)
        if other.resolve() != source.resolve():
            raise UserError(f"{other} and {source} would both be {place} in the archive. Rename one of them.")

    def write_zip(self, target: Path) -> None:
        """It unpacks to one folder, which has the zip's name."""
        with replacing(target) as file, zipfile.ZipFile(file, "w") as archive:
            for place in sorted(self.files):
                path = self.folder / place
                entry = zipfile.ZipInfo.from_file(path, Path(target.stem, place), strict_timestamps=False)
                entry.date_time, entry.compress_type = _TIME_OF_ALL_FILES, zipfile.ZIP_DEFLATED
                with path.open("rb") as reader, archive.open(entry, "w") as writer:
                    shutil.copyfileobj(reader, writer)
