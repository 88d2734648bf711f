"""Saves one env with its wrappers, restores it by a replay, and says how well that was checked."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from seedbed.runners.sb3.checkpoint.journal import Journal, anchored
from seedbed.runners.sb3.checkpoint.outside import OutsideChanges
from seedbed.runners.sb3.checkpoint.pickling import LiveObjects
from seedbed.runners.sb3.checkpoint.reachable import reachable
from seedbed.runners.sb3.checkpoint.saved import SavedEnv
from seedbed.runners.sb3.checkpoint.snapshots import Snapshots
from seedbed.runners.sb3.checkpoint.stateful_objects import EnvObjects, describe_newcomers
from seedbed.runners.sb3.envs.monitor import EpisodeMonitor
from seedbed.runners.sb3.randomness import generator_states, set_generator_states
from seedbed.runners.sb3.recording.stats import Entry, ignoring_stats


class Surroundings(NamedTuple):
    """What an env's state must know of the run around it."""

    n_envs: int
    # Whether the run has code of the user's that may change the env between its steps.
    has_outside_code: bool
    # The run's objects that an env in the trainer's process may refer to, by name.
    objects: Mapping[str, Any]


@dataclass(frozen=True)
class RestoredEnv:
    """How an env's restore went."""

    episode_goes_on: bool
    why_not_exact: list[str]
    # Why the restore needs other evidence, though it may well be exact.
    why_unchecked: list[str]


class _Start(NamedTuple):
    """The stretch at which a replay starts: from its anchor, or else from the env as training has just built it."""

    stretch: int
    has_anchor: bool


class EnvState:
    """Make it as training starts. A restore calls `load`, `replay` and `settle`, each for all envs in turn."""

    def __init__(
        self,
        owners: EnvObjects,
        monitor: EpisodeMonitor,
        stats: list[Entry],
        surroundings: Surroundings,
        own_process: bool,
    ) -> None:
        """`stats` is the list in which the env's statistics wait for its next step."""
        self.owners = owners
        self.monitor = monitor
        self.stats = stats
        self.outside = surroundings.objects
        self.own_process = own_process
        self.has_outside_code = surroundings.has_outside_code
        self.snapshots = Snapshots(owners)
        changes = OutsideChanges(owners, self.snapshots.live_objects(self.outside), surroundings.has_outside_code)
        self.journal = Journal(self.snapshots, self.outside, changes, surroundings.n_envs)

    def checksum(self) -> int:
        """Of all observations and rewards since training started."""
        return self.journal.checksum

    def reachable(self) -> dict[str, Any]:
        """The env's objects that other code in its process may hold, by their paths."""
        return reachable(self.owners, self.outside)

    def save(self, outside: Mapping[str, Any]) -> bytes:
        saved = SavedEnv(
            stretches=self.journal.closed_stretches(),
            is_from_the_start=self.journal.is_from_the_start,
            snapshot=self.snapshots.take(outside),
            generators=generator_states() if self.own_process else None,
            stats=self.stats,
        )
        file = io.BytesIO()
        LiveObjects({}).dump(vars(saved), file)
        return file.getvalue()

    def load(self, data: bytes, most_seconds: float | None) -> float:
        """Reads a saved env, chooses the replays that fit in `most_seconds`, and gives the first one's seconds."""
        saved = self.saved = SavedEnv(**LiveObjects({}).load(io.BytesIO(data)))
        starts = [_Start(index, has_anchor=True) for index in anchored(saved.stretches)]
        if saved.is_from_the_start:
            starts.insert(0, _Start(0, has_anchor=False))
        seconds = {start: sum(stretch.seconds for stretch in saved.stretches[start.stretch :]) for start in starts}
        self.may_replay = most_seconds is not None
        self.starts = [start for start in starts if most_seconds is not None and seconds[start] <= most_seconds]
        return seconds[self.starts[0]] if self.starts else 0.0

    def replay(self) -> None:
        """Plays the env up to the checkpoint, from as far back as there is time for."""
        name = type(self.owners.env).__name__
        # The newest anchor proves least, so it does not get to overrule a longer replay that failed.
        anchors = anchored(self.saved.stretches)
        tried = self.starts[:1] + [start for start in self.starts[1:2] if start.stretch != anchors[-1]]
        start = next(filter(self._plays_the_same, tried), None)
        self.replayed = start is not None
        self.from_the_start = start is not None and not start.has_anchor
        self.doubt: str | None = None
        if not self.may_replay:
            self.doubt = f"{name} has `replay: false`, or does not follow its seed"
        elif not tried:
            self.doubt = f"the job had too little time for a replay of {name}"
        elif start is None:
            self.doubt = f"a replay of {name} did not give the recorded observations and rewards"
            if not tried[0].has_anchor and not self.has_outside_code:
                self.doubt += f" from the start of training, so {name} does not follow its seed"
        elif start.has_anchor and len(anchors) < 2 and not self.saved.stretches[start.stretch].has_reset:
            self.doubt = f"the replay of {name} did not reach past the end of an episode"
        if self.monitor.ended:
            self.monitor.ended.clear()

    def settle(self, outside: Mapping[str, Any]) -> RestoredEnv:
        """Puts back what the replay did not."""
        saved, snapshot, name = self.saved, self.saved.snapshot, type(self.owners.env).__name__
        if self.replayed:
            self.snapshots.mend(snapshot, outside)
        else:
            self.snapshots.apply(snapshot, outside)
        why_unchecked = [self.doubt] if self.doubt else []
        if differing := self.snapshots.differences(snapshot, outside):
            why_unchecked.append(f"{self.snapshots.describe(differing)} did not come back from pickling unchanged")

        episode_goes_on = self.replayed or not snapshot.lacks_part_of("env")
        why_not_exact = describe_newcomers(self.owners.wrappers, {layer for layer, _ in snapshot.digests})
        if not episode_goes_on:
            why_not_exact.append("; ".join(filter(None, [self.why_reset(), self.doubt])))
        elif snapshot.lost_a_memory and not self.from_the_start:
            why_not_exact.append(f"{name} has a Box2D world, and could not be replayed from the start of training")
        elif snapshot.lost and not self.replayed:
            why_not_exact.append(f"{self.snapshots.describe(snapshot.lost)} cannot be pickled, so it started afresh")

        self.finish(saved.generators, saved.stats)
        stretches = saved.stretches if self.replayed else []
        self.journal.go_on_from(stretches, self.from_the_start, saved.stretches[-1].checksum_after)
        return RestoredEnv(episode_goes_on, why_not_exact, why_unchecked)

    def why_reset(self) -> str:
        name = type(self.owners.env).__name__
        return f"{name} does not pickle faithfully, and no replay brought its episode back, so the envs were reset"

    def _plays_the_same(self, start: _Start) -> bool:
        stretches = self.saved.stretches[start.stretch :]
        with ignoring_stats():
            try:
                if start.has_anchor:
                    assert stretches[0].anchor is not None
                    self.snapshots.apply(stretches[0].anchor, self.outside)
                return self.journal.replay(stretches)
            except Exception:  # An env that took another course may refuse the recorded actions.
                return False

    def finish(self, generators: dict[str, Any] | None, stats: list[Entry]) -> None:
        if generators:
            set_generator_states(generators)
        self.stats[:] = stats
