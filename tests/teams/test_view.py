"""The view of a team: its rows, rewards, ends and returns, without any learner."""

import numpy as np
import pytest
from gymnasium import spaces
from mpe2 import simple_spread_v4
from pettingzoo.utils import parallel_to_aec

from my_teams import Relay, Signals, TurnSignals
from seedbed.errors import UserError
from seedbed.info_keys import PLAYER_STEPS
from seedbed.runners.sb3.envs.base import base_env
from seedbed.runners.sb3.envs.random_play import random_action
from seedbed.runners.sb3.envs.teams.critic_state import OWN_KEY, STATE_KEY
from seedbed.runners.sb3.envs.teams.multi_player import MultiPlayerEnv
from seedbed.runners.sb3.envs.teams.players import PLAYERS_KEY
from seedbed.runners.sb3.envs.teams.view import TeamView, View
from seedbed.runners.sb3.spec import Sb3Spec


def team(path, kwargs=None, **settings):
    return base_env(Sb3Spec("ppo", team=path, env_kwargs=kwargs or {}, **settings))


def view_of(env, **settings):
    view = TeamView(MultiPlayerEnv(lambda: env, {}))
    view.share_policy(**settings)
    return view


def changed(base, **methods):
    return type(base.__name__, (base,), methods)


def best(observation):
    return observation[:, 1].astype(int)


def episode(view, policy=best):
    observation, _ = view.reset(seed=0)
    steps = []
    while not (steps and any(steps[-1][2:4])):
        steps.append(view.step(policy(observation)))
        observation = steps[-1][0]
    return steps


def of_players(steps):
    return [info[PLAYERS_KEY] for *_, info in steps]


@pytest.mark.parametrize(("team_return", "expected"), [("mean", 3.5), ("sum", 7)])
def test_a_player_who_never_appears_has_no_part_in_the_return(team_return, expected):
    steps = episode(team("my_teams.Relay", team_return=team_return))
    assert sum(step[1] for step in steps) == expected
    assert {player for *_, info in steps for player in info[PLAYER_STEPS]} == {"early", "late"}


@pytest.mark.parametrize("truncates", [False, True])
def test_players_leave_and_join(truncates):
    steps = episode(team("my_teams.Relay", {"truncates": truncates}))
    rewards, ends, to_move = zip(*of_players(steps), strict=True)
    assert np.transpose(rewards).tolist() == [[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1], [0] * 6]
    assert ends == ({}, {}, {0: True}, {}, {}, {1: not truncates})
    assert np.transpose(to_move).tolist() == [[1, 1, 0, 0, 0, 0], [0, 1, 1, 1, 1, 0], [0] * 6]
    assert steps[-1][2:4] == (not truncates, truncates)
    assert steps[-1][0].sum(axis=1).tolist() == [0, 1, 0]


def test_a_player_who_is_dropped_without_a_flag_has_ended_and_may_come_back():
    def step(self, actions):
        observations, rewards, _, _, infos = Relay.step(self, actions)
        return {agent: observations[agent] for agent in self.agents}, rewards, {}, {}, infos

    env = changed(Relay, step=step, present=lambda self: ["early"] * (self.time != 2) + ["late"])(length=4)
    steps = episode(view_of(env))
    assert [each.ends for each in of_players(steps)] == [{}, {0: True}, {}, {0: True, 1: True}]
    assert sum(step[1] for step in steps) == (3 + 4) / 2


def test_a_mean_reward_is_shared_among_those_who_play_and_changes_no_return():
    def only_early_hits(observation):
        return best(observation) ^ [0, 1, 0]

    steps = episode(team("my_teams.Relay", team_reward="mean"), only_early_hits)
    assert [each.rewards for each in of_players(steps)][1:4] == [[1, 0, 0], [0.5, 0.5, 0], [0, 0, 0]]
    assert steps[2][4][PLAYER_STEPS] == {"early": (1, {"hits": 1}), "late": (0, {"hits": 0})}
    assert sum(step[1] for step in steps) == 1.5


@pytest.mark.parametrize("truncates", [False, True])
def test_a_waiting_player_gets_its_rewards_and_its_end_and_its_info_counts_once(truncates):
    steps = episode(team("my_teams.TurnSignals", {"truncates": truncates}))
    rewards, ends, to_move = zip(*of_players(steps), strict=True)
    assert np.transpose(rewards).tolist() == [[0, 1, 0, 0, 1, 0], [0, 0, 1, 0, 0, 1], [0, 0, 0, 1, 0, 1]]
    assert ends == (*[{}] * 5, dict.fromkeys(range(3), not truncates))
    assert [each.index(True) for each in to_move[:-1]] == [1, 2, 0, 1, 2]
    assert sum(info.get("hits", 0) for step in steps for _, info in step[4][PLAYER_STEPS].values()) == 6


def test_players_leave_and_join_in_turns():
    steps = episode(view_of(parallel_to_aec(Relay())))
    assert len(steps) == 7
    assert np.sum([each.rewards for each in of_players(steps)], axis=0).tolist() == [3, 4, 0]


def test_a_flagged_player_is_paid_until_its_turn_comes():
    def step(self, action):
        mover = self.agent_selection
        TurnSignals.step(self, action)
        if action is not None:
            self.truncations[mover] = True

    steps = episode(view_of(changed(TurnSignals, step=step)(rounds=1, truncates=True)))
    assert np.sum([each.rewards for each in of_players(steps)], axis=0).tolist() == [1, 1, 1]


