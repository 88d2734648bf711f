"""The methods text, which a paper should be able to use as it is."""

import numpy as np
import pytest

from helpers import ON_POLICY, TINY, report_on
from seedbed.reporting.text.answer import study_sentence
from seedbed.reporting.text.definitions import definition
from seedbed.reporting.text.methods import methods
from seedbed.reporting.text.setting_words import setting_phrase
from test_answer import SPREAD, findings_on, ranges


def without_versions(findings):
    text = methods(findings)
    for name in ("stable-baselines3", "seedbed"):
        text = text.replace(findings.provenance.versions[name][0], "X")
    return text.split("\n\n")


def test_a_sweep_and_its_metrics():
    agents = {
        "ppo": {"params": ON_POLICY},
        "wide": {"algo": "ppo", "normalize": True, "params": ON_POLICY, "sweep": {"params.gamma": [0.9, 0.95]}},
        "dice": {"algo": "fixed", "policy": "random"},
    }
    metrics = {"best": {"model": "best"}, "speed": {"area": True}}
    analysis = TINY["analysis"] | {"labels": {"ppo": "PPO"}, "band": "se"}
    _, findings = report_on(TINY | {"steps": 16, "agents": agents, "metrics": metrics, "analysis": analysis})
    training, scores = without_versions(findings)[:2]
    assert training == (
        "We trained the agents PPO and wide (PPO) in 2 variants on CartPole-v1 for 16 environment steps per run, with "
        "1 seed per agent and environment, using Stable-Baselines3 X and Seedbed X. The baseline dice is a fixed "
        "policy, which was evaluated without training. For PPO and wide, we used a rollout length of 16, a batch size "
        "of 16, 2 epochs per update and one hidden layer of 16 units. For wide, we used observation normalisation and "
        "reward normalisation. For wide, we varied the discount factor (0.9 or 0.95). All other hyperparameters had "
        "Stable-Baselines3's defaults."
    )
    assert scores == (
        "During training, the policy was evaluated every 64 steps for 2 deterministic episodes. A run's score is the "
        "mean return of the final policy over 3 deterministic episodes. A run's value of the metric best is the mean "
        "return of the best model over 3 deterministic episodes. A run's value of the metric speed is the area under "
        "the curve of the evaluation return, divided by its steps. Final evaluations used environment seeds that "
        "served neither for training nor to choose a model. Areas are by the trapezoid rule. A run's best model is the "
        "one with the highest mean return in the periodic evaluations. Curves show the mean over runs, and bands show "
        "± one standard error."
    )
    assert definition(findings) == "mean return of the final policy over 3 deterministic episodes"


def test_a_game():
    roles = {"left": {"algo": "ppo", "params": ON_POLICY}, "right": {"initial": ["random"], "fixed": True}}
    game = {"env": "my_games.BiasedRps", "roles": roles, "rounds": 1, "episodes": 2}
    _, findings = report_on(TINY | {"steps": 16, "agents": {}, "envs": {}, "games": {"rps": game}})
    assert without_versions(findings)[0] == (
        "In the game rps, the roles left (PPO) and right (fixed) played 1 round of self-play, with 1 seed, using "
        "Stable-Baselines3 X and Seedbed X. In each round, a role that was not fixed trained for 16 environment steps "
        "against the other role's earlier policies, mixed by the Nash equilibrium of the payoff matrix. Each pair of "
        "policies played 2 episodes for its payoff. For left, we used a rollout length of 16, a batch size of 16, 2 "
        "epochs per update and one hidden layer of 16 units. All other hyperparameters had Stable-Baselines3's "
        "defaults."
    )
    value = findings.games["rps"].rounds["value"].iloc[-1]
    assert study_sentence(findings).startswith(f"In rps, left's return between the final mixtures is {value:.3g} ")


@pytest.mark.parametrize(
    ("interval", "top", "named"),
    [
        ("auto", 5 * SPREAD + 60, {"Student's", "Welch's"}),
        ("auto", np.full(5, 100), {"Student's", "Gaffke's", "MOVER"}),
        ("t", SPREAD + 97, {"Student's", "Welch's"}),
        ("bounded", SPREAD + 60, {"Gaffke's"}),
        ("percentile", SPREAD + 60, {"percentile"}),
    ],
)
def test_only_the_methods_that_were_used_are_named(interval, top, named):
    by_env = {"e": {"a": top, "b": 5 * SPREAD + 30}}
    text = methods(findings_on(by_env, envs={"e": {"bounds": [0, 100]}}, analysis={"interval": interval}))
    assert {name for name in ("Student's", "Welch's", "Gaffke's", "MOVER", "percentile") if name in text} == named


def test_the_comparisons_across_envs():
    findings = findings_on({env: {"a": 5 * SPREAD + 60, "b": 5 * SPREAD + 30} for env in "ef"}, envs=ranges("ef"))
    assert methods(findings).endswith(
        "Agents were compared in pairs by the difference of their means on each environment, and by the difference of "
        "their IQMs across environments. A difference has Welch's interval. The two-sided p-values invert these "
        "intervals, and were adjusted by Holm's method over all pairs on all environments (and separately over the "
        "pairs across environments). We call a difference clear if its adjusted p is below 0.05."
    )


@pytest.mark.parametrize(
    ("key", "value", "phrase"),
    [
        ("params.learning_rate", "lin_0.001", "a learning rate falling linearly from 0.001 to 0"),
        ("params.policy_kwargs.net_arch", [64, 32], "hidden layers of 64 and 32 units"),
        ("params.policy_kwargs.activation_fn", {"import": "torch.nn.ReLU"}, "the activation function ReLU"),
        ("params.train_freq", [1, "episode"], "an update every episode"),
        ("params.gradient_steps", 1, "1 gradient step per update"),
        ("params.normalize_advantage", False, "no advantage normalisation"),
        ("params.buffer_size", 50000, "a replay buffer size of 50,000"),
        ("params.own_weight", 0.25, "own weight = 0.25"),
        ("wrappers", [{"import": "my.Sticky", "with": {"p": 0.25}}], "the wrapper Sticky (p = 0.25)"),
    ],
)
def test_a_setting_in_words(key, value, phrase):
    assert setting_phrase(key, value) == phrase
