"""The permutation test for two agents whose runs all tie on each env, where a t test has no spread to go by."""

from collections.abc import Sequence
from math import comb, prod

import numpy as np

# With more outcomes than this, as many are drawn at random.
_MOST_OUTCOMES = 100_000


def p_value_of_ties(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> float:
    """Twice the smaller tail of the difference of means, when runs change agents within each env."""
    changes_by_env = []
    chances_by_env = []
    for ours, theirs in zip(first, second, strict=True):
        n, m = len(ours), len(theirs)
        gap = ours[0] - theirs[0]
        if gap != 0:
            # An outcome is the number of runs that each agent hands to the other.
            swaps = range(min(n, m) + 1)
            changes_by_env.append(-gap * (1 / n + 1 / m) * np.array(swaps))
            chances_by_env.append(np.array([comb(n, count) * comb(m, count) / comb(n + m, n) for count in swaps]))
    if prod(map(len, changes_by_env)) <= _MOST_OUTCOMES:
        changes, chances = _all_outcomes(changes_by_env, chances_by_env)
    else:
        changes, chances = _drawn_outcomes(changes_by_env, chances_by_env)
    rounding = 1e-12 * np.abs(changes).max()
    tail = min(chances[changes >= -rounding].sum(), chances[changes <= rounding].sum())
    return float(min(1, 2 * tail))


def _all_outcomes(changes_by_env: list[np.ndarray], chances_by_env: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    changes, chances = np.zeros(1), np.ones(1)
    for env_changes, env_chances in zip(changes_by_env, chances_by_env, strict=True):
        changes = np.add.outer(changes, env_changes).ravel()
        chances = np.outer(chances, env_chances).ravel()
    return changes, chances


def _drawn_outcomes(
    changes_by_env: list[np.ndarray], chances_by_env: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng(0)
    changes = np.zeros(_MOST_OUTCOMES)
    for env_changes, env_chances in zip(changes_by_env, chances_by_env, strict=True):
        changes += generator.choice(env_changes, _MOST_OUTCOMES, p=env_chances)
    changes[0] = 0  # The observed outcome is always among them.
    return changes, np.full(_MOST_OUTCOMES, 1 / _MOST_OUTCOMES)
