"""Games whose roles are globs of players."""

import shutil
from argparse import Namespace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml

import seedbed
from helpers import ON_POLICY, QUICK_EVALUATION, ROOT, carry_out, outcome, train
from seedbed.cli.verify import verify
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.plan.decisions import known_rounds
from seedbed.plan.plan import plan_experiment
from seedbed.runners.sb3.envs.building import evaluation_envs
from seedbed.runners.sb3.envs.teams.critic_state import OWN_KEY
from seedbed.runners.sb3.files import model_reference, with_model_files
from seedbed.runners.sb3.model.agents import load_statistics
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.selfplay.game import Seat, model_policy
from seedbed.selfplay.history import member_spec
from seedbed.selfplay.match import Match
from seedbed.selfplay.payoffs import play_cell
from seedbed.selfplay.players import MixturePolicy, load_network
from seedbed.selfplay.precheck import check_game
from seedbed.selfplay.roles import assign_players
from seedbed.selfplay.view import RoleView
from seedbed.store.run import RunOptions
from seedbed.usercode.importing import materialise

PULLERS = {"params": ON_POLICY, "normalize": True, "frame_stack": 2, "team": {"ids": True, "critic": "state"}}
TUG = {
    "env": "my_games.Tug",
    "roles": {
        "puller_*": PULLERS | {"initial": ["my_games.always", "my_games.PullsOnce"]},
        "anchor": {"params": ON_POLICY, "initial": ["my_games.rock", "my_games.always"]},
    },
    "method": "alternate",
    "rounds": 2,
    "steps": 64,
    "episodes": 2,
}


def config_of(game):
    return {"name": "g", "seeds": 1, "evaluation": QUICK_EVALUATION, "games": {"tug": game}}


def planned_game(game):
    return plan_experiment(expand(config_of(game))).games[0].game


def test_a_game_with_a_team_has_known_payoffs_and_its_killed_members_end_on_the_unbroken_weights(capsys):
    plan = plan_experiment(expand(config_of(TUG)))
    [planned] = plan.games
    check_game(planned.game)
    carry_out(plan)
    game, folder = seedbed.load(plan.layout.folder).game("tug"), plan.layout.game(planned.key)
    payoffs = game.payoff.set_index(["row", "column"])["payoff"]
    # The pullers gain a mean of 2 when all pull. One script for all three would give 1/3 in the second row.
    assert [payoffs["my_games.always", f"my_games.{anchor}"] for anchor in ("rock", "always")] == [8, 4]
    assert [payoffs["my_games.PullsOnce", f"my_games.{anchor}"] for anchor in ("rock", "always")] == [2, 1]
    assert game._record.warnings == []
    assert game.players("puller_*") == ["puller_0", "puller_1", "puller_2"]
    assert game.play(game.policy("puller_*", "my_games.always"), game.policy("anchor", "my_games.rock"), 2) == (8, 0)
    assert not list(plan.layout.folder.rglob("*[*]*"))
    [episodes] = folder.glob("roles/puller+*/episodes.csv")
    assert pd.read_csv(episodes)["step"].tolist() == list(range(4, 129, 4))

    # The team as it learns, and the anchor against the frozen team. Both are killed within an episode.
    history = planned.history(known_rounds(planned, plan.layout.folder, planned.rounds))
    for seat in (Seat(2, 0, 0), Seat(2, 1, 0)):
        spec = Sb3Spec(**with_model_files(history.spec(seat, history.assign(seat)).to_dict(), history.store))
        run = SimpleNamespace(spec=spec, options=RunOptions(every_steps=10))
        broken = train(run, "broken", kill_at=[15, 39])
        role = game.roles[seat.side]
        [unbroken] = [each for each in game._record.runs if (each.role, each.member) == (role, "round-2")]
        assert broken.result().exact and outcome(broken)["weights"] == unbroken.digest

    shutil.copy(ROOT / "tests/user_code/my_games.py", ".")
    Path("config.yaml").write_text(yaml.safe_dump(config_of(TUG), sort_keys=False))
    capsys.readouterr()
    flags = {"configfile": [Path("config.yaml")], "config": [], "env": None, "seed": None, "all": False}
    assert verify(Namespace(agent=["puller_*"], **flags)) == 0
    assert capsys.readouterr().out.count("puller_*/round-2: identical") == 1


