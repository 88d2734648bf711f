"""Reads RL Zoo's hyperparameter files as agent settings, without `eval`."""

import ast
import importlib.util
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seedbed.config.algorithms.signatures import base_algo
from seedbed.config.atari.games import atari_game
from seedbed.config.schema.agents import AgentSettings
from seedbed.config.schema.envs import Env
from seedbed.config.validation import ConfigError
from seedbed.config.zoo.files import SAVED, ZooFormat, read_zoo_file
from seedbed.errors import suggest

_FILE_NAMES = {"recurrent_ppo": "ppo_lstm", "maskable_ppo": "ppo"}
# The Zoo's keys that are no arguments of the algorithm, with Seedbed's names for them.
_RENAMED = {
    "n_timesteps": "steps",
    "policy": "policy",
    "n_envs": "n_envs",
    "normalize": "normalize",
    "frame_stack": "frame_stack",
    "env_wrapper": "wrappers",
    "vec_env_wrapper": "vec_wrappers",
    "callback": "callbacks",
    "env_kwargs": "env_kwargs",
}
# The Zoo evaluates text under these keys as Python.
_EXPRESSIONS = {"normalize", "env_kwargs", "policy_kwargs", "replay_buffer_kwargs", "rollout_buffer_kwargs"}
# Under these keys a class stands as its path alone.
_PATHS = ("policy", "env_wrapper", "vec_env_wrapper", "callback")


@dataclass(frozen=True)
class ZooEntry:
    """The entry that an agent takes on an env, as agent settings."""

    # The agent's key and the file, for messages.
    place: str
    settings: dict[str, Any]


def zoo_entry(own: AgentSettings, algo: str, env: Env, place: str, warnings: list[str]) -> ZooEntry:
    """The entry that the agent names, else the env's. Adds a warning if that is another version's, or the fallback."""
    path = _zoo_file(own.zoo, algo, place)
    file = read_zoo_file(path, place)
    zoo_place = f"{place}.zoo: {path}"
    if file.form != ZooFormat.SAVED:
        name = _choose(file.entries, path, env, own.zoo_entry, place)
    elif own.zoo_entry:
        raise ConfigError(f"{place}.zoo_entry: {path} holds the settings of one run, and no entries. Remove the key.")
    else:
        name = SAVED
    if name in file.problems:
        raise ConfigError(f"{zoo_place}: {file.problems[name]}")
    if not isinstance(file.entries[name], dict):
        raise ConfigError(f"{zoo_place}: the entry {name} must be a mapping of settings.")
    settings = _translate(file.entries[name], f"{zoo_place}: {name}")
    if own.zoo_entry is None and name not in (_env_id(env), "atari", SAVED):
        taken = "its untuned `default`" if name == "default" else f"that of {name}"
        warnings.append(f"{place}: {path.name} has no entry for {_env_id(env)}, so {taken} is used.")
        if name == "default" and atari_game(env.id):
            settings.pop("policy", None)  # The fallback's is not meant for screens.
    return ZooEntry(zoo_place, settings)


def _env_id(env: Env) -> str:
    return (env.source or "").rpartition(":")[2]


def _zoo_file(zoo: bool | str, algo: str, place: str) -> Path:
    """The file that an agent's `zoo` stands for: the path that it gives, or RL Zoo's own file for the algorithm."""
    if isinstance(zoo, str):
        if not Path(zoo).is_file():
            raise ConfigError(f"{place}.zoo: {zoo} is no file. Give true, or the path of a file in RL Zoo's format.")
        return Path(zoo)
    found = importlib.util.find_spec("rl_zoo3")
    if found is None or found.origin is None:
        raise ConfigError(f"{place}.zoo: needs RL Zoo's files. Run `pip install rl-zoo3`, or give a file's path.")
    base = base_algo(algo)
    if base is None:
        raise ConfigError(
            f"{place}.zoo: cannot tell which algorithm {algo} extends. Check that path, or give the file to use, "
            f"such as `zoo: {Path(found.origin).parent / 'hyperparams' / 'ppo.yml'}`."
        )
    path = Path(found.origin).parent / "hyperparams" / f"{_FILE_NAMES.get(base, base)}.yml"
    if not path.is_file():
        raise ConfigError(f"{place}.zoo: RL Zoo has no file for {algo}. Give the path of the file to use.")
    return path


def _choose(entries: dict[str, Any], path: Path, env: Env, wanted: str | None, place: str) -> str:
    env_id = _env_id(env)
    if wanted is not None:
        if wanted not in entries:
            raise ConfigError(f"{place}.zoo_entry: {path.name} has no entry {wanted}. {suggest(wanted, entries)}")
        return wanted
    if env_id in entries:
        return env_id
    if "atari" in entries and atari_game(env.id):
        return "atari"
    task, version = _split_version(env_id)
    versions = {_split_version(name)[1]: name for name in entries if _split_version(name)[0] == task}
    if versions:
        # Of two that are as near, the newer.
        return versions[min(versions, key=lambda other: (abs(other - version), -other))]
    if "default" not in entries:
        raise ConfigError(
            f"{place}.zoo: {path.name} has no entry for {env_id}. Pick one with zoo_entry. {suggest(env_id, entries)}"
        )
    return "default"


def _split_version(env_id: str) -> tuple[str, int]:
    """An id without a version stands for the newest."""
    found = re.fullmatch(r"(.*)-v(\d{1,9})", env_id)
    return (found[1], int(found[2])) if found else (env_id, sys.maxsize)


def _translate(entry: dict[str, Any], place: str) -> dict[str, Any]:
    params = dict(entry)
    for key, value in entry.items():
        if key in _EXPRESSIONS and isinstance(value, str):
            params[key] = _expression(value, f"{place}.{key}")
        elif key in _PATHS:
            params[key] = _as_paths(value)
    settings = {ours: params.pop(theirs) for theirs, ours in _RENAMED.items() if theirs in params}
    params.pop("monitor_kwargs", None)  # Its one use is to record info keys, and all of those are recorded.
    if "noise_type" in params:
        settings["noise"] = {"type": params.pop("noise_type"), "std": params.pop("noise_std", None)}
    if settings.get("normalize") and "gamma" in params:
        # The Zoo normalises returns with the algorithm's discount.
        arguments = settings["normalize"] if isinstance(settings["normalize"], dict) else {}
        settings["normalize"] = {"gamma": params["gamma"]} | arguments
    return settings | {"params": params}


def _as_paths(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_paths(item) for item in value]
    if isinstance(value, dict) and set(value) == {"import"}:
        return value["import"]
    return value


def _expression(text: str, place: str) -> Any:
    try:
        return _plain_value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ConfigError(
            f"{place}: cannot read {text.strip()[:80]!r}. It may hold only dict(...), plain values and class names."
        ) from None


def _plain_value(node: ast.expr) -> Any:
    """The value of a literal, in which `dict(...)` may stand for a mapping. A class's name becomes text."""
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(each.arg for each in keywords):
            return {keyword.arg: _plain_value(keyword.value) for keyword in keywords}
        case ast.Dict(keys=keys, values=values):
            items = zip(keys, values, strict=True)
            return {ast.literal_eval(key): _plain_value(value) for key, value in items if key is not None}
        case ast.List(elts=elements) | ast.Tuple(elts=elements):
            return [_plain_value(element) for element in elements]
        case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", ast.unparse(node)):
            return re.sub(r"^th\.", "torch.", ast.unparse(node))
    return ast.literal_eval(node)
