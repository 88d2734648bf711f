"""The process that follows a run's logs while it trains, and passes them on to one tracker."""

import signal
import time

from seedbed.config.spec import Call, split_call
from seedbed.console import warn
from seedbed.logs.segments import read_segments
from seedbed.process.descendants import die_with_parent
from seedbed.status import Status
from seedbed.store.run import StoredRun
from seedbed.store.tracking import TrackedRun
from seedbed.trackers.rows import rows_of
from seedbed.trackers.tracker import Tracker, cause_of, connect

_SECONDS_BETWEEN_POLLS = 2.0
_SECONDS_AFTER_A_FAILURE = 30.0
# Each poll reads all the logs, so polls grow rarer as those grow.
_MOST_SHARE_OF_A_CORE = 0.02
# Every logging step has it.
_CLOCK_TAG = "time/train_seconds"


def follow(run: StoredRun, tracker: Call) -> None:
    """Feeds the tracker until the trainer sends SIGTERM or dies."""
    die_with_parent()
    _Follower(run, tracker).follow()


class _Follower:
    def __init__(self, run: StoredRun, call: Call) -> None:
        self._run = run
        self._call = call
        self._tracked = TrackedRun.in_training(run)
        self._is_told_to_stop = False

    def follow(self) -> None:
        has_warned = False
        while not self._is_told_to_stop:
            try:
                tracker = connect(self._call)
                if tracker.is_online:
                    self._feed(tracker)
                return
            except Exception as error:
                if not has_warned:
                    warn(
                        f"{self._tracked.name}: {split_call(self._call)[0]} failed ({cause_of(error, self._call)}). "
                        "Training goes on, and the tracker gets what it has missed once it works."
                    )
                has_warned = True
                self._sleep(_SECONDS_AFTER_A_FAILURE)

    def _feed(self, tracker: Tracker) -> None:
        # Until now SIGTERM ends this process at once, so that a short run does not wait for the client to load.
        signal.signal(signal.SIGTERM, self._record_stop)
        tracker.open(self._tracked)
        self._sent_through = -1
        while not self._is_told_to_stop:
            started = time.process_time()
            self._send_new_points(tracker)
            self._sleep(max(_SECONDS_BETWEEN_POLLS, (time.process_time() - started) / _MOST_SHARE_OF_A_CORE))
        self._send_new_points(tracker)
        result = self._run.result()
        tracker.close(result.status if result else Status.PAUSED, self._sent_through, final={})

    def _send_new_points(self, tracker: Tracker) -> None:
        result = self._run.result()
        points, _, _ = read_segments(self._run.segments, result.logs if result else self._run.logs_so_far())
        is_new = points.step > self._sent_through
        if result is None:
            # The latest logging step may get more tags, and W&B cannot add to a step that it has.
            logging_steps, _ = points.series(_CLOCK_TAG)
            latest = logging_steps.max(initial=0)
            is_new &= points.step <= logging_steps[logging_steps < latest].max(initial=-1)
        if rows := rows_of(points.take(is_new)):
            tracker.add(rows)
            self._sent_through = rows[-1].step

    def _record_stop(self, *_: object) -> None:
        self._is_told_to_stop = True

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not self._is_told_to_stop and time.monotonic() < until:
            time.sleep(0.1)
