"""Reads runs and games for the aggregate step."""

import csv
from dataclasses import replace
from pathlib import Path

from seedbed.analysis.games import GameSeed
from seedbed.analysis.run_data import Origin, RunData
from seedbed.errors import UserError, some
from seedbed.info_keys import reduction_of
from seedbed.logs.blocks import PointFile
from seedbed.logs.discovery import MERGED_NAME
from seedbed.logs.events.reader import read_events
from seedbed.logs.points import Points
from seedbed.logs.segments import read_segments
from seedbed.plan.game_rounds import PlannedGame
from seedbed.plan.jobs import Evaluate, RunJobs
from seedbed.plan.precheck import report_warnings
from seedbed.plan.runs import StoredSource
from seedbed.records import as_plain, read_record
from seedbed.results.layout import Layout, role_folder
from seedbed.results.record import ImportedRecord, TrainedRecord, read_run_record
from seedbed.results.scores import Scores
from seedbed.results.tables import read_table
from seedbed.status import Status
from seedbed.store.models import missing_steps, retrain_command
from seedbed.store.result import CUT_SHARE, Outcome
from seedbed.store.status import run_status
from seedbed.training.recording.tags import episode_tag, evaluation_tags, info_alias


def load_run(jobs: RunJobs, layout: Layout, partial: bool) -> RunData:
    """The run as it is published. For a `partial` report, one that is not is taken as far as it has trained."""
    merge, evaluate = jobs.merge, jobs.evaluate
    record = read_run_record(layout.run(merge.key)) if merge.is_done() else None
    is_scored = evaluate is None or evaluate.is_done()
    if not partial and (record is None or not is_scored):
        raise UserError(f"{layout.run(merge.key)}: is not as this command left it. Run the command again.")
    if record is None:
        run = _unpublished(jobs)
    elif isinstance(record, ImportedRecord):
        run = _imported(record, PointFile(layout.points(merge.key)).load())
    else:
        run = _trained(record, PointFile(layout.points(merge.key)).load())
        spec = record.run_spec()
        run.reductions = _reductions(run, layout.run(merge.key), spec.info)
        run.warnings = [*run.warnings, *report_warnings(Path(merge.store), spec, run.env)]
        if not layout.without_models.exists():
            run.warnings += _missing_policies(record, layout.run(merge.key), jobs.save_every)
    if evaluate is None:
        return run
    final = evaluate.requests.final
    run = replace(run, final_episodes=final.episodes, final_deterministic=final.deterministic)
    if run.status != Status.FINISHED:
        return run
    return _with_scores(run, evaluate) if is_scored else replace(run, status=Status.UNSCORED)


def _imported(record: ImportedRecord, points: Points) -> RunData:
    return RunData(
        record.env,
        record.agent,
        record.seed,
        record.status,
        points,
        steps=record.steps,
        budget=record.steps,
        score=record.score,
        score_source=record.score_source,
        warnings=record.warnings,
        wall_spans=record.wall_spans,
        steps_from=record.steps_from,
        counter=record.counter,
        tag_counters=record.tag_counters or {},
    )


def _trained(record: TrainedRecord, points: Points) -> RunData:
    spec = record.run_spec()
    return RunData(
        record.env,
        record.agent,
        record.seed,
        record.status,
        points,
        steps=record.steps,
        budget=spec.steps,
        seconds=record.seconds,
        stop_reason=record.stop_reason,
        fingerprint=record.fingerprint,
        warnings=[*record.warnings, *(edit.sentence() for edit in record.accepted_edits if edit.forced)],
        accepted_edits=[edit.sentence() for edit in record.accepted_edits],
        origin=_origin(record),
        engine=spec.engine,
        spec=spec,
        cut_episodes={"the evaluations during training": record.cut_episodes},
    )


def _missing_policies(record: TrainedRecord, folder: Path, save_every: int | None) -> list[str]:
    """A warning if the run trained, wholly or in part, before it had this `save_every`."""
    missing = missing_steps(folder, save_every, record.run_spec().n_envs, record.steps)
    if not missing or record.status == Status.DIVERGED:
        return []
    return [
        f"It has no saved policy at step {some(missing)}, as it trained that far without `save_every: {save_every}`. "
        f"To get them, run `{retrain_command(record.env, record.agent)}` and then snakemake."
    ]


