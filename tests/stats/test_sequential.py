"""The statistics of `decide`."""

import numpy as np
import pytest
from scipy import stats

from seedbed.metrics import Scale
from seedbed.stats.inference.decisions import PairDecision, Verdict
from seedbed.stats.inference.sequential import interim_analysis, nominal_levels, seeds_for_margin

SEED_COUNTS = (5, 10, 15, 20, 25, 30)
LEVELS = nominal_levels(tuple(SEED_COUNTS), 0.05)
LAST = len(SEED_COUNTS) - 1
OPEN = PairDecision("env", "a", "b", Verdict.UNDECIDED, 0, None, None, None)
UNBOUNDED, FLOORED = Scale(), Scale(low=0.0)


def judge(a, b, index, scale=UNBOUNDED, margin=None, seed_counts=SEED_COUNTS):
    scores = {"a": np.array(a, dtype=float), "b": np.array(b, dtype=float)}
    floor = scale.floor
    if floor is None:  # One so near to the leader that the guard adds nothing.
        floor = scale.sign * max(scale.sign * own[: seed_counts[index]].mean() for own in scores.values() if len(own))
    (pair,) = interim_analysis("env", [OPEN], scores, seed_counts, index, 0.05, scale, margin, floor)
    return pair


def scores_with(mean, sd, n):
    values = np.arange(n) - (n - 1) / 2
    return mean + sd * values / values.std(ddof=1)


def welch(a, b, level):
    return pytest.approx(tuple(stats.ttest_ind(a, b, equal_var=False).confidence_interval(1 - level)))


def test_nominal_levels_for_one_pair_and_for_ten():
    assert nominal_levels(tuple(SEED_COUNTS), 0.05) == pytest.approx(
        [0.00139, 0.00458, 0.00916, 0.01534, 0.02327, 0.03308], abs=1e-5
    )
    expected = [0.000139, 0.000442, 0.000845, 0.001364, 0.002007, 0.002778]
    assert nominal_levels(tuple(SEED_COUNTS), 0.005) == pytest.approx(expected, abs=1e-6)


def test_a_single_analysis_spends_all_of_alpha():
    assert nominal_levels((7,), 0.05) == pytest.approx([0.05])


@pytest.mark.parametrize("seed_counts", [(5, 10, 12), (100, 200, 201), tuple(range(2, 402, 2))])
def test_random_walks_cross_the_levels_as_often_as_alpha_is_spent(seed_counts):
    boundaries = stats.norm.isf(np.array(nominal_levels(tuple(seed_counts), 0.2)) / 2) * np.sqrt(seed_counts)
    steps = np.random.default_rng(0).normal(size=(50_000, len(seed_counts))) * np.sqrt(np.diff(seed_counts, prepend=0))
    crossed = np.logical_or.accumulate(np.abs(steps.cumsum(axis=1)) > boundaries, axis=1)
    assert crossed.mean(axis=0) == pytest.approx(0.2 * (np.array(seed_counts) / seed_counts[-1]) ** 2, abs=0.005)


@pytest.mark.parametrize("index", range(len(SEED_COUNTS)))
def test_an_analysis_gives_welchs_interval_on_the_first_seeds(index):
    a, b = np.random.default_rng(1).normal([[3], [2]], [[1], [3]], size=(2, 30))
    n = SEED_COUNTS[index]
    pair = judge(a, b, index)
    assert (pair.n, pair.difference) == (n, pytest.approx(a[:n].mean() - b[:n].mean()))
    assert (pair.low, pair.high) == welch(a[:n], b[:n], LEVELS[index])


@pytest.mark.parametrize(
    ("gap", "lower_is_better", "margin", "verdict"),
    [
        (5, False, None, Verdict.BETTER),
        (-5, False, None, Verdict.WORSE),
        (5, True, None, Verdict.WORSE),
        (-5, True, None, Verdict.BETTER),
        (1, False, None, Verdict.UNDECIDED),
        (1, False, 2, Verdict.UNDECIDED),
        (-1, False, 3, Verdict.EQUIVALENT),
        (5, False, 6, Verdict.BETTER),
        (5, False, 7, Verdict.EQUIVALENT),
    ],
)
def test_verdicts_follow_the_interval(gap, lower_is_better, margin, verdict):
    # The interval is the gap ± 1.45.
    pair = judge(scores_with(gap, 1, 10), scores_with(0, 1, 10), 1, Scale(lower_is_better), margin)
    assert (pair.verdict, pair.difference) == (verdict, pytest.approx(gap))


def test_a_settled_pair_stays_while_an_open_one_goes_on():
    settled = PairDecision("env", "a", "c", Verdict.WORSE, 5, -3.0, -4.0, -2.0)
    scores = {"a": scores_with(9, 1, 10), "b": scores_with(0, 1, 10), "c": scores_with(0, 1, 5)}
    kept, judged = interim_analysis("env", [settled, OPEN], scores, SEED_COUNTS, 1, 0.05, UNBOUNDED, None, floor=-2)
    assert kept == settled
    assert (judged.verdict, judged.n) == (Verdict.BETTER, 10)


