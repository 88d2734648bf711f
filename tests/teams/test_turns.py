"""A player learns from its own moves alone, each with all that comes until its next one."""

import pickle
import zipfile
from typing import NamedTuple

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from helpers import OFF_POLICY, SMALL_NET, outcome, planned, train
from seedbed.errors import UserError
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.model import agents
from seedbed.runners.sb3.model.idle_steps import forget_open_moves


class Move(NamedTuple):
    player: int
    time: int
    reward: int
    next_time: int


# In the order in which they are completed.
MOVES = {
    "Turns": [
        Move(0, 0, 1 + 2 + 4, 3),
        Move(1, 1, 2 + 4 + 8, 4),
        Move(0, 3, 8 + 16, 5),
        Move(2, 2, 4 + 8 + 16, 5),
        Move(1, 4, 16 + 32, 6),
        Move(0, 5, 32 + 64, 7),
        Move(1, 6, 64, 7),
    ],
    "Shifts": [
        Move(player, time, 2**time, time + 1)
        for time, players in enumerate([(0, 1), (0, 1), (1,), (1,), (1,), (1, 2), (1, 2)])
        for player in players
    ],
}
# The player and the time at which one leaves before the episode's end.
LEAVES = {"Turns": (2, 5), "Shifts": (0, 2)}


def team(name, **kwargs):
    return {"team": f"my_turns.{name}", "kwargs": kwargs}


def agent(algo, engine="sb3", params=None, **settings):
    return {"algo": algo, "engine": engine, "n_envs": 1, "params": SMALL_NET | (params or {})} | settings


def built(agent, env):
    spec = planned(agent, env).spec
    model = agents.build_model(spec, training_envs(spec), agents.algorithm_class(spec))
    model.set_logger(Logger(None, []))
    return model


def samples_of(agent, env, steps, monkeypatch, callback=None):
    """A model that never changes, and what its updates got: the player, time, reward, return and action."""
    model = built(agent, env)
    rows = []

    def record(self):
        buffer = self.rollout_buffer
        rows.extend(np.hstack([buffer.observations[:, 0], buffer.rewards, buffer.returns, buffer.actions[:, 0]]))
        for observation, action, log_prob in zip(buffer.observations, buffer.actions, buffer.log_probs, strict=True):
            _, expected, _ = self.policy.evaluate_actions(torch.tensor(observation), torch.tensor(action[0]))
            assert log_prob.item() == pytest.approx(expected.item(), abs=1e-5)

    monkeypatch.setattr(agents.algorithm_class(planned(agent, env).spec), "train", record)
    return model.learn(steps, callback), np.array(rows)


@pytest.mark.parametrize("engine", ["sb3", "fast"])
def test_returns_are_discounted_once_for_each_own_move(engine, monkeypatch):
    settings = agent("ppo", engine, {"n_steps": 7, "batch_size": 7, "gamma": 0.5, "gae_lambda": 1.0})
    model, rows = samples_of(settings, team("Turns"), 7, monkeypatch)
    taken = model.env.get_attr("match")[0].env.taken
    expected = [[0, 0, 7, 43], [0, 3, 24, 72], [0, 5, 96, 96], [1, 1, 14, 54], [1, 4, 48, 80], [1, 6, 64, 64]]
    np.testing.assert_allclose(rows, [[*row, taken[row[1]]] for row in [*expected, [2, 2, 28, 28]]], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "engine", "n_steps"),
    [("Turns", "sb3", 1), ("Turns", "fast", 2), ("Turns", "sb3", 5), ("Turns", "fast", 10), ("Shifts", "fast", 5)],
)
def test_each_move_is_learned_from_once_wherever_the_rollouts_end(name, engine, n_steps, monkeypatch):
    settings = agent("ppo", engine, {"n_steps": n_steps, "gamma": 0.5, "gae_lambda": 0.5, "normalize_advantage": False})
    episodes = n_steps
    model, rows = samples_of(settings, team(name, truncates=True), 7 * episodes, monkeypatch)

    def value(player, time):
        return model.policy.predict_values(torch.tensor([[player, time]], dtype=torch.float32)).item()

    def rollout(episode, move):
        return (7 * episode + move.next_time - 1) // n_steps

    def target(episode, move):
        reached = move.player, move.next_time
        if reached == LEAVES[name]:
            return move.reward
        for following in MOVES[name]:
            if following[:2] == reached and rollout(episode, following) == rollout(episode, move):
                return move.reward + 0.5 * (0.5 * value(*reached) + 0.5 * target(episode, following))
        return move.reward + 0.5 * value(*reached)

    expected = [(move.player, move.time, target(episode, move)) for episode in range(episodes) for move in MOVES[name]]
    np.testing.assert_allclose(sorted(rows[:, [0, 1, 3]].tolist()), sorted(expected), atol=1e-4)


def test_what_a_callback_adds_to_the_returns_at_a_rollouts_end_is_kept(monkeypatch):
    class Bonus(BaseCallback):
        def _on_step(self):
            return True

        def _on_rollout_end(self):
            self.model.rollout_buffer.returns += 1000

    settings = agent("ppo", params={"n_steps": 7, "batch_size": 7, "gamma": 0.0})
    _, rows = samples_of(settings, team("Turns"), 7, monkeypatch, Bonus())
    assert sorted(rows[:, 3]) == pytest.approx(sorted(move.reward + 1000 for move in MOVES["Turns"]))


