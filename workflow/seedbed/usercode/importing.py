"""Turns import paths in a spec into the objects that they name."""

import pkgutil
from typing import Any

from seedbed.config.spec import FROM_ENV, Call, is_from_env, is_import, split_call
from seedbed.config.yaml_file import ITEMS
from seedbed.errors import UserError, suggest
from seedbed.usercode.modules import use_working_directory
from seedbed.variables import read_variable

GAMES_MODULES = ("pettingzoo", "mpe2")
GAMES_EXTRA = "Install Seedbed's `games` extra, or run `pip install pettingzoo mpe2`."


def import_object(path: str) -> Any:
    """The module or object at a path such as `my_code.MyEnv` or `my_code:MyEnv`."""
    use_working_directory()
    first, *rest = path.replace(":", ".").split(".")
    found = _import_if_there(first)
    if found is None:
        fix = GAMES_EXTRA if first in GAMES_MODULES else f"Put {first}.py beside the config, or install it."
        raise UserError(f"{path}: found no module {first}. {fix}")
    found_at = first
    for part in rest:
        if hasattr(found, part):
            found = getattr(found, part)
        else:
            submodule = _import_if_there(f"{found_at}.{part}")
            if submodule is None:
                names = [name for name in dir(found) if not name.startswith("_")]
                raise UserError(f"{path}: {found_at} has no {part}. {suggest(part, names)}")
            found = submodule
        found_at += f".{part}"
    return found


def _import_if_there(module: str) -> Any:
    try:
        return pkgutil.resolve_name(f"{module}:")
    except ModuleNotFoundError as error:
        if error.name != module:
            raise  # The module exists, and one of its own imports fails.
        return None


def materialise(value: Any) -> Any:
    """Copies plain data, with the object for each `{import: path}` and the value for each `{from_env: NAME}`."""
    if isinstance(value, list):
        return [materialise(item) for item in value]
    if not isinstance(value, dict):
        return value
    if is_from_env(value):
        return read_variable(value[FROM_ENV])
    if is_import(value):
        return _imported(str(value["import"]), value.get("with"))
    items = value[ITEMS] if ITEMS in value else value.items()
    return {key: materialise(item) for key, item in items}


def _imported(path: str, arguments: Any) -> Any:
    if arguments is None:
        return import_object(path)
    if not isinstance(arguments, dict):
        raise UserError(
            f"{path}: `with` must name its arguments, as in `with: {{peak: 3e-4}}`, and not be {arguments!r}."
        )
    named = {name: materialise(argument) for name, argument in arguments.items()}
    return call_checked(path, import_object(path), **named)


def instantiate(call: Call, *leading: Any) -> Any:
    """Calls what the config names, with its arguments after the `leading` ones."""
    path, arguments = split_call(call)
    return call_checked(path, import_object(path), *leading, **materialise(arguments))


def call_checked(name: str, function: Any, /, *leading: Any, **arguments: Any) -> Any:
    """Calls a function, and words wrong arguments as a mistake in the config."""
    try:
        return function(*leading, **arguments)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise  # It came from within the function, not from the call.
        raise UserError(f"{name}: {error}. Correct its arguments in the config.") from None
