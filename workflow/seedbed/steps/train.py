"""The train step. It imports no torch when the store already has the result."""

import time
import traceback
from contextlib import suppress

from seedbed.console import explain
from seedbed.errors import UserError
from seedbed.status import Status
from seedbed.steps.attempts import run_heavy_job
from seedbed.steps.evaluate import stored_evaluation
from seedbed.steps.script import heavy_imports, limit_math_threads
from seedbed.store.inputs import require_unchanged_inputs
from seedbed.store.run import PausedError, StartAfreshError, StoredRun

_STARTED = time.time()


def train(run: StoredRun, on_cluster: bool = False) -> None:
    """Trains a run, and plays its final evaluations while torch is loaded."""

    def work() -> None:
        train_to_the_end(run, on_cluster)
        if run.require_result().status == Status.DIVERGED:
            return
        with suppress(Exception):  # The training is good. The evaluate step tries again, and reports the error.
            for request in run.options().evaluations:
                stored_evaluation(run, request)

    run_heavy_job(run.marker, on_cluster, work, run.checkpoint_step)


def train_to_the_end(run: StoredRun, on_cluster: bool) -> None:
    """Trains a run from its newest checkpoint on, unless another process has ended it or does so meanwhile."""
    spec, label = run.spec(), run.label()
    with run.locked(on_wait=lambda: print(f"{label}: another process works on this run; waiting for it", flush=True)):
        if run.has_ended():
            return
        run.drop_note("failure")
        limit_math_threads(spec.torch_threads)
        try:
            require_unchanged_inputs(spec)
            with heavy_imports():
                from seedbed.training.trainer import Trainer

            Trainer(run, _deadline(run, on_cluster)).train()
        except PausedError as error:
            raise PausedError(f"{label}: {error}") from None
        except StartAfreshError:
            raise
        except Exception as error:
            raise _noted_failure(run, label, error) from None


def _deadline(run: StoredRun, on_cluster: bool) -> float | None:
    from seedbed.training.interrupts import slurm_deadline

    deadline = slurm_deadline()
    minutes = run.options().resources.get("runtime")
    if deadline is None and on_cluster and isinstance(minutes, int | float):
        return _STARTED + 60 * minutes
    return deadline


def _noted_failure(run: StoredRun, label: str, error: Exception) -> UserError:
    """Notes the cause for `seedbed status`, and gives the error to show."""
    message = explain(error)
    with suppress(OSError):  # The failure may be a full disk.
        run.write_note("failure", {"error": message or f"{type(error).__name__}: {error}"})
    if message:
        return UserError(f"{label}: {message}")
    return UserError(f"{label} crashed.\n{traceback.format_exc().rstrip()}")
