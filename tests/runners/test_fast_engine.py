"""The fast engine against SB3 itself."""

import re
import subprocess
import sys
from collections import Counter
from copy import deepcopy
from itertools import pairwise, permutations
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3 import SAC, HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.utils import LinearSchedule, obs_as_tensor

from both_engines import (
    CHOICES,
    FAST_CLASSES,
    Random,
    assert_same_training,
    both_models,
    box,
    noise_as_in_sb3,  # noqa: F401
)
from helpers import OFF_POLICY, ON_POLICY, planned, points_of, train
from seedbed.config.engines import check_device, why_not_covered
from seedbed.errors import UserError
from seedbed.runners.sb3.fast.batch import permutation
from seedbed.runners.sb3.fast.coverage import uncovered_setting
from seedbed.runners.sb3.fast.features import Features, each_array
from seedbed.runners.sb3.fast.mlp import Mlp
from seedbed.runners.sb3.fast.normalising import step_function
from seedbed.runners.sb3.fast.replay import random_indices
from seedbed.runners.sb3.smoke_test.agent_check import check_agent
from seedbed.runners.sb3.training.hooks import StepHook


class OwnExtractor(FlattenExtractor):
    pass


class Seen(BaseCallback):
    """Keeps each step's values before any bootstrapping."""

    def _on_rollout_start(self):
        self.steps = []

    def _on_step(self):
        keys = ("obs_tensor", "actions", "action_masks", "rewards", "dones", "infos", "values", "log_probs")
        self.steps.append(deepcopy({key: self.locals[key] for key in keys}))
        return True


WIDTHS = st.lists(st.integers(1, 12), max_size=3)
ACTIVATIONS = st.sampled_from([torch.nn.Tanh, torch.nn.ReLU])
FLAT_DICT = gym.spaces.Dict(b=gym.spaces.Discrete(3), a=box(2), c=gym.spaces.MultiDiscrete([2, 3]))
OBSERVATIONS = st.sampled_from(
    [
        *(box(3), box(2, 2), gym.spaces.Box(-2, 2, (2,), np.float64), FLAT_DICT),
        *(gym.spaces.Discrete(5), gym.spaces.MultiDiscrete([3, 2]), gym.spaces.MultiBinary(3)),
    ]
)
BOXES = [box(1), gym.spaces.Box(-0.5, 2, (3,))]
OPTIMIZERS = st.sampled_from(
    [
        {},
        {"optimizer_kwargs": {"weight_decay": 0.1, "eps": 1e-5}},
        {
            "optimizer_class": torch.optim.AdamW,
            "optimizer_kwargs": {"weight_decay": 0.5, "betas": (0.5, 0.9), "eps": 1e-5},
        },
        {"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": {"weight_decay": 0.1, "eps": 1e-4}},
    ]
)
SHARED = {
    "n_steps": st.sampled_from([8, 13]),
    "gamma": st.sampled_from([0.9, 1.0]),
    "gae_lambda": st.sampled_from([0.8, 1.0]),
    "ent_coef": st.sampled_from([0.0, 0.05]),
    "vf_coef": st.sampled_from([0.25, 1.0]),
    "max_grad_norm": st.sampled_from([0.1, 100.0]),
    "normalize_advantage": st.booleans(),
    "learning_rate": st.sampled_from([1e-3, LinearSchedule(1e-2, 0, 1)]),
    "policy_kwargs": st.fixed_dictionaries(
        {
            "net_arch": WIDTHS | st.fixed_dictionaries({"pi": WIDTHS, "vf": WIDTHS}),
            "activation_fn": ACTIVATIONS,
            "ortho_init": st.booleans(),
        }
    ),
}
PROXIMAL = {
    "batch_size": st.sampled_from([4, 6, 64]),
    "n_epochs": st.integers(1, 3),
    "clip_range": st.sampled_from([0.02, LinearSchedule(0.3, 0, 1)]),
    "clip_range_vf": st.sampled_from([None, 0.03]),
    "target_kl": st.sampled_from([None, 1e-3]),
}
OWN = {
    "ppo": PROXIMAL,
    "a2c": {"use_rms_prop": st.booleans()},
    # Its own class gives NaN for a minibatch of one sample.
    "maskable_ppo": PROXIMAL | {"n_steps": st.sampled_from([8, 14])},
}
GSDE = st.fixed_dictionaries({"use_expln": st.booleans(), "log_std_init": st.sampled_from([-2.0, 0.1])})


