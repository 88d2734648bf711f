"""`seedbed export` and `seedbed merge`."""

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from seedbed.console import notice, warn
from seedbed.errors import UserError, truncated_list
from seedbed.files import write_json
from seedbed.importers.discovery import MERGE_REPORT, MERGED_NAME, find_runs, run_files, sole_table
from seedbed.importers.options import ReadOptions
from seedbed.importers.sources import merge_selected, read_logs
from seedbed.importers.tabular.text_files import WrongKindError
from seedbed.logs.csv_writer import SCALAR_COLUMNS, cell, line, scalar_lines, write_lines
from seedbed.logs.events.writer import write_events
from seedbed.logs.points import StepColumn

_EXPORT_COLUMNS = ["run", *SCALAR_COLUMNS]


def export(arguments: Namespace) -> int:
    """Writes the scalars of every run under a path to one CSV. Gives the exit code, which is 1 if some run failed."""
    output = arguments.output
    options = ReadOptions(
        arguments.step_column, arguments.decimal, arguments.steps_per, tuple(arguments.split), arguments.columns
    )
    sources = _runs_to_export(arguments.path, output)
    point_counts: dict[str, int] = {}
    failed: list[str] = []
    runs_by_column: dict[StepColumn, list[str]] = {}
    tags_by_counter: dict[str, dict[str, None]] = {}

    def report(name: str, error: UserError) -> None:
        if isinstance(error, WrongKindError) and len(sources) > 1:
            notice(f"Skipped {error}")  # It is some other table among the logs.
        else:
            notice(f"Error: {name}: {error}")
            failed.append(name)

    def runs() -> Iterator[tuple[str, list[Path], list[str]]]:
        for name, files in sources.items():
            try:
                labels = _labels_in(files, options, is_alone=len(sources) == 1)
            except UserError as error:
                report(name, error)
                continue
            if not labels:
                yield name, files, []
            else:
                yield from ((f"{name}/{label}".removeprefix("./"), files, [label]) for label in labels)

    def lines() -> Iterator[str]:
        for name, files, labels in runs():
            try:
                merged = merge_selected(read_logs(files, options, labels)[0], arguments.on_restart, arguments.tags)
            except UserError as error:
                report(name, error)
                continue
            for warning in merged.warnings:
                warn(f"{name}: {warning}")
            if merged.step_column:
                runs_by_column.setdefault(merged.step_column, []).append(name)
            for tag in merged.points.rows_by_tag().keys() & merged.counters.keys():
                tags_by_counter.setdefault(merged.counters[tag], {})[tag] = None
            point_counts[name] = len(merged.points)
            yield from scalar_lines(merged.points, prefix=f"{cell(name)},")
        if not point_counts:
            raise UserError(f"No run could be read, so {output} was not written.")
        if not any(point_counts.values()):
            raise UserError(f"{arguments.path}: holds no {_wanted(arguments)}, so {output} was not written.")

    write_lines(output, _EXPORT_COLUMNS, lines())
    for column, names in runs_by_column.items():
        print(f"The steps of {truncated_list(names, 3)} are from {column.describe()}.")
    for counter, tags in tags_by_counter.items():
        print(f"The steps of {truncated_list(sorted(tags), 3)} count {counter.lower()}s, not env steps.")
    empty = [name for name, count in point_counts.items() if count == 0]
    if empty:
        warn(f"no {_wanted(arguments)} in {len(empty)} runs: {truncated_list(empty)}.")
    print(f"Wrote {sum(point_counts.values()):,} points of {len(point_counts)} runs to {output}.")
    if failed:
        notice(f"{len(failed)} runs failed and are missing from it: {truncated_list(failed, 20)}.")
        return 1
    return 0


def _wanted(arguments: Namespace) -> str:
    return "scalars with those tags" if arguments.tags else "scalars"


def _labels_in(files: list[Path], options: ReadOptions, is_alone: bool) -> list[str]:
    """The runs of the one table that the files come to, if it has several. Prints the table's warnings then."""
    table = sole_table(files)
    if table is None:
        return []
    if not is_alone and table.is_file() and _is_export(table):
        raise WrongKindError(f"{table}: is an earlier export.")
    from seedbed.importers.tabular.table_logs import read_table_log

    try:
        log = read_table_log(table, options)
    except WrongKindError:
        return []  # Another of the files may be a log.
    if len(log.runs) < 2:
        return []
    for text in log.warnings:
        warn(text)
    return list(dict.fromkeys(run.label for run in log.runs))


def merge(arguments: Namespace) -> None:
    """Writes the logs at the given paths, in that order, as one run in one event file."""
    target = arguments.output / MERGED_NAME
    options = ReadOptions(arguments.step_column, arguments.decimal, arguments.steps_per)
    logs = []
    sources = []
    for path in arguments.path:
        _require_existing(path)
        files = run_files(path)
        if not files:
            raise _no_logs_in(path)
        if _is_among(target, files):
            raise UserError(f"{target}: is one of the logs to read. Give -o another folder.")
        logs += read_logs(files, options)[0]
        sources += [os.path.relpath(file.resolve(), arguments.output.resolve()) for file in files]
    merged = merge_selected(logs, arguments.on_restart, arguments.tags)
    for warning in merged.warnings:
        warn(warning)
    if not len(merged.points) and not merged.attachments:
        raise UserError(
            f"{truncated_list(arguments.path)}: holds no {_wanted(arguments)}, so {target} was not written."
        )
    if merged.step_column:
        print(f"The steps are from {merged.step_column.describe()}.")
    write_json(arguments.output / MERGE_REPORT, {"format": 1, "sources": sources, "notes": merged.warnings})
    write_events(target, merged.points, merged.attachments)
    print(f"Wrote {len(merged.points):,} points and {len(merged.attachments):,} other values to {target}.")


def _runs_to_export(root: Path, output: Path) -> dict[str, list[Path]]:
    """The runs under `root`. An earlier export at `output` is not one of them, and no other log may lie there."""
    _require_existing(root)
    if output.is_dir():
        raise UserError(f"{output}: is a folder. Give -o the name of a CSV file.")
    runs = {}
    for name, files in find_runs(root).items():
        if _is_among(output, files):
            if root.is_file() or not _is_export(output):
                raise UserError(f"{output}: is one of the logs to read. Give -o another name.")
            files = [file for file in files if not file.samefile(output)]
        if files:
            runs[name] = files
    if not runs:
        raise _no_logs_in(root)
    return runs


def _is_among(path: Path, files: list[Path]) -> bool:
    return path.exists() and any(file.samefile(path) for file in files)


def _is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline() == line(_EXPORT_COLUMNS).encode()


def _require_existing(path: Path) -> None:
    if not path.exists():
        raise UserError(f"{path}: does not exist. Give a log file or a folder of logs.")


def _no_logs_in(folder: Path) -> UserError:
    names = truncated_list(sorted(path.name for path in folder.iterdir())) or "nothing"
    return UserError(f"{folder}: holds no log of a usual name. It holds: {names}. To read one of these, name the file.")