def test_an_agent_with_fewer_runs_gives_all_that_it_has():
    a, b = scores_with(10, 1, 3), scores_with(1, 1, 10)
    pair = judge(a, b, 1, FLOORED)
    assert pair.n == 10
    assert (pair.low, pair.high) == welch(scores_with(10, 10 / 3 * 3**0.5, 3), b, LEVELS[1])


@pytest.mark.parametrize("few", [[], [100.0]])
def test_under_two_runs_settle_nothing(few):
    pair = judge(few, scores_with(0, 1, 30), LAST, margin=1000)
    assert pair == PairDecision("env", "a", "b", Verdict.UNDECIDED, 30, None, None, None)


@pytest.mark.parametrize(
    ("sign", "scale"), [(1, FLOORED), (1, Scale(range=(0, 50))), (-1, Scale(lower_is_better=True, high=0.0))]
)
def test_the_favoured_agent_has_at_least_the_error_of_one_failed_run(sign, scale):
    leader, other = scores_with(sign * 10, 0.1, 10), scores_with(sign * 8, 0.2, 10)
    widened = scores_with(sign * 10, 10**0.5, 10)
    pair, reverse = judge(leader, other, 1, scale), judge(other, leader, 1, scale)
    assert (pair.low, pair.high) == welch(widened, other, LEVELS[1])
    assert (reverse.low, reverse.high) == welch(other, widened, LEVELS[1])
    assert pair.verdict == reverse.verdict == Verdict.UNDECIDED
    assert judge(leader, other, 1, Scale(scale.lower_is_better)).verdict == Verdict.BETTER


def test_the_guard_counts_one_failure_more_than_were_seen():
    leader, other = [0.0, 3.0, *[10.0] * 18], scores_with(7, 0.2, 20)
    mean = np.mean(leader)
    pair = judge(leader, other, 3, FLOORED)
    assert (pair.low, pair.high) == welch(scores_with(mean, 3**0.5 * mean / 20**0.5, 20), other, LEVELS[3])


def test_the_guard_holds_equivalence_back_too():
    a, b = scores_with(10, 0.1, 10), scores_with(10.1, 0.1, 10)
    assert judge(a, b, 1, margin=1).verdict == Verdict.EQUIVALENT
    assert judge(a, b, 1, FLOORED, margin=1).verdict == Verdict.UNDECIDED


def test_the_last_analysis_has_no_guard():
    a, b = scores_with(10, 0.1, 30), scores_with(9.9, 0.1, 30)
    pair = judge(a, b, LAST, FLOORED)
    assert (pair.low, pair.high) == welch(a, b, LEVELS[LAST])
    assert pair.verdict == Verdict.BETTER


def test_the_guard_does_not_narrow_an_interval_through_the_degrees_of_freedom():
    a, b = scores_with(2.5, 0.01, 5), scores_with(2, 5**0.5, 5)
    guarded = stats.ttest_ind(scores_with(2.5, 0.5 * 5**0.5, 5), b, equal_var=False).confidence_interval(1 - LEVELS[0])
    pair = judge(a, b, 0, FLOORED)
    assert (pair.low, pair.high) == welch(a, b, LEVELS[0])
    assert pair.high > guarded.high


def test_without_any_floor_only_the_last_analysis_judges():
    scores = {"a": scores_with(90, 1, 30), "b": scores_with(0, 1, 30)}
    (early,), (last,) = (
        interim_analysis("env", [OPEN], scores, SEED_COUNTS, index, 0.05, UNBOUNDED, None, None) for index in (4, 5)
    )
    assert (early.verdict, early.difference, early.low) == (Verdict.UNDECIDED, pytest.approx(90), None)
    assert last.verdict == Verdict.BETTER


@pytest.mark.parametrize(("other", "verdict"), [(400, Verdict.BETTER), (499, Verdict.UNDECIDED)])
def test_scores_without_spread_keep_the_guard_at_the_last_analysis(other, verdict):
    pair = judge([500] * 30, [other] * 30, LAST, FLOORED)
    assert pair.low == pytest.approx(500 - other - 500 / 30 * stats.t.isf(LEVELS[LAST] / 2, 29))
    assert pair.verdict == verdict


def test_the_guard_gives_scores_without_spread_an_interval():
    pair = judge([500] * 10, [0] * 10, 1, FLOORED)
    assert pair.high == pytest.approx(500 + 50 * stats.t.isf(LEVELS[1] / 2, 9))
    assert pair.verdict == Verdict.BETTER


@pytest.mark.parametrize(("a", "b", "scale"), [(500, 500, FLOORED), (500, 499, FLOORED), (0, 0, FLOORED)])
def test_scores_without_spread_are_equivalent_only_at_the_last_analysis(a, b, scale):
    verdicts = [judge([a] * 30, [b] * 30, index, scale, margin=10).verdict for index in range(len(SEED_COUNTS))]
    assert verdicts == [Verdict.UNDECIDED] * LAST + [Verdict.EQUIVALENT]


def test_tied_scores_without_a_margin_stay_undecided():
    assert judge([500] * 30, [500] * 30, LAST).verdict == Verdict.UNDECIDED


@pytest.mark.parametrize(("sd", "margin", "seeds"), [(1, 1, 17), (30, 15, 64), (1, 2, 5), (0, 1, 2)])
def test_seeds_for_a_margin(sd, margin, seeds):
    assert seeds_for_margin(sd, margin) == seeds
