"""Saves one env with its wrappers, restores it by a replay, and says how well that was checked."""

import io
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from seedbed.runners.sb3.checkpoint.journal import Journal, with_keyframe
from seedbed.runners.sb3.checkpoint.outside import OutsideChanges
from seedbed.runners.sb3.checkpoint.pickling import LiveObjects
from seedbed.runners.sb3.checkpoint.reachable import reachable
from seedbed.runners.sb3.checkpoint.saved import SavedEnv
from seedbed.runners.sb3.checkpoint.snapshots import Snapshots
from seedbed.runners.sb3.checkpoint.stable_names import as_stored, from_stored
from seedbed.runners.sb3.checkpoint.stateful_objects import EnvObjects, describe_unsaved
from seedbed.runners.sb3.envs.core import RestoredEnv
from seedbed.runners.sb3.envs.monitor import EpisodeMonitor
from seedbed.runners.sb3.randomness import generator_states, set_generator_states
from seedbed.runners.stats import Entry, ignoring_stats
from seedbed.store.status import format_duration

# A longer replay is announced.
_SILENT_REPLAY_SECONDS = 10


class RunContext(NamedTuple):
    """What an env's state must know of the run around it."""

    n_envs: int
    # Whether the run has code of the user's that may change the env between its steps.
    has_outside_code: bool
    # The run's objects that an env in the trainer's process may refer to, by name.
    objects: Mapping[str, Any]


class _Start(NamedTuple):
    """The chunk at which a replay starts: from its keyframe, or else from the env as training has just built it."""

    chunk: int
    has_keyframe: bool


