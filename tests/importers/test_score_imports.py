"""Final scores from tables, and from other experiments."""

import json
import shutil
from pathlib import Path

import pytest

from helpers import TINY, report_on
from seedbed.errors import UserError
from seedbed.importers.options import ReadOptions
from seedbed.importers.tabular.scores import ImportedScoreRow, read_scores
from seedbed.status import Status
from texts import numbers_in

CLEAN = {("Pong", "dqn", 0, 1.5), ("Pong", "dqn", 1, 2), ("Qbert", "dqn", 0, 300)}
BY_ENV = {"Pong": [1.5, 2], "Qbert": [300]}


def read(content, name="scores.csv", given=None, **options):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    rows, _ = read_scores(Path(name), given or {}, ReadOptions(**options))
    return {(row.env, row.agent, row.seed, row.score) for row in rows}


def test_a_table_of_scores():
    path = Path("scores.csv")
    path.write_text("Table 3\nAgent;ENV;Seed;Score\nNA;Pong;1;-20,5\n'=x;Pong;2,0;\n", "utf-16")
    rows, warnings = read_scores(path, {}, ReadOptions())
    assert rows == [
        ImportedScoreRow("Pong", "NA", 1, -20.5, Status.IMPORTED),
        ImportedScoreRow("Pong", "=x", 2, None, Status.IMPORTED),
    ]
    assert numbers_in(warnings[0]) == [4]


def test_a_table_of_scores_takes_given_names_and_keeps_diverged_runs():
    path = Path("scores.csv")
    path.write_text("env,seed,score,status\nPong,a,nan,diverged\n")
    expected = [ImportedScoreRow("Pong", "ppo", "a", None, Status.DIVERGED)]
    assert read_scores(path, {"agent": "ppo"}, ReadOptions()) == (expected, [])


@pytest.mark.parametrize(
    ("name", "content", "given"),
    [
        ("a.csv", "Game,Method,Return\nPong,dqn,1.5\nPong,dqn,2\nQbert,dqn,300\n", {}),
        ("a.csv", "game,seed,dqn,dqn_std\nPong,0,1.5,9\nPong,1,2,9\nQbert,0,300,9\nMean,,101,9\n", {}),
        ("a.csv", "Table 2\n\n;dqn\nPong;1,5\nPong;2\nQbert;300\n", {}),
        ("a.csv", "agent,seed,Pong,Qbert,Median\ndqn,0,1.5,300,1\ndqn,1,2,-,1\n", {}),
        ("a.csv", "Pong,Qbert\n1.5,300\n2,\n", {"agent": "dqn"}),
        ("a.csv", "task,seed 0,seed 1\nPong,1.5,2\nQbert,300,\n", {"agent": "dqn"}),
        ("dqn.json", BY_ENV, {}),
        ("a.json", {"Pong": ["1.5", 2], "Qbert": 300}, {"agent": "dqn"}),
        ("a.json", {"dqn": BY_ENV}, {}),
        ("a.json", [dict(zip(("env", "agent", "seed", "score"), row, strict=True)) for row in sorted(CLEAN)], {}),
    ],
)
def test_each_shape_of_table_gives_the_same_scores(name, content, given):
    assert read(content, name, given) == CLEAN


def test_columns_says_what_the_names_of_a_table_are():
    assert read("game,dqn_s0,dqn_s1\nPong,1.5,2\nQbert,300,\n", columns="{agent}_s{seed}") == CLEAN
    assert read({env: {"dqn": runs} for env, runs in BY_ENV.items()}, "a.json", columns="{agent}") == CLEAN
    assert read({"Ant-v4": {"sac": 7}}, "a.json") == {("Ant-v4", "sac", 0, 7)}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "env,agent,seed,score\na,b,1,2\na,b,1,3\n", r"line 3.*also on line 2"),
        ("a.csv", "env,agent,seed,score\na,b,1,2\n,b,2,3\n", "line 3, column env: is empty"),
        ("a.csv", "env,agent,step,score\na,b,1,2\na,b,2,3\n", "may be points of a curve"),
        ("a.csv", "game,dqn\nPong,1.5 ± 0.2\n", "line 2, column dqn: '1.5 ± 0.2' is not a number"),
        ("a.csv", "a,b\n1,2\n", "unclear what its columns are"),
        ("a.csv", "env,score\na,2\n", "which agent its scores are of"),
        ("a.json", '{"Pong": [1], "Pong": [2]}', "the key Pong twice"),
        ("a.json", '{"Pong": [1, 2,]}', "line 1, column 1[56]: is not valid JSON"),
        ("a.json", '{"dqn": [[1, 2], [3, 4]]}', "more than one number for a run"),
    ],
)
def test_an_unclear_table_gets_a_message_that_names_the_cause(name, content, cause):
    with pytest.raises(UserError, match=cause):
        read(content, name)


def test_a_pattern_takes_a_file_for_each_agent():
    for agent, score in (("DER", 1), ("SPR", 2)):
        Path(f"{agent}.json").write_text(json.dumps({"Pong": [score, score + 2]}))
    results, _ = report_on({"imports": [{"scores": "{agent}.json"}]})
    assert results.summary.query("statistic == 'mean'")["value"].tolist() == [2, 3]


def test_another_experiment_keeps_its_scores_names_and_curves():
    Path("paper.csv").write_text("env,agent,seed,score\nMy env/1,paper,0,-1.5\n")
    envs = {"My env/1": {"id": "Pendulum-v1"}}
    first, _ = report_on(TINY | {"name": "first", "seeds": 2, "envs": envs, "imports": [{"scores": "paper.csv"}]})
    columns = ["env", "agent", "seed", "score", "score_source"]

    results, _ = report_on({"imports": [{"results": "results/first"}]})
    assert results.scores[columns].equals(first.scores[columns])
    assert results.curves.equals(first.curves)
    results, _ = report_on({"imports": [{"path": "results/first/runs/{env}/{agent}/seed-{seed}"}]})
    assert results.scores[columns].equals(first.scores[columns][:2])
    results, _ = report_on({"imports": [{"results": "results/first", "agents": ["ppo"], "agent": "old"}]})
    assert results.scores[["agent", "score"]].to_numpy().tolist() == [
        ["old", each] for each in first.scores["score"][:2]
    ]

    for entry, cause in (
        ({"results": "results/first", "agents": ["pp0"]}, "has no agent pp0. Did you mean ppo"),
        ({"results": "results/first", "agent": "x"}, "would give one name to ppo, paper"),
        ({"results": "."}, "Did you mean .*results/first"),
        ({"results": "results/imported"}, "this experiment's own folder"),
    ):
        with pytest.raises(UserError, match=cause):
            report_on({"imports": [entry]})

    shutil.copytree("results/first/runs", "copied")
    _, findings = report_on({"name": "copy", "imports": [{"path": "copied/{env}/{agent}/seed-{seed}"}]})
    assert any("from its logs, and not its final evaluation" in text for text in findings.warnings)
