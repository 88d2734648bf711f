"""Lays a trial's values over an agent's settings, as a sweep would."""

from typing import Any

from seedbed.config.algorithms.defaults import with_defaults
from seedbed.config.layers import Layer, make_spec, resolve, with_derived
from seedbed.config.schema.agents import AgentSettings
from seedbed.config.schema.envs import Env
from seedbed.config.spec import RunSpec
from seedbed.config.sweeps import nest
from seedbed.config.validation import validate


def with_values(
    settings: dict[str, Any], env: Env, values: dict[str, Any], place: str
) -> tuple[AgentSettings, RunSpec]:
    """Applies a trial's values to an agent. Raises ConfigError for values that do not fit.

    :param settings: the agent's resolved ones.
    :param values: by dotted key, such as "params.gamma".
    :param place: the agent's entry in the config, for messages.
    """
    own, space = nest(values), f"{place}.tune.space"
    validate(AgentSettings, own, space)
    resolved = resolve([Layer(place, settings), Layer(space, own)], "", place, env, []).settings
    return with_derived(resolved, place), make_spec(resolved, env, place)


def own_value(settings: dict[str, Any], key: str) -> Any:
    """What a dotted key is in an agent's resolved settings, or None if it is not set."""
    found: Any = settings | {"params": with_defaults(settings["algo"], settings["params"])}
    while isinstance(found, dict) and key not in found and "." in key:  # A script's params have dotted names.
        part, _, key = key.partition(".")
        found = found.get(part)
    return found.get(key) if isinstance(found, dict) else None
