"""Reads YAML as researchers type it, with limits that keep a runaway file from hanging the workflow."""

import re
from pathlib import Path
from typing import Any

import yaml

from seedbed.config.sizes import MAX_DEPTH, MAX_SIZE, VALUE_SIZE, refuse_oversized
from seedbed.errors import UserError

MAX_BYTES = 1_000_000
# JSON has only text keys, so a mapping with other keys is stored as {ITEMS: [[key, value], ...]}.
ITEMS = "$items"

# YAML 1.1 reads 3e-4 as text and 010 as eight; people mean neither.
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?[\d_]*|\.\d[\d_]*)([eE][-+]?\d+)?")
_LONGEST_NUMBER = 100
_WORDS = {
    **dict.fromkeys(["", "~", "null"], None),
    **dict.fromkeys(["true", "yes", "on"], True),
    **dict.fromkeys(["false", "no", "off"], False),
    ".inf": float("inf"),
    "-.inf": float("-inf"),
}
# Values under these keys are names, so `name: 1.10` keeps its zero.
_NAME_KEYS = {
    "name",
    "only",
    "baseline",
    "order",
    "labels",
    "code_version",
    "git",
    "env",
    "agent",
    "path",
    "results_dir",
    "command",  # Its words.
}
# The user chooses the keys directly under these.
NAMED_SECTIONS = {"envs", "agents", "games", "roles", "per_env", "tests", "ablate"}
# What stands under these is handed to other code, so no key there has a meaning for Seedbed.
_ARGUMENT_KEYS = {"kwargs", "env_kwargs", "params", "wrappers", "vec_wrappers", "callbacks", "writers", "sweep"}
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

# The keys that lead from the top of the file to a value.
KeyPath = tuple[str, ...]


def parse_scalar(text: str) -> Any:
    """The null, boolean or number that unquoted text stands for, else the text. `1e5` is a whole number."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if not _is_number(text):
        return text
    digits = text.replace("_", "")
    if digits.lstrip("+-").isdigit():
        return int(digits)
    number = float(digits)
    if "e" in digits.lower() and number.is_integer() and abs(number) < 2**53:
        return int(number)
    return number


def _is_number(text: str) -> bool:
    return len(text) <= _LONGEST_NUMBER and _NUMBER.fullmatch(text) is not None


def parse_overrides(values: dict[str, Any]) -> dict[str, Any]:
    """Parses the values of `--config`, which Snakemake hands over as text."""
    refuse_oversized(values, "--config")
    return _typed(values, "")


def _typed(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return {name: _typed(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_typed(item, key) for item in value]
    if not isinstance(value, str):
        return value
    parsed = parse_scalar(value)
    if key in _NAME_KEYS and parsed is not None:
        return value
    return parsed


def read_yaml(path: Path) -> dict[str, Any]:
    """Reads a YAML file that holds a mapping."""
    try:
        content = read_limited(path)
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). `seedbed init DIR` writes a config.") from None
    return parse_yaml(content, str(path))


def read_limited(path: Path) -> bytes:
    """The file's bytes, or just enough of them to tell that it is over MAX_BYTES."""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def parse_yaml(content: bytes, source: str) -> dict[str, Any]:
    """Parses YAML that holds a mapping. Error messages start with `source`."""
    return build_mapping(compose(content, source), source)


def build_mapping(root: yaml.Node | None, source: str) -> dict[str, Any]:
    """The mapping that a tree of nodes holds."""
    value = None if root is None else _Builder(source).build(root, ())
    if value is None:
        raise UserError(f"{source}: is empty. It needs `name`, and `envs` with `agents` and `steps`.")
    if not isinstance(value, dict):
        raise UserError(f"{source}: must be a mapping of `key: value` lines, starting with `name: ...`.")
    return value


