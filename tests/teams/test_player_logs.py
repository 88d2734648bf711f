import json
from pathlib import Path

import gymnasium as gym
import pytest

from helpers import ON_POLICY, TINY, report_on
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.info_keys import PLAYER_STEPS
from seedbed.plan.plan import plan_experiment
from seedbed.reporting.figures.catalogue import catalogue
from seedbed.reporting.text.methods import methods
from seedbed.runners.sb3.envs.monitor import EpisodeMonitor

NAMES = ["p10", "p2", "$x/y, \\z$"]
PAID = {"team": "paid_team.Paid", "kwargs": {"names": NAMES}}
QMIX = {"path": "sacred/{seed}", "env": "paid", "agent": "qmix"}


class Replay(gym.Env):
    """Gives these infos, and then ends."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, infos):
        self.infos = list(infos)

    def step(self, action):
        info = self.infos.pop(0)
        return 0, 0.0, not self.infos, False, info


def measured(steps, rules=None, **own):
    monitor = EpisodeMonitor(Replay({PLAYER_STEPS: step} | own for step in steps), rules)
    monitor.ended = []
    for _ in steps:
        monitor.step(0)
    return monitor.ended[0]


def test_each_player_has_its_return_and_its_keys_and_the_team_has_their_mean():
    episode = measured(
        [
            {"a": (1.0, {"hits": 2, "speed": 5.0, "is_success": True}), "total": (0.5, {"hits": 1, "caught": True})},
            {"a": (2.0, {"hits": 2, "speed": 3.0, "is_success": False, "return": 9}), "total": (0.5, {"hits": 1})},
        ],
        rules={"speed": "min", "re*": "last"},
    )
    assert {column.removeprefix("info/"): value for column, value in episode.row.items() if "/" in column} == {
        **{"a/return": 3, "a/hits": 4, "a/speed": 3, "a/is_success": 0, "a/info_return": 9},
        **{"total/return": 1, "total/hits": 2, "total/caught": 1},
        **{"hits": 3, "speed": 3, "is_success": 0, "caught": 0.5, "return": 9},
    }
    assert episode.reductions["speed"].rule == "min" and episode.reductions["caught"].is_flag


def test_a_key_that_the_team_has_itself_is_no_mean_of_its_players():
    assert measured([{0: (1.0, {"win": 0.0})}], win=1.0).row["info/win"] == 1


def write_sacred_log():
    Path("sacred/1").mkdir(parents=True)
    series = {"steps": [0, 16, 32], "values": [1.0, 5.0, 11.0]}
    Path("sacred/1/metrics.json").write_text(json.dumps({"test_return_mean": series}))


def test_a_team_is_reported_by_player_and_beside_epymarl():
    write_sacred_log()
    agents = {"ppo": {"params": ON_POLICY, "team": {"ids": True, "reward": "mean"}}}
    config = {
        "steps": 32,
        "envs": {"paid": PAID | {"team_return": "sum", "info": {"load": "max"}}},
        "agents": agents,
        "imports": [QMIX],
    }
    results, findings = report_on(TINY | config | {"analysis": {"tags": ["eval/mean_reward", "*/return", "*/load"]}})

    assert dict(findings.scores[["agent", "score"]].to_numpy()) == {"ppo": 12, "qmix": 11}
    bands = findings.curves["paid"]
    assert {agent: band.end for agent, band in bands["eval/mean_reward"].items()} == {"ppo": 32, "qmix": 32}
    for section in ("episode", "eval"):
        assert [set(bands[f"{section}/{name}/return"]["ppo"].shown().mean) for name in NAMES] == [{0}, {4}, {8}]
        assert [set(bands[f"{section}/{name}/load"]["ppo"].shown().mean) for name in NAMES] == [{0}, {10}, {20}]
        assert set(bands[f"{section}/load"]["ppo"].shown().mean) == {10}

    stems = {
        figure.stem.removeprefix("paid/") for figure in catalogue(findings) if figure.kind in ("curves", "players")
    }
    assert stems == {
        *("curve-eval-mean_reward", "curve-episode-return", "curve-episode-load", "curve-eval-load"),
        *("players-return", "players-load", "players-eval-return", "players-eval-load"),
    }
    panels = results.figure("players", key="load").axes
    assert [axes.get_title() for axes in panels] == [NAMES[2], "p2", "p10"]
    assert [axes.lines[0].get_ydata()[-1] for axes in panels] == [20, 10, 0]

    text = methods(findings)
    for words in ("shared one policy", "the sum of its players' returns", "one-hot", "mean of the players' rewards"):
        assert words in text


@pytest.mark.parametrize(
    "other", [{"imports": [QMIX]}, {"agents": {"qmix": {"command": "python -c pass {seed} {steps}", "same_env": True}}}]
)
def test_beside_another_programs_returns_the_config_must_say_how_they_count(other):
    write_sacred_log()
    with pytest.raises(UserError, match=r"envs\.paid: qmix .*`team_return: sum`"):
        plan_experiment(expand(TINY | {"envs": {"paid": PAID}} | other))
    assert plan_experiment(expand(TINY | {"envs": {"paid": PAID | {"team_return": "mean"}}} | other)).study.agents
