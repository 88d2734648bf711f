"""What makes a folder an experiment's results."""

import seedbed
from seedbed.errors import UserError, some
from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.results.layout import RESULTS_FORMAT, Layout
from seedbed.results.record import ExperimentRecord, read_run_record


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
            f"{layout.folder}: holds files that Seedbed did not write ({some(names, 3)}), and no experiment. "
            "Move them, or give this experiment another `name` or `results_dir`."
        )
