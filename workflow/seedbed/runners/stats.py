"""Statistics that any code adds during training, pooled until the next logging step."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

_NUMBERS = (float, int, np.floating, np.integer, np.bool_)

# A key and one of its values.
Entry = tuple[str, float | str]
# None outside training and during evaluations, where values have no run to go to.
_pending: list[Entry] | None = None


def add_stat(key: str, value: Any) -> None:
    """Logs a statistic from an env, a wrapper, a policy or a callback. Outside training it does nothing.

    :param key: the tag. At each logging step, the numbers since the last one become `KEY` (their mean), `KEY/std` and
        `KEY/count`.
    :param value: a number, an array or a tensor of numbers, or a text.
    """
    if _pending is None:
        return
    if isinstance(value, str):
        _pending.append((key, value))
        return
    if hasattr(value, "detach"):  # A torch tensor; this module does not import torch.
        value = value.detach().cpu()
    _pending.extend((key, number) for number in np.asarray(value, float).ravel().tolist())


def collect_stats(into: list[Entry] | None) -> None:
    """Makes `add_stat` append to this list from now on, or do nothing if it is None."""
    global _pending
    _pending = into


@contextmanager
def ignoring_stats() -> Iterator[None]:
    """Makes `add_stat` do nothing within a block."""
    before = _pending
    collect_stats(None)
    try:
        yield
    finally:
        collect_stats(before)


def as_number(value: Any) -> float | None:
    """The value as a float if it is a single number, and else None."""
    if isinstance(value, _NUMBERS):
        return float(value)
    if isinstance(value, np.ndarray) and value.ndim == 0 and value.dtype.kind in "fiub":
        return float(value)
    return None


@dataclass
class Summary:
    """Sums up the values of one key since the last logging step. `std` divides by `count`.

    Checkpoints hold its fields by name.
    """

    mean: float = 0.0
    count: int = 0
    squared_deviations: float = 0.0

    @property
    def std(self) -> float:
        return math.sqrt(max(self.squared_deviations, 0.0) / self.count)

    def add(self, value: float) -> None:
        """Takes in one more value, by Welford's method."""
        self.count += 1
        deviation = value - self.mean
        self.mean += deviation / self.count
        self.squared_deviations += deviation * (value - self.mean)