def examples(count):
    return settings(max_examples=count, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize(("algo", "count"), [("ppo", 70), ("a2c", 40), ("maskable_ppo", 25)])
def test_an_on_policy_update_matches_sb3s(algo, count):
    examples(count)(given(data=st.data())(lambda data: _compare_on_policy(algo, data)))()


def _compare_on_policy(algo, data):
    params = data.draw(st.fixed_dictionaries(SHARED | OWN[algo]))
    params["policy_kwargs"] |= data.draw(OPTIMIZERS)
    others = [gym.spaces.MultiBinary(2)] if algo == "maskable_ppo" else BOXES
    spaces = data.draw(OBSERVATIONS), data.draw(st.sampled_from(CHOICES + others))
    if spaces[1] in BOXES and data.draw(st.booleans()):
        params |= {"use_sde": True, "sde_sample_freq": data.draw(st.sampled_from([-1, 3]))}
        params["policy_kwargs"] |= data.draw(GSDE) | {"full_std": data.draw(st.booleans())}
        if data.draw(st.booleans()):
            # Near 1, float32 tells too little of what went into the tanh.
            params["policy_kwargs"] |= {"squash_output": True, "log_std_init": -2.0}
    seed = data.draw(st.integers(0, 99))
    plain, fast = both_models(algo, spaces, params, data.draw(st.integers(1, 3)), data.draw(st.booleans()), seed)
    _, seen = fast._setup_learn(1000, Seen())
    count = len(list(plain.policy.parameters()))
    some_frozen = st.sets(st.integers(0, count - 1), max_size=count - 1)
    for _ in range(2):  # The second update starts from an optimiser with a past.
        frozen = data.draw(st.just(set()) | some_frozen)
        for model in (plain, fast):
            model._current_progress_remaining = 0.7
            for index, parameter in enumerate(model.policy.parameters()):
                parameter.requires_grad = index not in frozen
        fast.collect_rollouts(fast.env, seen, fast.rollout_buffer, fast.n_steps, use_masking=algo == "maskable_ppo")
        _fill_as_sb3_would(plain, fast, seen.steps)
        for name in ("values", "log_probs", "rewards", "advantages", "returns"):
            np.testing.assert_allclose(
                getattr(fast.rollout_buffer, name), getattr(plain.rollout_buffer, name), 1e-4, 1e-4, err_msg=name
            )
        for model in (plain, fast):
            np.random.seed(seed)
            model.train()
        # An early stop leaves the two with the gradients of different batches.
        assert_same_training(plain, fast, with_gradients=params.get("target_kl") is None)


def _fill_as_sb3_would(plain, fast, steps):
    policy = plain.policy
    plain.rollout_buffer.reset()
    with torch.no_grad():
        for index, step in enumerate(steps):
            masks = {"action_masks": step["action_masks"]} if step["action_masks"] is not None else {}
            values, log_probs, _ = policy.evaluate_actions(step["obs_tensor"], torch.tensor(step["actions"]), **masks)
            np.testing.assert_allclose(step["values"], values, 1e-4, 1e-4)
            np.testing.assert_allclose(step["log_probs"], log_probs, 1e-4, 1e-4)
            for env, info in enumerate(step["infos"]):
                if info["TimeLimit.truncated"]:
                    last_value = policy.predict_values(policy.obs_to_tensor(info["terminal_observation"])[0])
                    step["rewards"][env] += plain.gamma * last_value.item()
            starts = steps[index - 1]["dones"] if index else fast.rollout_buffer.episode_starts[0]
            observations = each_array(torch.Tensor.numpy, step["obs_tensor"])
            plain.rollout_buffer.add(observations, step["actions"], step["rewards"], starts, values, log_probs, **masks)
        last = policy.predict_values(obs_as_tensor(fast._last_obs, "cpu"))
    plain.rollout_buffer.compute_returns_and_advantage(last, fast._last_episode_starts)


@pytest.mark.parametrize(
    ("algo", "actions", "params"),
    [
        ("a2c", gym.spaces.Discrete(3), {}),
        ("a2c", gym.spaces.MultiDiscrete([3, 2]), {}),
        ("maskable_ppo", gym.spaces.MultiDiscrete([3, 2]), {"n_epochs": 1}),
        ("a2c", box(2), {"policy_kwargs": {"log_std_init": -1}}),
    ],
)
def test_actions_are_drawn_from_the_policys_distribution(algo, actions, params):
    masks = {"action_masks": np.array([True, False, True, True, True])} if algo == "maskable_ppo" else {}
    env = make_vec_env(lambda: Random(gym.spaces.Discrete(1), actions, masks.get("action_masks")), 4)
    model = FAST_CLASSES[algo]("MlpPolicy", env, n_steps=2000, learning_rate=0, seed=0, **params)
    model.policy.action_net.bias.data += torch.linspace(-1, 1, model.policy.action_net.out_features)
    drawn = model.learn(1).rollout_buffer.actions.reshape(8000, -1)
    wanted = model.policy.get_distribution(torch.zeros(1), **masks)
    if isinstance(actions, gym.spaces.Box):
        moments = torch.cat([wanted.distribution.mean, wanted.distribution.stddev]).detach()
        np.testing.assert_allclose([drawn.mean(0), drawn.std(0)], moments, atol=0.02)
        return
    choices, counts = np.unique(drawn, axis=0, return_counts=True)
    probs = [wanted.log_prob(torch.tensor(choice[None]).squeeze(-1)).exp().item() for choice in choices]
    assert sum(probs) == pytest.approx(1)
    np.testing.assert_allclose(counts / 8000, probs, atol=0.02)


@pytest.mark.parametrize("n_envs", [1, 3])
def test_gsde_explores_with_sb3s_own_noise(n_envs):
    params = {"use_sde": True, "sde_sample_freq": 3, "n_steps": 8, "policy_kwargs": {"squash_output": n_envs > 1}}
    plain, fast = (model.learn(1) for model in both_models("a2c", (box(3), BOXES[1]), params, n_envs))
    drawn = fast.rollout_buffer.swap_and_flatten(fast.rollout_buffer.actions)
    np.testing.assert_allclose(drawn, plain.rollout_buffer.actions, 1e-4, 1e-5)


OFF_POLICY_SHARED = {
    "learning_starts": st.just(12),
    "buffer_size": st.sampled_from([15, 100]),
    "batch_size": st.sampled_from([1, 7, 16]),
    "train_freq": st.sampled_from([1, 3]),
    "gradient_steps": st.sampled_from([1, 3]),
    "gamma": st.sampled_from([0.9, 1.0]),
    "tau": st.sampled_from([0.05, 1.0]),
    "learning_rate": st.sampled_from([1e-3, LinearSchedule(3e-3, 0, 1)]),
    "policy_kwargs": st.fixed_dictionaries(
        # After a wide layer, the backward pass skips the units that are off.
        {"net_arch": WIDTHS | st.just([130, 20]), "activation_fn": ACTIVATIONS}
    ),
}
SOFT = {"ent_coef": st.sampled_from(["auto", "auto_0.1", 0.2]), "target_update_interval": st.integers(1, 2)}
OFF_POLICY_OWN = {
    "dqn": {"target_update_interval": st.sampled_from([4, 99]), "max_grad_norm": st.sampled_from([0.05, 10])},
    "sac": SOFT,
    "tqc": SOFT | {"top_quantiles_to_drop_per_net": st.integers(0, 2)},
    "td3": {"policy_delay": st.integers(1, 3), "target_noise_clip": st.sampled_from([0.1, 2.0])},
    "ddpg": {},
}


@pytest.mark.parametrize(("algo", "count"), [("dqn", 30), ("sac", 40), ("tqc", 20), ("td3", 20), ("ddpg", 6)])
def test_off_policy_training_matches_sb3s(algo, count):
    examples(count)(given(data=st.data())(lambda data: _compare_off_policy(algo, data)))()


def _compare_off_policy(algo, data):
    """Both draw the same random numbers, so whole runs can be compared: acting, storing, sampling and updating."""
    params = data.draw(st.fixed_dictionaries(OFF_POLICY_SHARED | OFF_POLICY_OWN[algo]))
    policy = params["policy_kwargs"]
    # With an epsilon of 1e-8, Adam would take a whole step on a gradient that is only rounding.
    policy |= data.draw(OPTIMIZERS) or {"optimizer_kwargs": {"eps": 1e-5}}
    spaces = data.draw(OBSERVATIONS), CHOICES[0] if algo == "dqn" else data.draw(st.sampled_from(BOXES))
    n_envs = data.draw(st.integers(1, 2))
    if spaces[0] is not FLAT_DICT:
        compact = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
        params |= data.draw(st.sampled_from([{}, {}, {"n_steps": 3}, compact]))
    if algo != "dqn":
        policy["n_critics"] = data.draw(st.integers(1, 3))
        if data.draw(st.booleans()):
            params["action_noise"] = OrnsteinUhlenbeckActionNoise(*np.full((2, *spaces[1].shape), 0.3))
    if algo == "tqc":
        policy["n_quantiles"] = data.draw(st.sampled_from([3, 25]))
    if algo in ("sac", "tqc") and data.draw(st.booleans()):
        params |= {"use_sde": True, "sde_sample_freq": data.draw(st.sampled_from([-1, 2]))}
        policy |= data.draw(GSDE) | {"clip_mean": data.draw(st.sampled_from([0.0, 0.2]))}
    # SB3 cannot store a Discrete observation from behind a VecNormalize.
    normalised = data.draw(st.booleans()) and not isinstance(spaces[0], gym.spaces.Discrete)
    models = both_models(algo, spaces, params, n_envs, normalised, data.draw(st.integers(0, 99)))
    # With the trainer's own callback alone, the engine takes a shorter way.
    callback = StepHook(Mock()) if data.draw(st.booleans()) else None
    plain, fast = (model.learn(12 + 6 * n_envs, callback, log_interval=None) for model in models)
    assert fast.networks() is not None and fast._n_updates == plain._n_updates >= 2
    assert_same_training(plain, fast)


@pytest.mark.parametrize(
    ("algo", "params", "reason"),
    [
        ("sac", {"policy_kwargs": {"optimizer_kwargs": {"amsgrad": True}}}, "the optimiser's amsgrad"),
        ("td3", {"policy_kwargs": {"activation_fn": torch.nn.GELU}}, "activations other than Tanh and ReLU"),
        ("dqn", {"policy_kwargs": {"optimizer_class": torch.optim.SGD}}, "the optimiser SGD"),
        ("dqn", {"policy_kwargs": {"features_extractor_class": OwnExtractor}}, "a features extractor"),
    ],
)
def test_sb3_trains_the_off_policy_agents_that_the_kernels_do_not_cover(algo, params, reason):
    params = OFF_POLICY | {"policy_kwargs": params["policy_kwargs"] | {"net_arch": [8]}}
    models = both_models(algo, (box(4), CHOICES[0] if algo == "dqn" else box(2)), params)
    plain, fast = (model.learn(80, log_interval=None) for model in models)
    assert uncovered_setting(plain) == uncovered_setting(fast) == reason and fast._n_updates == 5
    assert_same_training(plain, fast)


def test_a_minibatch_draws_each_stored_step_equally_often():
    np.random.seed(0)
    np.testing.assert_allclose(np.bincount(random_indices(5, 50_000)), np.full(5, 10_000), rtol=0.03)


def test_hindsight_replay_feeds_the_kernels():
    def trained(kind):
        env = BitFlippingEnv(4, continuous=True, max_steps=4)
        params = deepcopy(OFF_POLICY) | {"replay_buffer_class": HerReplayBuffer}
        return kind("MultiInputPolicy", env, seed=0, **params).learn(80, log_interval=None)

    plain, fast = trained(SAC), trained(FAST_CLASSES["sac"])
    assert fast.networks() is not None
    torch.testing.assert_close(fast.policy.state_dict(), plain.policy.state_dict(), rtol=1e-4, atol=1e-5)


@examples(60)
@given(data=st.data(), algo=st.sampled_from(list(FAST_CLASSES)), count=st.sampled_from([None, 1, 7]))
def test_predict_gives_the_actions_of_sb3s_policy(data, algo, count):
    kinds = {"ppo": CHOICES + BOXES, "a2c": CHOICES + BOXES, "maskable_ppo": CHOICES, "dqn": CHOICES[:1]}
    seen, actions = data.draw(OBSERVATIONS), data.draw(st.sampled_from(kinds.get(algo, BOXES)))
    params = {"policy_kwargs": {"net_arch": data.draw(WIDTHS), "activation_fn": data.draw(ACTIVATIONS)}}
    _, model = both_models(algo, (seen, actions), params | ({} if algo in OWN else {"buffer_size": 10}), count or 1)
    with torch.no_grad():
        for parameter in model.policy.parameters():
            parameter += torch.randn_like(parameter)
    observations = model.env.reset()
    masks = {"action_masks": get_action_masks(model.env)} if algo == "maskable_ppo" else {}
    if count is None:
        observations = each_array(lambda array: array[0], observations)
    ours, theirs = (each.predict(observations, deterministic=True, **masks)[0] for each in (model, model.policy))
    np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize("samples", [1, 5, 16, 64, 100, 150, 256, 333])
@pytest.mark.parametrize("activation", [torch.nn.Tanh, torch.nn.ReLU])
@pytest.mark.parametrize("widths", [[3, 64, 64, 2], [17, 33, 7, 1], [9, 130, 129, 5], [513, 20, 14, 13]])
def test_an_mlps_passes_match_torchs_for_whole_tiles_and_parts_of_them(widths, activation, samples):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(*sizes) for sizes in pairwise(widths)]
    network = torch.nn.Sequential(layers[0], activation(), layers[1], activation(), layers[2])
    inputs, output_grad = torch.randn(widths[0], samples), torch.randn(widths[-1], samples)
    outputs = network(inputs.T).T
    outputs.backward(output_grad)

    weights = torch.nn.utils.parameters_to_vector(network.parameters()).detach().numpy()
    grads = np.full_like(weights, np.nan)
    mlp = Mlp(widths, activation is torch.nn.Tanh, weights, grads)
    np.testing.assert_allclose(mlp.forward(inputs.numpy()), outputs.detach(), 1e-4, 1e-5)
    mlp.backward(output_grad.numpy())
    np.testing.assert_allclose(grads, torch.cat([each.grad.ravel() for each in network.parameters()]), 1e-4, 1e-4)


