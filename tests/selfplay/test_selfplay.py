import re
import shutil
from argparse import Namespace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from stable_baselines3 import PPO

import seedbed
from helpers import (
    ON_POLICY,
    QUICK_EVALUATION,
    ROOT,
    TINY,
    Project,
    carry_out,
    outcome,
    points_of,
    timeless,
    train,
    trained_in,
)
from my_games import BIASED
from seedbed.cli.members import chosen_members
from seedbed.cli.verify import verify
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.plan.decisions import known_rounds
from seedbed.plan.graph import JobGraph
from seedbed.plan.plan import plan_experiment
from seedbed.runners.sb3.files import with_model_files
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.selfplay.game import Seat
from seedbed.selfplay.precheck import check_game
from seedbed.selfplay.solver import solve
from seedbed.smoke_test.comparing import first_difference
from seedbed.store.run import RunOptions
from texts import numbers_after, numbers_in

PPO_ROLE = {"algo": "ppo", "params": ON_POLICY}
MASKED_ROLE = {"algo": "maskable_ppo", "params": ON_POLICY}
RPS = {
    "env": "my_games.BiasedRps",
    "roles": {"left": PPO_ROLE, "right": PPO_ROLE},
    "rounds": 2,
    "steps": 64,
    "episodes": 4,
}
TAG = {
    "env": "mpe2.simple_tag_v4",
    "kwargs": {"num_good": 1, "num_adversaries": 1, "num_obstacles": 0, "terminate_on_success": True},
    "roles": {"adversary_0": PPO_ROLE | {"normalize": True, "frame_stack": 2}, "agent_0": {"algo": "dqn"}},
    "rounds": 1,
    "steps": 192,
    "episodes": 2,
}


def plan_of(game):
    return plan_experiment(expand({"name": "g", "seeds": 1, "evaluation": QUICK_EVALUATION, "games": {"game": game}}))


def planned_game(game):
    return plan_of(game).games[0].game


def play(game):
    """Runs the game's jobs in this process. Gives the loaded game, its history and its folder."""
    plan = plan_of(game)
    [planned] = plan.games
    check_game(planned.game)
    carry_out(plan)
    history = planned.history(known_rounds(planned, plan.layout.folder, planned.rounds))
    return seedbed.load(plan.layout.folder).game("game"), history, plan.layout.game(planned.key)


@pytest.mark.parametrize(
    ("payoff", "rows", "columns", "value"),
    [
        ([[1, -1], [-1, 1]], [0.5, 0.5], [0.5, 0.5], 0),
        (BIASED, [0.25, 0.5, 0.25], [0.25, 0.5, 0.25], 0),
        ([[3, 1], [0, 2], [-1, 0]], [0.5, 0.5, 0], [0.25, 0.75], 1.5),
        ([[4, -2, 7]], [1], [0, 1, 0], -2),
        ([[5]], [1], [1], 5),
    ],
    ids=["matching pennies", "biased rock-paper-scissors", "a dominated strategy", "a single row", "a single cell"],
)
def test_the_solver_finds_known_equilibria(payoff, rows, columns, value):
    found = solve(np.array(payoff, float))
    assert [*found[0], *found[1], found[2]] == pytest.approx([*rows, *columns, value], abs=1e-5)


def true_exploitability(game, folder):
    """What a best response gains against the easier of the two final mixtures."""
    final, strategies = game.mixtures.query("round == round.max() and weight > 0"), {"left": 0, "right": 0}
    for row in final.itertuples():
        policy = PPO.load(folder / f"members/{row.role}/{row.member}.zip").policy
        strategies[row.role] += (
            row.weight * policy.get_distribution(torch.zeros(1)).distribution.probs[0].detach().numpy()
        )
    return max((BIASED @ strategies["right"]).max(), -(strategies["left"] @ BIASED).min())


@pytest.mark.slow
def test_nash_ends_near_the_equilibrium_where_alternating_cycles():
    params = {"n_steps": 16, "batch_size": 128, "learning_rate": 0.1, "policy_kwargs": {"net_arch": []}}
    role = {"algo": "ppo", "engine": "fast", "n_envs": 8, "params": params, "evaluation": {"every": 0}}
    game = RPS | {"roles": {"left": role, "right": role}, "rounds": 6, "steps": 640, "episodes": 60}
    nash = true_exploitability(*play(game | {"method": "nash"})[::2])
    # No payoff has a say in this method, so a few episodes will do.
    alternate = true_exploitability(*play(game | {"method": "alternate", "episodes": 2})[::2])
    print("true exploitability:", nash, alternate)
    assert nash < 0.1 * BIASED.max() and nash < alternate


