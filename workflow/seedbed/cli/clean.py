"""`seedbed clean`."""

import shlex
import shutil
from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from seedbed.cli.experiment import experiment_of
from seedbed.disk_space import DiskSpace, megabytes
from seedbed.errors import UserError
from seedbed.migrations.store import migrate_store
from seedbed.plan.decisions import Decider, known_rounds
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.results.unused_code import UnusedCode, unused_code
from seedbed.results.usage import store_usage
from seedbed.store.run import StoredRun
from seedbed.store.usage import registrations, stored_runs
from seedbed.usercode.versions import Versions


@dataclass(frozen=True)
class _Target:
    run: StoredRun
    only_checkpoints: bool

    @property
    def path(self) -> Path:
        return self.run.checkpoints if self.only_checkpoints else self.run.folder


class Cleaning:
    """What can be deleted from a store now. The runs and the code of `plan` stay, though it may never have run."""

    def __init__(self, store: Path, plan: Plan | None, forgotten: Collection[Path] = ()) -> None:
        self.store = store
        self.usage = store_usage(store, forgotten)
        self.runs = stored_runs(store)
        self.used = self.usage.fingerprints | (_planned_fingerprints(plan) if plan else set())
        self.space = DiskSpace([store, *self.usage.experiments])
        self._planned_code = [each.use.code_hash for each in plan.code.planned] if plan else []

    def targets(self, checkpoints: bool) -> list[_Target]:
        targets = []
        for run in self.runs:
            if run.is_locked():
                continue
            if run.fingerprint not in self.used:
                targets.append(_Target(run, only_checkpoints=False))
            elif checkpoints and run.has_ended() and run.checkpoints.exists():
                targets.append(_Target(run, only_checkpoints=True))
        return targets

    def code(self, targets: list[_Target]) -> UnusedCode:
        """What nothing needs once these are deleted."""
        deleted = {target.path for target in targets}
        staying = [run for run in stored_runs(self.store) if run.folder not in deleted]
        return unused_code(self.store, self.usage, staying, self._planned_code)

    def freed(self, targets: list[_Target]) -> int:
        """The bytes that these give back, with the code that only they need."""
        return self.space.freed_by([*(target.path for target in targets), *self.code(targets).files])


def clean(arguments: Namespace) -> None:
    """Lists the stored runs and code that no experiment uses, and deletes them once the user agrees."""
    store, plan = arguments.store, None
    if store is None or arguments.configfile[0].exists():
        plan = plan_experiment(experiment_of(arguments))
        store = store or plan.experiment.store
    if store.is_dir():
        migrate_store(store)
    forgotten = _forgotten(store, arguments.forget)
    cleaning = Cleaning(store, plan, forgotten)
    for folder in cleaning.usage.missing:
        print(
            f"The experiment {folder} is no longer there. It may only have moved, so its runs and all code are kept. "
            f"To let them go, add --forget {shlex.quote(str(folder))}"
        )
    targets = cleaning.targets(arguments.checkpoints)
    code = cleaning.code(targets).files
    if not targets and not code:
        print(f"Nothing to delete in {store}.")
    elif _agrees(cleaning, targets, code, arguments.yes):
        # A command may have begun to use some of it while the question was open.
        now = Cleaning(store, plan, forgotten)
        listed, unused = {each.path for each in targets}, now.targets(arguments.checkpoints)
        freed = _delete_runs(now, [target for target in unused if target.path in listed])
        if code:
            freed += _delete_code(store, plan, forgotten)
        print(f"Deleted {megabytes(freed)} MB.")
    else:
        print("Nothing was deleted. Answer y, or pass --yes.")
        return
    for registration in registrations(store):
        if any(place in forgotten for place in registration.places()):
            registration.forget()


def _planned_fingerprints(plan: Plan) -> set[str]:
    found = {run.stored.fingerprint for run in plan.trained_so_far()}
    deciders: list[Decider] = [*plan.games, *plan.searches]
    for decider in deciders:
        for each in known_rounds(decider, plan.layout.folder):
            found.update(slot.run.fingerprint for slot in each.filled.values())
    return found


def _forgotten(store: Path, folders: list[Path]) -> list[Path]:
    resolved = [folder.resolve() for folder in folders]
    missing = store_usage(store).missing if folders else []
    for folder in resolved:
        if folder not in missing:
            raise UserError(f"--forget {folder}: is no missing experiment of {store}. `seedbed clean` names those.")
    return resolved


def _agrees(cleaning: Cleaning, targets: list[_Target], code: list[Path], in_advance: bool) -> bool:
    freed_by = cleaning.space.freed_by
    for target in targets:
        line = f"{megabytes(freed_by([target.path])):>10} MB  {target.path}"
        if (target.run.folder / "spec.json").exists():
            line += f"  (last used as {target.run.label()})"
        print(line)
    if code:
        print(f"{megabytes(freed_by(code)):>10} MB  {len(code)} files in {cleaning.store / 'code'} that no run needs")
    if in_advance:
        return True
    try:
        answer = input(f"Delete these, and free {megabytes(cleaning.freed(targets))} MB? [y/N] ")
    except EOFError:
        return False
    return answer.strip().lower() in ("y", "yes")


def _delete_runs(cleaning: Cleaning, targets: list[_Target]) -> int:
    freed = cleaning.space.freed_by(target.path for target in targets)
    for target in targets:
        if target.run.is_locked():
            freed -= cleaning.space.freed_by([target.path])
            continue
        with target.run.locked():
            if target.only_checkpoints:
                shutil.rmtree(target.path)
            else:
                target.run.delete()
    return freed


def _delete_code(store: Path, plan: Plan | None, forgotten: list[Path]) -> int:
    """A command that starts meanwhile waits for the lock, and then stores its code again."""
    with Versions(store).locked():
        cleaning = Cleaning(store, plan, forgotten)
        code = cleaning.code([])
        freed = cleaning.space.freed_by(code.files)
        code.delete(store)
    return freed
