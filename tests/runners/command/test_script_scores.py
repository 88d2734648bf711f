"""A script's run has the scores and the curves of its imported logs, and reaches `decide`, searches and trackers."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import Project, carry_out, report_on
from seedbed.config.experiment import expand
from seedbed.logs.foreign import ForeignLogs
from seedbed.logs.points import Points
from seedbed.metrics import Measure
from seedbed.plan.plan import plan_experiment
from seedbed.stats.runs.measuring import score_of_run
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.series import Scalars
from seedbed.status import Status
from seedbed.steps.stored_score import stored_score
from seedbed.trackers.sending import complete_tracked_runs

SCRIPT = """
import argparse, os, random, sys, time

parser = argparse.ArgumentParser()
for name, default in (("seed", 0), ("steps", 0), ("rate", 1.0), ("axis", "global_step"), ("finals", 0)):
    parser.add_argument(f"--{name}", type=type(default), default=default)
args = parser.parse_args()
random.seed(args.seed)
with open("log.csv", "w", buffering=1) as log:
    log.write(f"{args.axis},tag,value\\n")
    for step in range(5, args.steps + 1, 5):
        value = step * args.rate + random.randrange(4)
        log.write(f"{step},charts/episodic_return,{value}\\n{step},charts/SPS,{time.time() % 1}\\n")
        if step == args.steps // 2 and args.seed > 1000:
            marker = os.path.join(os.environ["MARKERS"], str(args.rate))
            if os.environ["IS_SLOW"] and not os.path.exists(marker):
                os.mkdir(marker)
                time.sleep(600)
            if args.rate == 0.25:
                sys.exit(1)
    for episode in range(args.finals):
        log.write(f"{episode},eval/episodic_return,{100 + episode}\\n")
