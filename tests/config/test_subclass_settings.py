"""A subclass of an algorithm shows what it inherits and its own defaults."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from helpers import ON_POLICY, ROOT, TINY, planned, report_on
from seedbed.config.algorithms.constructors import COMPUTED
from seedbed.config.algorithms.defaults import default_params, effective_params
from seedbed.reporting.text.methods import methods
from seedbed.reporting.text.settings import settings_tables
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.model.agents import algorithm_class, build_model
from seedbed.tuning.reporting.summary import summarise
from texts import numbers_in


def built(agent):
    spec = planned(agent).spec
    return build_model(spec, training_envs(spec), algorithm_class(spec))


@pytest.mark.parametrize(
    ("name", "params", "expected"),
    [
        ("Curious", {}, {"beta": 0.25, "gamma": 0.99}),
        ("Curious", {"beta": 1, "gamma": 0.5}, {"beta": 1, "gamma": 0.5}),
        ("Patient", {}, {"beta": 0.25, "bonus": 3, "gamma": 0.995, "gae_lambda": 0.8, "ent_coef": 0.02}),
        ("Patient", {"gae_lambda": 0.7, "bonus": 1}, {"bonus": 1, "gae_lambda": 0.7}),
        ("Renaming", {"horizon": 4}, {"gamma": 0.75, "learning_rate": 0.01, "n_epochs": 10}),
    ],
)
def test_the_source_shows_the_values_that_the_model_has(name, params, expected):
    found = effective_params(f"my_agents.{name}", params)
    model = built({"algo": f"my_agents.{name}", "params": params})
    assert {key: found[key] for key in expected} == {key: getattr(model, key) for key in expected} == expected


def test_a_value_that_the_source_does_not_show_is_not_guessed():
    Path("unclear.py").write_text(
        "import os\nfrom stable_baselines3 import SAC\n"
        "class Moody(SAC):\n"
        "    def __init__(self, *args, **kwargs):\n"
        "        if os.environ.get('MOOD'):\n"
        "            kwargs['gamma'] = 0.5\n"
        "        super().__init__(*args, **kwargs)\n"
    )
    assert [default_params("unclear.Moody")[key] for key in ("gamma", "tau")] == [COMPUTED, 0.005]
    assert default_params("my_agents.Renaming")["vf_coef"] == COMPUTED


@pytest.mark.cold
def test_reading_the_defaults_imports_neither_torch_nor_the_subclass():
    code = (
        "import sys; from seedbed.config.algorithms.defaults import default_params;"
        "print(default_params('my_agents.Patient')['gamma'], {'torch', 'my_agents'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-B", "-c", code], cwd=ROOT / "tests/user_code") == b"0.995 set()\n"


def test_the_report_the_methods_and_the_trials_have_them():
    params = ON_POLICY | {"n_epochs": 1}
    tune = {"budget": 2, "cut": None, "space": {"params.gamma": [0.9, 0.8], "params.beta": {"uniform": [0.5, 1]}}}
    agents = {
        "ppo": {"params": params},
        "patient": {"algo": "my_agents.Patient", "params": params},
        "tuned": {"algo": "my_agents.Curious", "params": params, "tune": tune},
    }
    evaluation = {"every": 0, "episodes": 1, "final_episodes": 1}
    _, findings = report_on(TINY | {"steps": 16, "agents": agents, "evaluation": evaluation}, draw=True)

    [table] = settings_tables(findings)
    rows = {row.key: row.texts[:2] for row in table.rows}
    assert (rows["params.gamma"], rows["params.beta"]) == (("0.99", "0.995"), ("", "0.25"))
    assert rows["params.vf_coef"] == ("0.5", "0.5")
    text = methods(findings)
    assert "patient (Patient, a subclass of PPO)" in text
    own = " ".join(sentence for sentence in text.split(". ") if sentence.startswith("For patient"))
    assert set(numbers_in(own)) >= {0.995, 0.02, 0.25}
    [trials] = Path("results/tiny/tuning").rglob("trials.csv")
    assert pd.read_csv(trials).loc[0, ["params.gamma", "params.beta"]].tolist() == [0.99, 0.25]
    assert [row[2] for row in summarise(findings, findings.searches[0]).settings.rows] == ["0.99", "0.25"]


@pytest.mark.parametrize("algo", ["ppo", "a2c", "dqn"])
@pytest.mark.parametrize(
    "arguments",
    [
        {"optimizer_kwargs": None},
        {"optimizer_kwargs": {}},
        {"import": "builtins.dict", "with": {"optimizer_kwargs": None, "net_arch": None}},
    ],
)
def test_both_engines_have_the_same_optimiser_settings(algo, arguments):
    params = {"policy_kwargs": arguments} | ({"use_rms_prop": False} if algo == "a2c" else {})
    sb3, fast = (built({"algo": algo, "engine": each, "params": params}).policy.optimizer for each in ("sb3", "fast"))
    assert isinstance(fast, torch.optim.Adam) and fast.defaults == sb3.defaults
