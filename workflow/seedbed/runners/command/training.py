"""One job's turn at a script: starts it, follows it, and stores what it came to."""

import math
import os
import shutil
import time
import uuid
from pathlib import Path

from msgspec.structs import replace

from seedbed import stacks, watchdog
from seedbed.errors import UserError
from seedbed.failures import FailedError, GiveUpError, memory_kills
from seedbed.logs.foreign import ForeignLogs
from seedbed.logs.segments import read_segments
from seedbed.process.script import script_thread_variables
from seedbed.runners.command import seedbed_run
from seedbed.runners.command.divergence import sign_of_divergence
from seedbed.runners.command.endings import Ending, last_output
from seedbed.runners.command.folder import WorkingFolder
from seedbed.runners.command.logs import LoggedSoFar, ScriptLogs, StoredLogs
from seedbed.runners.command.process import Launch, ScriptProcess, end_orphans
from seedbed.runners.command.repeats import first_seed_with
from seedbed.runners.command.rereading import Trained, leave_for_rereading, take_for_rereading
from seedbed.runners.command.spec import CommandSpec
from seedbed.runners.command.starts import Starts, checkpoints_of
from seedbed.runners.command.stopping import TIME_LIMIT, Stopper
from seedbed.runners.command.words import open_command_line
from seedbed.runners.interface import TrainingJob
from seedbed.runners.interrupts import Interrupts
from seedbed.runners.progress import ProgressReporter
from seedbed.stats.runs.measuring import Measurement
from seedbed.status import Status, StopReason
from seedbed.store import provenance
from seedbed.store.result import RunResult
from seedbed.store.run import LOG, PausedError
from seedbed.store.state import ResumePoint, StoppedTrial

_SECONDS_BETWEEN_POLLS = 0.2
# A scheduler signals a job's processes one after another.
_SECONDS_TO_BE_SIGNALLED_TOO = 1.0
# In a run's folder: the last checkpoint that its script could not load.
_UNREADABLE = "unreadable-checkpoint"
_CUT = "the search's cut"


def train(job: TrainingJob) -> None:
    stacks.drop_own_stack()  # It would not show where the script hangs.
    interrupts = Interrupts(job.deadline)
    with interrupts.catching_signals():
        ScriptJob(job, Stopper(interrupts)).train()


