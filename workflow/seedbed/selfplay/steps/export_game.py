"""The export_game step: a game's tables, members and curves, in `games/GAME/seed-N/`."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as replace_fields

from seedbed.console import warn
from seedbed.errors import UserError, truncated_list
from seedbed.importers.discovery import MERGED_NAME
from seedbed.logs.csv_writer import write_rows
from seedbed.logs.events.reader import Attachment
from seedbed.logs.events.writer import write_events
from seedbed.logs.points import Points
from seedbed.logs.segments import no_episodes
from seedbed.plan.decisions import Round, known_rounds
from seedbed.plan.jobs import ExportGame
from seedbed.records import as_plain, fields_of
from seedbed.results.last_copies import move_last_copy
from seedbed.results.layout import GAME_FILES, member_file, role_folder
from seedbed.results.manifests import Staging, remove_written
from seedbed.results.record import GameRecord, MemberRecord, WeightedMember, read_game_record, write_game_record
from seedbed.runners.sb3.files import MODELS, copy_model, is_whole_model, with_model_files
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.selfplay.game import Policy, Seat
from seedbed.selfplay.history import COLUMNS, ROWS, History, Member
from seedbed.selfplay.plan.rounds import PlannedGame
from seedbed.status import Status
from seedbed.steps.decide import unfinished_round
from seedbed.steps.export_csv import write_csvs
from seedbed.store.reading import DamagedRunError, RunContent, holds_whole_run, read_run
from seedbed.store.result import Outcome
from seedbed.store.run import StoredRun
from seedbed.usercode.copies import Copies
from seedbed.usercode.versions import Versions


def export_game(job: ExportGame) -> None:
    """Publishes the game. Only a `partial` job takes one whose rounds are not all complete."""
    game, layout = job.game, job.layout
    with job.publishing() as staged:
        target = staged.layout.game(job.key)
        known = known_rounds(game, layout.folder, game.rounds)
        rounds = game.complete_rounds(known)
        if game.is_published(layout):
            _refresh(job, rounds, staged)
            return
        if len(rounds) <= game.rounds and not job.partial:
            raise unfinished_round(game, layout.folder, known[len(rounds)])
        if rounds:
            _export(job, rounds, target)
        else:
            staged.keep(layout.game(job.key).rglob("*"))


def _refresh(job: ExportGame, rounds: list[Round], staged: Staging) -> None:
    """Writes a published game again, which brings back any lost file, unless the store cannot give it whole."""
    folder, target = job.layout.game(job.key), staged.layout.game(job.key)
    record = read_game_record(folder)
    assert record is not None
    cause = "it lacks a member or a payoff"
    if len(rounds) > job.game.rounds:
        try:
            _export(job, rounds, target)
            return
        except DamagedRunError as error:
            cause = error.cause
            shutil.rmtree(target)
    if any(StoredRun(Path(job.game.store, run.fingerprint)).has_ended() for run in record.runs):
        warn(f"{job.game.store}: cannot give this game whole: {cause}. Its copy in {folder} is kept, and used.")
    if lost := [name for name in GAME_FILES if not (folder / name).exists()]:
        raise UserError(
            f"{folder}: has lost {truncated_list(lost)}, and the store cannot give this game whole. "
            "Restore it, or delete this folder to train the game again."
        )
    staged.keep(folder.rglob("*"))
    write_game_record(target, _with_code(record, job))


def _export(job: ExportGame, rounds: list[Round], target: Path) -> None:
    """Writes the game into `target`, and clears its published folder."""
    write_game_record(target, _with_code(_write_game(job.game, rounds, target), job))
    folder, store = job.layout.game(job.key), Path(job.game.store)
    old = read_game_record(folder)
    if old and not all(holds_whole_run(StoredRun(store / run.fingerprint), run.digest) for run in old.runs):
        move_last_copy(job.layout, folder, "the store no longer has all of their members")
    remove_written(job.layout, job.manifest)


def _write_game(planned: PlannedGame, rounds: list[Round], folder: Path) -> GameRecord:
    game, history, last = planned.game, planned.history(rounds), len(rounds) - 1
    _write_tables(history, last, folder)
    runs = []
    for side, role in enumerate(game.roles):
        for index in range(game.population):
            seats = [Seat(each.number, side, index) for each in rounds]
            seats = [seat for seat in seats if seat in history.trained]
            stored = [rounds[seat.round].filled[planned.slot_name(seat)].run for seat in seats]
            contents = [_read_member(run) for run in stored]
            if contents:
                _write_joined_logs(contents, folder / role_folder(role.name, index, game.population))
            for seat, run, content in zip(seats, stored, contents, strict=True):
                runs.append(_member_record(role.name, game.member_name(seat), run, content))
    members = {}
    for role, mixture in zip(game.roles, history.mixtures(last), strict=True):
        members[role.name] = [
            WeightedMember(member.name, weight, _copy_member(member, role.name, history.store, folder))
            for member, weight in mixture
        ]
    warnings = _zero_sum_warnings(history, last)
    warnings += [f"{run.role}, {run.member}: {text}" for run in runs for text in run.warnings]
    return GameRecord(
        name=game.name,
        seed=game.seed,
        match=game.match,
        method=game.method,
        deterministic=game.deterministic,
        rounds=last,
        members=members,
        runs=runs,
        warnings=warnings,
        settings=game.settings_digest(),
    )


def _with_code(record: GameRecord, job: ExportGame) -> GameRecord:
    """Copies the game's code to the results, and returns the record with what the store knows of that code."""
    store, results = Path(job.game.store), job.layout.folder
    copies, stored = Copies(store, results), Versions(store)
    uses = [role.options.code for role in job.game.game.roles if role.options.code]
    versions = [version for use in uses if (version := stored.named(use))]
    files = {file.path: file for version in versions for file in version.source_hashes[0].files}
    for member in record.runs:
        files |= {file.path: file for file in copies.snapshot(member.code)}
    code = copies.add_snapshot(files.values())
    for name in {code, *(member.code for member in record.runs)}:
        Copies(results).take_snapshot(copies, name)
    for use in uses:
        stored.publish(use.lineage, results)
    edits = {edit.sentence(): edit for version in versions for edit in version.edits}
    return replace_fields(record, code=code, accepted_edits=list(edits.values()))


