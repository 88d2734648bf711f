"""The export_game step: a game's tables, members and curves, in `games/<game>/seed-<n>/`."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from seedbed.errors import UserError, some
from seedbed.files import copy_file, read_json, write_json
from seedbed.logs.discovery import MERGED_NAME
from seedbed.logs.events.writer import write_events
from seedbed.logs.points import Points
from seedbed.logs.segments import read_episodes, read_segments
from seedbed.logs.tabular.csv_writer import write_rows
from seedbed.names import folder_name
from seedbed.pipeline.layout import RESULTS_FORMAT, Layout
from seedbed.pipeline.publish import Tables, write_csvs
from seedbed.pipeline.train import require_result
from seedbed.selfplay.history import History, Member
from seedbed.selfplay.schedule import BATCHES, Slot, members_of_round
from seedbed.store.fingerprint import normalisation_file
from seedbed.store.run import StoredRun


def rounds_done(work: Path) -> int:
    """How many rounds, round 0 among them, have all their files."""
    game = read_json(work / "game.json")

    def done(number: int) -> bool:
        files = [
            *(slot.file for slot in members_of_round(game, number)),
            *(f"round-{number}/payoffs-{b}.json" for b in range(BATCHES)),
        ]
        return all((work / file).exists() and not (work / file).with_suffix(".failed").exists() for file in files)

    return next(number for number in count() if not done(number))


def export_game_step(work: Path) -> None:
    history, wanted = History(work), read_json(work / "rounds.json")
    game, last = history.game, min(wanted, rounds_done(work) - 1)
    if last >= 0:
        _export(history, last)
    if last < wanted:
        logs = some(path.with_suffix(".log") for path in sorted(work.glob(f"round-{last + 1}/*.failed")))
        raise UserError(
            f"{game['name']}, seed {game['seed']}: round {last + 1} is not finished." + f" See {logs}." * bool(logs)
        )
    write_json(work / "exported.json", last)


def _export(history: History, last: int) -> None:
    game, names = history.game, [role["name"] for role in history.game["roles"]]
    folder = Layout(Path(game["folder"])).game(game["path"])
    shutil.rmtree(folder, ignore_errors=True)
    cells, mixtures = history.cells(last), [history.mixtures(number) for number in range(last + 1)]
    pairs = [(row.name, column.name) for row in history.pool(0, last) for column in history.pool(1, last)]
    write_rows(
        folder / "payoff.csv",
        ["row", "column", "payoff", "stderr", "episodes"],
        (cells[p] for p in pairs if p in cells),
    )
    weights = (
        {"round": number, "role": name, "member": member.name, "weight": weight}
        for number, both in enumerate(mixtures)
        for name, mixture in zip(names, both, strict=True)
        for member, weight in mixture
    )
    write_rows(folder / "mixtures.csv", ["round", "role", "member", "weight"], weights)
    write_rows(
        folder / "rounds.csv", ["round", "value", "exploitability_estimate"], map(history.measures, range(last + 1))
    )
    warnings = list(_not_zero_sum(game, list(cells.values())))
    runs: list[dict[str, Any]] = []
    for side, name in enumerate(names):
        lines = [
            _export_line(
                history,
                [slot for n in range(last + 1) for slot in history.slots(side, n) if slot.index == index],
                folder,
                runs,
            )
            for index in range(game["population"] * (not game["roles"][side]["fixed"]))
        ]
        Points.join(lines).save(history.folder / f"points-{side}.npz")
        warnings += [
            f"{name}, {run['member']}: {text}" for run in runs if run["role"] == name for text in run["warnings"]
        ]
    members = {
        name: [
            {"name": member.name, "weight": weight, "policy": _copy_member(member, folder, name)}
            for member, weight in mixture
        ]
        for name, mixture in zip(names, mixtures[-1], strict=True)
    }
    about = {key: game[key] for key in ("name", "seed", "match", "method", "deterministic")}
    write_json(
        folder / "game.json",
        {"format": RESULTS_FORMAT} | about | {"rounds": last, "members": members, "runs": runs, "warnings": warnings},
    )


def _not_zero_sum(game: dict[str, Any], cells: list[dict[str, Any]]) -> Iterator[str]:
    totals = np.array([cell["summed_returns"] for cell in cells])
    if game["match"]["win"] is None and np.ptp(totals) > 1e-6 * max(1.0, np.abs(totals).max()):
        yield (
            f"The payoff is not zero-sum: the two returns add up to between {totals.min():.4g} and {totals.max():.4g}. "
            "Mixtures, value and exploitability treat it as if it were. Consider `payoff: {win: ...}`."
        )


def _copy_member(member: Member, folder: Path, role: str) -> dict[str, Any]:
    """Its policy, with any file now relative to the game's folder."""
    if "model" not in member.policy:
        return member.policy
    source, relative = (
        Path(member.policy["model"]["path"]),
        f"members/{folder_name(role)}/{folder_name(member.name)}.zip",
    )
    copy_file(source, folder / relative)
    if normalisation_file(source).exists():
        copy_file(normalisation_file(source), normalisation_file(folder / relative))
    return {key: value for key, value in member.policy.items() if key != "normalize"} | {
        "model": member.policy["model"] | {"path": relative}
    }


def _export_line(history: History, slots: list[Slot], folder: Path, runs: list[dict[str, Any]]) -> Points:
    """Joins one member of each round into a curve whose steps and timers run on."""
    parts, attachments, shift = [], [], 0
    episodes: Tables = {"episodes": [], "evaluations": []}
    timers: dict[str, float] = {}
    for slot in slots:
        run, role = StoredRun(Path(history.read(slot.file)["stored"])), history.game["roles"][slot.side]["name"]
        result = require_result(run)
        points, attached, _ = read_segments(run.segments, result["logs"])
        for tag, rows in points.rows_by_tag().items():
            if tag.startswith("time/") and tag.endswith("_seconds"):
                points.value[rows] += timers.get(tag, 0.0)
                timers[tag] = float(points.value[rows[-1]])
        parts.append(replace(points, step=points.step + shift))
        attachments += [replace(each, step=each.step + shift) for each in attached]
        for table, found in read_episodes(run.segments, result["logs"]).items():
            episodes[table] += [row | {"step": row["step"] + shift} for row in found]
        shift += result["steps"]
        record = {key: value for key, value in result.items() if key not in ("logs", "format")}
        stand_in = ["It diverged, so the policy that it started from stands in for it."] * (
            result["status"] == "diverged"
        )
        runs.append({"role": role, "member": slot.name(history.game), "fingerprint": run.fingerprint} | record)
        runs[-1]["warnings"] = result["warnings"] + stand_in
    joined = Points.join(parts)
    if slots:
        target = folder / "roles" / folder_name(role) / (str(slots[0].index) if history.game["population"] > 1 else "")
        write_events(target / MERGED_NAME, joined, attachments)
        write_csvs(target, joined, episodes)
    return joined
