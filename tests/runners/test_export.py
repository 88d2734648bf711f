"""`seedbed policy`."""

import os
import pickle
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import DQN

import seedbed
from helpers import OFF_POLICY, ON_POLICY, ROOT, TINY, Project
from seedbed.cli.main import build_parser
from seedbed.cli.policy import policy
from seedbed.errors import UserError
from seedbed.runners.sb3.export.episodes import Decision, is_tie

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

WITHOUT_SEEDBED = """
import importlib.util, pickle
import numpy as np, onnxruntime

assert not any(map(importlib.util.find_spec, ["seedbed", "stable_baselines3", "torch", "gymnasium"]))
actions = {}
for name, steps in pickle.load(open("steps.pkl", "rb")).items():
    session = onnxruntime.InferenceSession(f"{name}.onnx")
    blank = {each.name: np.zeros([1, *each.shape[1:]], np.float32) for each in session.get_inputs()[1:]}
    actions[name] = []
    for observation, is_first in steps:
        if is_first:
            memory = blank
        action, *later = session.run(None, {"observation": observation} | memory)
        memory = dict(zip(blank, later))
        actions[name].append(action)
pickle.dump(actions, open("actions.pkl", "wb"))
"""


def trained(envs, agents, **top):
    project = Project(".", TINY | {"steps": 96, "envs": envs, "agents": agents} | top)
    project.carry_out()
    return project


def export(*words, to="policy.onnx"):
    policy(build_parser().parse_args(["policy", *words, "-o", to]))


def python_with_only(*packages):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    [folder] = Path("bare").glob("lib/*/site-packages")
    for package in packages:
        for path in Path(sysconfig.get_path("purelib")).glob(f"{package}*"):
            if path.name.partition(".")[0] == package:
                (folder / path.name).symlink_to(path)
    return "bare/bin/python"


def played(model, env):
    """The raw observations of 230 steps, each with whether it starts an episode, and `predict`'s actions."""
    steps, actions = [], []
    observations, dones = env.reset(), [True]
    for _ in range(230):
        steps.append((env.unwrapped.buf_obs[None].copy(), dones[0]))
        actions.append(model.predict(observations, deterministic=True)[0])
        observations, _, dones, _ = env.step(actions[-1])
    assert sum(is_first for _, is_first in steps) > 1
    return steps, np.array(actions)


def test_normalised_policies_take_predicts_actions_in_a_python_without_seedbed(capfd):
    poles = {"only": ["CartPole-v1"], "normalize": True}
    agents = {
        "ppo": poles | {"params": ON_POLICY, "frame_stack": 3, "evaluation": {"deterministic": False}},
        "dqn": poles | {"params": OFF_POLICY, "frame_stack": 2},
        "sac": {"only": ["Pendulum-v1"], "normalize": {"clip_obs": 1.2}, "params": OFF_POLICY, "seeds": [4]},
    }
    project = trained(
        ["CartPole-v1", "Pendulum-v1"], agents, seeds=[10, 3], evaluation=TINY["evaluation"] | {"every": 32}
    )
    results = seedbed.load(project.results)
    capfd.readouterr()
    export("CartPole-v1", "ppo", "--seed", "10", to="ppo.onnx")
    assert capfd.readouterr() == (
        "Wrote ppo.onnx: the final policy of ppo on CartPole-v1, seed 10. It agreed with predict on 250 actions.\n"
        "  input   observation: float32 [batch, 4]\n"
        "  input   frames: float32 [batch, 12]\n"
        "  output  action: int64 [batch]\n"
        "  output  next_frames: float32 [batch, 12]\n"
        "frames is zeros at an episode's start, and then the last next_frames.\n"
        "The run was scored with sampled actions. The file takes the deterministic ones, so its score may differ.\n",
        "",
    )
    export("CartPole-v1", "dqn", to="dqn.onnx")
    export("Pendulum-v1", "sac", "--best", to="sac.onnx")

    plays = {
        "ppo": played(*results.model("CartPole-v1", "ppo", 10)),
        "dqn": played(*results.model("CartPole-v1", "dqn", 3)),
        "sac": played(*results.model("Pendulum-v1", "sac", 4, best=True)),
    }
    assert not np.allclose(plays["sac"][1], played(*results.model("Pendulum-v1", "sac", 4))[1], atol=1e-3)
    Path("steps.pkl").write_bytes(pickle.dumps({name: steps for name, (steps, _) in plays.items()}))
    subprocess.run([python_with_only("numpy", "onnxruntime"), "-I", "-c", WITHOUT_SEEDBED], check=True)
    found = pickle.loads(Path("actions.pkl").read_bytes())
    for name, (_, actions) in plays.items():
        assert len(np.unique(actions)) > 1
        np.testing.assert_allclose(found[name], actions, atol=1e-5)

    import onnx

    metadata = {each.key: each.value for each in onnx.load("sac.onnx").metadata_props}
    assert metadata["fingerprint"] == results.record("Pendulum-v1", "sac", 4)["fingerprint"]
    assert [metadata[key] for key in ("experiment", "agent", "seed", "policy")] == ["tiny", "sac", "4", "best"]
    assert not re.search(rb"\.py\b|site-packages|stack_trace|" + bytes(Path.cwd()), Path("sac.onnx").read_bytes())

    [example] = re.findall(
        r"```python\n(import gymnasium[^`]*onnxruntime[^`]*)```", (ROOT / "docs/python.md").read_text()
    )
    names = {}
    exec(example, names)
    assert names["terminated"] and names["frames"].any()


