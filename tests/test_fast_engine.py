"""The fast engine against SB3 itself."""

import subprocess
import sys
from copy import deepcopy
from pkgutil import resolve_name

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import A2C, PPO, SAC, TD3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

from helpers import OFF_POLICY, ON_POLICY, outcome, planned, points_of, train
from seedbed.engines.registry import ENGINES, check_device, why_not_covered
from seedbed.errors import UserError
from seedbed.training.precheck import check_agent

FAST_CLASSES = {algo: resolve_name(implementation.class_path) for algo, implementation in ENGINES["fast"].items()}


class Random(gym.Env):
    """Random observations and rewards, with both ways for an episode to end."""

    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action, self.action_space.dtype))
        chance = self.np_random.random()
        return self.observation_space.sample(), self.np_random.normal(), chance < 0.1, chance > 0.9, {}


def box(*shape):
    return gym.spaces.Box(-1, 1, shape, np.float32)


class Seen(BaseCallback):
    """Keeps each step's values before any bootstrapping."""

    def _on_rollout_start(self):
        self.steps = []

    def _on_step(self):
        self.steps.append(
            {key: self.locals[key] for key in ("infos", "values", "log_probs")}
            | {"rewards": self.locals["rewards"].copy()}
        )
        return True


WIDTHS = st.lists(st.integers(1, 12), max_size=3)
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
            "activation_fn": st.sampled_from([torch.nn.Tanh, torch.nn.ReLU]),
            "log_std_init": st.sampled_from([0.0, -1.0]),
            "ortho_init": st.booleans(),
        }
    ),
}
OWN = {
    PPO: {
        "batch_size": st.sampled_from([4, 6, 64]),
        "n_epochs": st.integers(1, 3),
        "clip_range": st.sampled_from([0.02, LinearSchedule(0.3, 0, 1)]),
        "clip_range_vf": st.sampled_from([None, 0.03]),
        "target_kl": st.sampled_from([None, 1e-3]),
    },
    A2C: {"use_rms_prop": st.booleans()},
}


@pytest.mark.parametrize("plain_class", [PPO, A2C])
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_an_update_matches_sb3s(plain_class, data):
    params = data.draw(st.fixed_dictionaries(SHARED | OWN[plain_class]))
    spaces = (
        data.draw(st.sampled_from([box(3), box(2, 2), gym.spaces.Discrete(5)])),
        data.draw(st.sampled_from([gym.spaces.Discrete(4), box(1), box(3)])),
    )
    n_envs, seed, normalised = data.draw(st.integers(1, 3)), data.draw(st.integers(0, 99)), data.draw(st.booleans())

    def make(kind):
        env = make_vec_env(lambda: Random(*spaces), n_envs)
        env = VecNormalize(env, norm_obs=isinstance(spaces[0], gym.spaces.Box)) if normalised else env
        model = kind("MlpPolicy", env, seed=seed, **params | {"policy_kwargs": dict(params["policy_kwargs"])})
        model.set_logger(Logger(None, []))
        model._current_progress_remaining = 0.7
        return model

    plain, fast = make(plain_class), make(FAST_CLASSES[plain_class.__name__.lower()])
    _, seen = fast._setup_learn(1000, Seen())
    count = len(list(plain.policy.parameters()))
    some_frozen = st.sets(st.integers(0, count - 1), max_size=count - 1)
    for _ in range(2):  # The second update starts from an optimiser with a past.
        frozen = data.draw(st.just(set()) | some_frozen)
        for model in (plain, fast):
            for index, parameter in enumerate(model.policy.parameters()):
                parameter.requires_grad = index not in frozen
        fast.collect_rollouts(fast.env, seen, fast.rollout_buffer, fast.n_steps)
        _fill_as_sb3_would(plain, fast, seen.steps)
        for name in ("values", "log_probs", "rewards", "advantages", "returns"):
            np.testing.assert_allclose(
                getattr(fast.rollout_buffer, name), getattr(plain.rollout_buffer, name), 1e-4, 1e-4, err_msg=name
            )
        for model in (plain, fast):
            np.random.seed(seed)
            model.train()
        assert fast.logger.name_to_value == pytest.approx(
            dict(plain.logger.name_to_value), rel=1e-3, abs=1e-4, nan_ok=True
        )
        for (name, theirs), ours in zip(plain.policy.named_parameters(), fast.policy.parameters(), strict=True):
            np.testing.assert_allclose(ours.detach(), theirs.detach(), 1e-4, 2e-5, err_msg=name)
            their_steps = plain.policy.optimizer.state.get(theirs, {}).get("step", 0)
            assert fast.policy.optimizer.state[ours]["step"] == their_steps
            # An early stop leaves the two with the gradients of different batches.
            if params.get("target_kl") is None and theirs.requires_grad:
                np.testing.assert_allclose(fast.networks().grads[ours], theirs.grad, 1e-3, 2e-5, err_msg=name)


