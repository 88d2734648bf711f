"""Finds the user's code that a command line names, by reading alone. Its interpreter may be any."""

import os
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from pathlib import Path

from seedbed.usercode.present import Module, PresentCode
from seedbed.usercode.sources import is_code, users_file
from seedbed.usercode.syntax import read_any_syntax


def named_paths(words: list[str], exists: Callable[[str], bool] = os.path.exists) -> list[str]:
    """The files and folders that exist among some words, and among the values of those like `--config=a.yaml`."""
    texts = [os.path.expanduser(text) for word in words for text in (word, word.partition("=")[2])]
    return [text for text in dict.fromkeys(texts) if exists(text)]


def script_closure(present: PresentCode, words: list[str], left_out: Collection[str] = ()) -> dict[str, Module]:
    """The scripts and configs that the words name, and the modules that their imports lead to, by their paths.

    Those outside the project are read and left out, since where they lie must not decide a hash. Runs add them.

    :param left_out: the paths of files to stop at.
    """
    if not words:
        return {}
    present.has_scripts = True
    project = Path.cwd()
    named = [Path(path) for path in named_paths(words, lambda text: present.is_file(Path(text)))]
    pending = [(file, [file.resolve().parent, project]) for file in named]
    for flag, name in pairwise(words):
        if flag == "-m":
            pending += [(file, [project]) for file in _files_along(present, [project], f"{name}.__main__")]
    found: dict[str, Module] = {}
    while pending:
        path, roots = pending.pop()
        if not is_code(os.path.relpath(path)) or not users_file(str(path.absolute()), project):
            continue
        file = present.read(path)
        if file.path in found or file.path in left_out:
            continue
        syntax = read_any_syntax(present.contents[file.sha256], file.path)
        found[file.path] = Module(file, syntax.hash, [])
        for name, level in syntax.imports:
            folders = path.absolute().parents[level - 1 : level] if level else roots
            pending += [(each, roots) for each in _files_along(present, list(folders), name)]
    return {f"./{path}": module for path, module in found.items() if not module.file.absolute}


def _files_along(present: PresentCode, roots: list[Path], dotted: str) -> Iterator[Path]:
    """The file of each module along a dotted path, from each of the folders."""
    for folder in roots:
        for name in filter(None, dotted.split(".")):
            folder = folder / name
            yield from filter(present.is_file, [folder / "__init__.py", Path(f"{folder}.py")])
