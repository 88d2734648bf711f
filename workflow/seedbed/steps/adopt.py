"""Finds the modules of runs that an earlier release stored. It hashed only those that reading the source finds."""

import multiprocessing
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec.structs import replace as replace_fields

from seedbed.bundle import script_command
from seedbed.config.spec import RunSpec
from seedbed.console import warn
from seedbed.plan.code import PlannedCode
from seedbed.plan.graph import JobGraph
from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.results.record import published_copy
from seedbed.selfplay.history import member_spec
from seedbed.steps.script import heavy_imports
from seedbed.store.code.copies import Copies
from seedbed.store.code.sides import counted_files
from seedbed.store.code.sources import SourceFile
from seedbed.store.code.versions import Version, adoption_warning
from seedbed.store.code.watch import Imported, watching


class Probes(Record, frozen=True):
    specs: list[RunSpec]
    # False where `precheck` says that envs cannot be built on this machine.
    builds: bool
    store: str
    snapshot: str | None
    # Gets a file for each spec, named by its index.
    folder: str


class _Found(Record, frozen=True):
    imports: list[Imported]
    failure: str | None


def adopted_versions(graph: JobGraph, snapshot: str | None) -> dict[str, Version]:
    """The plan's new versions that have runs already, with all that those import, by lineage."""
    plan = graph.plan
    new = {each.use.lineage: each for each in plan.code.planned if each.new}
    subjects = {lineage: subject for lineage, subject in _stored_earlier(graph, new).items() if subject.has_code}
    if not subjects:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        specs = [subject.spec for subject in subjects.values()]
        probes = Probes(specs, plan.experiment.config.precheck, str(plan.experiment.store), snapshot, folder)
        write_record(Path(folder, "probes.json"), probes)
        command = [*script_command("list_imports"), str(Path(folder, "probes.json"))]
        subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
        found = [read_record_if_intact(Path(folder, f"{index}.json"), _Found) for index in range(len(specs))]

    adopted: dict[str, Version] = {}
    for (lineage, subject), each in zip(subjects.items(), found, strict=True):
        each = each or _Found([], "its process ended early")
        counted = counted_files(each.imports, new[lineage].use, plan.code.copies)
        of_training = adopted.get(subject.training or "")
        adopted[lineage] = _with_imports(new[lineage], counted, of_training)
        if each.failure:
            warn(f"{subject.label}: cannot be built, so edits to modules that it loads may be missed: {each.failure}")
        if adopted[lineage].adopted:
            warn(f"{subject.label}: {adoption_warning(adopted[lineage])}")
    return adopted


class _Subject(Record, frozen=True):
    label: str
    spec: RunSpec
    has_code: bool
    # For a test, the lineage of its runs.
    training: str | None = None


def _stored_earlier(graph: JobGraph, new: dict[str, PlannedCode]) -> dict[str, _Subject]:
    plan = graph.plan
    subjects = {}
    for run in plan.trained:
        use = run.options.code
        if use is None or use.lineage not in new or use.lineage in subjects:
            continue
        if run.stored.segments.exists() or published_copy(plan.layout.run(run.name.key), run.stored.fingerprint):
            label, has_code = f"{run.name.env}/{run.name.agent}", new[use.lineage].may_import
            subjects[use.lineage] = _Subject(label, replace(run.spec, init_from=None), has_code)
            for name, request in run.requests.tests.items():
                if (test := use.for_test(request)) and test.lineage in new:
                    spec = new[test.lineage].spec
                    subjects[test.lineage] = _Subject(f"{label}, test {name}", spec, has_code, use.lineage)
    for game in plan.games:
        rounds = graph.rounds.get(game.key, [])
        has_begun = any(slot.run.segments.exists() for each in rounds for slot in each.filled.values())
        if has_begun or game.published_record(plan.layout):
            for role in game.game.roles:
                if role.options.code and (lineage := role.options.code.lineage) in new:
                    spec = member_spec(role.spec, [({}, 1.0)], {}, 0)
                    subjects[lineage] = _Subject(f"{game.game.name}/{role.name}", spec, new[lineage].may_import)
    return subjects


def _with_imports(planned: PlannedCode, counted: list[SourceFile], of_training: Version | None) -> Version:
    assert planned.new is not None
    known = [*planned.present.found, *(of_training.states[0].files if of_training else [])]
    paths = {file.path for file in known}
    imported = [file for file in counted if file.path not in paths]
    # Beside a `code_version`, that release hashed nothing at all.
    unhashed = [*planned.present.found, *imported] if planned.spec.code_version else imported
    state = replace_fields(planned.present, imported=imported)
    return replace_fields(planned.new, states=[state], adopted=[file.path for file in unhashed])


def list_imports(job: Probes) -> None:
    """Tries each spec in a process of its own, since a process imports a module only once."""
    with heavy_imports():
        import seedbed.training.precheck  # noqa: F401
    for index in range(len(job.specs)):
        process = multiprocessing.get_context("fork").Process(target=_probe, args=(job, index))
        process.start()
        process.join()


def _probe(job: Probes, index: int) -> None:
    from seedbed.training.precheck import import_all_code

    copies = Copies(Path(job.store))
    failure = None
    with watching(copies, copies.snapshot(job.snapshot)) as watch:
        try:
            import_all_code(job.specs[index], job.builds)
        except Exception as error:  # Finished results must still be drawn on a machine that lacks their envs.
            failure = str(error) or type(error).__name__
        with suppress(OSError):
            write_record(Path(job.folder, f"{index}.json"), _Found(watch.seen().imports, failure))
