"""Stamps. Published files keep their paths, so a stamp says which job wrote them."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.results.layout import Layout


class Stamp(Record, frozen=True):
    # The digest of the job's input.
    job: str
    # What the job wrote, from the experiment's folder.
    files: list[str]
    # Snakemake takes a small file with unchanged content for an unchanged one, and would skip the jobs after it.
    written_at: float


def write_stamp(layout: Layout, path: Path, job: str, files: Iterable[Path]) -> None:
    """Says that a job has ended, and which files it leaves."""
    names = [path.relative_to(layout.folder).as_posix() for path in files]
    write_record(path, Stamp(job, names, time.time()))


def is_current(layout: Layout, path: Path, job: str) -> bool:
    """Whether the stamp is that job's, and all the files that it lists are still there."""
    stamp = read_record_if_intact(path, Stamp)
    if stamp is None or stamp.job != job:
        return False
    return all(os.path.exists(os.path.join(layout.folder, name)) for name in stamp.files)


def remove_stamped(layout: Layout, path: Path) -> None:
    """Deletes a stamp, after the files that it lists."""
    stamp = read_record_if_intact(path, Stamp)
    for name in stamp.files if stamp else []:
        (layout.folder / name).unlink(missing_ok=True)
    path.unlink()