def test_every_order_of_the_samples_is_equally_likely():
    np.random.seed(0)
    counts = Counter(tuple(permutation(4)) for _ in range(12_000))
    assert set(counts) == set(permutations(range(4)))
    np.testing.assert_allclose(list(counts.values()), 500, atol=80)


@pytest.mark.parametrize("actions", [CHOICES[0], box(2)])
@pytest.mark.parametrize("count", [1, 3])
def test_predict_takes_observations_that_cannot_be_written_to(actions, count):
    _, model = both_models("a2c", (box(3), actions), {}, count)
    observations = model.env.reset()
    wanted, _ = model.predict(observations, deterministic=True)
    observations.setflags(write=False)
    np.testing.assert_array_equal(model.predict(observations, deterministic=True)[0], wanted)


def test_the_tanh_is_exact_to_float32_and_lets_nan_through():
    inputs = np.array([[*np.linspace(-12, 12, 100_001), 1e-20, np.inf, np.nan]], np.float32)
    identity = Mlp([1, 1, 1], True, np.array([1, 0, 1, 0], np.float32), np.zeros(4, np.float32))
    # The outputs come in memory that may hold anything.
    outputs = identity.forward(inputs, np.full_like(inputs, np.nan))
    np.testing.assert_allclose(outputs, np.tanh(inputs.astype(float)), rtol=5e-7)


