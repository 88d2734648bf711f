"""How the state travels to the critic under `critic: state`: as one more key of each player's observation.

Normalising, stacking frames, the rollout buffer and a time limit's last observation then take it along by themselves.
Saved models hold the keys' names.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from seedbed.errors import UserError

STATE_KEY = "critic_state"
# For a player's observation that is no dict. SB3 takes no dict within a dict, so one that is keeps its own keys.
OWN_KEY = "own_observation"


def space_with_state(own_space: spaces.Space[Any], state_size: int) -> spaces.Dict:
    """The space of what `with_state` gives."""
    own = dict(own_space.spaces) if isinstance(own_space, spaces.Dict) else own_space
    for key in (OWN_KEY, STATE_KEY):
        if isinstance(own, dict) and key in own:
            raise UserError(f"team.critic: state needs the key {key} for itself. Rename it in the env's observations.")
    return spaces.Dict(with_state(own, spaces.Box(-np.inf, np.inf, (state_size,), np.float32)))


def with_state(own: Any, state: Any) -> dict[str, Any]:
    """A player's observation and the state's vector, or a batch of each, in one dict."""
    if isinstance(own, dict):
        return own | {STATE_KEY: state}
    return {OWN_KEY: own, STATE_KEY: state}


def space_without_state(space: spaces.Space[Any]) -> spaces.Space[Any]:
    """The player's own space. One that has no state stays as it is."""
    if not isinstance(space, spaces.Dict) or STATE_KEY not in space.spaces:
        return space
    if OWN_KEY in space.spaces:
        return space[OWN_KEY]
    return spaces.Dict([(key, part) for key, part in space.items() if key != STATE_KEY])