@pytest.mark.parametrize(
    ("name", "algo", "engine", "kwargs"),
    [
        ("Turns", "dqn", "sb3", {"truncates": True, "as_dict": True}),
        ("Turns", "dqn", "fast", {}),
        ("Turns", "sac", "fast", {"truncates": True, "continuous": True}),
        ("Shifts", "dqn", "fast", {"truncates": True}),
    ],
)
def test_a_replay_buffer_holds_each_move_and_nothing_of_an_absent_player(name, algo, engine, kwargs):
    params = OFF_POLICY | {"learning_starts": 0, "train_freq": 1, "batch_size": 4}
    policy = "MultiInputPolicy" if "as_dict" in kwargs else "MlpPolicy"
    model = built(agent(algo, engine, params, policy=policy, normalize=True), team(name, **kwargs)).learn(14)
    buffer = model.replay_buffer
    seen = [each["seen"] if "as_dict" in kwargs else each for each in (buffer.observations, buffer.next_observations)]
    table = np.hstack([each[:, 0] for each in seen] + [buffer.rewards, buffer.dones, buffer.timeouts])[: buffer.pos]
    expected = []
    for player, time, reward, next_time in MOVES[name]:
        ends = next_time == 7 or (player, next_time) == LEAVES[name]
        expected.append([player, time, player, next_time, reward, ends, next_time == 7 and "truncates" in kwargs])
    np.testing.assert_allclose(table, expected * 2, atol=1e-5)
    if name == "Turns":
        taken = model.env.get_attr("match")[0].env.taken
        actions = [taken[start + move.time] for start in (0, 7) for move in MOVES[name]]
        np.testing.assert_allclose(buffer.actions[: buffer.pos].ravel(), actions, atol=1e-6)


def test_moves_that_a_new_episode_cuts_off_are_not_stored():
    model = built(agent("dqn", params=OFF_POLICY | {"train_freq": 1}), team("Turns")).learn(2)
    forget_open_moves(model)
    model.learn(7)
    assert model.replay_buffer.rewards[: model.replay_buffer.pos, 0].tolist() == [m.reward for m in MOVES["Turns"]]


def test_normalize_has_the_statistics_of_moves():
    model = built(agent("a2c", params={"n_steps": 7, "gamma": 0.5}, normalize=True), team("Turns")).learn(7)
    statistics = pickle.loads(pickle.dumps(model.get_vec_normalize_env()))
    acted_on = np.array([move[:2] for move in MOVES["Turns"]] + [(0, 0)])
    returns = np.array([7, 7 / 2 + 24, 7 / 4 + 24 / 2 + 96, 14, 14 / 2 + 48, 14 / 4 + 48 / 2 + 64, 28])
    for moments, values in ((statistics.obs_rms, acted_on), (statistics.ret_rms, returns)):
        assert moments.count == pytest.approx(len(values), abs=1e-3)
        np.testing.assert_allclose([moments.mean, moments.var], [values.mean(0), values.var(0)], rtol=1e-3)


@pytest.mark.parametrize(("algo", "params"), [("a2c", {}), ("dqn", OFF_POLICY | {"learning_starts": 10})])
def test_a_run_with_open_moves_resumes_exactly(algo, params):
    run = planned(agent(algo, "fast", params, normalize=True), team("Turns"), steps=80)
    resumed = train(run, "resumed", kill_at=[50])
    assert resumed.result().exact
    assert outcome(resumed) == outcome(train(run, "whole"))
    assert b"_held_moves" not in zipfile.ZipFile(resumed.folder / "model.zip").read("data")


@pytest.mark.parametrize(
    ("algo", "players", "steps", "params"),
    [
        ("ppo", 3, 1500, {"n_steps": 60, "batch_size": 30, "learning_rate": 0.01}),
        # Each move outlasts its rollout.
        ("a2c", 8, 2000, {"learning_rate": 0.01}),
        ("dqn", 3, 1500, {"learning_rate": 0.01, "target_update_interval": 100}),
    ],
)
def test_a_team_learns_its_best_return_from_rewards_that_come_while_it_waits(algo, players, steps, params):
    env = {"team": "my_teams.TurnSignals", "kwargs": {"players": players, "rounds": 2}}
    evaluation = {"every": steps, "episodes": 10, "final_episodes": 1}
    run = train(planned(agent(algo, "fast", params), env, steps=steps, evaluation=evaluation, checkpoint={}))
    logged = outcome(run)
    assert [float(value) for _, tag, value in logged["scalars"] if tag == "eval/mean_reward"][-1] == 2
    # An untrained policy's likeliest actions may be the best by chance, but its draws get 1.
    assert np.mean([row["return"] for row in logged["episodes"]["episodes"][-20:]]) > 1.8


def test_what_would_learn_from_idle_steps_is_refused():
    with pytest.raises(UserError, match=r"vec_wrappers: .* waits for its turn"):
        built(agent("ppo", vec_wrappers=["stable_baselines3.common.vec_env.VecCheckNan"]), team("Turns"))
    n_step = agent("dqn", params=OFF_POLICY | {"n_steps": 3})
    with pytest.raises(UserError, match=r"params\.n_steps: .* waits for its turn"):
        built(n_step, team("Turns"))
    with pytest.raises(UserError, match=r"params\.n_steps: .* absent"):
        built(n_step, team("Shifts")).learn(7)


def test_players_that_all_stay_may_have_a_recurrent_policy_and_n_step_returns():
    env = {"team": "my_teams.Signals"}
    params = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "policy_kwargs": {"lstm_hidden_size": 4}}
    recurrent = built(agent("recurrent_ppo", params=params, policy="MlpLstmPolicy"), env).learn(16)
    assert (recurrent.num_timesteps, recurrent._n_updates) == (16, 2)
    buffer = built(agent("dqn", params=OFF_POLICY | {"n_steps": 3}), env).learn(8).replay_buffer
    assert (buffer.n_steps, buffer.n_envs, buffer.pos) == (3, 2, 8)
