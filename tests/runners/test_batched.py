"""Batched envs give the episodes that their single envs would, or are refused."""

from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest

from helpers import ON_POLICY, TINY, Project, outcome, planned, train
from seedbed import load
from seedbed.errors import UserError
from seedbed.runners.command import playing
from seedbed.runners.sb3.envs.building import evaluation_envs, training_envs
from seedbed.runners.sb3.envs.core import core_of
from seedbed.runners.sb3.evaluation.evaluate import evaluate_policy
from seedbed.runners.sb3.model.agents import TrainedModel
from seedbed.runners.sb3.smoke_test.batch_check import try_batch

KINDS = ["NextStep", "SameStep", "Disabled", "sb3", "wrapped"]
ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
POLES = {"id": "CartPole-v1", "batched": True}


def batched(name, **kwargs):
    return {"entry_point": name if "." in name else f"my_batches.{name}", "batched": True, "kwargs": kwargs}


POOL = batched("envpool.make_gymnasium", task_id="CartPole-v1")


def spec_of(env, n_envs=3, **agent):
    return planned({"algo": "ppo", "n_envs": n_envs} | agent, env).spec


def plain(observations, index):
    if isinstance(observations, dict):
        return {key: part[index].tolist() for key, part in observations.items()}
    observation = observations[index]
    return observation.tolist() if observation.size < 100 else observation.astype(np.int16)


def played(env, steps, act):
    """Each copy's transitions and episodes. `act` takes the number of a copy's step, and the copy."""
    core = core_of(env)
    transitions, episodes = [[] for _ in range(env.num_envs)], [[] for _ in range(env.num_envs)]
    with closing(env):
        observations = env.reset()
        for _ in range(steps):
            will_idle, before = core.will_idle, observations
            actions = np.array([act(len(own), index) for index, own in enumerate(transitions)])
            observations, rewards, dones, infos = env.step(actions)
            assert np.array_equal(core.idle, will_idle) and core.steps_taken() > 0
            for index, info in enumerate(infos):
                if core.idle is not None and core.idle[index]:
                    assert core.may_idle and dones[index] and not rewards[index] and "episode" not in info
                    continue
                after = plain(info["terminal_observation"], ()) if dones[index] else plain(observations, index)
                flags = dones[index], info["TimeLimit.truncated"], info.get("episode"), info.get("is_success")
                transitions[index].append((plain(before, index), rewards[index], after, *flags))
            for events in core.take_events():
                for ended in events.episodes:
                    episodes[ended.env_index].append(ended[1:])
    return transitions, episodes


def wander(step, index):
    return np.random.default_rng([step, index]).integers(2)


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_vector_env_gives_the_episodes_of_single_envs(kind, n_envs):
    rules = {"info": {"at_*": "min"}} if n_envs == 1 else {}
    single = spec_of({"entry_point": "my_batches.Walk"} | rules)
    expected = played(evaluation_envs(single, n_envs, 5, None, {}), 80, wander)
    env = evaluation_envs(spec_of(batched("walks", kind=kind) | rules), n_envs, 5, None, {})
    transitions, episodes = played(env, 80, wander)

    for index in range(n_envs):
        # A flag is 0 in `info["episode"]` once any copy of a batch has had it, so the first ones may differ.
        assert transitions[index][30:55] == expected[0][index][30:55]
        assert len(episodes[index]) > 8 and episodes[index] == expected[1][index][: len(episodes[index])]
    has_idled = sum(map(len, transitions)) < 80 * n_envs
    assert has_idled == (kind == "wrapped" and n_envs > 1)
    assert {each[4] for own in transitions for each in own if each[3]} == {True, False}


def test_arrays_that_the_env_reuses_and_integer_actions():
    transitions, episodes = played(training_envs(spec_of(batched("Counters"))), 12, lambda step, index: [1.7])
    assert [own[1][0] for own in episodes] == [
        {"return": n, "length": n, "info/level": 2 * n, "info/steps_count": (n + 1) / 2} for n in (3, 4, 5)
    ]
    assert [(each[0], each[2]) for each in transitions[0][3:6]] == [([0], [2]), ([2], [4]), ([4], [6])]


class Rightwards:
    def __init__(self, action_space):
        self.action_space = action_space

    def predict(self, observations, state, *_):
        return np.ones((len(observations), *self.action_space.shape), int), None


@pytest.mark.parametrize(("most_steps", "lengths"), [(9, [3, 3, 3, 4, 4, 5, 5]), (4, [3, 3, 3, 4, 4, 4, 4])])
def test_an_evaluation_has_equal_shares_and_cuts_long_episodes(most_steps, lengths):
    spec = replace(spec_of(batched("Counters")), eval_n_envs=3, eval_max_episode_steps=most_steps)
    with closing(training_envs(spec)) as env:
        trained = TrainedModel(Rightwards(env.action_space), None, {})
    result = evaluate_policy(spec, trained, 7, "final")
    assert [each["length"] for each in result.episodes] == [each["return"] for each in result.episodes] == lengths
    assert result.cut == (2 if most_steps == 4 else 0)


