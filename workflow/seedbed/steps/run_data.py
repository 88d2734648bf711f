"""Reads runs and games for the aggregate step."""

from dataclasses import replace

from seedbed.analysis.games import GameSeed
from seedbed.analysis.run_data import Origin, RunData
from seedbed.errors import UserError
from seedbed.logs.discovery import MERGED_NAME
from seedbed.logs.events.reader import read_events
from seedbed.logs.points import Points
from seedbed.logs.segments import read_segments
from seedbed.plan.game_rounds import PlannedGame
from seedbed.plan.jobs import Evaluate, RunJobs
from seedbed.plan.runs import StoredSource
from seedbed.records import as_plain, read_record
from seedbed.results.layout import Layout, role_folder
from seedbed.results.record import ImportedRecord, TrainedRecord, read_run_record
from seedbed.results.scores import Scores
from seedbed.results.tables import read_table
from seedbed.status import Status
from seedbed.store.result import Outcome
from seedbed.store.status import run_status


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
        run = _imported(record, Points.load(layout.points(merge.key)))
    else:
        run = _trained(record, Points.load(layout.points(merge.key)))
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
        warnings=record.warnings,
        origin=_origin(record),
        engine=spec.engine,
    )


def _origin(outcome: Outcome) -> Origin:
    git = as_plain(outcome.git) or {}
    return Origin(outcome.versions, outcome.hardware, {name: str(value) for name, value in git.items()})


def _with_scores(run: RunData, evaluate: Evaluate) -> RunData:
    scores = read_record(evaluate.layout.scores(evaluate.key), Scores)
    final = scores.means(evaluate.requests.final) or {}
    tests = {name: scores.means(request) or {} for name, request in evaluate.requests.tests.items()}
    return replace(run, score=final["return"], score_source="final_evaluation", tests=tests)


def _unpublished(jobs: RunJobs) -> RunData:
    name, source = jobs.merge.name, jobs.merge.source
    if not isinstance(source, StoredSource):
        return RunData(name.env, name.agent, name.seed, Status.FAILED, Points.from_rows([]))
    stored = source.run
    status = run_status(stored)
    points, _, _ = read_segments(stored.segments, stored.logs_so_far())
    return RunData(
        name.env,
        name.agent,
        name.seed,
        Status.UNSCORED if status.state == Status.FINISHED else status.state,
        points,
        steps=status.steps,
        budget=status.steps,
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
        files = [
            folder / role_folder(role.name, index, game.population) / MERGED_NAME for index in range(game.population)
        ]
        points = Points.join([read_events(file).points for file in files if file.exists()])
        members = [run for run in record.runs if run.role == role.name]
        origin = _origin(members[0]) if members else None
        roles.append(RunData(game.name, role.name, game.seed, Status.FINISHED, points, origin=origin))
    return GameSeed(
        name=game.name,
        seed=game.seed,
        method=game.method,
        measure="return" if game.match["win"] is None else "win rate",
        finished=record.rounds == planned.rounds,
        warnings=record.warnings,
        payoff=read_table(folder / "payoff.csv"),
        mixtures=read_table(folder / "mixtures.csv"),
        rounds=read_table(folder / "rounds.csv"),
        roles=roles,
    )
