"""Reads RL Zoo's hyperparameter files as agent settings, without `eval`."""

import ast
import importlib.util
import re
from functools import cache
from pathlib import Path
from typing import Any

from seedbed.config.validation import ConfigError
from seedbed.config.yaml_file import read_yaml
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


def zoo_file(zoo: bool | str, algo: str, place: str) -> Path:
    """The file that an agent's `zoo` stands for: the path that it gives, or RL Zoo's own file for the algorithm."""
    if isinstance(zoo, str):
        if not Path(zoo).is_file():
            raise ConfigError(f"{place}.zoo: {zoo} is no file. Give true, or the path of a file in RL Zoo's format.")
        return Path(zoo)
    found = importlib.util.find_spec("rl_zoo3")
    if found is None or found.origin is None:
        raise ConfigError(f"{place}.zoo: needs RL Zoo's files. Run `pip install rl-zoo3`, or give a file's path.")
    path = Path(found.origin).parent / "hyperparams" / f"{_FILE_NAMES.get(algo, algo)}.yml"
    if not path.is_file():
        raise ConfigError(f"{place}.zoo: RL Zoo has no file for {algo}. Give the path of the file to use.")
    return path


@cache
def _entries(path: Path, _modified: int) -> dict[str, Any]:
    """`_modified` only keeps the cache from serving a file that has since changed."""
    return read_yaml(path)


def zoo_settings(path: Path, env_id: str, wanted: str | None, place: str) -> tuple[dict[str, Any], str | None]:
    """The `wanted` entry, else the env's, as agent settings, and a warning if it is only the fallback."""
    entries = _entries(path.resolve(), path.stat().st_mtime_ns)
    name = _choose(entries, path, env_id.rpartition(":")[2], wanted, place)
    if not isinstance(entries[name], dict):
        raise ConfigError(f"{place}.zoo: {path}: the entry {name} must be a mapping of settings.")
    settings = _translate(entries[name], f"{place}.zoo: {path}: {name}")
    if name == "default" and wanted is None:
        return settings, f"{place}: {path.name} has no entry for {env_id}, so its untuned `default` is used."
    return settings, None


def _choose(entries: dict[str, Any], path: Path, env_id: str, wanted: str | None, place: str) -> str:
    if wanted is not None:
        if wanted not in entries:
            raise ConfigError(f"{place}.zoo_entry: {path.name} has no entry {wanted}. {suggest(wanted, entries)}")
        return wanted
    if env_id in entries:
        return env_id
    if "atari" in entries and (env_id.startswith("ALE/") or re.search(r"(NoFrameskip|Deterministic)-v\d", env_id)):
        return "atari"
    versions = sorted(name for name in entries if _without_version(name) == _without_version(env_id))
    if versions:
        raise ConfigError(
            f"{place}.zoo: {path.name} has no entry for {env_id}, only for {', '.join(versions)}. "
            f"To use those settings, add `zoo_entry: {versions[-1]}`."
        )
    if "default" not in entries:
        raise ConfigError(
            f"{place}.zoo: {path.name} has no entry for {env_id}. Pick one with zoo_entry. {suggest(env_id, entries)}"
        )
    return "default"


def _without_version(env_id: str) -> str:
    return re.sub(r"-v\d+$", "", env_id)


def _translate(entry: dict[str, Any], place: str) -> dict[str, Any]:
    params = dict(entry)
    for key, value in entry.items():
        if key in _EXPRESSIONS and isinstance(value, str):
            params[key] = _expression(value, f"{place}.{key}")
    settings = {ours: params.pop(theirs) for theirs, ours in _RENAMED.items() if theirs in params}
    params.pop("monitor_kwargs", None)  # Its one use is to record info keys, and all of those are recorded.
    if "noise_type" in params:
        settings["noise"] = {"type": params.pop("noise_type"), "std": params.pop("noise_std", None)}
    if settings.get("normalize") and "gamma" in params:
        # The Zoo normalises returns with the algorithm's discount.
        arguments = settings["normalize"] if isinstance(settings["normalize"], dict) else {}
        settings["normalize"] = {"gamma": params["gamma"]} | arguments
    return settings | {"params": params}


def _expression(text: str, place: str) -> Any:
    try:
        return _plain_value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError):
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
