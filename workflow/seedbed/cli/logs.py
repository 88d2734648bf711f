"""`seedbed export` and `seedbed merge`."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from seedbed.errors import UserError, some
from seedbed.files import write_json
from seedbed.logs.discovery import MERGE_REPORT, MERGED_NAME, find_runs, run_files
from seedbed.logs.events.writer import write_events
from seedbed.logs.sources import merge_selected, read_logs
from seedbed.logs.tabular.csv_logs import CsvOptions
from seedbed.logs.tabular.csv_writer import SCALAR_COLUMNS, cell, line, scalar_lines, write_lines
from seedbed.logs.tabular.sheet import NoHeaderError

_EXPORT_COLUMNS = ["run", *SCALAR_COLUMNS]


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _require(path: Path, found: object) -> None:
    if not found:
        there = some(sorted(each.name for each in path.iterdir())) or "nothing"
        raise UserError(f"{path}: holds no event file, CSV log or monitor file. It holds: {there}.")


def _existing(path: Path) -> Path:
    if not path.exists():
        raise UserError(f"{path}: does not exist. Give a log file or a folder of logs.")
    return path


def export(arguments: Namespace) -> int:
    root, output = _existing(arguments.path), arguments.output
    if output.is_dir():
        raise UserError(f"{output}: is a folder. Give -o the name of a CSV file.")
    runs = find_runs(root)
    if any(output.exists() and file.samefile(output) for files in runs.values() for file in files):
        with output.open("rb") as file:
            if file.readline() != line(_EXPORT_COLUMNS).encode() or root.is_file():
                raise UserError(f"{output}: is one of the logs to read. Give -o another name.")
        runs = {name: kept for name, files in runs.items() if (kept := [f for f in files if not f.samefile(output)])}
    _require(root, runs)
    written: dict[str, int] = {}
    failed: list[str] = []

    def lines() -> Iterator[str]:
        for name, files in runs.items():
            try:
                logs, _ = read_logs(files, CsvOptions(arguments.step_column, arguments.decimal))
                merged = merge_selected(logs, arguments.on_restart, arguments.tags)
            except UserError as error:
                no_log = isinstance(error, NoHeaderError) and len(runs) > 1
                failed.extend([] if no_log else [name])
                _say(f"Skipped {error}" if no_log else f"Error: {name}: {error}")
                continue
            for note in merged.notes:
                _say(f"Warning: {name}: {note}")
            written[name] = len(merged.points)
            yield from scalar_lines(merged.points, prefix=f"{cell(name)},")
        if not written:
            raise UserError(f"No run could be read, so {output} was not written.")

    write_lines(output, _EXPORT_COLUMNS, lines())
    if empty := [name for name, count in written.items() if not count]:
        _say(f"Warning: no scalars{' with those tags' * bool(arguments.tags)} in {len(empty)} runs: {some(empty)}.")
    print(f"Wrote {sum(written.values()):,} points of {len(written)} runs to {output}.")
    if failed:
        _say(f"{len(failed)} runs failed and are missing from it: {some(failed, 20)}.")
    return int(bool(failed))


def merge(arguments: Namespace) -> None:
    target = arguments.output / MERGED_NAME
    logs, sources = [], []
    for path in map(_existing, arguments.path):
        files = run_files(path)
        if any(target.exists() and file.samefile(target) for file in files):
            raise UserError(f"{target}: is one of the logs to read. Give -o another folder.")
        _require(path, files)
        logs += read_logs(files, CsvOptions(arguments.step_column, arguments.decimal))[0]
        sources += [os.path.relpath(file.resolve(), arguments.output.resolve()) for file in files]
    merged = merge_selected(logs, arguments.on_restart, arguments.tags)
    for note in merged.notes:
        _say(f"Warning: {note}")
    write_json(arguments.output / MERGE_REPORT, {"format": 1, "sources": sources, "notes": merged.notes})
    write_events(target, merged.points, merged.attachments)
    print(f"Wrote {len(merged.points):,} points and {len(merged.attachments):,} other values to {target}.")
