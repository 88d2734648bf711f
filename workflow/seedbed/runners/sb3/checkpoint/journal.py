"""Records what an env was asked to do and a checksum of what it gave, so that a restore can be played and checked.

The record comes in chunks. Some start with a keyframe: a snapshot from just before a reset. The journal keeps the
last two keyframes, so a replay from the older passes the end of an episode. It keeps all chunks since the start of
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
from zlib import crc32

import cloudpickle
import numpy as np
from numpy import ndarray  # Python cannot cache a lookup in a module that has `__getattr__`, and each step has several.

from seedbed.runners.sb3.checkpoint import simulators
from seedbed.runners.sb3.checkpoint.outside import Change, OutsideChanges
from seedbed.runners.sb3.checkpoint.snapshots import Snapshot, Snapshots
from seedbed.runners.sb3.checkpoint.stable_names import as_stored, from_stored

RESET = "reset"
_STEPS_IN_A_CHUNK = 1000
# It divides the above, since only a timed step is sure to look whether its chunk is full.
_STEPS_PER_TIMED_STEP = 25
# An episode that is longer gets a keyframe in its middle.
LONGEST_SPAN = 50_000
LEAST_SECONDS_BETWEEN_KEYFRAMES = 0.5
# Of the time of training.
SHARE_FOR_KEYFRAMES = 0.01
# How long a replay of all of a run's envs from the start may take, if their snapshots are whole and if they are not.
CHEAP_REPLAY_SECONDS = 5.0
NEEDED_REPLAY_SECONDS = 600.0
_MOST_BYTES = 500_000_000

_STEP_CHECKSUM = np.dtype("<u2")
_pack_outcome = struct.Struct("d??").pack


@dataclass
class ActionChunk:
    """Up to a thousand of an env's steps. Checkpoints hold its fields by name."""

    keyframe: Snapshot | None
    checksum_before: int
    checksum_after: int
    # The actions, and the events that came before the action at each position, pickled and compressed.
    calls: bytes
    steps: int
    has_reset: bool
    seconds: float
    # The low 16 bits of the checksum after each step and reset, so that a replay stops at its first difference.
    step_checksums: bytes = b""

    def __getstate__(self) -> dict[str, Any]:
        return as_stored(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(from_stored(state))


class Journal:
    """Steps and resets an env, and records that. Make it as training starts."""

    def __init__(self, snapshots: Snapshots, outside: Mapping[str, Any], changes: OutsideChanges, n_envs: int) -> None:
        self.env = list(snapshots.objects.layers().values())[-1]
        self.snapshots = snapshots
        self.outside = outside
        self.changes = changes
        self.n_envs = n_envs
        self.checksum = 0
        self.chunks: list[ActionChunk] = []
        # Whether the chunks reach back to the start of training.
        self.is_from_the_start = True
        # An env that is sure to replay from the start needs no keyframe while that is cheap.
        self.next_keyframe_time = math.inf if changes.is_self_contained else 0.0
        self._open_chunk(None)

    def step(self, action: Any) -> Any:
        # The env may change the array that it is given.
        recorded = action.copy() if type(action) is ndarray else action
        if len(self.actions) % _STEPS_PER_TIMED_STEP and not self.changes.is_active:
            result = self.env.step(action)
        else:
            result = self._watched_step(action)
        self.actions.append(recorded)
        self.checksum = checksum = self.with_step(self.checksum, result)
        self.step_checksums.append(checksum)
        return result

    def with_step(self, checksum: int, result: Any) -> int:
        """The checksum after a step that gave this result."""
        observation, reward, terminated, truncated, _ = result
        outcome = _pack_outcome(reward.item() if type(reward) is ndarray else reward, terminated, truncated)
        if type(observation) is ndarray and not observation.dtype.hasobject:
            return crc32(observation.tobytes() + outcome, checksum)  # The usual case, in one call.
        return crc32(outcome, with_observation(checksum, observation))

    def _watched_step(self, action: Any) -> Any:
        if len(self.actions) >= _STEPS_IN_A_CHUNK:
            self._go_on_in_a_new_chunk()
        is_watched = self.changes.is_active
        if is_watched:
            self._add_events(self.changes.before_call())
        started = time.perf_counter()
        result = self.env.step(action)
        if len(self.actions) % _STEPS_PER_TIMED_STEP == 0:
            self.step_seconds.append(time.perf_counter() - started)
        if is_watched:
            self._add_events(self.changes.after_call())
        return result

    def reset(self, **arguments: Any) -> Any:
        keyframe = None
        if time.perf_counter() >= self.next_keyframe_time:
            keyframe, cost = self._take_keyframe()
            frames = simulators.frames_played(self.snapshots.objects.simulators())
            self.changes.forget_generators()
        changes = self.changes.before_call() if self.changes.is_active else []
        started = time.perf_counter()
        result = self.env.reset(**arguments)
        self.reset_seconds += time.perf_counter() - started
        if self.changes.is_active:
            changes += self.changes.after_call()
        # An Atari wrapper's reset after a lost life goes on with the game, whose screen no snapshot holds.
        if keyframe is not None and simulators.frames_played(self.snapshots.objects.simulators()) <= frames:
            self._keyframe_at(keyframe, cost)
        self._add_events([*changes, (RESET, arguments)])
        self.checksum = with_observation(self.checksum, result[0])
        self.step_checksums.append(self.checksum)
        return result

    def closed_chunks(self) -> list[ActionChunk]:
        """All that is recorded up to now."""
        self._add_events(self.changes.changed_attributes())
        self._close_chunk()
        self._open_chunk(None)
        return self.chunks

    def replay(self, chunks: list[ActionChunk]) -> bool:
        """Repeats the calls on the env as it is, for as long as it gives the same. Says whether it always did."""
        for chunk in chunks:
            checksum = chunk.checksum_before
            step_checksums = iter(np.frombuffer(chunk.step_checksums, _STEP_CHECKSUM).tolist())
            for checksum in self._repeat_calls(chunk):
                if next(step_checksums, None) not in (checksum & 0xFFFF, None):
                    return False
            if checksum != chunk.checksum_after:
                return False
        return True

    def _repeat_calls(self, chunk: ActionChunk) -> Iterator[int]:
        """Yields the checksum after each step and reset."""
        checksum = chunk.checksum_before
        actions, events = pickle.loads(zlib.decompress(chunk.calls))
        for position in range(len(actions) + 1):
            for kind, event in events.get(position, ()):
                if kind == RESET:
                    checksum = with_observation(checksum, self.env.reset(**event)[0])
                    yield checksum
                else:
                    self.changes.repeat(kind, event)
            if position < len(actions):
                checksum = self.with_step(checksum, self.env.step(actions[position]))
                yield checksum

    def resume_from(self, chunks: list[ActionChunk], is_from_the_start: bool, checksum: int) -> None:
        """Continues a restored record. With no chunks, the record starts here."""
        self.chunks = chunks
        self.is_from_the_start = is_from_the_start
        self.checksum = checksum
        self.next_keyframe_time = 0.0
        self.changes.reset_baseline()
        self._open_chunk(None if chunks else self._take_keyframe()[0])

    def _add_events(self, events: list[Change]) -> None:
        if events:
            self.events.setdefault(len(self.actions), []).extend(events)

    def _open_chunk(self, keyframe: Snapshot | None) -> None:
        self.keyframe = keyframe
        self.checksum_before = self.checksum
        self.actions: list[Any] = []
        self.step_checksums: list[int] = []
        self.events: dict[int, list[Change]] = {}
        self.step_seconds: list[float] = []
        self.reset_seconds = 0.0

    def _close_chunk(self) -> None:
        calls = zlib.compress(cloudpickle.dumps((_stacked(self.actions), self.events)), 1)
        seconds = self.reset_seconds + len(self.actions) * statistics.fmean(self.step_seconds or [0])
        has_reset = any(kind == RESET for events in self.events.values() for kind, _ in events)
        steps, step_checksums = (
            len(self.actions),
            np.array(self.step_checksums, np.uint32).astype(_STEP_CHECKSUM).tobytes(),
        )
        self.chunks.append(
            ActionChunk(
                self.keyframe, self.checksum_before, self.checksum, calls, steps, has_reset, seconds, step_checksums
            )
        )
        if self.keyframe is not None:
            self._forget_what_is_not_needed(self.keyframe)
        elif self.next_keyframe_time == math.inf and self._replay_seconds() > CHEAP_REPLAY_SECONDS:
            self.next_keyframe_time = 0.0

    def _go_on_in_a_new_chunk(self) -> None:
        steps = len(self.actions)
        if self.keyframe is None:
            for chunk in reversed(self.chunks):
                steps += chunk.steps
                if chunk.keyframe is not None:
                    break
        if steps >= LONGEST_SPAN:
            self.changes.forget_generators()
            self._keyframe_at(*self._take_keyframe())
        else:
            self._close_chunk()
            self._open_chunk(None)

    def _take_keyframe(self) -> tuple[Snapshot, float]:
        started = time.perf_counter()
        return self.snapshots.take(self.outside), time.perf_counter() - started

    def _keyframe_at(self, keyframe: Snapshot, cost: float) -> None:
        self._close_chunk()
        self._open_chunk(keyframe)
        pause = max(LEAST_SECONDS_BETWEEN_KEYFRAMES, self.n_envs * cost / SHARE_FOR_KEYFRAMES)
        # A check needs two keyframes, so the second does not wait.
        self.next_keyframe_time = time.perf_counter() + pause if with_keyframe(self.chunks) else 0.0

    def _forget_what_is_not_needed(self, newest: Snapshot) -> None:
        keyframes = with_keyframe(self.chunks)
        if len(keyframes) < 2:
            return
        *older, kept, _ = keyframes
        for index in older:
            self.chunks[index].keyframe = None
        size = self.n_envs * sum(len(chunk.calls) + len(chunk.step_checksums) for chunk in self.chunks)
        if not self.is_from_the_start or self._replay_seconds() > _longest_replay(newest) or size > _MOST_BYTES:
            del self.chunks[:kept]
            self.is_from_the_start = False

    def _replay_seconds(self) -> float:
        return self.n_envs * sum(chunk.seconds for chunk in self.chunks)


def with_keyframe(chunks: list[ActionChunk]) -> list[int]:
    """The positions of the chunks that start with a keyframe."""
    return [index for index, chunk in enumerate(chunks) if chunk.keyframe is not None]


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


def with_observation(checksum: int, observation: Any) -> int:
    if type(observation) is ndarray and not observation.dtype.hasobject:
        return crc32(observation.tobytes(), checksum)
    if isinstance(observation, dict):
        observation = tuple(observation.values())
    if isinstance(observation, tuple):
        for part in observation:
            checksum = with_observation(checksum, part)
        return checksum
    return crc32(repr(np.asarray(observation).tolist()).encode(), checksum)
