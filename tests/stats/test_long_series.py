"""A series that is too long for memory gives the numbers that it would give in memory."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from seedbed.logs.points import Points
from seedbed.metrics import Measure, Metric, TrainingPoint
from seedbed.stats.aggregation import aggregate
from seedbed.stats.runs.measuring import measure
from seedbed.stats.runs.reductions import InfoTags
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.run_tables import score_row
from seedbed.stats.runs.series import Scalars
from seedbed.stats.study import EnvSettings
from seedbed.status import Status
from seedbed.threshold import Threshold
from test_aggregation import STUDY

TAG = "episode/return"


def keep_at_most(monkeypatch, points):
    monkeypatch.setattr("seedbed.stats.runs.series._MOST_POINTS", points)
    monkeypatch.setattr("seedbed.stats.runs.series._THINNED_POINTS", points // 2)


def run_of(points, **fields):
    return RunData("e", "a", 0, Status.FINISHED, Scalars(lambda: points.blocks(7)), **fields)


def series_of(tag, steps, values):
    return Points.of([tag], 0 * steps, steps, 1.7e9 + steps, values)


@pytest.mark.parametrize("steps_go_back", [False, True])
def test_scores_and_thresholds_are_exact(monkeypatch, steps_go_back):
    generator = np.random.default_rng(0)
    steps = np.sort(generator.integers(300, size=500))
    if steps_go_back:
        steps = np.roll(steps, 130)
    values = steps + generator.normal(0, 20, 500)
    values[[0, 1, 2, 250, 490]] = np.nan
    measures = [
        Measure(tag=TAG, **how) for how in ({}, {"last": 100}, {"area": True}, {"at": TrainingPoint(123.5, False)})
    ]

    def numbers():
        run = run_of(series_of(TAG, steps, values), wall_spans=[(1.7e9, 1.8e9)])
        found = [measure(run, how) for how in measures]
        row = score_row(run, Threshold(TAG, 200))
        # The clock, which is thinned as any curve is, runs at a step a second.
        assert row.seconds_to_threshold == pytest.approx(row.steps_to_threshold, abs=0.5)
        crossing = [row.steps_to_threshold, row.still_there, row.seconds]
        return [each.value for each in found] + crossing, [each.warning for each in found]

    whole, warnings = numbers()
    assert whole[1] == pytest.approx(np.nanmean(values[-100:]))
    keep_at_most(monkeypatch, 20)
    assert numbers() == (pytest.approx(whole, rel=1e-12), warnings)


def test_a_long_curve_has_the_means_of_equal_groups_and_keeps_its_ends(monkeypatch):
    keep_at_most(monkeypatch, 8)
    steps = 10 * np.arange(11)
    run = run_of(series_of(TAG, steps, [5, 1, 2, 6, 0, np.nan, 4, 7, 8, 9, -1]))
    assert [each.tolist() for each in run.curve(TAG)] == [[0, 20, 50, 80, 100], [5, 3, 2, 8, -1]]
    assert run.curve(TAG, smooth=6).values.tolist() == [5, 4, 2.5, 5, 3.5]


def test_a_flag_is_zero_in_all_the_episodes_before_it_was_met(monkeypatch):
    keep_at_most(monkeypatch, 8)
    steps = np.arange(40)
    points = Points.join([series_of("episode/length", steps, steps), series_of("episode/won", steps[30:], [1] * 10)])
    run = run_of(points, info_tags=InfoTags(flags=["episode/won"]))
    assert measure(run, Measure(tag="episode/won", last=25)).value == 0.4


def test_aggregation_does_not_hold_a_long_run(monkeypatch):
    keep_at_most(monkeypatch, 1000)
    count = 1_000_000

    def blocks():
        for start in range(0, count, 10_000):
            steps = np.arange(start + 1, start + 10_001)
            yield series_of(TAG, steps, steps)

    env = EnvSettings(Threshold(TAG, 777_777), score=Metric(Measure(tag=TAG, last=100)))
    study = replace(STUDY, envs={"e": env}, analysis=replace(STUDY.analysis, tags=[TAG]))
    tracemalloc.start()
    try:
        findings = aggregate(study, [[RunData("e", "a", 0, Status.FINISHED, Scalars(blocks))]], [], 0)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * count / 2  # Half of what the values alone would take.
    assert findings.scores.loc[0, ["score", "steps_to_threshold"]].tolist() == [count - 49.5, 777_777]
    shown = findings.curves["e"][TAG]["a"].shown()
    np.testing.assert_allclose(shown.mean, shown.x, atol=count / 1000)
