"""Solves two-player zero-sum matrix games."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

# Weights enter fingerprints, so the solver's last digits must not.
_DECIMALS = 6


class Equilibrium(NamedTuple):
    """The two players' mixtures, and the row player's expected payoff under them."""

    rows: np.ndarray
    columns: np.ndarray
    value: float


def solve(payoff: np.ndarray) -> Equilibrium:
    """Finds a Nash equilibrium of a payoff matrix. The row player maximises."""
    rows = _maximin(payoff)
    columns = _maximin(-payoff.T)
    return Equilibrium(rows, columns, float(rows @ payoff @ columns))


def _maximin(payoff: np.ndarray) -> np.ndarray:
    """The mixture of rows with the best payoff against its worst column."""
    rows, columns = payoff.shape
    scaled = (payoff - payoff.min()) / (np.ptp(payoff) or 1.0)
    # The variables are the rows' weights, then the value that they guarantee against every column.
    solution = linprog(
        c=np.append(np.zeros(rows), -1.0),
        A_ub=np.hstack([-scaled.T, np.ones((columns, 1))]),
        b_ub=np.zeros(columns),
        A_eq=[np.append(np.ones(rows), 0.0)],
        b_eq=[1.0],
    )
    weights = np.maximum(solution.x[:rows], 0.0).round(_DECIMALS)
    return weights / weights.sum()
