"""The formats of log files. A new one is a row of `FORMATS`, and a function that reads it as a `Table`.

Planning imports this, so each reader is imported only when it is called.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from seedbed.importers.mlflow_folders import mlflow_run_of
from seedbed.importers.options import ReadOptions
from seedbed.importers.series_folders import series_folder_of
from seedbed.logs.libraries import LIBRARIES

if TYPE_CHECKING:
    from seedbed.importers.tabular.table import Table


class LogKind(Enum):
    """A run is read from its event files, else from its tables and its monitor files."""

    EVENTS = auto()
    TABLE = auto()
    # SB3's monitor files and `evaluations.npz`.
    MONITOR = auto()


def _read_csv_or_json(path: Path, options: ReadOptions) -> "Table":
    from seedbed.importers.tabular.text_table import read_text_table

    return read_text_table(path, options)


def _read_mlflow_run(folder: Path, options: ReadOptions) -> "Table":
    from seedbed.importers.tabular.mlflow_table import read_mlflow_table

    return read_mlflow_table(folder)


def _read_headerless_csvs(folder: Path, options: ReadOptions) -> "Table":
    from seedbed.importers.tabular.headerless_table import read_headerless_table

    return read_headerless_table(folder)


def _read_wandb_run(path: Path, options: ReadOptions) -> "Table":
    from seedbed.importers.tabular.wandb_table import read_wandb_table

    return read_wandb_table(path)


@dataclass(frozen=True)
class LogFormat:
    """How a format's files are known, and how they are read."""

    # Globs of its files' names, in lower case. A table with one of the exact names here makes its folder a run. Any
    # other table that lies in no run's folder is a run of its own.
    names: tuple[str, ...]
    kind: LogKind = LogKind.TABLE
    # Whether a file of such a name may also be notes or settings. It is then read only where no other log is.
    is_ambiguous: bool = False
    # For the kind TABLE. It raises WrongKindError for a file that is no log.
    read_table: Callable[[Path, ReadOptions], "Table"] = _read_csv_or_json
    # Where all the files of a folder are one table, it gives a file's folder. `read_table` then takes that.
    folder_of: Callable[[Path], Path | None] | None = None


# Of a folder's CSVs, only the first of these that is there is read.
MAIN_CSVS = ("scalars.csv", "progress.csv")
CSV = LogFormat((*MAIN_CSVS, "*.csv", "*.tsv", "*.csv.gz", "*.tsv.gz"))
MLFLOW = LogFormat((), read_table=_read_mlflow_run, folder_of=mlflow_run_of)
HEADERLESS = LogFormat((), read_table=_read_headerless_csvs, folder_of=series_folder_of)
WANDB = LogFormat(("run-*.wandb",), is_ambiguous=True, read_table=_read_wandb_run)
EVENTS = LogFormat(("*tfevents*",), LogKind.EVENTS)
# A file has the first format that its name fits, and a run's tables are tried in this order.
FORMATS = (
    LogFormat(("*monitor.csv", "evaluations*.npz"), LogKind.MONITOR),
    MLFLOW,
    HEADERLESS,
    CSV,
    *(LogFormat((name,), is_ambiguous=True) for library in LIBRARIES for name in library.files),
    LogFormat(("wandb-history.jsonl",), is_ambiguous=True),
    LogFormat(("*.jsonl", "*.ndjson", "*.jsonl.gz", "*.ndjson.gz"), is_ambiguous=True),
    WANDB,
    EVENTS,
)


@lru_cache(maxsize=256)
def format_by_name(name: str) -> LogFormat | None:
    """The format that a file's name shows, or None if it is the name of no log."""
    name = name.lower()
    if name.startswith(".") or name.endswith((".profile-empty", ":zone.identifier")):
        return None
    return next((each for each in FORMATS if any(fnmatchcase(name, glob) for glob in each.names)), None)


def format_of(path: Path) -> LogFormat:
    """The format to read a file as. One that the user names is read even if its name is not a log's."""
    if series_folder_of(path):
        return HEADERLESS
    if by_name := format_by_name(path.name):
        return by_name
    if mlflow_run_of(path):
        return MLFLOW
    from seedbed.logs.events.framing import begins_with_a_record

    return EVENTS if begins_with_a_record(path) else CSV
