"""From the keys of a command to the words that its script gets."""

import json
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
import yaml

from helpers import ROOT
from seedbed.config.experiment import expand
from seedbed.config.fingerprint import fingerprint
from seedbed.config.resolved import resolved_yaml
from seedbed.config.secrets import masked
from seedbed.config.trials import own_value, with_values
from seedbed.config.yaml_file import parse_yaml
from seedbed.errors import UserError
from seedbed.runners.command.words import open_command_line, shown_line

TRAIN = "python train.py --seed {seed}"
WITH_SPACES = """
import argparse, json
parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
parser.add_argument("--total", type=int)
parser.add_argument("--rate", type=float)
parser.add_argument("--cuda", action=argparse.BooleanOptionalAction, default=True)
parser.add_argument("--sizes", type=int, nargs="+")
parser.add_argument("--optim.name")
parser.add_argument("--limit", default="its own")
print(json.dumps(vars(parser.parse_args())))
"""
WITH_EQUALS = """
import json, sys
readers = {"cuda": {"True": True, "False": False}.__getitem__, "rate": float, "optim.name": str}
readers["sizes"] = lambda text: [int(size) for size in text.split(",")]
pairs = [word.removeprefix("--").split("=", 1) for word in sys.argv[1:] if word.startswith("--")]
print(json.dumps({"limit": "its own"} | {name: readers.get(name, int)(text) for name, text in pairs}))
"""
# As Sacred reads its words.
WITH_LITERALS = """
import ast, json, sys
def read(text):
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
print(json.dumps({name: read(text) for name, text in (word.split("=", 1) for word in sys.argv[2:])}))
"""
PARAMS = {
    "total": 100000.0,
    "rate": -1e-5,
    "cuda": False,
    "sizes": [64, 32.0],
    "optim": {"name": "a b; $HOME {seed} ~/x"},
    "limit": None,
}


def experiment(agent, **top):
    return expand({"name": "own", "envs": ["Maze"], "steps": 1000, "seeds": 2, "agents": {"mine": agent}} | top)


def spec_of(agent, **top):
    return replace(experiment(agent, **top).pairings[0].spec, seed=7)


def words_of(agent, **top):
    with open_command_line(spec_of(agent, **top), Path("/runs/a")) as words:
        return words


@pytest.mark.parametrize(
    ("script", "start", "flags", "limit"),
    [
        (WITH_SPACES, "--seed {seed}", "--name value", "its own"),
        (WITH_EQUALS, "--seed={seed}", "--name=value", "its own"),
        (WITH_LITERALS, "with seed={seed}", "name=value", None),
    ],
    ids=["spaces", "equals", "literals"],
)
def test_a_script_reads_its_params_back_in_each_style(script, start, flags, limit):
    Path("train.py").write_text(script)
    words = words_of({"command": f"{sys.executable} train.py {start}", "flags": flags, "params": PARAMS})
    assert json.loads(subprocess.check_output(words)) == {
        "seed": 7,
        "total": 100000,
        "rate": -1e-5,
        "cuda": False,
        "sizes": [64, 32],
        "optim.name": PARAMS["optim"]["name"],
        "limit": limit,
    }


def test_hydra_gets_groups_beside_their_keys_and_its_own_null():
    agent = {
        "command": "python train.py seed={seed} {params} ~old 'name=${now:%H}-${seed}' hydra.run.dir={dir}",
        "flags": "name=value",
        "params": {"optim": "adam", "optim.lr": 1, "+clip": None, "layers": [{"size": 2.0, "act": "tanh"}]},
        "sweep": {"params.optim.lr": [1e-5]},
    }
    assert words_of(agent)[2:] == [
        *("seed=7", "+clip=null", 'layers=[{act:"tanh",size:2}]', "optim=adam", "optim.lr=0.00001"),
        *("~old", "name=${now:%H}-${seed}", "hydra.run.dir=/runs/a"),
    ]


