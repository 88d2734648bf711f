"""An env's fault is named as the env's, and an env that is only unusual trains."""

import random
from argparse import Namespace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper

from helpers import OFF_POLICY, TINY, carry_out, outcome, planned, train
from seedbed.cli.verify import verify
from seedbed.config.experiment import load_experiment
from seedbed.errors import UserError
from seedbed.migrations.faults import faults_of_run
from seedbed.plan.plan import plan_experiment
from seedbed.runners.interface import TrainingJob
from seedbed.runners.sb3.envs.base import base_env
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.envs.faults import observation_check
from seedbed.runners.sb3.evaluation.evaluate import final_evaluation
from seedbed.runners.sb3.training.trainer import Trainer
from seedbed.smoke_test.precheck import precheck
from seedbed.store.repeatability import unseeded_env_phrase, unseeded_warning
from seedbed.store.run import StoredRun

A2C = {"algo": "a2c", "engine": "fast"}
DQN = {"algo": "dqn", "engine": "sb3", "params": OFF_POLICY}
LINE = spaces.Box(-1, 1, (1,), np.float32)


def run_of(agent, env, steps=80, longest=20, **keys):
    evaluation = {"every": 0, "episodes": 1, "final_episodes": 2, "max_episode_steps": longest}
    entry = {"entry_point": f"{__name__}.{env}"} | keys
    return planned(agent, entry, steps=steps, evaluation=evaluation, checkpoint={})


def returns(stored):
    return {row["return"] for row in outcome(stored)["episodes"]["episodes"]}


class Sensor(gym.Env):
    """Sixty steps, each worth 1. Step 50 has a gap in its data."""

    observation_space = LINE
    action_space = spaces.Discrete(2)

    def __init__(self, gap="observation", value="nan"):
        self.gap, self.value, self.time = gap, float(value), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        seen = self.value if self.gap == "reset" and self.time == 60 else 0
        self.time = 0
        return np.float32([seen]), {}

    def step(self, action):
        self.time += 1
        gap = self.gap if self.time == 50 else None
        seen = np.float32([self.value if gap == "observation" else 0.5])
        return seen, self.value if gap == "reward" else 1.0, self.time == 60, False, {}


@pytest.mark.parametrize(
    ("agent", "gap", "value", "expected"),
    [
        (A2C, "observation", "nan", r"49 steps of training: Sensor.step returned nan in observation\[0\] at step 50 "),
        (DQN, "reward", "nan", "49 steps of training: Sensor.step returned the reward nan at step 50 "),
        (A2C, "reward", "1e39", r"the reward 1e\+39 at step 50 "),
        (DQN, "reset", "-inf", r"59 steps of training: Sensor.reset returned -inf in observation\[0\]"),
        (A2C | {"vec_env": "subprocess"}, "observation", "inf", r"inf in observation\[0\] at step 50 "),
    ],
)
def test_a_value_that_is_not_finite_fails_the_run(agent, gap, value, expected):
    with pytest.raises(UserError, match=f"the env env has a fault, after.*{expected}"):
        train(run_of(agent, "Sensor", kwargs={"gap": gap, "value": value}))
    assert not list(Path("store").rglob("result.json"))


def test_it_fails_an_evaluation_too():
    with pytest.raises(UserError, match=r"in the evaluation at step 0: Sensor\.step returned nan"):
        train(run_of(A2C, "Sensor", longest=60))
    stored, longer = train(run_of(A2C, "Sensor", steps=10)), run_of(A2C, "Sensor", longest=60)
    with pytest.raises(UserError, match=r"Sensor\.step returned nan in observation\[0\] at step 50 "):
        final_evaluation(longer.spec, stored.folder, longer.requests.final)