def _read_member(run: StoredRun) -> RunContent:
    content = read_run(run)
    if not is_whole_model(run.folder / MODELS["final"], Sb3Spec.of(content.spec)):
        raise DamagedRunError(run, "a member's model is missing or damaged")
    return content


def _write_tables(history: History, last: int, folder: Path) -> None:
    played = {(row.name, column.name) for number in range(last + 1) for row, column in history.new_pairs(number)}
    cells = [
        {"row": row.name, "column": column.name} | as_plain(history.cell(row, column))
        for row in history.pool(ROWS, last)
        for column in history.pool(COLUMNS, last)
        if (row.name, column.name) in played
    ]
    write_rows(folder / "payoff.csv", ["row", "column", "payoff", "stderr", "episodes"], cells)
    weights, values = [], []
    for number in range(last + 1):
        mixtures = history.mixtures(number)
        for role, mixture in zip(history.game.roles, mixtures, strict=True):
            for member, weight in mixture:
                weights.append({"round": number, "role": role.name, "member": member.name, "weight": weight})
        exploitability = history.exploitability(number)
        values.append({"round": number, "value": history.payoff(*mixtures), "exploitability_estimate": exploitability})
    write_rows(folder / "mixtures.csv", ["round", "role", "member", "weight"], weights)
    write_rows(folder / "rounds.csv", ["round", "value", "exploitability_estimate"], values)


def _zero_sum_warnings(history: History, last: int) -> list[str]:
    pairs = [pair for number in range(last + 1) for pair in history.new_pairs(number)]
    totals = np.array([history.cell(*pair).summed_returns for pair in pairs])
    if history.game.match["win"] is not None or np.ptp(totals) <= 1e-6 * max(1.0, np.abs(totals).max()):
        return []
    return [
        f"The payoff is not zero-sum: the two returns add up to between {totals.min():.4g} and {totals.max():.4g}. "
        f"The payoffs and the value are {history.game.roles[0].name}'s return, and do not tell the other role's."
    ]


def _member_record(role: str, member: str, run: StoredRun, content: RunContent) -> MemberRecord:
    result = content.result
    outcome = fields_of(result, Outcome)
    if result.status == Status.DIVERGED:
        outcome["warnings"] = [*result.warnings, "It diverged, so the policy that it started from stands in for it."]
    return MemberRecord(
        **outcome, role=role, member=member, fingerprint=run.fingerprint, latest_return=result.latest_return
    )


def _copy_member(member: Member, role: str, store: Path, folder: Path) -> Policy:
    """Copies a member's model, if it has one, and returns its policy with the path from the game's folder."""
    policy = with_model_files(member.policy, store)
    if "model" in policy:
        relative = member_file(role, member.name)
        copy_model(Path(policy["model"]["path"]), folder / relative)
        policy["model"]["path"] = relative
        policy.pop("normalize", None)
    return policy


def _write_joined_logs(members: list[RunContent], folder: Path) -> None:
    """Joins one member of each round into logs whose steps and timers run on."""
    parts: list[Points] = []
    attachments: list[Attachment] = []
    episodes = no_episodes()
    seconds_before: dict[str, float] = {}
    steps_before = 0
    for member in members:
        points = member.points
        for tag, rows in points.rows_by_tag().items():
            if tag.startswith("time/") and tag.endswith("_seconds"):
                points.value[rows] += seconds_before.get(tag, 0.0)
                seconds_before[tag] = float(points.value[rows[-1]])
        parts.append(replace(points, step=points.step + steps_before))
        attachments += [replace(each, step=each.step + steps_before) for each in member.attachments]
        for table, found in member.episodes.items():
            episodes[table] += [row | {"step": row["step"] + steps_before} for row in found]
        steps_before += member.result.steps
    joined = Points.join(parts)
    write_events(folder / MERGED_NAME, joined, attachments)
    write_csvs(folder, joined, [episodes])