def _reductions(run: RunData, folder: Path, rules: dict[str, str]) -> dict[str, str]:
    """The rule of each tag that comes from `info`. The CSVs tell these from what a callback logs as `episode/x`."""
    reductions = {}
    for column in _info_columns(folder):
        rule = reduction_of(rules, column.removeprefix("info/")).rule
        reductions[episode_tag(column)] = rule
        for tag in evaluation_tags(column):
            alias = info_alias(tag)
            reductions[alias if run.has_logged(alias) else tag] = rule
    return reductions


def _info_columns(folder: Path) -> list[str]:
    columns = []
    for path in (folder / "episodes.csv", folder / "evaluations.csv"):
        if path.exists():
            with path.open(encoding="utf-8", errors="replace", newline="") as file:
                columns += next(csv.reader(file), [])
    return [column for column in columns if column.startswith("info/")]


def _origin(outcome: Outcome) -> Origin:
    git = as_plain(outcome.git) or {}
    return Origin(outcome.versions, outcome.hardware, {name: str(value) for name, value in git.items()})


def _with_scores(run: RunData, evaluate: Evaluate) -> RunData:
    scores = read_record(evaluate.layout.scores(evaluate.key), Scores)
    final = scores.means(evaluate.requests.final) or {}
    tests = {name: scores.means(request) or {} for name, request in evaluate.requests.tests.items()}
    best = scores.means(evaluate.requests.best) if evaluate.requests.best else None
    cut = dict(run.cut_episodes)
    requests = {"the final evaluations": evaluate.requests.final}
    requests |= {f"the test {name}": request for name, request in evaluate.requests.tests.items()}
    for name, request in requests.items():
        cut[name] = round((scores.means(request) or {}).get(CUT_SHARE, 0) * request.episodes)
    return replace(run, final=final, best=best, tests=tests, cut_episodes=cut)


def _unpublished(jobs: RunJobs) -> RunData:
    name, source = jobs.merge.name, jobs.merge.source
    if not isinstance(source, StoredSource):
        return RunData(name.env, name.agent, name.seed, Status.FAILED, Points.from_rows([]))
    stored = source.run
    status = run_status(stored)
    points, _, _ = read_segments(stored.segments, stored.logs_so_far())
    budget = status.steps
    if budget == 0 and not stored.has_ended():
        budget = None  # A budget of 0 marks a fixed policy.
    return RunData(
        name.env,
        name.agent,
        name.seed,
        Status.UNSCORED if status.state == Status.FINISHED else status.state,
        points,
        steps=status.steps,
        budget=budget,
        fingerprint=stored.fingerprint,
        warnings=[status.error] if status.error else [],
    )


def load_game(planned: PlannedGame, layout: Layout) -> GameSeed | None:
    """One seed of a game, as far as it is published."""
    record = planned.published_record(layout)
    if record is None:
        return None
    game, folder = planned.game, layout.game(planned.key)
    roles = []
    for role in game.roles:
        folders = [folder / role_folder(role.name, index, game.population) for index in range(game.population)]
        files = [each / MERGED_NAME for each in folders]
        points = Points.join([read_events(file).points for file in files if file.exists()])
        members = [run for run in record.runs if run.role == role.name]
        origin = _origin(members[0]) if members else None
        run = RunData(game.name, role.name, game.seed, Status.FINISHED, points, origin=origin)
        run.accepted_edits = [edit.sentence() for edit in record.accepted_edits]
        if not role.fixed:
            run.spec = role.spec
            run.reductions = _reductions(run, folders[0], role.spec.info)
        roles.append(run)
    return GameSeed(
        name=game.name,
        seed=game.seed,
        method=game.method,
        measure="return" if game.match["win"] is None else "win rate",
        finished=record.rounds == planned.rounds,
        warnings=[*record.warnings, *(edit.sentence() for edit in record.accepted_edits if edit.forced)],
        payoff=read_table(folder / "payoff.csv"),
        mixtures=read_table(folder / "mixtures.csv"),
        rounds=read_table(folder / "rounds.csv"),
        roles=roles,
    )
