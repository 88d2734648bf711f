"""`team: {critic: state}`: the critic sees the state, and the actor does not."""

import pickle
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from both_engines import FAST_CLASSES, Random, assert_same_training, box, noise_as_in_sb3  # noqa: F401
from helpers import ON_POLICY, outcome, planned, train
from seedbed.errors import UserError
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.envs.teams.critic_state import OWN_KEY, STATE_KEY, space_with_state, with_state
from seedbed.runners.sb3.evaluation.evaluate import load_with_env
from seedbed.runners.sb3.fast.features import each_array
from seedbed.runners.sb3.model.agents import algorithm_class, build_model, plain_class
from seedbed.runners.sb3.model.state_critic import drop_state, state_critic_policy

# Its keys sort before and after the state's.
OWN_DICT = gym.spaces.Dict(a=box(2), z=box(1))
CASES = [
    ("ppo", box(3), box(2), {"batch_size": 12, "n_epochs": 2, "policy_kwargs": {"net_arch": {"pi": [5], "vf": []}}}),
    ("ppo", OWN_DICT, box(2), {"batch_size": 32, "n_epochs": 1, "use_sde": True}),
    ("a2c", OWN_DICT, gym.spaces.Discrete(3), {}),
    ("maskable_ppo", box(3), gym.spaces.Discrete(4), {"batch_size": 8, "n_epochs": 2}),
]


def model_of(kind, own, actions, params):
    """With normalised and stacked observations."""
    env = make_vec_env(lambda: Random(space_with_state(deepcopy(own), 4), deepcopy(actions)), 2)
    env = VecFrameStack(VecNormalize(env), 2)
    policy = state_critic_policy(kind, "MlpPolicy", {}, env.observation_space)
    model = kind(policy, env, n_steps=16, seed=0, **deepcopy(params))
    model.set_logger(Logger(None, []))
    return model


@torch.no_grad()
def values_of(model, observations):
    """As the model's engine computes them."""
    if hasattr(model, "networks"):
        return model.networks().critic.forward(model.features.columns(observations, len(observations[STATE_KEY])))[0]
    return model.policy.predict_values(model.policy.obs_to_tensor(observations)[0]).numpy().ravel()


def drawn_actions(model, observations):
    np.random.seed(0)
    torch.manual_seed(0)
    return model.predict(observations)[0]


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.parametrize(("algo", "own", "actions", "params"), CASES)
def test_the_fast_engine_trains_as_sb3_does(algo, own, actions, params):
    plain, fast = (model_of(kind, own, actions, params) for kind in (plain_class(algo), FAST_CLASSES[algo]))
    _, callback = fast._setup_learn(100, None)
    fast.collect_rollouts(fast.env, callback, fast.rollout_buffer, 16, use_masking=algo == "maskable_ppo")
    assert fast.networks() is not None

    buffer = plain.rollout_buffer = deepcopy(fast.rollout_buffer)
    [samples] = deepcopy(buffer).get()
    masks = {"action_masks": samples.action_masks} if algo == "maskable_ppo" else {}
    taken = samples.actions if isinstance(actions, gym.spaces.Box) else samples.actions.ravel()
    with torch.no_grad():
        values, log_probs, _ = plain.policy.evaluate_actions(samples.observations, taken, **masks)
    np.testing.assert_allclose(samples.old_values, values.ravel(), 1e-4, 1e-4)
    np.testing.assert_allclose(samples.old_log_prob, log_probs, 1e-4, 1e-4)

    for model in (plain, fast):
        np.random.seed(0)
        model.train()
    assert_same_training(plain, fast)


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.parametrize("engine", ["sb3", "fast"])
@pytest.mark.parametrize(("algo", "own", "actions", "params"), CASES)
def test_only_the_critic_changes_with_the_state(engine, algo, own, actions, params):
    model = model_of(FAST_CLASSES[algo] if engine == "fast" else plain_class(algo), own, actions, params).learn(32)
    model.policy.action_net.weight.data *= 300  # So that the observation decides the action.
    seen = each_array(lambda array: array.reshape(32, -1), model.rollout_buffer.observations)
    other_state = seen | {STATE_KEY: seen[STATE_KEY][::-1].copy()}
    other_own = each_array(np.negative, seen) | {STATE_KEY: seen[STATE_KEY]}
    no_state = {key: array for key, array in seen.items() if key != STATE_KEY}

    chosen = drawn_actions(model, seen)
    np.testing.assert_array_equal(drawn_actions(model, other_state), chosen)
    np.testing.assert_array_equal(drawn_actions(model, no_state), chosen)
    assert (drawn_actions(model, other_own) != chosen).any()
    assert (values_of(model, other_state) != values_of(model, seen)).all()
    assert (values_of(model, other_own) != values_of(model, seen)).all()


