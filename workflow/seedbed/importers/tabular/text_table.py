"""Reads a log that is CSV or JSON."""

from pathlib import Path

from seedbed.importers.options import ReadOptions
from seedbed.importers.tabular.csv_table import CsvKind, read_csv_table
from seedbed.importers.tabular.json_table import LINES_SUFFIXES, read_json_table
from seedbed.importers.tabular.step_column import is_step_name
from seedbed.importers.tabular.table import Table
from seedbed.importers.tabular.text_files import WrongKindError, plain_path, read_text
from seedbed.logs.column_names import RUN_NAMES, TAGS, column_key


def read_text_table(path: Path, options: ReadOptions) -> Table:
    """Raises WrongKindError if the file is no table."""
    text = read_text(path)
    if not text or text.isspace():
        raise WrongKindError(f"{path}: is empty.")
    if is_json(path, text):
        return read_json_table(path, text, options.decimal)

    def is_header(keys: list[str]) -> bool:
        if options.step_column:
            return column_key(options.step_column) in keys
        return any(map(is_step_name, keys))

    names = [*TAGS, *(name for synonyms in RUN_NAMES.values() for name in synonyms)]
    names += [column for _, column in options.split if column]
    return read_csv_table(path, text, CsvKind(is_header, text_keys=set(map(column_key, names))), options.decimal)


def is_json(path: Path, text: str) -> bool:
    suffix = plain_path(path).suffix.lower()
    if suffix in (".csv", ".tsv"):
        return False
    return suffix in (".json", *LINES_SUFFIXES) or text[:1000].lstrip().startswith(("{", "["))
