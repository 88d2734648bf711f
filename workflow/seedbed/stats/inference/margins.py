"""How far an interval reaches from its estimate, at any level. A pair's interval, p and verdict all follow from one.

`tail` is the chance of missing the truth on one side: 0.025 for a 95% interval.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import optimize, special

TAIL = 0.025
# The normal quantile of about the smallest tail that a float holds.
LARGEST_Z = 37.0
# A margin that is this near to the estimate's own size reaches 0.
ROUNDING = 1e-10
# A quantile of draws counts only where this many lie beyond it.
_FEWEST_DRAWS_BEYOND = 10


class Margins(Protocol):
    def at(self, tail: float) -> tuple[float, float]:
        """The distances to the interval's lower and upper end. Neither shrinks as the tail does."""


@dataclass(frozen=True)
class StudentMargins:
    standard_error: float
    degrees_of_freedom: float

    def at(self, tail: float) -> tuple[float, float]:
        margin = -float(special.stdtrit(self.degrees_of_freedom, tail)) * self.standard_error
        return margin, margin


class MarginTable(NamedTuple):
    """One side's margins, by the rising normal quantiles of their tails."""

    z: np.ndarray
    margins: np.ndarray


class Draws(NamedTuple):
    """A statistic's random draws, whose quantiles are the lower and the upper ends of its intervals."""

    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class TabulatedMargins:
    below: MarginTable
    above: MarginTable
    draws: Draws | None = None

    def at(self, tail: float) -> tuple[float, float]:
        z = -special.ndtri(tail)
        return float(np.interp(z, *self.below)), float(np.interp(z, *self.above))

    @classmethod
    def of_draws(cls, value: float, draws: Draws) -> "TabulatedMargins":
        return cls(_margin_table(value - draws.lower), _margin_table(draws.upper - value), draws)


def _margin_table(distances: np.ndarray) -> MarginTable:
    """Beyond the tails that the draws resolve, the margin grows in proportion to z."""
    furthest = -special.ndtri(_FEWEST_DRAWS_BEYOND / len(distances))
    z = np.union1d(np.linspace(0, furthest, 40), -special.ndtri(TAIL))
    margins = np.maximum(np.quantile(distances, special.ndtr(z)), 0)
    return MarginTable(np.append(z, LARGEST_Z), np.append(margins, margins[-1] * LARGEST_Z / furthest))


@dataclass(frozen=True)
class MoverMargins:
    """Of a weighted sum of independent estimates, from each one's own margins (Zou and Donner's MOVER)."""

    terms: Sequence[tuple[float, Margins]]

    def at(self, tail: float) -> tuple[float, float]:
        below, above = [], []
        for weight, margins in self.terms:
            down, up = margins.at(tail)
            if weight < 0:
                down, up = up, down
            below.append(weight * down)
            above.append(weight * up)
        return math.hypot(*below), math.hypot(*above)


def of_difference(first: Margins, second: Margins) -> Margins:
    """Welch's where both are Student's, and else the two combined."""
    if not (isinstance(first, StudentMargins) and isinstance(second, StudentMargins)):
        return MoverMargins([(1, first), (-1, second)])
    standard_error = math.hypot(first.standard_error, second.standard_error)
    shares = [(side.standard_error / standard_error) ** 4 / side.degrees_of_freedom for side in (first, second)]
    return StudentMargins(standard_error, 1 / sum(shares))


def p_value(value: float, margins: Margins) -> float:
    """The two-sided level at which the interval just reaches 0."""
    if isinstance(margins, StudentMargins):
        return float(2 * special.stdtr(margins.degrees_of_freedom, -abs(value) / margins.standard_error))

    def overreach(z: float) -> float:
        below, above = margins.at(float(special.ndtr(-z)))
        return (below if value > 0 else above) - abs(value) * (1 - ROUNDING)

    if overreach(0) >= 0:
        return 1.0
    # SciPy's t quantiles fail in tails far beyond any that matters.
    z = 12.0
    if overreach(z) > 0:
        z = optimize.brentq(overreach, 0, z, xtol=1e-12)
    return float(2 * special.ndtr(-z))
