"""Builds the env and agent of older runs once, and records what their release did not.

That is the modules that reading the source does not find, the data, and the faults of the trainer's first revision.
Final scores that the trainer's own process played are dropped, so that the next jobs play them again.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from uuid import uuid4

from msgspec.structs import replace as replace_fields

from seedbed.config.spec import RunSpec
from seedbed.config.trackers import own_writers
from seedbed.console import warn
from seedbed.errors import UserError, some
from seedbed.failures import FailedError, failure_of
from seedbed.files import read_json_or, write_json
from seedbed.migrations.resuming import WARNINGS_NOTE
from seedbed.migrations.runs import Group, Migration, NewerInputs, OldRun
from seedbed.migrations.store import EARLIER_REQUEST
from seedbed.records import read_record_if_intact, write_record
from seedbed.results.layout import RESULTS_FORMAT, RUN_RECORD, Layout
from seedbed.results.manifests import rewrite
from seedbed.results.record import published_copy
from seedbed.steps.forks import in_fork
from seedbed.steps.precheck import repeats_itself
from seedbed.steps.preloading import preload
from seedbed.steps.script import prepare_libraries
from seedbed.store.checkpoints import checkpoint_files, peek_header
from seedbed.store.code.copies import Copies
from seedbed.store.code.data import data_file, data_hash
from seedbed.store.code.present import PresentCode
from seedbed.store.code.sources import SourceFile
from seedbed.store.code.versions import CodeUse, Inputs, Version, Versions
from seedbed.store.code.watch import watching
from seedbed.store.guard import InputGuard
from seedbed.store.inputs import with_absolute_paths
from seedbed.store.models import MODELS, is_whole_model, learned_file
from seedbed.store.result import Outcome, RunResult
from seedbed.store.run import FORMAT, RunOptions, StoredRun
from seedbed.store.tracking import Receipt, ReceiptFile, Span, TrackedRun

if TYPE_CHECKING:
    from seedbed.migrations.audit import Audit

_UNLISTED_DATA = re.compile(r"The run reads (.+), which depends_on does not list")
# Warnings that no longer hold, or that are worked out anew here.
_OUTDATED = re.compile(r"The run reads .+, which depends_on|An earlier release stored|This run of an earlier release")
_AUDITED = re.compile(r"An earlier release (measured|got|resumed)")

OutcomeT = TypeVar("OutcomeT", bound=Outcome)


@dataclass(frozen=True)
class _Found:
    """What holds for all of a group's runs."""

    version: Version | None
    # Beside a `code_version`, format 1 hashed no module at all.
    has_label: bool
    # Whether a final evaluation can be played again, and may come out otherwise in a process that has not trained.
    is_to_rescore: bool
    audit: "Audit | None"


def inspect_and_migrate(job: Migration) -> None:
    """A group that cannot be built here keeps its marks, so its results can still be drawn."""
    prepare_libraries(1)
    preload(group.spec for group in job.groups)
    for group in job.groups:
        try:
            _migrate_group(job, group)
        except UserError as error:
            warn(
                f"{group.label}: cannot be built here, so its stored runs are used as they are, and changes to their "
                f"data may be missed. The next command tries again. {failure_of(error).cause}"
            )


def _migrate_group(job: Migration, group: Group) -> None:
    from seedbed.migrations.audit import audit_env, recover_statistics

    store, use = Path(job.store), group.options.code
    assert use is not None
    outcomes = {run.fingerprint: _outcome(job, run) for run in group.runs}
    spec, copies = with_absolute_paths(group.spec), Copies(store)
    may_step = job.builds and group.options.replay
    files = copies.snapshot(job.snapshot)

    with watching(copies, files) as watch:
        guard = InputGuard(watch, store, spec, use)
        in_fork(partial(_use_all_code, spec, may_step))
        guard.confirm()
    Versions(store).add_inputs(use, Inputs(data=list(_data_named_in_warnings(outcomes))))
    for request in group.tests:
        with watching(copies, files) as watch:
            tested = request.applied_to(spec)
            of_test = InputGuard(watch, store, tested, use.for_test(request) or use, copies.snapshot(guard.snapshot))
            with suppress(FailedError):  # The test may be new, and its own job says what is wrong with it.
                in_fork(partial(_use_env, tested, may_step))
            of_test.confirm()

    with watching(copies, files):
        audit = None
        audited = [run for run in group.runs if _revision(store, run, outcomes[run.fingerprint]) == 1]
        if audited and group.options.replay and not group.is_role:
            audit = in_fork(partial(audit_env, spec))
            for run in audited if audit.lacked_statistics else []:
                with suppress(FailedError):  # The run's warning then says that they are lacking.
                    in_fork(partial(recover_statistics, StoredRun(store / run.fingerprint)))
        has_own_code = bool(PresentCode().reach(spec.import_paths()))
        is_to_rescore = may_step and has_own_code and not group.is_role and repeats_itself(spec)
    found = _Found(Versions(store).named(use), bool(spec.code_version), is_to_rescore, audit)
    newer = {path: file for run in group.runs for path, file in _newer_than_run(job, run, found).items()}
    if newer and job.newer_inputs == NewerInputs.REFUSE:
        refused = Path(job.refused_file)
        write_json(refused, read_json_or(refused, {}) | {group.label: list(newer)})
        return
    if newer and job.newer_inputs == NewerInputs.TRAIN_AGAIN:
        _record_as_changed(store, use, list(newer.values()))
        print(f"{group.label}: {some(newer)} counts as changed, so the next snakemake trains it again.")
    for run in group.runs:
        _migrate_run(job, group, run, found if run in audited else replace(found, audit=None), guard.snapshot)
    Versions(store).publish(use.lineage, Path(job.results))