def test_placeholders_are_filled_once_and_other_braces_stay(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    command = """A=1 python \\\n  ~/t.py {env} {seed}-{steps} '{"a": {"b": 1}}' {} {{seed}} '$x | y' --data=~/d"""
    assert words_of({"command": command}, envs={"maze": {"id": "pkg:A {seed}"}}) == [
        *("env", "A=1", "python", "/home/ada/t.py", "pkg:A {seed}", "7-1000"),
        *('{"a": {"b": 1}}', "{}", "{seed}", "$x | y", "--data=/home/ada/d"),
    ]


def test_a_list_keeps_its_words_as_typed():
    agent = parse_yaml(b"command: [python, t.py, {seed}, 1.10, on, 007, a b, '|']", "config")
    assert words_of(agent) == ["python", "t.py", "7", "1.10", "on", "007", "a b", "|"]


def test_later_starts_add_the_words_of_resume():
    spec = spec_of({"command": TRAIN, "params": {"a": 1}, "resume": "--load {checkpoint}", "checkpoints": "*.pt"})
    with open_command_line(spec, Path("/runs/a"), True, Path("/runs/a/9.pt")) as words:
        assert words[2:] == ["--seed", "7", "--a", "1", "--load", "/runs/a/9.pt"]


def test_the_params_file_takes_the_place_of_flags_and_lasts_for_one_start(monkeypatch):
    monkeypatch.setenv("KEY", "0123")
    params = {"total": 1e5, "optim": {"rate": 1e-5, "limit": None}, "key": {"from_env": "KEY"}}
    with open_command_line(spec_of({"command": "t {seed} {params_file}", "params": params}), Path.cwd()) as words:
        _, _, file = words
        found = yaml.safe_load(Path(file).read_text())
    assert found == params | {"key": "0123"} and type(found["total"]) is int
    assert not Path(file).exists() and not Path(file).is_relative_to(Path.cwd())


def test_runs_that_start_at_once_get_ports_far_apart():
    spec = spec_of({"command": "t {seed} {port}"})
    with open_command_line(spec, Path.cwd()) as first, open_command_line(spec, Path.cwd()) as second:
        assert abs(int(first[2]) - int(second[2])) >= 100
        server = socket.create_server(("127.0.0.1", int(first[2])))
    with server, open_command_line(spec, Path.cwd()) as third:
        assert third[2] != first[2]


def test_secrets_reach_the_script_and_nothing_that_is_shown(monkeypatch):
    monkeypatch.setenv("KEY", "first-4f9a21")
    agent = {
        "command": f"HF_TOKEN=second-77b2c1 {TRAIN} --password third-9921aa",
        "params": {"key": {"from_env": "KEY"}, "wandb": {"api_key": "fourth-1c2d3e"}},
    }
    secrets = ["first-4f9a21", "second-77b2c1", "third-9921aa", "fourth-1c2d3e"]
    spec, words = spec_of(agent), words_of(agent)
    assert all(secret in " ".join(words) for secret in secrets)
    shown = str([shown_line(spec, words), masked(spec.to_dict()), masked({"agents": {"mine": agent}})])
    assert [secret for secret in secrets if secret in shown] == []


def test_only_what_the_script_is_told_decides_the_fingerprint():
    plain = fingerprint(spec_of({"command": TRAIN, "params": {"a": {"b": 1}, "c": 2}}))
    agent = {"command": TRAIN.split(), "params": {"c": 2, "a.b": 1.0}, "resources": {"threads": 2}, "same_env": True}
    inherited = {"evaluation": {"every": 5}, "stop": {"max_seconds": 3}, "env_seeds": "independent"}
    envs = {"ALE/Pong-v5": {"kwargs": {"frameskip": 2}}}
    assert fingerprint(spec_of(agent, envs=envs, **inherited)) == plain
    assert fingerprint(spec_of(agent | {"params": {"a.b": 1, "c": 3}}, envs=envs)) != plain


def test_the_keys_work_at_every_level_and_the_resolved_config_gives_the_same_runs():
    agent = {
        "command": f"{TRAIN} --env {{env}}",
        "params": {"optim": {"lr": 1}, "cuda": True},
        "per_env": {"b": {"resume": True, "logs": {"score": "win"}, "params": {"cuda": None}}},
        "sweep": {"flags": ["--name value", "--name=value"]},
    }
    whole = experiment(agent, envs=["a", "b"])
    specs = [pairing.spec for pairing in whole.pairings]
    assert [(spec.env, spec.flags, spec.resume, spec.logs, spec.params) for spec in specs[1:3]] == [
        ("b", "--name value", [], {"score": {"tag": "win"}}, {"optim.lr": 1}),
        ("a", "--name=value", None, {}, {"optim.lr": 1, "cuda": True}),
    ]
    resolved = parse_yaml(resolved_yaml(whole).encode(), "resolved")
    assert [pairing.spec for pairing in expand(resolved).pairings] == specs
    assert "engine" not in resolved["agents"]["mine-flags=--name value"]
    jsonschema.validate(whole.raw, json.loads((ROOT / "config.schema.json").read_text()))

    first = whole.pairings[0]
    settings = first.settings.model_dump()
    _, trial = with_values(settings, first.env, {"params.optim.lr": 0.5, "flags": "name=value"}, first.place)
    assert (trial.params["optim.lr"], trial.flags, own_value(settings, "params.optim.lr")) == (0.5, "name=value", 1)


@pytest.mark.parametrize(
    ("agent", "top", "named"),
    [
        *(
            ({"command": command}, {}, f"mine.command: .*{named}")
            for command, named in [
                (f"{TRAIN} | tee log", r"`\|`"),
                (f"{TRAIN} >log", "`>`"),
                (f"cd x; {TRAIN}", "`;`"),
                (f"make && {TRAIN}", "`&&`"),
                (f'{TRAIN} "$HOME/data"', "HOME"),
                (f"{TRAIN} ${{SCRATCH}}", "SCRATCH"),
                (f"{TRAIN} 'open", "quote"),
                ("source run.sh {seed}", "source"),
                ("python train.py {sead}", "Did you mean {seed}"),
                (f"{TRAIN} {{checkpoint}}", "resume"),
                (f"{TRAIN} --x={{params}}", "several words"),
                ("python train.py", "no {seed}"),
                ("", "no words"),
            ]
        ),
        ({"algo": "command"}, {}, "needs a `command`"),
        ({"comand": TRAIN}, {}, "Did you mean command"),
        ({"algo": "ppo", "command": TRAIN}, {}, "mine.command"),
        ({"command": TRAIN, "flags": "-n"}, {}, "mine.flags"),
        ({"command": TRAIN, "logs": {"step_colum": "a"}}, {}, "Did you mean step_column"),
        ({"command": TRAIN, "resume": "--load {checkpoint}"}, {}, "mine.resume: .*checkpoints"),
        ({"command": TRAIN, "resume": True, "checkpoints": "/data/*.pt"}, {}, "mine.checkpoints"),
        ({"command": TRAIN, "params": {"seed": 1}}, {}, "mine.params.seed"),
        ({"command": TRAIN, "params": {"a": {"import": "my.Thing"}}}, {}, "mine.params"),
        ({"command": TRAIN, "checkpoint": {"keep": 1}}, {}, "mine.checkpoint.keep"),
        ({"command": TRAIN, "n_envs": 4}, {}, "mine.n_envs: .*params"),
        ({"command": TRAIN, "env_seeds": "independent"}, {}, "mine.env_seeds"),
        ({"command": TRAIN, "per_env": {"Maze": {"save_every": 4}}}, {}, "save_every"),
        ({"command": "t", "tune": {"budget": 4, "space": {"params.a": [1, 2]}}}, {"seeds": 1}, "no {seed}.*tune"),
        ({"command": TRAIN}, {"envs": ["a", "b"]}, "same command line.*{env}"),
        ({"command": TRAIN, "sweep": {"steps": [10, 20]}}, {}, "same command line.*{steps}"),
        ({"command": TRAIN}, {"envs": {"a": {"kwargs": {"g": 2}}}}, "same_env"),
        (
            {"command": f"{TRAIN} {{env}}", "same_env": True},
            {"envs": {"a": {"sweep": {"kwargs.g": [1, 2]}}}},
            "per_env",
        ),
        ({"command": TRAIN}, {"envs": {"a": {"own_process": True}}}, "envs.a.own_process"),
        ({"command": TRAIN}, {"steps": None, "stop": {"max_seconds": 5}}, "steps"),
    ],
)
def test_a_mistake_is_refused_with_its_place(agent, top, named):
    with pytest.raises(UserError, match=named):
        experiment(agent, **top)


def test_envs_may_be_told_apart_by_params():
    whole = experiment({"command": TRAIN, "per_env": {"b": {"params": {"map": "b"}}}}, envs=["a", "b"])
    assert len({fingerprint(pairing.spec) for pairing in whole.pairings}) == 2


def test_a_fixed_agent_may_have_env_seeds_though_a_command_may_not():
    def spec(**keys):
        agents = {"random": {"algo": "fixed", "policy": "random"} | keys}
        return expand({"name": "a", "steps": 100, "envs": ["CartPole-v1"], "agents": agents}).pairings[0].spec

    assert spec(env_seeds="independent") == spec()
