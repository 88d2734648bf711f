"""Statistics that any code adds during training, pooled until the next logging step."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

Entry = tuple[str, float | str]
# None outside training and during evaluations, where values have no run to go to.
_pending: list[Entry] | None = None


def add_stat(key: str, value: Any) -> None:
    """Adds a number, an array of numbers or a text under `key`, from an env, a wrapper, a policy or a callback."""
    if _pending is None:
        return
    if isinstance(value, str):
        _pending.append((key, value))
    else:
        numbers = value.detach().cpu() if hasattr(value, "detach") else value
        _pending.extend((key, number) for number in np.asarray(numbers, float).ravel().tolist())


def collect_stats(into: list[Entry] | None) -> None:
    global _pending
    _pending = into


@contextmanager
def ignoring_stats() -> Iterator[None]:
    before = _pending
    collect_stats(None)
    try:
        yield
    finally:
        collect_stats(before)


@dataclass
class Summary:
    """The values of one key since the last logging step. `std` divides by `count`."""

    mean: float = 0.0
    count: int = 0
    squared_deviations: float = 0.0

    @property
    def std(self) -> float:
        return math.sqrt(max(self.squared_deviations, 0.0) / self.count)

    def add(self, value: float) -> None:
        self.count += 1
        deviation = value - self.mean
        self.mean += deviation / self.count
        self.squared_deviations += deviation * (value - self.mean)
