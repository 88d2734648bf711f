"""The libraries that a process imports once, so that its forks need not."""

from collections.abc import Iterable
from importlib import import_module

from seedbed.config.spec import RunSpec
from seedbed.process.script import heavy_imports
from seedbed.runners.registry import runner_for


def modules_to_preload(specs: Iterable[RunSpec]) -> list[str]:
    """What these runs import before any code of the user's has a say."""
    modules = (module for spec in specs for module in runner_for(spec.algo).modules_to_preload(spec))
    return list(dict.fromkeys(modules))


def preload(specs: Iterable[RunSpec]) -> None:
    with heavy_imports():
        for module in modules_to_preload(specs):
            import_module(module)
