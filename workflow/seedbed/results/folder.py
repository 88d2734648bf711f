"""What makes a folder an experiment's results."""

from collections.abc import Iterator
from pathlib import Path

import seedbed
from seedbed.errors import UserError, truncated_list
from seedbed.importers.discovery import MERGED_NAME
from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.results.layout import GAME_FILES, RESULTS_FORMAT, RUN_CSVS, RUN_RECORD, Layout
from seedbed.results.record import ExperimentRecord, read_run_record, trained_record


class FolderFormat(Record, frozen=True):
    """`format.json`."""

    format: int
    # The release whose defaults the experiment has.
    seedbed: str


def read_format(layout: Layout) -> FolderFormat | None:
    return read_record_if_intact(layout.format_file, FolderFormat, RESULTS_FORMAT)


def write_format(layout: Layout) -> None:
    present = FolderFormat(RESULTS_FORMAT, seedbed.__version__)
    if read_format(layout) != present:
        write_record(layout.format_file, present, durable=True)


def require_own_folder(layout: Layout) -> None:
    """Refuses a folder that holds others' files and no experiment."""
    if read_format(layout) or layout.work.is_dir() or not layout.folder.is_dir():
        return
    if read_record_if_intact(layout.experiment_record, ExperimentRecord):
        return
    if any(read_run_record(layout.run(run)) for run in layout.published_runs()):
        return
    if names := sorted(path.name for path in layout.folder.iterdir() if not path.name.startswith(".")):
        raise UserError(
            f"{layout.folder}: holds files that Seedbed did not write ({truncated_list(names, 3)}), and no experiment. "
            "Move them, or give this experiment another `name` or `results_dir`."
        )


def copied_files(layout: Layout) -> Iterator[tuple[Path, list[Path]]]:
    """The manifest of each job that may keep a last copy, with the files that have the names of its own."""
    for key in layout.published_runs():
        folder = layout.run(key)
        merged, exported = layout.run_manifests(key)
        record = trained_record(folder)
        files = record.files if record else []
        yield merged, [folder / name for name in (RUN_RECORD, MERGED_NAME, *files)]
        yield exported, [folder / name for name in RUN_CSVS]
    globs = [
        *GAME_FILES,
        "members/*/*.zip",
        "members/*/*.pkl",
        *(f"roles/**/{name}" for name in (MERGED_NAME, *RUN_CSVS)),
    ]
    for key in layout.published_games():
        yield layout.manifest("export_game", key), [file for glob in globs for file in layout.game(key).glob(glob)]
    yield layout.manifest("video"), [layout.folder / name for name in video_subjects(layout)]


def video_subjects(layout: Layout) -> dict[str, str]:
    """The digest of what each video shows, by its path from the results."""
    return read_record_if_intact(layout.video_subjects, dict[str, str]) or {}
