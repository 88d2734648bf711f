"""Finds the log files of each start of a script, and reads what each start added to them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from seedbed.errors import UserError
from seedbed.importers.formats import WANDB, LogKind, format_by_name, format_of
from seedbed.importers.mlflow_folders import mlflow_run_of
from seedbed.importers.options import ReadOptions
from seedbed.importers.sources import read_logs
from seedbed.importers.tabular.text_files import WrongKindError
from seedbed.logs.events.reader import Log
from seedbed.logs.points import EpisodeRow, Points, matches
from seedbed.runners.command.folder import WorkingFolder
from seedbed.runners.command.seedbed_run import LOG_FILE
from seedbed.runners.command.spec import FILES

_LINE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class StartLogs:
    """A run's logs, as they were written."""

    # Each start's own, the first start first.
    by_start: list[list[Log]]
    evaluations: list[EpisodeRow]
    # About the files that could not be read as logs.
    warnings: list[str]


class LogFiles:
    """A script may overwrite its logs, so each start begins by copying those of the start before."""

    def __init__(self, folder: WorkingFolder, copies: Path, options: ReadOptions, patterns: list[str]) -> None:
        """:param copies: gets a folder for each start that has ended.
        :param patterns: of the files or folders to read. Without any, all logs are read.
        """
        self._patterns = [os.path.normpath(pattern.removeprefix("{dir}/")) for pattern in patterns]
        # As the last search of the folder found them.
        self._found: dict[str, Path] = {}
        self._folder = folder
        self._copies = copies
        self._options = options
        # The version of each file when this start began.
        self._before: dict[str, tuple[int, int]] = {}

    def begin_start(self) -> None:
        """Call it before the script starts. A working folder without logs makes this start the first."""
        files = self._written()
        if not files:
            shutil.rmtree(self._copies, ignore_errors=True)
            return
        earlier = self._earlier_starts()
        copied = {
            file.relative_to(start).as_posix(): _version(file) for start in earlier for file in _files_under(start)
        }
        partial = self._copies / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        for name, file in files.items():
            _drop_cut_line(file, self._options)
            self._before[name] = _version(file)
            if _is_new(file, copied.get(name)):
                (partial / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, partial / name)
        partial.rename(self._copies / f"{len(earlier) + 1:06d}")

    def versions(self) -> dict[str, tuple[int, int]]:
        """The size and the time of each log, by its name."""
        return {name: _version(file) for name, file in self._written().items()}

    def size(self) -> int:
        """The bytes of the logs that are known, without the cost of a search for more."""
        return sum(file.stat().st_size for file in self._found.values() if file.exists())

    def has_blank_table(self) -> bool:
        """Whether a table has no row yet, so that its rows may still be in a buffer of the script."""
        for file in self._found.values():
            if file.suffix in _LINE_SUFFIXES:
                with file.open("rb") as lines:
                    has_header = file.suffix in (".csv", ".tsv")
                    if lines.read(1 << 20).count(b"\n") <= has_header:
                        return True
        return False

    @contextmanager
    def reading(self, may_be_cut: bool) -> Iterator[StartLogs]:
        """Reads all starts' logs. Their attachments can be copied within the block.

        :param may_be_cut: whether the script may be in the middle of a line, which is then left out.
        """
        with TemporaryDirectory() as temporary:
            starts = [*self._earlier_starts(), Path(temporary, FILES)]
            for name, file in self._written().items():
                if not _is_new(file, self._before.get(name)):
                    continue
                target = starts[-1] / name
                target.parent.mkdir(parents=True, exist_ok=True)
                if may_be_cut and file.suffix in _LINE_SUFFIXES:
                    content = file.read_bytes()
                    target.write_bytes(content[: content.rfind(b"\n") + 1])
                else:
                    target.symlink_to(file.absolute())

            def as_published(text: str) -> str:
                for start in starts:
                    text = text.replace(str(start), FILES)
                return text

            files = [file for start in starts for file in _files_under(start)]
            warnings: list[str] = []
            try:
                logs, evaluations = _read_all_kinds(files, self._options, warnings)
            except UserError as error:
                raise UserError(as_published(str(error))) from None
            by_start: list[list[Log]] = [[] for _ in starts]
            for log in logs:
                own = next(own for own, start in zip(by_start, starts, strict=True) if log.path.is_relative_to(start))
                own.append(log)
                log.path, log.warnings = Path(as_published(str(log.path))), list(map(as_published, log.warnings))
            _keep_what_each_added(by_start)
            yield StartLogs(by_start, evaluations, list(map(as_published, warnings)))

    def _earlier_starts(self) -> list[Path]:
        return sorted(self._copies.glob("[0-9]*"))

    def _written(self) -> dict[str, Path]:
        files = {self._folder.name_of(file): file for file in self._folder.written()}
        self._found = {name: file for name, file in files.items() if self._is_a_log(name, file)}
        return self._found

    def _is_a_log(self, name: str, file: Path) -> bool:
        if name in self._patterns:  # As in an import, a file that is named need not have the name of a log.
            return True
        if self._patterns and not matches(name, [*self._patterns, *(f"{each}/*" for each in self._patterns)]):
            return False
        return bool(format_by_name(file.name) or mlflow_run_of(file))


