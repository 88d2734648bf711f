"""Gives trial 0 of a search, which has the agent's own settings, the values that a subclass trained it with."""

from typing import Any

from msgspec.structs import replace

from seedbed.config.algorithms.ancestry import source_as_of
from seedbed.config.algorithms.constructors import COMPUTED
from seedbed.config.algorithms.defaults import effective_params
from seedbed.tuning.state import SearchState


def with_own_defaults(state: SearchState, settings: dict[str, Any]) -> SearchState:
    """For showing only. The trial leaves such keys unset, since writing them out would make it another run."""
    if not state.trials:
        return state
    own, *others = state.trials
    with source_as_of((settings.get("code") or {}).get("git")):
        effective = {"params": effective_params(settings["algo"], settings["params"])}
    values = {key: _at(effective, key) if value is None else value for key, value in own.values.items()}
    return replace(state, trials=[replace(own, values=values), *others])


def _at(found: Any, dotted_key: str) -> Any:
    for part in dotted_key.split("."):
        if not isinstance(found, dict):
            return None
        found = found.get(part)
    return None if found is COMPUTED else found
