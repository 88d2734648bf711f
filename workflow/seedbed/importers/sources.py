"""Reads one run from its best source: event files, else tables and monitor files."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from seedbed.importers.discovery import tables_to_try
from seedbed.importers.formats import LogKind, format_of
from seedbed.importers.options import ReadOptions
from seedbed.importers.tabular.text_files import WrongKindError, plain_path, read_start
from seedbed.logs.axes import Counters, convertible_axis, find_counters, run_counter
from seedbed.logs.events.reader import Log, PurgeMarker, read_events
from seedbed.logs.merge import Merged, merge_logs
from seedbed.logs.points import EpisodeRow, Points, matches
from seedbed.logs.splitting import TooManySegmentsError

# Tables of these names are logs that one run wrote side by side.
_PHASES = ("train", "eval", "test")


def read_logs(
    files: Sequence[Path], options: ReadOptions, labels: Collection[str] = (), known: Counters | None = None
) -> tuple[list[Log], list[EpisodeRow]]:
    """Reads a run's files. Gives its logs in the order of writing, and the episodes of any `evaluations.npz`.

    :param labels: in tables of several runs, those to read.
    :param known: the tags that are not by env steps, if a record beside the files says so.
    """
    files = _each_once(files)
    kinds = {path: format_of(path).kind for path in files}
    event_logs = [_read_event_file(path) for path in files if kinds[path] == LogKind.EVENTS]
    if any(len(log.points) for log in event_logs):
        _set_axes(event_logs, options.steps_per, known)
        return _by_time(event_logs), []

    errors: list[WrongKindError] = []
    table_logs = _read_tables(files, options, labels, errors)
    monitor_files = [path for path in files if kinds[path] == LogKind.MONITOR]
    if any(len(log.points) for log in table_logs):
        _set_axes(table_logs, options.steps_per, known)
        table_logs[0].warnings += [f"Skipped {error}" for error in errors]
        return _beside_monitors(table_logs, monitor_files, options) if monitor_files else (table_logs, [])
    if monitor_files:
        return _read_monitor_folders(monitor_files, options.decimal)
    if errors and not event_logs and not table_logs:
        raise errors[0]
    return _by_time(event_logs + table_logs), []


def merge_selected(logs: list[Log], on_restart: str | None, globs: Sequence[str]) -> Merged:
    """Merges a run's logs and keeps some of their tags.

    All tags take part in the merge where they can, so that a selection has the points that the whole would.

    :param on_restart: see `merge_logs`.
    :param globs: of the tags to keep. Without any, all are kept.
    """
    if not globs:
        return merge_logs(logs, on_restart)
    try:
        merged = merge_logs(logs, on_restart)
    except TooManySegmentsError:
        merged = merge_logs([log.take(log.points.has_tag_in(globs)) for log in logs], on_restart)
    attachments = [attachment for attachment in merged.attachments if matches(attachment.tag, globs)]
    return replace(merged, points=merged.points.matching(globs), attachments=attachments)


def _each_once(files: Sequence[Path]) -> list[Path]:
    """W&B links to a script's event files, and to its latest run."""
    by_target: dict[Path, Path] = {}
    for path in files:
        by_target.setdefault(path.resolve(), path)
    return list(by_target.values())


def _read_event_file(path: Path) -> Log:
    log = read_events(path)
    has_no_record = log.started is None and not len(log.points) and not log.attachments
    if has_no_record and log.warnings and (start := read_start(path, 60).strip()).replace("\n", "").isprintable():
        log.warnings = [f"{path}: is no event file, though it has the name of one. It starts with {start!r}."]
    return log


def _set_axes(logs: list[Log], steps_per: float | None, known: Counters | None) -> None:
    """Records in one run's logs what each tag's steps count, and converts the axis that `steps_per` is about."""
    points = Points.join([log.points for log in logs])
    column = next((log.step_column for log in logs if len(log.points)), None)
    if known is None:
        own, others = find_counters(points, column)
    else:
        own, others = run_counter(points, known), known
    axes = {tag: others.get(tag, own) for tag in points.tags}
    target = convertible_axis(own, {tag: counter for tag, counter in others.items() if counter != own})
    converted = [tag for tag, axis in axes.items() if steps_per and axis == target]
    for log in logs:
        log.counters = {tag: axis for tag, axis in axes.items() if axis and tag not in converted}
        if log.step_column and log.step_column.counter == (column and column.counter):
            log.step_column = log.step_column._replace(counter=own)
        if steps_per and log.has_raw_steps:
            _multiply_steps(log, converted, steps_per if target == own else 1, steps_per)