"""
COMMAND = [sys.executable, "-S", "script.py", "--seed", "{seed}", "--steps", "{steps}"]
METRICS = {"area": {"area": True}, "half": {"at": "50%"}}


def config(agents, **top):
    Path("script.py").write_text(SCRIPT)
    agents = {name: {"command": COMMAND} | keys if "algo" not in keys else keys for name, keys in agents.items()}
    return {"name": "own", "envs": ["CartPole-v1"], "steps": 600, "seeds": 1, "agents": agents} | top


def table(name, path):
    return pd.read_csv(f"results/{name}/{path}")


PLAIN = {
    "plain": ({}, {}),
    "epochs": ({"axis": "epoch"}, {}),
    "converted": ({"axis": "epoch"}, {"steps_per": 1}),
    "renamed": ({}, {"tags": {"charts/episodic_return": "episode/return"}}),
}


@pytest.mark.parametrize(
    ("keys", "score"),
    [
        (PLAIN, pytest.approx(354, abs=1)),
        ({"finals": ({"finals": 10}, {})}, 104.5),
        ({"own": ({}, {"score": {"last": 2}})}, pytest.approx(599, abs=2)),
    ],
)
def test_a_run_has_the_scores_curves_and_episodes_of_its_imported_logs(keys, score):
    agents = {name: {"params": params, "logs": logs} for name, (params, logs) in keys.items()}
    report_on(config(agents, metrics=METRICS))
    imports = [
        {"path": f"results/own/runs/{{env}}/{name}/seed-{{seed}}/files", "agent": name} | logs
        for name, (_, logs) in keys.items()
    ]
    report_on({"imports": imports, "metrics": METRICS})

    columns = ["agent", "score", "score_source", "steps"]
    for path in Path("results/own/tables").rglob("scores.csv"):
        own, imported = (table(name, path.relative_to("results/own"))[columns] for name in ("own", "imported"))
        pd.testing.assert_frame_equal(own, imported)
    last = f"runs/CartPole-v1/{list(keys)[-1]}/seed-0"
    for path in (f"{last}/scalars.csv", f"{last}/episodes.csv", "tables/curves.csv"):
        pd.testing.assert_frame_equal(table("own", path), table("imported", path))
    assert list(table("own", "tables/scores.csv")["score"]) == [score] * len(keys)


def test_beside_sb3_both_are_scored_by_training_episodes_and_trackers_get_the_script(monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient

    uri = Path("mlruns").absolute().as_uri()
    diary = {"my_writers.Diary": {"path": "diary.jsonl"}}
    agents = {"mine": {"writers": [{"mlflow": {"tracking_uri": uri}}, diary]}, "a2c": {"algo": "a2c", "engine": "sb3"}}
    plan = plan_experiment(expand(config(agents, steps=100, evaluation={"episodes": 1, "final_episodes": 1})))
    carry_out(plan)
    scores = table("own", "tables/scores.csv").set_index("agent")
    assert list(scores["score_source"]) == ["charts/episodic_return (last 100)", "episode/return (last 100)"]
    shown = [stored_score(run.stored, run.options.score) for run in plan.runs]
    assert shown == [pytest.approx(scores.loc["mine", "score"]), None]

    complete_tracked_runs(plan)
    entries = map(json.loads, Path("diary.jsonl").read_text().splitlines())
    assert [entry["step"] for entry in entries if "values" in entry] == list(range(5, 101, 5))
    client = MlflowClient(uri)
    [run] = client.search_runs([client.get_experiment_by_name("own").experiment_id])
    assert run.data.metrics["final/score"] == pytest.approx(scores.loc["mine", "score"])
    history = client.get_metric_history(run.info.run_id, "charts/episodic_return")
    assert np.mean([point.value for point in history]) == pytest.approx(scores.loc["mine", "score"])


def test_a_played_policy_goes_before_the_scripts_own_evaluations_unless_its_logs_name_the_score():
    points = Scalars.of(Points.from_rows([(100, 0.0, "eval/mean_reward", 1.0)]))
    run = RunData("env", "mine", 0, Status.FINISHED, points, final={"return": 2.0})
    scores = [score_of_run(run.with_foreign(ForeignLogs(score=own)), Measure()) for own in (None, Measure())]
    assert [(each.value, str(each.source)) for each in scores] == [(2, "final_evaluation"), (1, "eval/mean_reward")]


def test_decide_settles_two_scripts():
    agents = {"good": {"params": {"rate": 2}}, "poor": {}}
    report_on(config(agents, steps=100, seeds=3, decide={"max_seeds": 6}))
    assert table("own", "tables/decisions.csv")[["verdict", "n"]].values.tolist() == [["better", 6]]


@pytest.mark.snakemake
def test_a_search_is_the_same_on_one_core_and_on_two_whatever_the_speed(monkeypatch):
    """The fast trials end or crash before a poll sees them pass the cut. The slow ones are stopped there."""
    tune = {"budget": 2, "space": {"params.rate": [0.25, 1.0, 2.0]}}
    searched = config({"mine": {"params": {"rate": 0.25}, "resume": True, "tune": tune}})
    found = {}
    monkeypatch.setenv("MARKERS", str(Path.cwd()))
    for cores, is_slow in ((1, ""), (2, "yes")):
        monkeypatch.setenv("IS_SLOW", is_slow)
        project = Project(f"on-{cores}", searched)
        (project.folder / "script.py").write_text(SCRIPT)
        project.tables("--cores", cores)
        choices = {path.name: json.loads(path.read_text()) for path in project.folder.rglob("decisions/*.json")}
        found[cores] = {name: decision["choice"]["state"] for name, decision in choices.items()}
    assert found[1] == found[2]
    [state] = [state for state in found[2].values() if state["winner"] is not None]
    assert not any(seen["failure"] for seen in state["observations"])
    cut = [seen for seen in state["observations"] if seen["steps"] == 180]
    assert project.record("CartPole-v1/mine/seed-0")["spec"]["params"] == {"rate": 2.0}

    runs = [path.parent for path in project.folder.rglob("spec.json")]
    stopped = [run for run in runs if (run / "stopped.json").exists()]
    assert len(stopped) == len(cut) == 2
    assert not any((run / "result.json").exists() for run in stopped)
    assert {json.loads((run / "spec.json").read_text())["spec"]["steps"] for run in runs} == {600}
