"""Reads YAML as researchers type it, with limits that keep a runaway file from hanging the workflow."""

import re
from pathlib import Path
from typing import Any

import yaml

from seedbed.errors import UserError

MAX_BYTES = 1_000_000
MAX_VALUES = 300_000
MAX_DEPTH = 50

# YAML 1.1 reads 3e-4 as text and 010 as eight; people mean neither.
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?[\d_]*|\.\d[\d_]*)([eE][-+]?\d+)?")
_WORDS = {
    **dict.fromkeys(["", "~", "null"]),
    **dict.fromkeys(["true", "yes", "on"], True),
    **dict.fromkeys(["false", "no", "off"], False),
    ".inf": float("inf"),
    "-.inf": float("-inf"),
}
# Values under these keys are names, so `name: 1.10` keeps its zero.
_NAME_KEYS = {"name", "only", "baseline", "order", "labels", "code_version", "env", "agent", "path", "results_dir"}
_NAMED_SECTIONS = {"envs", "agents", "games", "roles", "per_env", "tests"}
_ARGUMENT_KEYS = {"kwargs", "env_kwargs", "params", "wrappers", "vec_wrappers", "callbacks", "writers", "sweep"}
# JSON has only text keys, so a mapping with other keys is stored as {ITEMS: [[key, value], ...]}.
ITEMS = "$items"
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def parse_scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if not _NUMBER.fullmatch(text) or len(text) > 100:
        return text
    digits = text.replace("_", "")
    if digits.lstrip("+-").isdigit():
        return int(digits)
    number = float(digits)
    return int(number) if "e" in digits.lower() and number.is_integer() and abs(number) < 2**53 else number


def parse_overrides(value: Any, key: str = "") -> Any:
    """Gives their types back to `--config` values, which Snakemake hands over as text."""
    if isinstance(value, dict):
        return {name: parse_overrides(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [parse_overrides(item, key) for item in value]
    if not isinstance(value, str):
        return value
    parsed = parse_scalar(value)
    return value if key in _NAME_KEYS and parsed is not None else parsed


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). `seedbed init DIR` writes a config.") from None
    if len(content) > MAX_BYTES:
        raise UserError(f"{path}: is over 1 MB. Use `sweep`, `seeds` and wildcards in place of long lists.")
    try:
        _refuse_deep_nesting(path, content)
        root = yaml.compose(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(
            f"{path}: line {line}: not valid YAML ({' '.join(filter(None, [error.context, error.problem]))}). "
            "Indent with spaces, not tabs, close every bracket, and quote text that holds *, { or a colon."
        ) from None
    except yaml.YAMLError as error:
        raise UserError(f"{path}: is not readable text ({' '.join(str(error).split())}). Save it as UTF-8.") from None
    value = None if root is None else _Builder(path).build(root, ())
    if value is None:
        raise UserError(f"{path}: is empty. It needs `name`, and `envs` with `agents` and `steps`.")
    if not isinstance(value, dict):
        raise UserError(f"{path}: must be a mapping of `key: value` lines, starting with `name: ...`.")
    return value


def _refuse_deep_nesting(path: Path, content: bytes) -> None:
    """The composer recurses in C, where depth would crash the process."""
    depth = 0
    for event in yaml.parse(content, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise UserError(f"{path}: is nested over {MAX_DEPTH} levels deep. Check its brackets.")


class _Builder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.values = 0

    def fail(self, node: yaml.Node, problem: str) -> UserError:
        return UserError(f"{self.path}: line {node.start_mark.line + 1}: {problem}")

    def build(self, node: yaml.Node, keys: tuple[str, ...], depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            raise self.fail(node, "aliases (*name) expand without end or to too many values. Write them out.")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise self.fail(node, f"the tag {node.tag} is not supported. To name code, write {{import: a.B}}.")
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, keys, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, keys, depth)
        if getattr(node, "style", None):  # Quoted.
            return node.value
        value = parse_scalar(node.value)
        is_name = not self.in_arguments(keys) and (keys == ("envs",) or not _NAME_KEYS.isdisjoint(self.own(keys)))
        return node.value if is_name and value is not None else value

    @staticmethod
    def own(keys: tuple[str, ...]) -> list[str]:
        """The keys of a path that are Seedbed's, without the names that the user chose."""
        return [key for at, key in enumerate(keys) if at == 0 or keys[at - 1] not in _NAMED_SECTIONS]

    def in_arguments(self, keys: tuple[str, ...]) -> bool:
        return not _ARGUMENT_KEYS.isdisjoint(self.own(keys))

    def mapping(self, node: yaml.MappingNode, keys: tuple[str, ...], depth: int) -> dict[Any, Any]:
        inherited: dict[Any, Any] = {}
        result: dict[Any, Any] = {}
        lines: dict[Any, int] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self.fail(key_node, "a key must be plain text. Quote text that holds braces.")
            key = key_node.value
            if key_node.tag == "tag:yaml.org,2002:merge":
                merged = self.build(value_node, keys, depth + 1)
                for part in merged if isinstance(merged, list) else [merged]:
                    if not isinstance(part, dict):
                        raise self.fail(key_node, "`<<` needs the alias of a mapping.")
                    inherited = part | inherited
                continue
            if key in lines:
                place = ".".join((*keys, key))
                raise self.fail(key_node, f"{place} is repeated (first on line {lines[key]}). Remove or rename one.")
            lines[key] = key_node.start_mark.line + 1
            numeric = not key_node.style and _NUMBER.fullmatch(key) and self.in_arguments(keys)
            result[parse_scalar(key) if numeric else key] = self.build(value_node, (*keys, key), depth + 1)
        result = inherited | result
        return result if all(isinstance(key, str) for key in result) else {ITEMS: [list(p) for p in result.items()]}