def _multiply_steps(log: Log, tags: list[str], own_factor: float, factor: float) -> None:
    """Multiplies the steps of these tags by `factor`, and those of markers and attachments by `own_factor`."""
    steps = log.points.step
    is_chosen = np.isin(log.points.tags, tags)[log.points.tag]
    log.points = replace(log.points, step=np.where(is_chosen, np.round(steps * factor).astype(np.int64), steps))
    log.attachments = [replace(each, step=round(each.step * own_factor)) for each in log.attachments]
    log.purges = [PurgeMarker(each.offset, round(each.step * own_factor)) for each in log.purges]


def _read_tables(
    files: Sequence[Path], options: ReadOptions, labels: Collection[str], errors: list[WrongKindError]
) -> list[Log]:
    """The logs of the first group of tables that has any. A folder may hold tables that are no logs."""
    for tables in tables_to_try(files):
        from seedbed.importers.tabular.table_logs import read_table_log  # Event files need no pandas.

        logs = []
        for path in tables:
            try:
                logs.append(read_table_log(path, options).log_of(labels))
            except WrongKindError as error:
                errors.append(error)
        if logs:
            return _by_time(_by_phase(logs))
    return []


def _by_phase(logs: list[Log]) -> list[Log]:
    """Keeps train.csv and eval.csv apart. If they have a tag in common, each tag gets its file's name before it."""
    phases = [plain_path(log.path).stem.lower() for log in logs]
    if len(set(phases)) < 2 or not set(phases) <= set(_PHASES):
        return logs
    tags = {(phase, tag) for phase, log in zip(phases, logs, strict=True) for tag in log.points.tags}
    is_mixed = len({tag for _, tag in tags}) < len(tags)
    for phase, log in zip(phases, logs, strict=True):
        log.stream = phase
        if is_mixed:
            log.points = log.points.renamed(f"{phase}/".__add__)
    return logs


def _beside_monitors(tables: list[Log], files: list[Path], options: ReadOptions) -> tuple[list[Log], list[EpisodeRow]]:
    """Adds the tags of the monitor files in the tables' own folders, unless the tables have those tags."""
    folders = {log.path.parent for log in tables}
    files = [path for path in files if path.parent in folders]
    if all(run_counter(log.points, log.counters) for log in tables):
        tables[0].warnings.append("Left out the monitor files, which count env steps. `steps_per` joins the two.")
        return tables, []
    try:
        monitors, evaluations = _read_monitor_folders(files, options.decimal)
    except WrongKindError as error:
        tables[0].warnings.append(f"Skipped {error}")
        return tables, []
    taken = {tag for log in tables for tag in log.points.rows_by_tag()}
    for log in monitors:
        is_new = np.array([tag not in taken for tag in log.points.tags], bool)[log.points.tag]
        tables = [*tables, replace(log.take(is_new), stream="monitors")]
    return tables, evaluations


def _read_monitor_folders(files: list[Path], decimal: str | None) -> tuple[list[Log], list[EpisodeRow]]:
    from seedbed.importers.tabular.monitor_logs import read_monitors

    by_folder: dict[Path, list[Path]] = {}
    for path in files:
        by_folder.setdefault(path.parent, []).append(path)
    read = [read_monitors(folder_files, decimal) for folder_files in by_folder.values()]
    # Several folders' steps may get shifted or cut, which a table of episodes would not follow.
    evaluations = read[0][1] if len(read) == 1 else []
    return _by_time([log for log, _ in read]), evaluations


def _by_time(logs: list[Log]) -> list[Log]:
    """The logs in the order of their first wall times, or as they are if one has points and no time."""
    if any(log.started is None and len(log.points) for log in logs):
        return logs
    return sorted(logs, key=lambda log: log.started or 0.0)