def test_a_death_at_the_time_limit_ends_only_that_player():
    last = episode(team("my_teams.Relay", {"length": 3, "truncates": True}))[-1]
    assert (last[2:4], last[4][PLAYERS_KEY].ends) == ((False, True), {0: True, 1: False})


def test_a_player_that_plays_on_after_its_end_is_refused():
    def step(self, actions):
        observations, rewards, terminations, *rest = Signals.step(self, dict.fromkeys(self.agents, 0))
        return observations, dict.fromkeys(rewards, 1), terminations | {"player_0": self.time == 1}, *rest

    with pytest.raises(UserError, match="player_0 had ended, but keeps it in `agents`"):
        episode(view_of(changed(Signals, step=step)()))


def test_unlike_observations_are_padded_before_the_ids():
    view = team("my_teams.Unlike", team_ids=True)
    observation, _ = view.reset(seed=0)
    assert observation[:, 2:].tolist() == [[0, 1, 0], [1, 0, 1]]
    assert view.seedbed_layout().observation_space == spaces.Box(0, 1, (5,))
    assert observation in view.observation_space


def test_a_dict_takes_the_id_as_a_key_and_a_discrete_observation_becomes_one_hot():
    cue = spaces.Discrete(2, start=5)
    plain = changed(Signals, observation_space=lambda *_: cue, see=lambda *_: 6)
    keyed = changed(Signals, observation_space=lambda *_: spaces.Dict(cue=cue), see=lambda *_: {"cue": 6})
    assert view_of(plain(), ids=True).reset()[0].tolist() == [[0, 1, 1, 0], [0, 1, 0, 1]]
    np.testing.assert_equal(view_of(keyed(), ids=True).reset()[0], {"cue": [6, 6], "player_id": np.eye(2)})


def test_the_state_is_the_envs_own():
    view = view_of(simple_spread_v4.parallel_env(N=2), with_state=True)
    view.reset(seed=0)
    observation, *_ = view.step(np.array([1, 2]))
    assert observation[STATE_KEY].tolist() == [[*view.match.env.state(), *one_hot] for one_hot in np.eye(2)]
    assert observation in view.observation_space


def test_without_one_it_is_what_all_players_see_also_at_a_time_limit():
    view = team("my_teams.Relay", {"truncates": True}, team_critic="state")
    last = episode(view, lambda observation: best(observation[OWN_KEY]))[-1][0]
    assert last[STATE_KEY][1].tolist() == [0, 0, *view.match.env.see("late"), 0, 0, 0, 1, 0]


def test_the_state_is_not_asked_for_after_a_true_end():
    view = view_of(changed(Signals, state=lambda self: [1 / (2 - self.time)])(length=2), with_state=True)
    steps = episode(view, lambda observation: best(observation[OWN_KEY]))
    assert [observation[STATE_KEY][0, 0] for observation, *_ in steps] == [1, 0]


def test_an_attribute_named_state_is_not_the_state():
    observation, _ = team("pettingzoo.classic.rps.rps", team_critic="state").reset()
    assert observation[STATE_KEY][0].tolist() == [0, 0, 0, 1, 0, 0, 0, 1, 1, 0]


def test_masks_have_a_row_for_each_player_and_random_play_follows_them():
    view = team("pettingzoo.classic.tictactoe.tictactoe")
    view.reset(seed=0)
    view.step(np.array([4, 0]))
    assert view.action_masks().tolist() == [[True] * 9, [square != 4 for square in range(9)]]
    pairs = changed(
        Signals, action_space=lambda *_: spaces.MultiDiscrete([2, 3]), info=lambda _: {"action_mask": [0, 1, 0, 0, 1]}
    )
    view = view_of(pairs())
    view.reset()
    assert random_action(view, view.action_space).tolist() == [[1, 2], [1, 2]]


def test_an_opponent_moves_the_other_players():
    class Wrong:
        def reset(self, seed):
            self.moved = []

        def forget(self, players):
            pass

        def act(self, observation, action_mask, player):
            self.moved.append(player)
            return int(observation[0])

    view = changed(View, players=("player_1", "player_2"))(MultiPlayerEnv(TurnSignals, {}), Wrong())
    steps = episode(view)
    assert (len(steps), view.opponent.moved) == (4, ["player_0"] * 2)
    assert sum(step[1] for step in steps) == 2
    assert view.match.returns == {"player_0": 0, "player_1": 2, "player_2": 2}


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"action_space": lambda _, agent: spaces.Discrete(2 + int(agent[-1]))}, "cannot share a policy.*`roles`"),
        ({"observation_space": lambda _, agent: spaces.Box(0, 255, (40, 40 + int(agent[-1]), 3), np.uint8)}, "padded"),
        ({"see": lambda *_: np.float32([1])}, r"gave player_0 an observation of shape \(1,\)"),
        ({"observation_space": lambda *_: spaces.Discrete(2), "see": lambda *_: 0.5}, "gave player_0 0.5 in"),
        ({"info": lambda _: {"action_mask": [1]}}, "an action_mask of 1 values"),
        ({"present": lambda _: ["ghost"], "see": lambda *_: 0}, "List each player in `possible_agents`"),
        ({"present": lambda _: []}, "keeps ending before"),
    ],
)
def test_what_cannot_be_a_team_is_refused(methods, message):
    with pytest.raises(UserError, match=message):
        view_of(changed(Signals, **methods)()).reset()
