"""Reads one run from its best source: event files, else CSV logs, else monitor files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from seedbed.logs.discovery import kind_of
from seedbed.logs.events.reader import Log, read_events
from seedbed.logs.merge import Merged, TooManySegmentsError, merge_logs
from seedbed.logs.points import matches
from seedbed.logs.tabular.csv_logs import CsvOptions, read_csv_log
from seedbed.logs.tabular.monitor_logs import read_monitors
from seedbed.logs.tabular.sheet import NoHeaderError

Evaluations = list[dict[str, Any]]


def read_logs(files: Sequence[Path], options: CsvOptions) -> tuple[list[Log], Evaluations]:
    """The logs in the order of their first wall times, and the episodes of any `evaluations.npz`."""
    kinds: dict[str, list[Path]] = {"events": [], "tables": [], "monitors": []}
    for path in files:
        kinds[kind_of(path) or ("tables" if path.suffix.lower() == ".txt" else "events")].append(path)
    events = [read_events(path) for path in kinds["events"]]
    if any(len(log.points) for log in events):
        return _by_time(events), []
    tables, refusals = [], []
    for path in kinds["tables"]:
        try:
            tables.append(read_csv_log(path, options))
        except NoHeaderError as error:  # A folder may hold CSVs that are no logs.
            refusals.append(error)
    if tables:
        tables[0].warnings += [f"Skipped {error}" for error in refusals]
        return _by_time(tables), []
    folders = dict.fromkeys(path.parent for path in kinds["monitors"])
    monitors = [
        read_monitors([p for p in kinds["monitors"] if p.parent == folder], options.decimal) for folder in folders
    ]
    if monitors:
        # Several folders' steps may get shifted or cut, which a table of episodes would not follow.
        return _by_time([log for log, _ in monitors]), monitors[0][1] if len(monitors) == 1 else []
    if refusals and not events:
        raise refusals[0]
    return _by_time(events), []


def _by_time(logs: list[Log]) -> list[Log]:
    undated = any(log.started is None and len(log.points) for log in logs)
    return logs if undated else sorted(logs, key=lambda log: log.started or 0.0)


def merge_selected(logs: list[Log], on_restart: str | None, globs: Sequence[str]) -> Merged:
    """All tags take part in the merge, so that a selection has the points that the whole would."""
    if not globs:
        return merge_logs(logs, on_restart)
    try:
        merged = merge_logs(logs, on_restart)
    except TooManySegmentsError:
        chosen = [np.array([matches(tag, globs) for tag in log.points.tags], bool)[log.points.tag] for log in logs]
        narrowed = [
            replace(log, points=log.points.take(c), offsets=log.offsets[c]) for log, c in zip(logs, chosen, strict=True)
        ]
        merged = merge_logs(narrowed, on_restart)
    attachments = [attachment for attachment in merged.attachments if matches(attachment.tag, globs)]
    return replace(merged, points=merged.points.matching(globs), attachments=attachments)
