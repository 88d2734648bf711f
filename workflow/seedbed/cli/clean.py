"""`seedbed clean`."""

import shutil
from argparse import Namespace
from pathlib import Path

from seedbed.cli.experiment import experiment_of
from seedbed.pipeline.plan import plan_experiment
from seedbed.store.run import StoredRun
from seedbed.store.usage import fingerprints_in_use, stored_runs


def clean(arguments: Namespace) -> None:
    store, used = arguments.store, set()
    if store is None or arguments.configfile[0].exists():
        plan = plan_experiment(experiment_of(arguments))
        store, used = store or plan.experiment.store, {run.stored.fingerprint for run in plan.trained}
    used |= fingerprints_in_use(store)
    targets: list[tuple[StoredRun, Path]] = []
    for run in (run for run in stored_runs(store) if not run.is_locked()):
        if run.fingerprint not in used:
            targets.append((run, run.folder))
        elif arguments.checkpoints and run.result() and run.checkpoints.exists():
            targets.append((run, run.checkpoints))
    if not targets:
        print(f"Nothing to delete in {store}.")
        return
    sizes = [sum(file.stat().st_size for file in path.rglob("*") if file.is_file()) / 1e6 for _, path in targets]
    for (run, path), size in zip(targets, sizes, strict=True):
        was = f"  (last used as {run.label()})" if (run.folder / "spec.json").exists() else ""
        print(f"{size:10,.1f} MB  {path}{was}")
    if not (arguments.yes or _confirmed(f"Delete these {len(targets)} folders, {sum(sizes):,.1f} MB? [y/N] ")):
        print("Nothing was deleted. Answer y, or pass --yes.")
        return
    # A job may have started while the question was open.
    used = fingerprints_in_use(store)
    for run, path in targets:
        if not run.is_locked() and (path == run.checkpoints or run.fingerprint not in used):
            with run.locked():
                # The result goes first, so that a kill cannot leave a finished run without its files.
                for name in ("done", "result.json") if path == run.folder else ():
                    (path / name).unlink(missing_ok=True)
                shutil.rmtree(path)
    print(f"Deleted {sum(sizes):,.1f} MB.")


def _confirmed(question: str) -> bool:
    try:
        return input(question).strip().lower() in ("y", "yes")
    except EOFError:
        return False
