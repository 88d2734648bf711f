"""Follows runs through their logs, and reads only what is new."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from seedbed.errors import UserError
from seedbed.hashing import FileStatus
from seedbed.importers.discovery import MERGED_NAME
from seedbed.importers.steps.import_run import read_imported
from seedbed.info_keys import Reductions
from seedbed.logs.events.reader import read_windows
from seedbed.logs.segments import event_files
from seedbed.plan.plan import Plan
from seedbed.plan.runs import ImportedRun, TrainedRun
from seedbed.plan.statuses import StatusRow, imported_row, trained_row
from seedbed.results.finished import finished_run
from seedbed.results.record import ImportedRecord, read_run_record
from seedbed.stats.runs.reductions import EnvReductions
from seedbed.stats.runs.run_data import RunData
from seedbed.status import ENDED, Status
from seedbed.steps.run_data import imported_data, with_info_tags
from seedbed.store.evaluations import read_evaluation
from seedbed.store.result import REVISION, RunResult
from seedbed.store.state import LiveProgress, LogsSoFar
from seedbed.store.status import RunStatus
from seedbed.watch.summaries import RunningScalars

# They hold the time at which the file was begun, which tells a run that trains again from the one before.
_FIRST_BYTES = 32


class _Position(NamedTuple):
    first_bytes: bytes
    end: int


class _NotWrittenYetError(Exception):
    """A record is not all there. On NFS, a part of a file may also be zeros for a while."""


def _stop(warning: str) -> None:
    raise _NotWrittenYetError


class LogFollower:
    """The points of a run's event files, as far as they have been read."""

    def __init__(self, with_times: bool) -> None:
        self._with_times = with_times
        self._read: dict[Path, _Position] = {}
        self.points = RunningScalars(with_times)

    def read_on(self, files: dict[Path, int]) -> None:
        """Starts again if some of what was read no longer counts, as after a resume.

        :param files: in order, each with its bytes that count.
        """
        first_bytes = {}
        for path in files:
            with path.open("rb") as file:
                first_bytes[path] = file.read(_FIRST_BYTES)
        if any(first_bytes.get(path) != at.first_bytes or at.end > files[path] for path, at in self._read.items()):
            self._read, self.points = {}, RunningScalars(self._with_times)
        with suppress(_NotWrittenYetError):
            for path, size in files.items():
                start = self._read[path].end if path in self._read else 0
                for window in read_windows(path, _stop, size, start) if start < size else ():
                    self.points.add(window.points)
                    self._read[path] = _Position(first_bytes[path], window.end)


class FollowedRun:
    """A run that Seedbed trains. Call `refresh` first."""

    def __init__(self, run: TrainedRun, with_times: bool) -> None:
        self.run = run
        self._logs = LogFollower(with_times)
        # The status of the run's result, once it has ended. Until that changes, nothing else does.
        self._ended_as: FileStatus | None = None

    def refresh(self, plan: Plan) -> StatusRow:
        stored = self.run.stored
        result_status = FileStatus.of(stored.result_file)
        if result_status is None or result_status != self._ended_as:
            self.row = trained_row(plan, self.run)
            has_ended = self.row.status.state in ENDED
            self._finished = finished_run(stored, plan.layout.run(self.run.name.key)) if has_ended else None
            self._ended_as = result_status if has_ended else None
        return self.row

    def reductions(self) -> tuple[int, Reductions]:
        """With the trainer's revision."""
        if self._finished:
            return self._finished.outcome.revision, self._finished.outcome.reductions
        return REVISION, (self.run.stored.read(LiveProgress) or LiveProgress()).reductions

    def data(self, own: Reductions, shared: EnvReductions) -> RunData:
        """Reads what the run has logged since the last call."""
        run, name, status = self.run, self.run.name, self.row.status
        with suppress(OSError):  # A script's job replaces its segments, and NFS then calls them stale.
            self._logs.read_on(self._files())
        data = RunData(name.env, name.agent, name.seed, status.state, self._logs.points.scalars())
        data.steps, data.budget, data.trains = status.steps, run.spec.steps, run.spec.capabilities.trains
        if self._finished:
            outcome, final = self._finished.outcome, read_evaluation(run.stored, run.requests.final)
            data.wrong_tags, data.stop_reason = outcome.wrong_tags, outcome.stop_reason
            data.final = final.means if final else None
            data.final_episodes = run.requests.final.episodes
            foreign = outcome.foreign_logs
        else:
            foreign = (run.stored.read(LogsSoFar) or LogsSoFar()).foreign
        return with_info_tags(data.with_foreign(foreign), own, shared)

    def _files(self) -> dict[Path, int]:
        stored, finished = self.run.stored, self._finished
        if finished is None:
            return event_files(stored.segments, stored.logs_so_far())
        if isinstance(finished.outcome, RunResult):
            return event_files(stored.segments, finished.outcome.logs)
        merged = finished.folder / MERGED_NAME
        return {merged: merged.stat().st_size}


class FollowedImport:
    """An imported run. It is read whole, once for each state of its files that a plan has."""

    def __init__(self, run: ImportedRun, with_times: bool) -> None:
        self.run = run
        self._points = RunningScalars(with_times)
        self._record: ImportedRecord | None = None
        try:
            imported = read_imported(run.name, run.source)
        except (UserError, OSError) as error:
            self._error = str(error)
        else:
            self._record = imported.record
            self._points.add(imported.points)

    def refresh(self, plan: Plan) -> StatusRow:
        if self._record is None:
            return StatusRow(self.run.name, RunStatus(Status.FAILED, None, error=self._error))
        # Only publishing finds the settings of another experiment's run, which may make its curve a level line.
        if isinstance(published := read_run_record(plan.layout.run(self.run.name.key)), ImportedRecord):
            self._record = replace(self._record, original=published.original)
        return imported_row(plan, self.run)

    def reductions(self) -> tuple[int, Reductions]:
        return 0, self._record.reductions if self._record else {}

    def data(self, own: Reductions, shared: EnvReductions) -> RunData:
        name, points = self.run.name, self._points.scalars()
        if self._record is None:
            return RunData(name.env, name.agent, name.seed, Status.FAILED, points)
        return imported_data(self._record, points, self.run.source, shared)
