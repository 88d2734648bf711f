"""A run that a tracker refuses holds back no other, and nothing counts as sent that was not."""

import os
import shutil
from pathlib import Path

import pytest

from helpers import ON_POLICY, TINY, Project, carry_out
from seedbed.cli.main import build_parser
from seedbed.cli.push import push
from seedbed.config.experiment import load_experiment
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.trackers.ended_runs import ended_runs
from texts import numbers_after
from wandb_server import local_trackers

RUN = "CartPole-v1/ppo/seed-{}"


@pytest.fixture(autouse=True)
def wandb_runs(monkeypatch, tmp_path):
    with local_trackers(monkeypatch, tmp_path) as runs:
        yield runs


def plan():
    return plan_experiment(load_experiment([Path("config.yaml")]))


def finished_runs(writer, seeds, **agent):
    """Trains without the writer, and then adds it. Gives each run's id."""
    agent |= {"params": ON_POLICY}
    project = Project(".", TINY | {"steps": 16, "seeds": seeds, "agents": {"ppo": agent}})
    carry_out(plan())
    project.configure(agents={"ppo": agent | {"writers": [writer]}})
    return [ended.run.id for ended in ended_runs(plan())]


def pushed(*flags):
    push(build_parser().parse_args(["push", *flags]))


def refusal(*flags):
    with pytest.raises(UserError) as error:
        pushed(*flags)
    return str(error.value)


def with_receipts():
    return {file.name.partition("-")[0] for file in Path("results/.store").glob("sent/*")}


def test_runs_that_were_deleted_in_wandb_or_that_hang_are_named_and_the_others_are_sent(wandb_runs, capsys):
    ids = finished_runs({"wandb": {"timeout": 5}}, seeds=5)
    wandb_runs[ids[0]].is_deleted = wandb_runs[ids[1]].is_deleted = wandb_runs[ids[3]].hangs = True
    summary, deleted, hanging, _ = refusal().splitlines()
    assert numbers_after("wandb did not take", summary)[0] == 3
    assert deleted.startswith(f"  {RUN.format(0)}, {RUN.format(1)}: was deleted in W&B")
    assert hanging.startswith(f"  {RUN.format(3)}: ") and "deleted" not in hanging
    assert "wandb: sent 2 runs" in capsys.readouterr().out
    assert {name for name, run in wandb_runs.items() if run.history} == with_receipts() == {ids[2], ids[4]}


def test_wandb_is_not_said_to_have_what_it_got_disabled_or_offline(wandb_runs, monkeypatch, capsys):
    [name] = finished_runs("wandb", seeds=1)
    capsys.readouterr()
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert f"{RUN.format(0)}: W&B is disabled" in refusal()
    monkeypatch.setenv("WANDB_MODE", "offline")
    pushed()
    shutil.rmtree("wandb")
    pushed()
    output = capsys.readouterr().out
    assert "sent" not in output and output.count("wandb: is offline, and only wrote 1 run") == 2
    assert len(list(Path("wandb").glob(f"offline-run-*/run-{name}.wandb"))) == 1
    assert with_receipts() == set() and not wandb_runs


def test_mlflow_at_a_variables_address_gets_no_secret_and_no_run_that_was_deleted_there(monkeypatch, capsys):
    from mlflow import MlflowClient

    writer = {"mlflow": {"tracking_uri": {"from_env": "TRACKER"}, "tags": {"team": "red", "token": "tk-0123456789"}}}
    callback = {
        "stable_baselines3.common.callbacks.CheckpointCallback": {"save_freq": 99, "save_path": "tk-0123456789"}
    }
    ids = finished_runs(writer, seeds=3, callbacks=[callback])
    assert "config.yaml: agents.ppo.writers.mlflow.tracking_uri: the environment variable TRACKER is not" in refusal()
    monkeypatch.setenv("TRACKER", str(Path("folder").absolute()))
    pushed("--seed", "0", "1")
    assert [file for file in Path("folder").rglob("*") if file.is_file() and b"tk-0123" in file.read_bytes()] == []

    client = MlflowClient(os.environ["TRACKER"])
    experiment = [client.get_experiment_by_name("tiny").experiment_id]
    for run in client.search_runs(experiment):
        assert (run.data.tags["team"], run.data.tags["token"]) == ("red", "***")
        client.delete_run(run.info.run_id)
    capsys.readouterr()
    assert f"  {RUN.format(0)}, {RUN.format(1)}: was deleted in MLflow" in refusal("--again")
    assert "mlflow: sent 1 run;" in capsys.readouterr().out
    assert [run.info.run_name for run in client.search_runs(experiment)] == [RUN.format(2)]
    assert with_receipts() == {ids[2]}
