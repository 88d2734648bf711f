"""A run's last line and `seedbed status` give the score that the tables have."""

import re
from argparse import Namespace

import pytest

from helpers import TINY, report_on
from seedbed.cli import status
from seedbed.config.experiment import expand

SHORT = {"CartPole-v1": {"tests": {"short": {"kwargs": {"max_episode_steps": 3}}}}}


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

    monkeypatch.setattr(status, "experiment_of", lambda _: expand(config))
    for _ in ("from the table", "from the store"):
        status.status(Namespace(watch=False, json=False, diff=False))
        header, row, _count = capfd.readouterr().out.splitlines()
        assert row[header.index("return") :].strip() == score == row[header.index("score") :]
        (expand(config).folder / "tables" / "scores.csv").unlink(missing_ok=True)
