"""`seedbed status`."""

import json
import sys
import time
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from seedbed.cli.experiment import experiment_of
from seedbed.files import read_json_or
from seedbed.pipeline.plan import Plan, PlannedRun, plan_experiment
from seedbed.selfplay.schedule import live_path, members_of_round
from seedbed.store.fingerprint import differences
from seedbed.store.run import StoredRun
from seedbed.store.status import duration, run_status

_SECONDS_BETWEEN_LOOKS = 2


def status(arguments: Namespace) -> None:
    plan = plan_experiment(experiment_of(arguments))
    while True:
        rows = [_run_row(plan, run) for run in plan.runs] + _member_rows(plan)
        if arguments.watch and sys.stdout.isatty() and not arguments.json:
            print("\033[H\033[J", end="")
        print(json.dumps(rows, indent=None if arguments.watch else 1) if arguments.json else _table(rows), flush=True)
        if not arguments.watch or not any(row["state"] in ("pending", "running", "paused") for row in rows):
            return
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _run_row(plan: Plan, run: PlannedRun) -> dict[str, Any]:
    published = read_json_or(plan.layout.run(run.path) / "run.json", {})
    row: dict[str, Any] = {"env": run.env, "agent": run.agent, "seed": run.seed} | run_status(None)
    if run.spec is None:
        return (
            row | {"state": "imported" if published else "to import", "steps": published.get("steps")} | _training(None)
        )
    row |= run_status(run.stored) | {"budget": run.spec.steps, "fingerprint": run.stored.fingerprint}
    if row["state"] in ("finished", "diverged"):
        return row | _training(None)
    if row["state"] != "pending":
        return row | _training(row["error"] or "not finished")
    if "spec" in published and published["fingerprint"] != run.stored.fingerprint:
        return row | _training("; ".join(differences(published["spec"], run.spec.to_dict())))
    if published:
        return row | {"state": published["status"], "steps": published["steps"]} | _training(None)
    return row | _training("new run")


def _training(reason: str | None) -> dict[str, Any]:
    return {"would_train": reason is not None, "reason": reason}


def _member_rows(plan: Plan) -> list[dict[str, Any]]:
    rows = []
    for path, game in plan.games.items():
        current = read_json_or(plan.layout.game_work(path) / "game.json", None) == json.loads(json.dumps(game))
        for number in range(plan.experiment.config.games[game["name"]].rounds + 1):
            for slot in members_of_round(game, number):
                link = Path(live_path(game, slot))
                found = run_status(StoredRun(link.resolve().parent) if current and link.is_symlink() else None)
                agent = f"{game['roles'][slot.side]['name']}/{slot.name(game)}"
                ended = found["state"] in ("finished", "diverged")
                rows.append(
                    {"env": game["name"], "agent": agent, "seed": game["seed"]}
                    | found
                    | _training(None if ended else found["error"] or "not finished")
                )
    return rows


def _table(rows: list[dict[str, Any]]) -> str:
    def shown(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    table = [["env", "agent", "seed", "state", "steps", "steps/s", "left", "return", "would train because"]]
    for row in rows:
        steps = shown(row["steps"], ",") + (f" of {row['budget']:,}" if row.get("budget") else "")
        left = duration(row["seconds_left"]) if row["state"] == "running" else ""
        numbers = [steps, shown(row["rate"], ",.0f"), left, shown(row["latest_return"], ".4g")]
        reason = "" if row["state"] == "running" else (row["reason"] or "").partition("\n")[0]
        table.append([row["env"], row["agent"], str(row["seed"]), row["state"], *numbers, reason])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip() for row in table]
    counts = ", ".join(f"{count} {state}" for state, count in Counter(row["state"] for row in rows).items())
    return "\n".join([*lines, f"{len(rows)} runs: {counts or 'nothing to train or merge'}."])
