import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from helpers import planned, train
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.runners.sb3.smoke_test.agent_check import check_agent

pytestmark = pytest.mark.skipif(not find_spec("rl_zoo3"), reason="needs the zoo extra")


def from_zoo(name, env, **settings):
    return plan_experiment(expand({"name": "z", "seeds": 1, "envs": [env], "agents": {name: {"zoo": True} | settings}}))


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


def test_a_fallback_or_the_nearest_version_is_taken_and_named():
    assert "untuned `default`" in from_zoo("sac", "Unheard-v0").study.warnings[0]
    hopper = from_zoo("sac", "Hopper-v5")
    [warning] = hopper.study.warnings
    assert warning.startswith("agents.sac: ") and "Hopper-v4" in warning
    assert hopper.runs[0].spec == from_zoo("sac", "Hopper-v5", zoo_entry="Hopper-v4").runs[0].spec
    Path("own.yml").write_text(
        "\n".join(f"Task-v{each}: {{n_timesteps: {each}, policy: MlpPolicy}}" for each in (2, 4, 10))
    )
    taken = {env: from_zoo("ppo", env, zoo="own.yml").runs[0].spec.steps for env in ("Task-v1", "Task-v3", "Task")}
    assert taken == {"Task-v1": 2, "Task-v3": 4, "Task": 10}


def test_expressions_are_never_run():
    Path("own.yml").write_text("CartPole-v1: {n_timesteps: 9, policy_kwargs: \"dict(a=open('ran', 'w'))\"}")
    with pytest.raises(UserError, match=r"own\.yml: CartPole-v1\.policy_kwargs: cannot read"):
        planned({"algo": "ppo", "zoo": "own.yml"})
    assert not Path("ran").exists()


def own_file(name, text, **settings):
    Path(name).write_text(text)
    return from_zoo("ppo", "CartPole-v1", zoo=name, **settings)


AS_YAML = """
CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 128
  n_steps: 64
  env_wrapper: [gymnasium.wrappers.TimeAwareObservation]
  policy_kwargs: dict(activation_fn=nn.ReLU, net_arch=[8])
"""
AS_PYTHON = """
import gymnasium, torch
print("noise")
hyperparams = {
    "CartPole-v1": dict(
        policy="MlpPolicy",
        n_timesteps=128,
        n_steps=2**6,
        env_wrapper=[gymnasium.wrappers.TimeAwareObservation],
        policy_kwargs=dict(activation_fn=torch.nn.ReLU, net_arch=(8,)),
    ),
    "Other-v0": dict(learning_rate=lambda left: left),
}
"""
AS_SAVED = """!!python/object/apply:collections.OrderedDict
- - - env_wrapper
    - - gymnasium.wrappers.TimeAwareObservation
  - - n_steps
    - 64
  - - n_timesteps
    - 128.0
  - - policy
    - MlpPolicy
  - - policy_kwargs
    - activation_fn: !!python/name:torch.nn.ReLU ''
      net_arch: !!python/tuple [8]
"""


def test_the_three_forms_of_a_file_give_one_run():
    forms = {"a.yml": AS_YAML, "ppo_conf.py": AS_PYTHON, "config.yml": AS_SAVED}
    first, *others = (own_file(name, text).runs[0] for name, text in forms.items())
    assert [run.spec for run in others] == [first.spec] * 2
    assert (first.spec.steps, first.spec.params["n_steps"]) == (128, 64)
    assert "ppo_conf" not in sys.modules
    with pytest.raises(UserError, match=r"ppo_conf\.py: Other-v0\.learning_rate: an object of type function"):
        from_zoo("ppo", "Other-v0", zoo="ppo_conf.py")


def test_classes_in_a_python_file_are_the_users_code():
    text = "class Wrap: size = {}\nhyperparams = {{'CartPole-v1': dict(n_timesteps=9, env_wrapper=Wrap)}}"
    first, edited = (own_file("conf.py", text.format(size)).runs[0].spec for size in (1, 22))
    assert first.wrappers == ["conf.Wrap"]
    assert first.code_hash != edited.code_hash


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.py", "x = 1\nhyperparams = y", "line 2: NameError: name 'y' is not defined"),
        ("a.py", "hyperparams = {", "line 1: '{' was never closed"),
        ("a.py", "settings = {}", "needs a dict named hyperparams"),
        ("a.yml", "CartPole-v1: !!python/object/apply:os.mkdir [ran]", "line 1: the tag .* is not supported"),
        ("a.yml", "!!python/object/apply:collections.OrderedDict [1]", "line 1: the tag .* is not supported"),
        ("a.yml", "", "must map env ids to settings"),
    ],
)
def test_a_bad_file_is_named_with_its_line(name, text, message):
    with pytest.raises(UserError, match=f"agents.ppo.zoo: {name}: {message}"):
        own_file(name, text)
    assert not Path("ran").exists()


def test_a_subclass_takes_the_file_of_the_algorithm_that_it_extends():
    Path("algos").mkdir()
    Path("algos/__init__.py").write_text("from .mine import Mine")
    Path("algos/mine.py").write_text(
        "import sb3_contrib as contrib\nclass Mixin: pass\n"
        "class Base(contrib.QRDQN): pass\nclass Mine(Mixin, Base): pass"
    )
    spec = from_zoo("mine", "CartPole-v1", algo="algos.Mine").runs[0].spec
    assert (spec.algo, spec.steps, spec.params["policy_kwargs"]["n_quantiles"]) == ("algos.Mine", 50_000, 10)
    with pytest.raises(UserError, match=r"cannot tell which algorithm algos\.mine\.Mixin extends"):
        from_zoo("mine", "CartPole-v1", algo="algos.mine.Mixin")


def test_an_entrys_normalize_follows_a_replaced_gamma():
    def normalize(**settings):
        return from_zoo("ppo", "MountainCarContinuous-v0", params={"gamma": 0.9}, **settings).runs[0].spec.normalize

    assert normalize() == normalize(normalize=True) == {"gamma": 0.9}
    assert normalize(normalize={"gamma": 0.5}) == {"gamma": 0.5}
    saved = own_file("config.yml", "{n_timesteps: 9, normalize: true, gamma: 0.5}", params={"gamma": 0.9})
    assert (saved.runs[0].spec.normalize, saved.study.warnings) == ({"gamma": 0.9}, [])


@pytest.mark.skipif(not find_spec("minigrid"), reason="needs minigrid")
@pytest.mark.parametrize("env", ["MiniGrid-DoorKey-5x5-v0", "PongNoFrameskip-v4", "ale_py:Breakout-v4"])
def test_actions_are_sampled_where_the_zoo_samples_them(env):
    plan = from_zoo("ppo", env)
    spec = plan.runs[0].spec
    assert (spec.eval_deterministic, spec.n_envs, len(spec.wrappers), plan.study.warnings) == (False, 8, 1, [])
    assert from_zoo("ppo", env, evaluation={"deterministic": True}).runs[0].spec.eval_deterministic


@pytest.mark.skipif(not find_spec("minigrid"), reason="needs minigrid")
def test_a_minigrid_entry_trains():
    run = planned(
        {"algo": "ppo", "zoo": True, "n_envs": 1, "params": {"n_epochs": 1}}, "MiniGrid-DoorKey-5x5-v0", steps=128
    )
    result = train(run).result()
    assert (result.status, result.steps) == ("finished", 128)
