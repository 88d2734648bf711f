"""The episode monitor, the statistics reporter and its writers."""

import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import HParam, Image

import seedbed
from helpers import ON_POLICY, outcome, planned, points_of, train
from seedbed.logs.segments import read_segments
from seedbed.runners.sb3.recording.live_csv import LiveCsv
from seedbed.runners.sb3.smoke_test.agent_check import check_agent
from seedbed.runners.sb3.smoke_test.diagnosis import describe_failure

AGENT = {"algo": "ppo", "params": ON_POLICY}


class Scripted(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, infos):
        self.infos = infos

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, 1.5, self.time == len(self.infos), False, self.infos[self.time - 1]


def one_episode(env):
    _, info = env.reset()
    while "episode" not in info:
        *_, info = env.step(0)
    return info["episode"]


def test_the_monitor_reduces_each_numeric_key():
    names = ("hits", "enemy_count", "gold_amount", "is_success", "peak", "low_x", "low_y", "noise")
    infos = [dict.fromkeys(names, value) for value in (1, np.float32(4), np.array(1))]
    infos[1] |= {"late": True, "rare_count": 6, "text": "a", "vector": np.ones(2), "nothing": None, "bad": np.nan}
    env = seedbed.EpisodeMonitor(Scripted(infos), {"peak": "max", "low*": "min", "low_y": "last", "noi?e": "ignore"})
    expected = {
        "hits": 6,
        "enemy_count": 2,
        "gold_amount": 2,
        "is_success": 1,
        "peak": 4,
        "low_x": 1,
        "low_y": 1,
        "late": 1,
        "rare_count": 6,
    }
    assert one_episode(env) == one_episode(env) == {"r": 4.5, "l": 3, "info": expected}


def test_the_monitor_keeps_nothing_of_past_episodes():
    env = seedbed.EpisodeMonitor(Scripted([{"hits": 1}]))
    one_episode(env)
    size = len(pickle.dumps(env))
    assert sum(one_episode(env)["r"] for _ in range(20_000)) == 30_000
    assert len(pickle.dumps(env)) == size


@pytest.mark.parametrize("vec_env", ["dummy", "subprocess"])
def test_statistics_and_info_keys_reach_every_writer(vec_env):
    agent = AGENT | {
        "vec_env": vec_env,
        "callbacks": ["my_code.Annealer"],
        "writers": [{"my_code.JsonWriter": {"path": "out.jsonl"}}],
    }
    run = train(planned(agent, "my_code.Walk"))
    about, *rows = map(json.loads, Path("out.jsonl").read_text().splitlines())
    names = {"experiment": "tiny", "env": "env", "agent": "agent", "seed": 0, "fingerprint": run.fingerprint}
    assert about.items() >= (names | {"step": 0, "final": {}}).items()
    assert (about["settings"]["vec_env"], about["settings"]["params"]["gamma"]) == (vec_env, 0.99)
    row, calls = next(row for row in rows if row["step"] == 80), np.arange(65, 81)
    assert row["mine/calls"] == pytest.approx([calls.mean(), calls.std(), 16])
    assert (row["walk/position"][2], row["mine/total"][2], row["mine/news"]) == (16, 1, "=half way, or so")

    points, live = points_of(run), pd.read_csv(run.segments / "progress.csv").query("step == 80").iloc[0]
    for tag, value in zip(("mine/calls", "mine/calls/std", "mine/calls/count"), row["mine/calls"], strict=True):
        assert points.series(tag)[1][4] == pytest.approx(value) == live[tag]
    assert (live["mine/news"], live["mine/total"]) == ("'=half way, or so", pytest.approx(row["mine/total"][0]))
    episodes = pd.DataFrame(outcome(run)["episodes"]["episodes"])
    assert episodes["info/late"].fillna(0).tolist() == [0] * 3 + [6] * 13
    assert episodes["info/distance"].tolist() == pytest.approx((-episodes["return"]).tolist(), abs=1e-5)
    assert points.series("episode/step_count")[1].tolist() == [6.5] * 16 and "eval/distance" in points.tags
    assert outcome(run) == outcome(train(planned(agent | {"writers": []}, "my_code.Walk"), "without writers"))


class Illustrator(BaseCallback):
    def _on_step(self):
        if self.n_calls == 1:
            self.logger.record("view", Image(np.zeros((4, 4, 3)), "HWC"))
            self.logger.record("weights", np.arange(9.0))
            self.logger.record("settings", HParam({"rate": 0.1}, {"rollout/ep_rew_mean": 0}))
            self.logger.record("hidden", 1.0, exclude="tensorboard")
        return True


def test_images_and_histograms_from_a_callback_are_kept():
    run = train(planned(AGENT | {"callbacks": ["test_recording.Illustrator"]}))
    points, attachments, _ = read_segments(run.segments, run.result().logs)
    assert {"view", "weights", "_hparams_/experiment"} <= {each.tag for each in attachments}
    assert "hidden" not in points.tags


def test_the_live_csv_waits_widens_and_rewinds():
    path = Path("live.csv")
    live = LiveCsv(path, required_fields=["loss"])
    live.write({"step": 1})
    assert not path.exists()
    live.write({"step": 2, "loss": 0.5, "note": "a,\nb"})
    saved = pickle.dumps(live.state())
    live.write({"step": 3, "late": 7})
    assert path.read_text() == 'step,loss,note,late\n1,,,\n2,0.5,"a,\nb",\n3,,,7\n'
    resumed = LiveCsv(path, required_fields=["loss"])
    resumed.restore(pickle.loads(saved))
    resumed.write({"step": 3})
    assert path.read_text() == 'step,loss,note\n1,,\n2,0.5,"a,\nb"\n3,,\n'


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ({"wrappers": ["my_code.RunningScal"]}, "my_code has no RunningScal. Did you mean RunningScale?"),
        ({"wrappers": [{"my_code.Tripwire": {"paws": 1}}]}, "unexpected keyword argument 'paws'"),
        (
            {
                "params": {
                    "policy_kwargs": {
                        "features_extractor_class": "my_code.TinyExtractor",
                        "features_extractor_kwargs": {"width": -1},
                    }
                }
            },
            'my_code.py", line',
        ),
        ({"algo": "maskable_ppo"}, "needs an env with a method action_masks"),
        ({"policy": "MLPPolicy"}, "Choose from: MlpPolicy"),
        ({"noise": {"std": 0.1}}, "takes no action noise"),
    ],
)
def test_a_mistake_around_own_code_is_explained(agent, expected):
    with pytest.raises((seedbed.UserError, AssertionError)) as raised:
        check_agent(planned(AGENT | agent).spec, [])
    assert expected in describe_failure(raised.value)
