"""Reads what format 1 of the store kept in `.work/` alone, so that its results need no store and no training."""

from pathlib import Path
from typing import Any

from seedbed.config.requests import EvaluationRequest
from seedbed.migrations.old_json import read_json_or
from seedbed.results.layout import Layout
from seedbed.results.scores import ScoredEvaluation


def evaluations(layout: Layout, run: str, fingerprint: str) -> list[ScoredEvaluation]:
    """The final evaluation and the tests of a run, if they were played for that fingerprint."""
    wanted = read_json_or(layout.run_work(run) / "requests.json", {})
    if Path(wanted.get("stored", "")).name != fingerprint:
        return []
    played = read_json_or(layout.run_work(run) / "evaluation.json", {})
    return [ScoredEvaluation(EvaluationRequest(**wanted["requests"][name]), means) for name, means in played.items()]


def exported_game(layout: Layout, game: str) -> dict[str, Any] | None:
    """The settings of the game that was exported to its folder, under the names of `selfplay.game.Game`."""
    work = layout.work / "games" / game
    if not (work / "exported.json").exists():
        return None
    return read_json_or(work / "game.json", None)


def planned_fingerprints(layout: Layout) -> set[str]:
    """The runs and members that the experiment's latest plan asked for."""
    files = [*layout.work.glob("runs/*/*/*/source.json"), *layout.work.glob("games/*/*/round-*/member-*.json")]
    found = {Path(read_json_or(file, {}).get("stored", "")).name for file in files} - {""}
    # A member in training has no file yet, only its link.
    links = [*layout.live.glob("*/*/seed-*"), *layout.live.glob("games/*/*/*/*")]
    return found | {link.resolve().parent.name for link in links}
