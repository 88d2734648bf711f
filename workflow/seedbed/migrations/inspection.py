"""Builds the env and agent of older runs once, and finds what their release did not record or got wrong.

That is the modules that reading the source does not find, the data, and the faults of the trainer's earlier revisions.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec.structs import replace as replace_fields

from seedbed.config.algorithms.defaults import effective_params
from seedbed.console import info, warn
from seedbed.errors import UserError
from seedbed.failures import FailedError, failure_of
from seedbed.migrations.old_run import Audit, EnvInspection, OldRunFiles
from seedbed.migrations.run_groups import Migration, RunGroup, SuspectRunPolicy
from seedbed.process.calls import in_fork
from seedbed.process.preloading import preload
from seedbed.process.script import prepare_libraries
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.smoke_test import tester_for
from seedbed.store.guard import InputGuard
from seedbed.store.inputs import with_absolute_paths
from seedbed.store.run import RunOptions
from seedbed.usercode.commit_watch import watching_code
from seedbed.usercode.copies import Copies
from seedbed.usercode.data import data_file, data_hash
from seedbed.usercode.present import PresentCode
from seedbed.usercode.sources import SourceFile
from seedbed.usercode.versions import Inputs, Versions

_UNLISTED_DATA = re.compile(r"The run reads (.+), which depends_on does not list")


def inspect_and_migrate(job: Migration) -> dict[str, list[str]]:
    """Returns the problems of each refused group, by its label.

    A group that cannot be built here keeps its markers, so its results can still be drawn.
    """
    prepare_libraries(1)
    preload(group.spec for group in job.groups)
    refused = {}
    for group in job.groups:
        try:
            if problems := _migrate_group(job, group):
                refused[group.label] = problems
        except UserError as error:
            warn(
                f"{group.label}: cannot be built here, so its stored runs are used as they are, and their faults or "
                f"changes to their data may be missed. The next command tries again. {failure_of(error).cause}"
            )
    return refused


def _migrate_group(job: Migration, group: RunGroup) -> list[str]:
    """Returns the problems for which it refuses the group, if any."""
    versions, use = Versions(Path(job.store)), group.options.code
    assert use is not None
    runs = [OldRunFiles(job, group, run) for run in group.runs]
    found = _inspect(job, group, runs) if _needs_the_env(group, runs) else EnvInspection()

    if problems := list(dict.fromkeys(problem for run in runs for problem in run.problems(found))):
        if job.on_suspect == SuspectRunPolicy.REFUSE:
            return problems
        if job.on_suspect == SuspectRunPolicy.TRAIN_AGAIN:
            with versions.editing(use.lineage) as by_name:
                by_name[use.code_hash] = replace_fields(by_name[use.code_hash], is_withdrawn=True)
            info(f"{group.label}: the next snakemake trains it again.")
    for run in runs:
        run.migrate(found)
    versions.publish(use.lineage, Path(job.results))
    return []


def _needs_the_env(group: RunGroup, runs: list[OldRunFiles]) -> bool:
    """False for a stock env and agent that no fault touched, and that can read no data."""
    from seedbed.runners.sb3.envs.base import is_stock

    spec = group.spec
    if spec.import_paths() or spec.env_kwargs or spec.depends_on or group.tests or group.options.writers:
        return True
    if spec.normalize is not None and "buffer_size" in effective_params(spec.algo, spec.params):
        return True
    return not is_stock(spec) or any(run.was_resumed() or run.reduces_otherwise() for run in runs)


def _inspect(job: Migration, group: RunGroup, runs: list[OldRunFiles]) -> EnvInspection:
    store, use = Path(job.store), group.options.code
    assert use is not None
    spec, copies = with_absolute_paths(group.spec), Copies(store)
    may_step = job.builds and group.options.replay
    files = copies.snapshot(job.snapshot)

    with watching_code(copies, files, use) as watch:
        guard = InputGuard(watch, store, spec, use)
        in_fork(partial(_use_all_code, spec, may_step))
        guard.confirm()
    Versions(store).add_inputs(use, Inputs(data=list(_data_named_in_warnings(runs))))
    for request in group.tests:
        with watching_code(copies, files, use) as watch:
            tested = request.applied_to(spec)
            of_test = InputGuard(watch, store, tested, use.for_test(request) or use, copies.snapshot(guard.snapshot))
            with suppress(FailedError):  # The test may be new, and its own job says what is wrong with it.
                in_fork(partial(_use_env, tested, may_step))
            of_test.confirm()

    found = EnvInspection(Versions(store).named(use), guard.snapshot)
    if not group.options.replay:
        return found
    with watching_code(copies, files, use):
        try:
            found = replace(found, audit=_audit(group, spec), first_audit=_first_audit(group, spec, runs))
        except FailedError:
            if job.builds:
                raise
        # The trainer's own process played the final scores, and the user's code may have left traces there.
        has_own_code = bool(PresentCode().import_closure(spec.import_paths()))
        may_rescore = may_step and has_own_code and not group.is_role
        return replace(found, is_to_rescore=may_rescore and tester_for(spec).follows_seed(spec))


def _audit(group: RunGroup, spec: Sb3Spec) -> Audit:
    from seedbed.migrations import faults

    if group.is_role:
        return Audit(faults=in_fork(partial(faults.faults_of_member, spec)))
    if found := in_fork(lambda: list(faults.faults_of_run(spec))):
        return Audit(faults=found)
    return in_fork(partial(faults.audit_evaluations, spec, group.tests))


def _first_audit(group: RunGroup, spec: Sb3Spec, runs: list[OldRunFiles]) -> Audit:
    from seedbed.migrations.audit import audit_env, recover_statistics

    audited = [run for run in runs if run.revision() == 1]
    if not audited or group.is_role:
        return Audit()
    audit = in_fork(partial(audit_env, spec))
    for run in audited if audit.lacked_statistics else []:
        with suppress(FailedError):  # The run then counts as wrong for their lack.
            in_fork(partial(recover_statistics, run.stored))
    return audit


def _use_all_code(spec: Sb3Spec, may_step: bool) -> None:
    from seedbed.runners.sb3.smoke_test.agent_check import check_agent
    from seedbed.runners.sb3.training.callbacks import build_callbacks

    _use_env(spec, may_step)
    if may_step:
        with suppress(UserError):  # This release may refuse what the earlier one trained. The audit names that.
            check_agent(replace(spec, own_process=False, n_envs=1), [])
        build_callbacks(spec, RunOptions(agent="upgrade"))


def _use_env(spec: Sb3Spec, may_step: bool) -> None:
    """Without `may_step` it makes no env, and so may miss some modules and data."""
    import gymnasium as gym

    from seedbed.runners.sb3.smoke_test.env_check import seeded_outcomes
    from seedbed.usercode.importing import import_object

    for path in spec.import_paths():
        import_object(path)
    registered = gym.registry.get((spec.env_id or "").rpartition(":")[2])
    if registered and isinstance(registered.entry_point, str):
        import_object(registered.entry_point)
    if may_step:
        seeded_outcomes(spec)


def _data_named_in_warnings(runs: list[OldRunFiles]) -> Iterator[SourceFile]:
    """Format 2 named up to three, also of those that a run read only late."""
    texts = {text for run in runs if run.outcome for text in run.outcome.warnings}
    for found in filter(None, map(_UNLISTED_DATA.match, texts)):
        if (path := Path(found[1]).absolute()).is_file():
            yield data_file(path, data_hash(path), Path.cwd())
