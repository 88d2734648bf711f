"""Holds an agent's normalisation against that of the model which it starts from."""

import json
from typing import Any

# The arguments of VecNormalize that decide what a policy sees, with their defaults.
OBSERVATION_ARGUMENTS: dict[str, Any] = {"norm_obs": True, "norm_obs_keys": None, "clip_obs": 10.0, "epsilon": 1e-8}


def normalisation_mismatch(earlier: dict[str, Any] | None, own: dict[str, Any] | None) -> str | None:
    """Checks that an agent normalises observations as the model that it starts from did.

    :param earlier: that model's arguments of VecNormalize, or None if it had none.
    :param own: the agent's, likewise.
    :return: None if they agree, and else the end of a sentence whose subject is the earlier model.
    """
    needed = OBSERVATION_ARGUMENTS | (earlier if earlier is not None else {"norm_obs": False})
    given = OBSERVATION_ARGUMENTS | (own if own is not None else {"norm_obs": False})
    if not needed["norm_obs"]:
        if given["norm_obs"]:
            return "has no statistics of observations. Set `normalize: {norm_obs: false}` here, or `normalize: false`."
        return None
    differing = [key for key in OBSERVATION_ARGUMENTS if _comparable(needed[key]) != _comparable(given[key])]
    if not differing:
        return None
    if own is None:
        differing.remove("norm_obs")
    arguments = ", ".join(f"{key}: {json.dumps(needed[key])}" for key in differing)
    value = f"{{{arguments}}}" if arguments else "true"
    return f"sees normalised observations. Add `normalize: {value}` here too."


def _comparable(value: Any) -> Any:
    return sorted(value) if isinstance(value, list) else value
