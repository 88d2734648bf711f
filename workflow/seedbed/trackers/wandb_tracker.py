"""Weights & Biases."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

from seedbed.config.schema.trackers import WandbSettings
from seedbed.errors import UserError
from seedbed.status import Status
from seedbed.store.tracking import TrackedRun
from seedbed.trackers.errors import RefusedError
from seedbed.trackers.rows import LoggedStep

_LONGEST_GROUP = 128
_UPLOAD_FAILED = "filestream: fatal error"
_DELETED = re.compile(r"HTTP (409|410).*|previously created and deleted")
_SHARE_OF_TIMEOUT = 0.7
_NOT_IN_A_PROJECT = r"[/\\#?%:,]"


class WandbTracker:
    """Offline, W&B ignores `resume` and begins another folder at step 0. So there a run is written whole."""

    def __init__(self, settings: WandbSettings) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        os.environ.pop("WANDB_SERVICE", None)  # A callback that uses W&B itself leaves its own here.
        import wandb

        self._wandb = wandb
        self._settings = settings
        # With what the environment and `wandb offline` say.
        usual = wandb.setup(wandb.Settings(mode=settings.mode) if settings.mode else None).settings
        self._project = settings.project or usual.project
        self._root = Path(settings.dir or usual.root_dir).expanduser().absolute()
        self._is_disabled = usual.mode == "disabled"
        self.is_online = usual.mode not in ("offline", "dryrun", "disabled")
        place = usual.base_url if self.is_online else f"{usual.mode} in {self._root}"
        self.destination = " ".join(filter(None, [place, settings.entity or usual.entity, self._project]))

    def may_have(self, run: TrackedRun) -> bool:
        return self.is_online or (not self._is_disabled and any(self._root.glob(f"*/{_offline_log(run.id)}")))

    def open(self, run: TrackedRun) -> None:
        if self._is_disabled:
            raise UserError("W&B is disabled, by WANDB_MODE or `wandb disabled`. Set WANDB_MODE=online")
        self._id = run.id
        self._root.mkdir(parents=True, exist_ok=True)
        try:
            self._run = self._init(run)
        except self._wandb.Error as error:
            if answer := _DELETED.search(str(error)):
                raise RefusedError(f"was deleted in W&B, which does not take it again ({answer[0]})") from None
            raise
        self._next_step = self._run.step

    def _init(self, run: TrackedRun) -> Any:
        return self._wandb.init(
            id=run.id,
            resume="allow" if self.is_online else None,
            reinit="create_new",
            project=self._project or re.sub(_NOT_IN_A_PROJECT, "-", run.experiment),
            entity=self._settings.entity,
            name=run.name,
            group=f"{run.experiment}/{run.env}/{run.agent}"[:_LONGEST_GROUP],
            tags=self._settings.tags or None,
            config=run.settings | run.names(),
            dir=self._root,
            # This process does not train, so its output, packages and load would say nothing about the run.
            settings=self._wandb.Settings(
                console="off",
                save_code=False,
                x_disable_meta=True,
                x_disable_stats=True,
                x_disable_machine_info=True,
                x_save_requirements=False,
                # The client retries a deleted run, and tells the server's answer only when it gives up.
                x_graphql_retry_max=2,
                init_timeout=_SHARE_OF_TIMEOUT * self._settings.timeout,
            ),
        )

    def add(self, rows: list[LoggedStep]) -> None:
        for row in rows:
            if row.step >= self._next_step:
                self._run.log({tag: summary.mean for tag, summary in row.values.items()}, step=row.step, commit=True)
                self._next_step = row.step + 1

    def close(self, status: Status, step: int, final: dict[str, float]) -> None:
        folder = Path(self._run.dir).parent
        internal_log = Path(self._run.settings.log_internal)
        self._run.summary.update({"status": status.value} | {f"final/{name}": value for name, value in final.items()})
        self._run.finish()
        if not self.is_online:
            self._remove_earlier_copies(folder)
        # When the server refuses the points, `finish` returns as usual, and only this log tells.
        elif internal_log.exists() and _UPLOAD_FAILED in internal_log.read_text(errors="replace"):
            raise RefusedError(f"the server refused the run's points; see {internal_log}")

    def _remove_earlier_copies(self, newest: Path) -> None:
        """`wandb sync` would send each of them."""
        for log in list(newest.parent.glob(_offline_log(self._id))):
            if log.parent != newest:
                shutil.rmtree(log.parent)


def _offline_log(run_id: str) -> str:
    """A pattern, below W&B's folder."""
    return f"offline-run-*/run-{run_id}.wandb"
