"""The built-in trackers and `seedbed push`, with the real clients on local files and servers."""

import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

import seedbed
from helpers import ON_POLICY, TINY, Project, carry_out, planned, train
from seedbed.cli.main import build_parser
from seedbed.cli.push import push
from seedbed.cli.retrain import retrain
from seedbed.config.experiment import load_experiment
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.runners.sb3.recording import writers
from seedbed.trackers.sending import complete_tracked_runs
from texts import numbers_after
from wandb_server import local_trackers

PPO = {"params": ON_POLICY}
RUN = "Pendulum-v1/ppo/seed-0"
STEPS = list(range(16, 193, 16))
ENV = {"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 6}}
CONFIG = TINY | {"envs": {"Pendulum-v1": ENV}, "metrics": {"late": {"tag": "train/loss", "last": 3}}, "precheck": False}


@pytest.fixture(autouse=True)
def nothing_leaves_this_machine(monkeypatch, tmp_path):
    with local_trackers(monkeypatch, tmp_path) as runs:
        monkeypatch.setenv("WANDB_MODE", "offline")
        yield runs


@pytest.fixture
def wandb_runs(nothing_leaves_this_machine):
    return nothing_leaves_this_machine


def project_with(*entries, **agent):
    return Project(".", CONFIG | {"agents": {"ppo": PPO | agent | {"writers": list(entries)}}})


def plan():
    return plan_experiment(load_experiment([Path("config.yaml")], {}))


def command(function, *flags):
    function(build_parser().parse_args([function.__name__, *flags]))


def logged(tag):
    scalars = seedbed.load("results/tiny").run_table("Pendulum-v1", "ppo").query("tag == @tag")
    return [(step, pytest.approx(value)) for step, value in zip(scalars["step"], scalars["value"], strict=True)]


def final_metrics():
    results = seedbed.load("results/tiny")
    return {"final/score": results.scores["score"][0], "final/late": results.metric("late").scores["score"][0]}


class Mlflow:
    def __init__(self, uri):
        from mlflow import MlflowClient

        self.client = MlflowClient(uri)

    def runs(self):
        experiment = self.client.get_experiment_by_name("tiny")
        return self.client.search_runs([experiment.experiment_id]) if experiment else []

    def series(self, run, tag):
        return sorted((each.step, each.value) for each in self.client.get_metric_history(run.info.run_id, tag))


def offline_records(log):
    """The records of a `.wandb` file, which has LevelDB's blocks after a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, position, record = log.read_bytes(), 7, b""
    while position < len(content):
        if (left := -position % 32768) and left < 7:
            position += left
            continue
        _, length, part = struct.unpack_from("<IHB", content, position)
        record += content[position + 7 : position + 7 + length]
        position += 7 + length
        if part in (1, 4):  # The whole of a record, or its last part.
            yield Record.FromString(record)
            record = b""


def as_dict(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.snakemake
@pytest.mark.slow
def test_a_killed_and_resumed_run_is_one_run_with_each_point_once_and_its_score(wandb_runs, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "0.2")
    project = project_with({"wandb": {"project": "demo"}}, "mlflow", "my_writers.KilledOnCue")
    project.configure(checkpoint={"every_steps": 64})
    table = "results/tiny/tables/scores.csv"
    Path("wait").touch()
    with subprocess.Popen(["snakemake", table]) as first:
        try:
            wait_for(Path("mlflow.db").exists)
            mlflow = Mlflow(f"sqlite:///{Path('mlflow.db').absolute()}")
            # Both have a point from after the checkpoint, which the resumed run logs again.
            wait_for(lambda: any(80 in dict(mlflow.series(run, "train/loss")) for run in mlflow.runs()))
            wait_for(lambda: any(80 in dict(run.series("train/loss")) for run in list(wandb_runs.values())))
        finally:
            Path("wait").unlink()
    assert first.returncode != 0
    output = project.snakemake(table)
    assert "resumed at step 64" in output and "did not take" not in output

    [in_mlflow], [in_wandb] = mlflow.runs(), wandb_runs.values()
    for tag in ("train/loss", "eval/mean_reward", "rollout/ep_rew_mean"):
        assert mlflow.series(in_mlflow, tag) == in_wandb.series(tag) == logged(tag) != []
    for key, value in final_metrics().items():
        assert in_mlflow.data.metrics[key] == in_wandb.summary[key] == value
    assert in_wandb.summary["final/score"] != in_wandb.series("eval/mean_reward")[-1][1]
    assert (in_mlflow.info.run_name, in_mlflow.info.status) == (RUN, "FINISHED")
    assert in_mlflow.data.tags.items() >= {"env": "Pendulum-v1", "agent": "ppo", "seed": "0"}.items()
    assert in_mlflow.data.params.items() >= {"params.n_steps": "16", "params.gamma": "0.99"}.items()
    assert (in_wandb.fields["project"], in_wandb.fields["groupName"]) == ("demo", "tiny/Pendulum-v1/ppo")
    assert json.loads(in_wandb.fields["config"])["params"]["value"]["n_steps"] == 16

    record = project.record(RUN)
    untracked = train(planned(PPO | {"algo": "ppo"}, ENV), "untracked")
    assert record["warnings"] == untracked.result().warnings
    assert record["weights_sha256"] == untracked.result().digest


def test_offline_a_run_has_one_folder_and_a_push_takes_it_online(wandb_runs, monkeypatch, capsys):
    project_with("wandb")
    train(plan().trained[0], "results/.store", kill_at=[100])
    carry_out(plan())
    complete_tracked_runs(plan())
    command(push, "--again")
    [log] = Path("wandb").glob("offline-run-*/*.wandb")
    records = list(offline_records(log))
    history = [as_dict(record.history.item) for record in records if record.HasField("history")]
    assert [(row["_step"], row["train/loss"]) for row in history if "train/loss" in row] == logged("train/loss")
    summary = as_dict(item for record in records for item in record.summary.update)
    assert summary.items() >= final_metrics().items() and not wandb_runs

    monkeypatch.setenv("WANDB_MODE", "online")
    online = wandb_runs[log.stem.removeprefix("run-")]
    online.refuses_points = True
    with pytest.raises(UserError, match=r"wandb did not take 1 run .*refused the run's points"):
        command(push)
    online.refuses_points = False
    command(push)
    assert online.series("train/loss") == logged("train/loss")
    capsys.readouterr()
    command(push)
    assert numbers_after("wandb: sent", capsys.readouterr().out) == [0, 1]


def test_a_tracker_that_hangs_holds_up_nothing_and_a_push_makes_up_for_it(monkeypatch, capsys):
    monkeypatch.setattr(writers, "_SECONDS_FOR_LAST_POINTS", 0.5)
    project = project_with({"mlflow": {"timeout": 1}}, callbacks=["my_writers.OddTags"])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        carry_out(plan())
        complete_tracked_runs(plan())
    assert "mlflow did not take 1 run (no answer within 1 s). `seedbed push`" in capsys.readouterr().err
    assert project.record(RUN)["status"] == "finished"

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "folder")
    command(push)
    shutil.rmtree("results/.store")  # With the receipts.
    command(push)
    mlflow = Mlflow("folder")
    [run] = mlflow.runs()
    assert mlflow.series(run, "train/loss") == logged("train/loss")
    assert mlflow.series(run, "final/score") == [(192, final_metrics()["final/score"])]
    odd = sorted(value for key, value in run.data.metrics.items() if key.startswith("cost") or "up-" in key)
    assert odd == [0, 1, 2]
    assert sorted(key for key in run.data.metrics if "queue" in key) == ["queue", "queue.count", "queue.std"]


def diary(path):
    entries = [json.loads(line) for line in Path(path).read_text().splitlines()]
    rows = [entry for entry in entries if "time/fps" in entry.get("values", {})]
    return [entry["start"] for entry in entries if "start" in entry], rows


def test_own_writers_get_each_step_once_and_a_retrained_run_is_another(capsys):
    live, late = ({"my_writers.Diary": {"path": path}} for path in ("live", "late"))
    agent = {"callbacks": ["my_writers.OddTags"]}
    project = project_with(live, **agent)
    Path("down").touch()
    carry_out(plan())
    assert "my_writers.Diary failed (ConnectionError: no route). Training goes on" in capsys.readouterr().err
    project.configure(agents={"ppo": PPO | agent | {"writers": [live, late]}})
    assert "train" not in carry_out(plan())
    with pytest.raises(UserError, match=r"did not take 1 run .*no route"):
        command(push)
    Path("down").unlink()
    command(push)
    command(push)

    (live_starts, live_rows), (late_starts, late_rows) = diary("live"), diary("late")
    assert [row["step"] for row in live_rows] == [row["step"] for row in late_rows] == STEPS
    for tag, count in (("queue", 16), ("episode/return", 3)):
        assert late_rows[2]["values"][tag] == pytest.approx(live_rows[2]["values"][tag], rel=1e-5)
        assert late_rows[2]["values"][tag][2] == count
    assert [start["step"] for start in live_starts] == [0, 111, 111]
    assert len({start["id"] for start in live_starts + late_starts}) == 1
    assert late_starts[0]["final"]["score"] == final_metrics()["final/score"]
    assert late_starts[0]["settings"] == live_starts[0]["settings"] and late_starts[0]["experiment"] == "tiny"

    command(retrain, "--agent", "ppo")
    carry_out(plan())
    command(push)
    starts, rows = diary("live")
    assert starts[-1]["id"] != starts[0]["id"] and [row["step"] for row in rows] == STEPS * 2


def test_trials_reach_no_writer_and_runs_of_earlier_releases_are_not_sent_twice():
    tune = {"budget": 4, "space": {"params.gamma": [0.9, 0.99]}}
    project_with({"my_writers.Diary": {"path": "live"}}, tune=tune).configure(steps=32)
    carry_out(plan())
    [run] = plan().trained_so_far()
    # As format 1 left it, with no receipts and no training id.
    shutil.rmtree("results/.store/sent")
    Path("results/.store/format.json").unlink()
    (run.stored.folder / "options.json").write_text(json.dumps({"writers": run.options.writers}))
    result = run.stored.result_file
    result.write_text(json.dumps({k: v for k, v in json.loads(result.read_text()).items() if k != "training_id"}))
    command(push)
    assert [start["name"] for start in diary("live")[0]] == [RUN]


def test_push_needs_writers_and_a_run_that_has_ended():
    project = project_with()
    with pytest.raises(UserError, match=r"config\.yaml: no agent has `writers`"):
        command(push)
    project.configure(agents={"ppo": PPO | {"writers": "mlflow"}})
    with pytest.raises(UserError, match="No run that has ended"):
        command(push)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("wanb", "'wanb' is no writer. Write wandb, mlflow, or a class"),
        ({"wandb": {"projet": "demo"}}, "wandb.projet: unknown key. Did you mean project?"),
        ({"wandb": "demo"}, "wandb: must be a mapping"),
        ({"mlflow": {"timeout": 0}}, "mlflow.timeout: must be greater than 0"),
    ],
)
def test_a_wrong_writer_is_named(entry, message):
    with pytest.raises(UserError, match=r"agents\.agent\.writers") as error:
        planned({"algo": "ppo", "writers": [entry]})
    assert message in str(error.value) and not str(error.value).endswith("?.")


def test_a_missing_client_is_told_from_its_folder_of_runs(monkeypatch):
    Path("wandb").mkdir()
    for name in [name for name in sys.modules if name.partition(".")[0] == "wandb"]:
        monkeypatch.delitem(sys.modules, name)
    planned({"algo": "ppo"})
    monkeypatch.setattr(sys, "path", [os.getcwd(), *(path for path in sys.path if "site-packages" not in path)])
    with pytest.raises(UserError, match=r"agents\.agent\.writers: wandb is not installed.*`pip install wandb`"):
        planned({"algo": "ppo", "writers": "wandb"})
