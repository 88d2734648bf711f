"""A step in which a vector env only resets a copy is not counted, logged or learned from."""

import pickle

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize

from helpers import OFF_POLICY, SMALL_NET, TINY, outcome, planned, report_on, train
from seedbed.errors import UserError
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.files import missing_steps, saved_steps
from seedbed.runners.sb3.model import agents
from seedbed.runners.sb3.smoke_test.agent_check import check_agent, check_first_update

ON = {"n_steps": 7, "batch_size": 7, "n_epochs": 1} | SMALL_NET
OFF = OFF_POLICY | {"learning_starts": 12, "batch_size": 8, "train_freq": 2}
PARAMS = {"ppo": ON, "maskable_ppo": ON, "a2c": {"n_steps": 7} | SMALL_NET}
PARAMS["trpo"] = {"n_steps": 7, "batch_size": 7, "n_critic_updates": 1, "cg_max_steps": 2} | SMALL_NET
CONTINUOUS = ("sac", "td3", "ddpg", "tqc", "crossq")
ENGINES = pytest.mark.parametrize("engine", ["sb3", "fast"])
LENGTHS = np.array([2, 3, 4])


def ramps(**kwargs):
    return {"entry_point": "my_ramps.Ramps", "batched": True, "kwargs": kwargs}


def agent(algo, engine="sb3", params=None, **settings):
    return {"algo": algo, "engine": engine, "n_envs": 3, "params": PARAMS.get(algo, OFF) | (params or {})} | settings


def built(agent, **kwargs):
    spec = planned(agent, ramps(continuous=agent["algo"] in CONTINUOUS, **kwargs)).spec
    model = agents.build_model(spec, training_envs(spec), agents.algorithm_class(spec))
    model.set_logger(Logger(None, []))
    return model


def real_steps(vector_steps):
    """The copy and the time of each real step, in order."""
    times = [(copy, step % (LENGTHS[copy] + 1)) for step in range(vector_steps) for copy in range(3)]
    return [(copy, time) for copy, time in times if time < LENGTHS[copy]]


def learned(agent, **kwargs):
    model = built(agent, **kwargs).learn(30, log_interval=None)
    assert model._n_updates and agents.weights_are_finite(model)
    return agents.weights_sha256(model.policy.state_dict()), repr(model.logger.name_to_value)


@pytest.mark.parametrize(
    ("algo", "engine"),
    [(algo, "sb3") for algo in (*PARAMS, "dqn", "qrdqn", "sac", "td3", "ddpg", "tqc")]
    + [(algo, "fast") for algo in ("ppo", "maskable_ppo", "a2c", "dqn", "sac", "td3")],
)
def test_the_observation_of_an_idle_step_changes_no_weight_or_log_and_that_of_a_time_limit_does(algo, engine):
    settings = agent(algo, engine, normalize=True, frame_stack=2)
    usual = learned(settings)
    assert learned(settings, poison=-500) == usual
    assert learned(settings, at_limit=-500)[0] != usual[0]


@ENGINES
@pytest.mark.parametrize("n_steps", [3, 4, 5])
def test_an_update_gets_each_real_step_once_with_the_value_after_a_time_limit(engine, n_steps, monkeypatch):
    model = built(agent("a2c", engine, {"n_steps": n_steps, "gamma": 0.5, "gae_lambda": 0.0}))
    seen = []

    def record(self):
        buffer = self.rollout_buffer
        seen.extend(np.hstack([buffer.observations[:, 0], buffer.returns]).tolist())

    monkeypatch.setattr(agents.algorithm_class(planned(agent("a2c", engine)).spec), "train", record)
    expected = real_steps(4 * n_steps)
    model.learn(len(expected))
    assert model.num_timesteps == len(expected)
    assert sorted((copy, time) for copy, time, _, _ in seen) == sorted(expected)
    for copy, time, _, target in seen:
        is_last = time + 1 == LENGTHS[int(copy)]
        value = model.policy.predict_values(torch.tensor([[copy, time + 1, is_last]])).item()
        assert target == pytest.approx(time + 1 + (0 if is_last and copy != 1 else 0.5 * value), abs=1e-5)


@pytest.mark.parametrize(
    ("algo", "engine", "as_dict"),
    [("dqn", "sb3", True), ("dqn", "fast", False), ("sac", "fast", True), ("crossq", "sb3", False)],
)
def test_a_replay_buffer_holds_the_newest_real_steps_and_they_alone_count(algo, engine, as_dict):
    params = {"buffer_size": 21, "gradient_steps": -1, "learning_starts": 0}
    policy = "MultiInputPolicy" if as_dict else "MlpPolicy"
    expected = real_steps(12)
    model = built(agent(algo, engine, params, policy=policy), as_dict=as_dict).learn(len(expected))
    assert model.num_timesteps == model._n_updates == len(expected)
    lengths = [LENGTHS[copy] for copy, time in expected if time + 1 == LENGTHS[copy]]
    assert [episode["l"] for episode in model.ep_info_buffer] == lengths
    assert model._episode_num == len(lengths)

    buffer = model.replay_buffer
    observations = [each["ramp"] if as_dict else each for each in (buffer.observations, buffer.next_observations)]
    table = np.hstack([each[:, 0] for each in observations] + [buffer.rewards, buffer.dones, buffer.timeouts])
    rows = []
    for copy, time in expected[-21:]:
        ends = time + 1 == LENGTHS[copy]
        rows.append([copy, time, 0, copy, time + 1, ends * (1 if copy == 1 else 9), time + 1, ends, ends and copy == 1])
    assert buffer.full
    np.testing.assert_array_equal(np.roll(table, -buffer.pos, axis=0), rows)


