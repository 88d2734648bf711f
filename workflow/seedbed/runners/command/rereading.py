"""Spares a script a second training if it ended well, and only the reading of its logs was wrong.

Fixing `logs` gives a run another fingerprint. So the failed run leaves a note under a name that the two share.
"""

from dataclasses import replace
from pathlib import Path

from seedbed.config.fingerprint import fingerprint
from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.runners.command.spec import CommandSpec
from seedbed.runners.command.starts import Starts
from seedbed.store.result import GitState
from seedbed.store.run import StoredRun
from seedbed.store.state import ImportedCode

# What a script's training leaves in its run's folder.
_TRAINING = ("work", "files", "starts", ImportedCode.file_name)


class Trained(Record, frozen=True):
    """What a result needs of a script's training, besides its files."""

    starts: Starts
    versions: dict[str, str]
    hardware: dict[str, str]
    git: GitState | None


class _Note(Record, frozen=True):
    fingerprint: str
    trained: Trained


def leave_for_rereading(run: StoredRun, trained: Trained) -> None:
    """Offers the files of a run that has failed to the next job of the same training."""
    write_record(_note_file(run), _Note(run.fingerprint, trained))


def take_for_rereading(run: StoredRun) -> Trained | None:
    """Moves such files to a run that has not started, if there are any."""
    note = read_record_if_intact(_note_file(run), _Note)
    if note is None:
        return None
    _note_file(run).unlink(missing_ok=True)
    if note.fingerprint == run.fingerprint:
        return note.trained
    failed = StoredRun(run.folder.with_name(note.fingerprint))
    if any((run.folder / name).exists() for name in _TRAINING) or not failed.folder.exists() or failed.is_locked():
        return None
    for name in _TRAINING:
        if (failed.folder / name).exists():
            (failed.folder / name).rename(run.folder / name)
    return note.trained


def _note_file(run: StoredRun) -> Path:
    spec = CommandSpec.of(run.spec())
    # A script that is not told its budget trains alike under any.
    training = replace(spec, logs={}, steps=spec.steps if "steps" in spec.placeholders else None)
    return run.folder.parent / "to-reread" / f"{fingerprint(training)}.json"
