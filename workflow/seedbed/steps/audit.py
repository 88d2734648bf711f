"""Looks once at each run that the trainer's first revision started, and words what is wrong with it."""

import shlex
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from seedbed.config.spec import RunSpec
from seedbed.files import copy_file, write_file
from seedbed.plan.runs import RunName
from seedbed.records import read_record_if_intact, write_record
from seedbed.results.record import TrainedRecord, published_copy
from seedbed.steps.script import prepare_libraries
from seedbed.store.audit import Audit, needs_audit
from seedbed.store.checkpoints import checkpoint_files, read_checkpoint
from seedbed.store.models import MODELS, learned_file
from seedbed.store.result import Outcome
from seedbed.store.run import FORMAT, StoredRun


def audit(run: StoredRun, folder: Path, spec: RunSpec, outcome: Outcome) -> Audit:
    """Audits a run of the store, or else its copy in `folder`. Drops the evaluations that must be played again."""
    if not needs_audit(spec, outcome):
        return Audit()
    if not run.has_ended():
        return _look_at(spec, outcome, folder)
    file = run.folder / "audit.json"
    with run.locked():
        found = read_record_if_intact(file, Audit, FORMAT)
        if found is None:
            _recover_statistics(run, spec, outcome)
            found = _look_at(spec, outcome, run.folder)
            if found.rescored_because:
                run.drop_evaluations()
            if found.failure is None:
                write_record(file, found, FORMAT, durable=True)
        for name in MODELS:
            recovered, published = learned_file(run.folder / name), learned_file(folder / name)
            if recovered.exists() and not published.exists() and published_copy(folder, run.fingerprint):
                copy_file(recovered, published)
    return found


def with_findings(record: TrainedRecord, found: Audit, name: RunName) -> TrainedRecord:
    """The record with a warning for each of the audit's findings."""
    command = shlex.join(["seedbed", "retrain", "--old", f"--env={name.env}", f"--agent={name.agent}"])
    mend = f"To train it again, run `{command}` and then snakemake."
    warnings = []
    if found.rescored_because:
        warnings.append(
            f"An earlier release measured this run wrongly: {'; '.join(found.rescored_because)}. Its final score has "
            f"been played again, but its curves and its choice of the best model still have that fault. {mend}"
        )
    if found.faults:
        warnings.append(f"An earlier release got this run wrong: {'; '.join(found.faults)}. {mend}")
    if found.has_unchecked_resume:
        warnings.append(
            "An earlier release resumed this run, and that resume was not checked, so the run may differ from an "
            "unbroken one. `seedbed verify` tells."
        )
    if found.failure:
        warnings.append(f"This run of an earlier release could not be looked at for its faults: {found.failure}")
    exact = record.exact and not found.has_unchecked_resume
    return replace(record, exact=exact, warnings=list(dict.fromkeys([*record.warnings, *warnings])))


def _look_at(spec: RunSpec, outcome: Outcome, folder: Path) -> Audit:
    prepare_libraries(spec.torch_threads)
    try:
        from seedbed.training.audit import audit_run

        return audit_run(spec, outcome, has_statistics=learned_file(folder / MODELS[0]).exists())
    except Exception as error:  # Finished results must still be drawn on a machine that lacks their envs.
        return Audit(failure=str(error) or type(error).__name__)


def _recover_statistics(run: StoredRun, spec: RunSpec, outcome: Outcome) -> None:
    """Takes what the wrappers learned from the checkpoint that a run keeps at its end, if it kept one."""
    files = checkpoint_files(run.checkpoints)
    if not (files and (spec.wrappers or spec.env_wrappers)):
        return
    saved = read_checkpoint(files[0])
    if saved is None or saved.version > 1 or saved.step != outcome.steps:
        return
    prepare_libraries(spec.torch_threads)
    import cloudpickle

    from seedbed.training.audit import learned_in

    learned = {}
    with suppress(Exception):  # The audit then says that the statistics are lacking.
        learned = learned_in(spec, saved)
    # The best model's own statistics were never saved, and these are far nearer to them than none.
    for name in MODELS if learned else ():
        write_file(learned_file(run.folder / name), cloudpickle.dumps(learned), durable=True)
