"""Names the runs of a table that holds several."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from seedbed.errors import UserError, truncated_list
from seedbed.importers.formats import WANDB, format_of
from seedbed.importers.mlflow_folders import is_mlflow_run
from seedbed.importers.options import ReadOptions
from seedbed.importers.patterns import Wildcards, match_name
from seedbed.importers.tabular.text_files import WrongKindError, read_start
from seedbed.logs.column_names import RUN_NAMES, TENSORBOARD_VALUE

if TYPE_CHECKING:
    from seedbed.importers.tabular.table_logs import TableLog, TableRun

_PEEK_BYTES = 1 << 16
_NAMES = "|".join(name.replace("_", "[-_ ]?") for synonyms in RUN_NAMES.values() for name in synonyms)
_SIGNS_OF_RUNS = re.compile(
    rf"(?<![\w/])({_NAMES})(?![\w/])|__MIN|:shaded|\"(xs|step_count)\"", re.IGNORECASE | re.ASCII
)
_DOWNLOAD_HEADER = re.compile(rf"\W*Wall time\W+Step\W+{TENSORBOARD_VALUE}\W*\n")


def runs_of_table(
    path: Path, known: Wildcards, run_pattern: str | None, options: ReadOptions, warnings: list[str]
) -> list[tuple[Wildcards, str]] | None:
    """The names and the label of each run, or None if the table names none. `known` is what the config gives."""
    is_asked = run_pattern or options.split or options.columns
    if not (is_asked or _may_name_runs(path, known)):
        return None
    from seedbed.importers.tabular.table_logs import read_table_log

    try:
        log = read_table_log(path, options)
    except WrongKindError:
        if is_asked:
            raise
        return None
    if not run_pattern and not any(run.names for run in log.runs):
        return None
    warnings += log.warnings
    if run_pattern:
        return _by_run_pattern(log, known, run_pattern)
    named_by_pattern = set(log.runs[0].columns.names) if options.columns else set()
    return list(_by_columns(log, {role: text for role, text in known.items() if role not in named_by_pattern}))


def _may_name_runs(path: Path, known: Wildcards) -> bool:
    """Each command plans, so a log is read only if this quick test passes."""
    if path.is_dir():
        return is_mlflow_run(path)
    if format_of(path) == WANDB:
        return known.keys() != {"env", "agent", "seed"}
    return _SIGNS_OF_RUNS.search(read_start(path, _PEEK_BYTES)) is not None


def is_untagged_download(path: Path, pattern: str) -> bool:
    """Whether TensorBoard wrote this CSV, and its name says which run it is of, and not which tag."""
    name_pattern = pattern.rpartition("/")[2]
    if "{" not in name_pattern or "*" in name_pattern or "-tag-" in path.name or not path.is_file():
        return False
    return _DOWNLOAD_HEADER.match(read_start(path, 100)) is not None


def _by_run_pattern(log: "TableLog", known: Wildcards, pattern: str) -> list[tuple[Wildcards, str]]:
    column = log.name_columns.get("run")
    if column is None:
        raise UserError(f"{log.table.path}: has no column named run. Remove `run:` from the import.")
    found = []
    run_names = [log.table.text_at(run.rows[0], column) for run in log.runs]
    for run, run_name in zip(log.runs, run_names, strict=True):
        if (matched := match_name(pattern, run_name)) is not None:
            found.append((_own_names(run) | known | matched, run.label))
    if not found:
        raise UserError(
            f"run: nothing matches {pattern}. {log.table.path} holds the runs: {truncated_list(run_names)}."
        )
    return found


def _own_names(run: "TableRun") -> Wildcards:
    return {role: text for role, text in run.names.items() if role != "run"}


def _by_columns(log: "TableLog", known: Wildcards) -> Iterator[tuple[Wildcards, str]]:
    """A column that tells runs apart goes before the config's name. One with a single name only fills a gap."""
    from seedbed.importers.tabular.table_runs import is_one_series

    varying = {role for role in log.runs[0].names if len({run.names[role] for run in log.runs}) > 1}
    if varying <= set(known) and is_one_series(log.table) and not log.runs[0].columns.names:
        varying = set()  # Such as the task of one run that goes through several.
    if "run" in varying and ("seed" in varying or not all(run.names["run"].isdecimal() for run in log.runs)):
        listed = truncated_list(dict.fromkeys(run.names["run"] for run in log.runs), 3)
        raise UserError(
            f"{log.table.path}: holds several runs ({listed}). Say how they are named with a `run:` pattern, "
            f"or take them as seeds with `split: {{seed: {log.name_columns['run']}}}`."
        )
    for run in log.runs:
        names = _own_names(run) | known
        for role in varying:
            names["seed" if role == "run" else role] = run.names[role]
        yield names, run.label
