"""Bounds, ties, direction and diverged runs, through the public `summarize` and `compare`."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import seedbed
from helpers import report_on
from seedbed.config.schema.paper import PaperTable
from seedbed.config.venues import Page
from seedbed.metrics import Metric, Scale
from seedbed.reporting.paper.leaders import leading_cells
from seedbed.reporting.paper.table import paper_table
from seedbed.reporting.tables import write_tables
from seedbed.reporting.text.headline import headline_rows
from seedbed.results.tables import read_table
from seedbed.stats.aggregation import aggregate
from seedbed.stats.curves.bands import Band
from seedbed.stats.curves.joining import Curve
from seedbed.stats.inference.caveats import Caveat, Method, note_on
from seedbed.stats.inference.intervals import unseen_failure_rate
from seedbed.stats.inference.score_sets import ScoreSets
from seedbed.stats.inference.verdicts import comparison_table
from seedbed.stats.study import EnvSettings, ImportedScore, SweepPoint
from seedbed.stats.tables import as_published
from seedbed.status import Status
from test_aggregation import REWARD, STUDY, run
from texts import numbers_in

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
    assert interval(found) == pytest.approx((127, 478), abs=1.5)
    tied = summary(table(a=[500] * 5), bounds=BOUNDS).loc["mean"]
    assert interval(tied) == pytest.approx((239.09, 500), abs=0.01) and tied["note"] == note_on([], Method.GAFFKE)


@pytest.mark.parametrize(("wins", "n"), [(0, 4), (1, 1), (1, 2), (3, 10), (1, 200), (199, 200)])
def test_gaffkes_interval_of_successes_is_clopper_and_pearsons(wins, n):
    found = summary(table(a=[1] * wins + [0] * (n - wins)), bounds=(0, 1), interval="bounded").loc["mean"]
    assert interval(found) == pytest.approx(tuple(stats.binomtest(wins, n).proportion_ci()), abs=1e-6)


def test_a_bounded_difference_of_successes_is_fishers_test():
    found = pair(table(a=[1] * 8 + [0] * 2, b=[1] * 3 + [0] * 7), bounds=(0, 1), interval="bounded")
    assert found["p_value"] == pytest.approx(stats.fisher_exact([[8, 2], [3, 7]]).pvalue, abs=0.01)
    assert found["low"] < 0 < found["difference"] < found["high"] < 1


@pytest.mark.parametrize("method", ["auto", "t", "bounded", "percentile"])
def test_intervals_stay_within_bounds_whatever_the_order_of_runs(method):
    scores = pd.concat([table(a=CARTPOLE, b=[3, 400, 9]), table("f", a=[480, 499, 20], b=[1, 2, 90, 4])])
    options = {"bounds": BOUNDS, "score_range": BOUNDS, "interval": method}
    found = seedbed.summarize(scores, **options)
    tops = np.where((found["env"] == "all") | (found["statistic"] == "optimality_gap"), 1, 500)
    assert (np.diff([0 * tops, found["low"], found["value"], found["high"], tops], axis=0) >= 0).all()
    backwards = scores.sort_values(["env", "agent", "seed"], ascending=[True, True, False])
    pd.testing.assert_frame_equal(seedbed.summarize(backwards, **options), found)
    pd.testing.assert_frame_equal(seedbed.compare(backwards, **options), seedbed.compare(scores, **options))


def students(scores):
    return stats.t.interval(0.95, len(scores) - 1, np.mean(scores), stats.sem(scores))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("scores", "bounds", "limits"),
    [
        ([40, 50, 60, 91, 92], (0, 100), None),
        ([40, 50, 90, 91, 92], (0, 100), (0, 100)),
        ([0, 0, 0, 5, 9], (0, 100), (0, 100)),
        ([4, 5, 6, 7, 8], (0, 100), None),
        ([50] * 5, (0, 100), (0, 100)),
        # The other agent's run shows the floor.
        ([40, 50, 90, 91, 91.5], None, (-10, 91.5 + np.std([40, 50, 90, 91, 91.5], ddof=1))),
        ([40, 50, 88, 91, 92], None, None),
        ([40, 50, 90, 91, 92], (None, 100), (-10, 100)),
        ([50] * 5, None, (-10, 50)),
    ],
)
def test_auto_takes_gaffkes_interval_at_a_ceiling_or_a_floor(scores, bounds, limits, sign):
    def signed(ends):
        return ends and tuple(None if end is None else sign * end for end in ends[::sign])

    scores, better = sign * np.array(scores), "higher" if sign > 0 else "lower"
    others = [] if bounds == (0, 100) else [sign * -10]
    found = interval(summary(table(a=scores, b=others), bounds=signed(bounds), better=better).loc["mean"])
    expected = students(scores) if limits is None else None
    if limits:
        expected = interval(summary(table(a=scores), bounds=signed(limits), interval="bounded").loc["mean"])
    assert found == pytest.approx(expected)


def test_a_side_with_gaffkes_interval_gives_a_difference_by_mover():
    scores = table(a=[500] * 5, b=[150, 200, 274, 350, 396])
    low, high = students(scores["score"][5:])
    found = pair(scores, bounds=BOUNDS)
    assert interval(found) == pytest.approx((226 - np.hypot(500 - 239.088, high - 274), 500 - low), abs=0.01)
    assert found["verdict"] == "undecided" and found["note"] == note_on([Caveat.UNSEEN_FAILURES], Method.MOVER)
    by_spread = pair(scores, bounds=BOUNDS, interval="t")
    assert by_spread["p_value"] == pytest.approx(stats.ttest_1samp(scores["score"][5:], 500).pvalue)
    assert by_spread["verdict"] == "better" and by_spread["note"] == note_on([Caveat.APPROXIMATE_NEAR_A_BOUND])


def test_a_missing_bound_falls_back_to_auto_and_says_so():
    found = summary(table(a=[40, 50, 60, 70]), bounds=(0, None), interval="bounded").loc["mean"]
    assert interval(found) == pytest.approx(students([40, 50, 60, 70])) and note_on([Caveat.NO_BOUNDS]) in found["note"]


@pytest.mark.parametrize(
    ("n", "ends", "level"), [(3, (1, 3), 75), (5, (1, 5), 94), (10, (2, 9), 98), (20, (6, 15), 96)]
)
def test_a_median_gets_order_statistics(n, ends, level):
    median = summary(table(a=range(1, n + 1))).loc["median"]
    assert interval(median) == ends and f"a {level}% interval" in median["note"]
    assert ("approximate" in median["note"]) == (level < 90)


@pytest.mark.parametrize("bounds", [BOUNDS, None])
@pytest.mark.parametrize(("n", "verdict"), [(3, "undecided"), (5, "better")])
def test_agents_without_spread_are_told_apart_by_their_number_of_runs(n, verdict, bounds):
    found = pair(table(a=[500] * n, b=[0] * n), bounds=bounds)
    # Each side's margin is 500 (1 - tail ** (1 / n)), and together they must reach 500.
    assert found["p_value"] == pytest.approx(2 * (1 - 0.5**0.5) ** n, rel=0.01) and found["verdict"] == verdict
    same = pair(table(a=[500] * 5, b=[500] * 5), bounds=BOUNDS)
    assert (same["p_value"], same["p_improvement"]) == (1, 0.5) and interval(same) == pytest.approx((-261, 261), abs=1)


def test_a_fixed_policy_cannot_fail_to_learn_so_a_trained_agent_is_told_from_it():
    scores = table(a=[-105, -110, -112, -115, -120], dice=[-200] * 5)
    sets = ScoreSets.of(scores, {"e": Scale(low=-200, high=0)}, ["a", "dice"], {"e": -200})
    assert comparison_table(sets, "auto", None)["verdict"].tolist() == ["undecided"]
    fixed = replace(sets, fixed_episodes={("e", "dice"): 50})
    assert comparison_table(fixed, "auto", None)["verdict"].tolist() == ["better"]


def test_across_envs_the_iqm_is_tested():
    steady, lucky = [0.5, 0.51, 0.52, 0.53, 0.54], [0.3, 0.31, 0.32, 0.33, 3]
    scores = pd.concat([table(env, a=steady, b=lucky) for env in "efg"])
    found = pair(scores, "all", score_range=(0, 1))
    iqms = [stats.trim_mean(each * 3, 0.25) for each in (steady, lucky)]
    assert found["difference"] == pytest.approx(iqms[0] - iqms[1])


def test_an_agent_on_fewer_envs_takes_nothing_from_the_others():
    both = pd.concat([table(env, a=[1, 2, 3], b=[4, 5, 7]) for env in "efg"])
    across = [
        seedbed.summarize(scores, score_range=(0, 10)).query("env == 'all'").drop(columns="note").to_numpy().tolist()
        for scores in (both, pd.concat([both, table("e", c=[1, 9]), table("f", c=[2, 3])]))
    ]
    assert across[0] == across[1] and len(across[0]) == 8


SHAPES = {
    "normal": lambda draw, level, n: np.clip(draw.normal(level, 0.05, n), 0, 1),
    "ceiling": lambda draw, level, n: np.where(draw.random(n) < level + 0.3, draw.uniform(0.97, 1, n), 0.2),
    "successes": lambda draw, level, n: (draw.random(n) < level).astype(float),
    "tie": lambda draw, level, n: np.full(n, round(level, 1)),
}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    agents=st.lists(
        st.tuples(st.sampled_from(list(SHAPES)), st.floats(0, 1), st.integers(2, 9)), min_size=2, max_size=4
    ),
    envs=st.integers(1, 3),
    method=st.sampled_from(["auto", "auto", "t", "bounded", "percentile"]),
    has_bounds=st.booleans(),
    lower_is_better=st.booleans(),
    seed=st.integers(0, 99),
)
def test_verdict_adjusted_interval_adjusted_p_and_bold_agree(agents, envs, method, has_bounds, lower_is_better, seed):
    draw, ends = np.random.default_rng(seed), (0.0, 1.0) if has_bounds else (None, None)
    judged = EnvSettings(score=Metric(scale=Scale(lower_is_better, *ends, (1, 0) if lower_is_better else (0, 1))))
    scores = [
        ImportedScore(env, f"a{index}", number, score, Status.IMPORTED, "table")
        for env in "efg"[:envs]
        for index, (shape, level, n) in enumerate(agents)
        for number, score in enumerate(SHAPES[shape](draw, level, n))
    ]
    study = replace(
        STUDY,
        analysis=replace(STUDY.analysis, interval=method),
        envs=dict.fromkeys("efg"[:envs], judged),
        agents=[f"a{index}" for index in range(len(agents))],
        imported_scores=scores,
    )
    findings = aggregate(study, [], [], 0)
    beaten = {}
    for row in findings.tables.comparisons.itertuples():
        is_clear = row.verdict in ("better", "worse")
        assert is_clear == (row.p_adjusted < 0.05) == (row.low_adjusted > 0 or row.high_adjusted < 0)
        assert (row.p_value < 0.05) == (row.low > 0 or row.high < 0)
        if is_clear:
            sign = -1 if lower_is_better and row.env != "all" else 1
            assert (row.verdict == "better") == (sign * row.difference > 0)
            winner, loser = (row.agent, row.other) if row.verdict == "better" else (row.other, row.agent)
            beaten.setdefault((row.env, winner), set()).add(loser)
    shown = headline_rows(findings)
    bold = leading_cells(findings, shown)
    for env, rows in shown.groupby("env"):
        best = findings.standings.on(env).best[0]
        sign = -1 if lower_is_better and env != "all" else 1
        assert (sign * rows.set_index("agent")["value"]).idxmax() == best
        assert {agent for each, agent in bold if each == env} == set(rows["agent"]) - beaten.get((env, best), set())


def test_a_papers_table_adjusts_over_its_own_pairs():
    def table_of(**by_agent):
        pd.concat([table(env, **by_agent) for env in "AB"]).drop(columns="status").to_csv("scores.csv", index=False)
        config = {"name": f"n{len(by_agent)}", "imports": [{"scores": "scores.csv"}]}
        return paper_table(report_on(config)[1], "main", PaperTable(agents=["ppo", "ours"]), Page()).latex

    runs = np.array([88, 94, 100, 106, 112])
    two = table_of(ppo=runs, ours=runs + 21)
    assert table_of(ppo=runs, ours=runs + 21, **{f"abl{index}": runs + 10 + index for index in range(5)}) == two
    assert two.count("\\textbf") + two.count("\\bfseries") == 2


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
    assert found["value"].tolist()[:2] == [23.8, 91] and found["n"].tolist()[:2] == [10, 3]
    assert numbers_in(found.at["mean", "note"])[:2] == [10, 7] and "diverged" in found.at["mean", "note"]
    # Three survivors win 10 pairs each, and seven diverged runs tie with one.
    for env in ("e", "all"):
        assert pair(scores, env, score_range=(0, 100))["p_improvement"] == pytest.approx(0.335)
    assert (
        summary(scores).at["mean", "value"] == 23.8 and summary(scores, bounds=(-10, 100)).at["mean", "value"] == 20.3
    )


def test_more_runs_give_an_env_no_more_weight():
    scores = pd.concat([table(a=[0.1, 0.3] * 5), table("f", a=[0.7, 0.9])])
    found = summary(scores, "all", score_range=(0, 1)).loc[["iqm", "optimality_gap"]]
    assert found["value"].tolist() == pytest.approx([0.5, 0.5])
    assert all(note_on([Caveat.UNEQUAL_COUNTS]) in note for note in found["note"])


def test_the_best_of_a_sweep_is_marked():
    scores = table(a=[1, 2], b=[3, 4], c=[0, 1])
    options = {"better": "lower", "sweeps": {"a": "s", "b": "s"}}
    found = seedbed.summarize(scores, **options)
    assert set(found.loc[found["note"].str.contains(note_on([Caveat.BEST_OF_SWEEP])), "agent"]) == {"a"}
    assert seedbed.compare(scores, **options)["note"].str.contains(note_on([Caveat.BEST_OF_SWEEP])).tolist() == [
        1,
        1,
        0,
    ]


def test_runs_without_a_failure_bound_its_rate():
    assert stats.binom.pmf(0, 5, unseen_failure_rate(5)) == pytest.approx(0.05)


@pytest.mark.parametrize("method", ["auto", "t", "bounded"])
@pytest.mark.parametrize("last", [CARTPOLE, [10, 400, 30, 90, 200]])
def test_a_band_ends_on_the_tables_interval(method, last):
    curves = [Curve(np.arange(2), np.array([seed, value], float)) for seed, value in enumerate(last)]
    band = Band.of(curves, method, scale=Scale(low=0, high=500)).shown()
    mean = summary(table(a=last), bounds=BOUNDS, interval=method).loc["mean"]
    assert (band.low[-1], band.high[-1]) == pytest.approx(interval(mean))


def test_an_experiments_tables_follow_from_its_scores():
    scale = Scale(low=0, high=10, range=(0, 10))
    env = replace(STUDY.envs["e"], score=Metric(scale=scale), returns=Metric(scale=scale))
    points = {agent: SweepPoint("s", {"key": agent}) for agent in "ab"}
    groups = [
        [run("a", 0, [1, 6]), run("a", 1, [7, 2]), run("a", 2, [9], Status.DIVERGED)],
        [run("b", 0, [-3, 9]), run("b", 1, [1, 10])],
    ]
    findings = aggregate(replace(STUDY, envs={"e": env}, sweep_points=points), groups, [], 0)
    write_tables(Path("tables"), findings)
    scores = read_table(Path("tables/scores.csv"))
    options = {"bounds": {"e": (0, 10)}, "score_range": (0, 10), "sweeps": {"a": "s", "b": "s"}, "interval": "t"}
    pd.testing.assert_frame_equal(seedbed.summarize(scores, **options), as_published(findings.tables.summary))
    pd.testing.assert_frame_equal(seedbed.compare(scores, **options), as_published(findings.tables.comparisons))
    assert findings.tables.thresholds[["reached", "still_there"]].to_numpy().tolist() == [[3, 1], [2, 2]]
    count = findings.sets.count("e", "a")
    assert (count.n, count.diverged, count.left_out) == (3, 1, 0)
    clipped, passed = findings.curves_by_step["e"][REWARD].values()
    assert (clipped.shown().low.min(), clipped.shown().high.max()) == (0, 10)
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
        ({}, {"interval": "gaffke"}, "Choose from: auto, t, bounded"),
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
