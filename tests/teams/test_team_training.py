"""A team's players share one policy, and its steps and episodes are the env's."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from stable_baselines3.common.logger import Logger

from helpers import OFF_POLICY, ON_POLICY, SMALL_NET, outcome, planned, train
from resumes import as_in_a_long_run
from seedbed.errors import UserError
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.fast.normalising import step_function
from seedbed.runners.sb3.model import agents
from seedbed.runners.sb3.model.idle_steps import RealSteps

ENGINES = pytest.mark.parametrize("engine", ["sb3", "fast"])


class Clocks(ParallelEnv):
    """Player k sees k and the time, earns the time, and ends at time k + 2: `cut` at a time limit, the others truly."""

    def __init__(self, continuous=False):
        self.possible_agents = ["done", "cut", "last"]
        self.actions = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def observation_space(self, agent):
        return spaces.Box(0, 9, (2,))

    def action_space(self, agent):
        return self.actions

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.observe(), {agent: {} for agent in self.agents}

    def observe(self):
        return {agent: np.float32([self.possible_agents.index(agent), self.time]) for agent in self.agents}

    def step(self, actions):
        self.time += 1
        observations = self.observe()
        ending = self.agents.pop(0) if self.time > 1 else None
        terminations = {agent: agent == ending != "cut" for agent in observations}
        truncations = {agent: agent == ending == "cut" for agent in observations}
        rewards = dict.fromkeys(observations, self.time)
        return observations, rewards, terminations, truncations, {agent: {} for agent in observations}


CLOCK_STEPS = [(player, time) for player in range(3) for time in range(player + 2)]


def team(name, **kwargs):
    return {"team": f"{__name__}.Clocks" if name == "Clocks" else f"my_teams.{name}", "kwargs": kwargs}


def built(agent, env):
    spec = planned(agent, env).spec
    model = agents.build_model(spec, training_envs(spec), agents.algorithm_class(spec))
    model.set_logger(Logger(None, []))
    return model


def logged(run, tag):
    return [(step, float(value)) for step, name, value in outcome(run)["scalars"] if name == tag]


@pytest.mark.parametrize(
    ("algo", "engine", "params"),
    [
        ("ppo", "fast", {"n_steps": 16, "batch_size": 32}),
        ("a2c", "sb3", {"n_steps": 4}),
        ("dqn", "fast", {"learning_starts": 20, "train_freq": 1, "target_update_interval": 20}),
    ],
)
def test_the_best_return_is_learned(algo, engine, params):
    params = params | {"learning_rate": 0.01, "gamma": 0.5} | SMALL_NET
    agent = {"algo": algo, "engine": engine, "n_envs": 2, "params": params}
    run = train(planned(agent, team("Signals", players=3), steps=256, evaluation={"every": 256, "episodes": 10}))
    returns = [value for _, value in logged(run, "episode/return")]
    assert np.mean(returns[:4]) < 3 and np.mean(returns[-8:]) > 3.5
    assert logged(run, "eval/mean_reward")[-1] == (256, 4.0)


@pytest.mark.parametrize(("algo", "engine"), [("ppo", "fast"), ("a2c", "sb3"), ("dqn", "sb3")])
def test_steps_and_episodes_are_the_envs_for_2_players_and_for_20(algo, engine):
    params = {"ppo": ON_POLICY | {"batch_size": 64}, "a2c": {"n_steps": 8} | SMALL_NET, "dqn": OFF_POLICY}[algo]
    agent = {"algo": algo, "engine": engine, "n_envs": 2, "params": params | {"learning_rate": "lin_0.001"}}
    two, twenty = (train(planned(agent, team("Endless", players=count), steps=128), str(count)) for count in (2, 20))
    for run in (two, twenty):
        assert logged(run, "episode/return") == [(step, 4.0) for step in range(8, 129, 8) for _ in range(2)]
        assert [step for step, _ in logged(run, "eval/mean_reward")] == [0, 64, 128]
        assert {value for _, value in logged(run, "rollout/ep_rew_mean")} == {4.0}
    assert logged(two, "train/learning_rate")
    for tag in ("train/learning_rate", "train/n_updates", "rollout/exploration_rate", "rollout/ep_len_mean"):
        assert logged(two, tag) == logged(twenty, tag)


@ENGINES
@pytest.mark.filterwarnings("error::UserWarning")
def test_dqn_counts_the_envs_steps_to_its_first_update_and_its_target(engine, monkeypatch):
    params = OFF_POLICY | {"learning_starts": 10, "train_freq": 1, "target_update_interval": 8}
    model = built({"algo": "dqn", "engine": engine, "n_envs": 2, "params": params}, team("Endless", players=20))
    updates = []
    monkeypatch.setattr("stable_baselines3.dqn.dqn.polyak_update", lambda *_: updates.append(model.num_timesteps))
    model.learn(24)
    assert sorted(set(updates)) == [8, 16, 24]
    assert (model._n_updates, model._episode_num, len(model.ep_info_buffer)) == (7, 6, 6)


def test_a_train_freq_in_episodes_is_refused():
    with pytest.raises(UserError, match="train_freq"):
        built({"algo": "dqn", "params": OFF_POLICY | {"train_freq": [1, "episode"]}}, team("Endless"))


@ENGINES
def test_a_rollout_bootstraps_a_time_limit_and_no_true_end(engine, monkeypatch):
    agent = {"algo": "a2c", "engine": engine, "params": {"n_steps": 8, "gamma": 0.5, "gae_lambda": 0.0} | SMALL_NET}
    model = built(agent, team("Clocks"))
    seen = []

    def record(self):
        seen.extend(np.hstack([self.rollout_buffer.observations[:, 0], self.rollout_buffer.returns]).tolist())

    monkeypatch.setattr(agents.algorithm_class(planned(agent).spec), "train", record)
    model.learn(8)
    assert sorted((player, time) for player, time, _ in seen) == sorted(2 * CLOCK_STEPS)
    for player, time, target in seen:
        truly_ends = time == player + 1 and player != 1
        value = model.policy.predict_values(torch.tensor([[player, time + 1]])).item()
        assert target == pytest.approx(time + 1 + (0 if truly_ends else 0.5 * value), abs=1e-5)


@pytest.mark.parametrize(("algo", "engine"), [("dqn", "sb3"), ("sac", "fast")])
def test_a_replay_buffer_has_each_players_own_frames_and_time_limit(algo, engine):
    agent = {"algo": algo, "engine": engine, "params": OFF_POLICY, "frame_stack": 2, "normalize": True}
    buffer = built(agent, team("Clocks", continuous=algo == "sac")).learn(8).replay_buffer
    arrays = [buffer.observations[:, 0], buffer.next_observations[:, 0], buffer.rewards, buffer.dones, buffer.timeouts]
    expected = []
    for player, time in CLOCK_STEPS:
        earlier, now, ends = [player, time - 1] if time else [0, 0], [player, time], time == player + 1
        expected.append([*earlier, *now, *now, player, time + 1, time + 1, ends, ends and player == 1])
    assert sorted(np.hstack(arrays)[: buffer.pos].tolist()) == sorted(2 * expected)


def test_the_fast_engine_normalises_a_team_as_sb3s_does():
    plain, fast = (built({"algo": "ppo", "normalize": True}, team("Clocks")) for _ in range(2))
    plain.env.reset(), fast.env.reset()
    steps = RealSteps(plain.env, plain).step, step_function(RealSteps(fast.env, fast), is_watched=False)
    for _ in range(9):
        expected, found = (step(np.zeros(3, int)) for step in steps)
        for part in range(3):
            np.testing.assert_allclose(found[part], expected[part], atol=1e-4)
    assert fast.num_timesteps == plain.num_timesteps
    assert fast.env.obs_rms.count == pytest.approx(plain.env.obs_rms.count)


def test_a_player_stacks_the_frames_of_its_own_turns():
    plain, stacked = (
        training_envs(planned({"algo": "ppo", "frame_stack": frames}, team("TurnSignals", rounds=3)).spec)
        for frames in (1, 2)
    )
    plain.seed(0), stacked.seed(0)
    frames, stacks = plain.reset(), stacked.reset()
    earlier = np.zeros_like(frames)
    for move in range(20):
        mover = move % 3
        np.testing.assert_array_equal(stacks[mover], np.hstack([earlier[mover], frames[mover]]))
        earlier[mover] = frames[mover]
        (frames, _, dones, _), (stacks, *_) = (env.step(np.zeros(3, int)) for env in (plain, stacked))
        earlier[dones] = 0


@pytest.mark.parametrize(
    ("algo", "engine", "env", "settings"),
    [
        ("ppo", "fast", team("Relay"), {"normalize": True, "frame_stack": 2}),
        ("maskable_ppo", "sb3", team("Signals", masks=True, length=5), {}),
        ("ppo", "sb3", team("TurnSignals", rounds=3), {"normalize": True, "frame_stack": 2}),
        ("dqn", "fast", team("Relay"), {"normalize": True}),
        ("sac", "fast", team("Clocks", continuous=True), {}),
    ],
)
def test_a_killed_run_ends_as_the_unbroken_one(algo, engine, env, settings):
    params = ON_POLICY | {"n_steps": 7} if "ppo" in algo else OFF_POLICY | {"learning_starts": 10, "train_freq": 7}
    agent = {"algo": algo, "engine": engine, "n_envs": 2, "params": params} | settings
    run = planned(agent, env, steps=84)
    with as_in_a_long_run():
        broken = train(run, "broken", kill_at=[20, 46], every_steps=14)
    assert (broken.result().exact, broken.result().segments, broken.result().warnings) == (True, 3, [])
    assert outcome(broken) == outcome(train(run, "whole"))
