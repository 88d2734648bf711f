"""A resume is called exact only if it was checked."""

import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import nullcontext

import pandas as pd
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback

from helpers import ROOT, outcome, stored, train
from resume_cases import FAMILIES, USER_CODE, Case, Walk, stock
from resumes import as_in_a_long_run
from seedbed.bundle import script_command
from seedbed.config.experiment import expand
from seedbed.plan.plan import plan_experiment
from seedbed.runners.interface import TrainingJob
from seedbed.runners.sb3.checkpoint import journal
from seedbed.runners.sb3.training.trainer import Trainer
from seedbed.store.checkpoints import checkpoint_files, digests_file
from seedbed.store.repeatability import first_inexact_resume
from seedbed.store.run import PausedError

CASES = FAMILIES | USER_CODE
HIDDEN = {"episodes": 0}


def planned(case, **changes):
    return plan_experiment(expand(case.config() | changes)).runs[0]


def here(name):
    return f"{__name__}.{name}"


@pytest.mark.parametrize("name", CASES)
def test_a_long_run_resumes_exactly(name):
    case = CASES[name]
    run = planned(case)
    third = run.spec.steps // 3
    with as_in_a_long_run():
        broken = train(run, "broken", kill_at=[2 * third + 28 * run.spec.n_envs], every_steps=third)
    assert (broken.result().exact, broken.result().warnings, broken.result().segments) == (True, [], 2)
    assert outcome(broken) == outcome(train(run, "whole"))


class AnyTypes(Walk):
    def __init__(self):
        super().__init__()
        self.generator = random.Random(1)
        self.table = pd.DataFrame({"visits": [0.0]})
        self.network = torch.nn.Linear(1, 1)
        self.visits = lambda: self.table.at[0, "visits"]
        self.callback = None

    def noise(self):
        self.table.at[0, "visits"] += 1
        calls = self.callback.n_calls if self.callback else 0
        return self.generator.random() + self.network(torch.ones(1)).item() + (self.visits() + calls) / 100


class Unpicklable(Walk):
    def __init__(self):
        super().__init__()
        self.numbers = (number % 7 for number in range(10**6))

    def noise(self):
        return next(self.numbers)


class Introduces(BaseCallback):
    def _on_training_start(self):
        self.training_env.envs[0].unwrapped.callback = self

    def _on_step(self):
        return True


class Gravity(BaseCallback):
    def _on_training_start(self):
        self.gravity = self.training_env.envs[0].unwrapped.model.opt.gravity

    def _on_step(self):
        self.gravity[2] = self.n_calls / 100 - 9.8
        return True


SB3 = "stable_baselines3.common"
FURTHER = {
    "attributes of any type, and a callback": Case(
        {"entry_point": here("AnyTypes")}, {"callbacks": [here("Introduces")]}
    ),
    "an attribute that cannot be pickled": Case({"entry_point": here("Unpicklable")}),
    "a callback holds an array of MuJoCo's": Case(stock("Hopper-v5"), {"callbacks": [here("Gravity")]}),
    "wrappers with a file and a clock": Case(
        stock("LunarLander-v3", 25),
        {"wrappers": ["gymnasium.wrappers.RecordEpisodeStatistics", {f"{SB3}.monitor.Monitor": {"filename": "m"}}]},
    ),
    "a progress bar": Case(stock("Acrobot-v1"), {"callbacks": [f"{SB3}.callbacks.ProgressBarCallback"]}),
}


@pytest.mark.filterwarnings("ignore:rich is experimental")
@pytest.mark.parametrize("name", FURTHER)
def test_further_user_code_resumes_exactly_twice(name):
    run = planned(FURTHER[name])
    with as_in_a_long_run():
        broken = train(run, "broken", kill_at=[126, 190], every_steps=64).result()
    assert (broken.exact, broken.digest) == (True, train(run, "whole").result().digest)


def test_a_checkpoint_is_checked_even_if_the_kill_comes_right_after_it():
    run = planned(CASES["a callback holds the envs"])
    with as_in_a_long_run():
        broken = train(run, "broken", kill_at=[65, 69, 129], every_steps=4)
    assert broken.result().exact and outcome(broken) == outcome(train(run, "whole"))


