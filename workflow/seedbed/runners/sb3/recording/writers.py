"""The `writers` of a run while it trains. None of them can change the run or end it."""

import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pkgutil import resolve_name

from seedbed.config.schema.trackers import own_writers, trackers_among
from seedbed.console import warn
from seedbed.errors import UserError
from seedbed.process.calls import in_background
from seedbed.runners.own_writer import OwnWriter
from seedbed.runners.sb3.randomness import own_generators
from seedbed.runners.stats import Summary
from seedbed.store.run import StoredRun
from seedbed.store.tracking import TrackedRun, record_missed_by_others
from seedbed.usercode.importer import project_folder

# What a tracker has not got by then is sent with the final metrics, or after the resume.
_SECONDS_FOR_LAST_POINTS = 5.0


class LiveWriters:
    """Calls the user's writers, and starts a process for each built-in tracker.

    That process follows the run's logs. So a tracker's client shares no generators, threads or imports with the
    trainer, and the trainer never waits for it.
    """

    def __init__(self, run: StoredRun, resumed_at: int | None) -> None:
        self._own: list[OwnWriter] = []
        self._followers: list[subprocess.Popen[bytes]] = []
        record_missed_by_others(run, 0 if resumed_at is None else resumed_at + 1)
        writers = run.options().writers
        if not writers:
            return
        self._run = TrackedRun.in_training(run)
        self._own = [OwnWriter(call, self._run, run.folder.parent) for call in own_writers(writers)]
        with own_generators(self._run.seed):
            for writer in list(self._own):
                self._start(writer, resumed_at)
        for tracker in trackers_among(writers):
            follow = resolve_name("seedbed.trackers.follow:follow")  # By name, since trackers lie above runners.
            self._followers.append(in_background(partial(follow, run, tracker), project_folder()))

    @property
    def wants_values(self) -> bool:
        return bool(self._own)

    def write(self, step: int, values: Mapping[str, Summary | str]) -> None:
        # Writers are no part of the fingerprint, so they must not be able to change the run.
        with own_generators(step):
            for writer in list(self._own):
                try:
                    writer.write(step, values)
                except Exception as error:
                    self._drop(writer, step, error)

    def close(self) -> None:
        """Call it when the run's logs are closed, so that the trackers find them whole."""
        self._end_followers()
        for writer in self._own:
            try:
                writer.close()
            except Exception as error:
                self._warn(writer, error, "If it has lost values, `seedbed push --again` sends the whole run.")

    def _start(self, writer: OwnWriter, resumed_at: int | None) -> None:
        first_step = 0 if resumed_at is None else resumed_at + 1
        writer.record_seen_from(first_step)
        try:
            writer.build()
            writer.start(resumed_at or 0, final={})
        except UserError:  # A mistake in the config.
            writer.record_missed_from(first_step)
            raise
        except Exception as error:
            self._drop(writer, first_step, error)

    def _drop(self, writer: OwnWriter, step: int, error: Exception) -> None:
        self._own.remove(writer)
        writer.record_missed_from(step)
        self._warn(writer, error, f"Training goes on without it. `seedbed push` sends it the steps from {step:,} on.")
        with suppress(Exception):
            writer.close()

    def _warn(self, writer: OwnWriter, error: Exception, hint: str) -> None:
        warn(f"{self._run.name}: the writer {writer.name} failed ({type(error).__name__}: {error}). {hint}")

    def _end_followers(self) -> None:
        deadline = time.monotonic() + _SECONDS_FOR_LAST_POINTS
        for follower in self._followers:
            follower.terminate()  # It sends what is left, and ends.
        for follower in self._followers:
            with suppress(subprocess.TimeoutExpired):
                follower.wait(deadline - time.monotonic())
            follower.kill()
            follower.wait()
