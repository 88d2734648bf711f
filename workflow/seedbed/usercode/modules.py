"""Finds modules by name, without importing them."""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from seedbed.usercode.sources import LIBRARY_FOLDERS


def use_working_directory() -> None:
    """Lets import paths name modules that lie beside the config."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())


def is_installed(package: str) -> bool:
    """Whether a top-level module can be imported, without importing it."""
    use_working_directory()
    return package in sys.modules or importlib.util.find_spec(package) is not None


def has_library(package: str) -> bool:
    """Like `is_installed`, but a mere folder of that name does not count, such as the `wandb/` that W&B writes to."""
    spec = importlib.util.find_spec(package)
    return spec is not None and spec.has_location


def own_modules(path: str) -> Iterator[tuple[str, Path]]:
    """The name and file of each module outside site-packages along a dotted path, since importing a.b also runs a."""
    use_working_directory()
    name, *rest = path.split(".")
    if name in ("seedbed", "__main__", "") or (name in sys.stdlib_module_names and not Path(f"{name}.py").exists()):
        return
    spec = importlib.machinery.PathFinder.find_spec(name) or importlib.util.find_spec(name)
    while spec is not None:
        folders = list(spec.submodule_search_locations or [])
        location = Path(spec.origin or next(iter(folders), ""))
        if not LIBRARY_FOLDERS.isdisjoint(location.parts):
            return
        if spec.has_location:
            yield name, location
        if not rest or not folders:
            return
        name = f"{name}.{rest[0]}"
        spec = importlib.machinery.PathFinder.find_spec(rest.pop(0), folders)
