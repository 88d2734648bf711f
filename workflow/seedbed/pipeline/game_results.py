"""Gathers the exported seeds of each game for the aggregate step."""

from typing import Any

import pandas as pd

from seedbed.analysis.findings import GameFindings
from seedbed.files import read_json
from seedbed.logs.points import Points
from seedbed.pipeline.layout import Layout
from seedbed.pipeline.results import read_table
from seedbed.pipeline.run_data import RunData

RoleRuns = dict[tuple[str, str], list[RunData]]


def load_games(
    layout: Layout, planned: dict[str, dict[str, Any]], warnings: list[str]
) -> tuple[dict[str, GameFindings], RoleRuns, int]:
    """Each game's tables, each role's curves as a run for each seed, and how many seeds are unfinished."""
    tables: dict[str, dict[str, list[pd.DataFrame]]] = {}
    records, unfinished = {}, len(planned)
    roles: RoleRuns = {}
    for path, entry in planned.items():
        work, name = layout.game_work(path), entry["name"]
        if not (work / "points-1.npz").exists():
            continue
        records[name] = record = read_json(layout.game(path) / "game.json")
        unfinished -= record["rounds"] == entry["rounds"]
        warnings += [f"{name}, seed {entry['seed']}: {text}" for text in record["warnings"]]
        for table in ("payoff", "mixtures", "rounds"):
            frame = read_table(layout.game(path) / f"{table}.csv").assign(seed=entry["seed"])
            tables.setdefault(name, {}).setdefault(table, []).append(frame)
        for side, role in enumerate(record["match"]["roles"]):
            made_with: dict[str, Any] = next((run for run in record["runs"] if run["role"] == role), {})
            about = {"env": name, "agent": role, "seed": entry["seed"], "requests": {}}
            run = RunData(about, made_with | {"status": "finished"}, Points.load(work / f"points-{side}.npz"))
            roles.setdefault((name, role), []).append(run)
    games = {
        name: GameFindings(
            roles=record["match"]["roles"],
            measure="return" if record["match"]["win"] is None else "win rate",
            method=record["method"],
            **{table: pd.concat(frames, ignore_index=True) for table, frames in tables[name].items()},
        )
        for name, record in records.items()
    }
    return games, roles, unfinished