def test_the_relu_lets_nan_through():
    inputs = np.tile(np.float32([[-np.inf, -2, 0, 3, np.inf, np.nan]]), 20)
    identity = Mlp([1, 1, 1], False, np.array([1, 0, 1, 0], np.float32), np.zeros(4, np.float32))
    np.testing.assert_array_equal(identity.forward(inputs), np.tile([[0, 0, 0, 3, np.inf, np.nan]], 20))


@pytest.mark.parametrize("observations", [box(2, 2), gym.spaces.Box(-9, 9, (3,), np.float64), FLAT_DICT])
@pytest.mark.parametrize(("n_envs", "training", "is_watched"), [(1, True, False), (3, True, True), (2, False, False)])
def test_normalising_matches_sb3s(observations, n_envs, training, is_watched):
    plain, fast = (model.env for model in both_models("a2c", (observations, box(1)), {}, n_envs, normalised=True))
    for env in (plain, fast):
        env.reset()
        env.training = training
    step = step_function(fast, is_watched)
    for _ in range(40):
        actions = np.zeros((n_envs, 1), np.float32)
        found = [plain.step(actions), step(actions)]
        ends = [[info.get("terminal_observation", 0) for info in infos] for *_, infos in found]
        torch.testing.assert_close([*found[1][:3], ends[1]], [*found[0][:3], ends[0]])
    assert type(fast.ret_rms.var) is type(plain.ret_rms.var)
    torch.testing.assert_close(
        *([vars(env.ret_rms)["count"], float(env.ret_rms.var), env.returns] for env in (fast, plain))
    )


