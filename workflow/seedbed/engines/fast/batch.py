"""The samples of a rollout, as the updates of PPO and A2C take them."""

import math
from typing import NamedTuple

import numpy as np


class Batch(NamedTuple):
    """Samples along each array's last axis. `values` and `log_probs` are those of the policy that collected them."""

    features: np.ndarray
    actions: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray
    values: np.ndarray
    log_probs: np.ndarray

    @property
    def size(self) -> int:
        """The number of samples."""
        return len(self.returns)

    def shuffled(self) -> "Batch":
        """A copy in a random order, which is drawn as SB3's buffer draws it."""
        order = np.random.permutation(self.size)
        return Batch(*[array.take(order, axis=-1) for array in self])

    def minibatch(self, start: int, size: int) -> "Batch":
        """A view of up to `size` samples."""
        part = slice(start, start + size)
        return Batch(
            self.features[:, part],
            self.actions[:, part],
            self.advantages[part],
            self.returns[part],
            self.values[part],
            self.log_probs[part],
        )

    def normalised_advantages(self) -> np.ndarray:
        """The advantages with mean 0 and standard deviation 1."""
        centred = _centred(self.advantages)
        std = math.sqrt(centred.dot(centred) / max(len(centred) - 1, 1))
        return centred / (std + 1e-8)

    def explained_variance(self) -> float:
        """The share of the returns' variance that the values explain. NaN if the returns are all the same."""
        variance = _variance(self.returns)
        if variance == 0:
            return math.nan
        return 1 - _variance(self.returns - self.values) / variance


def as_columns(actions: np.ndarray, count: int) -> np.ndarray:
    """`count` actions in float32, with a column for each."""
    return actions.reshape(count, -1).T.astype(np.float32)


# On arrays this small, `mean` and `var` spend most of their time in Python.
def _centred(values: np.ndarray) -> np.ndarray:
    return values - np.add.reduce(values) / len(values)


def _variance(values: np.ndarray) -> float:
    centred = _centred(values)
    return float(centred.dot(centred)) / len(values)