def noise(seen, actions):
    return {"entry_point": "my_exports.Noise", "kwargs": {"seen": seen, "actions": actions}}


@pytest.mark.parametrize(
    ("env", "agent", "lines"),
    [
        (
            noise("far", "amounts"),
            {
                "algo": "td3",
                "params": OFF_POLICY,
                "normalize": True,
                "wrappers": ["gymnasium.wrappers.NormalizeReward"],
            },
            ["observation: float64 [batch, 3]", "action: int32 [batch, 2]"],
        ),
        (
            noise("counts", "dials"),
            {"algo": "maskable_ppo", "policy": "MultiInputPolicy", "params": ON_POLICY},
            ["observation.level: int64 [batch]", "action_mask: bool [batch, 5]", "action: int64 [batch, 2]"],
        ),
        (
            noise("camera", "narrow"),
            {
                "algo": "recurrent_ppo",
                "policy": "MultiInputLstmPolicy",
                "params": ON_POLICY | {"policy_kwargs": {"net_arch": [], "lstm_hidden_size": 8}},
                "normalize": {"norm_obs_keys": ["speed"]},
                "frame_stack": 2,
            },
            ["next_frames.screen: uint8 [batch, 36, 40, 2]", "next_lstm_cell: float32 [batch, 1, 8]"],
        ),
        (
            {"team": "my_turns.Turns", "kwargs": {"continuous": True}},
            {"algo": "ppo", "params": ON_POLICY, "team": {"ids": True, "critic": "state"}}
            | {"normalize": True, "frame_stack": 2},
            ["observation: float32 [batch, 2]", "player: int64 [batch]", "player counts from 0 through a, b, c."],
        ),
    ],
    ids=["integers", "masks", "memory", "team"],
)
def test_the_file_has_the_envs_own_spaces(env, agent, lines, capsys):
    """The command itself compares each action with the one that the env got."""
    trained({"env": env}, {"agent": agent})
    export("env", "agent")
    output = capsys.readouterr().out
    assert [line for line in lines if line not in output] == []


def test_what_the_file_cannot_hold_is_refused_by_name_and_an_earlier_file_stays(capfd, monkeypatch):
    def extracting(name):
        return {"params": ON_POLICY | {"policy_kwargs": {"features_extractor_class": {"import": f"my_exports.{name}"}}}}

    refused = {
        "its wrapper gymnasium.wrappers.FlattenObservation": {"wrappers": ["gymnasium.wrappers.FlattenObservation"]},
        "its vector wrapper my_agents.VecCentre": {"vec_wrappers": ["my_agents.VecCentre"]},
        "your Careful.predict": {"algo": "my_exports.Careful"},
        "ONNX cannot hold its ActorCriticPolicy": extracting("Branching"),
        "the file would take the action": extracting("Drifting"),
    }
    agents = {
        f"a{number}": {"algo": "ppo", "params": ON_POLICY, "only": ["plain"]} | agent
        for number, agent in enumerate(refused.values())
    }
    envs = {
        "plain": {"id": "Pendulum-v1"},
        "scaled": {"id": "Pendulum-v1", "wrappers": ["gymnasium.wrappers.NormalizeObservation"]},
        "unlike": {"team": "my_teams.Unlike"},
    }
    agents["ppo"] = {"params": ON_POLICY, "only": ["scaled", "unlike"]}
    agents["random"] = {"algo": "fixed", "policy": "random", "only": ["plain"]}
    trained(envs, agents, steps=16)
    Path("policy.onnx").write_text("earlier")
    capfd.readouterr()
    for words, message in [
        *((["plain", f"a{number}"], message) for number, message in enumerate(refused)),
        (["scaled", "ppo"], "statistics of the env's NormalizeObservation"),
        (["unlike", "ppo"], "is unlike the first player's"),
        (["plain", "random"], "Cannot export random on plain: it is a fixed policy"),
        (["plane", "a0"], "Did you mean plain?"),
        (["scaled", "pop"], "has no run of pop on scaled"),
        (["scaled", "ppo", "--seed", "7"], "has no seed 7"),
    ]:
        with pytest.raises(UserError, match=re.escape(message)):
            export(*words)
    with pytest.raises(UserError, match=r"must name an \.onnx file"):
        export("scaled", "ppo", to="config.yaml")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(UserError, match="pip install onnx onnxruntime onnxscript"):
        export("scaled", "ppo")
    assert Path("policy.onnx").read_text() == "earlier"
    assert capfd.readouterr() == ("", "")


def test_only_a_tie_excuses_another_action():
    model = DQN("MlpPolicy", "MountainCar-v0", buffer_size=1, policy_kwargs={"net_arch": []}, seed=0)
    [layer] = model.q_net.q_net
    layer.weight.data.zero_()
    layer.bias.data = torch.tensor([100.0, 100.0, 99.9])
    arguments = {"observation": np.zeros((1, 2), np.float32)}
    decision = Decision(0, True, {}, action=np.array(5), arguments=arguments, predicted=np.array(0))
    assert [is_tie(model, decision, np.array(other)) for other in (6, 7)] == [True, False]
    layer.register_forward_hook(lambda _layer, _inputs, values: values + torch.randn(3))
    assert not is_tie(model, decision, np.array(6))
