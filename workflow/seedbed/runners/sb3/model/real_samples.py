"""Turns the steps of copies that may be idle into one sample for each move; see `CoreVecEnv.follow_moves`.

A move that is open at a rollout's end is held for a later update. Dropping it could drop the same move of each episode,
or all moves of a short rollout.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from seedbed.runners.sb3.envs.core import Moves

# Arrays by name, or dicts of them for dict observations.
Arrays = dict[str, Any]


def add_transitions(buffer: Any, step: Arrays, copies: np.ndarray) -> None:
    """Adds to a replay buffer with one column.

    :param step: a row for each copy, under the names of the buffer's arrays.
    :param copies: the indices of those to add.
    """
    end = buffer.pos + len(copies)
    rows = np.arange(buffer.pos, end) % buffer.buffer_size

    def store(values: Any, stored: np.ndarray) -> None:
        stored[rows] = np.asarray(values)[copies].reshape(-1, *stored.shape[1:])

    _each_array(store, step, vars(buffer))
    buffer.full |= end >= buffer.buffer_size
    buffer.pos = end % buffer.buffer_size


def latest_moves(step: Arrays, before: Arrays | None, moves: Moves) -> Arrays:
    """The observation, the action and the rewards so far of each copy's latest move.

    :param step: a row for each copy, under the names of a replay buffer's arrays.
    :param before: what this function returned for the step before, if there was one.
    """

    def latest(earlier: np.ndarray, now: np.ndarray) -> np.ndarray:
        return np.where(moves.made.reshape(-1, *[1] * (now.ndim - 1)), now, earlier)

    before = before or step
    chosen = {name: _each_array(latest, before[name], step[name]) for name in ("observations", "actions")}
    return chosen | {"rewards": np.where(moves.made, 0, before["rewards"]) + step["rewards"]}


def completed_moves(
    buffer: Any, last_dones: np.ndarray, made: np.ndarray, is_open: np.ndarray, held: Arrays | None
) -> tuple[Arrays, Arrays]:
    """Finds the samples of a rollout in which copies wait for their turns.

    A move that is still open at the rollout's end is held for the update in whose rollout it is completed, with the
    value and log-probability of the policy that made it. To drop it could drop the same move of each episode.

    :param buffer: a full rollout buffer, with the returns that it takes to be right for copies that never wait.
    :param last_dones: of the rollout's last step.
    :param made: (steps + 1, copies) whether the copy acted. The first row says whether it has a held move.
    :param is_open: for each copy, whether its last move is still open.
    :param held: the second result for the rollout before, if there was one.
    :return: the buffer's attributes with the completed moves as one column, and a row with each copy's last move.
    """
    steps = _by_step(buffer)
    steps = _each_array(lambda rest, first: np.concatenate([first[:1], rest]), steps, held or steps)
    copies = np.arange(buffer.n_envs)
    last_rows = len(made) - 1 - made[::-1].argmax(axis=0)
    is_sample = made.copy()
    is_sample[last_rows, copies] &= ~is_open

    rewards, values, advantages = steps["rewards"], steps["values"], steps["advantages"]
    goes_on = np.vstack([steps["episode_starts"][1:], last_dones]) == 0
    # From this step to the copy's next move or end: the rewards, and the discounted lambda-return of what follows.
    earned, following = np.zeros(buffer.n_envs), buffer.returns[-1] - buffer.rewards[-1]
    for row in reversed(range(len(made))):
        rewards[row] = earned = rewards[row] + earned * goes_on[row]
        following = following * goes_on[row]
        advantages[row] = (earned + following - values[row]) * is_sample[row]
        earned = earned * ~made[row]
        following = np.where(made[row], buffer.gamma * (values[row] + buffer.gae_lambda * advantages[row]), following)
    steps["returns"] = advantages + values
    return _chosen(steps, is_sample), _each_array(lambda array: array[last_rows, copies][None], steps)


def real_steps(buffer: Any, made: np.ndarray) -> Arrays:
    """A rollout buffer's attributes with only the steps in which a copy acted, as one column."""
    return _chosen(_by_step(buffer), made)


def in_one_column(buffer: Any) -> Arrays:
    """An empty replay buffer's attributes with all of its room as one column."""
    arrays = _each_array(lambda array: array.reshape(-1, 1, *array.shape[2:]), _by_step(buffer))
    return arrays | {"buffer_size": buffer.buffer_size * buffer.n_envs, "n_envs": 1}


def _chosen(steps: Arrays, is_sample: np.ndarray) -> Arrays:
    # All steps of one copy, and then those of the next, as SB3 has them.
    copies, rows = np.nonzero(is_sample.T)
    places = rows * is_sample.shape[1] + copies
    chosen = _each_array(lambda array: array.reshape(-1, 1, *array.shape[2:]).take(places, axis=0), steps)
    return chosen | {"buffer_size": len(rows), "n_envs": 1}


def _by_step(buffer: Any) -> Arrays:
    """Those of a buffer's attributes that have an entry for each step and copy."""

    def has_entries(value: Any) -> bool:
        if isinstance(value, dict):
            return all(map(has_entries, value.values()))
        return isinstance(value, np.ndarray) and value.shape[:2] == (buffer.buffer_size, buffer.n_envs)

    return {name: value for name, value in vars(buffer).items() if has_entries(value)}


def _each_array(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Calls the function with each array of `first`, and with those under the same names in the others."""
    if isinstance(first, dict):
        return {key: _each_array(function, item, *(each[key] for each in others)) for key, item in first.items()}
    return function(first, *others)
