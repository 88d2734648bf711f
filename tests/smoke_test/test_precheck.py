"""What the precheck refuses, warns of and lets pass."""

import os
import random
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from helpers import ON_POLICY, TINY, carry_out, files_of
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.results.findings import load_findings
from seedbed.smoke_test import precheck as planning
from seedbed.store.repeatability import unseeded_warning

AGENT = {"algo": "ppo", "engine": "fast", "params": ON_POLICY}
WORLD = {"time": 0}
GENERATOR = np.random.default_rng()


@pytest.fixture(autouse=True)
def tried(monkeypatch):
    """Runs the checks in this process, and lists them."""
    found = []

    def run_here(work, *_, **__):
        found.extend(work.args[0].values())
        return work()

    monkeypatch.setattr(planning, "in_new_process", run_here)
    return found


def plan_of(env, agent=None, **keys):
    entry = {"id": env} if "-v" in env else {"entry_point": f"test_precheck.{env}"}
    config = TINY | {"steps": 16, "envs": {"mine": entry | keys}, "agents": {"ppo": AGENT | (agent or {})}}
    return plan_experiment(expand(config))


def precheck(*arguments, **keys):
    return planning.precheck(plan_of(*arguments, **keys))


class Plain(gym.Env):
    observation_space = gym.spaces.Box(-100, 100, (2,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def __init__(self, fault=None):
        self.fault = fault

    def observe(self):
        return np.float32([self.time, 0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe() if self.fault == "bare reset" else (self.observe(), {})

    def step(self, action):
        self.time += 1
        observation, done = self.observe(), self.time == 20
        if self.fault == "import":
            import no_such_simulator  # noqa: F401
        if self.fault == "old step":
            return observation, 1.0, done, {}
        rewards = {"none": None, "text": "1", "two": np.ones(2), "nan": np.nan, "last": None if done else 1}
        observations = {"long": np.zeros(3), "unseen": None, "batch": observation[None]}
        info = None if self.fault == "no info" else {}
        return observations.get(self.fault, observation), rewards.get(self.fault, 1.0), done, False, info


class OldReset(Plain):
    def reset(self):
        return np.zeros(2)


class Parts(Plain):
    observation_space = gym.spaces.Dict(position=Plain.observation_space)

    def observe(self):
        return {"position": np.zeros((2, 1))}


@pytest.mark.parametrize(
    ("env", "fault", "expected"),
    [
        ("Plain", "none", r"Plain.step \(.*test_precheck.py, line \d+\) returned the reward None. Return one finite"),
        ("Plain", "text", "returned the reward '1'"),
        ("Plain", "two", r"returned the reward array\(\[1., 1.\]\)"),
        ("Plain", "nan", "returned the reward nan"),
        ("Plain", "last", "returned the reward None"),
        ("Plain", "old step", "returned 4 values.*terminated, truncated, info"),
        ("Plain", "bare reset", "Plain.reset .*return observation, info"),
        ("OldReset", None, "must take a seed and options"),
        ("Plain", "no info", "returned None as info"),
        ("Plain", "long", r"step's observation has the shape \(3,\), and its space has \(2,\)"),
        ("Plain", "unseen", "step's observation is None"),
        ("Parts", None, r"reset's observation\['position'\] has the shape \(2, 1\)"),
        ("Plain", "import", r"test_precheck.py, line \d+, needs the module no_such_simulator"),
    ],
)
def test_a_faulty_env_is_refused_with_the_place_and_the_fix(env, fault, expected):
    with pytest.raises(UserError, match=f"envs.mine: .*{expected}") as raised:
        precheck(env, kwargs={"fault": fault})
    assert "Traceback" not in str(raised.value)


def test_the_old_api_is_named_below_wrappers_and_in_tests():
    with pytest.raises(UserError, match=r"envs\.mine: Plain.step .* returned 4 values"):
        precheck("Plain", kwargs={"fault": "old step"}, wrappers=["gymnasium.wrappers.FlattenObservation"])
    with pytest.raises(UserError, match=r"envs\.mine: tests\.odd: .* returned the reward None"):
        precheck("Plain", tests={"odd": {"kwargs": {"fault": "none"}}})


class Forgetful(gym.RewardWrapper):
    def reward(self, reward):
        reward *= 2


class Summed(gym.RewardWrapper):
    def reward(self, reward):
        with open("steps.txt", "a") as file:
            file.write(".")
        return np.sum(reward)


class Cut(gym.ObservationWrapper):
    def observation(self, observation):
        return observation[:2]


def test_a_fault_of_an_agents_wrapper_is_placed_there():
    with pytest.raises(
        UserError, match=r"agents\.ppo: on mine: Forgetful.step, around Plain, returned the reward None"
    ):
        precheck("Plain", {"wrappers": ["test_precheck.Forgetful"]})


def test_what_wrappers_fix_or_sb3_takes_passes_in_a_few_steps():
    assert precheck("Plain", kwargs={"fault": "two"}, wrappers=["test_precheck.Summed"]) == []
    # The env check, a small rollout, and twice nine episodes to see that it follows its seed.
    assert len(Path("steps.txt").read_text()) == 3 + 8 + 2 * (3 + 8 * 2)
    assert precheck("Plain", {"wrappers": ["test_precheck.Cut"]}, kwargs={"fault": "long"}) == []
    assert precheck("Plain", kwargs={"fault": "batch"}) == []


class Strict(Plain):
    def action_masks(self):
        return np.arange(3) == self.time % 3

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


def test_only_legal_actions_are_tried():
    assert precheck("Strict", {"algo": "maskable_ppo", "engine": "sb3"}) == []


class Noisy(Plain):
    def reset(self, *, seed=None, options=None):
        global GENERATOR
        if self.fault == "rebound":
            GENERATOR = np.random.default_rng(seed)
        if self.fault == "reseeded":
            np.random.seed(seed)
            random.seed(seed)
        self.episodes = getattr(self, "episodes", 0) + 1
        return super().reset(seed=seed)

    def observe(self):
        noise = {
            "unseeded": os.urandom(1)[0] % 2,
            "reseeded": np.random.random() + random.random(),
            "levels": self.episodes % 2,
        }
        return np.float32([self.time, noise.get(self.fault, GENERATOR.random())])


class Junction(Noisy):
    """Keeps its time where all copies see it."""

    time = property(lambda self: WORLD["time"], lambda self, value: WORLD.update(time=value))


class Hidden(Junction):
    def observe(self):
        return np.zeros(2, np.float32)


@pytest.mark.parametrize("noise", ["module", "rebound", "reseeded", "unseeded", "levels"])
def test_a_shared_world_is_told_from_noise(noise):
    assert len(precheck("Noisy", kwargs={"fault": noise})) == (noise not in ("module", "levels"))
    with pytest.raises(UserError, match=r"Set `own_process: true` in envs\.mine"):
        precheck("Junction", kwargs={"fault": noise})


def test_a_shared_world_is_found_by_the_episodes_end_and_only_where_copies_meet():
    with pytest.raises(UserError, match="share a world"):
        precheck("Hidden")
    with pytest.raises(UserError, match=r"copies of test_precheck\.Hidden in one process"):
        precheck("Plain", tests={"other": {"entry_point": "test_precheck.Hidden"}})
    assert precheck("Hidden", {"vec_env": "subprocess", "evaluation": {"n_envs": 1}}) == []


def test_without_the_precheck_the_job_refuses_a_shared_world():
    with pytest.raises(UserError, match=r"Set `own_process: true` in envs\.mine"):
        carry_out(plan_of("Hidden"))
    assert not list(Path("results").rglob("result.json"))


# Box2D crashes if this warning of its import is made an error.
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "Taxi-v4", "LunarLander-v3"])
def test_stock_envs_pass(env):
    assert precheck(env) == []


class Single(Plain):
    """Starts once in a process."""

    started = False

    def __init__(self):
        if Single.started:
            raise RuntimeError("the connection is already active")
        Single.started = True
        super().__init__()


def test_a_simulator_that_starts_once_needs_own_process(monkeypatch):
    monkeypatch.setattr(Single, "started", False)
    with pytest.raises(UserError, match=re.compile("set `own_process: true`.*already active", re.DOTALL)):
        precheck("Single")
    monkeypatch.setattr(Single, "started", False)
    assert precheck("Single", own_process=True) == []


def test_a_warning_is_repeated_until_the_runs_have_trained_and_then_is_in_the_report(tried):
    plan = plan_of("Noisy", kwargs={"fault": "unseeded"})
    [warning] = planning.precheck(plan)
    assert warning == unseeded_warning("mine")
    before = files_of("results")
    assert planning.precheck(plan) == [warning]
    assert (len(tried), files_of("results")) == (1, before)
    carry_out(plan)
    assert planning.precheck(plan) == []
    assert f"ppo on mine, seed 0: {warning}" in load_findings(plan.layout).warnings


def test_callbacks_are_built_with_a_seed_of_the_config(tried):
    saver = {"stable_baselines3.common.callbacks.CheckpointCallback": {"save_freq": 1, "save_path": "{seed}"}}
    assert precheck("Plain", {"seeds": [7, 8], "callbacks": [saver]}) == []
    assert [check.spec.seed for check in tried] == [7]
    with pytest.raises(UserError, match=r"agents\.ppo: on mine: callbacks: test_precheck.Plain must be a subclass"):
        precheck("Plain", {"callbacks": ["test_precheck.Plain"]})


class Mission(Plain):
    observation_space = gym.spaces.Dict(position=Plain.observation_space, mission=gym.spaces.Text(9))

    def observe(self):
        return {"position": super().observe(), "mission": "go"}

    def step(self, action):
        return self.observe(), 1.0, False, False, {}


def test_a_space_that_sb3_cannot_take_is_named():
    with pytest.raises(UserError, match=r"envs\.mine: observation_space\['mission'\] is a Text.*Add a wrapper"):
        precheck("Mission")
    with pytest.raises(UserError, match=r"observation_space is a Tuple"):
        precheck("Blackjack-v1")
    filtered = [{"gymnasium.wrappers.FilterObservation": {"filter_keys": ["position"]}}]
    assert precheck("Mission", {"wrappers": filtered, "policy": "MultiInputPolicy"}) == []


class Rounded(Plain):
    observation_space = gym.spaces.Box(-1, 1, (2,), np.int32)

    def observe(self):
        return np.float32([0, 0.9])


@pytest.mark.parametrize("wrappers", [[], ["gymnasium.wrappers.FlattenObservation"]])
def test_an_observation_that_its_dtype_cannot_hold_is_refused(wrappers):
    with pytest.raises(UserError, match=r"envs\.mine: Rounded.* 0\.9 in observation\[1\]\. That does not fit int32"):
        precheck("Rounded", wrappers=wrappers)


class Unfinished(PPO):
    def train(self):
        self.policy.auxiliary_head.train()


class Chunked(PPO):
    def train(self):
        self.rollout_buffer.rewards.reshape(-1, 16)
        super().train()


class AddsHead(BaseCallback):
    def _on_training_start(self):
        Path("started").touch()
        self.model.policy.auxiliary_head = self.model.policy.value_net

    def _on_step(self):
        return True


def test_a_failure_in_the_first_update_is_found():
    with pytest.raises(UserError, match=r"(?s)agents\.ppo: on mine: your code failed.*auxiliary_head"):
        precheck("Plain", {"algo": "test_precheck.Unfinished", "engine": "sb3"})
    needs_a_closure = {"policy_kwargs": {"optimizer_class": {"import": "torch.optim.LBFGS"}}}
    with pytest.raises(UserError, match=r"agents\.ppo: on mine: fails in its first steps and update"):
        precheck("Plain", {"algo": "dqn", "engine": "sb3", "params": needs_a_closure})


def test_neither_smaller_settings_nor_missing_callbacks_refuse_an_agent():
    assert precheck("Plain", {"algo": "test_precheck.Chunked", "engine": "sb3"}) == []
    agent = {"algo": "test_precheck.Unfinished", "engine": "sb3", "callbacks": ["test_precheck.AddsHead"]}
    assert precheck("Plain", agent) == []
    assert not Path("started").exists()