def first_observations(spec, seed):
    with closing(training_envs(replace(spec, seed=seed))) as env:
        return {tuple(row) for row in env.reset().tolist()}


@pytest.mark.parametrize("env", [POLES, batched("seeded_when_made"), POOL])
def test_seeds_repeat_and_neighbours_share_nothing(env):
    if env is POOL:
        pytest.importorskip("envpool")
    spec = spec_of(env, 4)
    first, again, second = (first_observations(spec, seed) for seed in (0, 0, 1))
    assert first == again and len(first | second) == 8


def test_envpool_is_reset_by_mask_and_must_take_its_seed():
    pytest.importorskip("envpool")
    spec = spec_of(POOL)
    try_batch(spec, may_probe=True)
    transitions, episodes = played(training_envs(spec), 100, wander)
    for own, ended in zip(transitions, episodes, strict=True):
        assert len(own) == 100 and {each[1] for each in own} == {1}
        assert all(row["return"] == row["length"] == row["info/elapsed_step"] for row, *_ in ended)
        starts = [after[0] for before, after in pairwise(own) if before[3]]
        assert starts and np.abs(starts).max() <= 0.05
    refused = {
        "every run would meet the same": batched("unseeded_pool"),
        "leave seeds out": batched("envpool.make_gymnasium", task_id="CartPole-v1", seed=1),
        "batch_size": batched("envpool.make_gymnasium", task_id="CartPole-v1", batch_size=2),
        "reward_clip": batched("envpool.make_gymnasium", task_id="Pong-v5", reward_clip=True),
    }
    for message, env in refused.items():
        with pytest.raises(UserError, match=message):
            training_envs(spec_of(env))


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (batched("Counters", declared="none"), "does not say when it resets"),
        (batched("Counters", declared="SameStep"), "without `final_obs`"),
        (batched("Counters", declared="Disabled"), "reset_mask"),
        (batched("Counters", mode="Disabled", declared="NextStep", pay=0), "ended an episode"),
        (batched("Counters", mode="SameStep", declared="NextStep"), "gave a reward"),
        (batched("Counters", mode="SameStep", declared="NextStep", pay=0), "the action changes"),
        (batched("Counters", own_seed=42), "the same episodes for every seed"),
        (batched("Counters", torch=True), "torch arrays"),
        (batched("Counters", nan_at=2), r"nan in observation\[0\] for copy 1 at step 2 "),
        (batched("Counters", pay=1e39), "the reward 1e.39 for copy 0"),
        (batched("normalised", inside=True), "NormalizeObservation within"),
        (batched("normalised", inside=False), "NormalizeReward within"),
        (batched("sb3_normalised"), "VecNormalize within"),
        (batched("ale_py.vector_env.AtariVectorEnv", game="pong"), "may be clipped"),
        ({"id": "Pendulum-v1", "batched": True}, "no vector env of its own"),
    ],
)
def test_an_env_that_would_give_wrong_episodes_is_refused(env, message):
    with pytest.raises(UserError, match=message):
        try_batch(spec_of(env), may_probe=True)


@pytest.mark.parametrize("env", [POLES, batched("Counters", pay=0), *(batched("walks", kind=kind) for kind in KINDS)])
def test_the_precheck_passes_right_envs(env):
    assert try_batch(spec_of(env), may_probe=True) is None