class ScriptJob:
    def __init__(self, job: TrainingJob, stopper: Stopper) -> None:
        self.job = job
        self.run = job.run
        self.spec = CommandSpec.of(job.run.spec())
        self.stopper = stopper
        self.folder = WorkingFolder(job)
        self.progress = ProgressReporter(job.run)
        self.log = job.run.folder / LOG
        self.starts = job.run.read(Starts) or Starts()
        # Where the run stood before this job, and the monotonic time up to which `starts` has counted its seconds.
        self.first_step = job.run.resume_step()
        self.timed_until = 0.0
        self.git = provenance.git_state()
        self.memory_kills_before = memory_kills()

    def train(self) -> None:
        if self.starts.mark:
            end_orphans(self.starts.mark)
        if (trained := take_for_rereading(self.run)) and self._finishes_by_rereading(trained):
            return
        ending = self.start()
        checkpoints = self._checkpoints() if self._could_not_resume(ending) else []
        if checkpoints and self.starts.may_have_cut_short(checkpoints[0]):
            ending = self._start_without(checkpoints[0])
        self.conclude(ending)

    def _finishes_by_rereading(self, trained: Trained) -> bool:
        self.folder = WorkingFolder(self.job)  # The files have only just come.
        self.folder.prepare(keeps_written=True)
        ending = self._ending(0, None, ScriptLogs(self.run, self.folder), output="")
        if self._shortfall(ending):
            return False
        self.progress.say("has trained already, and its logs can now be read")
        self._finish(ending, trained, self._sign_of_divergence(ending))
        return True

    # What a start goes on from.

    def _has_helpers_checkpoint(self) -> bool:
        return (self.folder.path / seedbed_run.CHECKPOINT_FILE).exists()

    def _resumes(self) -> bool:
        """A script that saves with the helper needs no `resume`."""
        return self.spec.capabilities.pauses or self._has_helpers_checkpoint()

    def _can_resume(self) -> bool:
        if not self.starts.count or not self._resumes() or self.run.read(StoppedTrial):
            return False
        if self.spec.checkpoints:
            self.folder.prepare(keeps_written=True)
            return bool(self._checkpoints())
        # Words such as `--resume` may fail where there is nothing to go on from.
        return not self.spec.resume or self._has_helpers_checkpoint() or self.run.resume_step() > 0

    def _checkpoints(self) -> list[Path]:
        return checkpoints_of(self.spec, self.folder.written(), self.folder.path)

    def _could_not_resume(self, ending: Ending) -> bool:
        has_crashed = ending.exit_code != 0 and not ending.reason and not ending.was_killed
        return has_crashed and self.starts.count > 1 and ending.steps <= self.first_step

    def _start_without(self, checkpoint: Path) -> Ending:
        self.progress.say(f"could not resume from {checkpoint.name}, which may be cut short, so it is set aside")
        aside = self.run.folder / _UNREADABLE
        shutil.rmtree(aside, ignore_errors=True)
        aside.mkdir()
        moved = checkpoint.rename(aside / checkpoint.name)
        ending = self.start()
        if self._could_not_resume(ending) and not checkpoint.exists():  # The fault lies elsewhere.
            moved.rename(checkpoint)
        return ending

    # One start.

    def start(self) -> Ending:
        """Runs the script once, until it ends or is stopped."""
        is_resuming = self._can_resume()
        if not is_resuming:
            self._remember(Starts(farthest=self.starts.farthest))
            self.run.remove(ResumePoint, StoppedTrial)
            self.first_step = 0
        variables = self._variables() | self.folder.prepare(keeps_written=is_resuming)
        logs = ScriptLogs(self.run, self.folder)
        self.progress.say(f"resumed after step {self.first_step:,}" if is_resuming else "started")
        self.log.touch()
        offset = self.log.stat().st_size
        checkpoint = next(iter(self._checkpoints()), None)
        with open_command_line(self.spec, self.folder.path, is_resuming, checkpoint) as words:
            folder = self.folder
            launch = Launch(
                folder.localised(words), folder.path, variables, self.log, uuid.uuid4().hex, folder.protect()
            )
            exit_code, reason = self._follow(launch, logs)
        self.folder.confirm()
        ending = self._ending(exit_code, reason, logs, last_output(self.log, offset, self.progress.label))
        self._report(ending.logs.so_far)
        return ending

    def _ending(self, exit_code: int, reason: str | None, logs: ScriptLogs, output: str) -> Ending:
        try:
            stored, fault = logs.store(was_stopped=bool(reason or exit_code)), None
        except UserError as error:
            stored = StoredLogs(logs.poll(), {}, "", [], ForeignLogs(), [], Measurement())
            fault = str(error).rstrip(".")
        return Ending(self.spec, exit_code, reason, stored, output, self.first_step, fault)

    def _variables(self) -> dict[str, str]:
        options = self.run.options()
        threads = options.resources.get("cpus_per_task") or options.resources.get("threads") or 1
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SEEDBED_")}
        own = {
            "SEEDBED_RUN_DIR": str(self.folder.path),
            "SEEDBED_CHECKPOINT_SECONDS": str(60 * options.every_minutes),
        }
        if math.isfinite(self.stopper.pause_at):
            own["SEEDBED_PAUSE_AT"] = str(self.stopper.pause_at)
        # A kill would lose buffered output, which would also come after the error that followed it.
        return {"PYTHONUNBUFFERED": "1"} | inherited | script_thread_variables(int(threads)) | own

    def _follow(self, launch: Launch, logs: ScriptLogs) -> tuple[int, str | None]:
        """Runs the script to its end. Returns its exit code, and the reason if it was asked to stop."""
        earlier_cut = self.starts.cut_off_at
        self._remember(replace(self.starts, count=self.starts.count + 1, mark=launch.mark))
        self.timed_until = time.monotonic()
        self.progress.start(self.first_step)
        watchdog.ping(watchdog.Activity.RUNNING_SCRIPT)
        reason, last_seen = None, None
        with ScriptProcess(launch) as script:
            while not script.has_ended(_SECONDS_BETWEEN_POLLS):
                if reason := self.stopper.reason():
                    self.stopper.stop(script, self._resumes())
                elif self.job.cut_at and logs.is_complete_to(self.job.cut_at):
                    reason = _CUT
                    self.stopper.stop(script, False)
                elif time.monotonic() >= self.progress.next_update:
                    self._count_time(cut_off_at=time.time())
                    self.folder.poll()
                    so_far = logs.poll()
                    self._report(so_far)
                    if so_far != last_seen:
                        last_seen = so_far
                        watchdog.ping(watchdog.Activity.RUNNING_SCRIPT)
        watchdog.ping(watchdog.Activity.OTHER)
        exit_code = script.exit_code
        assert exit_code is not None
        self.starts = replace(self.starts, mark=None)
        self._count_time(cut_off_at=time.time() if exit_code < 0 or (reason and exit_code) else earlier_cut)
        if exit_code < 0 and not reason:
            time.sleep(_SECONDS_TO_BE_SIGNALLED_TOO)
        if exit_code == seedbed_run.PAUSED and self._has_helpers_checkpoint():
            reason = TIME_LIMIT if time.time() >= self.stopper.pause_at else "SIGINT"
        return exit_code, self.stopper.signal() or reason

    def _remember(self, starts: Starts) -> None:
        self.starts = starts
        self.run.write(starts)

    def _count_time(self, cut_off_at: float | None) -> None:
        now = time.monotonic()
        seconds = self.starts.seconds + now - self.timed_until
        self.timed_until = now
        self._remember(replace(self.starts, seconds=seconds, cut_off_at=cut_off_at))

    def _report(self, so_far: LoggedSoFar) -> None:
        if self._resumes() and so_far.steps:
            self.run.write(ResumePoint(so_far.steps))
        self.progress.update(so_far.steps, so_far.latest_return, self.starts.seconds)

    # Its end.

    def conclude(self, ending: Ending) -> None:
        """Finishes the run, or raises why it has not finished."""
        if self.job.cut_at and self._has_served_the_search(ending, self.job.cut_at):
            self.run.write(StoppedTrial(self.job.cut_at), durable=True)
            raise PausedError(f"stopped at {_CUT}")
        if ending.reason:
            error = ending.pause(self._resumes(), self.starts.farthest)
            if ending.reason == TIME_LIMIT:
                self._remember(replace(self.starts, farthest=max(ending.steps, self.starts.farthest)))
            raise error
        details = ending.details(self.log, self.folder.path)
        trained = Trained(self.starts, self.folder.versions(), provenance.hardware(), self.git)
        if sign := self._sign_of_divergence(ending):
            self._finish(ending, trained, sign)
        elif ending.exit_code:
            if self._could_not_resume(ending):
                details += f"\nIf it cannot resume, delete {os.path.relpath(self.run.folder)} to start afresh."
            raise FailedError(ending.crash(self.memory_kills_before), details, ending.was_killed)
        elif shortfall := self._shortfall(ending):
            self.run.remove(Starts, ResumePoint)
            if not ending.has_trained_again:
                leave_for_rereading(self.run, trained)
            raise GiveUpError(shortfall, details)
        else:
            self._finish(ending, trained)

    def _shortfall(self, ending: Ending) -> str | None:
        """Why a script that has exited with 0 has not finished, if it has not."""
        if shortfall := ending.shortfall(self._needs_score()):
            return shortfall
        returns = ending.logs.digest_of_returns
        if returns and (first := first_seed_with(returns, self.run)) != self.spec.seed:
            return (
                f"its script logged the very returns of seed {first}, so it does not use its seed. "
                "Have it seed its generators and its env from `{seed}`, or set `seeds: 1`"
            )
        return None

    def _needs_score(self) -> bool:
        """Not if Seedbed plays its policy, nor in a training that only repeats a run."""
        options = self.run.options()
        return options.stop_at_step is None and not any(request.player for request in options.evaluations)

    def _has_served_the_search(self, ending: Ending, cut_at: int) -> bool:
        """A failure after the cut counts as a stop there, since a slower script would have been stopped before it."""
        if ending.reason or ending.was_killed:
            return ending.reason == _CUT
        return ending.steps > cut_at and bool(ending.exit_code or ending.shortfall(needs_score=True))

    def _sign_of_divergence(self, ending: Ending) -> str | None:
        if ending.was_killed or ending.log_fault or not ending.steps:
            return None
        points, _, _ = read_segments(self.run.segments, ending.logs.sizes)
        return sign_of_divergence(points, ending.output, is_complete=not ending.exit_code and not ending.is_short)

    def _finish(self, ending: Ending, trained: Trained, divergence: str | None = None) -> None:
        stored, starts = ending.logs, trained.starts
        warnings = [f"Training diverged by step {ending.steps}: {divergence}."] if divergence else []
        result = RunResult(
            status=Status.DIVERGED if divergence else Status.FINISHED,
            stop_reason=StopReason.DIVERGED if divergence else StopReason.STEPS,
            steps=ending.steps,
            seconds=round(starts.seconds, 3),
            segments=starts.count,
            # Only `seedbed verify` can tell whether a script's resume has restored all of its state.
            exact=True if starts.count == 1 else None,
            digest=stored.digest,
            versions=trained.versions,
            files=self.folder.finish(),
            warnings=stored.warnings + warnings,
            git=trained.git,
            hardware=trained.hardware,
            latest_return=stored.so_far.latest_return,
            logs=stored.sizes,
            foreign_logs=stored.foreign,
        )
        self.run.finish(result)
