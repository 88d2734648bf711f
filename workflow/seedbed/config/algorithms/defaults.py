"""The default of each algorithm's parameters, frozen at SB3 2.9.

Fingerprints leave out a value that equals its default. So `defaults.json` must never change, and a run trains
with these values whatever the installed SB3 would choose.
"""

import inspect
import json
from functools import cache
from pathlib import Path
from typing import Any

from seedbed.config.algorithms.constructors import constructor_arguments
from seedbed.config.algorithms.signatures import ALGORITHMS, base_algo


@cache
def _defaults(algo: str) -> dict[str, Any]:
    """Empty for a subclass of the user's, whose defaults are part of its code."""
    table = json.loads(Path(__file__).with_name("defaults.json").read_bytes())
    return table.get(algo, {})


def without_defaults(algo: str, params: dict[str, Any]) -> dict[str, Any]:
    """The params that differ from their defaults. An empty mapping counts as a default.

    :param algo: a key of ALGORITHMS, or the import path of a subclass.
    """
    defaults = _defaults(algo)
    return {key: value for key, value in params.items() if key not in defaults or value not in (defaults[key], {})}


def with_defaults(algo: str, params: dict[str, Any]) -> dict[str, Any]:
    """The params with the frozen defaults written out, which give the same run. A subclass has none.

    :param algo: a key of ALGORITHMS, or the import path of a subclass.
    """
    return _defaults(algo) | params


def effective_params(algo: str, params: dict[str, Any]) -> dict[str, Any]:
    """The value of every parameter in a run with these params: for a subclass, of its own and those that it inherits.

    One that a subclass computes in a way that its source does not show is `constructors.COMPUTED`. If the source
    shows no base class, there are only the subclass's own parameters.

    :param algo: a key of ALGORITHMS, or the import path of a subclass.
    """
    if algo in ALGORITHMS:
        return with_defaults(algo, params)
    return constructor_arguments(algo, params, _defaults(base_algo(algo) or algo))


def default_params(algo: str) -> dict[str, Any]:
    """The effective params of an agent that sets none."""
    return effective_params(algo, {})


def moved_defaults(algo: str, installed: inspect.Signature) -> dict[str, Any]:
    """Finds the defaults that the installed SB3 has changed since Seedbed froze them.

    :param installed: the signature of the installed algorithm's constructor.
    :return: the frozen value of each such parameter.
    """
    return {
        name: value
        for name, value in _defaults(algo).items()
        if name in installed.parameters and installed.parameters[name].default != value
    }
