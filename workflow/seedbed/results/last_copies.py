"""A published folder is a copy until the store, or an import's source, loses the run. No last copy is deleted."""

import shutil
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path

from seedbed.console import warn
from seedbed.results.layout import RUN_FILES, Layout
from seedbed.results.record import ImportedRecord, RunRecord, read_run_record
from seedbed.store.models import delete_step_models
from seedbed.store.reading import holds_whole_run
from seedbed.store.run import StoredRun


def lost_sources(record: ImportedRecord, moved_to: Collection[Path] = ()) -> list[str]:
    """The files of an import that are gone or have shrunk. A file of the same name in `moved_to` makes up for one."""
    sizes = record.source_sizes or dict.fromkeys(record.sources, 0)
    lost = []
    for source, size in sizes.items():
        if not Path(source).exists() or Path(source).stat().st_size < size:
            lost.append(source)
    arrivals = Counter(path.name for path in moved_to if str(path) not in sizes)
    if Counter(Path(source).name for source in lost) <= arrivals:
        return []
    return lost


def why_last_copy(record: RunRecord, store: Path, moved_to: Collection[Path] = ()) -> str | None:
    """Why the folder of this run could not be made again, if it could not."""
    if isinstance(record, ImportedRecord):
        lost = lost_sources(record, moved_to)
        return f"its source {lost[0]} is gone or has shrunk" if lost else None
    if holds_whole_run(StoredRun(store / record.fingerprint), record.weights_sha256):
        return None
    return "the store no longer has it whole"


def set_aside(layout: Layout, folder: Path, reason: str) -> None:
    """Moves a last copy out of the way of the run or game that takes its folder."""
    target = next(path for number in count(1) if not (path := layout.replaced(folder, str(number))).exists())
    target.parent.mkdir(parents=True, exist_ok=True)
    folder.rename(target)
    warn(f"{folder} held the last copy of earlier results, as {reason}. They are now in {target}.")


def vacate(layout: Layout, run: str, store: Path, new_sources: Collection[Path] = ()) -> None:
    """Empties a run's folder of Seedbed's files, for another run to move in."""
    folder = layout.run(run)
    record = read_run_record(folder)
    if record is not None and (reason := why_last_copy(record, store, new_sources)):
        set_aside(layout, folder, reason)
    # The record goes first, so that a kill cannot leave it beside another run's files.
    for name in RUN_FILES:
        (folder / name).unlink(missing_ok=True)
    delete_step_models(folder)


def remove_unplanned_runs(layout: Layout, store: Path, planned: Collection[str]) -> list[str]:
    """Removes the runs that have left the plan. Gives a warning for each last copy, which stays."""
    warnings = []
    for run in sorted(layout.known_runs().difference(planned)):
        folder = layout.run(run)
        record = read_run_record(folder)
        if record is not None and (reason := why_last_copy(record, store)):
            warnings.append(
                f"{folder} is no longer in the experiment or its tables. It is kept as the last copy, since {reason}. "
                "Move or delete it when you like."
            )
        else:
            _remove(folder)
        for leftover in layout.run_leftovers(run):
            _remove(leftover)
    return warnings


def _remove(path: Path) -> None:
    """Removes a run's folder or link, and the folders of its agent and env if that leaves them empty."""
    if path.is_symlink():
        path.unlink()
    elif path.exists():
        shutil.rmtree(path)
    with suppress(OSError):
        path.parent.rmdir()
        path.parent.parent.rmdir()
