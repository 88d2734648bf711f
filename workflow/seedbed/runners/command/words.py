"""Makes the words of a script's command line."""

import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from seedbed.config.arguments import map_values
from seedbed.config.secrets import secrets_of
from seedbed.config.spec import FROM_ENV, is_from_env
from seedbed.config.yaml_file import ITEMS
from seedbed.masking import mask
from seedbed.runners.command.ports import reserved_port
from seedbed.runners.command.spec import CommandSpec
from seedbed.variables import hide_variables, read_variable

# Not Hydra's `~name`.
_HOME = re.compile(r"(?:^|(?<==))~(?=/)")


@contextmanager
def open_command_line(
    spec: CommandSpec, folder: Path, is_resuming: bool = False, checkpoint: Path | None = None
) -> Iterator[list[str]]:
    """Yields the words of one start of the script. Its port and its file of params last as long as the block.

    :param folder: the run's working folder.
    :param is_resuming: whether an earlier start has left something to go on from.
    :param checkpoint: the value of `{checkpoint}`.
    """
    values = spec.values() | {"dir": folder.absolute(), "checkpoint": checkpoint and checkpoint.absolute()}
    spec = replace(
        spec,
        command=[with_home(word) for word in spec.command],
        resume=[with_home(word) for word in spec.resume or []],
        params=map_values(spec.params, lambda value, _: _read(value)),
    )
    with ExitStack() as held:
        if "port" in spec.placeholders:
            values["port"] = held.enter_context(reserved_port())
        if "params_file" in spec.placeholders:
            # Outside the store, since it may hold a variable's value.
            file = Path(held.enter_context(TemporaryDirectory(prefix="seedbed-")), "params.yaml")
            file.write_text(yaml.safe_dump(_for_file(spec.params)))
            values["params_file"] = file
        yield [_read(word) for word in spec.words(values, is_resuming)]


def shown_line(spec: CommandSpec, words: list[str]) -> str:
    """The words as one would type them, without secrets."""
    secrets = secrets_of(spec.to_dict())
    return shlex.join(mask(hide_variables(word), secrets) for word in words)


def with_home(word: Any) -> Any:
    """Writes out the `~` that starts a path."""
    return _HOME.sub(lambda _: str(Path.home()), word) if isinstance(word, str) else word


def _read(value: Any) -> Any:
    return read_variable(value[FROM_ENV]) if is_from_env(value) else value


def _for_file(value: Any) -> Any:
    """Runs with one fingerprint get the same file, so 1.0 is written as 1."""
    if isinstance(value, dict):
        return {key: _for_file(item) for key, item in value.get(ITEMS, value.items())}
    if isinstance(value, list):
        return [_for_file(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