def test_a_discrete_observation_outside_its_space_is_an_error():
    with pytest.raises(ValueError, match="not in its observation space"):
        Features(gym.spaces.MultiDiscrete([2, 3])).columns(np.array([[1, 2], [2, 0]]), 2)


def test_the_tags_are_sb3s_and_plain_sb3_loads_the_model_without_seedbed():
    agent = {"algo": "ppo", "params": ON_POLICY | {"learning_rate": "lin_1e-3", "clip_range_vf": 0.2}}
    fast, plain = (train(planned(agent | {"engine": engine}, "Pendulum-v1", steps=256)) for engine in ("fast", "sb3"))
    assert sorted(points_of(fast).tags) == sorted(points_of(plain).tags)
    script = (
        "import sys; sys.modules['seedbed'] = None; import gymnasium; from stable_baselines3 import PPO;"
        "model = PPO.load(sys.argv[1], gymnasium.make('Pendulum-v1')).learn(16);"
        "print(int(next(iter(model.policy.optimizer.state.values()))['step']))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, fast.folder / "model.zip"], text=True) == "34\n"


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"policy_kwargs": {"activation_fn": "GELU"}}, "activations"),
        ({"policy_kwargs": {"optimizer_class": "RMSpropTFLike"}}, "RMSpropTFLike"),
        ({"policy_kwargs": {"optimizer_kwargs": {"amsgrad": True}}}, "amsgrad"),
        ({"policy_kwargs": {"features_extractor_class": "my_code.TinyExtractor"}}, "features extractor"),
    ],
)
def test_what_is_not_covered_is_refused(params, reason):
    with pytest.raises(UserError, match=f"does not cover .*{reason}"):
        check_agent(planned({"algo": "ppo", "engine": "fast", "params": params}, "Pendulum-v1").spec, [])


def test_the_registry_says_what_an_engine_covers():
    assert {"trpo", "ppo", "tqc", "sb3"} <= set(re.findall(r"\w+", why_not_covered("fast", "trpo")))
    assert why_not_covered("fast", "sac") is None and why_not_covered("sb3", "tqc") is None
    check_device("fast", "sac", "cuda")
    check_device("sb3", "ppo", "cuda")
    with pytest.raises(UserError, match="engine: fast runs a2c on the CPU"):
        check_device("fast", "a2c", "cuda")


def test_a_policy_that_has_diverged_plays_no_further_rollout_on_several_envs():
    params = {"n_steps": 32, "batch_size": 64, "learning_rate": 1e38}
    agent = {"algo": "ppo", "engine": "fast", "n_envs": 8, "params": params}
    # An evaluation would find the NaN too.
    run = train(planned(agent, "CartPole-v1", steps=2048, evaluation={"every": 0}))
    assert (run.result().stop_reason, run.result().steps) == ("diverged", 256)