@pytest.mark.parametrize("own", [box(3), OWN_DICT])
def test_saved_statistics_normalise_a_players_own_observation(own):
    trained = VecNormalize(make_vec_env(lambda: Random(space_with_state(deepcopy(own), 4), box(1)), 4))
    trained.reset()
    observation = own.sample()
    expected = trained.normalize_obs(with_state(observation, np.ones(4)))
    del expected[STATE_KEY]

    statistics = drop_state(pickle.loads(pickle.dumps(trained)))
    assert statistics.observation_space == own
    np.testing.assert_equal(statistics.normalize_obs(observation), expected.get(OWN_KEY, expected))


@pytest.mark.parametrize(
    ("algorithm", "policy", "options", "space", "named"),
    [
        (RecurrentPPO, "MlpLstmPolicy", {}, space_with_state(box(2), 1), "RecurrentPPO"),
        (PPO, "my.Policy", {}, space_with_state(box(2), 1), "my.Policy"),
        (PPO, "MlpPolicy", {"share_features_extractor": True}, space_with_state(box(2), 1), "share_features_extractor"),
        (PPO, "MlpPolicy", {}, box(3), "wrapper"),
        (PPO, "MlpPolicy", {}, space_with_state(gym.spaces.Box(0, 255, (3, 36, 36), np.uint8), 1), "MultiInputPolicy"),
    ],
)
def test_what_cannot_keep_the_state_from_the_actor_is_refused(algorithm, policy, options, space, named):
    with pytest.raises(UserError, match=named):
        state_critic_policy(algorithm, policy, options, space)


def mappo_run(agent, steps=64, **kwargs):
    env = {"team": "my_secret_team.Secret", "kwargs": kwargs}
    return planned({"algo": "ppo", "params": ON_POLICY, "team": {"critic": "state"}} | agent, env, steps=steps)


@pytest.mark.parametrize("engine", ["sb3", "fast"])
@pytest.mark.parametrize(("truncates", "worth"), [(True, 2), (False, 1)])
def test_the_critic_learns_each_players_value_of_the_state(engine, truncates, worth):
    """At a time limit, the state of the next episode would give 1 in place of 1 / (1 - gamma)."""
    params = ON_POLICY | {"gamma": 0.5, "learning_rate": 0.03, "n_steps": 4, "batch_size": 32, "n_epochs": 4}
    agent = {"engine": engine, "n_envs": 4, "params": params, "normalize": {"norm_reward": False}}
    spec = mappo_run(agent, truncates=truncates).spec
    env = training_envs(spec)
    model = build_model(spec, env, algorithm_class(spec)).learn(480)
    values = values_of(model, env.reset())
    secrets = env.get_original_obs()[STATE_KEY][:, 0]
    assert set(secrets) == {-1, 1}
    assert values == pytest.approx(worth * secrets * np.tile([1, -1], 4), abs=0.35)


@pytest.mark.parametrize("engine", ["sb3", "fast"])
def test_a_run_resumes_exactly_and_its_model_serves_again(engine):
    agent = {"engine": engine, "normalize": True, "frame_stack": 2}
    run = mappo_run(agent, length=5)
    unbroken = train(run, "unbroken")
    assert outcome(train(run, "killed", kill_at=[45])) == outcome(unbroken)

    path = unbroken.folder / "model.zip"
    model, env = load_with_env(run.spec, path, lambda *_: None)
    seen = env.reset()
    assert seen[OWN_KEY].shape == (2, 2) and seen[STATE_KEY].shape == (2, 6)
    np.testing.assert_array_equal(drawn_actions(model, seen[OWN_KEY]), drawn_actions(model, seen))

    spec = mappo_run(agent | {"init_from": str(path)}, length=5).spec
    stage = build_model(spec, training_envs(spec), algorithm_class(spec))
    np.testing.assert_allclose(values_of(stage, seen), values_of(model, seen), atol=1e-5)

    # A fixed agent's env has no state.
    team = {"team": "my_secret_team.Secret", "kwargs": {"length": 5}}
    fixed = planned({"algo": "fixed", "policy": str(path), "frame_stack": 2}, team)
    _, own_env = load_with_env(fixed.spec, train(fixed).folder / "model.zip", lambda *_: None)
    for each in (env, own_env):
        each.seed(0)
    np.testing.assert_array_equal(own_env.reset(), env.reset()[OWN_KEY])
