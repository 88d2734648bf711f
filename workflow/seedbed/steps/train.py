"""The train step. It imports no torch when the store already has the result."""

import os
from contextlib import suppress

from seedbed.console import warn
from seedbed.errors import UserError
from seedbed.failures import FailedError, failure_of
from seedbed.plan.allocations import DEADLINE_VARIABLE
from seedbed.status import Status
from seedbed.steps.attempts import run_heavy_job
from seedbed.steps.evaluate import stored_evaluation
from seedbed.steps.gpus import least_used_gpu
from seedbed.steps.own_code import training_code
from seedbed.steps.script import heavy_imports, prepare_libraries
from seedbed.steps.supervisor import supervise
from seedbed.store.run import PausedError, StartAfreshError, StoredRun
from seedbed.store.status import FAILURE_NOTE, HANG_NOTE, STALL_NOTE


def train(run: StoredRun, on_cluster: bool = False, supervised: bool = False) -> None:
    """Trains a run, and plays its final evaluations while torch is loaded."""
    run_heavy_job(run.marker, on_cluster, lambda: train_to_the_end(run, on_cluster, supervised), run.checkpoint_step)


def train_to_the_end(run: StoredRun, on_cluster: bool, supervised: bool, cut_at: int | None = None) -> None:
    """Trains a run from its newest checkpoint on, unless another process has ended it or does so meanwhile.

    If `supervised`, which only a script may ask for, the work is done in a child process.
    """
    label = run.label()

    def work() -> None:
        with least_used_gpu(run.spec().device, on_cluster):
            if not run.has_ended():
                run.claim()
                _train(run, cut_at)
            _evaluate(run)

    with run.locked(on_wait=lambda: print(f"{label}: another process works on this run; waiting for it", flush=True)):
        for note in (FAILURE_NOTE, HANG_NOTE, STALL_NOTE):
            run.drop_note(note)
        try:
            if supervised:
                supervise(run, work)
            else:
                work()
        except PausedError as error:
            raise PausedError(f"{label}: {error}") from None
        except StartAfreshError:
            raise
        except Exception as error:
            if not run.has_ended():
                raise _noted_failure(run, label, failure_of(error)) from None
            warn(f"{label} is trained, but failed afterwards: {failure_of(error)}")


def _train(run: StoredRun, cut_at: int | None) -> None:
    spec = run.spec()
    prepare_libraries(spec.torch_threads, spec.device)
    # SB3 itself may be a checkout that the user edits.
    with training_code(run) as guard:
        with heavy_imports():
            from seedbed.training.trainer import Trainer

        Trainer(run, _deadline(), guard, cut_at).train()


def _evaluate(run: StoredRun) -> None:
    with suppress(Exception):  # The training is good. The evaluate step tries again, and reports the error.
        if run.require_result().status != Status.DIVERGED:
            for request in run.options().evaluations:
                stored_evaluation(run, request)


def _deadline() -> float | None:
    from seedbed.training.interrupts import slurm_deadline

    deadline = slurm_deadline()
    if deadline is None and DEADLINE_VARIABLE in os.environ:
        return float(os.environ[DEADLINE_VARIABLE])
    return deadline


def _noted_failure(run: StoredRun, label: str, failure: FailedError) -> UserError:
    """Notes the cause for `seedbed status`, and gives the error to show."""
    with suppress(OSError):  # The failure may be a full disk.
        run.write_note(FAILURE_NOTE, {"error": failure.cause, "stack": failure.stack, "is_passing": failure.is_passing})
    if failure.stack and failure.cause in failure.stack:
        return UserError(f"{label} crashed.\n{failure.stack}")
    return UserError(f"{label}: {failure}")
