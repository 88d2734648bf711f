"""Observations, be they arrays or dicts of arrays, and the networks' input that SB3's flattening makes of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy import ascontiguousarray, float32  # Python cannot cache a lookup in NumPy's module.


def as_columns(rows: np.ndarray, count: int) -> np.ndarray:
    """An array of `count` samples as a float32 matrix with a column for each."""
    return ascontiguousarray(rows.reshape(count, -1).T, float32)


def each_array(function: Callable[..., np.ndarray], observations: Any, *arguments: Any) -> Any:
    """Applies a function to an array of observations, or to each array of a dict of them."""
    if isinstance(observations, dict):
        return {key: function(array, *arguments) for key, array in observations.items()}
    return function(observations, *arguments)


def indices_of(dones: np.ndarray) -> list[int]:
    """The envs whose episodes have ended."""
    return dones.nonzero()[0].tolist() if any(dones.tobytes()) else []


def store_row(stored: Any, row: int, observations: Any) -> None:
    """Puts all envs' observations into a row of an SB3 buffer's array, or of its dict of arrays."""
    if isinstance(stored, dict):
        for key, array in stored.items():
            store_row(array, row, observations[key])
    else:
        # The buffer has one more axis for a Discrete space.
        stored[row] = observations if observations.ndim == stored.ndim - 1 else observations[:, None]


class Features:
    """For one observation space. `columns(observations, count)` gives a matrix with a column for each observation."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._space = space
        self.columns = _converter(space)
        self._is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1

    def rows(self, observations: Any, count: int) -> np.ndarray:
        """The transpose of `columns`. It may be the observations' own array."""
        rows = observations if self._is_vector else self.columns(observations, count).T
        return ascontiguousarray(rows, float32)

    def count(self, observations: Any) -> int | None:
        """The number of observations in a batch, or None for anything that needs SB3's own checks."""
        if not isinstance(self._space, spaces.Dict):
            return _count(observations, self._space)
        if not isinstance(observations, dict):
            return None
        counts = {_count(observations.get(key), part) for key, part in self._space.spaces.items()}
        return counts.pop() if len(counts) == 1 else None


def _count(array: Any, space: spaces.Space[Any]) -> int | None:
    if type(array) is np.ndarray and array.ndim and array.shape[1:] == space.shape:
        return len(array)
    return None


def _converter(space: spaces.Space[Any]) -> Callable[[Any, int], np.ndarray]:
    if isinstance(space, spaces.Dict):
        return partial(_joined, {key: _converter(part) for key, part in space.spaces.items()})
    if isinstance(space, spaces.Discrete):
        return partial(_one_hot, np.array([space.n]))
    if isinstance(space, spaces.MultiDiscrete):
        return partial(_one_hot, space.nvec.ravel().astype(np.int64))
    return as_columns


def _joined(converters: dict[str, Any], observations: dict[str, np.ndarray], count: int) -> np.ndarray:
    return np.concatenate([convert(observations[key], count) for key, convert in converters.items()])


def _one_hot(sizes: np.ndarray, observations: np.ndarray, count: int) -> np.ndarray:
    values = observations.reshape(count, -1).T
    columns = np.concatenate(
        [np.arange(size)[:, None] == row for size, row in zip(sizes, values, strict=True)], dtype=np.float32
    )
    if np.count_nonzero(columns) != values.size:
        raise ValueError("The env gave a discrete observation that is not in its observation space.")
    return columns
