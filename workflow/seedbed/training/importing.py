"""Turns import paths in a spec into the objects that they name."""

import pkgutil
from typing import Any

from seedbed.config.spec import Call, split_call
from seedbed.config.yaml_file import ITEMS
from seedbed.errors import UserError, suggest
from seedbed.store.user_code import use_working_directory


def import_object(path: str) -> Any:
    use_working_directory()
    parts = path.replace(":", ".").split(".")
    found: Any = None
    for count, part in enumerate(parts, 1):
        name = ".".join(parts[:count])
        if count > 1 and hasattr(found, part):
            found = getattr(found, part)
            continue
        try:
            found = pkgutil.resolve_name(f"{name}:")
        except ModuleNotFoundError as error:
            if error.name != name:
                raise  # The module exists, and one of its own imports fails.
            if count == 1:
                raise UserError(
                    f"{path}: found no module {part}. Put {part}.py beside the config, or install it."
                ) from None
            names = [each for each in dir(found) if not each.startswith("_")]
            raise UserError(f"{path}: {'.'.join(parts[: count - 1])} has no {part}. {suggest(part, names)}") from None
    return found


def materialise(value: Any) -> Any:
    """A copy of plain data with each `{import: path}` replaced by its object."""
    if isinstance(value, list):
        return [materialise(item) for item in value]
    if not isinstance(value, dict):
        return value
    if set(value) == {"import"}:
        return import_object(value["import"])
    return {key: materialise(item) for key, item in (value[ITEMS] if ITEMS in value else value.items())}


def instantiate(call: Call, *leading: Any) -> Any:
    path, arguments = split_call(call)
    return call_checked(path, import_object(path), *leading, **materialise(arguments))


def call_checked(name: str, function: Any, /, *leading: Any, **arguments: Any) -> Any:
    """Calls a function, and words wrong arguments as a mistake in the config."""
    try:
        return function(*leading, **arguments)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise
        raise UserError(f"{name}: {error}. Correct its arguments in the config.") from None