def _use_all_code(spec: RunSpec, may_step: bool) -> None:
    from seedbed.training.callbacks import build_callbacks
    from seedbed.training.precheck import check_agent

    _use_env(spec, may_step)
    if may_step:
        check_agent(replace(spec, own_process=False, n_envs=1), [])
        build_callbacks(spec, RunOptions(agent="upgrade"))


def _use_env(spec: RunSpec, may_step: bool) -> None:
    """Without `may_step` it makes no env, and so may miss some modules and data."""
    import gymnasium as gym

    from seedbed.training.env_trial import seeded_outcomes
    from seedbed.training.importing import import_object

    for path in spec.import_paths():
        import_object(path)
    registered = gym.registry.get((spec.env_id or "").rpartition(":")[2])
    if registered and isinstance(registered.entry_point, str):
        import_object(registered.entry_point)
    if may_step:
        seeded_outcomes(spec)


def _outcome(job: Migration, run: OldRun) -> Outcome | None:
    """None for a run that has not ended."""
    stored = read_record_if_intact(StoredRun(Path(job.store, run.fingerprint)).result_file, RunResult)
    copies = (published_copy(Layout(Path(job.results)).run(key), run.fingerprint) for key in run.published)
    return stored or next(copies, None)


def _revision(store: Path, run: OldRun, outcome: Outcome | None) -> int | None:
    if outcome is not None:
        return outcome.revision
    for file in checkpoint_files(StoredRun(store / run.fingerprint).checkpoints):
        with suppress(OSError, ValueError):
            return peek_header(file)["progress"].get("revision", 1)
    return None


def _data_named_in_warnings(outcomes: dict[str, Outcome | None]) -> Iterator[SourceFile]:
    """Format 2 named up to three, also of those that a run read only late."""
    texts = {text for outcome in outcomes.values() if outcome for text in outcome.warnings}
    for found in filter(None, map(_UNLISTED_DATA.match, texts)):
        if (path := Path(found[1]).absolute()).is_file():
            yield data_file(path, data_hash(path), Path.cwd())


def _migrate_run(job: Migration, group: Group, old: OldRun, found: _Found, snapshot: str | None) -> None:
    run, layout = StoredRun(Path(job.store, old.fingerprint)), Layout(Path(job.results))
    if run.is_locked():
        return
    result = read_record_if_intact(run.result_file, RunResult)
    if result is not None:
        if _is_to_rescore(found, group.spec, run.folder) and (run.folder / "evaluations").exists():
            (run.folder / "evaluations").rename(run.folder / f"evaluations-before-{uuid4().hex[:8]}")
        _write_receipts(run, result, group)
        write_record(run.result_file, _migrated(result, found, run.folder, snapshot), FORMAT, durable=True)
    elif run.checkpoint_step():
        segments = len(list(run.segments.glob("events.*")))
        warnings = found.audit.warnings(has_statistics=True, was_resumed=segments > 1) if found.audit else []
        warnings += _assumptions(found, run.imported_so_far(), run.folder / "spec.json")
        run.write_note(WARNINGS_NOTE, {"warnings": warnings})
    for key in old.published:
        folder = layout.run(key)
        if result is not None or _is_to_rescore(found, group.spec, folder):
            layout.scores(key).unlink(missing_ok=True)
        if result is None and (record := published_copy(folder, old.fingerprint)):
            migrated = _migrated(record, found, folder, snapshot)
            Copies(layout.folder).take_snapshot(Copies(run.folder.parent), migrated.code)
            write = partial(write_record, record=migrated, version=RESULTS_FORMAT)
            rewrite(layout, layout.run_manifests(key)[0], folder / RUN_RECORD, write)
    Path(old.mark).unlink(missing_ok=True)


