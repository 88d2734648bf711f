"""Runs a hyperparameter file in RL Zoo's Python form, and returns its `hyperparams` as plain data."""

import importlib.util
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from seedbed.config.sizes import refuse_oversized
from seedbed.config.yaml_file import ITEMS
from seedbed.errors import UserError

# The module's name where no import path leads to the file.
_UNREACHABLE = "_zoo_file"


def read_hyperparams(file: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """The entries, and why some cannot be written as data. It changes the process, so it needs one of its own."""
    sys.dont_write_bytecode = True
    sys.path.insert(0, os.getcwd())
    hyperparams = getattr(_run(file), "hyperparams", None)
    if not isinstance(hyperparams, dict):
        raise UserError('needs a dict named hyperparams, such as `hyperparams = {"CartPole-v1": dict(n_steps=64)}`.')
    refuse_oversized(hyperparams, "hyperparams")
    entries: dict[str, Any] = {}
    problems = {}
    for name, entry in hyperparams.items():
        try:
            entries[name] = _plain(entry, name)
        except ValueError as error:
            entries[name] = {}
            problems[name] = str(error)
    # JSON leaves no subclass of a number or a text, which the caller would have to import.
    return json.loads(json.dumps(entries)), problems


def _run(file: Path) -> Any:
    parts = Path(os.path.relpath(file)).with_suffix("").parts
    name = ".".join(parts) if all(part.isidentifier() for part in parts) else _UNREACHABLE
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Python's cache of bytecode misses an edit that keeps the size and the second.
        exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    except SyntaxError as error:
        raise UserError(f"line {error.lineno}: {error.msg}. Fix this Python syntax error.") from None
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        raise UserError(
            f"line {lines[-1]}: {type(error).__name__}: {' '.join(str(error).split())}. Fix this error."
        ) from None
    return module


def _plain(value: Any, place: str) -> Any:
    if type(value).__module__ == "numpy":
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item, place) for item in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: _plain(item, f"{place}.{key}") for key, item in value.items()}
        return {ITEMS: _plain(list(value.items()), place)}
    return {"import": _import_path(value, place)}


def _import_path(value: Any, place: str) -> str:
    """The shortest path to a class or function: torch.nn.ReLU, as one would write it in YAML."""
    name = getattr(value, "__name__", "")
    parts = str(getattr(value, "__module__", "")).split(".")
    if parts == [_UNREACHABLE]:
        raise ValueError(f"{place}: jobs cannot import {name} from this file. Move it to a module beside the config.")
    for length in range(1, len(parts) + 1):
        module = ".".join(parts[:length])
        if getattr(sys.modules.get(module), name, None) is value:
            return f"{module}.{name}"
    raise ValueError(
        f"{place}: an object of type {type(value).__name__} cannot be stored. Give a plain value, a class or function "
        'from the top level of a module, "lin_3e-4" for a schedule, or {"a.Callback": {"argument": 1}} for a callback.'
    )
