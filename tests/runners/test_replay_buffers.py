"""What off-policy agents store and sample with `normalize`, `frame_stack`, images, HER and `n_steps`."""

import numpy as np
import pytest
from stable_baselines3 import SAC

from helpers import OFF_POLICY, outcome, planned, train
from seedbed.errors import UserError
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.evaluation.evaluate import final_evaluation
from seedbed.runners.sb3.model.agents import algorithm_class, build_model

SMALL = OFF_POLICY | {"learning_starts": 20, "batch_size": 4, "buffer_size": 100}
HER = {"replay_buffer_class": "HerReplayBuffer"}
SHORT = {"steps": 48, "evaluation": {"every": 0, "episodes": 1, "final_episodes": 1, "max_episode_steps": 25}}
ENGINES = pytest.mark.parametrize("engine", ["sb3", "fast"])


def counter(kind):
    return {"entry_point": "my_agents.Counter", "kwargs": {"kind": kind}}


def walk(length):
    return {"entry_point": "my_agents.Walk", "kwargs": {"length": length}}


def sac(engine="sb3", **params):
    return {"algo": "sac", "engine": engine, "policy": "MultiInputPolicy", "params": SMALL | params}


def learned(agent, env, steps):
    spec = planned(agent, env).spec
    return build_model(spec, training_envs(spec), algorithm_class(spec)).learn(steps)


def frames(stored, count):
    """The number that each frame of each stored step shows."""
    return stored[:, 0].reshape(len(stored), count, -1)[:, :, 0].tolist()


NORMALISED = {
    "stacked": ("vector", {"frame_stack": 2}),
    "stacked, fast": ("vector", {"frame_stack": 2, "engine": "fast"}),
    "integers": ("integers", {}),
    "rewards of images": ("picture", {"policy": "CnnPolicy", "normalize": {"norm_obs": False}}),
    "stacked images": ("picture", {"policy": "CnnPolicy", "frame_stack": 2, "engine": "fast"}),
    "dict, all keys": ("both", {"policy": "MultiInputPolicy"}),
    "dict": ("both", {"policy": "MultiInputPolicy", "frame_stack": 2, "normalize": {"norm_obs_keys": ["vector"]}}),
}


@pytest.mark.parametrize(("kind", "keys"), NORMALISED.values(), ids=NORMALISED)
def test_the_buffer_holds_what_the_env_gave_and_samples_what_the_policy_sees(kind, keys):
    model = learned({"algo": "dqn", "params": SMALL, "normalize": True} | keys, counter(kind), 24)
    buffer, count = model.replay_buffer, keys.get("frame_stack", 1)
    shown = [0, 1, 2, 3, 4, 5, 200]
    for stored, first in ((buffer.observations, 2), (buffer.next_observations, 3)):
        for array in stored.values() if kind == "both" else [stored]:
            assert frames(array[:10], count) == 2 * [shown[end - count : end] for end in range(first, first + 5)]
    assert buffer.rewards[:24].tolist() == [[1]] * 24

    sample = buffer._get_samples(np.array([23]), model.get_vec_normalize_env())
    for key in model._last_obs if kind == "both" else [...]:
        np.testing.assert_allclose(sample.next_observations[key], model._last_obs[key], atol=1e-6)
    assert 0 < sample.rewards.item() != 1


RESUMED = {
    "stacked": ({"algo": "sac", "normalize": True, "frame_stack": 2, "params": SMALL}, "Pendulum-v1"),
    "stacked, fast": (
        {"algo": "td3", "engine": "fast", "normalize": True, "frame_stack": 2, "params": SMALL},
        "Pendulum-v1",
    ),
    "images": ({"algo": "dqn", "policy": "CnnPolicy", "normalize": True, "params": SMALL}, counter("picture")),
    "HER, long episodes": (sac(**HER), walk(34)),
    "HER, n steps, fast": (sac("fast", n_steps=3, **HER) | {"normalize": True}, walk(7)),
    "dict, n steps": (sac(n_steps=3), walk(7)),
}


