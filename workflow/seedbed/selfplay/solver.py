"""Solves two-player zero-sum matrix games."""

import numpy as np
from scipy.optimize import linprog

# Weights enter fingerprints, so the solver's last digits must not.
_DECIMALS = 6


def _maximin(payoff: np.ndarray) -> np.ndarray:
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


def solve(payoff: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """An equilibrium's row and column mixtures, and its value. The row player maximises."""
    rows, columns = _maximin(payoff), _maximin(-payoff.T)
    return rows, columns, float(rows @ payoff @ columns)
