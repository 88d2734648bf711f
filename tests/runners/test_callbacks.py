"""SB3's own callbacks and logger, as users' code calls them."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback, ProgressBarCallback
from stable_baselines3.common.logger import TensorBoardOutputFormat
from stable_baselines3.common.monitor import Monitor

from helpers import ON_POLICY, TINY, outcome, planned, points_of, report_on, train
from seedbed.errors import UserError
from seedbed.logs.segments import read_segments
from seedbed.names import folder_name
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.catalogue import catalogue
from seedbed.reporting.figures.curves import env_grid, learning_curve
from seedbed.reporting.html.charts import charts
from seedbed.runners.sb3.training.callbacks import after_restore, build_callbacks, rebuilt_attributes

AGENT = {"algo": "ppo", "engine": "fast", "params": ON_POLICY}


class Steady(gym.Env):
    """Episodes of 5 steps. From the `late_from`th step of a copy on, its info has one more key."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, reward=1.0, late_from=10**9):
        self.reward, self.late_from, self.steps = reward, late_from, 0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        self.steps += 1
        info = {"is_success": self.reward > 0, "height": self.time, "enemy_count": 2}
        if self.steps >= self.late_from:
            info["late"] = 1
        return 0, self.reward, self.time == 5, False, info


def run_with(*callbacks, **env_kwargs):
    calls = [f"test_callbacks.{call}" if isinstance(call, str) else call for call in callbacks]
    env = {"entry_point": "test_callbacks.Steady", "kwargs": env_kwargs}
    return planned(AGENT | {"callbacks": calls}, env, steps=96)


def series(run, tag):
    return list(zip(*(part.tolist() for part in points_of(run).series(tag)), strict=True))


def attachments_of(run):
    return [(each.step, each.tag) for each in read_segments(run.segments, run.result().logs)[1]]


class Announcer(BaseCallback):
    """Logs as it starts, and keeps the TensorBoard output, as SB3's own examples do."""

    def _on_training_start(self):
        self.logger.record("setup/rate", 0.5)
        self.logger.record("setup/note", "hello")
        self.logger.dump()
        self.logger.record("setup/waiting", 3)
        self.output = next(each for each in self.logger.output_formats if isinstance(each, TensorBoardOutputFormat))
        self.writer = self.output.writer
        self.writer.add_scalar("setup/direct", 7, 0)

    def _on_step(self):
        if self.n_calls % 40 == 0:
            self.writer.add_scalars("losses", {"a": 1, "b": np.float32(2)}, np.int64(self.num_timesteps))
            self.output.writer.add_text("news", "more", self.num_timesteps)
        return True


def test_what_a_callback_logs_as_it_starts_is_logged_once_over_resumes():
    whole = train(run_with("Announcer"))
    assert series(whole, "setup/rate") == [(0, 0.5)]
    assert series(whole, "setup/direct") == [(0, 7)]
    assert series(whole, "setup/waiting") == [(16, 3)]
    assert series(whole, "losses/b") == [(40, 2), (80, 2)]
    resumed = train(run_with("Announcer"), "resumed", kill_at=[10, 45, 70])
    assert outcome(resumed) == outcome(whole)
    assert attachments_of(resumed) == attachments_of(whole)
    assert resumed.result().exact


class Scribe(BaseCallback):
    def _on_training_start(self):
        writer = self.logger.output_formats[0].writer
        Path(writer.get_logdir(), "mine.txt").write_text("mine")
        writer.add_hparams({"rate": 0.1, "kind": "a"}, {"accuracy": 0.25, "rollout/ep_rew_mean": 0})
        writer.add_scalar("precise", 0.125, 3, new_style=True, double_precision=True)
        writer.add_scalar(tag="eval/mean_reward", scalar_value=-1, global_step=3)
        writer.add_histogram("spread", np.arange(9), 3)
        writer.add_graph(torch.nn.Linear(2, 1), torch.zeros(2))
        writer.add_embedding(np.eye(2))
        writer.add_custom_scalars({"mine": {"both": ["Multiline", ["accuracy", "precise"]]}})
        with writer:
            writer.flush()
        self.logger.output_formats[0].close()
        self.logger.record("after", "closing")

    def _on_step(self):
        return True


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_tensorboard_writer_has_summary_writers_methods():
    run = train(run_with("Scribe"))
    assert (run.segments / "mine.txt").exists() and (run.segments / "projector_config.pbtxt").exists()
    assert series(run, "accuracy") == [(0, 0.25)]
    assert series(run, "precise") == [(3, 0.125)]
    assert series(run, "hparam/rollout/ep_rew_mean") == [(0, 0)]
    assert series(run, "callback_eval/mean_reward") == [(3, -1)]
    assert {value for tag in ("rollout/ep_rew_mean", "eval/mean_reward") for _, value in series(run, tag)} == {5}
    assert {"_hparams_/experiment", "spread", "after/text_summary"} <= {tag for _, tag in attachments_of(run)}