def _fill_as_sb3_would(plain, fast, steps):
    policy, ours = plain.policy, fast.rollout_buffer
    plain.rollout_buffer.reset()
    with torch.no_grad():
        for index, step in enumerate(steps):
            observations, actions = ours.observations[index], torch.as_tensor(ours.actions[index])
            discrete = isinstance(plain.action_space, gym.spaces.Discrete)
            values, log_probs, _ = policy.evaluate_actions(
                torch.as_tensor(observations), actions.long().flatten() if discrete else actions
            )
            np.testing.assert_allclose(step["values"], values, 1e-4, 1e-4)
            np.testing.assert_allclose(step["log_probs"], log_probs, 1e-4, 1e-4)
            for env, info in enumerate(step["infos"]):
                if info["TimeLimit.truncated"]:
                    step["rewards"][env] += (
                        plain.gamma
                        * policy.predict_values(policy.obs_to_tensor(info["terminal_observation"])[0]).item()
                    )
            plain.rollout_buffer.add(
                observations, ours.actions[index], step["rewards"], ours.episode_starts[index], values, log_probs
            )
        last = policy.predict_values(torch.as_tensor(fast._last_obs))
    plain.rollout_buffer.compute_returns_and_advantage(last, fast._last_episode_starts)


@pytest.mark.parametrize("actions", [gym.spaces.Discrete(3), box(2)])
def test_actions_are_drawn_from_the_policys_distribution(actions):
    env = make_vec_env(lambda: Random(gym.spaces.Discrete(1), actions), 4)
    model = FAST_CLASSES["a2c"](
        "MlpPolicy", env, n_steps=2000, learning_rate=0, seed=0, policy_kwargs={"log_std_init": -1}
    )
    model.policy.action_net.bias.data += torch.linspace(-1, 1, model.policy.action_net.out_features)
    drawn = model.learn(1).rollout_buffer.actions.reshape(8000, -1)
    wanted = model.policy.get_distribution(torch.zeros(1)).distribution
    if isinstance(actions, gym.spaces.Discrete):
        np.testing.assert_allclose(np.bincount(drawn[:, 0].astype(int)) / 8000, wanted.probs[0].detach(), atol=0.02)
    else:
        np.testing.assert_allclose(
            [drawn.mean(0), drawn.std(0)], torch.cat([wanted.mean, wanted.stddev]).detach(), atol=0.02
        )


@pytest.mark.parametrize(
    ("plain_class", "params", "policy"),
    [
        (SAC, {}, {}),
        (SAC, {"ent_coef": 0.2, "gradient_steps": 3, "target_update_interval": 2}, {"n_critics": 3}),
        (SAC, {"n_steps": 3}, {"net_arch": {"pi": [], "qf": [9, 7]}, "activation_fn": torch.nn.Tanh}),
        (
            SAC,
            {},
            {"optimizer_class": torch.optim.AdamW, "optimizer_kwargs": {"weight_decay": 0.5, "betas": (0.5, 0.9)}},
        ),
        (SAC, {}, {"optimizer_kwargs": {"amsgrad": True}}),
        (SAC, {"use_sde": True}, {"share_features_extractor": True}),
        (TD3, {}, {}),
    ],
)
def test_off_policy_training_matches_sb3s(plain_class, params, policy):
    def trained(kind):
        arguments = OFF_POLICY | params | {"policy_kwargs": {"net_arch": [16, 8]} | policy}
        return kind("MlpPolicy", Random(box(2, 2), box(3)), seed=0, **arguments).learn(120, log_interval=None)

    plain, fast = trained(plain_class), trained(FAST_CLASSES[plain_class.__name__.lower()])
    assert fast._n_updates == plain._n_updates >= 15
    assert fast.logger.name_to_value == pytest.approx(dict(plain.logger.name_to_value), rel=1e-3, abs=1e-5)
    torch.testing.assert_close(fast.policy.state_dict(), plain.policy.state_dict(), rtol=1e-4, atol=1e-5)


class Freezer(BaseCallback):
    """Freezes the parameters whose names have a prefix, from one call to another, and keeps their values at both."""

    def __init__(self, prefix, first, last):
        super().__init__()
        self.prefix, self.calls, self.values = prefix, (first, last), []

    def _on_step(self):
        if self.n_calls in self.calls:
            chosen = [each for name, each in self.model.policy.named_parameters() if name.startswith(self.prefix)]
            self.values.append(torch.nn.utils.parameters_to_vector(chosen).detach())
            for parameter in chosen:
                parameter.requires_grad = self.n_calls != self.calls[0]
        return True


