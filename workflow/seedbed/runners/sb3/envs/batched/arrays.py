"""Takes apart what a vector env returns: arrays with a row for each copy, and dicts of them."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy import ndarray

from seedbed.errors import UserError

# Gymnasium's form of `info`: a key has a value for each copy, and `_key` may say which copies have one.
Infos = dict[Any, Any]
FINAL_OBS = "final_obs"
FINAL_INFO = "final_info"


def as_array(value: Any, shape: tuple[int, ...], dtype: Any, name: str) -> ndarray:
    """A copy of what an env returned, since it may write to its arrays again.

    :param name: what a message calls the value.
    """
    if type(value) is not ndarray and hasattr(value, "__dlpack__"):
        library = type(value).__module__.partition(".")[0]
        if library != "numpy":
            raise UserError(
                f"the batched env gives its {name} as {library} arrays, and Seedbed takes NumPy's. Convert them in "
                "an `entry_point`, as gymnasium.wrappers.vector.ArrayConversion does."
            )
    array = np.array(value, dtype, order="C")
    if array.shape == shape:
        return array
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise UserError(f"the batched env gives {name} of the shape {array.shape}. Return {shape}, a row a copy.")
    return array.reshape(shape)


def as_observations(value: Any, space: spaces.Space[Any], count: int) -> Any:
    """A copy of so many observations, in the shape of their space. Their dtype stays, so that faults still show."""
    if space.shape is not None:
        return as_array(value, (count, *space.shape), None, "observations")
    assert isinstance(space, spaces.Dict)
    if missing := [key for key in space if not isinstance(value, Mapping) or key not in value]:
        raise UserError(f"the batched env's observations must be a dict with the key {missing[0]!r}, as its space is.")
    return {key: as_observations(value[key], part, count) for key, part in space.items()}


def rows(batch: Any, index: Any) -> Any:
    """`batch[index]`, by key for a dict."""
    if isinstance(batch, dict):
        return {key: part[index] for key, part in batch.items()}
    return batch[index]


def set_rows(batch: Any, index: Any, values: Any) -> None:
    """`batch[index] = values`, by key for a dict."""
    if type(batch) is dict:
        for key, part in batch.items():
            part[index] = values[key]
    else:
        batch[index] = values


def with_final_observations(observations: Any, final: Any, ended: ndarray) -> Any:
    """A copy of the observations, with those of `final` for the copies that have ended.

    :param final: anything that has an observation at each such copy's index.
    """
    if type(observations) is dict:
        parts = final
        if not isinstance(final, Mapping):
            parts = {key: {i: final[i][key] for i in ended.nonzero()[0]} for key in observations}
        return {key: with_final_observations(part, parts[key], ended) for key, part in observations.items()}
    last = np.array([final[index] for index in ended.nonzero()[0]])
    merged = observations.astype(np.result_type(observations, last))
    merged[ended] = last.reshape(-1, *observations.shape[1:])
    return merged


def is_mask(key: Any, infos: Infos) -> bool:
    return isinstance(key, str) and key[:1] == "_" and key[1:] in infos


def as_infos(dicts: Sequence[Mapping[Any, Any] | None]) -> Infos:
    """One `info` for each copy, in Gymnasium's form."""
    infos: Infos = {}
    for index, info in enumerate(dicts):
        for key, value in (info or {}).items():
            if key not in infos:
                infos[key], infos[f"_{key}"] = np.empty(len(dicts), object), np.zeros(len(dicts), bool)
            infos[key][index] = value
            infos[f"_{key}"][index] = True
    return infos


def info_of(infos: Infos, index: int, count: int) -> dict[Any, Any]:
    """The `info` of one of `count` copies. A value that has no row for each copy is of them all."""
    info: dict[Any, Any] = {}
    for key, values in infos.items():
        mask = infos.get(f"_{key}")
        if is_mask(key, infos) or (mask is not None and not mask[index]):
            continue
        if isinstance(values, dict):
            info[key] = info_of(values, index, count)
            continue
        has_rows = len(values) == count if isinstance(values, list | tuple) else np.shape(values)[:1] == (count,)
        value = values[index] if has_rows else values
        info[key] = value if np.isscalar(value) else deepcopy(value)
    return info
