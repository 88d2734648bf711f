import numpy as np
import pandas as pd
import pytest
from scipy import stats

from seedbed.metrics import Scale
from seedbed.stats.curves.joining import align, describe, run_curve
from seedbed.stats.inference.bounds import EnvSample
from seedbed.stats.inference.caveats import Caveat
from seedbed.stats.inference.comparisons import difference, holm_factors, improvement
from seedbed.stats.inference.intervals import estimate, share_above
from seedbed.stats.inference.margins import p_value
from seedbed.stats.inference.score_sets import ScoreSets
from seedbed.stats.inference.survival import median_time, share_reached
from seedbed.stats.inference.verdicts import comparison_table
from seedbed.stats.tables import summary_table, threshold_table
from texts import numbers_in

# rliable 1.2.0's results for these scores are the expected values below.
X = list(np.array([[0.1, 0.5, 1.2], [0.4, 0.7, 0.9], [0.2, 0.6, 1.5], [0.9, 0.3, 1.0], [0, 0.8, 1.1]]).T)
Y = list(np.array([[0.2, 0.5, 0.8], [0.1, 0.4, 1.0], [0.3, 0.2, 0.7], [0, 0.6, 0.9]]).T)


def estimated(scores, *arguments):
    return estimate(list(map(EnvSample, scores)), *arguments)


def score_frame(**by_agent):
    rows = [(f"e{n}", agent, value) for agent, envs in by_agent.items() for n, env in enumerate(envs) for value in env]
    frame = pd.DataFrame(rows, columns=["env", "agent", "score"])
    return frame.assign(status=np.where(frame["score"].isna(), "diverged", "finished"))


def test_the_aggregates_are_rliables():
    found = {name: estimated(X, name).value for name in ("mean", "median", "iqm", "optimality_gap")}
    assert found == pytest.approx({"mean": 0.68, "median": 0.58, "iqm": 0.677778, "optimality_gap": 0.373333}, abs=1e-6)
    assert improvement(X, Y).value == pytest.approx(0.758333, abs=1e-6)
    assert share_above(X, np.array([0, 0.5, 1]))[0] == pytest.approx([0.933333, 0.6, 0.2], abs=1e-6)


@pytest.mark.parametrize(("n", "m"), [(2, 3), (5, 5), (7, 20), (11, 4)])
def test_one_env_agrees_with_scipy(n, m):
    generator = np.random.default_rng(n)
    a, b = generator.normal(size=n), generator.normal(1, 3, size=m)
    mean, welch = estimated([a], "mean"), stats.ttest_ind(a, b, equal_var=False)
    gap = difference(mean, estimated([b], "mean"), "t")
    assert (mean.low, mean.high) == pytest.approx(stats.t.interval(0.95, n - 1, a.mean(), stats.sem(a)))
    assert estimated([a], "iqm").value == pytest.approx(stats.trim_mean(a, 0.25))
    assert (gap.low, gap.high, p_value(gap.value, gap.margins)) == pytest.approx(
        (*welch.confidence_interval(), welch.pvalue)
    )
    assert improvement([a], [b]).value == pytest.approx(stats.mannwhitneyu(a, b).statistic / (n * m))
    curve = {name: values[0] for name, values in describe(np.append(a, np.nan)[:, None]).items()}
    expected = {"n": n, "mean": a.mean(), "std": a.std(ddof=1), "median": np.median(a), "iqm": stats.trim_mean(a, 0.25)}
    assert curve == pytest.approx(expected | {"low": mean.low, "high": mean.high, "min": a.min(), "max": a.max()})


def test_the_bootstrap_interval_of_a_mean_across_envs_is_welchs():
    scores = [X[0] * 5, X[1], Y[2]]
    parts = np.array([env.var(ddof=1) / len(env) / 9 for env in scores])
    freedom = parts.sum() ** 2 / (parts**2 / [4, 4, 3]).sum()
    found = estimated(scores, "mean")
    assert found.high - found.value == pytest.approx(stats.t.ppf(0.975, freedom) * parts.sum() ** 0.5, rel=0.05)
    assert found.low == pytest.approx(estimated([env[::-1] for env in scores], "mean").low)


def test_percentile_intervals_agree_with_scipy():
    values = np.random.default_rng(0).gamma(2, size=30)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    found, band = estimated([values], "mean", "percentile"), describe(values[:, None], "percentile")
    assert (found.low, found.high) == pytest.approx(expected, rel=0.03)
    assert (band["low"][0], band["high"][0]) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(("values", "caveat"), [([3.0], Caveat.ONE_RUN), ([0.1] * 5, Caveat.NO_SPREAD)])
