"""Where no tag is known as the return, the likely ones are offered."""

import re

import pytest
import yaml

from event_files import series, write
from helpers import report_on
from seedbed.logs.unknown_returns import likely_returns


def test_evaluations_come_first_and_spreads_and_losses_stay_out():
    tags = ["lr", "my/score", "reward_loss", "ep_ret", "ep_ret_std", "check/eval_rew", "rewards/time", "retries"]
    assert likely_returns(tags) == ["check/eval_rew", "ep_ret", "my/score"]


@pytest.mark.parametrize("tag", ["my/ep_ret", "Test: reward [mean], raw"])
def test_each_line_that_is_offered_gives_the_score(tag):
    write("logs/1", series([100, 200], [*(f"loss/{number}" for number in range(9)), tag]))
    entry = {"path": "logs", "env": "toy", "agent": "a"}
    results, findings = report_on({"imports": [entry]})
    assert results.scores["score"].isna().all()
    lines = set(re.findall(r"`((?:tags|score): .*?)`", " ".join(findings.warnings)))
    scores = [report_on({"imports": [entry | yaml.safe_load(line)]})[0].scores["score"].item() for line in lines]
    assert scores == [200, 200]
