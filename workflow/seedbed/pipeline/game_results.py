"""Reads the exported seeds of each game for the aggregate step."""

from collections.abc import Iterator
from typing import Any

from seedbed.analysis.games import GameSeed
from seedbed.files import read_json
from seedbed.logs.points import Points
from seedbed.pipeline.layout import Layout
from seedbed.pipeline.results import read_table
from seedbed.pipeline.run_data import run_data
from seedbed.status import Status


def load_games(layout: Layout, planned: dict[str, dict[str, Any]]) -> Iterator[GameSeed]:
    """Each planned seed of a game that has been exported."""
    for path, entry in planned.items():
        work, folder = layout.game_work(path), layout.game(path)
        if not (work / "points-1.npz").exists():
            continue
        record = read_json(folder / "game.json")
        roles = []
        for side, role in enumerate(record["match"]["roles"]):
            made_with: dict[str, Any] = next((run for run in record["runs"] if run["role"] == role), {})
            points = Points.load(work / f"points-{side}.npz")
            roles.append(run_data(entry["name"], role, entry["seed"], made_with | {"status": Status.FINISHED}, points))
        yield GameSeed(
            name=entry["name"],
            seed=entry["seed"],
            method=record["method"],
            measure="return" if record["match"]["win"] is None else "win rate",
            finished=record["rounds"] == entry["rounds"],
            warnings=record["warnings"],
            payoff=read_table(folder / "payoff.csv"),
            mixtures=read_table(folder / "mixtures.csv"),
            rounds=read_table(folder / "rounds.csv"),
            roles=roles,
        )
