import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env

from helpers import OFF_POLICY, ON_POLICY, QUICK_EVALUATION, SMALL_NET, outcome, planned, points_of, train
from seedbed.config.requests import EvaluationRequest
from seedbed.runners.sb3.evaluation.evaluate import final_evaluation
from seedbed.runners.sb3.model.agents import load_statistics, saved_weights_sha256, weights_sha256
from seedbed.smoke_test.comparing import first_difference


@pytest.mark.parametrize(
    ("algo", "env", "params", "n_envs"),
    [
        ("PPO", "CartPole-v1", ON_POLICY, 3),
        ("PPO", "Pendulum-v1", ON_POLICY | {"use_sde": True}, 2),
        ("A2C", "CartPole-v1", SMALL_NET, 2),
        ("DQN", "CartPole-v1", OFF_POLICY, 1),
        ("SAC", "Pendulum-v1", OFF_POLICY, 2),
        ("TD3", "Pendulum-v1", OFF_POLICY, 1),
    ],
)
def test_the_weights_are_plain_sb3s_bit_for_bit(algo, env, params, n_envs):
    evaluation = QUICK_EVALUATION | {"every": 50, "deterministic": False}
    agent = {"algo": algo, "params": params, "n_envs": n_envs, "env_seeds": "sb3"}
    run = train(planned(agent, env, seeds=[3], steps=450, evaluation=evaluation))
    params = params | {"policy_kwargs": dict(params["policy_kwargs"])}
    plain = getattr(sb3, algo)("MlpPolicy", make_vec_env(env, n_envs, seed=3), seed=3, **params).learn(450)
    ours = getattr(sb3, algo).load(run.folder / "model.zip")
    for name, weights in plain.policy.state_dict().items():
        assert torch.equal(ours.policy.state_dict()[name], weights), name
    assert run.result().steps == plain.num_timesteps
    assert run.result().digest == weights_sha256(plain.policy.state_dict())


def test_evaluations_come_at_the_start_at_each_interval_and_at_the_end():
    run = train(planned({"algo": "ppo", "params": ON_POLICY}, steps=170, evaluation=QUICK_EVALUATION | {"every": 40}))
    points, episodes = points_of(run), outcome(run)["episodes"]
    steps, means = points.series("eval/mean_reward")
    assert steps.tolist() == [0, 40, 80, 120, 160, 176]
    assert means.tolist() == [np.mean([e["return"] for e in episodes["evaluations"] if e["step"] == s]) for s in steps]
    assert run.result().best_step == steps[means.argmax()]
    assert sb3.PPO.load(run.folder / "best_model.zip").num_timesteps == run.result().best_step
    assert [e["step"] for e in episodes["episodes"]] == np.cumsum([e["length"] for e in episodes["episodes"]]).tolist()


@pytest.mark.parametrize(("algo", "params"), [("ppo", ON_POLICY), ("a2c", SMALL_NET), ("dqn", OFF_POLICY)])
def test_every_run_logs_losses_and_timers_once_a_step(algo, params):
    points = points_of(train(planned({"algo": algo, "params": params})))
    assert any("loss" in tag for tag in points.tags)
    assert all(points.series(f"time/{name}_seconds")[1][-1] > 0 for name in ("collect", "update", "eval", "train"))
    assert len(set(zip(points.tag, points.step, strict=True))) == len(points)


def test_a_schedule_stays_at_zero_past_the_budget():
    run = train(
        planned({"algo": "a2c", "log_interval": 1, "params": {"learning_rate": "lin_0.01", "n_steps": 40}}, steps=100)
    )
    assert points_of(run).series("train/learning_rate")[1] == pytest.approx([0.006, 0.002])
    assert sb3.A2C.load(run.folder / "model.zip").policy.optimizer.param_groups[0]["lr"] == 0


