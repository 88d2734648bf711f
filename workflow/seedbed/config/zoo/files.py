"""Reads the three forms of RL Zoo's hyperparameter files as plain data: YAML, Python, and a run's saved config.yml."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cache, partial
from io import StringIO
from pathlib import Path
from typing import Any

import yaml

from seedbed.config.validation import ConfigError
from seedbed.config.yaml_file import build_mapping, compose, read_limited
from seedbed.config.zoo.python_file import read_hyperparams
from seedbed.errors import UserError
from seedbed.failures import FailedError
from seedbed.process.calls import in_new_process

# The name under which a saved config's one entry stands.
SAVED = "saved config"
_TAG = "tag:yaml.org,2002:"
_ORDERED_DICT = f"{_TAG}python/object/apply:collections.OrderedDict"
_PYTHON_NAME = f"{_TAG}python/name:"


class ZooFormat(Enum):
    YAML = "yaml"
    PYTHON = "python"
    SAVED = "saved"


@dataclass(frozen=True)
class ZooFile:
    """A file's entries, with each class or function as `{import: path}`."""

    form: ZooFormat
    entries: dict[str, Any]
    # Why an entry cannot be written as data, by the entry's name.
    problems: dict[str, str] = field(default_factory=dict)


def read_zoo_file(path: Path, place: str) -> ZooFile:
    """Reads the file that the agent at `place` names."""
    try:
        return _read(path, path.resolve(), read_limited(path))
    except OSError as error:
        raise ConfigError(f"{place}.zoo: {path} cannot be read ({error.strerror}).") from None
    except UserError as error:
        raise ConfigError(f"{place}.zoo: {error}") from None


@cache
def _read(path: Path, _resolved: Path, content: bytes) -> ZooFile:
    if path.suffix == ".py":
        return _run_python(path)
    root = compose(content, str(path))
    if not isinstance(root, yaml.MappingNode) and (root is None or root.tag != _ORDERED_DICT):
        raise UserError(f"{path}: must map env ids to settings, or be the config.yml of one of the Zoo's runs.")
    entries = build_mapping(_without_python_tags(root, set()), str(path))
    has_entries = any(isinstance(value, dict) and "policy" in value for value in entries.values())
    if not has_entries and (root.tag == _ORDERED_DICT or "n_timesteps" in entries):
        return ZooFile(ZooFormat.SAVED, {SAVED: entries})
    return ZooFile(ZooFormat.YAML, entries)


def _without_python_tags(node: yaml.Node, seen: set[int]) -> yaml.Node:
    """Rewrites the tags that the Zoo saves as plain YAML. Any other tag stays, and is refused later."""
    if node.tag.startswith(_PYTHON_NAME):
        key = yaml.ScalarNode(f"{_TAG}str", "import", node.start_mark)
        path = yaml.ScalarNode(f"{_TAG}str", node.tag.removeprefix(_PYTHON_NAME), node.start_mark)
        return yaml.MappingNode(f"{_TAG}map", [(key, path)], node.start_mark)
    if id(node) in seen:  # An alias.
        return node
    seen.add(id(node))
    if node.tag == _ORDERED_DICT and (pairs := _pairs(node)) is not None:
        node = yaml.MappingNode(f"{_TAG}map", pairs, node.start_mark)
    if node.tag == f"{_TAG}python/tuple":
        node.tag = f"{_TAG}seq"
    if isinstance(node, yaml.SequenceNode):
        node.value = [_without_python_tags(item, seen) for item in node.value]
    elif isinstance(node, yaml.MappingNode):
        node.value = [(key, _without_python_tags(value, seen)) for key, value in node.value]
    return node


def _pairs(ordered_dict: yaml.Node) -> list[tuple[yaml.Node, yaml.Node]] | None:
    """An OrderedDict is saved as its one argument, a list of pairs."""
    match ordered_dict.value:
        case [yaml.SequenceNode(value=items)]:
            if all(isinstance(item, yaml.SequenceNode) and len(item.value) == 2 for item in items):
                return [tuple(item.value) for item in items]
    return None


def _run_python(path: Path) -> ZooFile:
    """Runs the file in another process, since it may import torch."""
    try:
        return ZooFile(ZooFormat.PYTHON, *in_new_process(partial(read_hyperparams, path), StringIO()))
    except FailedError as error:
        raise UserError(f"{path}: {error.cause}") from None
