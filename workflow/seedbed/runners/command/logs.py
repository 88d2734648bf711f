"""Reads a script's logs into the run's own."""

import hashlib
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np

from seedbed.config.schema.metrics import MetricConfig, measure_of
from seedbed.errors import UserError
from seedbed.importers.options import ReadOptions
from seedbed.importers.tags import episode_rows, new_name, renamed
from seedbed.logs.axes import run_counter
from seedbed.logs.foreign import ForeignLogs
from seedbed.logs.merge import Merged
from seedbed.logs.points import Points
from seedbed.logs.segments import SegmentWriter
from seedbed.metrics import LAST_EPISODES, RETURN_TAGS, Measure
from seedbed.runners.command.folder import WorkingFolder
from seedbed.runners.command.joining import join_starts
from seedbed.runners.command.log_files import LogFiles, StartLogs
from seedbed.runners.command.repeats import digest_of_returns
from seedbed.runners.command.spec import CommandSpec
from seedbed.runners.command.timings import is_a_timing
from seedbed.stats.runs.measuring import Measurement, measure, return_tag, score_of_run
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.series import Scalars
from seedbed.status import Status
from seedbed.store.run import StoredRun
from seedbed.store.state import LogsSoFar

# Each poll reads all the logs, so polls grow rarer as those grow.
_MOST_SHARE_OF_A_CORE = 0.005


@dataclass(frozen=True)
class LoggedSoFar:
    # On the run's axis, over all starts that count.
    steps: int = 0
    latest_return: float | None = None
    # The bytes of all logs. It shows that the script writes, also while long logs wait to be read again.
    size: int = 0


@dataclass(frozen=True)
class StoredLogs:
    so_far: LoggedSoFar
    # For the result.
    sizes: dict[str, int]
    digest: str
    warnings: list[str]
    foreign: ForeignLogs
    # The names of the files that were read.
    files: list[str]
    score: Measurement
    # Says what to write in the config, if the logs give no score.
    why_no_score: str | None = None
    digest_of_returns: str | None = None


@dataclass(frozen=True)
class _History:
    """The logs of all starts, at one moment."""

    logs: StartLogs
    # Under the tags that the config gives them.
    merged: Merged
    foreign: ForeignLogs
    data: RunData

    def so_far(self) -> LoggedSoFar:
        latest = measure(self.data, Measure(return_tag(self.data, as_curve=True)))
        if latest.source and latest.source.return_tag == LAST_EPISODES.tag:
            latest = measure(self.data, LAST_EPISODES)
        return LoggedSoFar(self.data.last_step, latest.value)

    def complete_before(self) -> int:
        """The env step before which no point can follow. Each file, and each tag of the return, may lag the others."""
        data = self.data
        by_steps = [tag for tag in data.tags if not data.counter_of(tag)]
        ends = [0 if data.counter else data.last_step]
        ends += [data.series(tag).summary.highest_step for tag in RETURN_TAGS if tag in by_steps]
        for log in self.logs.by_start[-1]:
            is_by_steps = np.array([tag not in log.counters for tag in log.points.tags], bool)[log.points.tag]
            # What has only step 0 holds settings.
            ends.append(int(log.points.step[is_by_steps].max(initial=0)) or ends[0])
        return min(ends)


