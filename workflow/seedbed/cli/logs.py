"""`seedbed export` and `seedbed merge`."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from seedbed.errors import UserError, some
from seedbed.files import write_json
from seedbed.logs.discovery import MERGE_REPORT, MERGED_NAME, find_runs, run_files
from seedbed.logs.events.reader import Log
from seedbed.logs.events.writer import write_events
from seedbed.logs.sources import merge_selected, read_logs
from seedbed.logs.tabular.csv_logs import CsvOptions
from seedbed.logs.tabular.csv_writer import SCALAR_COLUMNS, cell, line, scalar_lines, write_lines
from seedbed.logs.tabular.sheet import NoHeaderError

_EXPORT_COLUMNS = ["run", *SCALAR_COLUMNS]


def export(arguments: Namespace) -> int:
    """Writes the scalars of every run under a path to one CSV. Gives the exit code, which is 1 if some run failed."""
    output = arguments.output
    runs = _runs_to_export(arguments.path, output)
    point_counts: dict[str, int] = {}
    failed: list[str] = []

    def lines() -> Iterator[str]:
        for name, files in runs.items():
            try:
                merged = merge_selected(_read(files, arguments), arguments.on_restart, arguments.tags)
            except UserError as error:
                if isinstance(error, NoHeaderError) and len(runs) > 1:
                    _say(f"Skipped {error}")  # It is some other CSV among the logs.
                else:
                    _say(f"Error: {name}: {error}")
                    failed.append(name)
                continue
            for note in merged.notes:
                _say(f"Warning: {name}: {note}")
            point_counts[name] = len(merged.points)
            yield from scalar_lines(merged.points, prefix=f"{cell(name)},")
        if not point_counts:
            raise UserError(f"No run could be read, so {output} was not written.")

    write_lines(output, _EXPORT_COLUMNS, lines())
    empty = [name for name, count in point_counts.items() if count == 0]
    if empty:
        wanted = "scalars with those tags" if arguments.tags else "scalars"
        _say(f"Warning: no {wanted} in {len(empty)} runs: {some(empty)}.")
    print(f"Wrote {sum(point_counts.values()):,} points of {len(point_counts)} runs to {output}.")
    if failed:
        _say(f"{len(failed)} runs failed and are missing from it: {some(failed, 20)}.")
        return 1
    return 0


def merge(arguments: Namespace) -> None:
    """Writes the logs at the given paths, in that order, as one run in one event file."""
    target = arguments.output / MERGED_NAME
    logs = []
    sources = []
    for path in arguments.path:
        _require_existing(path)
        files = run_files(path)
        if not files:
            raise _no_logs_in(path)
        if _is_among(target, files):
            raise UserError(f"{target}: is one of the logs to read. Give -o another folder.")
        logs += _read(files, arguments)
        sources += [os.path.relpath(file.resolve(), arguments.output.resolve()) for file in files]
    merged = merge_selected(logs, arguments.on_restart, arguments.tags)
    for note in merged.notes:
        _say(f"Warning: {note}")
    write_json(arguments.output / MERGE_REPORT, {"format": 1, "sources": sources, "notes": merged.notes})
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


def _read(files: list[Path], arguments: Namespace) -> list[Log]:
    logs, _ = read_logs(files, CsvOptions(arguments.step_column, arguments.decimal))
    return logs


def _is_among(path: Path, files: list[Path]) -> bool:
    return path.exists() and any(file.samefile(path) for file in files)


def _is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline() == line(_EXPORT_COLUMNS).encode()


def _require_existing(path: Path) -> None:
    if not path.exists():
        raise UserError(f"{path}: does not exist. Give a log file or a folder of logs.")


def _no_logs_in(folder: Path) -> UserError:
    names = some(sorted(path.name for path in folder.iterdir())) or "nothing"
    return UserError(f"{folder}: holds no event file, CSV log or monitor file. It holds: {names}.")


def _say(text: str) -> None:
    print(text, file=sys.stderr)
