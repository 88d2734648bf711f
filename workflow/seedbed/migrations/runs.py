"""Finds the marked runs that a plan uses, and has a process that may run the user's code migrate them."""

import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from msgspec import field

from seedbed.bundle import script_command
from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import RunSpec
from seedbed.console import warn
from seedbed.errors import UserError, some
from seedbed.files import read_json_or
from seedbed.migrations.store import marks
from seedbed.plan.code import PlannedCode
from seedbed.plan.decisions import known_rounds
from seedbed.plan.plan import Plan
from seedbed.records import Record, write_record
from seedbed.results.record import published_copy
from seedbed.selfplay.history import member_spec
from seedbed.steps.keep_code import store_snapshot, store_versions
from seedbed.store.run import RunOptions, StoredRun


class NewerInputs(StrEnum):
    """What to do with runs that did not record a module or data file, if that file is newer than they are."""

    REFUSE = "refuse"
    KEEP_RUNS = "keep runs"
    TRAIN_AGAIN = "train again"


class OldRun(Record, frozen=True):
    fingerprint: str
    mark: str
    # The keys of the folders under `runs/` that hold it.
    published: list[str]


class Group(Record, frozen=True):
    """The marked runs of one agent on one env, or of one role."""

    label: str
    # Stands for them all.
    spec: RunSpec
    options: RunOptions
    is_role: bool
    runs: list[OldRun] = field(default_factory=list)

    @property
    def tests(self) -> list[EvaluationRequest]:
        return [request for request in self.options.evaluations if request.env_keys()]


class Migration(Record, frozen=True):
    """The input of the script."""

    groups: list[Group]
    store: str
    results: str
    snapshot: str | None
    # False where `precheck` says that envs cannot be built on this machine.
    builds: bool
    newer_inputs: NewerInputs
    # Gets the newer files of each refused group, by its label.
    refused_file: str


def migrate_runs(plan: Plan, newer_inputs: NewerInputs) -> None:
    """A run whose code has been edited since keeps its mark, until the edit is undone or accepted."""
    store = plan.experiment.store
    marked = marks(store)
    if not marked or plan.code.as_of is not None:
        return
    groups = []
    for group in _groups(plan, marked):
        if _needs_the_env(group, store):
            groups.append(group)
        else:
            for run in group.runs:
                Path(run.mark).unlink(missing_ok=True)
    if not groups:
        return
    print(f"Upgrading the stored runs of {len(groups)} agents. This happens once.", flush=True)
    snapshot = store_snapshot(plan.code)
    store_versions(plan.code, store, {each.use.lineage: each.new for each in plan.code.planned if each.new})
    with tempfile.TemporaryDirectory() as folder:
        job = Migration(
            groups=groups,
            store=str(store.absolute()),
            results=str(plan.layout.folder.absolute()),
            snapshot=snapshot,
            builds=plan.experiment.config.precheck,
            newer_inputs=newer_inputs,
            refused_file=f"{folder}/refused.json",
        )
        write_record(Path(folder, "migration.json"), job)
        ran = subprocess.run([*script_command("migrate_runs"), f"{folder}/migration.json"], stdin=subprocess.DEVNULL)
        refused = read_json_or(Path(job.refused_file), {})
    if refused:
        files = sorted({path for paths in refused.values() for path in paths})
        raise UserError(
            f"{some(files)}: newer than the stored runs of {some(refused)}, whose release did not record the content. "
            "If only the date has changed, as in a copy, run `seedbed upgrade --keep-runs`. "
            "To train them again, run `seedbed upgrade --yes`. If you are not sure, `seedbed verify` tells."
        )
    if ran.returncode:
        warn("Some stored runs could not be upgraded. They are used as they are, and the next command tries again.")


def _groups(plan: Plan, marked: dict[str, Path]) -> list[Group]:
    store = plan.experiment.store
    published: dict[str, list[str]] = {}
    for run in plan.trained_so_far():
        if run.stored.fingerprint in marked and published_copy(plan.layout.run(run.name.key), run.stored.fingerprint):
            published.setdefault(run.stored.fingerprint, []).append(run.name.key)
    by_lineage: dict[str, list[str]] = {}
    for fingerprint, mark in marked.items():
        by_lineage.setdefault(mark.suffix[1:], []).append(fingerprint)

    groups: dict[str, Group] = {}
    waiting = dict(marked)
    for fingerprint, options, is_role in _planned_runs(plan):
        code = plan.code.of(options.code)
        if code.use.lineage not in groups:
            groups[code.use.lineage] = _group(code, options, is_role)
            # Other seeds and budgets too, since a larger budget goes on from a smaller one's checkpoint.
            others = [each for each in by_lineage.get(code.use.lineage, []) if _has_code(store / each, code)]
        else:
            others = []
        for each in [fingerprint, *others]:
            if each in waiting:
                old = OldRun(each, str(waiting.pop(each).absolute()), published.get(each, []))
                groups[code.use.lineage].runs.append(old)
    return [group for group in groups.values() if group.runs]


def _planned_runs(plan: Plan) -> Iterator[tuple[str, RunOptions, bool]]:
    """The fingerprint and options of each run that is known by now, and whether it is a game's member."""
    for run in plan.trained_so_far():
        yield run.stored.fingerprint, run.options, False
    for deciders, is_role in ((plan.searches, False), (plan.games, True)):
        for decider in deciders:
            for each in known_rounds(decider, plan.layout.folder):
                yield from ((slot.run.fingerprint, slot.slot.options, is_role) for slot in each.filled.values())


def _group(code: PlannedCode, options: RunOptions, is_role: bool) -> Group:
    # The empty policy plays at random.
    spec = member_spec(code.spec, [({}, 1.0)], {}, 0) if is_role else replace(code.spec, init_from=None)
    return Group(f"{options.env}/{options.agent}", spec, options, is_role)


def _has_code(folder: Path, code: PlannedCode) -> bool:
    return read_json_or(folder / "spec.json", {}).get("spec", {}).get("code_hash", "") == (code.use.code_hash or "")


def _needs_the_env(group: Group, store: Path) -> bool:
    """False for a stock env and agent that no fault touched, and that can read no data."""
    spec = group.spec
    if spec.import_paths() or spec.env_kwargs or spec.depends_on or group.tests or group.options.writers:
        return True
    return any(len(list(StoredRun(store / run.fingerprint).segments.glob("events.*"))) > 1 for run in group.runs)
