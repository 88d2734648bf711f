"""A team's run as an ordinary run."""

import zipfile
from pathlib import Path

import pytest

import seedbed
from helpers import ON_POLICY, TINY, Project, planned, train
from seedbed.errors import UserError
from seedbed.plan.precheck import check_of
from seedbed.runners.sb3.evaluation.evaluate import final_evaluation
from seedbed.runners.sb3.smoke_test.checks import check_all

PLAYING = """
def repeat(observation):
    assert observation[:2].any(), "a player that is not to move was asked"
    return int(observation[1])

def load_policy(folder, env):
    assert env.action_space.n == 2 and (folder / "env.txt").read_text() == "my_teams.Signals"
    # Only the first player tries.
    return lambda seen: repeat(seen) if seen[2] else 1 - repeat(seen)
"""
SCRIPT = """
import sys
open("env.txt", "w").write(sys.argv[1])
open("progress.csv", "w").write("env_steps,episode/return\\n32,1\\n64,2\\n")
"""
PPO = {"algo": "ppo", "params": ON_POLICY}
MAPPO = PPO | {"team": {"critic": "state"}, "normalize": True}
SCRIPTED = {"algo": "fixed", "policy": "playing.repeat"}


@pytest.mark.snakemake
def test_a_study_of_a_team(tmp_path):
    tests = {"longer": {"kwargs": {"length": 6}}, "other": {"team": "my_teams.Endless"}}
    agents = {
        "mappo": MAPPO,
        "later": MAPPO | {"init_from": {"agent": "mappo"}},
        "scripted": SCRIPTED,
        "script": {"command": "python train.py {env} {seed}", "policy": "playing.load_policy", "team": {"ids": True}},
    }
    envs = {"two": {"team": "my_teams.Signals", "team_return": "sum", "tests": tests}}
    project = Project(tmp_path / "study", TINY | {"steps": 64, "envs": envs, "agents": agents, "video": True})
    (project.folder / "playing.py").write_text(PLAYING)
    (project.folder / "train.py").write_text(SCRIPT)
    project.snakemake()

    results = seedbed.load(project.results)
    scores = results.scores.set_index("agent")["score"]
    assert (scores["scripted"], scores["script"]) == (8, 4)
    tested = results.tests.set_index(["test", "agent"])["score"]
    assert (tested["longer", "scripted"], tested["longer", "script"]) == (12, 6)
    assert set(tested["other"]) == {8}
    assert len(list(project.results.glob("videos/**/*.mp4"))) == len(agents)
    assert "mappo" in project.run("seedbed", "verify", "--agent", "mappo")

    model, env = results.model("two", "later")
    _, rewards, _, _ = env.step(model.predict(env.reset())[0])
    assert len(rewards) == 2 and set(rewards) <= {0, 1}

    project.run("seedbed", "archive", "-o", "out.zip")
    assert "out/my_teams.py" in zipfile.ZipFile(project.folder / "out.zip").namelist()


def final_return(run, test=None):
    request = run.requests.tests[test] if test else run.requests.final
    return final_evaluation(run.spec, train(run).folder, request)["return"]


@pytest.mark.parametrize(("team", "best"), [("TurnSignals", 2), ("Relay", 3.5)])
def test_a_scripted_player_is_asked_only_for_its_own_moves(team, best):
    Path("playing.py").write_text(PLAYING)
    assert final_return(planned(SCRIPTED, {"team": f"my_teams.{team}"})) == best


def test_a_random_team_takes_continuous_actions():
    env = {"team": "mpe2.simple_spread_v4", "kwargs": {"continuous_actions": True, "max_cycles": 2}}
    assert -20 < final_return(planned({"algo": "fixed", "policy": "random"}, env)) < 0


def test_a_policy_with_a_state_critic_plays_with_more_players_in_a_test_and_as_a_baseline():
    endless = {"team": "my_teams.Endless", "team_return": "sum"}
    run = planned(MAPPO, endless | {"tests": {"five": {"kwargs": {"players": 5}}}}, steps=32)
    check_all([check_of(run)], Path("store"))
    assert final_return(run, "five") == 20
    saved = {"algo": "fixed", "policy": str(train(run).folder / "model.zip")}
    assert final_return(planned(saved, endless | {"kwargs": {"players": 3}})) == 12


@pytest.mark.parametrize(
    ("env", "agent", "message"),
    [
        ({"team": "my_teams.Signals", "kwargs": {"masks": True}}, {}, "has action masks.*maskable_ppo"),
        ({"entry_point": "my_teams.Signals"}, {}, "envs.env: .*`team:`"),
        ({"entry_point": "mpe2.simple_spread_v4"}, {}, "envs.env: .*`team:`"),
        ({"id": "mpe2.simple_spread_v4"}, {}, "envs.env: .*`team:`"),
        (
            {"team": "my_teams.Signals", "tests": {"t": {"kwargs": {"players": 3}}}},
            {"team": {"ids": True}},
            "tests.t: .* tells 2 players apart, and the test has 3",
        ),
    ],
)
def test_the_precheck_refuses(env, agent, message):
    with pytest.raises(UserError, match=message):
        check_all([check_of(planned(PPO | agent, env))], Path("store"))
