"""Finds the marked runs that a plan uses, and has a process that may run the user's code migrate them."""

from collections.abc import Container, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from seedbed.config.fingerprint import fingerprint as fingerprint_of
from seedbed.console import info
from seedbed.errors import UserError
from seedbed.failures import FailedError
from seedbed.migrations.old_json import read_json_or
from seedbed.migrations.run_groups import Migration, OldRun, RunGroup, SuspectRunPolicy
from seedbed.migrations.store import read_markers
from seedbed.plan.code import PlannedCode
from seedbed.plan.decisions import known_rounds
from seedbed.plan.plan import Plan
from seedbed.plan.runs import TrainedRun
from seedbed.process.calls import in_new_process
from seedbed.results.record import published_copy
from seedbed.runners.sb3.files import starting_model, wrapper_stats_file
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.selfplay.history import member_spec
from seedbed.steps.keep_code import store_snapshot, store_versions
from seedbed.steps.remove_runs import remove_runs
from seedbed.store.run import RunOptions

_STARTED_WRONGLY = "it started without its model's wrappers' statistics"


def migrate_runs(plan: Plan, on_suspect: SuspectRunPolicy) -> None:
    """A run whose code has been edited since keeps its marker, until the edit is undone or accepted."""
    marked = read_markers(plan.experiment.store)
    if not marked or plan.code.as_of is not None:
        return
    started_wrongly = _started_wrongly(plan, marked)
    refused = {}
    if on_suspect == SuspectRunPolicy.REFUSE:
        refused = {run.name.key: [_STARTED_WRONGLY] for run in started_wrongly.values()}
        marked = {name: marker for name, marker in marked.items() if name not in started_wrongly}
    elif on_suspect == SuspectRunPolicy.TRAIN_AGAIN:
        remove_runs(plan, started_wrongly.values())
        for fingerprint in started_wrongly:
            marked.pop(fingerprint).unlink()
    if groups := _groups(plan, marked, started_wrongly):
        refused |= _migrate_groups(plan, groups, on_suspect)
    if refused:
        lines = [f"{plan.experiment.source}: these runs of an earlier release may be wrong:"]
        lines += [f"  {label}: {problem}" for label, problems in refused.items() for problem in problems]
        lines.append("To train them again, run `seedbed upgrade --yes`.")
        lines.append("To keep them, with a warning in the report, run `seedbed upgrade --keep-runs`.")
        raise UserError("\n".join(lines))


def _migrate_groups(plan: Plan, groups: list[RunGroup], on_suspect: SuspectRunPolicy) -> dict[str, list[str]]:
    """Returns the problems of each group that was refused."""
    from seedbed.migrations.inspection import inspect_and_migrate  # Only an upgrade pays for its imports.

    store = plan.experiment.store
    info("Upgrading the stored runs. This happens once.")
    snapshot = store_snapshot(plan.code)
    store_versions(plan.code, store, {each.use.key: each.new for each in plan.code.planned if each.new})
    job = Migration(
        groups=groups,
        store=str(store.absolute()),
        results=str(plan.layout.folder.absolute()),
        snapshot=snapshot,
        builds=plan.experiment.config.precheck,
        on_suspect=on_suspect,
    )
    try:
        return in_new_process(partial(inspect_and_migrate, job))
    except FailedError as error:
        raise UserError(f"The stored runs could not be upgraded: {error}\nNothing is lost. Run it again.") from None


def _started_wrongly(plan: Plan, marked: dict[str, Path]) -> dict[str, TrainedRun]:
    """The planned runs whose stored ones started without their model's wrappers' statistics, by the stored name."""
    found = {}
    for run in plan.trained_so_far():
        model, start = starting_model(run.spec), run.spec.init_from or {}
        if model and wrapper_stats_file(model).exists() and run.spec.capabilities.trains:
            earlier = replace(run.spec, init_from={key: file for key, file in start.items() if key != "wrappers"})
            if (name := fingerprint_of(earlier)) in marked:
                found[name] = run
    return found


def _groups(plan: Plan, marked: dict[str, Path], started_wrongly: Container[str]) -> list[RunGroup]:
    store = plan.experiment.store
    published: dict[str, list[str]] = {}
    for run in plan.trained_so_far():
        if run.stored.fingerprint in marked and published_copy(plan.layout.run(run.name.key), run.stored.fingerprint):
            published.setdefault(run.stored.fingerprint, []).append(run.name.key)
    by_lineage: dict[str, list[str]] = {}
    for fingerprint, marker in marked.items():
        by_lineage.setdefault(marker.suffix[1:], []).append(fingerprint)

    groups: dict[str, RunGroup] = {}
    waiting = dict(marked)
    for fingerprint, options, is_role in _planned_runs(plan):
        code = plan.code.of(options.code)
        if not isinstance(code.spec, Sb3Spec):  # Earlier releases had no other runner.
            continue
        if code.use.key not in groups:
            groups[code.use.key] = _group(code.spec, options, is_role)
            # Other seeds and budgets too, since a larger budget goes on from a smaller one's checkpoint.
            others = [each for each in by_lineage.get(code.use.lineage, []) if _has_code(store / each, code)]
        else:
            others = []
        for each in [fingerprint, *others]:
            if each in waiting:
                faults = [_STARTED_WRONGLY] if each in started_wrongly else []
                old = OldRun(each, str(waiting.pop(each).absolute()), published.get(each, []), faults)
                groups[code.use.key].runs.append(old)
    return [group for group in groups.values() if group.runs]


def _planned_runs(plan: Plan) -> Iterator[tuple[str, RunOptions, bool]]:
    """The fingerprint and options of each run that is known by now, and whether it is a game's member."""
    for run in plan.trained_so_far():
        yield run.stored.fingerprint, run.options, False
    for deciders, is_role in ((plan.searches, False), (plan.games, True)):
        for decider in deciders:
            for each in known_rounds(decider, plan.layout.folder):
                yield from ((slot.run.fingerprint, slot.slot.options, is_role) for slot in each.filled.values())


def _group(spec: Sb3Spec, options: RunOptions, is_role: bool) -> RunGroup:
    # The empty policy plays at random.
    spec = member_spec(spec, [({}, 1.0)], {}, 0) if is_role else replace(spec, init_from=None)
    return RunGroup(f"{options.env}/{options.agent}", spec, options, is_role)


def _has_code(folder: Path, code: PlannedCode) -> bool:
    return read_json_or(folder / "spec.json", {}).get("spec", {}).get("code_hash", "") == (code.use.code_hash or "")
