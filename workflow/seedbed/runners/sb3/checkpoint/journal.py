"""Records what an env was asked to do and a checksum of what it gave, so that a restore can be played and checked.

The record comes in stretches. Some start with an anchor: a snapshot from just before a reset. The journal keeps the
last two anchors, so a replay from the older passes the end of an episode. It keeps all stretches since the start of
training while a replay of them is cheap, or while snapshots cannot hold all of the env.
"""

import math
import pickle
import statistics
import struct
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
from numpy import ndarray  # Python cannot cache a lookup in a module that has `__getattr__`, and each step has several.

from seedbed.runners.sb3.checkpoint import simulators
from seedbed.runners.sb3.checkpoint.outside import Change, OutsideChanges
from seedbed.runners.sb3.checkpoint.snapshots import Snapshot, Snapshots

RESET = "reset"
_STEPS_IN_A_STRETCH = 1000
# It divides the above, since only a timed step is sure to look whether its stretch is full.
_STEPS_PER_TIMED_STEP = 25
# An episode that is longer gets an anchor in its middle.
LONGEST_SPAN = 50_000
LEAST_SECONDS_BETWEEN_ANCHORS = 0.5
# Of the time of training.
SHARE_FOR_ANCHORS = 0.01
# How long a replay of all of a run's envs from the start may take, if their snapshots are whole and if they are not.
CHEAP_REPLAY_SECONDS = 5.0
NEEDED_REPLAY_SECONDS = 600.0
_MOST_BYTES = 500_000_000

_TRAIL = np.dtype("<u2")
_OUTCOME = struct.Struct("d??")


@dataclass
class ActionChunk:
    """Checkpoints hold its fields by name."""

    anchor: Snapshot | None
    checksum_before: int
    checksum_after: int
    # The actions, and the events that came before the action at each position, pickled and compressed.
    calls: bytes
    steps: int
    has_reset: bool
    seconds: float
    # The low 16 bits of the checksum after each step and reset, so that a replay stops at its first difference.
    trail: bytes = b""