def _files_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def _is_new(file: Path, earlier: tuple[int, int] | None) -> bool:
    """Files that make one table are always taken together."""
    return _version(file) != earlier or format_of(file).folder_of is not None


def _drop_cut_line(file: Path, options: ReadOptions) -> None:
    """Half a line that a kill left in a log would run into the next start's first, and could pass for a row."""
    if file.suffix not in _LINE_SUFFIXES or (content := file.read_bytes()).endswith(b"\n"):
        return
    with suppress(UserError):  # It is no log, and the script may need all of it.
        if any(len(log.points) for log in read_logs([file], options)[0]):
            os.truncate(file, content.rfind(b"\n") + 1)


def _read_all_kinds(files: list[Path], options: ReadOptions, warnings: list[str]) -> tuple[list[Log], list[EpisodeRow]]:
    """Reads the helper's file, the event files and the tables. Each kind adds the tags that those before it lack."""
    own = [file for file in files if file.name == LOG_FILE]
    events = [file for file in files if format_of(file).kind == LogKind.EVENTS]
    others = [file for file in files if file not in own and file not in events]
    # W&B has only copies of what event files hold, and is slow to read.
    tables = [file for file in others if format_of(file).kind == LogKind.TABLE and format_of(file) != WANDB]
    kinds = [(own, ReadOptions()), (events, options), (tables if events else others, options)]
    if options.step_column:
        kinds = [kinds[0], kinds[2], kinds[1]]
    found: list[Log] = []
    evaluations: list[EpisodeRow] = []
    for number, (group, own_options) in enumerate(kinds):
        taken = {tag for log in found for tag in log.points.rows_by_tag()}
        try:
            logs, episodes = read_logs(group, own_options)
        except UserError as error:
            if not taken and not isinstance(error, WrongKindError):
                raise
            warnings.append(f"Skipped {error}")
            continue
        evaluations += episodes
        for log in logs:
            is_new = ~np.isin(log.points.tags, list(taken))[log.points.tag]
            if taken:
                log.step_column = None  # The kind before it gives the run's axis.
            log.counters = {tag: counter for tag, counter in log.counters.items() if tag not in taken}
            found.append(replace(log.take(is_new), stream=f"{number}{log.stream}"))
    return found, evaluations


def _keep_what_each_added(by_start: list[list[Log]]) -> None:
    """Where a start has kept the beginning of a file, those points stay with the starts that wrote them.

    What it has removed from such a file's end no longer counts.
    """
    # By file: its last content, and the logs that have a part of that, each with the row at which its part begins.
    contents: dict[Path, Log] = {}
    parts: dict[Path, list[tuple[Log, int]]] = {}
    for log in (log for logs in by_start for log in logs):
        earlier, contents[log.path] = contents.get(log.path), replace(log)
        kept = _kept_rows(earlier.points, log.points) if earlier else 0
        if earlier is None or not kept:
            parts[log.path] = [(log, 0)]
            continue
        for part, first_row in parts[log.path]:
            own = slice(max(kept - first_row, 0))
            part.points, part.offsets = part.points.take(own), part.offsets[own]
        parts[log.path].append((log, kept))
        log.points, log.offsets = log.points.take(slice(kept, None)), log.offsets[kept:]
        log.attachments, log.purges = log.attachments[len(earlier.attachments) :], log.purges[len(earlier.purges) :]


def _kept_rows(earlier: Points, later: Points) -> int:
    """How many of a file's points are still there. A first step that is merely logged alike does not count."""
    count = min(len(earlier), len(later))
    old, new = earlier.take(slice(count)), later.take(slice(count))
    codes = np.array([new.tags.index(tag) if tag in new.tags else -1 for tag in old.tags], int)
    is_same = (codes[old.tag] == new.tag) & (old.step == new.step)
    for before, after in ((old.value, new.value), (old.wall_time, new.wall_time)):
        is_same &= np.isclose(before, after, rtol=0, atol=0, equal_nan=True)
    if is_same.all() and count == len(earlier):
        return count
    same = new.take(slice(count if is_same.all() else int(is_same.argmin())))
    varies = any(len(np.unique(same.value[rows])) > 1 for rows in same.rows_by_tag().values())
    return len(same) if varies else 0
