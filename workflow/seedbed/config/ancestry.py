"""Finds what a class derives from by reading its source, since planning imports neither torch nor the user's code."""

import ast
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

_LIBRARIES = ("stable_baselines3", "sb3_contrib", "gymnasium")


def library_classes(path: str) -> list[str]:
    """The names of the nearest classes of SB3, sb3-contrib and Gymnasium that the class at `path` is or extends."""
    names = []
    seen = set()
    pending = [path]
    while pending:
        path = pending.pop(0)
        module, _, name = path.rpartition(".")
        if module.partition(".")[0] in _LIBRARIES:
            names.append(name)
        elif module and path not in seen:
            seen.add(path)
            pending = [*_parents(module, name), *pending]
    return names


def _parents(module: str, name: str) -> Iterator[str]:
    """The paths of a class's bases, or the path that a name was imported from."""
    file = _source_file(module)
    if file is None:
        return
    tree = _parsed(file, file.stat().st_mtime_ns)
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    imported = _imported_names(tree, package)

    def full_path(expression: ast.expr) -> str:
        first, dot, rest = ast.unparse(expression).partition(".")
        return imported.get(first, f"{module}.{first}") + dot + rest

    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.name == name:
            yield from map(full_path, node.bases)
            return
    if name in imported:
        yield imported[name]


def _imported_names(tree: ast.Module, package: str) -> dict[str, str]:
    paths = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                paths[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
            for alias in node.names:
                paths[alias.asname or alias.name] = ".".join(filter(None, [parent, node.module, alias.name]))
    return paths


def _source_file(module: str) -> Path | None:
    top, *parts = module.split(".")
    if not top.isidentifier():
        return None
    # The second finder knows editable installs.
    spec = PathFinder.find_spec(top, [os.getcwd(), *sys.path]) or find_spec(top)
    for part in parts:
        if spec is None:
            break
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    if spec is None or spec.origin is None or not spec.origin.endswith(".py"):
        return None
    return Path(spec.origin)


@cache
def _parsed(file: Path, _modified: int) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError:  # It is reported, with its line, when the code is hashed.
        return ast.Module([], [])
