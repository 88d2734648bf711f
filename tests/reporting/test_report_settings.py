"""What the report says of how the runs were made: the table of settings, the methods and the dates."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from helpers import ON_POLICY, TINY, report_on
from seedbed.reporting.html.report import render_report
from seedbed.reporting.text.settings import settings_tables
from texts import assert_golden, methods_by_line

FIRST_DAY = datetime.now(UTC).date()


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """On Acrobot alone, `eager` has another gamma. On CartPole it has ppo's, written out."""
    eager = {"algo": "ppo", "params": ON_POLICY | {"gamma": 0.99}, "per_env": {"swing": {"params": {"gamma": 0.9}}}}
    config = TINY | {
        "results_dir": str(tmp_path_factory.mktemp("settings")),
        "steps": 64,
        "envs": {
            "pole": {"id": "CartPole-v1", "score_range": [0, 500]},
            "swing": {"id": "Acrobot-v1", "kwargs": {"max_episode_steps": 20}, "score_range": [-20, -0.5]},
        },
        "agents": {"ppo": {"params": ON_POLICY}, "eager": eager},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(config["results_dir"])
        return report_on(config)[1]


def test_only_a_real_difference_is_marked(findings):
    differences = {
        table.title: [(row.key, row.texts) for row in table.rows if row.differs] for table in settings_tables(findings)
    }
    assert differences == {"pole": [], "swing": [("params.gamma", ("0.99", "0.9"))]}


def test_the_methods_give_the_settings_and_the_score_ranges(findings):
    assert_golden("methods_settings", methods_by_line(findings))


def test_the_provenance_has_dates(findings):
    page = render_report(findings, Path(), Path(), [])
    days = dict(re.findall(r"<td>(Runs trained|Report written)</td><td>(\S+)", page))
    assert days.keys() == {"Runs trained", "Report written"}
    assert set(days.values()) <= {str(FIRST_DAY), str(datetime.now(UTC).date())}