def test_a_fixed_scripted_role_and_a_win_rate_that_ends_the_round():
    learner = {
        "algo": "ppo",
        "params": ON_POLICY | {"learning_rate": 0.03},
        "initial": ["my_games.rock"],
        "stop_at_win_rate": 1,
    }
    roles = {"left": learner, "right": {"initial": ["my_games:rock"], "fixed": True}}
    game, history, _ = play(
        RPS
        | {"roles": roles, "rounds": 1, "steps": 5000, "deterministic": True, "payoff": {"win": "my_games.left_won"}}
    )
    assert game.payoff.to_numpy().tolist() == [
        ["my_games.rock", "my_games:rock", 0, 0, 4],
        ["round-1", "my_games:rock", 1, 0, 4],
    ]
    assert (history.payoff(*history.mixtures(1)), history.exploitability(1)) == (1, 0.5)
    assert [(run.stop_reason, run.steps < 500) for run in game._record.runs] == [("threshold", True)]
    assert game.play(game.policy("left"), game.policy("right"), episodes=5) == (1, 0)
    assert game.policy("left").act(0) == 1


def test_a_population_goes_on_learning_against_all_of_the_other_role():
    game, history, folder = play(RPS | {"method": "population", "population": 2, "kwargs": {"gift": 0.5}})
    seat = Seat(round=2, side=0, index=1)
    spec = history.spec(seat, history.assign(seat))
    assert spec.init_from["member"] == history.trained[Seat(1, 0, 1)]["model"]
    assert spec.env_kwargs["opponents"] == [{"policy": history.trained[Seat(1, 1, n)], "weight": 0.5} for n in (0, 1)]
    assert game.mixtures.query("round == 2 and role == 'left'")["weight"].tolist() == [0, 0, 0, 0, 0.5, 0.5]
    assert pd.read_csv(folder / "roles/left/1/episodes.csv")["step"].tolist() == list(range(1, 193))
    assert "not zero-sum" in game._record.warnings[0]


def test_a_masked_turn_based_game_trains_without_an_illegal_move():
    roles = {
        "player_1": MASKED_ROLE | {"warm_start": 1},
        "player_2": MASKED_ROLE | {"initial": ["random", "my_games.any_free_square"]},
    }
    tictactoe = {"env": "my_games.refereed_tictactoe", "roles": roles, "rounds": 1, "steps": 400, "episodes": 10}
    game, history, folder = play(tictactoe)
    for role, lengths in (("player_1", {3, 4, 5}), ("player_2", {2, 3, 4})):
        episodes = pd.read_csv(folder / f"roles/{role}/episodes.csv")
        assert set(episodes["length"]) == lengths and set(episodes["return"]) == {-1, 0, 1}
    assert len(game.payoff) == 6 and game._record.warnings == []
    assert history.assign(Seat(1, 0, 0)).start == "round-0"
    with pytest.raises(UserError, match="Use `algo: maskable_ppo`"):
        check_game(planned_game(tictactoe | {"roles": roles | {"player_1": PPO_ROLE}}))


def test_a_member_resumes_exactly_against_a_normalised_opponent():
    _, history, _ = play(TAG)
    spec = history.spec(Seat(1, 1, 0), history.assign(Seat(1, 1, 0)))
    spec = Sb3Spec(**with_model_files(spec.to_dict(), history.store))
    run = SimpleNamespace(spec=spec, options=RunOptions(every_steps=32))
    broken = train(run, "broken", kill_at=[55, 150])
    assert broken.result().exact and outcome(broken) == outcome(train(run, "whole"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"kwargs": {"players": ["left", "right", "third"]}}, "no role matches third"),
        ({"roles": {"left": PPO_ROLE, "rigth": PPO_ROLE}}, "no player rigth. Its players are left, right"),
        (
            {"roles": {"left": PPO_ROLE | {"initial": ["cart.zip"]}, "right": PPO_ROLE}},
            r"(?s)cart\.zip sees Box.*left has the spaces Discrete\(1\)",
        ),
        ({"payoff": {"win": "info.victory"}}, "last info has no victory, only: won"),
    ],
)
def test_a_wrong_game_fails_before_training(changes, cause):
    PPO("MlpPolicy", "CartPole-v1").save("cart.zip")
    with pytest.raises(UserError, match=cause):
        check_game(planned_game(RPS | changes))


def test_a_decision_is_recorded_once_and_followed_from_then_on(monkeypatch):
    game = RPS | {"rounds": 1}
    first, history, _ = play(game)
    decisions = {path: path.read_bytes() for path in history.store.glob("decisions/*")}
    assert len(decisions) == 2

    monkeypatch.setattr("seedbed.selfplay.history.History.assign", lambda *_: pytest.fail("decided again"))
    shutil.rmtree("results/g")
    assert carry_out(plan_of(game)) == ["resolve_config", "export_game", "aggregate"]
    assert seedbed.load("results/g").game("game").payoff.equals(first.payoff)
    assert {path: path.read_bytes() for path in history.store.glob("decisions/*")} == decisions


