"""The train and evaluate steps. Neither imports torch when the store already has the answer."""

import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from seedbed.config.spec import EvaluationRequest
from seedbed.errors import UserError
from seedbed.files import read_json, read_json_or, write_file, write_json
from seedbed.pipeline.job import explain, heavy_imports, limit_math_threads
from seedbed.store.fingerprint import require_unchanged_inputs
from seedbed.store.run import PausedError, StoredRun

_MOST_ATTEMPTS_WITHOUT_PROGRESS = 3
_STARTED = time.time()


def train_run(run: StoredRun, on_cluster: bool = False) -> dict[str, Any]:
    """Trains the run to its end, unless another process has or does. Gives its result."""
    spec, label = run.spec(), run.label()
    with run.locked(on_wait=lambda: print(f"{label}: another process works on this run; waiting for it", flush=True)):
        if run.result() is None:
            run.drop_note("failure")
            limit_math_threads(spec.torch_threads)
            try:
                require_unchanged_inputs(spec)
                with heavy_imports():
                    from seedbed.training.interrupts import slurm_deadline
                    from seedbed.training.trainer import Trainer

                deadline = slurm_deadline()
                minutes = run.options().resources.get("runtime")
                if deadline is None and on_cluster and isinstance(minutes, int | float):
                    deadline = _STARTED + 60 * minutes
                Trainer(run, deadline).train()
            except Exception as error:
                raise _noted(run, label, error) from None
    return require_result(run)


def _noted(run: StoredRun, label: str, error: Exception) -> UserError:
    if isinstance(error, PausedError):
        return PausedError(f"{label}: {error}")
    message = explain(error)
    with suppress(OSError):  # The failure may be a full disk.
        run.write_note("failure", {"error": message or f"{type(error).__name__}: {error}"})
    return UserError(f"{label}: {message}" if message else f"{label} crashed.\n{traceback.format_exc().rstrip()}")


def require_result(run: StoredRun) -> dict[str, Any]:
    result = run.result()
    if result is None:
        cause = run.note("failure").get("error", "its jobs were killed before they could checkpoint")
        raise UserError(f"{run.label()} did not finish: {cause}. Mend that, then run the same command.")
    return result


def within_resubmissions(output: Path, progress: Callable[[], int], work: Callable[[], None]) -> bool:
    """Runs a cluster job's work. False means that it has stopped advancing, and is not to be submitted again.

    Snakemake retries every failure alike, so a job that gives up must end well, and let the next step fail.
    """
    note = output.with_suffix(".attempts")
    before = read_json_or(note, {"started": 0})
    stalled = before["stalled"] + 1 if before.get("progress") == progress() else 1
    write_json(note, {"started": before["started"] + 1, "progress": progress(), "stalled": stalled})
    if stalled > _MOST_ATTEMPTS_WITHOUT_PROGRESS:
        return False
    try:
        work()
    except Exception as error:
        if isinstance(error, PausedError) or stalled < _MOST_ATTEMPTS_WITHOUT_PROGRESS:
            raise
        print(explain(error) or traceback.format_exc(), file=sys.stderr)
        return False
    return True


def train_step(folder: Path, on_cluster: bool) -> None:
    run = StoredRun(folder)

    def work() -> None:
        train_run(run, on_cluster)
        for request in run.options().evaluations:
            try:
                _evaluation(run, request)
            except Exception:  # The evaluate step tries again, and reports it. The training is good.
                break

    if on_cluster:
        within_resubmissions(run.marker, run.checkpoint_step, work)
    else:
        work()
    write_file(run.marker, b"")


def _evaluation(run: StoredRun, request: dict[str, Any]) -> dict[str, float]:
    if require_result(run)["status"] == "diverged":
        return {}
    file = run.evaluation_file(request)
    if not file.exists():
        spec = run.spec()
        limit_math_threads(spec.torch_threads)
        require_unchanged_inputs(spec)
        from seedbed.training.agents import prepare_torch
        from seedbed.training.evaluation import final_evaluation

        prepare_torch(spec)
        write_json(file, final_evaluation(spec, run.folder, EvaluationRequest(**request)), durable=True)
    return read_json(file)


def evaluate_step(requests_file: Path) -> None:
    wanted = read_json(requests_file)
    run = StoredRun(Path(wanted["stored"]))
    found = {name: _evaluation(run, request) for name, request in wanted["requests"].items()}
    write_json(requests_file.with_name("evaluation.json"), found)
