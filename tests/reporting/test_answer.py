"""The answer, its details and advice, and the lines with which a command ends."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from event_files import scalar, write
from helpers import report_on
from seedbed.reporting.text.answer import env_sentences, study_sentence
from seedbed.reporting.text.definitions import definition
from seedbed.reporting.text.methods import methods
from seedbed.reporting.text.more_seeds import more_seeds_hint
from seedbed.reporting.text.typeset import BEST_MARK, CLOSE_MARK, headline
from seedbed.reporting.text.warnings import answer_warnings
from seedbed.stats.inference.decisions import Decisions, PairDecision, Verdict
from seedbed.stats.inference.sequential import seeds_for_margin
from seedbed.stats.inference.verdicts import comparison_table
from seedbed.stats.runs.comparability import Training
from seedbed.stats.study import SweepPoint
from seedbed.stats.tables import summary_table
from seedbed.steps.conclusion import conclusion_of
from seedbed.terminal.ending import conclusion_text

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


def as_if_trained(findings):
    scores = findings.scores.assign(fingerprint="f", status="finished")
    return replace(findings, tables=replace(findings.tables, scores=scores))


def judged_again(findings, decisions=None, **of_sets):
    """With what a table of scores cannot tell."""
    sets = replace(findings.sets, **of_sets)
    comparisons = comparison_table(sets, "auto", None, decisions=decisions)
    tables = replace(findings.tables, summary=summary_table(sets, "auto"), comparisons=comparisons)
    return replace(findings, sets=sets, tables=tables, decisions=decisions)


def ranges(envs, best=100):
    return {env: {"score_range": [0, best]} for env in envs}


@pytest.mark.parametrize(
    ("by_agent", "config", "sentence"),
    [
        ({"a": SPREAD + 20}, {}, "a has a mean score of 20.0 [18.0, 22.0] on e."),
        (
            {"dear": SPREAD + 20, "cheap": SPREAD + 10},
            {"score": {"better": "lower"}, "analysis": {"labels": {"cheap": "Ours"}}},
            "Ours has the lowest mean score on e, clearly ahead of dear.",
        ),
        (
            {"top": SPREAD + 20, "near": SPREAD + 19, "far": SPREAD + 5, "once": [3], "none": [""]},
            {"analysis": {"baseline": "far"}},
            "top has the highest mean score on e, clearly ahead of far, but cannot be told from near; one run allows "
            "no test against once.",
        ),
        (
            {"a": [10, 12, 14], "b": [14, 12, 10], "c": [-9, -8, -7]},
            {},
            "a ties with b for the highest mean score on e, and is clearly ahead of c.",
        ),
        (
            {f"a{rank}": SPREAD - 10 * rank for rank in range(7)} | {"a0": 10 * SPREAD + 90},
            {},
            "a0 has the highest mean score on e, clearly ahead of the other 6.",
        ),
        (
            {"ppo": [500] * 5, "a2c": [100, 200, 300, 350, 420]},
            {"envs": {"e": {"bounds": [0, 500]}}},
            "ppo has the highest mean score on e; each of its runs beat each run of a2c, but the runs are too few to "
            "rule out rare failures.",
        ),
    ],
)
def test_the_sentence_on_one_env(by_agent, config, sentence):
    findings = findings_on({"e": by_agent}, **config)
    assert (study_sentence(findings), env_sentences(findings)) == (sentence, [])


def test_across_envs_the_iqm_ranks_and_is_tested():
    by_agent = {"lucky": [10, 11, 12, 13, 300], "steady": [20, 21, 22, 23, 24]}
    findings = findings_on(dict.fromkeys("ef", by_agent) | {"g": {"lucky": SPREAD}}, envs=ranges("ef"))
    assert study_sentence(findings) == (
        "steady has the highest normalised IQM score across 2 of the 3 envs, but cannot be told from lucky."
    )
    assert env_sentences(findings)[1:] == [
        ("f", "lucky ranks first, but cannot be told from steady."),
        ("g", "lucky has a mean score of 0.0 [-2.0, 2.0]."),
    ]
    assert "The results across envs leave out g (no `score_range`)." in answer_warnings(findings)


def test_without_ranges_the_sentence_goes_env_by_env():
    ahead, close = {"a": SPREAD + 20, "b": SPREAD + 10}, {"a": SPREAD + 20, "b": SPREAD + 21}
    findings = replace(findings_on({"e": ahead, "f": close, "g": ahead}), partial="2 runs have not finished.")
    assert study_sentence(findings) == "So far, on e and g, a is clearly ahead; on f, neither agent is clearly ahead."
    assert answer_warnings(findings)[0] == findings.partial


def test_a_sweep_is_told_by_its_best_setting():
    findings = findings_on({"e": {"x-k=1": SPREAD + 29, "x-k=2": SPREAD + 30, "y": SPREAD + 10}})
    points = {f"x-k={value}": SweepPoint("x", {"params.k": value}) for value in "12"}
    findings = judged_again(replace(findings, sweep_points=points), sweeps=dict.fromkeys(points, "x"))
    assert study_sentence(findings) == (
        "With each agent at its best setting, x has the highest mean score on e, clearly ahead of y."
    )
    assert [cell for _, cell in headline(findings).rows] == [
        f"{CLOSE_MARK} 29.0 [27.0, 31.0]",
        f"{BEST_MARK} 30.0 [28.0, 32.0]†",
        "10.0 [8.0, 12.0]",
    ]
    assert "A sweep's best setting is chosen after the fact, which flatters x-k=2." in answer_warnings(findings)


@pytest.mark.parametrize(
    ("others", "sentence"),
    [
        ({}, "idle cannot be compared with a on e: {}."),
        ({"b": SPREAD + 10}, "Of the comparable agents, a has the highest mean score on e, clearly ahead of b; {}."),
    ],
)
def test_an_agent_that_is_not_comparable_never_leads(others, sentence):
    findings = findings_on({"e": {"idle": SPREAD + 40, "a": SPREAD + 20} | others})
    findings = judged_again(findings, training={("e", "idle"): Training("idle", never_updated=True)})
    cause = "idle never updated (raise steps, or lower its learning_starts)"
    assert study_sentence(findings) == sentence.format(cause)
    assert headline(findings).rows[0][1] == "40.0 [38.0, 42.0]"
    assert more_seeds_hint(as_if_trained(findings)) == ""


def test_with_decide_only_its_verdicts_are_told():
    by_agent = {"a": SPREAD + 40, "b": SPREAD + 20, "c": SPREAD + 39, "d": SPREAD + 10}
    findings = findings_on(dict.fromkeys("ef", by_agent), envs=ranges("ef"))
    pairs = [
        PairDecision("e", "a", "b", Verdict.UNDECIDED, 5, 20, -2, 42),
        PairDecision("e", "a", "c", Verdict.EQUIVALENT, 5, 1, -4, 6),
        PairDecision("e", "a", "d", Verdict.BETTER, 5, 30, 20, 40),
        *(PairDecision("f", "a", other, Verdict.BETTER, 5, 20, 1, 39) for other in "bcd"),
    ]
    findings = judged_again(findings, Decisions(pairs, {"e": [5, 10], "f": [5, 10]}, {"e": 15, "f": None}, []))
    assert study_sentence(findings) == "On e, no agent is clearly ahead of all others; on f, a is clearly ahead."
    assert env_sentences(findings)[0].text == (
        "a ranks first, clearly ahead of d, but is equivalent to c within ±15, and cannot be told from b."
    )
    assert more_seeds_hint(as_if_trained(findings)) == ""
    assert "Two agents were equivalent once their interval lay within ±15 on e." in methods(findings)


def test_diverged_runs_count_and_the_survivors_come_second():
    by_env = {"e": {"bold": [90, 100, 110, *[DIVERGED] * 7], "steady": [*(SPREAD + 50)] * 2, "none": [""]}}
    findings = findings_on(by_env, envs={"e": {"bounds": [0, 200]}})
    assert study_sentence(findings).startswith("steady has the highest mean score on e")
    assert answer_warnings(findings)[:2] == [
        "Diverged runs count at the floor: 7 of 10 for bold (at 0; the others' mean is 100).",
        "There is no score for none (0 of 1, 1 without a score).",
    ]
    assert headline(findings).rows[0][1].endswith("(n = 10, 7 diverged; survivors 100)")
    assert "For the score, a diverged run counts at the floor: 0 on e." in methods(findings)


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize(("gaps", "seeds"), [((600,) * 3, 5), ((5,) * 3, 5), ((600, 5, 150), 5), ((900, 5, 300), 3)])
def test_five_agents_on_three_envs_end_in_100_words_and_80_columns(gaps, seeds, pooled):
    envs, agents = ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5"), ("ppo", "a2c", "sac", "td3", "tqc")
    by_env = {
        env: {agent: 100 * SPREAD[:seeds] + 4000 - gap * rank for rank, agent in enumerate(agents)}
        for env, gap in zip(envs, gaps, strict=True)
    }
    findings = as_if_trained(findings_on(by_env, envs=ranges(envs, 5000) if pooled else {}))
    conclusion = conclusion_of(findings)
    text = conclusion_text(conclusion, [])
    assert max(map(len, text.splitlines())) <= 80
    assert all(cell in text for row in conclusion.rows for cell in row)
    in_table = sum(len(cell.split()) for row in (conclusion.header, *conclusion.rows) for cell in row)
    assert len(text.split()) - in_table <= 100
    sentences = [study_sentence(findings), *(f"{place} {words}" for place, words in env_sentences(findings))]
    assert len(" ".join([*sentences, conclusion.caption]).split()) <= 100
    assert bool(conclusion.notes) == (min(gaps) < 600)
    assert len(set(answer_warnings(findings))) == len(answer_warnings(findings))


def test_the_advice_names_a_gap_that_its_seeds_can_show():
    findings = findings_on({"e": {"a": 10 * SPREAD + 51, "b": 10 * SPREAD + 50}})
    assert more_seeds_hint(findings) == ""
    advice = more_seeds_hint(as_if_trained(findings))
    cap, gap = map(int, re.findall(r"\d+", advice))
    assert (cap, gap) == (30, 15) and seeds_for_margin(250**0.5, gap) <= cap < seeds_for_margin(250**0.5, 10)


def test_near_a_ceiling_the_advice_promises_no_gap():
    by_agent = {"a": [500, 500, 499, 500, 498], "b": [500, 497, 500, 499, 500]}
    findings = findings_on({"e": by_agent}, envs={"e": {"bounds": [0, 500]}})
    assert more_seeds_hint(as_if_trained(findings)).endswith("`decide: {max_seeds: 30}`.")


def test_a_close_pair_far_behind_the_best_gets_no_advice():
    findings = findings_on({"e": {"a": SPREAD + 50, "b": SPREAD + 11, "c": SPREAD + 10}})
    assert more_seeds_hint(as_if_trained(findings)) == ""


@pytest.mark.parametrize(
    ("score", "name", "defined"),
    [
        (
            {"area": True},
            "area under the return curve",
            "area under the curve of the evaluation return, divided by its steps",
        ),
        ({"at": "50%"}, "return at 50% of training", "value of the evaluation return at 50% of training"),
        ({"tag": "eval/success_rate"}, "success rate", "last logged value of the evaluation success rate"),
        (
            {"tag": "cost", "last": 2, "better": "lower"},
            "Crashes over the last 2 points",
            "mean of the last 2 logged values of the Crashes; lower is better",
        ),
    ],
)
def test_the_score_is_called_what_it_is(score, name, defined):
    tags = ("eval/mean_reward", "eval/success_rate", "cost")
    write("logs/1", [scalar(tag, step, step / 2) for step in range(3) for tag in tags])
    imports = [{"path": "logs", "env": "e", "agent": "a"}]
    _, findings = report_on({"score": score, "imports": imports, "analysis": {"labels": {"cost": "Crashes"}}})
    assert study_sentence(findings).startswith(f"a has a mean {name} of ")
    assert definition(findings) == defined
