"""Reads one run from its best source: event files, else CSV logs, else monitor files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from seedbed.logs.discovery import LogKind, kind_of
from seedbed.logs.events.reader import Log, read_events
from seedbed.logs.merge import Merged, merge_logs
from seedbed.logs.points import matches
from seedbed.logs.splitting import TooManySegmentsError
from seedbed.logs.tabular.csv_logs import CsvOptions, read_csv_log
from seedbed.logs.tabular.monitor_logs import EpisodeRow, read_monitors
from seedbed.logs.tabular.sheet import NoHeaderError


def read_logs(files: Sequence[Path], options: CsvOptions) -> tuple[list[Log], list[EpisodeRow]]:
    """Reads a run's files. Gives its logs in the order of writing, and the episodes of any `evaluations.npz`."""
    by_kind: dict[LogKind, list[Path]] = {kind: [] for kind in LogKind}
    for path in files:
        by_kind[_kind_to_read_as(path)].append(path)

    event_logs = [read_events(path) for path in by_kind[LogKind.EVENTS]]
    if any(len(log.points) for log in event_logs):
        return _by_time(event_logs), []

    csv_logs = []
    refusals = []
    for path in by_kind[LogKind.TABLES]:
        try:
            csv_logs.append(read_csv_log(path, options))
        except NoHeaderError as error:  # A folder may hold CSVs that are no logs.
            refusals.append(error)
    if csv_logs:
        csv_logs[0].warnings += [f"Skipped {error}" for error in refusals]
        return _by_time(csv_logs), []

    if by_kind[LogKind.MONITORS]:
        return _read_monitor_folders(by_kind[LogKind.MONITORS], options.decimal)
    if refusals and not event_logs:
        raise refusals[0]
    return _by_time(event_logs), []


def merge_selected(logs: list[Log], on_restart: str | None, globs: Sequence[str]) -> Merged:
    """Merges logs and keeps the tags that match `globs`, or all tags if there is no glob.

    All tags take part in the merge where they can, so that a selection has the points that the whole would.
    """
    if not globs:
        return merge_logs(logs, on_restart)
    try:
        merged = merge_logs(logs, on_restart)
    except TooManySegmentsError:
        merged = merge_logs([_only_tags(log, globs) for log in logs], on_restart)
    attachments = [attachment for attachment in merged.attachments if matches(attachment.tag, globs)]
    return replace(merged, points=merged.points.matching(globs), attachments=attachments)


def _kind_to_read_as(path: Path) -> LogKind:
    """A file that the user names is read even if its name is not a log's."""
    if kind := kind_of(path):
        return kind
    return LogKind.TABLES if path.suffix.lower() == ".txt" else LogKind.EVENTS


def _read_monitor_folders(files: list[Path], decimal: str | None) -> tuple[list[Log], list[EpisodeRow]]:
    by_folder: dict[Path, list[Path]] = {}
    for path in files:
        by_folder.setdefault(path.parent, []).append(path)
    logs = []
    for folder_files in by_folder.values():
        log, evaluations = read_monitors(folder_files, decimal)
        logs.append(log)
    if len(logs) > 1:
        # Several folders' steps may get shifted or cut, which a table of episodes would not follow.
        evaluations = []
    return _by_time(logs), evaluations


def _by_time(logs: list[Log]) -> list[Log]:
    """The logs in the order of their first wall times, or as they are if one has points and no time."""
    if any(log.started is None and len(log.points) for log in logs):
        return logs
    return sorted(logs, key=lambda log: log.started or 0.0)


def _only_tags(log: Log, globs: Sequence[str]) -> Log:
    chosen = log.points.has_tag_in(globs)
    return replace(log, points=log.points.take(chosen), offsets=log.offsets[chosen])
