import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from helpers import ON_POLICY, TINY, carry_out, planned, report_on, train
from seedbed.config.experiment import expand
from seedbed.config.fingerprint import digest
from seedbed.config.requests import EvaluationRequest
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.catalogue import catalogue
from seedbed.reporting.figures.transfer import train_by_test
from seedbed.runners.sb3.evaluation.evaluate import final_evaluation
from seedbed.runners.sb3.smoke_test.checks import check_spaces_of_tests

TASKS = """
import gymnasium as gym
import numpy as np

class Pays(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, pay=1):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.full(1, self.steps, np.float32), self.pay, self.steps == 4, False, {}

class Learns(gym.Wrapper):
    learned_statistics = ["steps"]

    def __init__(self, env, key):
        super().__init__(env)
        self.key, self.steps = key, 0

    def step(self, action):
        *result, info = self.env.step(action)
        info[self.key] = self.steps
        self.steps += 1
        SEEN.setdefault(self.key, []).append(info[self.key])
        return *result, info

def with_own_wrapper():
    return Learns(Pays(), "built_in")

SEEN = {}
gym.register("PaysWell-v0", lambda pay=100: Pays(pay))
"""
SCALING = """
import gymnasium as gym

class Scale(gym.RewardWrapper):
    def reward(self, reward):
        return reward * {}
"""
AGENT = {"algo": "ppo", "params": ON_POLICY}
PAYS = {"entry_point": "paying.Pays", "kwargs": {"pay": 2}}


@pytest.fixture(autouse=True)
def user_code():
    Path("paying.py").write_text(TASKS)
    Path("scaling.py").write_text(SCALING.format(10))
    yield
    forget_user_code()


def forget_user_code():
    gymnasium.registry.pop("PaysWell-v0", None)
    for module in ("paying", "scaling"):
        sys.modules.pop(module, None)


def config(tests, **env):
    return TINY | {"steps": 32, "envs": {"pays": PAYS | {"tests": tests} | env}, "agents": {"ppo": AGENT}}


def test_tests_play_other_envs_and_an_edit_to_their_code_trains_nothing():
    tests = {
        "scaled": {"wrappers": ["scaling.Scale"]},
        "other": {"id": "paying:PaysWell-v0"},
        "both": {"entry_point": "paying.Pays", "kwargs": {"pay": 3}, "wrappers": "scaling.Scale"},
    }
    settings = config(tests, bounds=[0, 90], score_range=[0, 8])
    results, findings = report_on(settings)
    assert results.scores["score"].tolist() == [8]
    assert results.tests.set_index("test")["score"].to_dict() == {"scaled": 80, "other": 400, "both": 120}
    scales = {name: (metric.scale.high, metric.scale.range) for name, metric in findings.envs["pays"].metrics.items()}
    assert scales == {"scaled": (90, (0, 8)), "other": (None, None), "both": (None, None)}

    assert "all/transfer" in [figure.stem for figure in catalogue(findings)]
    axes = Canvas(findings).draw(train_by_test).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["itself", "scaled", "other", "both"]
    assert [text.get_text() for text in axes.texts] == [f"{value}\nn = 1" for value in (8, 80, 400, 120)]
    assert axes.images[0].get_array().tolist() == [[8, 80, None, None]]
    assert [text.get_text() for text in results.figure("transfer").axes[0].texts] == ["8", "80", "400", "120"]

    Path("scaling.py").write_text(SCALING.format(0.5))
    forget_user_code()
    assert "train" not in carry_out(plan_experiment(expand(settings)))
    assert report_on(settings)[0].tests["score"].tolist() == [4, 400, 6]


@pytest.mark.parametrize(
    ("test", "afresh"),
    [
        ({"wrappers": [{"paying.Learns": {"key": "test"}}]}, "test"),
        ({"entry_point": "paying.with_own_wrapper"}, "built_in"),
    ],
)
def test_statistics_reach_their_own_wrappers_beside_one_more_of_the_class(test, afresh):
    env = PAYS | {"wrappers": [{"paying.Learns": {"key": "env"}}], "tests": {"t": test}}
    run = planned(AGENT | {"wrappers": [{"paying.Learns": {"key": "agent"}}], "normalize": True}, env, steps=32)
    folder = train(run).folder
    seen = sys.modules["paying"].SEEN
    seen.clear()
    final_evaluation(run.spec, folder, replace(run.requests.tests["t"], episodes=1))
    assert {key: set(values) for key, values in seen.items()} == {"env": {32}, "agent": {32}, afresh: {0, 1, 2, 3}}


def test_the_policy_sees_a_test_through_its_normalisation(monkeypatch):
    from stable_baselines3 import PPO

    run = planned(AGENT | {"normalize": True}, PAYS | {"tests": {"t": {"id": "paying:PaysWell-v0"}}}, steps=32)
    folder = train(run).folder
    seen, predict = [], PPO.predict
    monkeypatch.setattr(PPO, "predict", lambda self, *given: seen.append(given[0][0, 0]) or predict(self, *given))
    final_evaluation(run.spec, folder, replace(run.requests.tests["t"], episodes=1))
    assert seen == pytest.approx((np.arange(4) - 1.5) / np.std(range(4)), abs=0.06)


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ({"id": "Acrobot-v1"}, r"observations are a Box of shape \(4,\) in training, but a Box of shape \(6,\).*`id`"),
        ({"wrappers": [{"gymnasium.wrappers.FrameStackObservation": {"stack_size": 2}}]}, "Correct `wrappers`"),
        ({"wrappers": ["scaling.Scael"]}, "Did you mean Scale"),
    ],
)
def test_the_precheck_refuses_what_the_policy_cannot_play(test, message):
    run = planned(AGENT, {"id": "CartPole-v1", "tests": {"odd": test}})
    with pytest.raises(UserError, match=f"tests.odd: .*{message}"):
        check_spaces_of_tests(run.spec, run.requests.tests)


def test_a_misfit_that_is_added_to_finished_runs_is_named():
    report_on(config({}))
    with pytest.raises(UserError, match=r"tests\.odd: the policy cannot play this test"):
        report_on(config({"odd": {"id": "CartPole-v1"}}))


def test_another_id_gets_the_agents_arguments_and_not_the_envs():
    env = {"id": "Pendulum-v1", "kwargs": {"g": 2}, "tests": {"t": {"id": "Other-v0", "kwargs": {"a": 1}}}}
    run = planned(AGENT | {"env_kwargs": {"max_episode_steps": 9}}, env)
    assert run.requests.tests["t"].applied_to(run.spec).env_kwargs == {"max_episode_steps": 9, "a": 1}


def test_another_atari_id_skips_the_frames_of_training():
    pytest.importorskip("ale_py")
    run = planned(AGENT, {"id": "PongNoFrameskip-v4", "preset": "atari", "tests": {"t": {"id": "ALE/Pong-v5"}}})
    assert run.requests.tests["t"].kwargs == {"frameskip": 1}


def test_a_test_with_only_arguments_keeps_its_file():
    run = planned(AGENT, PAYS | {"tests": {"t": {"kwargs": {"pay": 5}}}})
    request = run.requests.tests["t"]
    assert request == EvaluationRequest({"pay": 5}, 3, "final", True)
    name = digest({"kwargs": {"pay": 5}, "episodes": 3, "model": "final", "deterministic": True})
    assert run.stored.evaluation_file(request).stem == name
