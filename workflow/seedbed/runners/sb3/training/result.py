"""Sums up a run that has ended."""

import math
from typing import Any

from seedbed.logs.segments import SegmentWriter
from seedbed.runners.sb3.files import list_files
from seedbed.runners.sb3.model.agents import weights_sha256
from seedbed.runners.sb3.training.machine import Machine
from seedbed.runners.sb3.training.progress import Progress
from seedbed.status import Status, StopReason
from seedbed.store.result import GitState, RunResult
from seedbed.store.run import StoredRun


def build_result(
    run: StoredRun, model: Any, progress: Progress, segment: SegmentWriter, machine: Machine, git: GitState | None
) -> RunResult:
    """The result of a run whose progress has a stop reason. It syncs the logs, so write nothing to them after."""
    assert progress.stop_reason is not None
    latest_return = progress.latest_return
    if latest_return is not None and math.isnan(latest_return):
        latest_return = None
    return RunResult(
        status=Status.DIVERGED if progress.stop_reason == StopReason.DIVERGED else Status.FINISHED,
        stop_reason=progress.stop_reason,
        steps=int(model.num_timesteps),
        seconds=round(progress.train_seconds, 3),
        checkpoint_seconds=round(progress.checkpoint_seconds, 3),
        segments=segment.number,
        exact=progress.exact,
        digest=weights_sha256(model.policy.state_dict()),
        files=list_files(run.folder),
        best_step=progress.best_step,
        warnings=progress.warnings,
        cut_episodes=progress.cut_episodes,
        revision=progress.revision,
        reductions=progress.reductions,
        git=git,
        versions=machine.versions,
        hardware=machine.hardware,
        latest_return=latest_return,
        logs=segment.sync(),
    )
