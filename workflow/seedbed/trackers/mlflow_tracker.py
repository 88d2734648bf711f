"""MLflow."""

import json
import os
import posixpath
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from seedbed import locks
from seedbed.config.arguments import AMONG_ARGUMENTS
from seedbed.config.fingerprint import digest
from seedbed.config.schema.trackers import MlflowSettings
from seedbed.config.secrets import masked
from seedbed.status import ENDED, Status
from seedbed.store.tracking import TrackedRun
from seedbed.trackers.errors import RefusedError
from seedbed.trackers.rows import LoggedStep

_ID_TAG = "seedbed.id"
_ACTIVE = "active"
_SQLITE = "sqlite:///"
_LONGEST_KEY = 240
_LONGEST_PARAM = 6000
_DEFAULT_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow refuses a folder without this. It takes one only if it is named, or `mlruns/` has runs already.
    "MLFLOW_ALLOW_FILE_STORE": "true",
    # Its own retries would take minutes to tell that a server is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
}


class MlflowTracker:
    """MLflow chooses a run's id itself, so ours is a tag."""

    is_online = True

    def __init__(self, settings: MlflowSettings) -> None:
        for name, value in _DEFAULT_VARIABLES.items():
            os.environ.setdefault(name, value)
        import mlflow

        self._mlflow = mlflow
        self._settings = settings
        uri = settings.tracking_uri or mlflow.get_tracking_uri()
        self._is_folder = urlsplit(uri).scheme in ("", "file") and uri != "databricks"
        if uri.startswith(_SQLITE):
            self._make_database(Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])))
        self._client = mlflow.MlflowClient(uri)
        self.destination = uri

    def _make_database(self, file: Path) -> None:
        """Making its tables takes seconds. A second process or a kill in that time would leave the file unusable."""
        if file.exists():
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        lock, draft = file.with_name(f".{file.name}.lock"), file.with_name(f".{file.name}.new")
        with locks.locked(lock):
            if not file.exists():
                draft.unlink(missing_ok=True)
                self._mlflow.MlflowClient(f"{_SQLITE}{draft}").search_experiments()
                draft.rename(file)
        lock.unlink(missing_ok=True)

    def may_have(self, run: TrackedRun) -> bool:
        return True

    def open(self, run: TrackedRun) -> None:
        client, entities = self._client, self._mlflow.entities
        experiment = self._experiment_id(self._settings.experiment or run.experiment)
        found = client.search_runs([experiment], f"tags.`{_ID_TAG}` = '{run.id}'", entities.ViewType.ALL)
        if active := [each for each in found if each.info.lifecycle_stage == _ACTIVE]:
            stored = active[0]
            client.update_run(stored.info.run_id, status="RUNNING")
        elif found:
            raise RefusedError("was deleted in MLflow. Restore it there, or run `mlflow gc` to have it sent anew")
        else:
            stored = client.create_run(experiment, tags={_ID_TAG: run.id}, run_name=run.name)
        self._id = stored.info.run_id
        self._latest = {metric.key: metric for metric in stored.data.to_proto().metrics}
        self._keys: dict[str, str] = {}

        params = {_allowed(key): text for key, text in _flattened(run.settings)}
        tags = run.names() | masked(self._settings.tags, top=AMONG_ARGUMENTS)
        client.log_batch(
            self._id,
            # A param cannot change, and a path in the settings may.
            params=[entities.Param(key, text) for key, text in params.items() if key not in stored.data.params],
            tags=[entities.RunTag(_allowed(key), str(value)) for key, value in tags.items()],
        )

    def _experiment_id(self, name: str) -> str:
        if experiment := self._client.get_experiment_by_name(name):
            if experiment.lifecycle_stage != _ACTIVE:
                raise RefusedError(f"its experiment {name} was deleted in MLflow. Restore it, or name another")
            return experiment.experiment_id
        try:
            return self._client.create_experiment(name)
        except self._mlflow.MlflowException:
            if experiment := self._client.get_experiment_by_name(name):  # Another run was faster.
                return experiment.experiment_id
            raise

    def add(self, rows: list[LoggedStep]) -> None:
        metrics = []
        for row in rows:
            for tag, summary in row.values.items():
                key = self._key(tag)
                if key not in self._latest or row.step > self._latest[key].step:
                    metrics.append(self._metric(key, summary.mean, row.wall_time, row.step))
        self._client.log_batch(self._id, metrics)

    def close(self, status: Status, step: int, final: dict[str, float]) -> None:
        metrics = []
        for name, value in final.items():
            key = self._key(f"final/{name}")
            if key not in self._latest or self._latest[key].value != value:
                metrics.append(self._metric(key, value, time.time(), step))
        self._client.log_batch(self._id, metrics, tags=[self._mlflow.entities.RunTag("status", status.value)])
        self._client.set_terminated(self._id, "FINISHED" if status in ENDED else "KILLED")

    def _metric(self, key: str, value: float, wall_time: float, step: int) -> Any:
        return self._mlflow.entities.Metric(key, value, int(1000 * wall_time), step)

    def _key(self, tag: str) -> str:
        if tag not in self._keys:
            key = _allowed(tag)
            # A store in a folder has a file for each key, so it cannot have both KEY and KEY/std.
            if self._is_folder and any(_is_nested(key, other) for other in [*self._latest, *self._keys.values()]):
                key = key.replace("/", ".") if "/" in key else f"{key}."
            self._keys[tag] = key
        return self._keys[tag]


def _allowed(key: str) -> str:
    """The key, or a likeness that MLflow takes. A digest keeps such likenesses apart."""
    likeness = re.sub(r"[^/\w.\- :]", "_", key)[:_LONGEST_KEY]
    if posixpath.normpath(likeness) != likeness or likeness.startswith(("/", "..")) or likeness == ".":
        likeness = re.sub(r"[/.]", "_", likeness)
    return key if likeness == key else f"{likeness}-{digest(key)[:4]}"


def _is_nested(key: str, other: str) -> bool:
    return key.startswith(f"{other}/") or other.startswith(f"{key}/")


def _flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each value as text, under a key such as `params.learning_rate`."""
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value)
            yield f"{prefix}{key}", text[:_LONGEST_PARAM]
