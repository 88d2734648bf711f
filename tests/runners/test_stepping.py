"""The shortcuts in a step of separate envs change nothing that a run sees."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

from helpers import planned
from seedbed.runners.sb3.checkpoint.stateful_objects import speed_up_attributes
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.envs.discrete import QuickDiscrete, QuickMultiDiscrete
from seedbed.runners.sb3.envs.faults import EnvFaultError, observation_check
from seedbed.runners.sb3.spec import Sb3Spec


def envs_without_infos(env, n_envs):
    spec = Sb3Spec.of(planned({"algo": "a2c", "n_envs": n_envs}, env).spec)
    envs = training_envs(spec)
    envs.builds_infos = False
    envs.start_checkpoints({}, has_outside_code=False)
    return envs


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("limit", [1, 3, 15])
def test_steps_without_infos_equal_those_of_sb3(env_id, limit):
    ours = envs_without_infos({"id": env_id, "kwargs": {"max_episode_steps": limit}}, 3)
    theirs = make_vec_env(env_id, 3, env_kwargs={"max_episode_steps": limit})
    ours.independent_seeds = False
    assert ours.seed(5) == theirs.seed(5)
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    theirs.action_space.seed(0)
    for _ in range(60):
        actions = np.array([theirs.action_space.sample() for _ in range(3)])
        (*arrays, infos), (*expected, expected_infos) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(arrays, expected)
        ended = {each.env_index: each.row for events in ours.take_events() for each in events.episodes}
        assert list(ended) == np.flatnonzero(expected[2]).tolist()
        for index, row in ended.items():
            info = expected_infos[index]
            assert row == {"return": info["episode"]["r"], "length": info["episode"]["l"]}
            for key in ("terminal_observation", "TimeLimit.truncated"):
                np.testing.assert_equal(infos[index][key], info[key])


class Echo(gym.Env):
    """Its last number is infinite after the action 1."""

    observation_space = spaces.Box(-1, 1, (20,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(20, np.float32), {}

    def step(self, action):
        return np.float32([0] * 19 + [np.inf if action else 1e30]), 0.0, False, False, {}


def test_a_fault_among_many_copies_is_placed_within_its_own():
    envs = envs_without_infos(f"{__name__}.Echo", 4)
    envs.reset()
    envs.step(np.array([0, 0, 0, 0]))
    with pytest.raises(EnvFaultError, match=r"Echo.step returned inf in observation\[19\] at step 2 of an episode"):
        envs.step(np.array([0, 0, 1, 0]))


@pytest.mark.parametrize(("wrappers", "stands_still"), [([], True), (["gymnasium.wrappers.FlattenObservation"], False)])
def test_a_retired_copy_stands_still_only_if_it_is_known_to_share_nothing(wrappers, stands_still):
    envs = envs_without_infos({"id": "CartPole-v1", "wrappers": wrappers}, 2)
    before = envs.reset()
    envs.retire(0)
    after, *_ = envs.step(np.array([0, 0]))
    assert (before == after).all(axis=1).tolist() == [stands_still, False]


@pytest.mark.parametrize("space", [spaces.Discrete(2), spaces.Discrete(3, start=-1, dtype=np.int32)])
def test_the_quick_check_of_actions_answers_as_gymnasium_does(space):
    kinds = (np.int64, np.int32, np.int8, int, bool, float, np.float32, np.array, lambda number: np.array([number]))
    actions = [kind(number) for kind in kinds for number in range(-2, 4)]
    assert list(map(QuickDiscrete(space).contains, actions)) == list(map(space.contains, actions))


@pytest.mark.parametrize(
    ("settings", "within"),
    [
        ({}, QuickDiscrete),
        ({"wrappers": ["gymnasium.wrappers.FlattenObservation"]}, spaces.Discrete),
        ({"vec_wrappers": ["stable_baselines3.common.vec_env.VecCheckNan"]}, spaces.Discrete),
    ],
)
def test_neither_a_model_nor_other_code_meets_the_quick_action_space(settings, within):
    envs = training_envs(Sb3Spec.of(planned({"algo": "a2c"} | settings, "CartPole-v1").spec))
    assert type(envs.action_space) is spaces.Discrete
    assert type(envs.unwrapped.envs[0].action_space) is spaces.Discrete
    assert type(envs.unwrapped.envs[0].unwrapped.action_space) is within


def test_the_quick_check_of_a_batchs_actions_answers_as_gymnasium_does():
    space = spaces.MultiDiscrete([2, 3], start=[0, -1])
    pairs = [[first, second] for first in range(-2, 3) for second in range(-2, 3)]
    actions = [np.array(pair, dtype) for pair in pairs for dtype in (np.int64, np.int8, np.float32)]
    actions += [*pairs, np.array([0]), np.array([[0, 0]])]
    assert list(map(QuickMultiDiscrete(space).contains, actions)) == list(map(space.contains, actions))


@pytest.mark.parametrize(
    ("settings", "within"),
    [
        ({}, QuickMultiDiscrete),
        ({"vec_wrappers": ["stable_baselines3.common.vec_env.VecCheckNan"]}, spaces.MultiDiscrete),
    ],
)
def test_a_batch_gets_the_quick_action_space_only_without_other_code(settings, within):
    agent = {"algo": "a2c", "n_envs": 2} | settings
    envs = training_envs(Sb3Spec.of(planned(agent, {"id": "CartPole-v1", "batched": True}).spec))
    assert type(envs.action_space) is spaces.Discrete
    assert type(envs.unwrapped.batch.env.action_space) is within


GYMNASIUMS_OWN = ("gymnasium.envs.classic_control", "gymnasium.envs.toy_text", "gymnasium.envs.box2d.lunar_lander")


@pytest.mark.filterwarnings("ignore:.*is out of date")
@pytest.mark.parametrize(
    "env_id",
    [
        name
        for name, entry in gym.registry.items()
        if str(entry.entry_point).startswith(GYMNASIUMS_OWN) and "Continuous" not in name and "Pendulum" not in name
    ],
)
def test_gymnasiums_envs_do_with_pythons_ints_what_they_do_with_numpys(env_id):
    if "Lunar" in env_id:
        pytest.importorskip("Box2D")
    played = []
    for kind in (int, np.int64):
        env = gym.make(env_id)
        played.append([env.reset(seed=0)[0]])
        for action in np.random.default_rng(0).integers(env.action_space.n, size=300):
            *result, _ = env.step(kind(action))
            played[-1] += [*result, env.reset()[0] if any(result[2:]) else None]
    np.testing.assert_equal(*played)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("size", [3, 300])
def test_the_check_of_floats_finds_all_that_is_not_finite_and_nothing_else(dtype, size):
    check = observation_check(spaces.Box(-np.inf, np.inf, (size,), dtype))
    limits = np.finfo(dtype)
    values = [0, limits.tiny, limits.max, limits.min, np.inf, -np.inf, np.nan, -np.nan]
    observations = [np.array([0.5] * (size - 1) + [value], dtype) for value in values]
    with np.errstate(over="ignore"):
        assert [check(each) is not None for each in observations] == [False] * 4 + [True] * 4


def test_speeding_up_attributes_keeps_their_table_and_their_order():
    env = gym.make("CartPole-v1").unwrapped
    table, before = vars(env), list(vars(env).items())
    speed_up_attributes([env, Echo()])
    assert vars(env) is table
    assert list(table.items()) == before
