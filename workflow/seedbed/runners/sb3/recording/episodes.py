"""Episodes as rows of `episodes.csv` and `evaluations.csv`."""

import numpy as np

# Has the columns `return` and `length`, and `info/KEY` for each number in the env's `info`.
Episode = dict[str, float]


def column_means(episodes: list[Episode]) -> dict[str, float]:
    """Each column's mean over the episodes that have it."""
    columns: dict[str, list[float]] = {}
    for episode in episodes:
        for column, value in episode.items():
            columns.setdefault(column, []).append(value)
    return {column: float(np.mean(values)) for column, values in columns.items()}
