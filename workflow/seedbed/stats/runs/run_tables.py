"""The tables that list runs and agents one by one: scores, tests and agents."""

from dataclasses import astuple, fields
from typing import NamedTuple

import numpy as np
import pandas as pd

from seedbed.stats.inference.decisions import Decisions, PairDecision
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.value_source import ValueSource
from seedbed.stats.study import ImportedScore, Study
from seedbed.status import ENDED, Status
from seedbed.threshold import Threshold


class ScoreRow(NamedTuple):
    """A run's row in the table of scores."""

    env: str
    agent: str
    seed: int | str
    score: float | None
    score_source: ValueSource | None
    status: str
    stop_reason: str | None = None
    steps: int | None = None
    seconds: float | None = None
    reached: bool | None = None
    steps_to_threshold: int | None = None
    fingerprint: str | None = None
    seconds_to_threshold: float | None = None
    budget: int | None = None
    still_there: bool | None = None


# Types that can hold a missing value.
_SCORE_TYPES = {
    "score": float,
    "steps": "Int64",
    "seconds": float,
    "reached": "boolean",
    "steps_to_threshold": "Int64",
    "seconds_to_threshold": float,
    "budget": float,
    "still_there": "boolean",
}
# A test's columns depend on the env's info keys.
TestRow = dict[str, str | float]


class _Crossing(NamedTuple):
    """Whether and when a run first met its threshold. All is None where the question does not arise."""

    reached: bool | None = None
    # Whether its last point meets the threshold, and it did not diverge.
    still_there: bool | None = None
    steps: int | None = None
    seconds: float | None = None


def _first_crossing(run: RunData, threshold: Threshold | None) -> _Crossing:
    if threshold is None or run.status not in ENDED or run.counter_of(threshold.tag):
        return _Crossing()
    if not run.has_curve(threshold.tag):
        return _Crossing()
    step = None
    for steps, values in run.series(threshold.tag).pieces():
        # Event files hold 32 bits, in which a win rate of 0.9 lies below 0.9.
        is_met = threshold.is_met_by(values.astype(np.float32))
        if step is None and is_met.any():
            step = int(steps[is_met][0])
    if step is None:
        return _Crossing(reached=False, still_there=False)
    still_there = bool(is_met[-1]) and run.status != Status.DIVERGED
    seconds = None
    if run.clock is not None:
        seconds = round(float(np.interp(step, *run.clock)), 3)
    return _Crossing(reached=True, still_there=still_there, steps=step, seconds=seconds)


def score_row(run: RunData, threshold: Threshold | None) -> ScoreRow:
    """The row of a run, on an env with this threshold, with its score yet to be filled in."""
    seconds = run.seconds
    if seconds is None and run.clock is not None:
        seconds = round(float(run.clock.values[-1]), 3)
    crossing = _first_crossing(run, threshold)
    return ScoreRow(
        env=run.env,
        agent=run.agent,
        seed=run.seed,
        score=None,
        score_source=None,
        status=str(run.status),
        stop_reason=None if run.stop_reason is None else str(run.stop_reason),
        steps=run.steps,
        seconds=seconds,
        reached=crossing.reached,
        steps_to_threshold=crossing.steps,
        fingerprint=run.fingerprint,
        seconds_to_threshold=crossing.seconds,
        budget=run.budget,
        still_there=crossing.still_there,
    )


def imported_score_row(run: ImportedScore) -> ScoreRow:
    """Like `score_row`, for a run of which only the score is known."""
    return ScoreRow(run.env, run.agent, run.seed, None, None, str(run.status))


def score_table(study: Study, rows: list[ScoreRow]) -> pd.DataFrame:
    """The rows in the order of the study's envs and agents."""
    env_order = {env: index for index, env in enumerate(study.envs)}
    agent_order = {agent: index for index, agent in enumerate(study.agents)}
    rows = sorted(rows, key=lambda row: (env_order[row.env], agent_order[row.agent]))
    return pd.DataFrame(rows, columns=ScoreRow._fields).astype(_SCORE_TYPES)


def rows_of_tests(run: RunData) -> list[TestRow]:
    """A row for each of the run's tests."""
    rows = []
    for test, means in run.tests.items():
        row: TestRow = {"env": run.env, "agent": run.agent, "seed": run.seed, "test": test}
        for column, mean in means.items():
            row["score" if column == "return" else column] = mean
        rows.append(row)
    return rows


def table_of_tests(rows: list[TestRow]) -> pd.DataFrame:
    """The tests' scores, and a column for each `info/KEY` that any test has."""
    info_columns = sorted({column for row in rows for column in row if "/" in column})
    return pd.DataFrame(rows, columns=["env", "agent", "seed", "test", "score", *info_columns])


def decision_table(decisions: Decisions) -> pd.DataFrame:
    """A row for each pair that `decide` compares."""
    columns = [column.name for column in fields(PairDecision)]
    table = pd.DataFrame([astuple(pair) for pair in decisions.pairs], columns=columns)
    return table.assign(verdict=[str(pair.verdict) for pair in decisions.pairs])


def agent_table(study: Study) -> pd.DataFrame:
    """A row for each agent, and a column for each swept key."""
    if not study.agents:
        return pd.DataFrame(columns=["agent"])
    rows = []
    for agent in study.agents:
        row = {"agent": agent}
        if agent in study.sweep_points:
            row |= study.sweep_points[agent].values
        rows.append(row)
    return pd.DataFrame(rows)
