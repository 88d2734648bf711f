"""Reads a module without running it: what it imports, and a hash that ignores comments, docstrings and layout."""

import ast
import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from seedbed.errors import UserError
from seedbed.usercode.sources import sha256_of

_IMPORT = re.compile(rb"^[ \t]*(import [\w., ]+|from [\w.]+ import (?:\([^)]*\)|[\w, *]+))", re.MULTILINE)
# A first line with `#!` chooses an interpreter, and Hydra reads `# @package`.
_DIRECTIVE = re.compile(rb"^#!.*|^\s*#\s*@.*", re.MULTILINE)


class _Import(NamedTuple):
    path: str
    # The number of dots before it.
    level: int = 0


class Syntax(NamedTuple):
    # Fingerprints hold it, so how it is made must never change.
    hash: str
    imports: list[_Import]

    def import_paths(self, package: str) -> list[str]:
        """What the module imports, if it is part of this package."""
        paths = []
        for path, level in self.imports:
            parent = package.rsplit(".", level - 1)[0] if level else ""
            paths.append(f"{parent}.{path}" if parent else path)
        return paths


@lru_cache(maxsize=10_000)
def read_syntax(content: bytes, file: str) -> Syntax:
    """A compiled module is hashed as it is."""
    if not file.endswith(".py"):
        return Syntax(sha256_of(content), [])
    try:
        tree = ast.parse(content, file)
    except SyntaxError as error:
        raise UserError(f"{file}: line {error.lineno}: {error.msg}. Fix this Python syntax error.") from None
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [_Import(alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            imports += [_Import(prefix + alias.name, node.level) for alias in node.names]
        elif isinstance(node, ast.keyword) and node.arg == "entry_point" and isinstance(node.value, ast.Constant):
            # gymnasium.register imports this module by name.
            imports.append(_Import(str(node.value.value).replace(":", ".")))
    return Syntax(sha256_of(json.dumps(_shape(tree)).encode()), imports)


@lru_cache(maxsize=10_000)
def read_any_syntax(content: bytes, file: str) -> Syntax:
    """Like `read_syntax`, but also for YAML, a shell script, and a Python that is newer or older than this one."""
    directives = [line.strip() for line in _DIRECTIVE.findall(content)]
    if file.endswith((".yaml", ".yml")):
        with suppress(yaml.YAMLError):
            tokens = [
                [type(each).__name__, getattr(each, "value", ""), getattr(each, "plain", 0)]
                for each in yaml.scan(content)
            ]
            return Syntax(sha256_of(repr([directives, tokens]).encode()), [])
    imports = []
    if file.endswith(".py"):
        with suppress(UserError):
            return read_syntax(content, file)
        for statement in _IMPORT.findall(content):
            with suppress(UserError):  # Prose in a docstring.
                imports += read_syntax(statement, file).imports
    elif not file.endswith((".sh", ".toml", ".gin", ".cfg", ".ini")) or b"<<" in content:
        return Syntax(sha256_of(content), [])
    lines = [line for line in content.splitlines() if line.strip()[:1] not in (b"", b"#")]
    return Syntax(sha256_of(b"\n".join([*directives, *lines])), imports)


def _shape(node: Any) -> Any:
    """The syntax tree without docstrings, and without what differs between Python versions."""
    if isinstance(node, list):
        return [_shape(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value) if not isinstance(node.value, int) else hex(node.value) + type(node.value).__name__
    if isinstance(node, ast.JoinedStr):
        parts: list[Any] = [""]
        for value in node.values:
            if isinstance(value, ast.Constant):
                parts[-1] += value.value
            else:
                parts += [_shape(value), ""]
        return parts
    if isinstance(node, ast.AST):
        fields = {name: _shape(value) for name, value in sorted(ast.iter_fields(node)) if value not in (None, [])}
        return [type(node).__name__, fields]
    return node


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
