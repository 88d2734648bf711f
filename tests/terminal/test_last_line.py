"""A run's last line and `seedbed status` give the score that the tables have."""

import re
from argparse import Namespace

import pytest

from helpers import TINY, report_on
from seedbed.cli import status
from seedbed.config.experiment import expand

SHORT = {"CartPole-v1": {"tests": {"short": {"kwargs": {"max_episode_steps": 3}}}}}


def shown_by_status(config, capfd, monkeypatch):
    monkeypatch.setattr(status, "experiment_of", lambda _: expand(config))
    status.status(Namespace(watch=False, json=False, diff=False))
    header, row, _count = capfd.readouterr().out.splitlines()
    assert not row[header.index("return") : header.index("score")].strip()
    return row[header.index("score") :]


@pytest.mark.parametrize(
    "keys",
    [{}, {"score": {"area": True}}, {"score": "train/value_loss"}, {"score": {"test": "short"}, "envs": SHORT}],
)
def test_the_last_line_and_status_give_the_score(keys, capfd, monkeypatch):
    config = TINY | {"steps": 64} | keys
    _, findings = report_on(config)
    score = f"{findings.scores['score'].item():.4g}"
    last_line = [line for line in capfd.readouterr().out.splitlines() if line.startswith("CartPole-v1/ppo/")][-1]
    assert re.fullmatch(rf"CartPole-v1/ppo/seed-0: finished with score {score} after 64 steps, in \S+ s", last_line)

    assert shown_by_status(config, capfd, monkeypatch) == score


def test_status_gives_the_score_of_the_config_as_it_is_now(capfd, monkeypatch):
    config = TINY | {"steps": 64, "metrics": {"loss": "train/value_loss"}}
    _, findings = report_on(config)
    capfd.readouterr()
    loss = findings.for_metric("loss").scores["score"].item()
    assert shown_by_status(config | {"score": "train/value_loss"}, capfd, monkeypatch) == f"{loss:.4g}"
