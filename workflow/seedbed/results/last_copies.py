"""A published folder is a copy until the store, or an import's source, loses the run. No last copy is deleted."""

import shutil
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from seedbed.errors import UserError, truncated_list
from seedbed.results.layout import Layout
from seedbed.results.manifests import move_to_replaced, remove_empty_folders, remove_written
from seedbed.results.record import ImportedRecord, RunRecord, read_game_record, read_run_record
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
    if holds_whole_run(StoredRun(store / record.fingerprint), record.digest):
        return None
    return "the store no longer has it whole"


def move_last_copy(layout: Layout, folder: Path, reason: str) -> None:
    """Moves a last copy to `replaced/`, for the run or game that takes its folder.

    :param reason: why it could not be made again, for the warning.
    """
    move_to_replaced(layout, folder, f"held the last copy of earlier results, as {reason}")


def clear_run_folder(layout: Layout, run: str, store: Path, new_sources: Collection[Path] = ()) -> None:
    """Empties a run's folder of Seedbed's files, for another run to move in.

    :param run: its key, from `run_key`.
    :param new_sources: the files that the new run is imported from, which may be the old one's after a move.
    """
    folder = layout.run(run)
    record = read_run_record(folder)
    if record is not None and (reason := why_last_copy(record, store, new_sources)):
        move_last_copy(layout, folder, reason)
    _remove_files(layout, run)


def remove_unplanned_runs(layout: Layout, store: Path, planned: Collection[str]) -> list[str]:
    """Removes the runs that have left the plan, except for last copies.

    :param planned: the keys of the runs that stay.
    :return: a warning for each last copy.
    """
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
            _remove_files(layout, run)
        if (layout.live / run).is_symlink():
            (layout.live / run).unlink()
            remove_empty_folders(layout, (layout.live / run).parent)
        for work in (layout.run_work(run), layout.stamp("", run).parent):
            shutil.rmtree(work, ignore_errors=True)
    return warnings


def refuse_to_delete_last_copies(layout: Layout, store: Path) -> None:
    """Snakemake's `--delete-all-output` takes every declared output for one that can be made again."""
    last_copies = []
    for folder in map(layout.run, layout.published_runs()):
        if (record := read_run_record(folder)) and why_last_copy(record, store):
            last_copies.append(str(folder))
    for folder in map(layout.game, layout.published_games()):
        game = read_game_record(folder)
        if game and not all(StoredRun(store / run.fingerprint).has_ended() for run in game.runs):
            last_copies.append(str(folder))
    if last_copies:
        raise UserError(
            f"--delete-all-output: {truncated_list(last_copies)} could not be made again without training, or at all. "
            "Nothing was deleted. Move or delete those folders first."
        )


def _remove_files(layout: Layout, run: str) -> None:
    for manifest in layout.run_manifests(run):
        remove_written(layout, manifest)