def test_a_slot_waits_for_its_decision_and_a_decision_for_all_that_it_reads():
    nodes = list(JobGraph(plan_of(RPS | {"rounds": 1})).nodes.values())
    names = {node: f"{node.job.rule} {getattr(node.job, 'round', '')}" for node in nodes}
    needs = {names[node]: sorted(names[need] for need in node.needs) for node in nodes}
    assert needs["train_slot 1"] == ["decide 1"]
    assert needs["decide 1"] == ["decide 0", "play_payoffs 0"] + ["train_slot 0"] * 2
    assert needs["play_payoffs 1"] == ["decide 1"] + ["train_slot 1"] * 2


def test_a_published_game_outlives_its_store(capsys):
    game = RPS | {"rounds": 1}
    loaded, history, folder = play(game)
    [cross_play] = seedbed.load("results/g").figure("cross-play").axes[0].images
    assert sorted(cross_play.get_array().compressed()) == pytest.approx(sorted(loaded.payoff["payoff"]))
    member = folder / "members/left/round-1.zip"
    content = member.read_bytes()
    member.unlink()
    assert carry_out(plan_of(game)) == ["export_game", "aggregate"] and member.read_bytes() == content

    for model in history.store.glob("*/model.zip"):
        model.write_bytes(b"damaged")
    shutil.rmtree("results/g/.work")
    assert carry_out(plan_of(game)) == ["resolve_config", "export_game", "aggregate"]
    assert "is kept, and used" in capsys.readouterr().err and member.read_bytes() == content

    shutil.rmtree(history.store)
    play(game | {"steps": 32})
    assert (folder.parents[2] / "replaced/games/game/seed-0-1/members/left/round-1.zip").read_bytes() == content


def choice(**flags):
    defaults = {"configfile": [Path("config.yaml")], "config": [], "env": None, "agent": None, "seed": None}
    return Namespace(**defaults | {"all": False} | flags)


def test_verify_trains_members_again_and_holds_them_against_the_published_game(capsys):
    game = RPS | {"method": "alternate"}
    _, history, folder = play(game)
    shutil.copy(ROOT / "tests/user_code/my_games.py", ".")
    config = {"name": "g", "seeds": 1, "evaluation": QUICK_EVALUATION, "games": {"game": game}}
    Path("config.yaml").write_text(yaml.safe_dump(config))
    scalars = folder / "roles/left/scalars.csv"
    # Step 64 has the last evaluation of round 0, and then the first of round 1.
    scalars.write_text(re.sub(r"(?m)^(64,.*,eval/mean_reward),.*$", r"\1,500.0", scalars.read_text(), count=1))
    capsys.readouterr()
    assert verify(choice(env=["game"], agent=["left"])) == 1
    first, last, total = capsys.readouterr().out.splitlines()
    assert first.startswith("game/seed-0/left/round-0: DIFFERS") and numbers_after("first difference", first)[0] == 64
    assert last.startswith("game/seed-0/left/round-2: identical") and numbers_in(total) == [1, 2]

    shutil.rmtree(history.store)
    assert verify(choice(all=True)) == 1
    assert capsys.readouterr().err.count("cannot be verified, since the store has lost its settings") == 6


def test_each_member_of_a_population_is_found_in_the_joined_logs():
    game = RPS | {"method": "population", "population": 2}
    play(game)
    members = chosen_members(plan_of(game), choice(all=True))
    assert [member.faces_a_trained_opponent() for member in members] == [False, True, True] * 4
    for member in members:
        own = points_of(member.stored)
        assert first_difference(member.points(like=own), own) is None


@pytest.mark.snakemake
@pytest.mark.slow
def test_a_kill_in_mid_round_changes_nothing_and_more_rounds_build_on_those_done():
    roles = {
        "left": PPO_ROLE | {"callbacks": ["my_games.Assassin"], "warm_start": 0.5},
        "right": PPO_ROLE | {"initial": ["random"]},
    }
    game = RPS | {"roles": roles, "rounds": 1, "steps": 160}
    config = {key: TINY[key] for key in ("seeds", "evaluation", "checkpoint", "analysis")} | {"name": "g"}
    project = Project("project", config | {"games": {"game": game}})
    (project.folder / "armed").touch()
    project.tables(ok=False)
    assert [row["state"] for row in project.status()] == ["finished", "failed", "finished"]
    assert numbers_after("left/round-1: resumed", project.tables())[0] == 96
    output = project.configure(games={"game": game | {"rounds": 2}}).snakemake()
    assert trained_in(output) == ["game/seed-0/left/round-2", "game/seed-0/right/round-2"]

    unbroken, _, folder = play(game | {"rounds": 2})
    for name in ("payoff.csv", "mixtures.csv", "rounds.csv", "roles/left/scalars.csv"):
        assert timeless(project.results / "games/game/seed-0" / name) == timeless(folder / name)
    loaded = seedbed.load(project.results).game("game")
    assert [run.digest for run in loaded._record.runs] == [run.digest for run in unbroken._record.runs]
    assert {path.stem for path in project.results.glob("plots/game/*")} >= {
        "cross-play-seed-0",
        "mixtures-seed-0",
        "value",
    }
    assert "Nothing to delete" in project.run("seedbed", "clean")