class HarderEvaluation(EvalCallback):
    def __init__(self):
        super().__init__(Monitor(Steady(reward=-2.0)), n_eval_episodes=1, eval_freq=40, verbose=0)

    def _on_step(self):
        if self.n_calls % 40 == 0:
            for tag in ("eval/height", "eval/mine", "eval/late", "episode/mine"):
                self.logger.record(tag, -3)
        return super()._on_step()


def test_a_users_evaluation_stays_out_of_seedbeds_series():
    run = train(run_with("HarderEvaluation"), kill_at=[70])
    ours = {"mean_reward": 5, "mean_ep_length": 5, "success_rate": 1, "height": 15}
    theirs = {"mean_reward": -10, "mean_ep_length": 5, "success_rate": 0, "height": -3}
    for name, value in ours.items():
        assert series(run, f"eval/{name}") == [(0, value), (64, value), (96, value)]
        assert series(run, f"callback_eval/{name}") == [(40, theirs[name]), (80, theirs[name])]
    assert series(run, "eval/mine") == [(40, -3), (80, -3)]
    live = pd.read_csv(run.segments / "progress.csv")
    assert live["eval/mean_reward"].dropna().tolist() == [5, 5, 5]


def test_a_late_info_key_does_not_join_a_users_series():
    run = train(run_with("HarderEvaluation", late_from=50))
    assert series(run, "eval/late") == [(40, -3), (80, -3)]


def test_each_seed_saves_its_own_checkpoints():
    arguments = {"save_freq": 96, "save_path": "saved/{env}/{agent}", "name_prefix": "seed-{seed}"}
    run = run_with({"stable_baselines3.common.callbacks.CheckpointCallback": arguments})
    for seed in (3, 4):
        train(replace(run, spec=replace(run.spec, seed=seed)), env="ALE/Pong-v5")
    saved = Path("saved", folder_name("ALE/Pong-v5"), "agent")
    assert sorted(path.name for path in saved.iterdir()) == ["seed-3_96_steps.zip", "seed-4_96_steps.zip"]


class Keeper(BaseCallback):
    def __init__(self, given):
        super().__init__()
        self.given = given

    def _on_step(self):
        return True


def test_placeholders_are_filled_at_any_depth_and_other_braces_stay():
    given = {"files": ["{agent}-{seed}-{step}", {"deep": "{env}{"}], "count": 2}
    run = run_with({"test_callbacks.Keeper": {"given": given}})
    [keeper] = build_callbacks(run.spec, run.options)
    assert keeper.given == {"files": ["agent-0-{step}", {"deep": "env{"}], "count": 2}
    assert run.spec.callbacks == [{"test_callbacks.Keeper": {"given": given}}]


def test_what_is_no_callback_is_refused():
    run = run_with("Steady")
    with pytest.raises(UserError, match="Steady must be a subclass of SB3's BaseCallback"):
        build_callbacks(run.spec, run.options)


class WatchedBar(ProgressBarCallback):
    def _on_training_end(self):
        Path("bar.txt").write_text(f"{self.pbar.n} of {self.pbar.total}")
        super()._on_training_end()


@pytest.mark.filterwarnings("ignore:rich is experimental")
def test_a_progress_bar_goes_on_from_the_restored_step():
    bar = WatchedBar()
    bar.init_callback(SimpleNamespace(num_timesteps=0))
    bar.on_training_start({"total_timesteps": 96}, {})
    bar.model.num_timesteps = 64
    after_restore([bar])
    bar.on_training_end()
    assert Path("bar.txt").read_text() == "64 of 96"
    assert "pbar" in rebuilt_attributes(bar)


def test_info_figures_name_their_reduction():
    envs = {
        "peak": {"entry_point": "test_callbacks.Steady", "info": {"h*": "max"}},
        "plain": {"entry_point": "test_callbacks.Steady"},
    }
    agents = {"ppo": AGENT | {"callbacks": ["test_callbacks.HarderEvaluation"]}}
    analysis = {"tags": ["episode/*", "eval/*"]}
    _, findings = report_on(TINY | {"steps": 48, "envs": envs, "agents": agents, "analysis": analysis})
    expected = {
        "episode/height (max per episode)",
        "eval/height (max per episode)",
        "episode/enemy_count (mean per episode)",
        "Evaluation success rate (last per episode)",
        *("Training return", "Evaluation return", "episode/mine", "eval/mine"),
    }
    assert expected <= {figure.title for figure in catalogue(findings) if figure.section == "peak"}
    assert expected <= {chart.y for chart in charts(findings)}
    [axes] = Canvas(findings).draw(learning_curve, "plain", "episode/height").axes
    assert axes.get_ylabel() == "episode/height (sum per episode)"
    titles = [axes.get_title() for axes in Canvas(findings).draw(env_grid, "episode/height").axes[:2]]
    assert titles == ["peak (max per episode)", "plain (sum per episode)"]