PONG = {"id": "ALE/Pong-v5", "batched": True}
LIMIT = [{"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 9}}]


@pytest.mark.parametrize(
    ("env", "agent", "key"),
    [
        (POLES | {"own_process": True}, {}, "own_process"),
        (POLES | {"wrappers": LIMIT}, {}, "wrappers"),
        (POLES | {"tests": {"short": {"wrappers": LIMIT}}}, {}, "wrappers"),
        (POLES | {"kwargs": {"num_envs": 4}}, {}, "n_envs"),
        (POLES | {"env_seeds": "sb3"}, {}, "env_seeds"),
        (POLES, {"wrappers": LIMIT}, "vec_wrappers"),
        (POLES, {"vec_env": "subprocess"}, "vec_env"),
        (PONG | {"preset": "none"}, {}, "preset"),
        (PONG | {"tests": {"hard": {"kwargs": {"difficulty": 1}}}}, {}, "tests.hard.*difficulty"),
        (PONG | {"kwargs": {"frameskip": 2}}, {}, "frameskip"),
        (PONG, {"wrappers": LIMIT}, "wrappers"),
    ],
)
def test_keys_for_single_envs_are_refused(env, agent, key):
    with pytest.raises(UserError, match=key):
        spec_of(env, **agent)


@pytest.mark.parametrize("n_envs", [1, 2])
def test_an_atari_game_is_played_and_scored_as_under_the_preset(n_envs):
    """Without no-ops and sticky actions the game is the same in both, frame by frame."""
    game = {"id": "ALE/Asterix-v5", "preset": "atari", "kwargs": {"repeat_action_probability": 0}}
    agent = {"wrappers": [{ATARI_WRAPPER: {"noop_max": 0}}], "frame_stack": 1}

    def act(step, index):
        return np.random.default_rng([step // 6, index]).integers(9)

    expected = played(training_envs(spec_of(game, n_envs, **agent)), 420, act)
    transitions, episodes = played(training_envs(spec_of(game | {"batched": True}, n_envs, **agent)), 420, act)
    for index in range(n_envs):
        (row, *_), (single_row, *_) = episodes[index][0], expected[1][index][0]
        assert (row["return"], row["length"]) == (single_row["return"], single_row["length"])
        game_over = next(step for step, each in enumerate(transitions[index]) if each[5])
        own, single = transitions[index][: game_over + 1], expected[0][index][: game_over + 1]
        assert [(each[1], each[3]) for each in own] == [(each[1], each[3]) for each in single]
        assert sum(each[3] for each in own) == 3 and row["return"] == 50 * sum(each[1] for each in own) > 0
        assert np.abs(np.array([each[0] for each in own]) - [each[0] for each in single]).mean() < 0.5


def test_an_atari_evaluation_starts_at_random_and_counts_frames():
    spec = replace(spec_of({"id": "ALE/Breakout-v5", "batched": True}), eval_max_episode_steps=60)
    _, episodes = played(evaluation_envs(spec, 2, 0, None, {}), 70, lambda step, index: 0)
    ended = [*episodes[0], *episodes[1]]
    assert len(ended) >= 8 and all(was_cut for _, was_cut, _ in ended)
    assert {60} < {row["length"] for row, *_ in ended} | {60} <= {60, 61, 62, 63}


def test_masks_and_normalize_train_alike_on_each_kind():
    agent = {"algo": "maskable_ppo", "policy": "MultiInputPolicy", "n_envs": 2, "params": ON_POLICY}
    agent |= {"normalize": {"norm_obs_keys": ["time"]}}
    runs = [planned(agent, batched("walks", kind=kind), steps=64) for kind in ("SameStep", "NextStep", "sb3")]
    first, *others = (outcome(train(run)) for run in runs)
    assert others == [first, first]
    assert {row["info/is_success"] for row in first["episodes"]["evaluations"]} <= {0, 1}
    assert min(row["info/at_count"] for row in first["episodes"]["episodes"]) > -1


def test_a_scripts_policy_plays_the_same_episodes_as_on_single_envs():
    script = {"command": "python train.py {seed}", "policy": "my_batches.load_rightwards", "same_env": True}
    Path("train.py").touch()
    means = []
    for env in ("my_batches.Walk", batched("walks", kind="wrapped")):
        run = planned(script, env, evaluation={"final_episodes": 30})
        request = run.requests.final
        means.append(playing.evaluate(request.applied_to(run.spec), Path(), request, may_probe=True).means)
    assert means[0] == means[1] and means[0]["info/is_success"] == 1


@pytest.mark.snakemake
def test_a_study_of_batched_envs():
    walk = batched("walks", kind="wrapped") | {"tests": {"short": {"kwargs": {"limit": 1}, "episodes": 5}}}
    agents = {
        "ppo": {"params": ON_POLICY, "n_envs": 4, "per_env": {"walk": {"policy": "MultiInputPolicy"}}},
        "right": {"algo": "fixed", "policy": "my_batches.rightwards"},
    }
    envs = {"poles": POLES, "walk": walk}
    project = Project(".", TINY | {"steps": 64, "envs": envs, "agents": agents, "video": True})
    project.snakemake()

    scores = project.table("scores").set_index(["env", "agent"])["score"]
    assert 8 <= scores["poles", "right"] <= 11 and 3.25 <= scores["walk", "right"] <= 7
    assert "vectorised implementations of poles and walk" in (project.results / "report.html").read_text()
    videos = list(project.results.rglob("*.mp4"))
    assert len(videos) == 4
    for path in videos:
        with av.open(path) as film:
            assert next(film.decode(video=0)).width == (16 if "walk" in str(path) else 600)
    model, env = load(project.results).model("poles", "ppo", 0)
    observations = env.reset()
    for _ in range(60):
        observations, rewards, _, _ = env.step(model.predict(observations)[0])
        assert rewards.tolist() == [1]
