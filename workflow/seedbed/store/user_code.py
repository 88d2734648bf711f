"""Hashes the user's own modules without importing them."""

import ast
import hashlib
import importlib.machinery
import importlib.util
import json
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from seedbed.errors import UserError


def use_working_directory() -> None:
    """Lets import paths name modules that lie beside the config."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())


def is_installed(package: str) -> bool:
    """Whether a top-level module can be imported, without importing it."""
    use_working_directory()
    return package in sys.modules or importlib.util.find_spec(package) is not None


def code_hash(import_paths: Iterable[str]) -> str | None:
    """One hash of every module outside site-packages that the paths name or that those import."""
    use_working_directory()
    digests: dict[str, str] = {}
    pending, seen = list(import_paths), set()
    while pending:
        path = pending.pop()
        if path in seen:
            continue
        seen.add(path)
        for module, file in _own_modules(path):
            if module not in digests:
                status = file.stat()
                digests[module], imported = _read_module(module, file, status.st_mtime_ns, status.st_size)
                pending += imported
    return hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest() if digests else None


def _own_modules(path: str) -> Iterator[tuple[str, Path]]:
    """Each module along a dotted path, since importing a.b also runs a."""
    name, *rest = path.split(".")
    if name in ("seedbed", "__main__", "") or (name in sys.stdlib_module_names and not Path(f"{name}.py").exists()):
        return
    spec = importlib.machinery.PathFinder.find_spec(name) or importlib.util.find_spec(name)
    while spec is not None:
        folders = list(spec.submodule_search_locations or [])
        location = Path(spec.origin or next(iter(folders), ""))
        if not {"site-packages", "dist-packages"}.isdisjoint(location.parts):
            return
        if spec.has_location:
            yield name, location
        if not rest or not folders:
            return
        name = f"{name}.{rest[0]}"
        spec = importlib.machinery.PathFinder.find_spec(rest.pop(0), folders)


@cache
def _read_module(module: str, file: Path, _modified: int, _size: int) -> tuple[str, list[str]]:
    if file.suffix != ".py":
        return hashlib.sha256(file.read_bytes()).hexdigest(), []
    try:
        tree = ast.parse(file.read_bytes(), str(file))
    except SyntaxError as error:
        raise UserError(f"{file}: line {error.lineno}: {error.msg}. Fix this Python syntax error.") from None
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    imported = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
            imported += [".".join(filter(None, [parent, node.module, alias.name])) for alias in node.names]
        elif isinstance(node, ast.keyword) and node.arg == "entry_point" and isinstance(node.value, ast.Constant):
            # gymnasium.register imports this module by name.
            imported.append(str(node.value.value).replace(":", "."))
    return hashlib.sha256(json.dumps(_shape(tree)).encode()).hexdigest(), imported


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