def test_no_interval_is_made_up(values, caveat):
    found = estimated([np.array(values)], "mean")
    assert np.isnan(found.low) and found.caveats == {caveat}


@pytest.mark.parametrize(("n", "m"), [(2, 2), (2, 7), (3, 3), (3, 4), (3, 5), (4, 4), (5, 5), (4, 9), (8, 8)])
def test_the_probability_of_improvement_excludes_a_half_only_where_the_exact_test_does(n, m):
    theirs = np.arange(m, dtype=float)
    for wins in range(n * m + 1):
        ours = np.clip(wins - m * np.arange(n), 0, m) - 0.5 + 0.01 * np.arange(n)
        found, exact = improvement([ours], [theirs]), stats.mannwhitneyu(ours, theirs, method="exact").pvalue
        assert found.value == pytest.approx(wins / (n * m))
        assert found.low <= 0.5 <= found.high or exact < 0.05
        assert exact > 0.01 or not found.low <= 0.5 <= found.high


def test_holm():
    p_values = np.array([0.04, np.nan, 0.01, 0.03, 0.9])
    np.testing.assert_allclose(p_values * holm_factors(p_values), [0.09, np.nan, 0.04, 0.09, 0.9])


def test_tables_across_envs_name_what_they_leave_out():
    scores = score_frame(
        x=[*(env * 10 for env in X), [1.0, 2.0], [1.0]],
        y=[np.append(Y[0], np.nan) * 10, Y[1] * 10, Y[2] * 10, [3.0, 5.0]],
        z=[*Y, [0.0]],
    )
    scales = {name: Scale(range=(0, 10)) for name in ("e0", "e1", "e2", "e4")} | {"e3": Scale()}
    sets = ScoreSets.of(scores, scales, ["x", "y", "z"], floors=dict.fromkeys(scales, 0.0))
    across = summary_table(sets, "t").query("env == 'all' and statistic == 'iqm'").set_index("agent")
    assert (across.at["x", "value"], across.at["x", "n"]) == pytest.approx((0.677778, 15))
    assert "e3 (no score_range), e4 (scored by too few agents)" in across.at["x", "note"]
    assert numbers_in(across.at["y", "note"])[:3] == [12, 13, 1] and "diverged" in across.at["y", "note"]
    pairs = comparison_table(sets, "t", baseline="y").query("env == 'all'")
    assert pairs[["agent", "other"]].to_numpy().tolist() == [["x", "y"], ["z", "y"]]
    assert pairs["p_improvement"].iloc[0] == pytest.approx(0.758333)
    assert len(comparison_table(sets, "t", baseline=None).query("env == 'e0'")) == 3


def test_runs_that_never_got_there_are_censored_not_dropped():
    times, reached = np.array([10.0, 20, 25, 30, 40]), np.array([True, True, False, True, False])
    fit = stats.ecdf(stats.CensoredData(times[reached], right=times[~reached])).cdf
    assert share_reached(times, reached)[1] == pytest.approx(fit.evaluate([10, 20, 30]))
    assert median_time(times, reached) == 30
    runs = {"env": "e", "agent": "a", "reached": [True, False, False], "status": ["finished", "finished", "diverged"]}
    runs |= {"steps": [99, 99, 1], "seconds": 1.0, "steps_to_threshold": [5, None, None], "seconds_to_threshold": 0.5}
    runs["still_there"] = False
    row = threshold_table(pd.DataFrame(runs)).iloc[0]
    assert (row["reached"], row["censored"]) == (1, 2) and np.isnan(row["median_steps"])


def test_unlike_steps_are_interpolated_and_never_extrapolated():
    aligned = align([(np.array([0, 10, 20]), np.array([0.0, 10, 20])), (np.array([5, 15]), np.array([1.0, 3]))])
    assert (aligned.interpolated, aligned.x.tolist()) == (True, [0, 5, 10, 15, 20])
    np.testing.assert_array_equal(aligned.values, [[0, 5, 10, 15, 20], [np.nan, 1, 2, 3, np.nan]])


def test_smoothing_looks_only_back():
    x, values = run_curve(np.array([1, 1, 2, 3, 4]), np.array([1.0, 3, 4, np.nan, 8]), smooth=3)
    np.testing.assert_array_equal([x, values], [[1, 2, 3, 4], [2, 3, np.nan, 6]])


def test_an_interval_does_not_end_at_the_worst_run_unless_that_is_a_bound():
    scores = np.array([0.25, 0.25, 0.5])
    assert estimate([EnvSample(scores)], "mean", "auto").low < 0.2
    assert estimate([EnvSample(scores, Scale(low=0.25))], "mean", "auto").low == pytest.approx(0.252, abs=0.001)
