"""Without callbacks, the fast engine has kernels for whole rollouts and updates. They change no bit of a run."""

import weakref
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from both_engines import CHOICES, FAST_CLASSES, Random, box
from seedbed.runners.sb3.fast.compiled_rollouts import CompiledRollouts
from seedbed.runners.sb3.fast.sac import _CompiledSteps
from seedbed.runners.sb3.training.hooks import StepHook

NARROW = gym.spaces.Box(-0.3, 0.7, (2,), np.float64)
WRAPPERS = {
    "none": lambda env: env,
    "normalised": lambda env: VecNormalize(env, clip_obs=1.2, clip_reward=1.5, gamma=0.9),
    "observations only": lambda env: VecNormalize(env, norm_reward=False),
    "rewards only": lambda env: VecNormalize(env, norm_obs=False),
    "frozen": lambda env: VecNormalize(env, training=False),
    "stacked": lambda env: VecFrameStack(VecNormalize(env), 2),
}


class Listener:
    """Keeps what an evaluation or the logs could read after each step."""

    def __init__(self, model, last_step=None):
        self.model, self.last_step, self.seen = model, last_step, []

    def begin(self):
        pass

    def after_step(self, infos, dones):
        statistics = self.model.get_vec_normalize_env()
        moments = [vars(getattr(statistics, name)) for name in ("obs_rms", "ret_rms") if name in dir(statistics)]
        actions = [env.unwrapped.action for env in self.model.env.unwrapped.envs]
        self.seen.append(deepcopy([self.model.num_timesteps, dones, moments, actions, [a.dtype for a in actions]]))
        return self.model.num_timesteps != self.last_step


class Remembering(Random):
    def step(self, action):
        self.action = action
        return super().step(action)


def trained(algo, spaces, n_envs, wrapper, params, is_watched, last_step=None):
    env = WRAPPERS[wrapper](make_vec_env(lambda: Remembering(*deepcopy(spaces)), n_envs))
    model = FAST_CLASSES[algo]("MlpPolicy", env, seed=0, **deepcopy(params))
    model.set_logger(Logger(None, []))
    hook = StepHook(Listener(model, last_step))
    hook.reads_only_outcomes = not is_watched
    model.learn(48 * n_envs, hook, log_interval=None)
    return {
        "seen": hook.listener.seen,
        "weights": [tensor.numpy() for tensor in model.policy.state_dict().values()],
        "logs": dict(model.logger.name_to_value),
        "episodes": [(episode["r"], episode["l"]) for episode in model.ep_info_buffer],
        "next": None if last_step else (model._last_obs, model._last_obs.dtype, model._last_episode_starts),
        "generators": (np.random.random(), torch.rand(1).item()),
    }


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of both kinds of kernel, so that no test holds the general code against itself."""
    counted = []
    for owner, name in [(CompiledRollouts, "play"), (_CompiledSteps, "take")]:
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments, method=method: counted.append(1) or method(*arguments))
    return counted


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(
    ("algo", "spaces", "n_envs"),
    [
        ("ppo", (box(3), CHOICES[0]), 1),
        ("a2c", (box(2, 2), CHOICES[1]), 3),
        ("ppo", (gym.spaces.Box(-2, 2, (2,), np.float64), NARROW), 2),
        ("a2c", (box(3), box(2, 2)), 1),
    ],
)
def test_a_compiled_rollout_has_the_general_loops_bits(algo, spaces, n_envs, wrapper, calls):
    params = {"n_steps": 16} | ({"batch_size": 8, "n_epochs": 2} if algo == "ppo" else {})
    general, compiled = (trained(algo, spaces, n_envs, wrapper, params, watched) for watched in (True, False))
    assert len(calls) == 3
    np.testing.assert_equal(compiled, general)


def test_a_compiled_rollout_stops_at_the_step_that_it_is_told_to(calls):
    arguments = "a2c", (box(3), CHOICES[0]), 2, "normalised", {"n_steps": 16}
    general, compiled = (trained(*arguments, watched, last_step=42) for watched in (True, False))
    assert len(calls) == 2
    assert compiled["seen"][-1][0] == 42
    np.testing.assert_equal(compiled, general)


def test_the_kernels_let_go_of_each_rollouts_arrays():
    env = VecNormalize(make_vec_env(lambda: Remembering(box(3), box(1))))
    model = FAST_CLASSES["a2c"]("MlpPolicy", env, seed=0)
    listener, rewards = Listener(model), []
    listener.after_step = lambda *_: rewards.append(weakref.ref(model.rollout_buffer.rewards)) or True
    model.learn(20, StepHook(listener))
    assert [each() is None for each in rewards] == [True] * 15 + [False] * 5


@pytest.mark.parametrize(
    ("params", "steps_in_one_kernel"),
    [
        ({}, 40),
        ({"gradient_steps": 3, "target_update_interval": 2, "learning_rate": LinearSchedule(1e-2, 0, 1)}, 120),
        ({"policy_kwargs": {"activation_fn": torch.nn.Tanh, "n_critics": 3, "net_arch": {"pi": [], "qf": [9]}}}, 40),
        ({"policy_kwargs": {"optimizer_class": torch.optim.AdamW, "net_arch": [7, 5]}, "target_entropy": -0.3}, 40),
        ({"policy_kwargs": {"optimizer_class": torch.optim.RMSprop, "net_arch": [8]}}, 0),
        ({"ent_coef": 0.2}, 0),
        ({"use_sde": True}, 0),
    ],
)
@pytest.mark.parametrize(("actions", "wrapper"), [(box(1), "none"), (NARROW, "normalised")])
def test_sacs_whole_step_has_the_bits_of_its_parts(params, steps_in_one_kernel, actions, wrapper, calls, monkeypatch):
    params = {"learning_starts": 8, "batch_size": 10, "buffer_size": 99, "policy_kwargs": {"net_arch": [8]}} | params
    compiled = trained("sac", (box(3), actions), 1, wrapper, params, is_watched=False)
    monkeypatch.setattr(_CompiledSteps, "covers", lambda _: False)
    general = trained("sac", (box(3), actions), 1, wrapper, params, is_watched=False)
    assert len(calls) == steps_in_one_kernel
    np.testing.assert_equal(compiled, general)


@pytest.mark.parametrize("space", [gym.spaces.Box(np.float32([-0.3, 2]), np.float32([0.7, 9.1])), NARROW, box(2, 2)])
def test_actions_are_unscaled_to_sb3s_bits(space):
    model = FAST_CLASSES["td3"]("MlpPolicy", Random(box(3), space), buffer_size=1, policy_kwargs={"net_arch": []})
    actions = np.random.default_rng(0).uniform(-1, 1, (50, *space.shape)).astype(np.float32)
    np.testing.assert_array_equal(model._unscaled(actions), model.policy.unscale_action(actions), strict=True)
