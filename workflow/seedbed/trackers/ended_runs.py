"""The runs of a plan that have ended, with all that a writer gets of them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from seedbed.config.spec import Call, RunSpec
from seedbed.importers.discovery import MERGED_NAME
from seedbed.logs.events.reader import EventFile
from seedbed.plan.decisions import known_rounds
from seedbed.plan.plan import Plan
from seedbed.plan.runs import TrainedRun
from seedbed.records import Record
from seedbed.results.finished import finished_run
from seedbed.results.tables import read_table
from seedbed.status import Status
from seedbed.store.reading import open_run
from seedbed.store.result import Outcome
from seedbed.store.run import RunOptions, StoredRun
from seedbed.store.tracking import ReceiptFile, TrackedRun
from seedbed.trackers.rows import LoggedStep, rows_of


class EndedRun(Record, frozen=True):
    run: TrackedRun
    status: Status
    steps: int
    final: dict[str, float]
    # Whether the tables have yet to get its score. A game's members have none.
    awaits_score: bool
    store: str
    # Its event file in the results, if the store does not have the run.
    events: str | None
    # Those of the config, and those that it trained with.
    writers: list[Call]
    live_writers: list[Call]

    def rows(self) -> list[LoggedStep]:
        if self.events is not None:
            return rows_of(EventFile(Path(self.events), warn=lambda warning: None))
        return rows_of(open_run(StoredRun(Path(self.store, self.run.fingerprint))))

    def receipt(self, writer: Call, offline: bool = False) -> ReceiptFile:
        return ReceiptFile(Path(self.store), self.run, writer, offline)


def ended_runs(plan: Plan) -> list[EndedRun]:
    """Those that have writers, with the members of games and without the trials of searches."""
    scores = _Scores(plan)
    ended = [_ended_agent(plan, run, scores) for run in plan.trained_so_far() if run.options.writers]
    return [*filter(None, ended), *_ended_members(plan)]


class _ScoredRun(NamedTuple):
    """Tables may be older than a run. The seconds tell two trainings with one fingerprint apart."""

    env: str
    agent: str
    fingerprint: str
    seconds: float


class _Scores:
    """The score and the further metrics of each run, as the tables have them."""

    def __init__(self, plan: Plan) -> None:
        layout = plan.layout
        tables = {name: layout.metric_table(name, "scores") for name in plan.study.metric_names()}
        self._by_run: dict[_ScoredRun, dict[str, float]] = defaultdict(dict)
        for name, path in (tables | {"score": layout.table("scores")}).items():
            if not path.exists():
                continue
            for row in read_table(path).itertuples():
                if not math.isnan(row.score):
                    self._by_run[_ScoredRun(row.env, row.agent, row.fingerprint, row.seconds)][name] = row.score

    def of(self, run: TrainedRun, outcome: Outcome) -> dict[str, float]:
        return self._by_run[_ScoredRun(run.name.env, run.name.agent, run.stored.fingerprint, outcome.seconds)]


def _ended_agent(plan: Plan, run: TrainedRun, scores: _Scores) -> EndedRun | None:
    finished = finished_run(run.stored, plan.layout.run(run.name.key))
    if finished is None:
        return None
    outcome, events = finished.outcome, None if finished.is_in_store else finished.folder / MERGED_NAME
    return _ended(run.stored, run.spec, run.options, outcome, scores.of(run, outcome), events)


def _ended_members(plan: Plan) -> Iterator[EndedRun]:
    for game in plan.games:
        if not any(role.options.writers for role in game.game.roles):
            continue
        for each_round in known_rounds(game, plan.layout.folder, game.rounds):
            for member in each_round.filled.values():
                if member.options.writers and (result := member.run.result()):
                    yield _ended(member.run, member.spec, member.options, result, scores=None, events=None)


def _ended(
    stored: StoredRun,
    spec: RunSpec,
    options: RunOptions,
    outcome: Outcome,
    scores: dict[str, float] | None,
    events: Path | None,
) -> EndedRun:
    return EndedRun(
        run=TrackedRun.of_ended(stored.fingerprint, outcome, spec, options),
        status=outcome.status,
        steps=outcome.steps,
        final={"steps": float(outcome.steps), "seconds": outcome.seconds} | (scores or {}),
        awaits_score=scores == {} and outcome.status == Status.FINISHED,
        store=str(stored.folder.parent),
        events=str(events) if events else None,
        writers=options.writers,
        live_writers=StoredRun(stored.folder, options.request_name()).options().writers,
    )
