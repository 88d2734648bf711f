"""The samples of a rollout, as the updates of PPO and A2C take them."""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from seedbed.runners.sb3.fast.kernels.mlp import fill_permutation, gather_columns
from seedbed.runners.sb3.fast.kernels.statistics import squared_deviations


class Batch(NamedTuple):
    """Samples along each array's last axis. `values` and `log_probs` are those of the policy that collected them."""

    features: np.ndarray
    actions: np.ndarray
    # Without masking, it has no rows.
    masks: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray
    values: np.ndarray
    log_probs: np.ndarray

    def explained_variance(self) -> float:
        """The share of the returns' variance that the values explain. NaN if the returns are all the same."""
        total = squared_deviations(self.returns)
        return 1 - squared_deviations(self.returns - self.values) / total if total else math.nan


def permutation(count: int) -> np.ndarray:
    """As `np.random.permutation`, in a fifth of the time and with other random numbers."""
    order = np.empty(count, np.int64)
    fill_permutation(np.random.random(count), order)
    return order


class Minibatches:
    """Deals a rollout out as SB3's buffer would. Each minibatch overwrites the one before."""

    def __init__(self, rollout: Batch, n_envs: int, size: int) -> None:
        columns = np.vstack(rollout)
        self._bounds = list(accumulate(map(len, (rollout.features, rollout.actions, rollout.masks)), initial=0))
        # A row for each sample: all steps of one env, and then those of the next.
        self._table = columns.reshape(len(columns), -1, n_envs).T.copy().reshape(-1, len(columns))
        self._size = size
        self._whole = self._room(min(size, len(self._table)))
        self._rest = self._room(len(self._table) % size)

    def _room(self, samples: int) -> tuple[np.ndarray, Batch]:
        columns = np.empty((self._table.shape[1], samples), np.float32)
        matrices = [columns[start:end] for start, end in pairwise(self._bounds)]
        return columns, Batch(*matrices, *columns[self._bounds[-1] :])

    def shuffled(self) -> Iterator[Batch]:
        """One epoch."""
        order = permutation(len(self._table))
        for start in range(0, len(order), self._size):
            rows = order[start : start + self._size]
            columns, batch = self._whole if len(rows) == self._size else self._rest
            gather_columns(self._table, rows, columns)
            yield batch