def test_action_noise_starts_afresh_with_an_episodes_first_real_step():
    noise = {"type": "ornstein-uhlenbeck", "std": 0.5}
    model = built(agent("td3", params={"train_freq": 1}, noise=noise)).learn(len(real_steps(3)))
    assert [bool(each.noise_prev.any()) for each in model.action_noise.noises] == [False, False, True]


@ENGINES
@pytest.mark.parametrize("algo", ["maskable_ppo", "a2c"])
def test_a_single_sample_gives_no_nan(algo, engine):
    params = {"n_steps": 1, "normalize_advantage": True} | ({"batch_size": 2} if algo != "a2c" else {})
    model = built(agent(algo, engine, params, n_envs=2), shortest=1).learn(8)
    assert agents.weights_are_finite(model)
    assert model.normalize_advantage


def test_normalize_has_the_statistics_of_real_steps_and_is_saved_as_sb3s():
    settings = agent("ppo", params={"gamma": 0.5}, normalize=True)
    expected = real_steps(14)
    model = built(settings).learn(len(expected))
    saved = pickle.dumps(model.get_vec_normalize_env())
    assert b"seedbed" not in saved
    statistics = pickle.loads(saved)
    assert type(statistics) is VecNormalize
    acted_on = np.array([[copy, time, 0] for copy, time in real_steps(15)])
    returns = np.array([sum(0.5 ** (time - t) * (t + 1) for t in range(time + 1)) for _, time in expected])
    for moments, values in ((statistics.obs_rms, acted_on), (statistics.ret_rms, returns)):
        assert moments.count == pytest.approx(len(values), abs=1e-3)
        np.testing.assert_allclose([moments.mean, moments.var], [values.mean(0), values.var(0)], atol=1e-4)


REFUSED = {
    "algo: RecurrentPPO": {"algo": "recurrent_ppo", "policy": "MlpLstmPolicy", "n_envs": 3, "params": {"n_steps": 8}},
    "params.n_steps": agent("dqn", params={"n_steps": 3}),
    "params.optimize_memory_usage": agent(
        "dqn", params={"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
    ),
    "params.rollout_buffer_class: OwnBuffer": agent("ppo", params={"rollout_buffer_class": "my_ramps.OwnBuffer"}),
    "vec_wrappers: OwnNormalize": agent("ppo", vec_wrappers=["my_ramps.OwnNormalize"]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_the_precheck_refuses_what_would_learn_from_idle_steps(cause):
    with pytest.raises(UserError, match=f"{cause}.* same step"):
        check_agent(planned(REFUSED[cause], ramps()).spec, [])
    check_agent(planned(REFUSED[cause], ramps(same_step=True)).spec, [])


def test_the_precheck_refuses_a_loop_that_would_count_idle_steps():
    with pytest.raises(UserError, match=r"OwnLoop.* same step"):
        check_first_update(planned(agent("my_ramps.OwnLoop") | {"params": ON}, ramps()).spec)


@pytest.mark.parametrize(("algo", "engine"), [("ppo", "sb3"), ("ppo", "fast"), ("dqn", "sb3"), ("sac", "fast")])
def test_a_run_keeps_its_intervals_and_resumes_exactly(algo, engine):
    env = ramps(continuous=algo in CONTINUOUS)
    run = planned(agent(algo, engine, normalize=True), env, steps=126, evaluation=TINY["evaluation"] | {"every": 40})
    whole = train(run, "whole", save_every=10)
    counts = sorted({len(real_steps(count)) for count in range(80)})

    def first_counts(every):
        return [min(count for count in counts if count >= due) for due in range(every, 127, every)]

    assert [whole.result().steps] == first_counts(126)
    assert saved_steps(whole.folder) == first_counts(10)
    assert missing_steps(whole.folder, 10, 3, 126) == []
    assert missing_steps(whole.folder, 25, 3, 126)
    logged = outcome(whole)
    evaluated = [step for step, tag, _ in logged["scalars"] if tag == "eval/mean_reward"]
    assert evaluated == [0, *first_counts(40), *first_counts(126)]
    resumed = train(run, "resumed", kill_at=[50, 100], save_every=10)
    assert resumed.result().exact
    assert outcome(resumed) == logged
    assert saved_steps(resumed.folder) == first_counts(10)
    if algo == "ppo":
        assert PPO.load(whole.folder / "model.zip").rollout_buffer.observations.shape == (7, 3, 3)


def test_a_run_that_stopped_within_a_rollout_goes_on_to_a_larger_budget():
    short, long = (planned(agent("ppo"), ramps(), steps=steps, checkpoint={}) for steps in (42, 84))
    train(short)
    continued = train(long)
    assert any("Continued from step" in warning for warning in continued.result().warnings)
    assert outcome(continued) == outcome(train(long, "afresh"))


def test_seeds_with_unlike_steps_are_compared_and_their_evaluations_drawn_as_they_are():
    config = TINY | {"seeds": 2, "steps": 512, "envs": {"poles": {"id": "CartPole-v1", "batched": True}}}
    config["agents"] = {
        "ppo": agent("ppo", params={"n_steps": 64, "batch_size": 128}, n_envs=4),
        "dqn": agent("dqn", params={"train_freq": 16}, n_envs=4),
    }
    config["evaluation"] = {"every": 10, "episodes": 1, "final_episodes": 1, "max_episode_steps": 2}
    results, findings = report_on(config)
    assert results.scores["steps"].between(512, 515).all()
    assert findings.sets.mismatch("poles", "ppo", "dqn") is None
    band = findings.curves["poles"]["eval/mean_reward"]["ppo"]
    assert band.interpolated
    assert band.window is None
    assert band.count_text() == "n = 2"
