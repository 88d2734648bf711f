import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from gymnasium import spaces

from helpers import OFF_POLICY, ON_POLICY, TINY, carry_out, outcome, planned, report_on, stored, train
from seedbed.config.experiment import expand
from seedbed.config.resolved import resolved_yaml
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.curves import learning_curve
from seedbed.reporting.html.charts import charts
from seedbed.runners.sb3.evaluation.evaluate import final_evaluation
from seedbed.runners.sb3.evaluation.players import RandomPlayer
from seedbed.runners.sb3.files import copy_model
from seedbed.runners.sb3.smoke_test.agent_check import check_agent
from seedbed.smoke_test.short_run import measure_short_run

RULES = """
import gymnasium as gym
import numpy as np

class Pay(gym.Env):
    '''Pays each of five actions its number, times the wage.'''
    observation_space, action_space = gym.spaces.Box(0, 5, (1,)), gym.spaces.Discrete(5)

    def __init__(self, wage=1):
        self.wage = wage

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.full(1, self.time, np.float32), float(action * self.wage), self.time == 5, False, {}

class OnlyThree(Pay):
    def action_masks(self):
        return np.arange(5) == 3

def by_the_clock(observation):
    return int(observation[0])

class Counter:
    count = 5

    def __call__(self, observation):
        self.count -= 1
        return self.count

def too_much(observation):
    return 7
"""
DICE = {"algo": "fixed", "policy": "random"}
PPO = {"algo": "ppo", "params": ON_POLICY}


@pytest.fixture(autouse=True)
def rules():
    Path("rules.py").write_text(RULES)


def fixed(policy, **keys):
    return {"algo": "fixed", "policy": policy} | keys


def final_score(run):
    ended = train(run)
    return final_evaluation(ended.spec(), ended.folder, run.requests.final)["return"]


def test_fixed_policies_are_in_the_tables_and_level_in_the_curves():
    env = {"entry_point": "rules.Pay", "tests": {"double": {"kwargs": {"wage": 2}}}, "threshold": 10}
    config = TINY | {
        "steps": 64,
        "seeds": 2,
        "envs": {"pay": env},
        "agents": {"ppo": PPO, "dice": DICE, "clock": fixed("rules.by_the_clock")},
        "metrics": {"speed": {"tag": "episode/return", "area": True}},
    }
    results, findings = report_on(config)
    for table, score in ((results.scores, 10), (results.metric("speed").scores, 10), (results.tests, 20)):
        assert table.loc[table["agent"] == "clock", "score"].tolist() == [score, score]
    assert results.scores.set_index("agent").loc["dice", "steps"].tolist() == [0, 0]
    assert findings.warnings == []

    [axes] = Canvas(findings).draw(learning_curve, "pay", "eval/mean_reward").axes
    assert ([0, 1], [10, 10]) in [(list(line.get_xdata()), list(line.get_ydata())) for line in axes.lines]
    trace = charts(findings)[0].traces[-1]
    assert (trace.x, trace.mean) == ([0, 64], [10, 10])

    model, vec_env = results.model("pay", "clock")
    vec_env.reset()
    observation, *_ = vec_env.step(np.array([0]))
    assert model.predict(observation)[0].tolist() == [1]
    assert carry_out(plan_experiment(expand(config | {"steps": 80}))).count("train") == 2


def test_a_random_policy_repeats_by_seed_and_keeps_to_the_masks():
    run = planned(DICE, "Pendulum-v1", steps=None)
    assert outcome(train(run)) == outcome(train(run, "again"))
    many = {"final_episodes": 200}
    scores = [final_score(planned(DICE, "rules.Pay", seeds=[seed], evaluation=many)) for seed in (0, 1)]
    assert scores[0] != scores[1]
    assert scores == pytest.approx([10, 10], abs=0.8)
    assert final_score(planned(DICE, "rules.OnlyThree")) == 15


def test_random_actions_follow_the_masks_of_several_choices():
    assert RandomPlayer(spaces.MultiDiscrete([2, 3]), 0).act(None, np.array([0, 1, 0, 0, 1])).tolist() == [1, 2]
    assert RandomPlayer(spaces.MultiBinary(2), 0).act(None, np.array([0, 1, 1, 0])).tolist() == [1, 0]


def test_a_scripted_class_is_made_anew_for_each_episode():
    assert final_score(planned(fixed("rules.Counter"), "rules.Pay", evaluation={"n_envs": 2})) == 4 + 3 + 2 + 1


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (PPO | {"normalize": {"clip_obs": 0.5}, "frame_stack": 2}, "Pendulum-v1"),
        ({"algo": "sac", "params": OFF_POLICY, "wrappers": ["gymnasium.wrappers.NormalizeObservation"]}, "Pendulum-v1"),
        ({"algo": "dqn", "params": OFF_POLICY | {"exploration_final_eps": 0.5}}, "rules.Pay"),
        (PPO | {"algo": "maskable_ppo"}, "rules.OnlyThree"),
    ],
)
def test_a_saved_model_scores_as_its_own_run_did(agent, env):
    top = {"steps": 64, "evaluation": TINY["evaluation"] | {"deterministic": agent["algo"] != "dqn"}}
    source = planned(agent, env, **top)
    score = final_score(source)
    copy_model(stored(source).folder / "model.zip", Path("saved/0.zip"))
    seeing = {key: agent[key] for key in ("frame_stack", "wrappers") if key in agent}
    assert final_score(planned(fixed("saved/{seed}.zip", **seeing), env, **top)) == score


def test_a_saved_model_counts_by_content_and_must_fit():
    shutil.copy(train(planned(PPO | {"normalize": True}, steps=16)).folder / "model.zip", "a.zip")
    shutil.copy("a.zip", "b.zip")
    run = planned(fixed("a.zip"))
    assert run.stored.fingerprint == planned(fixed("b.zip")).stored.fingerprint
    with pytest.raises(UserError, match="trained under VecNormalize"):
        train(run)
    with pytest.raises(UserError, match="frame_stack that the model was trained with"):
        check_agent(planned(fixed("a.zip", frame_stack=2)).spec, [])

    experiment = expand(TINY | {"agents": {"old": fixed("a.zip"), "dice": DICE}})
    again = expand(yaml.safe_load(resolved_yaml(experiment)))
    assert [each.spec for each in again.pairings] == [each.spec for each in experiment.pairings]

    Path("b.zip").write_text("text")
    assert run.stored.fingerprint != planned(fixed("b.zip")).stored.fingerprint
    with pytest.raises(UserError, match="is no SB3 model"):
        check_agent(planned(fixed("b.zip")).spec, [])


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (DICE | {"params": {"gamma": 0.9}}, "agent.params: means nothing"),
        (DICE | {"steps": 10}, "agent.steps: means nothing"),
        (DICE | {"save_every": 10}, "agent.save_every: means nothing"),
        ({"algo": "fixed"}, "needs a `policy`"),
        (fixed("MlpPolicy"), "must be random"),
        (fixed("gone-{seed}.zip"), "agent.policy: gone-0.zip is no file"),
        (fixed("rules.too_much"), r"returned 7. Return one action of Discrete\(5\)"),
    ],
)
def test_mistakes_are_named(agent, message):
    with pytest.raises(UserError, match=message):
        check_agent(planned(agent, "rules.Pay").spec, [])


def test_try_measures_a_fixed_policy():
    run = planned(DICE, "rules.Pay")
    measured = measure_short_run(run.spec, run.options, None, "dice", print)
    assert (measured.steps, measured.warnings, measured.fast_spec) == (0, [], None)
    assert measured.run_seconds > 0