def test_a_long_runs_checkpoint_does_not_grow_with_its_steps():
    sizes = []
    for steps in (400, 4000):
        run = planned(Case({"entry_point": "resume_cases.Walk"}, steps=steps))
        with as_in_a_long_run():
            sizes.append(checkpoint_files(train(run, str(steps)).checkpoints)[0].stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


class Endless(Walk):
    def step(self, action):
        return *super().step(action)[:3], False, {}


def test_an_episode_that_never_ends_gets_keyframes_in_its_middle(monkeypatch):
    monkeypatch.setattr(journal, "LONGEST_SPAN", 1000)
    run = planned(Case({"entry_point": here("Endless")}, steps=3300))
    with as_in_a_long_run():
        broken = train(run, "broken", kill_at=[3250], every_steps=3200)
    assert broken.result().exact and outcome(broken) == outcome(train(run, "whole"))


class HiddenCount(Walk):
    """Keeps a count where no snapshot looks, and shows it only as an episode starts."""

    def reset(self, *, seed=None, options=None):
        HIDDEN["episodes"] += 1
        self.goal = HIDDEN["episodes"]
        return super().reset(seed=seed)


class HiddenInCallback(BaseCallback):
    def _on_step(self):
        HIDDEN["episodes"] += 1
        self.model.ent_coef = HIDDEN["episodes"] / 100
        return True


@pytest.mark.parametrize(
    ("case", "kill_at", "reason"),
    [
        (Case({"entry_point": here("HiddenCount")}), 125, "it differs from the interrupted run"),
        (Case({"entry_point": here("HiddenCount")}), 66, "could not be checked, as a replay of HiddenCount did not"),
        (
            Case({"entry_point": "resume_cases.Walk"}, {"callbacks": [here("HiddenInCallback")]}),
            125,
            "it differs from the interrupted run",
        ),
    ],
)
@pytest.mark.parametrize("regime", [nullcontext, as_in_a_long_run])
def test_state_that_no_checkpoint_holds_is_found_out(case, kill_at, reason, regime):
    with regime():
        result = train(planned(case), kill_at=[kill_at], every_steps=64).result()
    [warning] = result.warnings
    assert not result.exact and first_inexact_resume([warning]) == 64 and reason in warning


def test_a_check_that_a_second_kill_cuts_short_goes_on_after_it():
    run = planned(CASES["a callback holds the envs"])
    folder = train(run, kill_at=[190], finish=False, every_steps=128)
    file = digests_file(checkpoint_files(folder.checkpoints)[0])
    *digests, last = file.read_text().splitlines()
    file.write_text("\n".join([*digests, last.replace('"digest": "', '"digest": "0')]) + '\n{"step": 2')
    result = train(run, kill_at=[140], every_steps=8).result()
    assert not result.exact and first_inexact_resume(result.warnings) == 128


class Interrupting(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == 90:
            os.kill(os.getpid(), signal.SIGTERM)
        return True


def test_a_pause_leaves_evidence_for_what_a_replay_cannot_check():
    shared = CASES["a callback and the envs share a list"]
    run = planned(
        shared._replace(agent=shared.agent | {"callbacks": [*shared.agent["callbacks"], here("Interrupting")]})
    )
    with pytest.raises(PausedError, match="paused at step 96"):
        Trainer(TrainingJob(stored(run))).train()
    result = train(run).result()
    assert (result.exact, result.warnings) == (True, [])
    assert result.digest == train(planned(shared), "whole").result().digest


class Slow(Walk):
    def step(self, action):
        time.sleep(0.01)
        return super().step(action)


def test_a_job_with_little_time_replays_from_the_last_end_of_an_episode(monkeypatch):
    monkeypatch.setattr("seedbed.runners.sb3.training.resuming._ALWAYS_TIME_TO_REPLAY_SECONDS", 0.2)
    run = planned(Case({"entry_point": here("Slow")}, steps=32))
    folder = train(run, kill_at=[25], finish=False, every_steps=24)
    with pytest.raises(PausedError):
        Trainer(TrainingJob(folder, deadline=0.0)).train()
    assert train(run).result().exact and outcome(folder) == outcome(train(run, "whole"))


def test_a_box2d_run_with_no_time_for_its_replay_is_not_called_exact(monkeypatch):
    monkeypatch.setattr("seedbed.runners.sb3.training.resuming._ALWAYS_TIME_TO_REPLAY_SECONDS", 0)
    run = planned(CASES["Box2D: BipedalWalker-v3"])
    folder = train(run, kill_at=[900], finish=False, every_steps=800)
    with pytest.raises(PausedError):
        Trainer(TrainingJob(folder, deadline=0.0)).train()
    result = train(run).result()
    assert not result.exact and "BipedalWalker" in result.warnings[0]


def test_a_larger_budget_on_box2d_equals_a_run_made_at_it():
    case = CASES["Box2D: BipedalWalker-v3"]
    train(planned(case, steps=704))
    continued = train(planned(case))
    assert continued.result().exact and "Continued from step 704" in continued.result().warnings[0]
    assert outcome(continued) == outcome(train(planned(case), "whole"))


COUNTING = """
import itertools
import resume_cases

COUNT = itertools.count()

class Counting(resume_cases.SetOrder):
    def step(self, action):
        self.goal = next(COUNT) / 100
        return super().step(action)
"""


def test_a_larger_budget_that_cannot_continue_exactly_starts_afresh_in_a_new_process(tmp_path):
    (tmp_path / "counting.py").write_text(COUNTING)
    shutil.copy(ROOT / "benchmarks/resume_cases.py", tmp_path)
    case = Case({"entry_point": "counting.Counting"})

    def trained(run):
        subprocess.run([*script_command("train"), run.folder], check=True)
        return run.result()

    trained(stored(planned(case, steps=96)))
    longer = trained(stored(planned(case)))
    assert (longer.exact, longer.segments) == (True, 1)
    assert "Started afresh" in longer.warnings[0] and "could not be continued exactly" in longer.warnings[0]
    # The two processes also list a set of strings alike.
    assert longer.digest == trained(stored(planned(case), "whole")).digest
