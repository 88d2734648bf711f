"""Bounds, ties, direction and diverged runs, through the public `summarize` and `compare`."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import seedbed
from seedbed.analysis import notes
from seedbed.analysis.aggregation import aggregate
from seedbed.analysis.curves import describe
from seedbed.analysis.intervals import unseen_failure_rate
from seedbed.analysis.study import EnvSettings, SweepPoint
from seedbed.metrics import Metric, Scale
from seedbed.reporting.tables import write_tables
from seedbed.results.tables import read_table
from seedbed.status import Status
from test_aggregation import REWARD, STUDY, run

CARTPOLE = [55.18, 168.12, 494.18, 497.96, 500]
BOUNDS = (0, 500)
DIVERGED = None


def table(env="e", **by_agent):
    rows = [(env, agent, seed, score) for agent, scores in by_agent.items() for seed, score in enumerate(scores)]
    frame = pd.DataFrame(rows, columns=["env", "agent", "seed", "score"])
    return frame.assign(status=np.where(frame["score"].isna(), "diverged", "finished"))


def summary(scores, env="e", **options):
    return seedbed.summarize(scores, **options).query("env == @env and agent == 'a'").set_index("statistic")


def pair(scores, env="e", **options):
    return seedbed.compare(scores, **options).query("env == @env").iloc[0]


def interval(row):
    return row["low"], row["high"]


@pytest.fixture(autouse=True)
def no_numerical_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        yield


def test_gaffkes_interval_has_the_reference_values():
    found = summary(table(a=CARTPOLE), bounds=BOUNDS, interval="bounded").loc["mean"]
    assert interval(found) == pytest.approx((127, 478), abs=1.5) and found["note"] == ""
    tied = summary(table(a=[500] * 5), bounds=BOUNDS).loc["mean"]
    assert interval(tied) == pytest.approx((239.09, 500), abs=0.01) and notes.is_gaffkes_for_ties(tied["note"])


@pytest.mark.parametrize(("wins", "n"), [(0, 4), (1, 1), (1, 2), (3, 10), (1, 200), (199, 200)])
def test_gaffkes_interval_of_successes_is_clopper_and_pearsons(wins, n):
    found = summary(table(a=[1] * wins + [0] * (n - wins)), bounds=(0, 1), interval="bounded").loc["mean"]
    assert interval(found) == pytest.approx(tuple(stats.binomtest(wins, n).proportion_ci()), abs=1e-6)


def test_a_bounded_difference_of_successes_is_fishers_test():
    found = pair(table(a=[1] * 8 + [0] * 2, b=[1] * 3 + [0] * 7), bounds=(0, 1), interval="bounded")
    assert found["p_value"] == pytest.approx(stats.fisher_exact([[8, 2], [3, 7]]).pvalue, abs=0.01)
    assert found["low"] < 0 < found["difference"] < found["high"] < 1


@pytest.mark.parametrize("method", ["t", "bounded", "percentile"])
def test_intervals_stay_within_bounds_whatever_the_order_of_runs(method):
    scores = pd.concat([table(a=CARTPOLE, b=[3, 400, 9]), table("f", a=[480, 499, 20], b=[1, 2, 90, 4])])
    options = {"bounds": BOUNDS, "score_range": BOUNDS, "interval": method}
    found = seedbed.summarize(scores, **options)
    tops = np.where((found["env"] == "all") | (found["statistic"] == "optimality_gap"), 1, 500)
    assert (np.diff([0 * tops, found["low"], found["value"], found["high"], tops], axis=0) >= 0).all()
    backwards = scores.sort_values(["env", "agent", "seed"], ascending=[True, True, False])
    pd.testing.assert_frame_equal(seedbed.summarize(backwards, **options), found)
    pd.testing.assert_frame_equal(seedbed.compare(backwards, **options), seedbed.compare(scores, **options))


def test_clipped_and_crowded_intervals_are_approximate():
    mean = summary(table(a=CARTPOLE), bounds=BOUNDS).loc["mean"]
    assert interval(mean) == pytest.approx((76.3, 500), abs=0.5) and notes.is_approximate(mean["note"])
    near_ceiling = table(a=[0.971, 0.98, 0.985, 0.99, 0.975], b=[0.4, 0.5, 0.6, 0.45, 0.55])
    assert summary(near_ceiling, bounds=(0, 1)).at["mean", "note"] == notes.CROWDED
    assert pair(near_ceiling, bounds=(0, 1))["note"] == notes.CROWDED
    assert summary(near_ceiling, bounds=(0, 2)).at["mean", "note"] == ""
    assert interval(pair(table(a=[500, 300], b=[0, 250]), bounds=BOUNDS)) == (pytest.approx(-448, abs=5), 500)


def test_a_missing_bound_falls_back_to_t_and_says_so():
    found = summary(table(a=CARTPOLE), bounds=(0, None), interval="bounded").loc["mean"]
    assert interval(found) == pytest.approx(stats.t.interval(0.95, 4, np.mean(CARTPOLE), stats.sem(CARTPOLE)))
    assert notes.lacks_bounds(found["note"])


@pytest.mark.parametrize(
    ("n", "ends", "level"), [(3, (1, 3), 75), (5, (1, 5), 94), (10, (2, 9), 98), (20, (6, 15), 96)]
)
def test_a_median_gets_order_statistics(n, ends, level):
    median = summary(table(a=range(1, n + 1))).loc["median"]
    assert interval(median) == ends and f"a {level}% interval" in median["note"]
    assert notes.is_approximate(median["note"]) == (level < 90)


def test_agents_without_spread_get_a_permutation_p():
    found = pair(table(a=[500] * 5, b=[0] * 5), bounds=BOUNDS)
    assert found["p_value"] == pytest.approx(2 / 252) and notes.is_from_permutation(found["note"])
    assert 0 < found["low"] < found["high"] == 500
    assert pair(table(a=[500] * 3, b=[0] * 5))["p_value"] == pytest.approx(2 / 56)
    same = pair(table(a=[500] * 5, b=[500] * 5), bounds=BOUNDS)
    assert (same["p_value"], same["p_improvement"]) == (1, 0.5)
    assert interval(same) == pytest.approx((-261, 261), abs=8)
    one_tied = pair(table(a=[500] * 5, b=CARTPOLE))
    assert one_tied["p_value"] == pytest.approx(stats.ttest_1samp(CARTPOLE, 500).pvalue)
    assert notes.is_approximate(one_tied["note"])


@pytest.mark.parametrize(("envs", "expected"), [(2, 2 / 400), (9, 2e-5)])
def test_the_permutation_test_is_stratified_by_env(envs, expected):
    scores = pd.concat([table(f"e{index}", a=[index + 1] * 3, b=[0] * 3) for index in range(envs)])
    assert pair(scores, "all", score_range=(0, 10))["p_value"] == pytest.approx(expected)


def test_where_lower_is_better_the_lower_run_wins():
    scores = table(a=[1, 2, 3], b=[7, 8, DIVERGED])
    options = {"better": "lower", "bounds": (0, 12), "score_range": (10, 0)}
    raw, normalised = pair(scores, **options), pair(scores, "all", **options)
    assert (raw["difference"], raw["p_improvement"]) == (-7, 1)
    assert (normalised["difference"], normalised["p_improvement"]) == pytest.approx((0.7, 1))


def test_diverged_runs_count_at_the_floor_and_lose_every_pair():
    scores = table(a=[90, 91, 92] + [DIVERGED] * 7, b=[-5] + [60] * 8 + [DIVERGED])
    found = summary(scores, score_range=(0, 100))
    assert found.index.tolist() == ["mean", "survivors_mean", "median", "iqm", "optimality_gap"]
    assert found["value"].tolist()[:2] == [27.3, 91] and found["n"].tolist()[:2] == [10, 3]
    assert found.at["mean", "note"].startswith("n = 10, 7 diverged")
    # Three survivors win 10 pairs each, and seven diverged runs tie with one.
    for env in ("e", "all"):
        assert pair(scores, env, score_range=(0, 100))["p_improvement"] == pytest.approx(0.335)
    dropped = summary(scores)  # With no floor to count them at.
    assert dropped.at["mean", "note"].startswith("3 of 10, 7 diverged") and "survivors_mean" not in dropped.index


def test_more_runs_give_an_env_no_more_weight():
    scores = pd.concat([table(a=[0.1, 0.3] * 5), table("f", a=[0.7, 0.9])])
    found = summary(scores, "all", score_range=(0, 1)).loc[["iqm", "optimality_gap"]]
    assert found["value"].tolist() == pytest.approx([0.5, 0.5])
    assert all(notes.UNEQUAL_COUNTS in note for note in found["note"])


def test_the_best_of_a_sweep_is_marked():
    scores = table(a=[1, 2], b=[3, 4], c=[0, 1])
    options = {"better": "lower", "sweeps": {"a": "s", "b": "s"}}
    found = seedbed.summarize(scores, **options)
    assert set(found.loc[found["note"].map(notes.is_chosen_after_the_fact), "agent"]) == {"a"}
    assert seedbed.compare(scores, **options)["note"].map(notes.is_chosen_after_the_fact).tolist() == [1, 1, 0]


def test_runs_without_a_failure_bound_its_rate():
    assert stats.binom.pmf(0, 5, unseen_failure_rate(5)) == pytest.approx(0.05)


def test_bands_get_the_tables_intervals():
    values = np.array([CARTPOLE, [500] * 5, [10, 400, 30, np.nan, np.nan]]).T
    for method in ("t", "bounded"):
        band = describe(values, method, Scale(low=0, high=500))
        for column, runs in enumerate(values.T):
            mean = summary(table(a=runs[np.isfinite(runs)]), bounds=BOUNDS, interval=method).loc["mean"]
            assert (band["low"][column], band["high"][column]) == pytest.approx(interval(mean))


def test_an_experiments_tables_follow_from_its_scores():
    scale = Scale(low=0, high=10, range=(0, 10))
    env = replace(STUDY.envs["e"], score=Metric(scale=scale), returns=scale)
    points = {agent: SweepPoint("s", {"key": agent}) for agent in "ab"}
    groups = [
        [run("a", 0, [1, 6]), run("a", 1, [7, 2]), run("a", 2, [9], Status.DIVERGED)],
        [run("b", 0, [-3, 9]), run("b", 1, [1, 10])],
    ]
    findings = aggregate(replace(STUDY, envs={"e": env}, sweep_points=points), groups, [], 0)
    write_tables(Path("tables"), findings)
    scores = read_table(Path("tables/scores.csv"))
    options = {"bounds": {"e": (0, 10)}, "score_range": (0, 10), "sweeps": {"a": "s", "b": "s"}}
    pd.testing.assert_frame_equal(seedbed.summarize(scores, **options), findings.tables.summary)
    pd.testing.assert_frame_equal(seedbed.compare(scores, **options), findings.tables.comparisons)
    assert findings.tables.thresholds[["reached", "still_there"]].to_numpy().tolist() == [[3, 1], [2, 2]]
    assert findings.sets.count_text("e", "a") == "n = 3, 1 diverged"
    assert any("Scores count 1 at the floor (0)" in warning for warning in findings.warnings)
    clipped, passed = findings.curves_by_step["e"][REWARD].values()
    assert (clipped.shown().low.min(), clipped.shown().high.max(), clipped.is_approximate) == (0, 10, True)
    assert passed.shown().low[0] < -3 and any("its band ignores them" in warning for warning in findings.warnings)


def test_iqm_curves_stay_within_bounds():
    env = EnvSettings(score=Metric(scale=Scale(low=0, high=10, range=(0, 10))))
    groups = [[run("a", seed, [value, 10], env=name) for seed, value in enumerate([0, 1, 9])] for name in "ef"]
    band = aggregate(replace(STUDY, envs={"e": env, "f": env}), groups, [], 0).iqm_curves.bands["a"].shown()
    assert (band.low.min(), band.high.max()) == (0, 1) and 0 < band.low[-1] < band.mean[-1] == 1


def test_a_table_needs_only_agents_and_scores():
    found = seedbed.compare(pd.DataFrame({"agent": [1, 1, 2, 2], "score": [1, 2, 4, 6]}, index=[0] * 4), baseline=1)
    assert found[["agent", "other", "difference"]].to_numpy().tolist() == [["2", "1", 3.5]]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"score": "high"}, {}, "the score in row 0 is high"),
        ({"score": np.inf}, {}, "the score in row 0 is inf"),
        ({"seed": 0}, {}, "seed 0 of a on e has several rows"),
        ({"agent": None}, {}, "row 0 has no agent"),
        ({"env": "all"}, {}, "Rename that env"),
        ({"status": "ok"}, {}, "status: cannot be 'ok'"),
        ({}, {"better": "less"}, "Choose from: higher, lower"),
        ({}, {"interval": "gaffke"}, "Choose from: t, bounded"),
        ({}, {"bounds": 500}, "must be two numbers"),
        ({}, {"bounds": (5, 0)}, "the lower first"),
        ({}, {"bounds": (0, 2)}, "go from 1 to 3"),
        ({}, {"bounds": {"E": (0, 5)}}, "Did you mean e"),
        ({}, {"score_range": (5, 0)}, 'Add better="lower"'),
        ({}, {"score_range": (0, None)}, "finite"),
        ({}, {"baseline": "A"}, "Did you mean a"),
    ],
)
def test_bad_input_is_explained(columns, options, message):
    with pytest.raises(seedbed.UserError, match=message):
        seedbed.compare(table(a=[1, 2, 3]).assign(**columns), **options)
