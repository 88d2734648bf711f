"""The train step. It imports no torch when the store already has the result."""

import os
import shutil
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import partial

from seedbed.config.requests import EvaluationRequest
from seedbed.console import info, warn
from seedbed.errors import UserError
from seedbed.failures import FailedError, GiveUpError, failure_of
from seedbed.plan.allocations import DEADLINE_VARIABLE
from seedbed.process.gpus import least_used_gpus
from seedbed.process.script import prepare_libraries
from seedbed.process.supervisor import supervise
from seedbed.runners.interface import Restore, TrainingJob
from seedbed.runners.interrupts import slurm_deadline
from seedbed.runners.registry import runner_for
from seedbed.status import Status
from seedbed.steps.attempts import run_heavy_job
from seedbed.steps.evaluate import evaluate_and_store
from seedbed.steps.own_code import training_code
from seedbed.steps.stored_score import stored_score
from seedbed.store.run import PausedError, RestartError, StoredRun
from seedbed.store.state import InterruptedStack, LastFailure, Stall
from seedbed.store.status import short_number


def train(run: StoredRun, on_cluster: bool = False, supervised: bool = False, restore: Restore | None = None) -> None:
    """Trains a run, and runs its final evaluations.

    :param on_cluster: see `run_heavy_job`.
    :param supervised: does the work in child processes. Only a script may ask for that.
    """
    work = partial(train_to_the_end, run, on_cluster, supervised, restore)
    run_heavy_job(run.marker, on_cluster, work, run.resume_step)


def train_to_the_end(
    run: StoredRun, on_cluster: bool, supervised: bool, restore: Restore | None = None, cut_at: int | None = None
) -> None:
    """Trains a run from its newest checkpoint on, unless another process has ended it or does so meanwhile.

    :param supervised: does the work in child processes. Only a script may ask for that.
    :param restore: see `TrainingJob`, as for `cut_at`.
    """
    label = run.label()

    def do(step: Callable[[StoredRun], None]) -> None:
        def work() -> None:
            spec = run.spec()
            gpus = runner_for(spec.algo).gpus_of(spec, run.options().resources)
            with least_used_gpus(gpus, on_cluster), chdir(os.curdir):
                step(run.absolute())

        if supervised:
            supervise(run, work)
        else:
            work()

    with run.locked(on_wait=lambda: info(f"{label}: another process works on this run; waiting for it")):
        run.remove(LastFailure, InterruptedStack, Stall)
        try:
            if run.has_ended() and not _pending_evaluations(run):
                return
            if not run.has_ended():
                do(partial(_train, restore=restore, cut_at=cut_at))
            if _pending_evaluations(run):
                do(_evaluate)
            _say_last_line(run)
        except PausedError as error:
            raise PausedError(f"{label}: {error}") from None
        except RestartError:
            raise
        except Exception as error:
            if not run.has_ended():
                raise _recorded_failure(run, label, failure_of(error)) from None
            # The evaluate step tries again, and reports the error in full.
            warn(f"{label} is trained, but failed afterwards: {failure_of(error).cause}")


def _say_last_line(run: StoredRun) -> None:
    result = run.require_result()
    outcome = str(result.status)
    if result.status == Status.FINISHED and (score := stored_score(run, run.options().score)) is not None:
        outcome += f" with score {short_number(score)}"
    # In one piece, so that another job's line cannot come between it and its end.
    info(f"{run.label()}: {outcome} after {result.steps:,} steps, in {result.seconds:.1f} s")


def _train(run: StoredRun, restore: Restore | None, cut_at: int | None) -> None:
    run.claim()
    spec = run.spec()
    prepare_libraries(spec.torch_threads, spec.device)
    if not spec.capabilities.pauses:
        shutil.rmtree(run.segments, ignore_errors=True)  # An interrupted attempt's logs do not count.
    # The runner's library may be a checkout that the user edits.
    with training_code(run) as guard:
        runner_for(spec.algo).train(TrainingJob(run, _deadline(), guard, cut_at, restore))


def _pending_evaluations(run: StoredRun) -> list[EvaluationRequest]:
    spec = run.spec()
    played = [request for request in run.options().evaluations if request.is_played(spec)]
    requests = [request for request in played if not run.evaluation_file(request).exists()]
    return requests if requests and run.require_result().status != Status.DIVERGED else []


def _evaluate(run: StoredRun) -> None:
    for request in _pending_evaluations(run):
        evaluate_and_store(run, request)


def _deadline() -> float | None:
    deadline = slurm_deadline()
    if deadline is None and DEADLINE_VARIABLE in os.environ:
        return float(os.environ[DEADLINE_VARIABLE])
    return deadline


def _recorded_failure(run: StoredRun, label: str, failure: FailedError) -> UserError:
    """Records the cause for `seedbed status`, and returns the error to show."""
    with suppress(OSError):  # The failure may be a full disk.
        run.write(LastFailure(failure.cause, failure.stack, failure.is_transient))
    if isinstance(failure, GiveUpError):
        return GiveUpError(f"{label}: {failure.cause}", failure.stack)
    if failure.stack and failure.cause in failure.stack:
        return UserError(f"{label} crashed.\n{failure.stack}")
    return UserError(f"{label}: {failure}")