@pytest.mark.parametrize(
    ("plain_class", "prefix"),
    [(SAC, "actor.latent_pi.0."), (SAC, "critic.qf0.0."), (SAC, "actor."), (TD3, "critic.qf1."), (TD3, "actor.")],
)
def test_off_policy_training_leaves_frozen_layers_as_sb3_does(plain_class, prefix):
    def trained(kind):
        freezer = Freezer(prefix, 70, 90)
        model = kind("MlpPolicy", Random(box(3), box(2)), seed=0, **deepcopy(OFF_POLICY)).learn(108, freezer)
        assert torch.equal(*freezer.values)
        return model.policy.state_dict()

    fast, plain = trained(FAST_CLASSES[plain_class.__name__.lower()]), trained(plain_class)
    torch.testing.assert_close(fast, plain, rtol=1e-4, atol=1e-5)


def test_a_run_resumes_exactly_while_a_layer_is_frozen_and_after_it_has_thawed():
    freezer = {"test_fast_engine.Freezer": {"prefix": "mlp_extractor.policy_net.", "first": 20, "last": 70}}
    run = planned({"algo": "ppo", "engine": "fast", "params": ON_POLICY, "callbacks": [freezer]}, steps=128)
    assert outcome(train(run, "resumed", kill_at=[40, 100])) == outcome(train(run))


def test_an_optimiser_without_the_frozen_layers_trains_the_rest_and_can_be_saved():
    model = FAST_CLASSES["ppo"]("MlpPolicy", Random(box(3), box(2)), seed=0, **deepcopy(ON_POLICY))
    policy = model.policy
    policy.mlp_extractor.requires_grad_(False)
    policy.optimizer = type(policy.optimizer)([each for each in policy.parameters() if each.requires_grad])
    before = deepcopy(policy.state_dict())
    model.learn(32).save("model.zip")
    unchanged = {name for name, value in policy.state_dict().items() if torch.equal(value, before[name])}
    assert unchanged == {name for name in before if name.startswith("mlp_extractor.")}


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    algo=st.sampled_from(["ppo", "sac"]),
    seen=st.sampled_from([box(3), box(2, 2), gym.spaces.Box(-9, 9, (5,), np.float64), gym.spaces.Box(0, 9, (2,), int)]),
    actions=st.sampled_from([gym.spaces.Discrete(4), box(1), gym.spaces.Box(-0.001, 2, (3,))]),
    widths=WIDTHS,
    activation=st.sampled_from([torch.nn.Tanh, torch.nn.ReLU]),
    count=st.sampled_from([None, 1, 7]),
    deterministic=st.booleans(),
)
def test_predict_gives_the_bits_of_sb3s_policy(algo, seen, actions, widths, activation, count, deterministic):
    actions = box(2) if algo == "sac" and isinstance(actions, gym.spaces.Discrete) else actions
    params = {"policy_kwargs": {"net_arch": widths, "activation_fn": activation}}
    model = FAST_CLASSES[algo]("MlpPolicy", Random(seen, actions), seed=0, **params | {"n_steps": 2})
    seen.seed(0)
    observations = seen.sample() if count is None else np.array([seen.sample() for _ in range(count)])
    found = []
    for predictor in (model, model.policy):
        torch.manual_seed(0)
        found.append(predictor.predict(observations, deterministic=deterministic)[0])
    np.testing.assert_array_equal(*found, strict=True)


@pytest.mark.parametrize(("algo", "params"), [("ppo", ON_POLICY), ("sac", OFF_POLICY)])
def test_training_follows_weights_that_a_callback_moves_in_memory(algo, params):
    class Mover(BaseCallback):
        def _on_rollout_start(self):
            weights = list(self.model.policy.parameters())
            torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(weights).detach(), weights)

        def _on_step(self):
            return True

    def trained(callback):
        model = FAST_CLASSES[algo]("MlpPolicy", Random(box(3), box(2)), seed=0, **deepcopy(params))
        return model.learn(96, callback).policy.state_dict()

    torch.testing.assert_close(trained(Mover()), trained(None))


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
        ({"use_sde": True}, "gSDE"),
        ({"policy_kwargs": {"activation_fn": "GELU"}}, "activations"),
        ({"policy_kwargs": {"optimizer_class": "RMSpropTFLike"}}, "RMSpropTFLike"),
        ({"policy_kwargs": {"optimizer_kwargs": {"weight_decay": 0.1}}}, "weight_decay"),
        ({"policy_kwargs": {"features_extractor_class": "my_code.TinyExtractor"}}, "features extractor"),
    ],
)
def test_what_is_not_covered_is_refused(params, reason):
    with pytest.raises(UserError, match=f"does not cover .*{reason}"):
        check_agent(planned({"algo": "ppo", "engine": "fast", "params": params}, "Pendulum-v1").spec, [])


def test_the_registry_says_what_an_engine_covers():
    assert why_not_covered("fast", "tqc") == "fast covers ppo, a2c, dqn, sac, td3, not tqc. Use sb3."
    assert why_not_covered("fast", "sac") is None and why_not_covered("sb3", "tqc") is None
    check_device("fast", "sac", "cuda")
    check_device("sb3", "ppo", "cuda")
    with pytest.raises(UserError, match="engine: fast runs PPO and A2C on the CPU"):
        check_device("fast", "a2c", "cuda")