class EnvState:
    """Make it as training starts. A restore calls `load`, `replay` and `finish_restore`, each for all envs in turn."""

    snapshots_class = Snapshots
    changes_class = OutsideChanges
    journal_class: type[Journal] = Journal

    def __init__(
        self,
        objects: EnvObjects,
        monitor: EpisodeMonitor | None,
        stats: list[Entry],
        context: RunContext,
        own_process: bool,
    ) -> None:
        """`stats` is the list in which the env's statistics wait for its next step.

        `monitor` is the one among the env's layers, whose replayed episodes must not be logged again.
        """
        self.objects = objects
        self.monitor = monitor
        self.stats = stats
        self.outside = context.objects
        self.own_process = own_process
        self.has_outside_code = context.has_outside_code
        self.snapshots = self.snapshots_class(objects)
        changes = self.changes_class(objects, self.snapshots.live_objects(self.outside), context.has_outside_code)
        self.journal = self.journal_class(self.snapshots, self.outside, changes, context.n_envs)

    def checksum(self) -> int:
        """Of all observations and rewards since training started."""
        return self.journal.checksum

    def reachable(self) -> dict[str, Any]:
        """The env's objects that other code in its process may hold, by their paths."""
        return reachable(self.objects, self.outside)

    def save(self, outside: Mapping[str, Any]) -> bytes:
        saved = SavedEnv(
            chunks=self.journal.closed_chunks(),
            is_from_the_start=self.journal.is_from_the_start,
            snapshot=self.snapshots.take(outside),
            generators=generator_states() if self.own_process else None,
            stats=self.stats,
        )
        file = io.BytesIO()
        LiveObjects({}).dump(as_stored(vars(saved)), file)
        return file.getvalue()

    def load(self, data: bytes, most_seconds: float | None) -> float:
        """Reads a saved env, chooses the replays that fit in `most_seconds`, and returns the first one's seconds."""
        saved = self.saved = SavedEnv(**from_stored(LiveObjects({}).load(io.BytesIO(data))))
        starts = [_Start(index, has_keyframe=True) for index in self._usable_keyframes()]
        if saved.is_from_the_start:
            starts.insert(0, _Start(0, has_keyframe=False))
        seconds = {start: sum(chunk.seconds for chunk in saved.chunks[start.chunk :]) for start in starts}
        self.may_replay = most_seconds is not None
        self.starts = [start for start in starts if most_seconds is not None and seconds[start] <= most_seconds]
        return seconds[self.starts[0]] if self.starts else 0.0

    def _usable_keyframes(self) -> list[int]:
        return with_keyframe(self.saved.chunks)

    def replay(self) -> None:
        """Plays the env up to the checkpoint, from as far back as there is time for."""
        name = type(self.objects.env).__name__
        # The newest keyframe proves least, so it does not get to overrule a longer replay that failed.
        keyframes = with_keyframe(self.saved.chunks)
        tried = self.starts[:1] + [start for start in self.starts[1:2] if start.chunk != keyframes[-1]]
        start = next(filter(self._plays_the_same, tried), None)
        self.replayed = start is not None
        self.from_the_start = start is not None and not start.has_keyframe
        self.caveat: str | None = None
        if not self.may_replay:
            self.caveat = f"{name} has `replay: false`, or does not follow its seed"
        elif not self.saved.is_from_the_start and not self._usable_keyframes():
            self.caveat = f"the journal of {name} no longer reaches back to the start of training"
        elif not tried:
            self.caveat = f"the job had too little time for a replay of {name}"
        elif start is None:
            self.caveat = f"a replay of {name} did not give the recorded observations and rewards"
            if not tried[0].has_keyframe and not self.has_outside_code:
                self.caveat += f" from the start of training, so {name} does not follow its seed"
        elif start.has_keyframe and len(keyframes) < 2 and not self.saved.chunks[start.chunk].has_reset:
            self.caveat = f"the replay of {name} did not reach past the end of an episode"
        if self.monitor and self.monitor.ended:
            self.monitor.ended.clear()

    def finish_restore(self, outside: Mapping[str, Any]) -> RestoredEnv:
        """Puts back what the replay did not."""
        saved, snapshot, name = self.saved, self.saved.snapshot, type(self.objects.env).__name__
        if self.replayed:
            self.snapshots.reconcile(snapshot, outside)
        else:
            self.snapshots.apply(snapshot, outside)
        why_unchecked = [self.caveat] if self.caveat else []
        if differing := self.snapshots.differences(snapshot, outside):
            why_unchecked.append(f"{self.snapshots.describe(differing)} did not come back from pickling unchanged")

        episode_goes_on = self.replayed or self.snapshots.holds_the_episode(snapshot)
        why_not_exact = describe_unsaved(self.objects.wrappers, {layer for layer, _ in snapshot.digests})
        if not episode_goes_on:
            why_not_exact.append("; ".join(filter(None, [self.why_reset(), self.caveat])))
        elif snapshot.lost_a_memory and not self.from_the_start:
            why_not_exact.append(f"{name} has a Box2D world, and could not be replayed from the start of training")
        elif snapshot.lost and not self.replayed:
            why_not_exact.append(f"{self.snapshots.describe(snapshot.lost)} cannot be pickled, so it started afresh")

        self.restore_globals(saved.generators, saved.stats)
        chunks = saved.chunks if self.replayed else []
        self.journal.resume_from(chunks, self.from_the_start, saved.chunks[-1].checksum_after)
        return RestoredEnv(episode_goes_on, why_not_exact, why_unchecked)

    def why_reset(self) -> str:
        name = type(self.objects.env).__name__
        return f"{name} does not pickle faithfully, and no replay brought its episode back, so the envs were reset"

    def _plays_the_same(self, start: _Start) -> bool:
        chunks = self.saved.chunks[start.chunk :]
        with ignoring_stats():
            try:
                if start.has_keyframe:
                    assert chunks[0].keyframe is not None
                    self.snapshots.apply(chunks[0].keyframe, self.outside)
                return self.journal.replay(chunks)
            except Exception:  # An env that has diverged may refuse the recorded actions.
                return False

    def restore_globals(self, generators: dict[str, Any] | None, stats: list[Entry]) -> None:
        if generators:
            set_generator_states(generators)
        self.stats[:] = stats


def announce_replay(seconds: float, say: Callable[[str], None]) -> None:
    if seconds > _SILENT_REPLAY_SECONDS:
        say(f"replaying the envs up to the checkpoint, for about {format_duration(seconds)}")
