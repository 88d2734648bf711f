"""Writes the plan to disk, where jobs read it in place of the config.

A changed plan file also deletes the output that was made from it. So nothing can go stale, even in a copy whose
modification times mean nothing.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from seedbed.config.resolved import resolved_yaml
from seedbed.files import write_if_changed
from seedbed.pipeline.plan import Plan
from seedbed.store.run import StoredRun
from seedbed.store.usage import register_experiment


def _update(path: Path, content: Any, made_from_it: list[Path]) -> None:
    text = json.dumps(content, indent=1)
    with suppress(FileNotFoundError):
        if path.read_text() == text:
            return
    for stale in made_from_it:
        shutil.rmtree(stale) if stale.is_dir() else stale.unlink(missing_ok=True)
    write_if_changed(path, text)


def write_plan(plan: Plan) -> None:
    layout = plan.layout
    for run in plan.runs:
        work = layout.run_work(run.path)
        about = {"folder": str(layout.folder), "path": run.path, "env": run.env, "agent": run.agent, "seed": run.seed}
        _update(work / "source.json", about | run.source, [work / "points.npz"])
        if run.spec is not None:
            _update(work / "requests.json", run.source | {"requests": run.requests}, [work / "evaluation.json"])
            _forget_failure(run.stored)
    for path, game in plan.games.items():
        work = layout.game_work(path)
        _update(work / "game.json", game, [work, layout.folder / "live/games" / path])
        for failed in work.glob("round-*/*.failed"):
            failed.with_suffix(".json").unlink(missing_ok=True)
            failed.unlink()
        _update(work / "rounds.json", plan.experiment.config.games[game["name"]].rounds, [work / "exported.json"])
    _update(layout.plan, plan.description(), [layout.findings])
    _write_resolved(plan)
    register_experiment(plan.experiment.store, layout.folder)


def _forget_failure(run: StoredRun) -> None:
    """A cluster job that gave up left its marker, to end the resubmissions. A new command tries again."""
    if not (run.folder / "result.json").exists():
        run.marker.unlink(missing_ok=True)


def _write_resolved(plan: Plan) -> None:
    write_if_changed(plan.layout.folder / "config.resolved.yaml", resolved_yaml(plan.experiment))


def prepare_store(plan: Plan) -> None:
    """Runs only when jobs are about to start, so that a dry run adds no runs to the store."""
    for planned in reversed(plan.trained):
        assert planned.spec is not None and planned.options is not None
        if planned.stored.result() is None:
            StoredRun.create(plan.experiment.store, planned.spec, planned.options)
            planned.stored.marker.with_suffix(".attempts").unlink(missing_ok=True)
        planned.stored.link_logs(plan.layout.folder / "live" / planned.path)
    for attempts in plan.layout.work.glob("games/*/*/round-*/*.attempts"):
        attempts.unlink()
