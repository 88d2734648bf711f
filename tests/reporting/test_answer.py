"""The answer, its warnings and its hint, and the lines with which a command ends."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from event_files import scalar, write
from helpers import report_on
from seedbed.reporting.text.answer import env_sentences, study_sentence
from seedbed.reporting.text.definitions import definition
from seedbed.reporting.text.headline import BEST_MARK, CLOSE_MARK, headline
from seedbed.reporting.text.leads import lead_on
from seedbed.reporting.text.more_seeds import more_seeds_hint
from seedbed.reporting.text.warnings import answer_warnings
from seedbed.stats.inference.decisions import Decisions, PairDecision, Verdict
from seedbed.stats.inference.score_sets import ALL
from seedbed.stats.inference.sequential import seeds_for_margin
from seedbed.stats.inference.verdicts import comparison_table
from seedbed.stats.runs.comparability import TrainingFacts
from seedbed.stats.study import SweepPoint
from seedbed.stats.tables import summary_table
from seedbed.steps.conclusion import conclusion_of
from seedbed.terminal.ending import conclusion_text
from texts import assert_golden, numbers_after, numbers_in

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


def on_one_env(config=None, **by_agent):
    return findings_on({"e": by_agent}, **config or {})


def across_envs():
    by_agent = {"lucky": [10, 11, 12, 13, 300], "steady": [20, 21, 22, 23, 24]}
    return findings_on(dict.fromkeys("ef", by_agent) | {"g": {"lucky": SPREAD}}, envs=ranges("ef"))


def without_ranges():
    ahead, close = {"a": SPREAD + 20, "b": SPREAD + 10}, {"a": SPREAD + 20, "b": SPREAD + 21}
    return replace(findings_on({"e": ahead, "f": close, "g": ahead}), partial="2 runs have not finished.")


def with_a_sweep():
    findings = findings_on({"e": {"x-k=1": SPREAD + 29, "x-k=2": SPREAD + 30, "y": SPREAD + 10}})
    points = {f"x-k={value}": SweepPoint("x", {"params.k": value}) for value in "12"}
    return judged_again(replace(findings, sweep_points=points), sweeps=dict.fromkeys(points, "x"))


def with_an_idle_agent(**others):
    findings = on_one_env(idle=SPREAD + 40, a=SPREAD + 20, **others)
    return judged_again(findings, training={("e", "idle"): TrainingFacts("idle", never_updated=True)})


def with_decide():
    by_agent = {"a": SPREAD + 40, "b": SPREAD + 20, "c": SPREAD + 39, "d": SPREAD + 10}
    findings = findings_on(dict.fromkeys("ef", by_agent), envs=ranges("ef"))
    pairs = [
        PairDecision("e", "a", "b", Verdict.UNDECIDED, 5, 20, -2, 42),
        PairDecision("e", "a", "c", Verdict.EQUIVALENT, 5, 1, -4, 6),
        PairDecision("e", "a", "d", Verdict.BETTER, 5, 30, 20, 40),
        *(PairDecision("f", "a", other, Verdict.BETTER, 5, 20, 1, 39) for other in "bcd"),
    ]
    return judged_again(findings, Decisions(pairs, {"e": [5, 10], "f": [5, 10]}, {"e": 15, "f": None}, []))


STUDIES = {
    "alone": lambda: on_one_env(a=SPREAD + 20),
    "a cost": lambda: on_one_env(
        {"score": {"better": "lower"}, "analysis": {"labels": {"cheap": "Ours"}}}, dear=SPREAD + 20, cheap=SPREAD + 10
    ),
    "a baseline": lambda: on_one_env(
        {"analysis": {"baseline": "far"}}, top=SPREAD + 20, near=SPREAD + 19, far=SPREAD + 5, once=[3], none=[""]
    ),
    "a tie": lambda: on_one_env(a=[10, 12, 14], b=[14, 12, 10], c=[-9, -8, -7]),
    "many": lambda: on_one_env(a0=10 * SPREAD + 90, **{f"a{rank}": SPREAD - 10 * rank for rank in range(1, 7)}),
    "a ceiling": lambda: on_one_env(
        {"envs": {"e": {"bounds": [0, 500]}}}, ppo=[500] * 5, a2c=[100, 200, 300, 350, 420]
    ),
    "across envs": across_envs,
    "no ranges": without_ranges,
    "a sweep": with_a_sweep,
    "only idle": with_an_idle_agent,
    "idle": lambda: with_an_idle_agent(b=SPREAD + 10),
    "decide": with_decide,
    "diverged": lambda: on_one_env(
        {"envs": {"e": {"bounds": [0, 200]}}},
        bold=[90, 100, 110, *[DIVERGED] * 7],
        steady=[*(SPREAD + 50)] * 2,
        none=[""],
    ),
}


@cache
def study(name):
    return STUDIES[name]()


@pytest.mark.parametrize(
    ("name", "env", "best", "others"),
    [
        ("alone", "e", "a", {}),
        ("a cost", "e", "cheap", {"beaten": ["dear"]}),
        ("a baseline", "e", "top", {"beaten": ["far"], "undecided": ["near"], "untested": ["once"]}),
        ("a tie", "e", "a", {"tied": ["b"], "beaten": ["c"]}),
        ("many", "e", "a0", {"beaten": [f"a{rank}" for rank in range(1, 7)]}),
        ("a ceiling", "e", "ppo", {"open_for_failures": ["a2c"]}),
        ("across envs", "f", "lucky", {"undecided": ["steady"]}),
        ("across envs", ALL, "steady", {"undecided": ["lucky"]}),
        ("no ranges", "f", "b", {"undecided": ["a"]}),
        ("a sweep", "e", "x-k=2", {"beaten": ["y"]}),
        ("only idle", "e", "idle", {"not_comparable": ["a"]}),
        ("idle", "e", "a", {"not_comparable": ["idle"], "beaten": ["b"]}),
        ("decide", "e", "a", {"beaten": ["d"], "equivalent": ["c"], "undecided": ["b"]}),
        ("diverged", "e", "steady", {"undecided": ["bold"]}),
    ],
)
def test_who_leads_and_how_the_others_stand(name, env, best, others):
    lead = lead_on(study(name), env)
    groups = {group: rows for group, rows in vars(lead).items() if group not in ("env", "best", "rivals") and rows}
    assert (lead.best, {group: [row.other for row in rows] for group, rows in groups.items()}) == (best, others)


def test_the_answers():
    """A warning that several studies have stands only under the first."""
    lines, given = [], set()
    for name in STUDIES:
        findings = study(name)
        warnings = answer_warnings(findings)
        lines += [f"# {name}", study_sentence(findings)]
        lines += [f"{place}: {text}" for place, text in env_sentences(findings)]
        lines += [f"- {text}" for text in warnings if text not in given]
        given.update(warnings)
    assert_golden("answers", "\n".join(lines))


def test_the_last_lines():
    conclusion = conclusion_of(as_if_trained(study("across envs")))
    assert_golden("last_lines", conclusion_text(conclusion, []))


def test_the_headline_marks_the_leaders_and_counts_diverged_runs():
    assert [cell for _, cell in headline(study("a sweep")).rows] == [
        f"{CLOSE_MARK} 29.0 [27.0, 31.0]",
        f"{BEST_MARK} 30.0 [28.0, 32.0]†",
        "10.0 [8.0, 12.0]",
    ]
    assert headline(study("idle")).rows[0][1] == "40.0 [38.0, 42.0]"
    assert numbers_after("(n =", headline(study("diverged")).rows[0][1]) == [10, 7, 100]


@pytest.mark.parametrize("name", ["only idle", "idle", "decide"])
def test_no_seeds_are_suggested_where_they_would_settle_nothing(name):
    assert more_seeds_hint(as_if_trained(study(name))) == ""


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


def test_the_hint_names_a_gap_that_its_seeds_can_show():
    findings = findings_on({"e": {"a": 10 * SPREAD + 51, "b": 10 * SPREAD + 50}})
    assert more_seeds_hint(findings) == ""
    cap, gap = numbers_in(more_seeds_hint(as_if_trained(findings)))
    assert (cap, gap) == (30, 15) and seeds_for_margin(250**0.5, gap) <= cap < seeds_for_margin(250**0.5, 10)


def test_near_a_ceiling_the_hint_promises_no_gap():
    by_agent = {"a": [500, 500, 499, 500, 498], "b": [500, 497, 500, 499, 500]}
    findings = findings_on({"e": by_agent}, envs={"e": {"bounds": [0, 500]}})
    assert numbers_in(more_seeds_hint(as_if_trained(findings))) == [30]


def test_a_close_pair_far_behind_the_best_gets_no_hint():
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
