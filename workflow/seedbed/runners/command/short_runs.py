"""`seedbed try` for a script: short runs with two seeds, by the loop of a real one."""

import math
import time
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from functools import partial
from io import StringIO

import numpy as np

from seedbed.config.spec import RunSpec
from seedbed.errors import truncated_list
from seedbed.failures import FailedError
from seedbed.logs.points import Points
from seedbed.logs.segments import read_segments
from seedbed.process.calls import in_fork
from seedbed.runners.command.endings import Ending
from seedbed.runners.command.folder import WorkingFolder
from seedbed.runners.command.spec import FILES, CommandSpec
from seedbed.runners.command.stopping import Stopper
from seedbed.runners.command.timings import is_a_timing
from seedbed.runners.command.training import ScriptJob
from seedbed.runners.command.words import open_command_line, shown_line
from seedbed.runners.interface import TrainingJob
from seedbed.runners.interrupts import Interrupts
from seedbed.runners.meters import PeakMemory
from seedbed.runners.registry import policy_runner_for
from seedbed.runners.smoke_test import CostEstimate
from seedbed.store.guard import InputGuard
from seedbed.store.run import StoredRun
from seedbed.store.state import LiveProgress

_SECONDS_OF_TRAINING = 6.0
_MOST_SECONDS = 60.0
_LEAST_SECONDS_FOR_A_RATE = 1.0


class _ShortStopper(Stopper):
    """Stops a script at `stop_at_step`, or else a few seconds after its first logged step, once it has a return."""

    def __init__(self, interrupts: Interrupts, run: StoredRun) -> None:
        super().__init__(interrupts)
        self.run = run
        # A script that is given the budget ends by itself.
        wanted = run.options().stop_at_step
        self.last_step = math.inf if wanted and wanted >= (run.spec().steps or 0) else wanted
        self.started = time.monotonic()
        self.seen: dict[int, float] = {}

    def reason(self) -> str | None:
        seconds, progress = time.monotonic() - self.started, self.run.read(LiveProgress)
        if progress and progress.steps:
            self.seen.setdefault(progress.steps, seconds)
        if self.last_step:
            is_done = max(self.seen, default=0) >= self.last_step
        else:
            has_return = progress is not None and progress.latest_return is not None
            has_trained = seconds > min(self.seen.values(), default=math.inf) + _SECONDS_OF_TRAINING
            is_done = (has_return and has_trained) or seconds > _MOST_SECONDS
        return super().reason() or ("its short run is over" if is_done else None)


@dataclass(frozen=True)
class _ShortRun:
    # That of a whole run, in this one's folder.
    command_line: str
    ending: Ending
    points: Points
    seconds: float
    # The seconds after which each step was seen in its logs.
    seen: dict[int, float]
    folder: WorkingFolder

    def step_seconds(self) -> float | None:
        """Without the script's start. None if its logs have no times, and were not seen to grow."""
        # The first steps may come before any update, and the tags that count something else lie among them.
        timed = self.points.take((self.points.wall_time > 0) & (self.points.step > self.ending.steps / 4))
        # The first poll is late, since it imports what reads the logs.
        seen = dict(sorted(self.seen.items())[1:]) if len(self.seen) > 2 else self.seen
        for steps, times in ((timed.step, timed.wall_time), (list(seen), list(seen.values()))):
            if len(steps) and np.ptp(steps) and np.ptp(times) >= _LEAST_SECONDS_FOR_A_RATE:
                return float(np.ptp(times) / np.ptp(steps))
        return None


