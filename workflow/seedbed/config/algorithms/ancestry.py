"""Finds what a class derives from by reading its source, since planning imports neither torch nor the user's code."""

import ast
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from seedbed.usercode.commits import read_commit

_LIBRARIES = ("stable_baselines3", "sb3_contrib", "gymnasium")
# The file name and the source of some modules, by their names.
Modules = dict[str, tuple[str, bytes]]
_Finder = Callable[[str], tuple[str, bytes] | None]
_given_module: ContextVar[_Finder] = ContextVar("module", default=lambda _: None)


class Definition(NamedTuple):
    """A class, or the value of a constant, at the top level of a module."""

    node: ast.ClassDef | ast.expr
    module: str
    # The full path of each name that the module imports.
    imported: dict[str, str]

    def full_path(self, name: ast.expr) -> str:
        """The import path of a name, dotted or not, that this module uses."""
        first, dot, rest = ast.unparse(name).partition(".")
        return self.imported.get(first, f"{self.module}.{first}") + dot + rest

    def constructor(self) -> ast.FunctionDef | None:
        """The class's own `__init__`, if it has one."""
        body = self.node.body if isinstance(self.node, ast.ClassDef) else []
        return next((node for node in body if isinstance(node, ast.FunctionDef) and node.name == "__init__"), None)


def reading(modules: Modules) -> AbstractContextManager[None]:
    """Within the block, these modules stand in for those that Python would find."""
    return _finding(modules.get)


def source_as_of(commit_id: str | None, but: Collection[str] = ()) -> AbstractContextManager[None]:
    """Within the block, classes are as a commit has them, but for those at some import paths. None is the disk."""
    if commit_id is None:
        return nullcontext()
    commit, from_disk = read_commit(commit_id), [path.rpartition(".")[0] for path in but]

    def find(module: str) -> tuple[str, bytes] | None:
        if module in from_disk or is_of_library(module):
            return None
        origins = {spec.name: spec.origin for spec in commit.tree.specs_along(module, [os.getcwd(), *sys.path])}
        file = Path(origins.get(module) or "")
        if file.name and not commit.tree.covers(file):
            return None
        return file.name, commit.contents.get(file.resolve(), b"")

    return _finding(find)


@contextmanager
def _finding(find: _Finder) -> Iterator[None]:
    token = _given_module.set(find)
    try:
        yield
    finally:
        _given_module.reset(token)


def is_of_library(path: str) -> bool:
    return path.partition(".")[0] in _LIBRARIES


def library_classes(path: str) -> list[str]:
    """The names of the nearest classes of SB3, sb3-contrib and Gymnasium that the class at `path` is or extends."""
    return [each.rpartition(".")[2] for each in lineage(path) if is_of_library(each)]


def lineage(path: str, below: tuple[str, ...] = ()) -> list[str]:
    """The paths of a class and its bases in the order of `super()`, as far as the nearest classes of the libraries."""
    if path in below:
        return []
    if is_of_library(path):
        return [path]
    found = _in_module(path)
    if found is None:
        return []
    if not isinstance(found.node, ast.ClassDef):
        return lineage(found.full_path(found.node), (*below, path))
    bases = [each for base in found.node.bases for each in lineage(found.full_path(base), (*below, path))]
    # A base that several share comes after all of them.
    return [path, *(base for index, base in enumerate(bases) if base not in bases[index + 1 :])]


def definition(path: str) -> Definition | None:
    """What a path stands for, through any modules that only import it. None if it is neither class nor constant."""
    seen = set()
    while path not in seen and (found := _in_module(path)):
        if not isinstance(found.node, ast.Name):
            return found
        seen.add(path)
        path = found.full_path(found.node)
    return None


def _in_module(path: str) -> Definition | None:
    """A name that the module only imports is defined as that name."""
    module, _, name = path.rpartition(".")
    if given := _given_module.get()(module):
        file_name, source = given
    elif file := _source_file(module):
        file_name, source = file.name, file.read_bytes()
    else:
        return None
    tree = _parsed(source)
    package = module if file_name == "__init__.py" else module.rpartition(".")[0]
    imported = _imported_names(tree, package)
    for node in reversed(tree.body):
        match node:
            case ast.ClassDef() if node.name == name:
                return Definition(node, module, imported)
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, ast.expr() as value):
                if target == name:
                    return Definition(value, module, imported)
    if name in imported:
        return Definition(ast.Name(name), module, imported)
    return None


@cache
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
def _parsed(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # It is reported, with its line, when the code is hashed.
        return ast.Module([], [])
