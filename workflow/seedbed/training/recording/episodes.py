"""Episodes as rows of `episodes.csv` and `evaluations.csv`."""

import numpy as np

from seedbed.info_keys import Reductions

# Has the columns `return` and `length`, and `info/KEY` for each number in the env's `info`.
Episode = dict[str, float]


def with_flags(episode: Episode, reductions: Reductions) -> Episode:
    """The episode, with 0 for each key that is true or false and that it lacks."""
    columns = [f"info/{key}" for key, reduction in reductions.items() if reduction.is_flag]
    return episode | {column: 0.0 for column in columns if column not in episode}


def column_means(episodes: list[Episode]) -> dict[str, float]:
    """Each column's mean over the episodes that have it."""
    columns: dict[str, list[float]] = {}
    for episode in episodes:
        for column, value in episode.items():
            columns.setdefault(column, []).append(value)
    return {column: float(np.mean(values)) for column, values in columns.items()}
