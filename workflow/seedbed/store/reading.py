"""Reads an ended run out of the store, and notices damage."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from seedbed.config.spec import RunSpec
from seedbed.errors import DamagedFileError, UserError
from seedbed.info_keys import with_flags
from seedbed.logs.events.reader import Attachment, Window
from seedbed.logs.points import Points
from seedbed.logs.segments import EpisodeTables, episode_blocks, joined_episodes, segment_windows
from seedbed.runners.registry import runner_for
from seedbed.store.result import RunResult
from seedbed.store.run import StoredRun


class DamagedRunError(UserError):
    """Some file of an ended run is missing from the store, or cannot be read."""

    def __init__(self, run: StoredRun, cause: str) -> None:
        super().__init__(
            f"{run.folder}: this stored run is damaged: {cause}. "
            "Restore the folder, or delete it to train the run again."
        )
        self.cause = cause


@dataclass(frozen=True)
class RunContent:
    """All that an ended run logged."""

    spec: RunSpec
    result: RunResult
    points: Points
    attachments: list[Attachment]
    episodes: EpisodeTables


@dataclass(frozen=True)
class RunLogs:
    """An ended run whose logs stay on disk. Reading them raises a DamagedRunError where they are not intact."""

    run: StoredRun
    spec: RunSpec
    result: RunResult

    def windows(self) -> Iterator[Window]:
        return segment_windows(self.run.segments, self.result.logs, self._refuse)

    def blocks(self, size: int) -> Iterator[Points]:
        """Makes it a `PointSource`."""
        for window in self.windows():
            yield from window.points.blocks(size)

    def episodes(self) -> Iterator[EpisodeTables]:
        """Those before the run first met a flag were logged without it, and get their 0 here."""
        reductions = self.result.reductions
        try:
            for tables in episode_blocks(self.run.segments, self.result.logs):
                yield {name: [with_flags(row, reductions) for row in rows] for name, rows in tables.items()}
        except (ValueError, KeyError):
            raise DamagedRunError(self.run, "its list of episodes cannot be read") from None

    def check(self) -> None:
        """Reads all the logs, and keeps nothing."""
        for _ in chain(self.windows(), self.episodes()):
            pass

    def _refuse(self, warning: str) -> None:
        raise DamagedRunError(self.run, warning.rstrip(".")) from None


def open_run(run: StoredRun) -> RunLogs:
    """Reads an ended run's spec and result, and sees that its logs are there."""
    if run.has_ended() and not (run.folder / "spec.json").exists():
        raise DamagedRunError(run, "spec.json is missing")
    try:
        result = run.require_result()
        spec = run.spec()
    except DamagedFileError:
        raise DamagedRunError(run, "result.json or spec.json cannot be read") from None
    if not run.has_logs(result.logs):
        raise DamagedRunError(run, "logs in segments/ are missing or cut")
    return RunLogs(run, spec, result)


def read_run(run: StoredRun) -> RunContent:
    """Reads an ended run's result and logs into memory. All of them must be intact."""
    logs = open_run(run)
    windows = list(logs.windows())
    points = Points.join([window.points for window in windows])
    attachments = [attachment for window in windows for attachment in window.attachments]
    return RunContent(logs.spec, logs.result, points, attachments, joined_episodes(logs.episodes()))


def read_points(run: StoredRun) -> Points:
    """Like `read_run`, but keeps only the points. Episodes take many times their memory."""
    logs = open_run(run)
    points = Points.join([window.points for window in logs.windows()])
    for _ in logs.episodes():
        pass
    return points


def holds_whole_run(run: StoredRun, digest: str) -> bool:
    """Whether the store has the training whose result has this digest, with its logs and its files intact."""
    if not run.has_ended():
        return False
    try:
        logs = open_run(run)
        logs.check()
    except DamagedRunError:
        return False
    runner = runner_for(logs.spec.algo)
    is_whole = all(runner.is_intact(logs.spec, run.folder / name) for name in logs.result.files)
    return logs.result.digest == digest and is_whole
