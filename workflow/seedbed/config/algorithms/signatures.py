"""What each algorithm accepts, read from SB3's source so that no check has to import torch."""

import ast
import math
from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

from seedbed.config.algorithms.ancestry import definition, library_classes
from seedbed.config.spec import is_import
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


class _Accepted(NamedTuple):
    """The types that a config may give for an annotation of SB3's, and how a message describes them."""

    types: tuple[type, ...]
    description: str


_ACCEPTED = {
    "bool": _Accepted((bool,), "true or false"),
    "int": _Accepted((int,), "a whole number"),
    "float": _Accepted((int, float), "a number"),
    "str": _Accepted((str,), "text"),
    "dict": _Accepted((dict,), "a mapping"),
    "tuple": _Accepted((list,), "a list"),
    "Schedule": _Accepted((dict,), "a schedule such as lin_1e-3"),
}


def canonical_algo(name: str, place: str, runners: Collection[str]) -> str:
    """Turns any spelling of an algorithm into a key of ALGORITHMS, one of `runners`, or a subclass's import path."""
    if name.lower() in runners:
        return name.lower()
    module, _, class_name = name.replace(":", ".").rpartition(".")
    package = module.partition(".")[0]
    if module and class_name and package not in ("stable_baselines3", "sb3_contrib"):
        return f"{module}.{class_name}"
    spelling = class_name.lower().replace("-", "").replace("_", "")
    if spelling == "ars":
        raise ConfigError(f"{place}: ARS has no rollouts to checkpoint between, so it is not supported. Try ppo.")
    if spelling not in _SPELLINGS:
        raise ConfigError(f"{place}: {name} is no known algorithm. {suggest(name, [*ALGORITHMS, *runners])}")
    return _SPELLINGS[spelling]


def base_algo(algo: str) -> str | None:
    """The key of ALGORITHMS that an algorithm is or extends, if its source shows one."""
    if algo in ALGORITHMS:
        return algo
    by_class = {display_name(key): key for key in ALGORITHMS}
    return next((by_class[name] for name in library_classes(algo) if name in by_class), None)


def display_name(algo: str) -> str:
    """The name of the algorithm's class, such as `RecurrentPPO`."""
    return ALGORITHMS.get(algo, algo).rpartition(".")[2]


def check_param(algo: str, key: str, value: Any, place: str) -> Any:
    """Checks one of an algorithm's `params`. Names and types are not checked for a subclass of the user's.

    :param algo: a key of ALGORITHMS, or the import path of a subclass.
    :param place: its key path in the config, which starts an error's message.
    :return: the value in canonical form, with numbers typed and classes as `{import: path}`.
    """
    if key in _SET_ELSEWHERE:
        raise ConfigError(f"{place}: is set by Seedbed. {_SET_ELSEWHERE[key]}")
    known = _parameter_types(algo) if algo in ALGORITHMS else None
    if value is None:
        return None
    if known is not None and key not in known:
        hint = suggest(key, set(known) - set(_SET_ELSEWHERE))
        raise ConfigError(f"{place}: {display_name(algo)} has no such parameter. {hint}")
    value = _mark_classes(key, value)
    if isinstance(value, str) and value.startswith("lin_"):
        return _schedule(key, value, place)
    if known is None:
        return value
    if key in _SCHEDULED and isinstance(value, dict) and not is_import(value):
        raise ConfigError(
            f"{place}: has the keys {', '.join(value) or 'none'}, but a schedule of your own is written as "
            "{import: my_code.cosine, with: {peak: 3e-4}}."
        )
    return _typed(value, known[key], place)


@cache
def _parameter_types(algo: str) -> dict[str, list[str]]:
    """For each optional parameter of an algorithm, the names of the types in its annotation, without None."""
    source = definition(ALGORITHMS[algo])
    if source is None or (constructor := source.constructor()) is None:
        raise ConfigError(f"algo: {algo} needs the package {ALGORITHMS[algo].partition('.')[0]}. Install it with pip.")
    signature = constructor.args
    # The arguments with defaults come last.
    optional = signature.args[-len(signature.defaults) :]
    types = {}
    for argument in optional:
        annotation = ast.unparse(argument.annotation) if argument.annotation else "Any"
        names = [alternative.partition("[")[0].strip() for alternative in annotation.split("|")]
        types[argument.arg] = [name for name in names if name != "None"]
    return types


def _schedule(key: str, text: str, place: str) -> str:
    if key not in _SCHEDULED:
        raise ConfigError(f"{place}: cannot follow a schedule; only {', '.join(sorted(_SCHEDULED))} can.")
    start = parse_scalar(text.removeprefix("lin_"))
    if not isinstance(start, int | float) or not 0 < start < math.inf:
        raise ConfigError(f"{place}: {text} needs a positive number after lin_, such as lin_3e-4.")
    return f"lin_{float(start)!r}"


def _typed(value: Any, type_names: list[str], place: str) -> Any:
    """The value as one of the named types. It passes unchecked if one of them is a type that YAML cannot hold."""
    if any(name not in _ACCEPTED for name in type_names):
        return value
    if isinstance(value, str):
        number = parse_scalar(value)
        if isinstance(number, int | float):
            value = number
    if isinstance(value, float) and value.is_integer() and "float" not in type_names:
        value = int(value)
    if not any(type(value) in _ACCEPTED[name].types for name in type_names):
        expected = " or ".join(_ACCEPTED[name].description for name in type_names)
        raise ConfigError(f"{place}: must be {expected}, not {value!r}.")
    if type(value) is int and "int" not in type_names:
        return float(value)
    return value


def _mark_classes(key: str, value: Any) -> Any:
    """Writes each class that the value names, at any depth, as `{import: its full path}`."""
    if isinstance(value, dict):
        if is_import(value):
            marked = {"import": str(value["import"]).replace(":", ".")}
            if value.get("with") is not None:
                marked["with"] = _mark_classes("with", value["with"])
            return marked
        return {name: _mark_classes(name, item) for name, item in value.items()}
    if isinstance(value, str) and (key.endswith("_class") or key == "activation_fn"):
        if value.startswith("nn."):
            value = f"torch.{value}"
        elif key == "activation_fn" and value.isidentifier():
            value = f"torch.nn.{value}"
        return {"import": _SHORT_CLASS_NAMES.get(value, value).replace(":", ".")}
    return value
