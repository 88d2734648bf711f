"""Judges how a start of a script has ended."""

import errno
import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path

from seedbed.failures import FailedError, GiveUpError, describe_exit
from seedbed.runners.command.logs import StoredLogs
from seedbed.runners.command.spec import CommandSpec
from seedbed.runners.command.stopping import TIME_LIMIT
from seedbed.store.run import PausedError

# How far a run's last step may lie from its budget, as a share of that.
_TOLERANCE = 0.1
_KILLS = (-signal.SIGINT, -signal.SIGTERM, -signal.SIGKILL)
# The last line of a Python traceback, or of argparse's complaint.
_ERROR_LINE = re.compile(r"^(?:[\w.]*(?:Error|Exception)|\S+: error): .{1,150}", re.MULTILINE)
_MOST_LINES_SHOWN = 20
_MOST_BYTES_SHOWN = 8000


@dataclass(frozen=True)
class Ending:
    """What a start has come to."""

    spec: CommandSpec
    # A negative one is a signal's number.
    exit_code: int
    # Why the script was asked to stop, if it was.
    reason: str | None
    logs: StoredLogs
    # The last lines that it printed.
    output: str
    # The step that the run had reached before.
    first_step: int
    # Why its logs cannot be read, if so.
    log_fault: str | None

    @property
    def steps(self) -> int:
        return self.logs.so_far.steps

    @property
    def was_killed(self) -> bool:
        return self.exit_code in _KILLS

    @property
    def is_short(self) -> bool:
        return self.steps < (1 - _TOLERANCE) * self._budget

    @property
    def is_past_budget(self) -> bool:
        return 0 < (1 + _TOLERANCE) * self._budget < self.steps

    @property
    def has_trained_again(self) -> bool:
        """Whether a resumed script has taken its whole budget anew. `on_restart` says that it is known to."""
        is_whole = self.steps - self.first_step >= (1 - _TOLERANCE) * self._budget
        return self.first_step > 0 and is_whole and self.is_past_budget and "on_restart" not in self.spec.logs

    @property
    def _budget(self) -> int:
        """0 where the logs count something else than env steps, such as iterations, and so cannot be held to it."""
        return 0 if self.logs.foreign.counter else self.spec.steps or 0

    def pause(self, resumes: bool, farthest: int) -> PausedError | FailedError:
        """What to raise for a script that was asked to stop.

        :param farthest: the step that earlier jobs had reached at their time limits.
        """
        at = f"at step {self.steps:,}"
        if self.reason == TIME_LIMIT and not resumes:
            return GiveUpError(
                f"the time limit came {at} of {self.spec.steps:,}, and its script cannot resume. "
                "Raise `resources.runtime`, or set `resume` if the script can go on from a checkpoint",
                is_transient=True,
            )
        if self.reason == TIME_LIMIT and self.log_fault:
            return FailedError(f"the time limit came, and its logs cannot be read: {self.log_fault}", is_transient=True)
        if self.reason == TIME_LIMIT and self.steps <= farthest:
            return FailedError(
                f"the time limit came {at}, which is no farther than in an earlier job. Check that its script "
                "saves checkpoints and goes on from them, or raise `resources.runtime`",
                is_transient=True,
            )
        if self.reason == TIME_LIMIT and self.is_past_budget:
            return GiveUpError(
                f"the time limit came {at}, well past its budget of {self.spec.steps:,}. "
                "Have its script count the steps before its checkpoint, or raise `resources.runtime`",
                is_transient=True,
            )
        if not resumes:
            return PausedError(f"stopped {at} ({self.reason}); without `resume`, the same command starts it afresh.")
        return PausedError(f"paused {at} ({self.reason}); the same command carries on.")

    def crash(self, memory_kills_before: int | None) -> str:
        """The cause of a failure whose exit code is not 0."""
        if self.exit_code > 0:
            errors = _ERROR_LINE.findall(self.output)
            return ": ".join([f"its script exited with code {self.exit_code}", *errors[-1:]])
        return f"its script {describe_exit(self.exit_code, memory_kills_before)}"

    def shortfall(self, needs_score: bool) -> str | None:
        """Why a script that has exited with 0 has not finished, if it has not."""
        if self.log_fault:
            return f"its script exited with 0, but its logs cannot be read: {self.log_fault}"
        missing, has_no_score = [], needs_score and self.logs.why_no_score
        if self.is_short and (self.steps or not has_no_score):
            missing.append(
                f"its logs reach only step {self.steps:,} of {self.spec.steps:,} (if it did train to the end, have it "
                "log more often, or set `step_column` or `steps_per` under `logs`)"
            )
        elif self.has_trained_again:
            missing.append(
                f"it trained its whole budget again after it resumed, up to step {self.steps:,}. Have it count the "
                "steps before its checkpoint, or remove `resume`. The same command starts it afresh"
            )
        elif self.is_past_budget and "steps" not in self.spec.placeholders:
            missing.append(
                f"it trained {self.steps:,} steps on a budget of {self.spec.steps:,}. Give it `{{steps}}`, or set "
                "`steps` to what it trains"
            )
        if needs_score and self.logs.why_no_score:
            missing.append(f"it has no score: {self.logs.why_no_score.rstrip('.')}")
        return f"its script exited with 0, but {', and '.join(missing)}" if missing else None

    def last_lines(self, folder: Path) -> list[str]:
        """Of its output, indented, with paths that start at its folder."""
        output = self.output.replace(f"{folder}/", "")
        lines = [f"  {line}" for line in output.splitlines()[-_MOST_LINES_SHOWN:]]
        if os.strerror(errno.EROFS) in output:
            lines.append("Your project's large files and crowded folders are read-only for it. Move old outputs away.")
        return lines

    def details(self, log: Path, folder: Path) -> str:
        """What follows the cause of a failure."""
        lines = self.last_lines(folder)
        title = f"Its last output, from {os.path.relpath(log)}:" if lines else "It printed nothing."
        return "\n".join([title, *lines, f"Its files are in {os.path.relpath(folder)}"])


def last_output(log: Path, offset: int, label: str) -> str:
    """The end of what a script has added to a run's log from `offset` on, without the job's own lines."""
    with log.open("rb") as file:
        file.seek(max(offset, log.stat().st_size - _MOST_BYTES_SHOWN))
        lines = file.read().decode(errors="replace").splitlines()
    return "\n".join(line for line in lines if line.strip() and not line.startswith(f"{label}: "))