class Journal:
    """Steps and resets an env, and records that. Make it as training starts."""

    def __init__(self, snapshots: Snapshots, outside: Mapping[str, Any], changes: OutsideChanges, n_envs: int) -> None:
        self.env = list(snapshots.owners.layers().values())[-1]
        self.snapshots = snapshots
        self.outside = outside
        self.changes = changes
        self.n_envs = n_envs
        self.checksum = 0
        self.stretches: list[ActionChunk] = []
        # Whether the stretches reach back to the start of training.
        self.is_from_the_start = True
        self.next_anchor_time = 0.0
        self._open_stretch(None)

    def step(self, action: Any) -> Any:
        # The env may change the array that it is given.
        recorded = action.copy() if type(action) is ndarray else action
        if len(self.actions) % _STEPS_PER_TIMED_STEP and not self.changes.is_active:
            result = self.env.step(action)
        else:
            result = self._watched_step(action)
        self.actions.append(recorded)
        self.checksum = _with_step(self.checksum, result)
        self.trail.append(self.checksum)
        return result

    def _watched_step(self, action: Any) -> Any:
        if len(self.actions) >= _STEPS_IN_A_STRETCH:
            self._go_on_in_a_new_stretch()
        self._add_events(self.changes.before_call())
        started = time.perf_counter()
        result = self.env.step(action)
        if len(self.actions) % _STEPS_PER_TIMED_STEP == 0:
            self.step_seconds.append(time.perf_counter() - started)
        self._add_events(self.changes.after_call())
        return result

    def reset(self, **arguments: Any) -> Any:
        anchor = None
        if time.perf_counter() >= self.next_anchor_time:
            anchor, cost = self._take_anchor()
            frames = simulators.frames_played(self.snapshots.owners.simulators())
            self.changes.forget_generators()
        changes = self.changes.before_call() if self.changes.is_active else []
        started = time.perf_counter()
        result = self.env.reset(**arguments)
        self.reset_seconds += time.perf_counter() - started
        if self.changes.is_active:
            changes += self.changes.after_call()
        # An Atari wrapper's reset after a lost life goes on with the game, whose screen no snapshot holds.
        if anchor is not None and simulators.frames_played(self.snapshots.owners.simulators()) <= frames:
            self._anchor_at(anchor, cost)
        self._add_events([*changes, (RESET, arguments)])
        self.checksum = _with_observation(self.checksum, result[0])
        self.trail.append(self.checksum)
        return result

    def closed_stretches(self) -> list[ActionChunk]:
        """All that is recorded up to now."""
        self._add_events(self.changes.changed_attributes())
        self._close_stretch()
        self._open_stretch(None)
        return self.stretches

    def replay(self, stretches: list[ActionChunk]) -> bool:
        """Repeats the calls on the env as it is, for as long as it gives the same. Says whether it always did."""
        for stretch in stretches:
            checksum = stretch.checksum_before
            trail = iter(np.frombuffer(stretch.trail, _TRAIL).tolist())
            for checksum in self._repeat_calls(stretch):
                if next(trail, None) not in (checksum & 0xFFFF, None):
                    return False
            if checksum != stretch.checksum_after:
                return False
        return True

    def _repeat_calls(self, stretch: ActionChunk) -> Iterator[int]:
        """Yields the checksum after each step and reset."""
        checksum = stretch.checksum_before
        actions, events = pickle.loads(zlib.decompress(stretch.calls))
        for position in range(len(actions) + 1):
            for kind, event in events.get(position, ()):
                if kind == RESET:
                    checksum = _with_observation(checksum, self.env.reset(**event)[0])
                    yield checksum
                else:
                    self.changes.repeat(kind, event)
            if position < len(actions):
                checksum = _with_step(checksum, self.env.step(actions[position]))
                yield checksum

    def go_on_from(self, stretches: list[ActionChunk], is_from_the_start: bool, checksum: int) -> None:
        """Continues a restored record. With no stretches, the record starts here."""
        self.stretches = stretches
        self.is_from_the_start = is_from_the_start
        self.checksum = checksum
        self.changes.start_anew()
        self._open_stretch(None if stretches else self._take_anchor()[0])

    def _add_events(self, events: list[Change]) -> None:
        if events:
            self.events.setdefault(len(self.actions), []).extend(events)

    def _open_stretch(self, anchor: Snapshot | None) -> None:
        self.anchor = anchor
        self.checksum_before = self.checksum
        self.actions: list[Any] = []
        self.trail: list[int] = []
        self.events: dict[int, list[Change]] = {}
        self.step_seconds: list[float] = []
        self.reset_seconds = 0.0

    def _close_stretch(self) -> None:
        calls = zlib.compress(cloudpickle.dumps((_stacked(self.actions), self.events)), 1)
        seconds = self.reset_seconds + len(self.actions) * statistics.fmean(self.step_seconds or [0])
        has_reset = any(kind == RESET for events in self.events.values() for kind, _ in events)
        steps, trail = len(self.actions), np.array(self.trail, np.uint32).astype(_TRAIL).tobytes()
        self.stretches.append(
            ActionChunk(self.anchor, self.checksum_before, self.checksum, calls, steps, has_reset, seconds, trail)
        )
        if self.anchor is not None:
            self._forget_what_is_not_needed(self.anchor)

    def _go_on_in_a_new_stretch(self) -> None:
        steps = len(self.actions)
        if self.anchor is None:
            for stretch in reversed(self.stretches):
                steps += stretch.steps
                if stretch.anchor is not None:
                    break
        if steps >= LONGEST_SPAN:
            self.changes.forget_generators()
            self._anchor_at(*self._take_anchor())
        else:
            self._close_stretch()
            self._open_stretch(None)

    def _take_anchor(self) -> tuple[Snapshot, float]:
        started = time.perf_counter()
        return self.snapshots.take(self.outside), time.perf_counter() - started

    def _anchor_at(self, anchor: Snapshot, cost: float) -> None:
        self._close_stretch()
        self._open_stretch(anchor)
        pause = max(LEAST_SECONDS_BETWEEN_ANCHORS, self.n_envs * cost / SHARE_FOR_ANCHORS)
        # A check needs two anchors, so the second does not wait.
        self.next_anchor_time = time.perf_counter() + pause if anchored(self.stretches) else 0.0

    def _forget_what_is_not_needed(self, newest: Snapshot) -> None:
        anchors = anchored(self.stretches)
        if len(anchors) < 2:
            return
        *older, kept, _ = anchors
        for index in older:
            self.stretches[index].anchor = None
        seconds = self.n_envs * sum(stretch.seconds for stretch in self.stretches)
        size = self.n_envs * sum(len(stretch.calls) + len(stretch.trail) for stretch in self.stretches)
        if not self.is_from_the_start or seconds > _longest_replay(newest) or size > _MOST_BYTES:
            del self.stretches[:kept]
            self.is_from_the_start = False


def anchored(stretches: list[ActionChunk]) -> list[int]:
    """The positions of the stretches that start with an anchor."""
    return [index for index, stretch in enumerate(stretches) if stretch.anchor is not None]


def _longest_replay(snapshot: Snapshot) -> float:
    if snapshot.lost_a_memory:
        return math.inf
    if snapshot.is_whole and not snapshot.has_sets:
        return CHEAP_REPLAY_SECONDS
    return NEEDED_REPLAY_SECONDS


def _stacked(actions: list[Any]) -> Any:
    """The actions as one array, which is far smaller, if its rows are of the same type as they were."""
    if len(set(map(type, actions))) != 1:
        return actions
    first = actions[0]
    if type(first) is np.ndarray and first.ndim and len({(each.dtype, each.shape) for each in actions}) == 1:
        return np.array(actions)
    return np.array(actions, first.dtype) if isinstance(first, np.number) else actions


def _with_step(checksum: int, result: Any) -> int:
    observation, reward, terminated, truncated, _ = result
    outcome = _OUTCOME.pack(reward.item() if type(reward) is ndarray else reward, terminated, truncated)
    if type(observation) is ndarray and not observation.dtype.hasobject:
        return zlib.crc32(observation.tobytes() + outcome, checksum)  # The usual case, in one call.
    return zlib.crc32(outcome, _with_observation(checksum, observation))


def _with_observation(checksum: int, observation: Any) -> int:
    if type(observation) is np.ndarray and not observation.dtype.hasobject:
        return zlib.crc32(observation.tobytes(), checksum)
    if isinstance(observation, dict):
        observation = tuple(observation.values())
    if isinstance(observation, tuple):
        for part in observation:
            checksum = _with_observation(checksum, part)
        return checksum
    return zlib.crc32(repr(np.asarray(observation).tolist()).encode(), checksum)
