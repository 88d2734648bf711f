"""`seedbed clean`."""

import shlex
import shutil
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from seedbed.cli.experiment import experiment_of
from seedbed.errors import UserError
from seedbed.migrations.store import migrate_store
from seedbed.plan.decisions import Decider, known_rounds
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.results.usage import store_usage
from seedbed.store.run import StoredRun
from seedbed.store.usage import registrations, stored_runs


@dataclass(frozen=True)
class _Target:
    run: StoredRun
    only_checkpoints: bool

    @property
    def path(self) -> Path:
        return self.run.checkpoints if self.only_checkpoints else self.run.folder

    def megabytes(self) -> float:
        return sum(file.lstat().st_size for file in self.path.rglob("*") if file.is_file()) / 1e6


def clean(arguments: Namespace) -> None:
    """Lists the stored runs that no experiment uses, and deletes them once the user agrees."""
    store, planned = arguments.store, set()
    if store is None or arguments.configfile[0].exists():
        plan = plan_experiment(experiment_of(arguments))
        store, planned = store or plan.experiment.store, _planned_fingerprints(plan)
    if store.is_dir():
        migrate_store(store)
    forgotten = _forgotten(store, arguments.forget)
    usage = store_usage(store, forgotten)
    for folder in usage.missing:
        print(
            f"The experiment {folder} is no longer there. It may only have moved, so its runs are kept. "
            f"To let them go, add --forget {shlex.quote(str(folder))}"
        )
    targets = _targets(store, planned | usage.fingerprints, arguments.checkpoints)
    if not targets:
        print(f"Nothing to delete in {store}.")
    elif _agrees(targets, arguments.yes):
        _delete(targets, store_usage(store, forgotten).fingerprints)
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


def _targets(store: Path, used: set[str], checkpoints: bool) -> list[_Target]:
    targets = []
    for run in stored_runs(store):
        if run.is_locked():
            continue
        if run.fingerprint not in used:
            targets.append(_Target(run, only_checkpoints=False))
        elif checkpoints and run.has_ended() and run.checkpoints.exists():
            targets.append(_Target(run, only_checkpoints=True))
    return targets


def _agrees(targets: list[_Target], in_advance: bool) -> bool:
    sizes = [target.megabytes() for target in targets]
    for target, size in zip(targets, sizes, strict=True):
        line = f"{size:10,.1f} MB  {target.path}"
        if (target.run.folder / "spec.json").exists():
            line += f"  (last used as {target.run.label()})"
        print(line)
    if in_advance:
        return True
    try:
        answer = input(f"Delete these {len(targets)} folders, {sum(sizes):,.1f} MB? [y/N] ")
    except EOFError:
        return False
    return answer.strip().lower() in ("y", "yes")


def _delete(targets: list[_Target], used_by_now: set[str]) -> None:
    """Spares what a command has begun to use while the question was open."""
    megabytes = 0.0
    for target in targets:
        run = target.run
        if run.is_locked() or (run.fingerprint in used_by_now and not target.only_checkpoints):
            continue
        megabytes += target.megabytes()
        with run.locked():
            if target.only_checkpoints:
                shutil.rmtree(run.checkpoints)
            else:
                run.delete()
    print(f"Deleted {megabytes:,.1f} MB.")