def _is_to_rescore(found: _Found, spec: RunSpec, folder: Path) -> bool:
    was_measured_wrongly = found.audit is not None and bool(found.audit.rescored_because(_has_statistics(folder)))
    return (found.is_to_rescore or was_measured_wrongly) and all(is_whole_model(folder / name, spec) for name in MODELS)


def _has_statistics(folder: Path) -> bool:
    return learned_file(folder / MODELS[0]).exists()


def _migrated(outcome: OutcomeT, found: _Found, folder: Path, snapshot: str | None) -> OutcomeT:
    """The record with the run's code, and with a warning for each fault and assumption."""
    version, exact = found.version, outcome.exact
    warnings = [text.replace("retrain --old", "retrain") for text in outcome.warnings if not _OUTDATED.match(text)]
    if found.audit is not None and not any(map(_AUDITED.match, warnings)):
        audit, was_resumed = _earlier_audit(folder) or found.audit, outcome.segments > 1
        warnings += audit.warnings(_has_statistics(folder), was_resumed)
        exact = exact and not (was_resumed and audit.needed_a_replay)
    warnings += _assumptions(found, outcome.code, folder / "model.zip")
    code = outcome.code
    if code is None and version is not None and not version.edits:
        code = snapshot
    return replace_fields(outcome, warnings=warnings, exact=exact, code=code)


def _earlier_audit(folder: Path) -> "Audit | None":
    """Format 2 also read the user's source for faults, and what it found still holds."""
    from seedbed.migrations.audit import Audit

    found = read_json_or(folder / "audit.json", None)
    return Audit(found["rescored_because"], [], found["faults"], found["has_unchecked_resume"]) if found else None


def _newer_inputs(found: _Found, snapshot: str | None, trained: Path) -> dict[str, SourceFile]:
    """The inputs that a run did not record and that are newer than its file `trained`, by path."""
    if found.version is None or not trained.exists():
        return {}
    state = found.version.states[-1]
    unrecorded = list(state.data)
    if snapshot is None:
        unrecorded += state.files if found.has_label else state.imported
    trained_at = trained.stat().st_mtime
    return {
        file.path: file
        for file in unrecorded
        if any(place.exists() and place.stat().st_mtime > trained_at for place in file.places(Path.cwd()))
    }


def _newer_than_run(job: Migration, old: OldRun, found: _Found) -> dict[str, SourceFile]:
    run, outcome = StoredRun(Path(job.store, old.fingerprint)), _outcome(job, old)
    if outcome is None:
        return _newer_inputs(found, run.imported_so_far(), run.folder / "spec.json") if run.checkpoint_step() else {}
    folder = run.folder if run.has_ended() else Layout(Path(job.results)).run(old.published[0])
    return _newer_inputs(found, outcome.code, folder / "model.zip")


def _record_as_changed(store: Path, use: CodeUse, files: list[SourceFile]) -> None:
    """Records these files as data with no hash. No content fits that, so the version is out of date."""
    unknown = {file.path: SourceFile(file.path, "", None, file.absolute) for file in files}
    with Versions(store).editing(use.lineage) as versions:
        version = versions[use.code_hash]
        states = [
            replace_fields(state, data=list(({file.path: file for file in state.data} | unknown).values()))
            for state in version.states
        ]
        versions[use.code_hash] = replace_fields(version, states=states)


def _assumptions(found: _Found, snapshot: str | None, trained: Path) -> list[str]:
    """A warning for a run that the user keeps in spite of newer inputs."""
    newer = _newer_inputs(found, snapshot, trained)
    if not newer:
        return []
    return [
        f"An earlier release stored this run without recording {some(newer)}, which may have changed since. "
        "`seedbed verify` tells, and `seedbed retrain` trains it again."
    ]


def _write_receipts(run: StoredRun, result: RunResult, group: Group) -> None:
    """The writers that a run of format 1 trained with have all of it."""
    earlier = run.requests().get(EARLIER_REQUEST)
    if result.training_id is None and earlier is not None:
        tracked = TrackedRun.of_ended(run.fingerprint, result, run.spec(), group.options)
        for call in own_writers(earlier.options.writers):
            ReceiptFile(run.folder.parent, tracked, call).write(Receipt([Span(0)]))
