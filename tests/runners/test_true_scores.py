"""Evaluations play the task that was trained, and scores are the task's own."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnvWrapper
from tasks import Ten

from helpers import OFF_POLICY, outcome, planned, report_on, train
from seedbed.runners.sb3.envs.building import evaluation_envs, training_envs
from seedbed.runners.sb3.evaluation.evaluate import final_evaluation
from seedbed.runners.sb3.model.agents import load_trained, plain_class

EVALUATION = {"every": 0, "episodes": 2, "final_episodes": 10, "max_episode_steps": 100}
A2C = {"algo": "a2c", "engine": "fast"}
LEARNER = {
    "algo": "ppo",
    "engine": "fast",
    "params": {"n_steps": 128, "learning_rate": 1e-2, "gamma": 0.5, "policy_kwargs": {"net_arch": [8]}},
}
SB3_MONITOR = "stable_baselines3.common.monitor.Monitor"
GYM_MONITOR = "gymnasium.wrappers.RecordEpisodeStatistics"


def here(name):
    return f"{__name__}.{name}"


def scored(agent, env, steps=60, **top):
    """The stored run, and the means of its final evaluation."""
    run = planned(agent, env, **{"steps": steps, "evaluation": EVALUATION, "checkpoint": {}} | top)
    stored = train(run)
    return stored, final_evaluation(run.spec, stored.folder, run.requests.final)


def played_env(stored):
    trained = load_trained(plain_class(stored.spec().algo), stored.folder / "model.zip")
    return evaluation_envs(stored.spec(), 1, 0, trained.statistics, trained.wrapper_stats)


def returns(stored, table="episodes"):
    return {row["return"] for row in outcome(stored)["episodes"][table]}


class Clock(Ten):
    """Pays for action 0 in the first half of its 20 steps, and for action 1 in the second."""

    def __init__(self, render_mode=None):
        pass

    def step(self, action):
        self.t += 1
        return np.zeros(1, np.float32), float(action == (self.t > 10)), False, False, {}


gym.register("SeedbedTestClock-v0", entry_point=Clock, max_episode_steps=20)


@pytest.mark.parametrize(
    "wrapper", ["sb3_contrib.common.wrappers.TimeFeatureWrapper", "gymnasium.wrappers.TimeAwareObservation"]
)
def test_evaluation_shows_wrappers_the_horizon_of_training(wrapper):
    spec = planned(A2C | {"wrappers": [wrapper]}, "SeedbedTestClock-v0").spec
    envs = [training_envs(spec), evaluation_envs(spec, 1, 0, None, {})]
    assert envs[0].observation_space == envs[1].observation_space
    seen = [[env.reset().tolist()] + [env.step(np.array([0]))[0].tolist() for _ in range(25)] for env in envs]
    assert seen[0] == seen[1] and seen[0][0] != seen[0][5]


def test_a_policy_that_needs_the_time_feature_scores_as_in_training():
    agent = LEARNER | {"wrappers": ["sb3_contrib.common.wrappers.TimeFeatureWrapper"]}
    assert scored(agent, "SeedbedTestClock-v0", steps=3000)[1]["return"] >= 17


class Counted(Ten):
    def step(self, action):
        return *super().step(action)[:4], {"episode": 3, "is_success": True}


class OwnSummary(Ten):
    def step(self, action):
        return *super().step(action)[:4], {"episode": {"r": -1, "l": 1}, "is_success": True}


class Forgetful(gym.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:4], {}


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("tasks.Ten", {"wrappers": ["tasks.Bonus", SB3_MONITOR]}),
        ("tasks.Ten", {"wrappers": ["tasks.Bonus", GYM_MONITOR]}),
        ("tasks.Ten", {"wrappers": ["tasks.Bonus"], "vec_wrappers": ["stable_baselines3.common.vec_env.VecMonitor"]}),
        ("tasks.Ten", {"wrappers": [here("Forgetful")]}),
        ({"entry_point": "tasks.Ten", "wrappers": [GYM_MONITOR]}, {}),
        (here("Counted"), {}),
        (here("OwnSummary"), {}),
    ],
)
def test_scores_come_from_our_monitor_whatever_else_writes_the_episode_key(env, settings):
    stored, means = scored(A2C | {"log_interval": 1} | settings, env)
    assert (means["return"], means["length"], means["info/is_success"]) == (10, 10, 1)
    assert returns(stored) == returns(stored, "evaluations") == {10}
    assert len(outcome(stored)["episodes"]["episodes"]) == 6


class OwnNormaliser(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.mu, self.n = np.zeros(1), 0

    def observation(self, observation):
        self.n += 1
        self.mu = self.mu + (observation - self.mu) / self.n
        return np.float32((observation - self.mu) / 10)


class OddNames(gym.ObservationWrapper):
    total, seen = 0.0, 0

    def observation(self, observation):
        self.total, self.seen = self.total + float(observation[0]), self.seen + 1
        return np.float32((observation - self.total / self.seen) / 10)


class VecCentring(VecEnvWrapper):
    def __init__(self, venv):
        super().__init__(venv)
        self.statistics = RunningMeanStd(shape=(1,))

    def centred(self, observations):
        self.statistics.update(observations)
        return np.float32((observations - self.statistics.mean) / 10)

    def reset(self):
        return self.centred(self.venv.reset())

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return self.centred(observations), *rest


@pytest.mark.parametrize(
    ("env", "settings", "tolerance"),
    [
        ({}, {"wrappers": ["gymnasium.wrappers.NormalizeObservation"]}, 0),
        ({"wrappers": ["gymnasium.wrappers.NormalizeObservation"]}, {}, 0),
        ({}, {"wrappers": [here("OwnNormaliser")]}, 0),
        ({}, {"wrappers": [here("OddNames")]}, 0.01),
        ({}, {"vec_wrappers": [here("VecCentring")]}, 0.001),
    ],
)
def test_learned_statistics_come_to_evaluation_frozen(env, settings, tolerance):
    stored, means = scored(LEARNER | settings, {"entry_point": "tasks.Gauge"} | env, steps=1024)
    assert means["return"] == 4
    assert [row["return"] for row in outcome(stored)["episodes"]["evaluations"]][-2:] == [4, 4]
    played = played_env(stored)
    played.reset()
    seen = np.array([played.step(np.array([0]))[0].item() for _ in range(400)])
    assert np.ptp(seen[seen > 0]) <= tolerance and abs(seen[seen > 0][0] - 1) < 0.2


class Harder(gym.Wrapper):
    """A curriculum, which takes its level off each reward."""

    level, mean_return = 0, 0.0

    def step(self, action):
        observation, reward, terminated, *rest = self.env.step(action)
        self.level += terminated
        self.mean_return += 0.1
        return observation + self.level, reward - self.level, terminated, *rest


class HarderOnPurpose(Harder):
    learned_statistics: ClassVar = ["level"]


class NoisierAndFresh(gym.ObservationWrapper):
    learned_statistics, noise = (), 0

    def observation(self, observation):
        self.noise += 1
        return observation + self.noise


@pytest.mark.parametrize(
    ("env_wrappers", "wrappers", "first_observation"),
    [(["Harder"], [], 0), ([], ["Harder"], 0), (["HarderOnPurpose"], [], 6), ([], ["NoisierAndFresh"], 2)],
)
def test_a_curriculum_reaches_evaluation_only_if_it_asks_to(env_wrappers, wrappers, first_observation):
    env = {"entry_point": "tasks.Ten", "wrappers": list(map(here, env_wrappers))}
    played = played_env(scored(A2C | {"wrappers": list(map(here, wrappers))}, env)[0])
    played.reset()
    assert played.step(np.array([0]))[0].item() == first_observation


class Jitter:
    def __init__(self):
        self.mean, self.std, self.generator = 0.0, 1.0, np.random.default_rng(0)


class NoiseAndTime(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.jitter, self.count = Jitter(), 0

    def step(self, action):
        self.count += 1
        result = super().step(action)
        if result[2]:
            self.count = 0
        return result

    def observation(self, observation):
        return np.float32([self.count + self.jitter.generator.uniform(0, 0.5)])


def test_noise_and_the_time_within_an_episode_are_no_statistics():
    played = played_env(scored(A2C | {"wrappers": [here("NoiseAndTime")]}, "tasks.Ten", steps=65)[0])
    played.reset()
    time, noise = np.divmod([played.step(np.array([0]))[0].item() for _ in range(5)], 1)
    assert time.tolist() == [1, 2, 3, 4, 5] and len(set(noise.round(4))) == 5


class Floors(Ten):
    observation_space = gym.spaces.Discrete(3, start=5)
    action_space = gym.spaces.MultiDiscrete([2, 2], start=[-3, 7])

    def reset(self, **arguments):
        return 7, super().reset(**arguments)[1]

    def step(self, action):
        return 5, float(self.action_space.contains(action)), *super().step(action)[2:]


@pytest.mark.parametrize("agent", [LEARNER, {"algo": "dqn", "params": OFF_POLICY | {"learning_rate": 0.01}}])
def test_actions_start_where_their_space_does(agent):
    stored, means = scored(agent, "tasks.Lane", steps=512)
    assert {row["info/illegal"] for row in outcome(stored)["episodes"]["episodes"]} == {0}
    assert means["return"] == 10


def test_observations_and_several_actions_start_where_their_spaces_do():
    stored, means = scored({"algo": "a2c"}, here("Floors"))
    assert returns(stored) == {means["return"]} == {10}


def test_a_simulator_with_one_world_gets_a_process_for_each_copy():
    env = {"entry_point": "tasks.Junction", "own_process": True}
    stored, means = scored(A2C | {"n_envs": 2}, env, steps=100, evaluation=EVALUATION | {"every": 50, "n_envs": 2})
    assert returns(stored) == returns(stored, "evaluations") == {means["return"]} == {20}


class ArrayReward(Ten):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.array([0.5]), *rest


def test_a_reward_may_be_an_array_of_one_number():
    assert scored(A2C, here("ArrayReward"))[1]["return"] == 5


@pytest.mark.parametrize(("limit", "score", "warned"), [(7, 7, True), (10, 10, False)])
def test_cut_episodes_are_counted_and_warned_of(limit, score, warned):
    config = {"seeds": 1, "steps": 20, "envs": {"ten": {"entry_point": "tasks.Ten"}}, "agents": {"a2c": A2C}}
    results, findings = report_on(config | {"evaluation": EVALUATION | {"max_episode_steps": limit}})
    assert results.scores["score"].tolist() == [score]
    assert results.record("ten", "a2c")["cut_episodes"] == (4 if warned else 0)
    assert any("4 in the evaluations during training, 10 in the final" in text for text in findings.warnings) == warned


class Level(gym.Wrapper):
    level = 0

    def step(self, action):
        return *self.env.step(action)[:4], {"level": self.level}


class SetsLevel(BaseCallback):
    def _on_step(self):
        assert not any(key.startswith("seedbed") for key in self.locals["infos"][0])
        self.training_env.set_attr("level", self.training_env.envs[0].level + 1)
        self.logger.record("level", self.locals["infos"][0]["level"])
        return True


def test_a_callback_reaches_the_users_outermost_wrapper_as_in_plain_sb3():
    agent = A2C | {"wrappers": [here("Level")], "callbacks": [here("SetsLevel")]}
    scalars = outcome(scored(agent, "tasks.Ten")[0])["scalars"]
    assert [value for _, tag, value in scalars if tag == "level"] == ["59.0"]


@pytest.mark.parametrize(("env_seeds", "shared"), [("sb3", 3), ("independent", 0)])
def test_neighbouring_seeds_share_streams_unless_they_are_independent(env_seeds, shared):
    def first_observations(seed):
        spec = planned(A2C | {"n_envs": 4}, "Pendulum-v1", seeds=[seed], env_seeds=env_seeds).spec
        env = training_envs(spec)
        env.seed(seed)  # As SB3's constructor does.
        return {row.tobytes() for row in env.reset()}

    assert len(first_observations(0) & first_observations(1)) == shared
    assert len(first_observations(0)) == 4 and first_observations(0) == first_observations(0)