def try_script(run: StoredRun, guard: InputGuard, whole: CommandSpec) -> CostEstimate:
    """Raises an error for what would also fail a whole run."""

    def another(spec: RunSpec) -> _ShortRun:
        return _run_briefly(StoredRun.create(run.folder.parent, spec, run.options()), guard, whole)

    with PeakMemory() as memory:
        first = _run_briefly(run, guard, whole)
    lines, warnings = _findings(first, _has_policy(run)), list(first.ending.logs.warnings)
    if first.ending.is_short and not first.ending.reason:
        warnings.append(f"its logs reach only step {first.ending.steps:,}. A run's must reach nine tenths of `steps`.")
    if "seed" in whole.placeholders:
        seed = (whole.seed + 1) % 2**32
        differs = _differ(first.points, another(replace(run.spec(), seed=seed)).points)
        verdict = {True: "log different values", False: "log the same values", None: "logged no tag in common"}
        lines.append(f"seed: {whole.seed} and {seed} {verdict[differs]}")
        if differs is False:
            warnings.append("its seed changed nothing, so all seeds may be one run. Check that the script uses it.")
    if _has_policy(run):
        lines.append(f"policy: {_play(first, run)}")

    timed, is_whole = first, run.spec().steps == whole.steps
    if first.step_seconds() is None and not is_whole and run.options().stop_at_step is None:
        with suppress(FailedError):  # It may log only at its end.
            timed, is_whole = another(whole), True
    step_seconds = timed.step_seconds()
    if step_seconds is None and (timed.ending.reason or not is_whole):
        lines.append("time: less than the estimate, since its start could not be told from its steps")
    step_seconds = step_seconds or timed.seconds / max(timed.ending.steps, 1)
    return CostEstimate(
        steps=first.ending.steps,
        step_seconds=step_seconds,
        start_seconds=max(0.0, timed.seconds - timed.ending.steps * step_seconds),
        run_seconds=(whole.steps or 0) * step_seconds,
        peak_bytes=memory.peak_bytes(),
        buffer_bytes=None,
        warnings=warnings,
        lines=lines,
    )


def _run_briefly(run: StoredRun, guard: InputGuard, whole: CommandSpec) -> _ShortRun:
    interrupts = Interrupts(None)
    stopper = _ShortStopper(interrupts, run)
    job = ScriptJob(TrainingJob(run, guard=guard), stopper)
    # The job's own lines would be shown as the last output of a failure.
    with interrupts.catching_signals(), redirect_stdout(StringIO()):
        ending = job.start()
    if interrupts.signal:
        raise KeyboardInterrupt
    with open_command_line(whole, job.folder.path) as words:
        line = shown_line(whole, words)
    if problem := _problem(ending, whole, needs_score=not _has_policy(run)):
        output = ending.last_lines(job.folder.path)
        raise FailedError(
            problem, "\n".join([f"Its command: {line}", *(["Its last output:", *output] if output else [])])
        )
    points, _, _ = read_segments(run.segments, ending.logs.sizes)
    return _ShortRun(line, ending, points, job.starts.seconds, stopper.seen, job.folder)


def _play(short: _ShortRun, run: StoredRun) -> str:
    """Plays the final evaluation, which needs what the script writes at its end."""
    if short.ending.reason:
        return "not played, as the script was stopped before its end. Try fewer `--steps`"
    short.folder.finish()
    request = run.options().evaluations[0]
    spec = request.applied_to(run.spec())
    result = in_fork(partial(policy_runner_for(spec).evaluate, spec, run.folder / FILES, request, run.options().replay))
    return f"a mean return of {result.means['return']:.4g} over {request.episodes} episodes"


def _has_policy(run: StoredRun) -> bool:
    return any(request.player for request in run.options().evaluations)


def _problem(ending: Ending, whole: CommandSpec, needs_score: bool) -> str | None:
    if not ending.reason and ending.exit_code:
        return ending.crash(None)
    if not ending.reason and ending.spec.steps == whole.steps:
        return ending.shortfall(needs_score)
    if ending.logs.why_no_score and (needs_score or not ending.steps):
        why = ending.logs.why_no_score.rstrip(".")
        return f"at step {ending.steps:,}, it has no score: {why}. If it logs one only later, try another `--steps`"
    return None


def _findings(short: _ShortRun, has_policy: bool) -> list[str]:
    logs = short.ending.logs
    score = "none" if logs.score.value is None else f"{logs.score.value:.4g}, from {logs.score.source}"
    return [
        f"command: {short.command_line}",
        f"logs: {truncated_list(logs.files, 4)}",
        f"tags: {truncated_list(sorted(short.points.tags), 8)}",
        f"score: that of its `policy`. Its logs give {score}" if has_policy else f"score: {score}",
    ]


def _differ(first: Points, second: Points) -> bool | None:
    """Compares as much of each tag as both runs have logged. None if that is nothing."""
    differences = []
    for tag in {*first.tags} & {*second.tags}:
        if not is_a_timing(tag) and "seed" not in tag.lower():
            one, other = np.array(first.series(tag)), np.array(second.series(tag))
            if length := min(one.shape[1], other.shape[1]):
                differences.append(not np.array_equal(one[:, :length], other[:, :length], equal_nan=True))
    return any(differences) if differences else None
