"""The report's answer, its advice and its methods paragraph."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from event_files import scalar, write
from helpers import TINY, report_on
from seedbed.analysis.decisions import Decisions, PairDecision, Verdict
from seedbed.analysis.tables import summary_table
from seedbed.reporting.advice import on_failures, on_seeds
from seedbed.reporting.answer import answers
from seedbed.reporting.html import render_report
from seedbed.reporting.methods import methods
from seedbed.reporting.typeset import headline
from seedbed.steps.conclusion import conclusion_of

# Five scores with a mean of 0 and a variance of 2.5.
SPREAD = np.array([-2, -1, 0, 1, 2])
DIVERGED = "diverged"


def findings_on(by_env, **config):
    lines = ["env,agent,seed,score,status"]
    for env, by_agent in by_env.items():
        for agent, scores in by_agent.items():
            for seed, score in enumerate(scores):
                cells = ",diverged" if score is DIVERGED else f"{score},"
                lines.append(f"{env},{agent},{seed},{cells}")
    Path("s.csv").write_text("\n".join(lines))
    return report_on({"imports": [{"scores": "s.csv"}]} | config)[1]


def answer(by_agent, **config):
    return answers(findings_on({"e": by_agent}, **config))[0].verdict


def test_the_winner_of_a_cost_is_the_lowest():
    findings = findings_on({"e": {"dear": SPREAD + 20, "cheap": SPREAD + 10}}, score={"better": "lower"})
    assert answers(findings)[0].verdict.startswith(
        "cheap has the lowest mean score: 10.0 [8.0, 12.0], n = 5. It leads dear by 10.0 [7.7, 12.3]. "
        "The lead is statistically clear"
    )
    assert headline(findings).caption.startswith("Mean final score (lower is better)")
    assert "For the score, lower is better." in methods(findings)
    assert on_seeds(findings) == ""


def test_across_envs_the_answer_gives_the_tables_iqm_and_tests_only_means():
    by_agent = {"lucky": [1, 1.1, 1.2, 1.3, 30], "steady": [2, 2.1, 2.2, 2.3, 2.4]}
    envs = {env: {"score_range": [0, 10]} for env in "ef"}
    findings = findings_on(dict.fromkeys(envs, by_agent), envs=envs)
    verdict = answers(findings)[0].verdict
    iqm = headline(findings).rows[-1][2].partition("]")[0]
    assert iqm.startswith("0.22") and verdict.startswith(f"steady has the highest IQM normalised score: {iqm}")
    assert "another winner than the IQM: lucky has the highest mean: 0.69" in verdict
    assert "lucky leads steady in the mean by 0.47" in verdict and "The lead in the mean could be chance" in verdict


def test_every_agent_is_spoken_of():
    verdict = answer(
        {"top": SPREAD + 10, "near": SPREAD + 9.9, "close": SPREAD + 9, "far": SPREAD, "one": [1], "none": [""]}
    )
    assert "It leads near by 0.1" in verdict
    assert "Against top, far is clearly worse; close could differ by chance; one cannot be tested" in verdict
    assert verdict.endswith("There is no score for none (0 of 1, 1 without a score).")


def test_thirty_agents_stay_readable():
    verdict = answer({f"a{rank}": SPREAD - 10 * rank for rank in range(30)})
    assert "Against a0, a2, a3, " in verdict and "a13 and 16 more are clearly worse." in verdict
    assert len(verdict) < 350


def test_with_a_baseline_all_are_held_against_it():
    by_agent = {"top": SPREAD + 20, "good": SPREAD + 19, "base": SPREAD + 10, "bad": SPREAD}
    verdict = answer(by_agent, analysis={"baseline": "base"})
    assert "It leads base by 10.0" in verdict
    assert "Against base, good is clearly better; bad is clearly worse. Agents are compared only with base" in verdict


def test_tied_agents_share_the_lead():
    verdict = answer({"a": [0.1, 0.2, 0.3], "b": [0.3, 0.2, 0.1], "c": [-9, -8, -7]})
    assert verdict.startswith("a and b tie for the highest mean score, 0.2. ")
    assert " leads c by 8.2" in verdict


def test_an_interval_that_excludes_zero_beside_an_unclear_p_is_explained():
    verdict = answer({"a": SPREAD + 2.5, "b": SPREAD, "c": SPREAD - 0.01})
    assert "It leads b by 2.5 [0.2, 4.8]. The lead could be chance (p = 0.11, adjusted for 3 comparisons)." in verdict
    assert "an interval is for one pair alone, while p allows for all the comparisons" in verdict
    assert "For c too, the interval excludes zero." in verdict


def test_diverged_runs_count_and_the_survivors_come_second():
    by_env = {"e": {"bold": [90, 100, 110, *[DIVERGED] * 7], "steady": [*(SPREAD + 50)] * 2}}
    envs = {"e": {"bounds": [0, 200]}}
    findings = findings_on(by_env, envs=envs)
    verdict = answers(findings)[0].verdict
    assert verdict.startswith("steady has the highest mean score: 50")
    assert "Diverged runs count at the floor: 7 of 10 for bold (survivors' mean: 100)." in verdict
    cell = headline(findings).rows[0][1]
    assert cell.startswith("30 [0, ") and cell.endswith("; survivors' mean 100)")
    assert "For the score, such a run counts as 0 on e." in methods(findings)
    assert "up to 26% after 10 runs (" in on_failures(findings)

    dropped = findings_on(by_env)
    assert "Runs are left out for bold (n = 3 of 10, 7 diverged)." in answers(dropped)[0].verdict
    assert "is left out, for lack of a floor" in methods(dropped)


def test_the_answer_keeps_the_tables_caveats():
    findings = findings_on({"e": {"a": [500, 500, 500, 480, 100], "b": SPREAD}})
    verdict = answers(replace(findings, partial="Partial results."))[0].verdict
    assert "] (approximate), n = 5." in verdict and "The comparison is approximate." in verdict
    assert verdict.endswith("These results are partial.")


def test_the_best_of_a_sweep_is_marked():
    findings = findings_on({"e": {"a": SPREAD + 1, "b": SPREAD}})
    summary = summary_table(replace(findings.sets, sweeps=dict.fromkeys("ab", "x")), "t")
    findings = replace(findings, tables=replace(findings.tables, summary=summary))
    assert answers(findings)[0].verdict.endswith("chosen after the fact, which flatters a.")
    assert [row[1].partition("(")[2] for row in headline(findings).rows] == ["n = 5; best of a sweep)", "n = 5)"]


def test_the_methods_name_the_intervals_that_were_used():
    by_env, envs = {"e": {"a": [500] * 5, "b": [0] * 5}}, {"e": {"bounds": [0, 500]}}
    findings = findings_on(by_env, envs=envs)
    assert answers(findings)[0].verdict.endswith("The lead is statistically clear (p = 0.0079).")
    assert "all tie have Gaffke's interval" in methods(findings) and "permutation test" in methods(findings)
    bounded = methods(findings_on(by_env, envs=envs, analysis={"interval": "bounded"}))
    assert "Gaffke's 95% intervals" in bounded and "Student" not in bounded and "Welch" not in bounded


@pytest.mark.parametrize("gap", [0.1, 1])
def test_the_seeds_needed_are_for_a_round_margin_whatever_the_gap(gap):
    by_agent = {"a": 10 * SPREAD + 50 + gap, "b": 10 * SPREAD + 50}
    findings = findings_on({"e": by_agent, "f": by_agent}, envs={"e": {"score_range": [0, 100]}})
    # 2 (2.8 s / m)² + 1, where s² is 250.
    assert "about 158 seeds for a gap of 5 on f and about 41 seeds for a gap of 10 on e." in on_seeds(findings)
    conclusion = conclusion_of(findings)
    assert "`decide" not in " ".join([*conclusion.answers, *conclusion.notes])
    assert "up to 45% after 5 runs" in on_failures(findings)
    findings.scores["status"] = "finished"
    assert on_seeds(findings).count("set `decide") == 1


def test_with_decide_its_verdicts_overrule_the_ordinary_p():
    by_agent = {"a": SPREAD + 10, "b": SPREAD + 20, "c": SPREAD + 21, "d": SPREAD + 30}
    envs = {env: {"score_range": [0, 50]} for env in "ef"}
    findings = findings_on(dict.fromkeys(envs, by_agent), envs=envs, score={"better": "lower"})
    pairs = [
        PairDecision("e", "b", "a", Verdict.UNDECIDED, 10, 10, -2, 22),
        PairDecision("e", "a", "c", Verdict.EQUIVALENT, 10, -11, -12, -10),
        PairDecision("e", "a", "d", Verdict.BETTER, 5, -20, -30, -10),
        PairDecision("f", "a", "b", Verdict.UNDECIDED, 0, None, None, None),
    ]
    looks = {"e": [5, 10], "f": [5, 10]}
    findings = replace(findings, decisions=Decisions(pairs, looks, {"e": 15, "f": None}, ["e"]))
    across, on_e, on_f = (found.verdict for found in answers(findings))
    assert "no verdict across envs" in across and "p =" not in across + on_e + on_f
    assert on_e.endswith(
        "It is undecided against b, after 10 seeds, which is `max_seeds`: its lead is 10 [-2, 22], allowing for every "
        "look. Against a, d is worse; c is equivalent."
    )
    assert on_f.endswith("the first look have not all ended. There is no comparison with c and d.")
    assert "p-values are too small" in on_seeds(findings)
    for fact in ("after 5 and 10 seeds", "α·t²", "over the 4 planned", "On f the score has no floor", "±15 on e"):
        assert fact in methods(findings)
    assert "at least √(k + 1)·|mean − floor|/n" in methods(findings)
    assert 'id="table-decisions"' in render_report(findings, Path(), Path(), [])


@pytest.mark.parametrize(
    ("score", "name"),
    [
        ({"area": True}, "area under the return curve"),
        ({"tag": "eval/is_success"}, "success rate"),
        ({"tag": "cost", "last": 2}, "Crashes over the last 2 points"),
    ],
)
def test_the_score_is_called_what_it_is(score, name):
    tags = ("eval/mean_reward", "eval/is_success", "cost")
    write("logs/1", [scalar(tag, step, step / 2) for step in range(3) for tag in tags])
    imports = [{"path": "logs", "env": "e", "agent": "a"}]
    _, findings = report_on({"score": score, "imports": imports, "analysis": {"labels": {"cost": "Crashes"}}})
    assert answers(findings)[0].verdict.startswith(f"a has a mean {name} of ")
    assert headline(findings).caption == f"Mean {name} with its 95% interval."


def test_the_methods_say_how_each_metric_of_a_trained_run_was_taken():
    metrics = {"best": {"model": "best"}, "length": "eval/mean_ep_length", "loss": "train/loss"}
    _, findings = report_on(TINY | {"score": {"area": True}, "metrics": metrics})
    text = methods(findings)
    assert "A run's score is the area under its curve of eval/mean_reward, by the trapezoid rule" in text
    assert "metric best is the mean return of its best model over 3 deterministic episodes" in text
    assert "metric length is the mean eval/mean_ep_length of its final policy over 3" in text
    assert "metric loss is its last logged value of train/loss." in text
    assert "best model is the one with the highest mean return in the periodic evaluations" in text
    assert conclusion_of(findings).notes == ("The report also has the answers for best, length and loss.",)
