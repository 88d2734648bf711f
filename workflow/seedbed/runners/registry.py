"""Finds a run's runner by its `algo`. Other packages add theirs to the entry point group `seedbed.runners`."""

import pkgutil
from abc import ABC
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING, Any

from seedbed.config.algorithms.signatures import ALGORITHMS
from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.records import from_plain
from seedbed.runners.interface import PolicyRunner, Runner

ENTRY_POINTS = "seedbed.runners"
# It takes SB3's algorithms, and every import path.
_SB3 = "seedbed.runners.sb3.runner:Sb3Runner"
_BUILT_IN = {
    "fixed": "seedbed.runners.fixed.runner:FixedRunner",
    "command": "seedbed.runners.command.runner:CommandRunner",
}


@cache
def named_runners() -> dict[str, str]:
    """The import path of each runner that is chosen by its name."""
    return {entry.name: entry.value for entry in metadata.entry_points(group=ENTRY_POINTS)} | _BUILT_IN


@cache
def runner_for(algo: str) -> Runner[Any]:
    """The runner of an `algo`. SB3's has its algorithms and every import path."""
    if algo in ALGORITHMS or "." in algo:
        return pkgutil.resolve_name(_SB3)()
    if algo not in named_runners():
        raise UserError(f"No runner for `algo: {algo}` is installed. Install the package that has it.")
    return pkgutil.resolve_name(named_runners()[algo])()


def policy_runner_for(spec: RunSpec) -> PolicyRunner[Any]:
    """The runner of a spec that has the capability `plays`."""
    runner = runner_for(spec.algo)
    assert isinstance(runner, PolicyRunner)
    return runner


def all_runners() -> list[Runner[Any]]:
    return [pkgutil.resolve_name(path)() for path in (_SB3, *named_runners().values())]


def runners_file_names() -> list[str]:
    """The files in a run's published folder that a user's rule may ask for."""
    return sorted({name for runner in all_runners() for name in runner.file_names})


def load_spec(plain: dict[str, Any]) -> RunSpec:
    """The inverse of `RunSpec.to_dict`."""
    return runner_for(plain["algo"]).spec_class(**plain)


if TYPE_CHECKING:
    AnySpec = RunSpec
else:

    class AnySpec(ABC):  # noqa: B024
        """The type of a record's field that holds any runner's spec. As a `RunSpec`, only that class's fields would
        be read."""

        @staticmethod
        def from_plain(plain: dict[str, Any]) -> RunSpec:
            if not isinstance(plain, dict) or not isinstance(plain.get("algo"), str):
                raise ValueError("a spec needs an `algo`")
            return from_plain(plain, runner_for(plain["algo"]).spec_class)

    AnySpec.register(RunSpec)
