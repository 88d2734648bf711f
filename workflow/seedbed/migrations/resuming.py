"""Resumes a run that an earlier release paused. Its next checkpoint has the present format.

A checkpoint of format 1 can be read only into the run's live objects, so that happens in its training job.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, BinaryIO, cast

from seedbed.migrations.reductions import keep_reductions
from seedbed.migrations.store import with_engine_revision
from seedbed.store.checkpoints import SavedCheckpoint
from seedbed.store.state import StateRecord

if TYPE_CHECKING:
    from seedbed.runners.sb3.checkpoint.checkpointer import Checkpointer
    from seedbed.runners.sb3.checkpoint.separate_envs import SeparateCheckpoints
    from seedbed.runners.sb3.checkpoint.state import RestoredTraining

_MOST_EPISODES_COMPARED = 200


class UpgradeWarnings(StateRecord, frozen=True):
    """A paused run's warnings, which wait for its resume."""

    file_name = "upgrade.json"

    warnings: list[str]


def restore_any(
    checkpointer: "Checkpointer", saved: SavedCheckpoint, most_seconds: float | None, say: Callable[[str], None]
) -> "RestoredTraining":
    """Does what `Checkpointer.restore` does, for a checkpoint of any release."""
    run, progress = checkpointer.run, checkpointer.progress
    saved = replace(saved, header=with_engine_revision(saved.header, run.spec().to_dict()))
    if saved.version == 1:
        restored = _restore_format_1(checkpointer, saved, may_replay=most_seconds is not None)
    else:
        restored = checkpointer.restore(saved, most_seconds, say)
    keep_reductions(checkpointer, saved)
    warnings = [text for text in progress.warnings if not text.startswith("The run reads ")]
    if waiting := run.read(UpgradeWarnings):
        warnings += waiting.warnings
    progress.warnings = list(dict.fromkeys(warnings))
    return restored


def _restore_format_1(checkpointer: "Checkpointer", saved: SavedCheckpoint, may_replay: bool) -> "RestoredTraining":
    from seedbed.logs.segments import episodes_after
    from seedbed.migrations import checkpoint_1, checkpoint_1_envs
    from seedbed.runners.sb3.checkpoint.networks import Networks
    from seedbed.runners.sb3.checkpoint.resume_check import digest_of_episode
    from seedbed.runners.sb3.training.progress import StateDigest

    state = checkpointer.state
    copies = cast("SeparateCheckpoints", state.envs)  # Format 1 knew no other kind.

    def read_state(file: BinaryIO) -> "RestoredTraining":
        networks = Networks(state.model)
        training, saved_envs, has_copies_of_envs = checkpoint_1.read_training(file, state.objects)
        envs = [
            copies.call(index, checkpoint_1_envs.restore_env, data, may_replay) for index, data in enumerate(saved_envs)
        ]
        restored = state.apply(training, networks, envs, file)
        if has_copies_of_envs:
            restored.why_unchecked.insert(0, "an earlier release stored the envs that a callback held as copies")
        return restored

    restored = checkpointer.restore_with(saved, read_state)
    # It has no digests, so the episodes that its process logged afterwards stand in.
    rows = episodes_after(checkpointer.run.segments, saved.logs)[:_MOST_EPISODES_COMPARED]
    for index, row in enumerate(rows):
        # Each env's first episode to end had begun before the checkpoint.
        is_past_an_episode = index >= state.model.n_envs
        restored.digests.append(
            StateDigest(row["step"], digest_of_episode(row), saved.step, is_past_an_episode, of_episode=True)
        )
    return restored
