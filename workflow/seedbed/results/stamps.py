"""Stamps. Published files keep their paths, so a stamp says which job wrote them, and with what content."""

import os
from pathlib import Path

from seedbed.hashing import HashedFile
from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.results.layout import Layout
from seedbed.results.manifests import Staging


class Stamp(Record, frozen=True):
    # The digest of the job's input.
    job: str
    # What the job left, by its path from the experiment's folder.
    files: dict[str, HashedFile]
    # See `Staging.follow`.
    sources: dict[str, HashedFile | None]


def install_and_stamp(staged: Staging, path: Path, job: str) -> None:
    """Publishes a job's files, and writes the stamp which says that it has ended.

    :param path: the stamp's file.
    :param job: the job's digest.
    """
    write_record(path, Stamp(job, staged.install(), staged.sources))


def is_current(layout: Layout, path: Path, job: str) -> bool:
    """Whether a stamp is a job's, and its files and their sources are as they were. A lost source is no change.

    :param path: the stamp's file.
    :param job: the job's digest.
    """
    stamp = read_record_if_intact(path, Stamp)
    if stamp is None or stamp.job != job:
        return False
    for source, earlier in stamp.sources.items():
        if os.path.exists(source) and not (earlier and earlier.matches(source)):
            return False
    return all(file.matches(os.path.join(layout.folder, name)) for name, file in stamp.files.items())
