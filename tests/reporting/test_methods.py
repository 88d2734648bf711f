"""The methods text, which a paper should be able to use as it is."""

import numpy as np
import pytest

from helpers import ON_POLICY, TINY, report_on
from seedbed.reporting.text.answer import study_sentence
from seedbed.reporting.text.methods import methods
from seedbed.reporting.text.setting_words import setting_phrase
from test_answer import SPREAD, findings_on, ranges, study
from texts import assert_golden, methods_by_line, numbers_in


def test_a_sweep_and_its_metrics():
    agents = {
        "ppo": {"params": ON_POLICY},
        "wide": {"algo": "ppo", "normalize": True, "params": ON_POLICY, "sweep": {"params.gamma": [0.9, 0.95]}},
        "dice": {"algo": "fixed", "policy": "random"},
    }
    metrics = {"best": {"model": "best"}, "speed": {"area": True}}
    analysis = TINY["analysis"] | {"labels": {"ppo": "PPO"}, "band": "se"}
    _, findings = report_on(TINY | {"steps": 16, "agents": agents, "metrics": metrics, "analysis": analysis})
    assert_golden("methods_sweep", methods_by_line(findings))


def test_a_game():
    roles = {"left": {"algo": "ppo", "params": ON_POLICY}, "right": {"initial": ["random"], "fixed": True}}
    game = {"env": "my_games.BiasedRps", "roles": roles, "rounds": 1, "episodes": 2}
    _, findings = report_on(TINY | {"steps": 16, "agents": {}, "envs": {}, "games": {"rps": game}})
    assert_golden("methods_game", methods_by_line(findings).partition("\n\n")[0])
    value = findings.games["rps"].rounds["value"].iloc[-1]
    assert numbers_in(study_sentence(findings))[0] == pytest.approx(value, rel=0.01)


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


def test_the_statistics():
    pooled = findings_on({env: {"a": 5 * SPREAD + 60, "b": 5 * SPREAD + 30} for env in "ef"}, envs=ranges("ef"))
    studies = {"pooled": pooled, "decide": study("decide"), "diverged": study("diverged")}
    texts = [f"# {name}\n{methods_by_line(findings)}" for name, findings in studies.items()]
    assert_golden("methods_statistics", "\n\n".join(texts))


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