@pytest.mark.parametrize(("agent", "env"), RESUMED.values(), ids=RESUMED)
def test_it_trains_resumes_exactly_and_plays(agent, env):
    run = planned(agent, env, **SHORT)
    whole, resumed = train(run, "whole"), train(run, "resumed", kill_at=[40])
    assert outcome(resumed) == outcome(whole) and resumed.result().exact
    assert any(tag.startswith("train/") for _, tag, _ in outcome(whole)["scalars"])
    assert np.isfinite(final_evaluation(run.spec, whole.folder, run.requests.final)["return"])


def test_a_fixed_policy_sees_stacked_frames_as_its_off_policy_run_did():
    run = planned(*RESUMED["stacked"], **SHORT)
    folder = train(run).folder
    fixed = planned({"algo": "fixed", "policy": str(folder / "model.zip"), "frame_stack": 2}, "Pendulum-v1", **SHORT)
    expected = final_evaluation(run.spec, folder, run.requests.final)
    assert final_evaluation(fixed.spec, train(fixed).folder, fixed.requests.final) == expected


@ENGINES
def test_her_updates_from_the_end_of_its_first_episode_on(engine):
    assert learned(sac(engine, train_freq=1, **HER), walk(30), 33)._n_updates == 4


@pytest.mark.parametrize("her", [HER, {}], ids=["HER", "plain"])
def test_n_step_returns_stay_within_the_episode_and_follow_the_goal(her):
    model = learned(sac(n_steps=3, gamma=0.5, learning_starts=100, buffer_size=20, **her), walk(7), 32)
    sample = model.replay_buffer.sample(200)
    starts, goals = (sample.observations[key].numpy().ravel() for key in ("observation", "desired_goal"))
    ends = sample.next_observations["observation"].numpy().ravel()
    # Only the plain buffer samples the episode under way, which has come to step 4.
    is_under_way = goals == model._last_obs["desired_goal"].item()
    assert is_under_way.any() != bool(her)
    assert ends.tolist() == np.minimum(starts + 3, np.where(is_under_way, 4, 7)).tolist()
    returns = [
        sum(-(0.5**n) * abs(start + n + 1 - goal) for n in range(int(end - start)))
        for start, end, goal in zip(starts, ends, goals, strict=True)
    ]
    np.testing.assert_allclose(sample.rewards.ravel(), returns, atol=1e-5)
    assert sample.discounts.ravel().tolist() == (0.5 ** (ends - starts)).tolist() and not sample.dones.any()
    assert sample.next_observations["desired_goal"].ravel().tolist() == goals.tolist()
    assert (goals % 1 == 0).sum() == (160 if her else 0)


def test_plain_sb3_loads_a_model_with_her_and_n_steps():
    run = planned(sac(n_steps=3, **HER), walk(7), **SHORT)
    with pytest.warns(UserWarning, match="n_steps"):
        model = SAC.load(train(run).folder / "model.zip", env=training_envs(run.spec))
    assert type(model.replay_buffer).__name__ == "HerReplayBuffer"


VEC_NORMALIZE = {"vec_wrappers": ["stable_baselines3.common.vec_env.VecNormalize"], "frame_stack": 2}


@pytest.mark.filterwarnings("ignore:`n_steps=3` is ignored")
@pytest.mark.parametrize(
    ("agent", "env", "message"),
    [
        (sac(**HER) | {"frame_stack": 2}, walk(7), "frame_stack: would also stack the goals"),
        (sac(buffer_size=24, **HER), walk(30), "params.buffer_size: HER samples whole episodes"),
        ({"algo": "dqn"} | VEC_NORMALIZE, counter("vector"), "use the key `normalize`"),
        (
            {
                "algo": "dqn",
                "params": {"n_steps": 3, "replay_buffer_class": "stable_baselines3.common.buffers.ReplayBuffer"},
            },
            counter("vector"),
            "params.n_steps: SB3 does not pass it on to ReplayBuffer",
        ),
    ],
)
def test_a_buffer_that_would_give_wrong_samples_is_refused(agent, env, message):
    with pytest.raises(UserError, match=message):
        learned(agent, env, 28)
