"""Time to a threshold, with the runs that never got there counted as censored."""

import numpy as np


def share_reached(times: np.ndarray, reached: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Kaplan-Meier estimate. A run's time is when it reached the threshold, or else when it ended."""
    events, counts = np.unique(times[reached], return_counts=True)
    at_risk = len(times) - np.searchsorted(np.sort(times), events)
    return events, 1 - np.cumprod(1 - counts / at_risk)


def median_time(times: np.ndarray, reached: np.ndarray) -> float:
    """The first time by which half of the runs are there; NaN if that never happens."""
    events, share = share_reached(times, reached)
    return float(next(iter(events[share >= 0.5 - 1e-12]), np.nan))
