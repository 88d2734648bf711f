from pathlib import Path

import pytest
import yaml

from helpers import report_on
from seedbed.config.experiment import expand
from seedbed.config.resolved import resolved_yaml
from seedbed.errors import UserError
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.catalogue import catalogue
from seedbed.reporting.figures.env_sweep import score_by_env_key
from texts import numbers_in

SWING = {"id": "Pendulum-v1", "sweep": {"kwargs.g": [2, 10]}}


def config(**keys):
    return {"name": "x", "steps": 64, "seeds": 2, "envs": {"swing": SWING}, "agents": ["ppo"]} | keys


def specs(experiment):
    return {(pairing.env_name, pairing.agent_name): pairing.spec for pairing in experiment.pairings}


def test_a_sweep_gives_the_runs_of_the_envs_written_out():
    by_hand = {f"swing-g={g}": {"id": "Pendulum-v1", "kwargs": {"g": g}} for g in (2, 10)}
    swept = expand(config())
    assert specs(swept) == specs(expand(config(envs=by_hand)))
    assert specs(expand(yaml.safe_load(resolved_yaml(swept)))) == specs(swept)


def test_any_key_is_swept_and_a_name_stays_the_id():
    envs = {"Pendulum-v1": {"kwargs": {"max_episode_steps": 9}, "sweep": {"kwargs.g": [2], "steps": [32, 96]}}}
    found = specs(expand(config(envs=envs)))
    assert list(found) == [("Pendulum-v1-g=2-steps=32", "ppo"), ("Pendulum-v1-g=2-steps=96", "ppo")]
    assert [(spec.env_id, spec.steps) for spec in found.values()] == [("Pendulum-v1", 32), ("Pendulum-v1", 96)]
    assert all(spec.env_kwargs == {"max_episode_steps": 9, "g": 2} for spec in found.values())


def test_other_keys_name_the_entry_or_one_of_its_envs():
    per_env = {"swing-g=2": {"params": {"gamma": 0.5}}, "swing": {"params": {"gamma": 0.8, "n_steps": 32}}}
    experiment = expand(
        config(
            envs={"Acrobot-v1": None, "swing": SWING},
            agents={"ppo": {"only": "swing", "per_env": per_env}, "a2c": {"only": ["swing-g=10"]}},
            analysis={"order": ["swing-g=10", "swing"], "labels": {"swing": "Swing", "swing-g=10": "Earth"}},
        )
    )
    assert {key: spec.params for key, spec in specs(experiment).items()} == {
        ("swing-g=2", "ppo"): {"gamma": 0.5, "n_steps": 32},
        ("swing-g=10", "ppo"): {"gamma": 0.8, "n_steps": 32},
        ("swing-g=10", "a2c"): {},
    }
    assert experiment.config.analysis.order == ["swing-g=10", "swing-g=2"]
    labels = experiment.config.analysis.model_dump()["labels"]
    assert labels == {"swing": "Swing", "swing-g=2": "Swing, g=2", "swing-g=10": "Earth"}


def test_an_agent_that_replaces_the_swept_value_is_refused():
    with pytest.raises(UserError, match=r"agents.ppo.env_kwargs.g: replaces what envs.swing.sweep gives kwargs.g"):
        expand(config(agents={"ppo": {"env_kwargs": {"g": 5}}, "a2c": None}))


def test_a_sweep_that_outweighs_other_envs_is_warned_of():
    envs = {"swing": SWING | {"score_range": [-1600, 0]}, "Acrobot-v1": {}}
    assert expand(config(envs=envs)).warnings == []
    [warning] = expand(config(envs=envs | {"Acrobot-v1": {"score_range": [-500, 0]}})).warnings
    assert warning.startswith("envs.swing.sweep: ") and numbers_in(warning) == [2, 3]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"kwarg.g": [1]}, "envs.swing.sweep.kwarg: unknown key. Did you mean kwargs"),
        ({"kwargs.g": [1, 1]}, "envs.swing.sweep: makes swing-g=1 twice"),
        ({"kwargs.g": []}, "envs.swing.sweep.kwargs.g"),
        ({"sweep.steps": [[1]]}, "cannot sweep `sweep`"),
        ({f"kwargs.{key}": list(range(100)) for key in "abcdef"}, "asks for over"),
    ],
)
def test_a_wrong_sweep_is_refused(sweep, message):
    with pytest.raises(UserError, match=message):
        expand(config(envs={"swing": SWING | {"sweep": sweep}}))


@pytest.mark.parametrize(
    ("values", "positions", "means", "scale"),
    [
        ([10, 2, 3], [2, 3, 10], [11, 21, 1], "linear"),
        ([0.001, 0.1, 1], [0.001, 0.1, 1], [1, 11, 21], "log"),
        (["ice", "mud", 3], [0, 1, 2], [1, 11, 21], "linear"),
    ],
)
def test_the_figure_has_the_mean_at_each_value(values, positions, means, scale):
    rows = [f"swing-g={g},ppo,{seed},{10 * index + 2 * seed}" for index, g in enumerate(values) for seed in (0, 1)]
    Path("scores.csv").write_text("\n".join(["env,agent,seed,score", *rows]))
    results, findings = report_on(
        {"envs": {"swing": {"sweep": {"kwargs.g": values}}}, "imports": [{"scores": "scores.csv"}]}
    )
    assert "all/sweep-swing-kwargs.g" in [figure.stem for figure in catalogue(findings)]
    [axes] = Canvas(findings).draw(score_by_env_key, "swing", "kwargs.g").axes
    [line] = [line for line in axes.lines if line.get_marker() == "D"]
    assert list(line.get_xdata()) == pytest.approx(positions)
    assert (list(line.get_ydata()), axes.get_xscale()) == (means, scale)
    printed = results.figure("sweep", width=2)
    assert printed.get_figwidth() == 2 and means in [list(line.get_ydata()) for line in printed.axes[0].lines]
