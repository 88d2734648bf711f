from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from mpe2 import simple_tag_v4
from pettingzoo import AECEnv
from pettingzoo.classic.connect_four import connect_four
from pettingzoo.classic.rps import rps
from pettingzoo.utils import BaseParallelWrapper, aec_to_parallel, parallel_to_aec

from helpers import OFF_POLICY
from my_games import BiasedRps
from seedbed.errors import UserError
from seedbed.selfplay.match import Match
from seedbed.selfplay.payoffs import play_cell, play_episode
from seedbed.selfplay.players import MixturePolicy
from seedbed.selfplay.precheck import check_game
from test_selfplay import PPO_ROLE, RPS, planned_game, play


class Turns(AECEnv):
    """After each cycle, a gains the next of `gains` and b loses it. `style` says where the env writes that."""

    metadata = {"name": "turns", "is_parallelizable": True}  # noqa: RUF012
    possible_agents = ("a", "b")
    render_mode = None

    def __init__(self, style="last", gains=(1, 1, 1)):
        self.style, self.gains = style, gains

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def observe(self, agent):
        return 0

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.cycles = ["a", "b"], "a", 0
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = {"a": False, "b": False}, {"a": False, "b": False}
        self.infos = {"a": {}, "b": {}}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        if self.style != "never cleared":
            self._cumulative_rewards[mover] = 0
        if self.style != "stale":
            self._clear_rewards()
        if mover == "b":
            gains = {"a": self.gains[self.cycles], "b": -self.gains[self.cycles]}
            self.cycles += 1
            self.terminations = dict.fromkeys(self.agents, self.cycles == len(self.gains))
            if self.style == "last":
                self._cumulative_rewards = gains
            else:
                self.rewards = gains
            if self.style != "rewards":
                self._accumulate_rewards()
        self.agent_selection = "b" if mover == "a" else "a"


class OneWorld(BiasedRps):
    world = SimpleNamespace(steps=0)

    def reset(self, seed=None, options=None):
        self.world.steps = 0
        return super().reset()

    def step(self, actions):
        self.world.steps += 1
        return self.both(0), self.both(1), self.both(self.world.steps >= 6), self.both(False), self.both({})


class Bids(BiasedRps):
    """The left player gains 1 for each bid that is a whole number."""

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Box(-5, 5, (1,), np.int64)

    def reset(self, seed=None, options=None):
        return self.both(np.float32([0])), self.both({})

    def step(self, actions):
        whole = sum(action.dtype == np.int64 for action in actions.values())
        return self.reset()[0], {"left": whole, "right": -whole}, self.both(True), self.both(False), self.both({})


def paper(observation):
    return 1


def random_play(env):
    match = Match(lambda: env, {}, list(env.possible_agents), None)
    return match, [MixturePolicy(match, role, [({}, 1.0)], False) for role in match.roles]


def test_rewards_that_only_last_gives_reach_the_payoff_and_training():
    roles = {"a": PPO_ROLE, "b": {"fixed": True, "initial": ["random"]}}
    game, _, folder = play({"env": "test_game_rewards.Turns", "roles": roles, "rounds": 1, "steps": 16, "episodes": 4})
    assert game.payoff["payoff"].tolist() == [3, 3]
    assert set(pd.read_csv(folder / "roles/a/episodes.csv")["return"]) == {3}


@pytest.mark.parametrize("gains", [(1, 1, 1), (1, -1, 0, 5), (0, 2, 0)])
@pytest.mark.parametrize("style", ["last", "rewards", "both", "never cleared"])
@pytest.mark.parametrize(
    "convert", [lambda env: env, aec_to_parallel, lambda env: BaseParallelWrapper(aec_to_parallel(env))]
)
def test_each_reward_counts_once_wherever_the_env_writes_it(style, gains, convert):
    cell = play_cell(*random_play(convert(Turns(style, gains))), episodes=2, seed=0)
    assert (cell.payoff, cell.second_return()) == (sum(gains), -sum(gains))


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Turns("stale"), r"gives b a return of -2 so far in `rewards`, and of -1 through `last\(\)`"),
        (Turns("both", (1, np.nan)), "Turns gave a the reward nan at step 4"),
        (Turns("last", (np.inf,)), "gave a the reward inf"),
    ],
)
def test_rewards_that_disagree_or_are_not_finite_are_refused(env, message):
    with pytest.raises(UserError, match=message):
        play_episode(*random_play(env), seed=0)


@pytest.mark.parametrize(
    "make",
    [
        rps.env,
        connect_four.env,
        lambda: simple_tag_v4.env(num_good=1, num_adversaries=1, max_cycles=100),
        lambda: parallel_to_aec(simple_tag_v4.parallel_env(num_good=1, num_adversaries=1, max_cycles=100)),
    ],
)
def test_the_returns_of_ordinary_games_are_the_exact_sums_of_their_rewards(make):
    match, players = random_play(make())
    steps = []
    play_episode(match, players, 0, lambda: steps.append(dict(match.env.rewards)) is None)
    assert match.returns == {role: sum(float(step[role]) for step in steps) for role in match.roles}
    assert any(match.returns.values())


def test_exploitability_counts_each_roles_gain_in_its_own_return():
    # Against paper, scissors gets 1 and a gift of 2 * 3. Its rival, rock, gets -1.
    roles = {
        "left": {"initial": ["test_game_rewards.paper"], "fixed": True},
        "right": {"initial": ["my_games.rock"], "algo": "ppo", "params": PPO_ROLE["params"] | {"learning_rate": 0.1}},
    }
    settings = {"roles": roles, "kwargs": {"gift": 3}, "rounds": 1, "steps": 128, "deterministic": True}
    game, _, _ = play(RPS | settings)
    assert game.payoff["payoff"].tolist() == [1, -1]
    assert game.rounds["exploitability_estimate"].tolist()[1] == (0 + (7 - -1)) / 2


def test_a_game_whose_copies_share_a_world_is_refused():
    with pytest.raises(UserError, match="share a world"):
        check_game(planned_game(RPS | {"env": "test_game_rewards.OneWorld"}))


def test_trained_members_bid_whole_numbers_and_refuse_a_nan():
    stacking = {"algo": "td3", "params": OFF_POLICY | {"learning_starts": 8}, "normalize": True, "frame_stack": 2}
    roles = {"left": PPO_ROLE, "right": stacking}
    game, _, _ = play(RPS | {"env": "test_game_rewards.Bids", "roles": roles, "rounds": 1, "steps": 16})
    assert game.payoff["payoff"].tolist() == [2, 2, 2, 2]
    with pytest.raises(UserError, match=r"gave a member nan in observation\[0\]"):
        game.policy("right").act(np.float32([np.nan]))