def test_a_frozen_team_gives_its_network_what_training_would(monkeypatch):
    role = {"params": ON_POLICY, "normalize": True, "frame_stack": 3, "team": {"ids": True, "critic": "state"}}
    game = planned_game(TUG | {"roles": {"puller_*": role, "anchor": {}}, "kwargs": {"rests": True}, "steps": 16})
    spec = member_spec(game.roles[0].spec, [({}, 1.0)], {}, 0)
    folder = train(SimpleNamespace(spec=spec, options=RunOptions())).folder
    member = model_policy(model_reference(folder / "model.zip"), spec)
    network, seen = load_network(member)[0], []
    monkeypatch.setattr(network, "predict", lambda batch, *_: (seen.append(batch[0].tolist()) or [0], None))

    env = evaluation_envs(spec, 1, 0, load_statistics(folder / "model.zip"), {})
    rows = env.reset()
    match = env.get_attr("match")[0]
    frozen, expected = MixturePolicy(match, "puller_*", [(member, 1.0)], False), []
    for _ in range(4):
        frozen.forget(match.ended)
        for row, player in enumerate(match.players_of("puller_*")):
            if player in match.to_move():
                frozen.act(*match.observe(player), player)
                expected.append(rows[OWN_KEY][row].tolist())
        rows, *_ = env.step(np.zeros(3, int))
    assert np.shape(seen) == (11, 18) and seen == expected


@pytest.mark.parametrize(
    ("changes", "payoff"),
    [
        ({"team_return": "sum"}, 6),
        ({"kwargs": {"rests": True}}, 7 / 3),  # puller_0 comes back with a new script, and pulls once more.
        ({"payoff": {"win": "return"}}, 1),
        ({"payoff": {"win": "info.strongest"}}, 1 / 3),
        ({"payoff": {"win": "my_games.strongest_gained_three"}}, 1),
        ({"payoff": {"win": "terminated"}, "kwargs": {"rests": True}}, 0),
    ],
)
def test_a_teams_payoff_is_the_same_in_a_cell_and_in_the_other_roles_training(changes, payoff):
    arguments = materialise(planned_game(TUG | changes).match)
    match = Match(**arguments)
    pullers, anchor = (materialise({"scripted": {"import": f"my_games.{name}"}}) for name in ("PullsOnce", "rock"))
    policies = [
        MixturePolicy(match, "puller_*", [(pullers, 1)], False),
        MixturePolicy(match, "anchor", [(anchor, 1)], False),
    ]
    assert play_cell(match, policies, 2, 0).payoff == pytest.approx(payoff)

    view = RoleView(arguments, "anchor", [{"policy": pullers, "weight": 1}], False)
    view.reset(seed=0)
    for _ in range(4):
        view.step(0)
    assert view.match.payoff() == pytest.approx(payoff)
    with pytest.raises(UserError, match="needs `player=` with one of puller_0, puller_1, puller_2"):
        policies[0].act(np.zeros(1))


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        (["puller_[01]", "anchor"], "no role matches puller_2"),
        (["puller_*", "*r_2"], r"both puller_\* and \*r_2 match puller_2"),
        (["*", "runner_*"], r"no player runner_\*"),
    ],
)
def test_each_player_needs_one_role(roles, cause):
    with pytest.raises(UserError, match=cause):
        check_game(planned_game(TUG | {"roles": roles}))


def test_a_players_own_name_is_no_glob():
    assert assign_players(["p[0]", "p0"], ["p0", "p[0]"]) == {"p[0]": ["p[0]"], "p0": ["p0"]}
