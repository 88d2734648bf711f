"""What each algorithm accepts, read from SB3's source so that no check has to import torch."""

import ast
import importlib.util
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from seedbed.config.validation import ConfigError
from seedbed.config.yaml_file import parse_scalar
from seedbed.errors import suggest

ALGORITHMS = {
    "a2c": "stable_baselines3.a2c.a2c.A2C",
    "crossq": "sb3_contrib.crossq.crossq.CrossQ",
    "ddpg": "stable_baselines3.ddpg.ddpg.DDPG",
    "dqn": "stable_baselines3.dqn.dqn.DQN",
    "maskable_ppo": "sb3_contrib.ppo_mask.ppo_mask.MaskablePPO",
    "ppo": "stable_baselines3.ppo.ppo.PPO",
    "qrdqn": "sb3_contrib.qrdqn.qrdqn.QRDQN",
    "recurrent_ppo": "sb3_contrib.ppo_recurrent.ppo_recurrent.RecurrentPPO",
    "sac": "stable_baselines3.sac.sac.SAC",
    "td3": "stable_baselines3.td3.td3.TD3",
    "tqc": "sb3_contrib.tqc.tqc.TQC",
    "trpo": "sb3_contrib.trpo.trpo.TRPO",
}
_SPELLINGS = {name.replace("_", ""): name for name in ALGORITHMS} | {
    "ppolstm": "recurrent_ppo",
    "pporecurrent": "recurrent_ppo",
    "ppomask": "maskable_ppo",
}
_SHORT_CLASS_NAMES = {
    "HerReplayBuffer": "stable_baselines3.HerReplayBuffer",
    "RMSpropTFLike": "stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike",
}
_SET_ELSEWHERE = {
    "policy": "Write `policy:` on the agent, beside params.",
    "device": "Write `device:` on the agent, beside params.",
    "n_envs": "Write `n_envs:` on the agent, beside params.",
    "seed": "Use `seeds:`.",
    "env": "Use `envs:`.",
    "tensorboard_log": "Remove it: every run writes event files.",
    "_init_setup_model": "Remove it.",
}
_SCHEDULED = {"learning_rate", "clip_range", "clip_range_vf"}
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "bool": ((bool,), "true or false"),
    "int": ((int,), "a whole number"),
    "float": ((int, float), "a number"),
    "str": ((str,), "text"),
    "dict": ((dict,), "a mapping"),
    "tuple": ((list,), "a list"),
    "Schedule": ((dict,), "a schedule such as lin_1e-3"),
}
_NO_DEFAULT = object()


@dataclass(frozen=True)
class Parameter:
    types: tuple[str, ...]
    default: Any


def canonical_algo(name: str, place: str) -> str:
    """A key of ALGORITHMS, or the import path of the user's subclass."""
    package, _, last = name.replace(":", ".").rpartition(".")
    if package and last and package.split(".")[0] not in ("stable_baselines3", "sb3_contrib"):
        return f"{package}.{last}"
    spelling = last.lower().replace("-", "").replace("_", "")
    if spelling == "ars":
        raise ConfigError(f"{place}: ARS has no rollouts to checkpoint between, so it is not supported. Try ppo.")
    if spelling not in _SPELLINGS:
        raise ConfigError(f"{place}: {name} is no known algorithm. {suggest(name, ALGORITHMS)}")
    return _SPELLINGS[spelling]


def display_name(algo: str) -> str:
    return ALGORITHMS.get(algo, algo).rpartition(".")[2]


@cache
def parameters(algo: str) -> dict[str, Parameter]:
    package, *modules, class_name = ALGORITHMS[algo].split(".")
    found = importlib.util.find_spec(package)
    if found is None or found.origin is None:
        raise ConfigError(f"algo: {algo} needs the package {package}. Install it with pip.")
    tree = ast.parse(Path(found.origin).parent.joinpath(*modules).with_suffix(".py").read_bytes())
    definition = next(node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == class_name)
    signature = next(n for n in definition.body if isinstance(n, ast.FunctionDef) and n.name == "__init__").args
    result = {}
    for argument, default in zip(signature.args[-len(signature.defaults) :], signature.defaults, strict=True):
        annotation = ast.unparse(argument.annotation) if argument.annotation else "Any"
        types = tuple(part.split("[")[0].strip() for part in annotation.split("|") if part.strip() != "None")
        try:
            result[argument.arg] = Parameter(types, ast.literal_eval(default))
        except ValueError:
            result[argument.arg] = Parameter(types, _NO_DEFAULT)
    return result


def check_params(algo: str, params: dict[str, Any], place: str) -> dict[str, Any]:
    """The params in canonical form: numbers typed, and classes as `{import: path}`."""
    known = parameters(algo) if algo in ALGORITHMS else None
    result = {}
    for key, value in params.items():
        if key in _SET_ELSEWHERE:
            raise ConfigError(f"{place}.{key}: is set by Seedbed. {_SET_ELSEWHERE[key]}")
        if known is not None and key not in known and value is not None:
            hint = suggest(key, set(known) - set(_SET_ELSEWHERE))
            raise ConfigError(f"{place}.{key}: {display_name(algo)} has no such parameter. {hint}")
        value = _mark_classes(key, value)
        if isinstance(value, str) and value.startswith("lin_"):
            value = _schedule(key, value, f"{place}.{key}")
        elif known is not None and value is not None:
            value = _typed(value, known[key], f"{place}.{key}")
        result[key] = value
    return result


def _schedule(key: str, text: str, place: str) -> str:
    start = parse_scalar(text.removeprefix("lin_"))
    if key not in _SCHEDULED:
        raise ConfigError(f"{place}: cannot follow a schedule; only {', '.join(sorted(_SCHEDULED))} can.")
    if not isinstance(start, int | float) or not 0 < start < math.inf:
        raise ConfigError(f"{place}: {text} needs a positive number after lin_, such as lin_3e-4.")
    return f"lin_{float(start)!r}"


def _typed(value: Any, parameter: Parameter, place: str) -> Any:
    types = parameter.types
    if not set(types) <= set(_TYPES):
        return value
    if isinstance(value, str) and isinstance(number := parse_scalar(value), int | float):
        value = number
    if isinstance(value, float) and value.is_integer() and "float" not in types:
        value = int(value)
    if not any(type(value) in _TYPES[name][0] for name in types):
        raise ConfigError(f"{place}: must be {' or '.join(_TYPES[name][1] for name in types)}, not {value!r}.")
    return float(value) if type(value) is int and "int" not in types else value


def _mark_classes(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        if set(value) == {"import"}:
            return {"import": str(value["import"]).replace(":", ".")}
        return {name: _mark_classes(name, item) for name, item in value.items()}
    if isinstance(value, str) and (key.endswith("_class") or key == "activation_fn"):
        if value.startswith("nn."):
            value = f"torch.{value}"
        elif key == "activation_fn" and value.isidentifier():
            value = f"torch.nn.{value}"
        return {"import": _SHORT_CLASS_NAMES.get(value, value).replace(":", ".")}
    return value
