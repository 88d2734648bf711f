"""Reads an ended run out of the store, and notices damage."""

from dataclasses import dataclass
from typing import Any

from seedbed.config.spec import RunSpec
from seedbed.errors import DamagedFileError, UserError
from seedbed.logs.events.reader import Attachment
from seedbed.logs.points import Points
from seedbed.logs.segments import read_episodes, read_segments
from seedbed.store.models import is_whole_model
from seedbed.store.result import RunResult
from seedbed.store.run import StoredRun

# The rows of `episodes.csv` and `evaluations.csv`, under those names.
EpisodeTables = dict[str, list[dict[str, Any]]]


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


def read_run(run: StoredRun) -> RunContent:
    """Reads an ended run's result and logs, all of which must be intact."""
    if run.has_ended() and not (run.folder / "spec.json").exists():
        raise DamagedRunError(run, "spec.json is missing")
    try:
        result = run.require_result()
        spec = run.spec()
    except DamagedFileError:
        raise DamagedRunError(run, "result.json or spec.json cannot be read") from None
    if not run.has_logs(result.logs):
        raise DamagedRunError(run, "logs in segments/ are missing or cut")
    points, attachments, warnings = read_segments(run.segments, result.logs)
    if warnings:
        raise DamagedRunError(run, warnings[0].rstrip("."))
    try:
        episodes = read_episodes(run.segments, result.logs)
    except (ValueError, KeyError):
        raise DamagedRunError(run, "its list of episodes cannot be read") from None
    return RunContent(spec, result, points, attachments, episodes)


def holds_whole_run(run: StoredRun, weights_sha256: str) -> bool:
    """Whether the store has the run that ended with these weights, with its logs and its final model intact."""
    if not run.has_ended():
        return False
    try:
        content = read_run(run)
    except DamagedRunError:
        return False
    return content.result.weights_sha256 == weights_sha256 and is_whole_model(run.folder / "model.zip", content.spec)
