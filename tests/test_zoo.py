import re
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from helpers import planned
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.training.precheck import check_agent

pytestmark = pytest.mark.skipif(not find_spec("rl_zoo3"), reason="needs the zoo extra")


def from_zoo(algo, env, **settings):
    return plan_experiment(expand({"name": "z", "seeds": 1, "envs": [env], "agents": {algo: {"zoo": True} | settings}}))


def test_every_entry_of_every_current_file_resolves():
    files = sorted(Path(find_spec("rl_zoo3").origin).parent.glob("hyperparams/*.yml"))
    resolved, missing = 0, set()
    # ARS is not supported, and her.yml is retired.
    for file in (file for file in files if file.stem not in ("ars", "her")):
        for name, entry in yaml.safe_load(file.read_text()).items():
            try:
                assert from_zoo(file.stem, "Any-v0", zoo_entry=name).runs[0].spec.steps == float(entry["n_timesteps"])
                resolved += 1
            except UserError as error:
                package = re.search(r"needs the package (\w+)", str(error))
                assert package, error
                missing.add(package[1])
    assert resolved > 230 and missing <= {"minigrid", "ae"}


def test_an_entrys_special_keys_become_settings():
    spec = from_zoo("ppo", "MountainCarContinuous-v0").runs[0].spec
    assert (spec.steps, spec.normalize) == (20_000, {"gamma": 0.9999})
    assert spec.params["policy_kwargs"] == {"log_std_init": -3.29, "ortho_init": False}
    check_agent(spec, [])
    assert from_zoo("td3", "MountainCarContinuous-v0").runs[0].spec.noise == {"type": "ornstein-uhlenbeck", "std": 0.5}
    atari = from_zoo("a2c", "ALE/Pong-v5").runs[0].spec
    assert (atari.policy, atari.frame_stack) == ("CnnPolicy", 4)
    assert atari.params["policy_kwargs"]["optimizer_class"]["import"].endswith("rmsprop_tf_like.RMSpropTFLike")


def test_a_fallback_warns_and_another_version_is_an_error():
    assert "untuned `default`" in from_zoo("sac", "Unheard-v0").study.warnings[0]
    with pytest.raises(UserError, match="add `zoo_entry: Hopper-v4`"):
        from_zoo("sac", "Hopper-v5")


def test_expressions_are_never_run():
    Path("own.yml").write_text("CartPole-v1: {n_timesteps: 9, policy_kwargs: \"dict(a=open('ran', 'w'))\"}")
    with pytest.raises(UserError, match=r"own\.yml: CartPole-v1\.policy_kwargs: cannot read"):
        planned({"algo": "ppo", "zoo": "own.yml"})
    assert not Path("ran").exists()