class Filled(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return np.nan_to_num(observation), np.nan_to_num(reward), *rest


class VecFilled(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return np.nan_to_num(observations), *rest


def test_what_wrappers_replace_is_no_fault():
    filled = [f"{__name__}.Filled"]
    assert returns(train(run_of(A2C | {"wrappers": filled}, "Sensor", longest=60))) == {60}
    assert returns(train(run_of(A2C, "Sensor", kwargs={"gap": "reward"}, wrappers=filled))) == {59}
    with pytest.raises(UserError, match=r"rewards that add up to nan.* the env's `wrappers`"):
        train(run_of(A2C | {"wrappers": filled}, "Sensor", kwargs={"gap": "reward"}))


def test_a_vector_wrapper_may_replace_it_too():
    assert returns(train(run_of(A2C | {"vec_wrappers": [f"{__name__}.VecFilled"]}, "Sensor", longest=60))) == {60}
    monitored = A2C | {"vec_wrappers": ["stable_baselines3.common.vec_env.VecMonitor"]}
    for longest, moment in [(20, "steps of training"), (60, "evaluation at step 0")]:
        with pytest.raises(UserError, match=f"{moment}: Sensor.step returned nan"):
            train(run_of(monitored, "Sensor", longest=longest))


class Drift(gym.Env):
    """Keeps its position from one episode to the next."""

    observation_space = action_space = LINE
    position = np.float32([0])

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.position, {}

    def step(self, action):
        self.time += 1
        self.position = np.tanh(self.position + action)
        return self.position, float(self.position[0]), False, self.time == 4, {}


class Wrecks(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == 22:
            with torch.no_grad():
                self.model.policy.action_net.bias.fill_(np.nan)
        return True


def test_the_nan_that_comes_back_for_a_nan_action_is_a_divergence():
    result = train(run_of({"algo": "a2c", "callbacks": [f"{__name__}.Wrecks"]}, "Drift")).result()
    assert result.status == "diverged"


def box(dtype, size=2):
    return spaces.Box(0, 1, (size,), dtype)


@pytest.mark.parametrize(
    ("space", "observation", "found"),
    [
        (box(np.int32), np.float32([0, -0.9]), "-0.9 in observation[1]"),
        (box(np.uint8), np.array([300, 0]), "300 in observation[0]"),
        (box(np.uint8), [0, -1], "-1 in observation[1]"),
        (box(np.float32), np.array([0, 1e39]), "1e+39 in observation[1]"),
        (box(np.float32, 100), np.float32([0] * 99 + [np.nan]), "nan in observation[99]"),
        (spaces.Discrete(3), 1.5, "1.5 in observation"),
        (spaces.MultiBinary(2), np.array([0.5, 1]), "0.5 in observation[0]"),
        (spaces.Dict(a=LINE, b=LINE), {"a": [0.0], "b": [np.inf]}, "inf in observation['b'][0]"),
        (box(np.float32), np.array([0.1, 3e38]), None),
        (box(np.float32), np.float32([3e38, 3e38]), None),
        (box(np.int32), np.array([-2.0, 7.0]), None),
        (box(np.uint8), np.array([True, False]), None),
        (spaces.Discrete(3), np.int8(2), None),
    ],
)
def test_a_dtype_must_hold_the_observation(space, observation, found):
    fault = observation_check(space)(observation)
    assert (fault and fault.value) == found


class WholeSensor(Sensor):
    observation_space = spaces.Box(-1, 1, (1,), np.int32)

    def step(self, action):
        _, *rest = super().step(action)
        return np.float32([0.9 if self.time == 45 else 1]), *rest


def test_a_late_observation_that_does_not_fit_fails_the_run():
    with pytest.raises(UserError, match=r"0\.9 in observation\[0\] at step 45 of an episode\. That does not fit int32"):
        train(run_of(A2C, "WholeSensor"))


class Crates(gym.Env):
    """Takes a whole number of crates, and pays most for 3."""

    observation_space = LINE
    action_space = spaces.Box(-10, 10, (1,), np.int64)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert action.dtype == np.int64 and self.action_space.contains(action)
        return np.zeros(1, np.float32), -abs(float(action[0]) - 3), True, False, {}


def nearly_three(observation):
    return [2.7]


@pytest.mark.parametrize(
    "agent",
    [
        A2C | {"params": {"learning_rate": 0.02, "policy_kwargs": {"net_arch": []}}},
        {
            "algo": "sac",
            "engine": "fast",
            "params": OFF_POLICY | {"learning_rate": 0.02, "train_freq": 1, "ent_coef": 0.1},
        },
        {"algo": "fixed", "policy": f"{__name__}.nearly_three"},
    ],
)
def test_integer_actions_are_rounded_and_learned(agent):
    run = run_of(agent, "Crates", steps=700)
    assert final_evaluation(run.spec, train(run).folder, run.requests.final)["return"] == 0


class Window(Crates):
    metadata = {"render_modes": ["human"]}  # noqa: RUF012

    def __init__(self, render_mode=None, refuses="at once"):
        assert refuses != "at once" or render_mode in (None, "human")
        self.render_mode = render_mode

    def step(self, action):
        assert self.render_mode is None
        return super().step(action)


class Undeclared(Crates):
    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def render(self):
        return np.zeros((4, 4, 3), np.uint8)


gym.register("SeedbedTestWindow-v0", entry_point=Window)
gym.register("SeedbedTestWindowMaker-v0", entry_point=lambda **arguments: Window(**arguments))
gym.register("SeedbedTestUndeclared-v0", entry_point=Undeclared)


@pytest.mark.parametrize(("name", "refuses"), [("Window", "at once"), ("Window", "later"), ("WindowMaker", "at once")])
def test_an_env_that_refuses_frames_trains(name, refuses):
    run = planned(A2C, {"id": f"SeedbedTest{name}-v0", "kwargs": {"refuses": refuses}}, steps=10)
    assert train(run).result().steps == 10


def test_frames_are_asked_of_an_env_that_declares_them_or_has_a_wrapper_for_them():
    assert base_env(planned(A2C).spec).render_mode == "rgb_array"
    pixels = A2C | {"wrappers": ["gymnasium.wrappers.AddRenderObservation"]}
    assert base_env(planned(pixels, "SeedbedTestUndeclared-v0").spec).render_mode == "rgb_array"


def test_lunar_lander_plays_the_same_without_its_exhaust():
    pytest.importorskip("Box2D")
    from gymnasium.envs.box2d.lunar_lander import heuristic

    def play(agent):
        env = base_env(planned(agent, "LunarLander-v3").spec)
        observation, _ = env.reset(seed=0)
        steps, ended = [], False
        while not ended:
            observation, reward, ended, *_ = env.step(heuristic(env, observation))
            steps.append([*observation, reward])
        return steps, len(env.unwrapped.particles)

    steps, particles = play(A2C)
    steps_with_frames, particles_with_frames = play(A2C | {"wrappers": ["gymnasium.wrappers.AddRenderObservation"]})
    assert steps == steps_with_frames
    assert particles == 0 < particles_with_frames


class InPlace(Sensor):
    def __init__(self):
        self.state = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self.state[:] = 0
        return self.state, {}

    def step(self, action):
        self.state += 1
        return self.state, 1.0, False, bool(self.state[0] == 2), {}


@pytest.mark.parametrize("vec_env", ["dummy", "subprocess"])
def test_the_last_observation_outlives_the_reset(vec_env):
    env = training_envs(run_of(A2C | {"vec_env": vec_env}, "InPlace").spec)
    env.reset()
    env.step(np.array([0]))
    observations, _, _, [info] = env.step(np.array([0]))
    env.close()
    assert (info["terminal_observation"].tolist(), observations.tolist()) == ([2], [[0]])


class Coin(gym.Env):
    """Passes reset's seed to Python's generator, and that is None for each episode but the first."""

    observation_space = spaces.Box(0, 200, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        random.seed(seed)
        self.left = 40
        return np.float32([random.random()]), {}

    def step(self, action):
        self.left -= 1
        return np.float32([self.left]), random.random(), self.left == 0, False, {}


def train_here(store, spec, options, snapshot):
    run = StoredRun.create(store, spec, options)
    Trainer(TrainingJob(run)).train()
    return run


@pytest.mark.parametrize("with_precheck", [True, False])
def test_an_env_that_does_not_follow_its_seed_is_named(with_precheck, capsys, monkeypatch):
    monkeypatch.setattr("seedbed.smoke_test.precheck.in_new_process", lambda work, *_, **__: work())
    monkeypatch.setattr("seedbed.cli.verify.train_in_scratch", train_here)
    envs = {"coin": {"entry_point": f"{__name__}.Coin"}}
    config = TINY | {"envs": envs, "agents": {"a2c": A2C}, "checkpoint": {"every_steps": 100}}
    Path("config.yaml").write_text(yaml.safe_dump(config))
    plan = plan_experiment(load_experiment([Path("config.yaml")]))
    if with_precheck:
        [warning] = precheck(plan)
        assert warning == unseeded_warning("coin")
    result = train(plan.runs[0], plan.experiment.store, kill_at=[180]).result()
    assert not result.exact and "coin does not follow its seed" in result.warnings[0].lower()
    carry_out(plan)
    capsys.readouterr()
    assert (
        verify(Namespace(configfile=[Path("config.yaml")], config=[], env=None, agent=None, seed=None, all=False)) == 1
    )
    assert f"Likely cause: the {unseeded_env_phrase('coin')}" in capsys.readouterr().out


class Counting(gym.Env):
    """Its observations are integers, which normalising turns into fractions."""

    action_space = spaces.Discrete(2)

    def __init__(self, dtype, as_dict=False):
        self.box, self.as_dict = spaces.Box(0, 100, (2,), dtype), as_dict
        self.observation_space = spaces.Dict({"counts": self.box}) if as_dict else self.box

    def observe(self):
        counts = self.np_random.integers(100, size=2).astype(self.box.dtype)
        return {"counts": counts} if self.as_dict else counts

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), float(action), False, self.np_random.random() < 0.2, {}


@pytest.mark.parametrize(
    ("settings", "dtype", "as_dict"),
    [
        ({"normalize": True}, "uint8", False),
        ({"normalize": True, "frame_stack": 2, "engine": "fast"}, "int64", False),
        ({"normalize": True, "frame_stack": 2, "policy": "MultiInputPolicy"}, "int64", True),
        ({"vec_wrappers": ["stable_baselines3.common.vec_env.VecNormalize"]}, "int64", False),
    ],
)
def test_normalised_integers_train_as_the_same_floats_do(settings, dtype, as_dict):
    runs = [
        planned(A2C | settings, {"entry_point": f"{__name__}.Counting", "kwargs": {"dtype": each, "as_dict": as_dict}})
        for each in (dtype, "float64")
    ]
    assert len({train(run).require_result().digest for run in runs}) == 1
    faults = [[fault for fault in faults_of_run(run.spec) if "integers" in fault] for run in runs]
    assert list(map(len, faults)) == [1, 0]
