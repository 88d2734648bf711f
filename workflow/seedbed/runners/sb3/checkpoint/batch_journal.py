"""The journal of a batched env, which it takes for one env whose actions are arrays."""

import time
import zlib
from typing import Any

from numpy import ndarray

from seedbed.runners.sb3.checkpoint.journal import Journal, with_observation
from seedbed.runners.sb3.checkpoint.outside import Change, OutsideChanges

# A kind of event, as checkpoints hold it.
CALL = "call"
# A batch that ends no episode gets a keyframe after so many bytes of actions, which lets the journal drop older ones.
LONGEST_SPAN_BYTES = 4_000_000
# A batch resets its copies within its steps, so it is watched for draws from shared generators up to its first reset.
_MOST_FIRST_PROBES = 2000
_PROBES_AFTER_AN_END = 50


class BatchChanges(OutsideChanges):
    """Also repeats the calls that other code has made on the batch."""

    def call_event(self, *call: Any) -> Change:
        """A call that cannot be pickled is recorded without its arguments, so that a replay fails there."""
        return CALL, self.live.pickled(call) if self.live.can_pickle(call) else None

    def repeat(self, kind: str, change: Any) -> None:
        if kind != CALL:
            super().repeat(kind, change)
            return
        method, arguments, keywords = self.live.unpickled(change)
        *_, batch = self.layers.values()
        getattr(batch, method)(*arguments, **keywords)


class BatchJournal(Journal):
    """Has the methods of a `BatchAdapter` that change it. A keyframe follows a step that ended an episode."""

    changes: BatchChanges

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.changes.probes = _MOST_FIRST_PROBES
        self.has_just_ended = False
        self.span_bytes = 0
        self.keyframes_are_of_use = True

    def step(self, action: ndarray) -> Any:
        if self.has_just_ended or self.span_bytes >= LONGEST_SPAN_BYTES:
            self._start_a_span()
        result = super().step(action)
        self.span_bytes += action.nbytes
        if self.keyframes_are_of_use and time.perf_counter() >= self.next_keyframe_time:
            self.has_just_ended = result.terminated.any() or result.truncated.any()
        return result

    def with_step(self, checksum: int, result: Any) -> int:
        observations, rewards, terminated, truncated, _ = result
        outcomes = rewards.tobytes() + terminated.tobytes() + truncated.tobytes()
        return zlib.crc32(outcomes, with_observation(checksum, observations))

    def set_attr(self, *arguments: Any) -> None:
        self._called("set_attr", arguments, {})

    def call(self, /, *arguments: Any, **keywords: Any) -> list[Any]:
        return self._called("call", arguments, keywords)

    def _called(self, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Records the call itself, since what it changes may lie in another process."""
        call = self.changes.call_event(method, arguments, keywords)
        changes = self.changes.before_call()
        result = getattr(self.env, method)(*arguments, **keywords)
        self._add_events([*changes, *self.changes.after_call(), call])
        return result

    def _start_a_span(self) -> None:
        if self.has_just_ended:
            self.changes.probes = min(self.changes.probes, _PROBES_AFTER_AN_END)
        self.changes.forget_generators()
        keyframe, cost = self._take_keyframe()
        self._keyframe_at(keyframe, cost)
        self.keyframes_are_of_use = not keyframe.lost_a_memory
        self.has_just_ended = False
        self.span_bytes = 0
