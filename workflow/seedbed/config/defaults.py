"""The default of each algorithm's parameters, frozen at SB3 2.9.

Fingerprints leave out a value that equals its default. So `algorithm_defaults.json` must never change, and a run trains
with these values whatever the installed SB3 would choose.
"""

import inspect
import json
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _defaults(algo: str) -> dict[str, Any]:
    """Empty for a subclass of the user's, whose defaults are part of its code."""
    table = json.loads(Path(__file__).with_name("algorithm_defaults.json").read_bytes())
    return table.get(algo, {})


def without_defaults(algo: str, params: dict[str, Any]) -> dict[str, Any]:
    """The params that differ from their defaults. An empty mapping counts as a default."""
    defaults = _defaults(algo)
    return {key: value for key, value in params.items() if key not in defaults or value not in (defaults[key], {})}


def with_defaults(algo: str, params: dict[str, Any]) -> dict[str, Any]:
    """The params with every default written out."""
    return _defaults(algo) | params


def moved_defaults(algo: str, installed: inspect.Signature) -> dict[str, Any]:
    """The frozen value of each parameter to which the installed algorithm gives another default."""
    return {
        name: value
        for name, value in _defaults(algo).items()
        if name in installed.parameters and installed.parameters[name].default != value
    }