class ScriptLogs:
    """Follows the logs of one start of the script. Make it before that start.

    The run's newest segment holds all that has been read, so that TensorBoard and a partial report show it.
    """

    def __init__(self, run: StoredRun, folder: WorkingFolder) -> None:
        self._run = run
        self._spec = CommandSpec.of(run.spec())
        keys = self._spec.logs
        options = ReadOptions(keys.get("step_column"), keys.get("decimal"), keys.get("steps_per"))
        self._files = LogFiles(folder, run.folder / "starts", options, keys.get("path", []))
        self._files.begin_start()
        self._so_far = LoggedSoFar()
        self._read_versions: dict[str, tuple[int, int]] = {}
        self._next_read = 0.0
        self._complete_before = 0
        self._segment: SegmentWriter | None = None
        # What that segment holds.
        self._shown = Points.from_rows([])

    def poll(self) -> LoggedSoFar:
        """Reads the logs while the script runs, if they have changed and the last reading was long enough ago."""
        if time.monotonic() >= self._next_read:
            started, modules = _cpu_seconds(), len(sys.modules)
            # The script may be in the middle of writing a file, or have deleted it. `store` reports what stays wrong.
            with suppress(UserError, FileNotFoundError):
                self._read_if_changed()
            if len(sys.modules) == modules:  # Importing pandas says nothing of the next reading's cost.
                self._next_read = time.monotonic() + (_cpu_seconds() - started) / _MOST_SHARE_OF_A_CORE
        return replace(self._so_far, size=self._files.size())

    def is_complete_to(self, step: int) -> bool:
        """Whether the polls so far have shown that all points up to this env step are on disk."""
        return self._complete_before > step

    def store(self, was_stopped: bool = False) -> StoredLogs:
        """Merges the logs of all starts into the run's segments, once the script has ended or paused.

        :param was_stopped: whether a signal may have cut its last line.
        """
        if self._segment:
            self._segment.close()
        with _naming_the_keys(), self._reading(was_stopped) as reading, closing(self._new_segment()) as segment:
            merged = reading.merged
            segment.copy(merged.points, merged.attachments)
            tables = {"episodes": episode_rows(merged.points), "evaluations": reading.logs.evaluations}
            for table, rows in tables.items():
                for row in rows:
                    segment.episode(table, row)
            sizes = segment.sync()
        source = self._run.options().score
        return StoredLogs(
            reading.so_far(),
            sizes,
            _digest(merged),
            merged.warnings,
            reading.foreign,
            files=sorted(self._files.versions()),
            score=score_of_run(reading.data, source.measure if source else Measure()),
            why_no_score=self._why_no_score(reading),
            digest_of_returns=digest_of_returns(reading.data),
        )

    def _read_if_changed(self) -> None:
        versions = self._files.versions()
        if versions == self._read_versions:
            return
        self._read_versions = versions
        with self._reading(may_be_cut=True) as reading:
            if len(reading.merged.points):
                self._so_far = reading.so_far()
                self._complete_before = 0 if self._files.has_blank_table() else reading.complete_before()
                self._show(reading.merged.points)

    @contextmanager
    def _reading(self, may_be_cut: bool) -> Iterator[_History]:
        keys = self._spec.logs
        with self._files.reading(may_be_cut) as logs:
            merged = join_starts(logs.by_start, keys.get("on_restart"), self._spec.steps)
            renames = keys.get("tags", {})
            counters = {new_name(tag, renames): counter for tag, counter in merged.counters.items()}
            merged = replace(merged, points=renamed(merged.points, renames), counters=counters)
            merged = replace(merged, warnings=logs.warnings + merged.warnings)
            foreign = ForeignLogs(
                counter=run_counter(merged.points, counters),
                tag_counters=counters,
                steps_from=merged.step_column.describe() if merged.step_column else None,
                wall_spans=merged.wall_spans,
                score=measure_of(MetricConfig.model_validate(keys["score"])) if keys.get("score") else None,
            )
            self._run.write(LogsSoFar(foreign))
            data = RunData("", "", 0, Status.FINISHED, Scalars.of(merged.points)).with_foreign(foreign)
            yield _History(logs, merged, foreign, data)

    def _show(self, points: Points) -> None:
        """Adds the new points to the newest segment, or begins another if the earlier ones have changed."""
        is_new = np.ones(len(points), bool)
        rows = points.rows_by_tag()
        for tag, shown in self._shown.rows_by_tag().items():
            kept = rows.get(tag, shown[:0])[: len(shown)]
            is_new[kept] = False
            now, before = (points.step[kept], points.value[kept]), (self._shown.step[shown], self._shown.value[shown])
            if self._segment and not np.array_equal(now, before, equal_nan=True):
                self._segment.close()
                self._segment = None
        if self._segment is None:
            self._segment, is_new[:] = self._new_segment(), True
        self._segment.copy(points.take(is_new))
        self._segment.flush()
        self._shown = points

    def _new_segment(self) -> SegmentWriter:
        """The last event file stays, since a TensorBoard that loses the file it follows reads no further."""
        last = max(self._run.segments.glob("events.*"), default=None)
        for file in set(self._run.segments.glob("*")) - {last}:
            file.unlink()
        return SegmentWriter(self._run.segments, {}, first_step=0)

    def _why_no_score(self, reading: _History) -> str | None:
        data, source = reading.data, self._run.options().score
        if not data.tags:
            return " ".join(["It wrote no log with a number in it.", *reading.merged.warnings[:3]])
        tag = (reading.foreign.score or (source.measure if source else Measure())).tag
        found = measure(data, Measure(tag))
        return (found.warning or "").removeprefix("It has no score. ") if found.value is None else None


@contextmanager
def _naming_the_keys() -> Iterator[None]:
    """The readers' errors speak of an import, and of the flags of `seedbed merge`."""
    try:
        yield
    except UserError as error:
        text = re.sub(r"the import\b(, or --[\w-]+)?", "the agent's `logs`", str(error))
        text = text.partition(" If each attempt is a seed")[0].replace("Import one of them", "Read one of them")
        raise UserError(f"{text.rstrip('.')}. Under `logs`, `path` chooses the files to read") from None


def _cpu_seconds() -> float:
    """With those of the processes that read some formats."""
    return sum(os.times()[:4])


def _digest(merged: Merged) -> str:
    """Tells one training from another, however long either took."""
    digest = hashlib.sha256()
    for tag in sorted(merged.points.rows_by_tag()):
        if not is_a_timing(tag):
            steps, values = merged.points.series(tag)
            digest.update(tag.encode() + steps.tobytes() + values.tobytes())
    return digest.hexdigest()
