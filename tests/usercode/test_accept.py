"""`seedbed accept` keeps runs through an edit that does not change them."""

import shutil
from pathlib import Path

import pytest
import yaml

import seedbed
from helpers import ROOT, carry_out
from seedbed.errors import UserError
from seedbed.results.findings import load_findings
from tasks_to_edit import PPO, SMALL, command, edit, plan, scores, task, write
from texts import numbers_after, numbers_in

HELPER = "def plot(): return 1"


@pytest.fixture(autouse=True)
def project_folder(own_working_directory, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")


def trained(pay="return 2", **changes):
    write({"task.py": task(pay, HELPER), "config.yaml": yaml.safe_dump(SMALL | changes)})
    carry_out(plan())


def reported_edit():
    [sentence] = load_findings(plan().layout).provenance.accepted_edits
    return sentence


def test_a_harmless_edit_is_accepted_and_recorded(capsys):
    tests = {"rich": {"kwargs": {"pay": 5}}}
    trained('return env.arguments.get("pay", 2)', envs={"four": {"entry_point": "task.Four", "tests": tests}}, seeds=2)
    edit("task.py", "return 1", "return 7")
    edit("task.py", 'return env.arguments.get("pay", 2)', 'return 2 * env.arguments.get("pay", 1)')
    edit("task.py", "False, {}", 'False, {"new": 1}')
    command("accept")
    assert "train" not in carry_out(plan())
    results = seedbed.load("results/tiny")
    assert scores() == [8, 8]
    assert results.tests["score"].tolist() == [40, 40], "the check says nothing of tests, so they are played again"
    [accepted] = results.record("four", "ppo", 1)["accepted_edits"]
    assert (accepted["files"], accepted["forced"]) == (["task.py"], False)
    assert (accepted["same_until_step"], accepted["is_whole_run"]) == (64, True)
    assert "task.py" in reported_edit()
    command("accept")
    assert "Nothing to accept" in capsys.readouterr().out
    edit("task.py", "return 7", "return 8")
    assert carry_out(plan()).count("train") == 2


def test_a_changed_reward_is_refused_unless_forced(capsys):
    trained()
    edit("task.py", "return 2", "return 3")
    with pytest.raises(UserError, match="nothing was accepted"):
        command("accept")
    assert numbers_after("eval/mean_reward =", capsys.readouterr().out)[:2] == [8, 0]
    assert plan().needs_training(plan().trained[0])
    command("accept", "--force")
    assert "train" not in carry_out(plan())
    assert seedbed.load("results/tiny").record("four", "ppo")["accepted_edits"][0]["forced"]
    assert "by force" in " ".join(load_findings(plan().layout).warnings)


def test_an_edit_that_shows_late_in_training_is_refused_and_a_quick_check_says_what_it_missed(capsys):
    trained("return 2", steps=160)
    edit("task.py", "self.time += 1", "self.time += 1; self.steps = getattr(self, 'steps', 0) + 1")
    edit("task.py", "return 2", "return 2 + (env.steps > 80)")
    capsys.readouterr()
    with pytest.raises(UserError, match="nothing was accepted"):
        command("accept")
    cost, verdict = capsys.readouterr().out.splitlines()
    assert numbers_in(cost)[:2] == [1, 160] and numbers_in(verdict)[0] == 84

    command("accept", "--quick")
    assert numbers_in(capsys.readouterr().out.splitlines()[1]) == [48, 112]
    assert "train" not in carry_out(plan())
    [accepted] = seedbed.load("results/tiny").record("four", "ppo")["accepted_edits"]
    assert (accepted["same_until_step"], accepted["is_whole_run"]) == (48, False)
    assert numbers_in(reported_edit())[-1] == 48


def test_an_edit_that_shows_only_in_the_final_score_is_refused(capsys):
    """Of the runs' evaluations, only the final one has a third env."""
    trained("return 2", evaluation=SMALL["evaluation"] | {"every": 0, "episodes": 1, "final_episodes": 12, "n_envs": 1})
    edit("task.py", "self.time = 0", "self.time = 0; self.resets = getattr(self, 'resets', 0) + 1")
    edit("task.py", "return 2", "return 2 + (env.resets == 12 and env.np_random_seed > 9)")
    with pytest.raises(UserError, match="nothing was accepted"):
        command("accept")
    assert numbers_in(capsys.readouterr().out)[-2:] == pytest.approx([8, 8.33], abs=0.01)


def test_a_run_of_the_first_release_is_kept_through_an_edit_made_before_the_upgrade(capsys):
    shutil.unpack_archive(ROOT / "tests/data/format-1-routes.tar.xz", filter="data")
    shutil.rmtree("results/.store")
    edit("p/__init__.py", "import gymnasium", "import gymnasium, os")
    command("upgrade", "--keep-runs")
    try:
        command("accept")
    except UserError:  # Another kind of processor than the archive's rounds otherwise.
        assert "cpu changed from AMD EPYC" in capsys.readouterr().out
        command("accept", "--force")
    assert "train" not in carry_out(plan())
    edit("p/e.py", "PAY = 2", "PAY = 3")
    carry_out(plan())
    assert scores("routes") == [12, 12]


def test_a_game_is_kept():
    shutil.copy(ROOT / "tests/user_code/my_games.py", "games.py")
    write({"bots.py": "def rock(observation): return 0\n"})
    roles = {"left": PPO, "right": {"initial": ["bots.rock"], "fixed": True}}
    game = {"env": "games.BiasedRps", "roles": roles, "rounds": 1, "episodes": 2}
    write({"config.yaml": yaml.safe_dump(SMALL | {"agents": {}, "envs": {}, "games": {"rps": game}}, sort_keys=False)})
    carry_out(plan())
    edit("bots.py", "return 0", "return 1")
    with pytest.raises(UserError, match="nothing was accepted"):
        command("accept")
    assert seedbed.load("results/tiny").game("rps").policy("right").act([0.0]) == 0
    edit("bots.py", "return 1", "return 1 - 1")
    command("accept")
    assert not {"train_slot", "play_payoffs"} & set(carry_out(plan()))
    assert "bots.py" in reported_edit()
