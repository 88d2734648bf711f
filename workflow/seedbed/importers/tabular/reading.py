"""Reads a table of any format."""

from pathlib import Path

from seedbed.importers.tabular.csv_table import CsvKind, read_csv_table
from seedbed.importers.tabular.json_table import LINES_SUFFIXES, read_json_table
from seedbed.importers.tabular.mlflow_table import read_mlflow_table
from seedbed.importers.tabular.table import Table
from seedbed.importers.tabular.text_files import WrongKindError, plain_path, read_text


def read_any_table(path: Path, kind: CsvKind, decimal: str | None) -> Table:
    """Reads a CSV file, a JSON file, or the folder of an MLflow run."""
    if path.is_dir():
        return read_mlflow_table(path)
    text = read_text(path)
    if not text or text.isspace():
        raise WrongKindError(f"{path}: is empty.")
    if is_json(path, text):
        return read_json_table(path, text, decimal)
    return read_csv_table(path, text, kind, decimal)


def is_json(path: Path, text: str) -> bool:
    suffix = plain_path(path).suffix.lower()
    if suffix in (".csv", ".tsv"):
        return False
    return suffix in (".json", *LINES_SUFFIXES) or text[:1000].lstrip().startswith(("{", "["))
