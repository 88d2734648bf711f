"""Walks a config, a spec or a record, and knows which of its values are handed to other code as arguments."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from seedbed.config.shell import as_program_call, split_command
from seedbed.config.spec import FROM_ENV, is_from_env, is_import
from seedbed.config.validation import ConfigError
from seedbed.config.yaml_file import ITEMS, NAMED_SECTIONS

_CALLS = {"wrappers", "env_wrappers", "vec_wrappers", "callbacks", "writers"}
_MAPPINGS = {"kwargs", "env_kwargs", "params", "resources"}
# Their words are arguments too.
_COMMANDS = {"command", "resume"}
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Place(NamedTuple):
    """Where a value stands."""

    keys: tuple[str, ...] = ()
    # The names of the argument that it is, or is part of, the outermost first. None outside of arguments.
    names: tuple[str, ...] | None = None

    def __str__(self) -> str:
        return ".".join(self.keys)

    def below(self, key: str) -> "Place":
        """The place of a mapping's value. The key may be dotted, as in a sweep."""
        parent = self.keys[-1] if self.keys else ""
        is_import_path = parent in _CALLS and ("." in key or ":" in key)
        if is_import_path or (parent in NAMED_SECTIONS and self.names is None):
            return Place((*self.keys, key), self.names)
        first, dot, rest = key.partition(".")
        if self.names is not None:
            place = Place((*self.keys, first), (*self.names, first))
        elif first in _COMMANDS:
            place = Place((*self.keys, first), (first,))
        else:
            place = Place((*self.keys, first), () if first in _CALLS | _MAPPINGS else None)
        return place.below(rest) if dot else place


TOP = Place()
# For data of unknown form, any value of which may be an argument.
AMONG_ARGUMENTS = Place(names=())


def map_values(data: Any, change: Callable[[Any, Place], Any], place: Place = TOP) -> Any:
    """Copies plain data, and replaces each scalar and each `{from_env: NAME}` in it.

    :param change: takes such a value and its place, and returns the new value.
    :param place: where `data` stands in the config.
    """
    if isinstance(data, list | tuple):
        return [
            map_values(item, change, place.below(before) if _is_flag(before) else place)
            for before, item in zip(["", *data], data, strict=False)
        ]
    if not isinstance(data, dict) or is_from_env(data) or (place.names and FROM_ENV in data):
        return change(data, place)
    if ITEMS in data:
        return {ITEMS: [[key, map_values(item, change, place.below(str(key)))] for key, item in data[ITEMS]]}
    return {
        key: item if key == "import" and is_import(data) else _map_entry(str(key), item, change, place)
        for key, item in data.items()
    }


def _map_entry(key: str, item: Any, change: Callable[[Any, Place], Any], parent: Place) -> Any:
    place = parent.below(key)
    if key not in _COMMANDS or place.names != (key,) or parent.names is not None:
        return map_values(item, change, place)
    if parent.keys[-1:] in (("sweep",), ("space",)) and isinstance(item, list):
        return [_map_command(each, change, place) for each in item]
    return _map_command(item, change, place)


def _map_command(command: Any, change: Callable[[Any, Place], Any], place: Place) -> Any:
    """A text is taken word by word, as a spec has it. It becomes a list only if a word is replaced."""
    words = command
    if isinstance(command, str) and command.strip():
        with suppress(ValueError):  # Validation says what is wrong.
            words = as_program_call(split_command(command))
    changed = map_values(words, change, place)
    return command if changed == words else changed


def _is_flag(item: Any) -> bool:
    """Whether an item names the next, as in a command's `[--token, abc]`."""
    return isinstance(item, str) and item.startswith("--") and "=" not in item


def values_of(data: Any, place: Place = TOP) -> list[tuple[Any, Place]]:
    """What `map_values` would change."""
    found: list[tuple[Any, Place]] = []
    map_values(data, lambda value, at: found.append((value, at)), place)
    return found


def variables_in(data: Any) -> dict[str, Place]:
    """The name of each `{from_env: NAME}`, with its first place."""
    found: dict[str, Place] = {}
    for value, place in values_of(data):
        if is_from_env(value) and place.names is not None:
            found.setdefault(value[FROM_ENV], place)
    return found


def check_variables(config: dict[str, Any]) -> None:
    """Refuses a `from_env` that would reach the user's code as a mapping."""
    for value, place in values_of(config):
        if not isinstance(value, dict) or place.names is None:
            continue
        if not place.names:
            raise ConfigError(f"{place}: `from_env` gives one argument its value, as in `api_key: {{from_env: NAME}}`.")
        if not is_from_env(value) or not _VARIABLE_NAME.fullmatch(value[FROM_ENV]):
            raise ConfigError(
                f"{place}: `from_env` takes the name of an environment variable and no other key, "
                "as in {from_env: MY_KEY}."
            )
