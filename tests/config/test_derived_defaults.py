"""Defaults that follow from the env's id or from other keys, and what they do to the runs of the last release."""

from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

import seedbed
from helpers import ON_POLICY, TINY, carry_out, planned, train
from seedbed.config.experiment import expand, merge_configs
from seedbed.config.presets import FLAT_OBSERVATIONS
from seedbed.config.trials import with_values
from seedbed.plan.plan import plan_experiment
from seedbed.runners.sb3.model.agents import load_statistics

PPO = {"algo": "ppo", "params": ON_POLICY}
needs_minigrid = pytest.mark.skipif(not find_spec("minigrid"), reason="needs minigrid")


def plan(config):
    return plan_experiment(expand(config, "config.yaml"))


@pytest.mark.parametrize(
    ("agent", "top", "env_seeds"),
    [
        ({}, {}, "sb3"),
        ({"n_envs": 2}, {}, "independent"),
        ({"n_envs": 2}, {"env_seeds": "sb3"}, "sb3"),
        ({"env_seeds": "independent"}, {}, "independent"),
    ],
)
def test_several_envs_get_independent_seeds(agent, top, env_seeds):
    assert planned(PPO | agent, **top).spec.env_seeds == env_seeds


def test_normalize_trains_with_a_swept_gamma():
    run = planned({"algo": "a2c", "normalize": True, "sweep": {"params.gamma": [0.9]}}, "Pendulum-v1", steps=5)
    assert load_statistics(train(run).folder / "model.zip").gamma == 0.9


@pytest.mark.parametrize(
    ("agent", "normalize"),
    [
        ({"normalize": True}, {}),
        ({"normalize": {"clip_obs": 5}, "params": {"gamma": 1}}, {"clip_obs": 5, "gamma": 1}),
        ({"normalize": {"gamma": 0.99}, "params": {"gamma": 0.9}}, {}),
        ({"normalize": {"norm_reward": False}, "params": {"gamma": 0.9}}, {"norm_reward": False}),
        ({"normalize": True, "algo": "own.Hasty"}, {"gamma": 0.5}),
    ],
)
def test_normalize_takes_the_agents_gamma_however_that_was_set(agent, normalize):
    Path("own.py").write_text(
        "from stable_baselines3 import PPO\nclass Hasty(PPO):\n"
        "    def __init__(self, *args, gamma=0.5, **kwargs): super().__init__(*args, gamma=gamma, **kwargs)"
    )
    assert planned({"algo": "ppo"} | agent).spec.normalize == normalize


def test_a_gamma_that_is_no_number_is_asked_for():
    agent = {"algo": "own.Made", "normalize": True}
    Path("own.py").write_text("from stable_baselines3 import PPO\nMade = type('Made', (PPO,), {})")
    with pytest.raises(seedbed.UserError, match=r"Add `normalize: \{gamma: NUMBER\}`"):
        planned(agent)


def test_they_follow_each_trials_values_also_in_the_resolved_config():
    space = {"params.gamma": [0.5, 0.9], "n_envs": [1, 2]}
    first = plan(TINY | {"agents": {"ppo": {"normalize": True, "tune": {"budget": 4, "space": space}}}})
    again = plan(yaml.safe_load(first.resolved_config))
    assert again.searches[0].settings_digest() == first.searches[0].settings_digest()
    [pairing] = again.experiment.pairings
    _, spec = with_values(again.searches[0].envs[0].settings, pairing.env, {"params.gamma": 0.5, "n_envs": 2}, "")
    assert (spec.normalize, spec.env_seeds) == ({"gamma": 0.5}, "independent")


@needs_minigrid
@pytest.mark.parametrize(
    ("own", "flattened"),
    [([], True), (["PositionBonus"], True), (["FullyObsWrapper"], True), (["ImgObsWrapper"], False)],
)
def test_minigrid_is_flattened_unless_the_config_wraps_its_observations(own, flattened):
    wrappers = [f"minigrid.wrappers.{name}" for name in own]
    run = planned(PPO | {"wrappers": wrappers}, "MiniGrid-Empty-5x5-v0", steps=16)
    assert (run.spec.wrappers, run.spec.eval_deterministic) == (wrappers + [FLAT_OBSERVATIONS] * flattened, False)
    assert train(run).result().steps == 16


def stored_by_the_last_release(config, old_values, monkeypatch):
    """Gives the refusal that `config` then meets."""
    with monkeypatch.context() as patch:
        patch.setattr(seedbed, "__version__", "0.1.0")
        carry_out(plan(merge_configs([config, old_values])))
    with pytest.raises(seedbed.UserError) as refusal:
        carry_out(plan(config))
    return str(refusal.value)


def test_one_line_at_the_top_keeps_the_runs_of_a_sweep_over_n_envs(monkeypatch):
    config = TINY | {"steps": 16, "agents": {"ppo": PPO | {"sweep": {"n_envs": [1, 2]}}}}
    head, lines, _ = stored_by_the_last_release(config, {"env_seeds": "sb3"}, monkeypatch).split("\n\n")
    assert "env_seeds: sb3 -> independent" in head and "So CartPole-v1/ppo-n_envs=2/seed-0 would" in head
    assert lines == "env_seeds: sb3"
    assert "train" not in carry_out(plan(config | yaml.safe_load(lines)))


def test_runs_that_no_line_can_keep_still_stop_the_command(monkeypatch):
    agent = {"algo": "a2c", "params": {"gamma": 0.9}, "sweep": {"normalize": [True]}}
    config = TINY | {"steps": 5, "agents": {"a2c": agent}}
    old = {"agents": {"a2c": None, "a2c-normalize=true": agent | {"sweep": {}, "normalize": {"gamma": 0.99}}}}
    refusal = stored_by_the_last_release(config, old, monkeypatch)
    assert "normalize.gamma: 0.99 -> 0.9" in refusal and "put them into the `sweep`" in refusal