def compose(content: bytes, source: str) -> yaml.Node | None:
    """The tree of nodes. PyYAML decodes the bytes itself."""
    if len(content) > MAX_BYTES:
        raise UserError(f"{source}: is over 1 MB. Use `sweep`, `seeds` and wildcards in place of long lists.")
    try:
        _refuse_deep_nesting(content, source)
        return yaml.compose(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = " ".join(part for part in (error.context, error.problem) if part)
        raise UserError(
            f"{source}: line {line}: not valid YAML ({problem}). "
            "Indent with spaces, not tabs, close every bracket, and quote text that holds *, { or a colon."
        ) from None
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
        raise UserError(f"{source}: is not readable text ({problem}). Save it as UTF-8.") from None


def _refuse_deep_nesting(content: bytes, source: str) -> None:
    """The composer recurses in C, where depth would crash the process."""
    depth = 0
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise UserError(f"{source}: is nested over {MAX_DEPTH} levels deep. Check its brackets.")


def _seedbeds_keys(keys: KeyPath) -> set[str]:
    """The keys of a path without the names that the user chose."""
    parents = ("", *keys)
    own = {key for parent, key in zip(parents, keys, strict=False) if parent not in NAMED_SECTIONS}
    # An ablation's values are read as they would be in the agent itself.
    return {part for key in own for part in key.split(".")} if "ablate" in own else own


def _is_argument(keys: KeyPath) -> bool:
    return not _ARGUMENT_KEYS.isdisjoint(_seedbeds_keys(keys))


def _is_name(keys: KeyPath) -> bool:
    if _is_argument(keys):
        return False
    return keys == ("envs",) or not _NAME_KEYS.isdisjoint(_seedbeds_keys(keys))


def _is_quoted(node: yaml.Node) -> bool:
    return bool(getattr(node, "style", None))


class _Builder:
    """Builds dicts, lists and scalars from nodes, and adds up their size, since aliases can multiply a small file."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.size = 0

    def error_at(self, node: yaml.Node, problem: str) -> UserError:
        return UserError(f"{self.source}: line {node.start_mark.line + 1}: {problem}")

    def count(self, node: yaml.Node) -> None:
        self.size += VALUE_SIZE
        if isinstance(node, yaml.ScalarNode):
            self.size += len(node.value)
        if self.size > MAX_SIZE:
            problem = f"is over {MAX_SIZE / 1e6:g} MB with its aliases (*name) written out. Put long data in a file."
            raise self.error_at(node, problem)

    def build(self, node: yaml.Node, keys: KeyPath, depth: int = 0) -> Any:
        self.count(node)
        if depth > MAX_DEPTH:
            raise self.error_at(node, f"aliases (*name) nest over {MAX_DEPTH} levels deep. Write them out.")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise self.error_at(node, f"the tag {node.tag} is not supported. To name code, write {{import: a.B}}.")
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, keys, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self.build_mapping(node, keys, depth)
        if _is_quoted(node):
            return node.value
        value = parse_scalar(node.value)
        if value is not None and _is_name(keys):
            return node.value
        return value

    def build_mapping(self, node: yaml.MappingNode, keys: KeyPath, depth: int) -> dict[Any, Any]:
        parents: list[dict[Any, Any]] = []
        own: dict[Any, Any] = {}
        line_of: dict[str, int] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self.error_at(key_node, "a key must be plain text. Quote text that holds braces.")
            self.count(key_node)
            if key_node.tag == "tag:yaml.org,2002:merge":
                merged = self.build(value_node, keys, depth + 1)
                if not isinstance(merged, list):
                    merged = [merged]
                if not all(isinstance(parent, dict) for parent in merged):
                    raise self.error_at(key_node, "`<<` needs the alias of a mapping.")
                parents += merged
                continue

            key = key_node.value
            if key in line_of:
                problem = f"{'.'.join((*keys, key))} is repeated (first on line {line_of[key]}). Remove or rename one."
                raise self.error_at(key_node, problem)
            line_of[key] = key_node.start_mark.line + 1
            value = self.build(value_node, (*keys, key), depth + 1)
            if not _is_quoted(key_node) and _is_number(key) and _is_argument(keys):
                key = parse_scalar(key)
            own[key] = value

        mapping: dict[Any, Any] = {}
        for part in [*reversed(parents), own]:
            mapping.update(part)
        if all(isinstance(key, str) for key in mapping):
            return mapping
        return {ITEMS: [[key, value] for key, value in mapping.items()]}
