import re
from pathlib import Path

import pytest
import yaml

from helpers import TINY, planned
from seedbed.config.experiment import expand
from seedbed.config.fingerprint import fingerprint
from seedbed.config.resolved import resolved_yaml
from seedbed.errors import UserError

TEAM = {"team": "my_teams.Signals"}
FLATTEN = ["gymnasium.wrappers.FlattenObservation"]
SCRIPT = {"command": "python train.py {env} {seed}"}


def expanded(env, agent):
    return expand(TINY | {"envs": {"e": env}, "agents": {"a": {"algo": "ppo"} | agent}})


@pytest.mark.parametrize(
    ("env", "agent", "message"),
    [
        (TEAM | {"id": "CartPole-v1"}, {}, "envs.e: has both id and team"),
        (TEAM | {"batched": True}, {}, "envs.e: has both team and batched"),
        (TEAM | {"preset": "minigrid"}, {}, "envs.e: is a team, and the preset"),
        (TEAM | {"wrappers": FLATTEN}, {}, "envs.e: is a team, and `wrappers`"),
        (TEAM | {"tests": {"t": {"wrappers": FLATTEN}}}, {}, "envs.e: is a team, and `wrappers`"),
        (TEAM | {"tests": {"t": {"id": "CartPole-v1"}}}, {}, "its test t needs a PettingZoo env"),
        ({"id": "CartPole-v1", "tests": {"t": TEAM}}, {}, "its test t cannot be one"),
        ({"id": "CartPole-v1", "team_return": "sum"}, {}, "envs.e: has team_return, but no `team`"),
        ({"id": "CartPole-v1"}, {"team": {"ids": True}}, "agents.a.team.ids: CartPole-v1 is no team"),
        (TEAM, {"wrappers": FLATTEN}, "agents.a.wrappers: gymnasium.wrappers.FlattenObservation wraps a Gymnasium"),
        (TEAM, {"algo": "dqn", "team": {"critic": "state"}}, "agents.a.team.critic: `state` is for PPO"),
        (TEAM, {"policy": "CnnPolicy", "team": {"critic": "state"}}, "agents.a.team.critic: `state` needs MlpPolicy"),
        (TEAM, {"algo": "fixed", "policy": "random", "team": {"reward": "mean"}}, "agents.a.team.reward: means"),
        (TEAM, {"algo": "fixed", "policy": "random", "team": {"critic": "state"}}, "agents.a.team.critic: means"),
        (TEAM, {"algo": "command", "team": {"ids": True}} | SCRIPT, "agents.a.team.ids: a script trains"),
    ],
)
def test_what_does_not_fit_a_team_is_refused(env, agent, message):
    with pytest.raises(UserError, match=re.escape(message)):
        expanded(env, agent)


def test_each_swept_key_makes_another_run_and_the_resolved_config_the_same_ones():
    env = TEAM | {"sweep": {"kwargs.players": [2, 3], "team_return": ["mean", "sum"]}}
    sweep = {"team.critic": ["own", "state"], "team.ids": [False, True], "team.reward": ["own", "mean"]}
    experiment = expanded(env, {"sweep": sweep})
    names = [fingerprint(each.spec) for each in experiment.pairings]
    assert len(set(names)) == 32
    again = expand(yaml.safe_load(resolved_yaml(experiment)))
    assert [fingerprint(each.spec) for each in again.pairings] == names


def test_the_defaults_stay_out_of_the_spec():
    [plain] = expanded({"id": "CartPole-v1"}, {"team": {"critic": "own"}}).pairings
    assert not [key for key in plain.spec.to_dict() if "team" in key]


def test_a_script_is_told_the_teams_path():
    [script] = expanded(TEAM, {"algo": "command"} | SCRIPT).pairings
    assert script.spec.words(script.spec.values())[2] == "my_teams.Signals"


def test_an_edit_of_a_teams_module_makes_a_new_run_and_one_of_a_tests_module_a_new_test():
    def planned_with(own, other):
        Path("own.py").write_text(f"def parallel_env():\n    return {own}\n")
        Path("other.py").write_text(f"def parallel_env():\n    return {other}\n")
        run = planned({"algo": "ppo"}, {"team": "own", "tests": {"t": {"team": "other"}}})
        assert run.requests.tests["t"].applied_to(run.spec).team == "other"
        return fingerprint(run.spec), run.requests.tests["t"].code_hash

    first, edited_test, edited_team = planned_with(1, 1), planned_with(1, 22), planned_with(333, 1)
    assert first[0] == edited_test[0] != edited_team[0]
    assert first[1] != edited_test[1]