@pytest.mark.parametrize("place", ["env", "agent"])
def test_episodes_that_a_time_limit_wrapper_ends_are_recorded(place):
    wrappers = {"wrappers": [{"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 15}}]}
    agent, env = {"algo": "ppo", "params": ON_POLICY}, {"id": "Pendulum-v1"}
    if place == "agent":
        agent |= wrappers
    else:
        env |= wrappers
    tables = outcome(train(planned(agent, env)))["episodes"]
    assert [episode["length"] for episode in tables["episodes"]] == [15] * 12
    assert {episode["length"] for episode in tables["evaluations"]} == {15}


def test_the_score_uses_other_seeds_than_the_best_model():
    run = train(planned({"algo": "ppo", "params": ON_POLICY, "normalize": True}, "Pendulum-v1"))
    request = EvaluationRequest(kwargs={}, episodes=2, model="final", deterministic=True)
    score = final_evaluation(run.spec(), run.folder, request)
    assert score == final_evaluation(run.spec(), run.folder, request)
    assert score["return"] != pytest.approx(run.result().latest_return)
    assert score["return"] < -20  # Raw rewards, not normalised ones.


@pytest.mark.parametrize(("algo", "params"), [("ppo", ON_POLICY), ("sac", OFF_POLICY), ("td3", OFF_POLICY)])
def test_a_run_whose_weights_turn_nan_ends_as_diverged(algo, params):
    env = {"entry_point": "my_code.ExplodingWalk", "kwargs": {"continuous": True}}
    result = train(planned({"algo": algo, "params": params}, env, seeds=[1], steps=5000)).result()
    assert (result.status, result.stop_reason) == ("diverged", "diverged")
    assert result.steps < 300


def test_a_threshold_stops_the_run_with_the_policy_that_met_it():
    env = {"entry_point": "my_code.Walk", "threshold": {"tag": "eval/distance", "value": 8, "below": True}}
    agent = {"algo": "ppo", "params": ON_POLICY | {"learning_rate": 0.01}}
    run = train(
        planned(
            agent, env, seeds=[0], steps=20_000, stop={"at_threshold": True}, evaluation={"every": 100, "episodes": 6}
        )
    )
    steps, distances = points_of(run).series("eval/distance")
    assert (run.result().stop_reason, run.result().steps) == ("threshold", steps[-1])
    assert distances[-1] <= 8 < min(distances[:-1])


def test_max_seconds_counts_all_segments_and_can_be_repeated():
    run = planned({"algo": "ppo", "params": ON_POLICY}, steps=None, stop={"max_seconds": 1})
    timed = train(run, kill_at=[70])
    result, seconds = timed.result(), points_of(timed).series("time/train_seconds")[1]
    assert (result.stop_reason, result.segments) == ("max_seconds", 2)
    assert result.seconds >= 1 and (np.diff(seconds) >= 0).all()
    assert outcome(train(run, "again", stop_at_step=result.steps)) == outcome(timed)


def test_a_run_that_stops_at_a_step_is_the_start_of_the_whole_run():
    run = planned({"algo": "ppo", "params": ON_POLICY | {"learning_rate": "lin_0.01"}})
    whole, start = train(run), train(run, "start", stop_at_step=70)
    assert start.result().steps == 80
    assert first_difference(points_of(whole), points_of(start), before_step=80) is None
    assert first_difference(points_of(whole), points_of(start)).step == 80


def test_a_callback_can_end_a_run():
    result = train(planned({"algo": "ppo", "params": ON_POLICY, "callbacks": ["my_code.StopEarly"]})).result()
    assert (result.status, result.stop_reason, result.steps) == ("finished", "callback", 50)


def test_init_from_starts_at_the_saved_weights_and_normalisation():
    agent = {"algo": "ppo", "params": ON_POLICY, "normalize": True}
    first = train(planned(agent))
    (first.folder / "model.zip").rename(first.folder / "start-0.zip")
    (first.folder / "model.vecnormalize.pkl").rename(first.folder / "start-0.vecnormalize.pkl")
    frozen = agent | {"params": ON_POLICY | {"learning_rate": 0}, "init_from": f"{first.folder}/start-{{seed}}.zip"}
    second = train(planned(frozen))
    assert saved_weights_sha256(second.folder / "model.zip") == first.result().digest
    assert load_statistics(second.folder / "model.zip").obs_rms.count == pytest.approx(2 * 193, abs=0.01)
